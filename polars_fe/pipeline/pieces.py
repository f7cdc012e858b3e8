"""A pipeline as a sequence of steps: finding one, taking some, and adding two pipelines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, overload

from polars_fe.engine.around import Around
from polars_fe.engine.chain import Chain
from polars_fe.engine.pieces import joined, sliced
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.pipeline.base import Base
from polars_fe.step.call import Call, step_names
from polars_fe.step.protocol import Fitted


class Pieces(Base):
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: int | str) -> Fitted[Any]: ...
    def __getitem__(self, key: int | str | slice) -> Any:
        """A step by its place or its verb, or a slice as a pipeline that keeps what was fitted.

        A verb that repeats is numbered from 1, as in `"bin_optimal-2"`. Before the fit, a step has only its options,
        as `step`, and its `columns`.

        >>> pipe = fe.Pipeline().impute_mean("x").scale_minmax("x").fit(pl.DataFrame({"x": [0, 4, None]}))
        >>> pipe["impute_mean"].table()["fill"].item(), pipe[1:].transform_one({"x": 1})
        (2.0, {'x': 0.25})
        """
        if not isinstance(key, slice):
            return self._members[self._place(key)]
        if key.step not in (None, 1):
            raise FeatureError("a slice takes steps that follow each other; add two slices, as in pipe[:1] + pipe[2:]")
        ends = (self._place(end) if isinstance(end, str) else end for end in (key.start, key.stop))
        start, stop, _ = slice(*ends).indices(len(self))
        return self._sliced(start, max(start, stop))

    def __iter__(self) -> Iterator[Fitted[Any] | Call]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        """Whether a step has this verb or this name."""
        steps = [each.step for each in self._members]
        return key in [*step_names(steps), *(step.verb for step in steps)] or any(key is each for each in self)

    def __add__(self, other: Self) -> Self:
        """These steps and then those of `other`, with the roles that either declares. It is fitted if both are.

        A later fit gives those roles to every step that did not name its own.

        >>> df = pl.DataFrame({"x": [0, 4, None]})
        >>> (fe.Pipeline().impute_mean("x").fit(df) + fe.Pipeline().scale_minmax("x").fit(df)).transform(df)["x"][2]
        0.5
        """
        if not isinstance(other, Pieces):
            return NotImplemented
        with error_context("Pipeline + Pipeline"):
            total = self._with_calls([*self._calls, *other._calls])
            total._declared = self._declared.merged(other._declared)
            total._decisions = other._decisions if self._decisions is None else self._decisions
            total._around = self._around.merged(other._around, [*self._every_form(), *other._every_form()])
            if other._frozen is not None:
                if self._calls and self._fitted is None:
                    raise FeatureError("frozen steps cannot follow steps that are not fitted; fit the first pipeline")
                total._calls = other._calls
                total._frozen = total._of_both(self._fitted or self._frozen, other._frozen)
            else:
                total._frozen = total._of_both(self._frozen, None)
            total._calls = tuple(call.under(total._declared) for call in total._calls)
            if all(each._fitted is not None or not len(each) for each in (self, other)):
                total._fitted = total._of_both(self._fitted, other._fitted)
            return total

    def _place(self, key: object) -> int:
        names = step_names([each.step for each in self._members])
        if isinstance(key, str) and key in names:
            return names.index(key)
        if hasattr(key, "__index__") and -len(names) <= (place := int(key.__index__())) < len(names):
            return place
        choice = f"choose from {quote(names, 20)}, or a place from 0 to {len(names) - 1}" if names else "it has none"
        raise FeatureError(f"this pipeline has no step {quote([key])}; {choice}")

    def _sliced(self, start: int, stop: int) -> Self:
        frozen = len(self) - len(self._calls)
        piece = self._with_calls(self._calls[max(start - frozen, 0) : max(stop - frozen, 0)])
        piece._frozen = sliced(self._frozen, start, min(stop, frozen)) if self._frozen and start < frozen else None
        if self._fitted is not None:
            piece._fitted = sliced(self._fitted, start, stop)
            piece._around = piece._fitted.around
        else:
            known = [*(self._frozen.links if self._frozen else ()), *self._calls]
            piece._around = self._around.with_cut(known[:start], known[stop:])
        return piece

    def _every_form(self) -> Sequence[Any]:
        """The steps both as they were called and as they were fitted, since either may have been cut off."""
        return [*self._calls, *self._members]

    def _of_both(self, first: Chain | None, second: Chain | None) -> Chain | None:
        """One after the other, under the roles that this pipeline declares."""
        if first is not None and second is not None:
            around: Around[Any] = first.around.merged(second.around, [*first.steps, *second.steps])
            return joined(first, second, self._declared, around)
        if (alone := first or second) is not None:
            alone = replace(alone, declared=self._declared)
            alone.check_labels()
        return alone
