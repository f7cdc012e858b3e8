"""The one walk of a tree of operations, which every runtime shares."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from polars_fe.ops.core import Op
from polars_fe.ops.simpler import simpler

Form = TypeVar("Form")

_DEEPEST = 16
"""polars takes time in the square of an expression's depth, and the parser of SQLite has a short stack."""


class Lowering(Generic[Form]):
    """Gives each operation its form in a runtime, once, after its operands."""

    def __init__(self) -> None:
        self._forms: dict[Op, Form] = {}
        self._depths: dict[Op, int] = {}
        self._kept: set[Op] = set()

    def form(self, op: Op, operands: Sequence[Form]) -> Form | None:
        """None asks for the operation in terms of simpler ones."""
        raise NotImplementedError

    def keep(self, op: Op, form: Form) -> Form:
        """A form that costs nothing to repeat, such as a working column."""
        return form

    def __call__(self, op: Op) -> Form:
        return self._forms[op] if op in self._forms else self.all([op])[0]

    def all(self, ops: Sequence[Op]) -> list[Form]:
        order = self._new_in_order(ops)
        uses = Counter([*ops, *(operand for op in order for operand in op.operands)])
        for op in order:
            for operand in op.operands:
                if uses[operand] > 1 or self._depths[operand] >= _DEEPEST:
                    self.kept(operand)
            depth = 1 + max((self._depths[operand] for operand in op.operands), default=0)
            form = self.form(op, [self._forms[operand] for operand in op.operands])
            if form is None:
                other = simpler(op)
                form, depth = self(other), self._depths[other]
            self._forms[op], self._depths[op] = form, depth
        return [self._forms[op] for op in ops]

    def again(self, op: Op, leaf_at: Callable[[Op], Callable[[int], Form] | None], times: int) -> list[Form]:
        """The form of `op` so many times, from one walk. `leaf_at` gives the forms of a leaf that changes."""
        results, forms, plan = [self(op)], self._forms, []
        changing: set[Op] = set()
        for each in forms:  # Operands come first.
            if (leaf := leaf_at(each)) or not changing.isdisjoint(each.operands):
                changing.add(each)
                plan.append((each, leaf, each in self._kept))
        for at in range(1, times):
            for each, leaf, is_kept in plan:
                form = leaf(at) if leaf else self.form(each, [forms[operand] for operand in each.operands])
                form = self(simpler(each)) if form is None else form
                forms[each] = self.keep(each, form) if is_kept else form
            results.append(forms[op])
        return results

    def kept(self, op: Op) -> Form:
        """The form of an operation that is named more than once."""
        form = self(op)
        if op not in self._kept:
            self._kept.add(op)
            self._forms[op], self._depths[op] = self.keep(op, form), 0
        return self._forms[op]

    def _new_in_order(self, ops: Iterable[Op]) -> list[Op]:
        """Without recursion, as a long formula is a deep tree."""
        order: list[Op] = []
        seen: set[Op] = set()
        pending = [(op, False) for op in ops][::-1]
        while pending:
            op, is_ready = pending.pop()
            if is_ready:
                order.append(op)
            elif op not in seen and op not in self._forms:
                seen.add(op)
                pending += [(op, True), *((operand, False) for operand in reversed(op.operands))]
        return order
