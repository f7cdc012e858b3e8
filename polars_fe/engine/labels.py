"""Finding the labels among a pipeline's columns, and keeping them out of its features.

A label is a target, a weight, or a column that a target is made from. Steps change columns in place, so the graph here
has a node for each version of a column.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from polars_fe.columns.names import as_list
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import DeclaredColumns, Role
from polars_fe.protocol.step import Step, sources_of
from polars_fe.protocol.traits import Reach

_PAST_OUTCOMES = "leave it out. A window over earlier rows, or `encode_target`, gives safe features of outcomes"
_FROM_LATER = "in earlier rows it was made from later ones. Take past outcomes from their source, as `join_stats` does"


class Link(NamedTuple):
    """What one step reads and writes."""

    step: Step[Any]
    columns: Sequence[str]
    outputs: Sequence[Output]
    passed: Sequence[str]
    by_selector: bool = False
    """Whether `columns` are what a selector matched before the labels were known, and so may be too many."""


@dataclass(eq=False)
class Node:
    name: str
    place: int = -1
    """That of the step that wrote it, or -1 for an input."""
    values: Sequence["Node"] = ()
    """The columns whose values it is made from."""
    helpers: Sequence["Node"] = ()
    """The keys and further inputs of its step."""
    previous: "Node | None" = None
    """The version that it replaces, if it was changed in place."""
    passed: bool = False
    """Whether its step only chose it."""

    is_label: bool = False
    feeds_weight: bool = False
    part_of: dict["Node", frozenset["Node"]] = field(default_factory=dict)
    """For each target that is made from it, the inputs of that target which it stands for."""
    filled_from_later: bool = False
    from_others: "Node | None" = None
    """The column, among those that it is made from, that first held the labels of other rows."""

    @property
    def parents(self) -> list["Node"]:
        return [*self.values, *self.helpers]


class LabelGraph:
    """The columns of some steps, each known to be a label or not."""

    def __init__(self, links: Sequence[Link], targets: Iterable[str], weights: Iterable[str]) -> None:
        self._links = links
        self._targets = {*targets, *(name for link in links for name in link.step.roles.named(Role.TARGET))}
        self._targets.update(name for link in links for name in link.step.traits.made_labels)
        self._weights = {*weights, *(name for link in links for name in link.step.roles.named(Role.WEIGHT))}
        self._inputs: dict[str, Node] = {}
        self._written: list[list[Node]] = []
        self._folds: list[list[Node]] = []
        if self.named:
            self._connect()
            self._find_sources()
            self._find_changed_labels()

    @property
    def named(self) -> set[str]:
        """The targets and weights."""
        return self._targets | self._weights

    def labels_before(self) -> list[set[str]]:
        """The names of the labels as each step begins, and then after the last."""
        labels = [self.named | {name for name, node in self._inputs.items() if node.is_label}]
        for place in range(len(self._links)):
            written = {node.name for node in self._nodes(place)}
            labels.append((labels[-1] - written) | self.label_outputs(place))
        return labels

    def label_outputs(self, place: int) -> set[str]:
        return {node.name for node in self._nodes(place) if node.is_label}

    def target_sources(self, place: int) -> set[str]:
        """The columns that a step reads on the way to a target."""
        return {each.name for node in self._nodes(place) if node.part_of for each in node.values}

    def check(self, steps: int) -> None:
        """Refuse any feature of the first so many steps that is made from its own row's label."""
        revealed: dict[Node, set[Node]] = {}
        for link, folds in zip(self._links[:steps], self._folds, strict=False):
            for node in filter(self._gives_label_away, folds):
                problem = f"is {self._kind(node)}, so folds by it would give each row's outcome away"
                raise FeatureError(f"{problem}; fold by an id or a time", verb=link.step.verb, column=node.name)
        for place, link in enumerate(self._links[:steps]):
            for node in [] if link.by_selector else self._nodes(place):
                self._check_own_target(node, link.step)
                if node.is_label:
                    looks_ahead = link.step.traits.reach is Reach.NEARBY
                    node.filled_from_later = looks_ahead or any(each.filled_from_later for each in node.values)
                else:
                    self._check_own_row(node, link.step, revealed)
                    self._check_other_rows(node, link.step)
        self._check_other_tables(steps)

    # Building the graph.

    def _nodes(self, place: int) -> list[Node]:
        return self._written[place] if self._written else []

    def _connect(self) -> None:
        latest: dict[str, Node] = {}

        def find(name: str) -> Node:
            if name not in latest:
                latest[name] = self._inputs[name] = Node(name)
            return latest[name]

        for place, (step, columns, outputs, passed, by_selector) in enumerate(self._links):
            helpers = set(step.roles.named(Role.KEY, Role.TIME, Role.INPUT)) - set(columns)
            written: dict[str, Node] = {}
            splitting = (Role.FOLD, Role.TIME) if step.traits.cross_fits else (Role.FOLD,)
            self._folds.append([find(name) for name in step.roles.named(*splitting)])
            for output in outputs:
                in_place = output.replaces == output.name
                if not (in_place and by_selector):  # The selector will skip the column if it is a label.
                    sources = sources_of(step, output, columns)
                    values = [find(name) for name in sources if name not in helpers]
                    values += [written[name] for name in output.after]
                    others = [find(name) for name in sources if name in helpers]
                    previous = find(output.name) if in_place else None
                    written[output.name] = Node(output.name, place, values, others, previous)
            for name in () if by_selector else passed:
                written[name] = Node(name, place, [find(name)], previous=find(name), passed=True)
            latest |= written
            self._written.append(list(written.values()))

    def _all_nodes(self) -> list[Node]:
        """Each after those that it is made from."""
        return [*self._inputs.values(), *(node for nodes in self._written for node in nodes)]

    def _find_sources(self) -> None:
        order, names = {node: place for place, node in enumerate(self._all_nodes())}, self.named
        for named in (node for node in order if node.name in names):
            named.is_label = True
            for node in sorted(self._ancestors(named), key=order.__getitem__):
                if named.name in self._targets:
                    inputs = [each.part_of[named] for each in self._made_from(node)]
                    node.part_of[named] = frozenset().union(*inputs) or frozenset([node])
                    node.is_label = True
                else:
                    node.feeds_weight = True

    def _ancestors(self, node: Node) -> set[Node]:
        found, pending = {node}, [node]
        while pending:
            new = set(self._made_from(pending.pop())) - found
            found |= new
            pending += new
        return found

    def _made_from(self, node: Node) -> Sequence[Node]:
        """A model's prediction may be a later step's target, and that makes no labels of the model's inputs."""
        predicted = node.place >= 0 and not node.passed and self._links[node.place].step.roles.target is not None
        return () if predicted and node.previous is None else node.values

    def _find_changed_labels(self) -> None:
        for node in self._all_nodes():
            changed_in_place = node.previous is not None and self._gives_label_away(node.previous)
            on_way_to_weight = node.feeds_weight and any(map(self._gives_label_away, node.parents))
            node.is_label |= changed_in_place or on_way_to_weight

    def _gives_label_away(self, node: Node) -> bool:
        """Whether it is a label, and more than one of several sources of a target."""
        if not node.is_label:
            return False
        if node.name in self.named or not node.part_of:
            return True
        return any(inputs == target.part_of[target] for target, inputs in node.part_of.items())

    # Checking it.

    def _check_own_target(self, node: Node, step: Step[Any]) -> None:
        for source in node.values if step.roles.target else ():
            if self._gives_label_away(source) and step.roles.target in self._targets_of(source):
                problem = f"is what the target {step.roles.target!r} is made from, so it cannot be a feature"
                raise FeatureError(f"{problem}; leave it out", verb=step.verb, column=source.name)

    def _check_own_row(self, node: Node, step: Step[Any], revealed: dict[Node, set[Node]]) -> None:
        keys = step.roles.keys
        for source in node.parents:
            only_past = step.traits.reach is Reach.EARLIER and source.name not in keys and not source.filled_from_later
            if only_past or not source.is_label:
                continue
            if self._gives_label_away(source):
                path = f"{self._path(source)} → {step.verb} → {node.name!r}"
                problem = f"is {self._kind(source)}, and would leak into a feature of its own row: {path}"
                remedy = (
                    _FROM_LATER if source.filled_from_later and step.traits.reach is Reach.EARLIER else _PAST_OUTCOMES
                )
                raise FeatureError(f"{problem}; {remedy}", verb=step.verb, column=source.name)
            for target, inputs in source.part_of.items():
                revealed.setdefault(target, set()).update(inputs)
                if revealed[target] == target.part_of[target]:
                    names = quote(sorted(each.name for each in revealed[target]))
                    problem = f"the target {target.name!r} is made from {names}, and features would read them all"
                    path = f"{source.name!r} → {step.verb} → {node.name!r}"
                    raise FeatureError(f"{problem}: {path}; leave one out", verb=step.verb, column=source.name)

    def _check_other_rows(self, node: Node, step: Step[Any]) -> None:
        """A column made from other rows' labels is safe until those rows' values come back, with this row's label."""
        for source in node.parents:
            origin = source.from_others
            if origin is not None and source in node.values and not node.passed and self._returns(origin, step):
                maker = self._links[origin.place].step
                path = f"{maker.verb} → {origin.name!r} → {step.verb} → {node.name!r}"
                problem = f"holds the labels of other rows, so reading it in those rows gives a row its own: {path}"
                remedy = f"leave it out, or put this step before {maker.verb}"
                raise FeatureError(f"{problem}; {remedy}", verb=step.verb, column=source.name)
            node.from_others = node.from_others or origin
        reads_outcomes = step.traits.reach is Reach.EARLIER and any(map(self._gives_label_away, node.values))
        if step.traits.cross_fits or reads_outcomes:
            node.from_others = node

    def _check_other_tables(self, steps: int) -> None:
        """A join without a time reads the whole table, and so any outcome that is in it."""
        joins = [(link.step, self._nodes(place)) for place, link in enumerate(self._links)]
        joins_of = [(step, nodes) for step, nodes in joins if isinstance(step, TableStep)]
        outcomes: dict[str, set[str]] = defaultdict(lambda: set(self._targets))
        for step, nodes in joins_of:
            for node in (node for node in nodes if node.part_of):
                outcomes[str(step.table)].update(step.table_sources(node.name))
        futures = {str(step.table) for step, _ in joins_of if step.traits.made_labels}
        for step, nodes in joins_of[: sum(isinstance(link.step, TableStep) for link in self._links[:steps])]:
            table = str(step.table)
            for node in () if step.roles.named(Role.TIME) else (node for node in nodes if not node.is_label):
                if table in futures or outcomes[table].intersection(step.table_sources(node.name)):
                    problem = f"reads every row of {table!r}, which holds the outcome, so the label would leak into it"
                    remedy = "give `time`, so that it reads only earlier rows, or leave it out"
                    raise FeatureError(f"{problem}; {remedy}", verb=step.verb, column=node.name)

    def _returns(self, origin: Node, step: Step[Any]) -> bool:
        """Whether `step` reads rows whose value in `origin` was made from the label of the row in hand."""
        maker = self._links[origin.place].step
        if maker.traits.cross_fits and not maker.roles.named(Role.TIME):
            return bool(step.roles.named(Role.KEY))
        if step.traits.reach in (Reach.EARLIER, Reach.OWN_AND_EARLIER):
            return step.roles.named(Role.TIME) != maker.roles.named(Role.TIME)
        return step.traits.reach is Reach.NEARBY

    def _targets_of(self, node: Node) -> Collection[str]:
        while not node.part_of and node.previous is not None:
            node = node.previous
        return [target.name for target in node.part_of]

    def _kind(self, label: Node) -> str:
        if label.name in self.named:
            return "a target" if label.name in self._targets else "a weight"
        targets = self._targets_of(label)
        return f"what the target {quote(targets, 1)} is made from" if targets else "made from a label"

    def _path(self, label: Node) -> str:
        """Back from a label to the input that it comes from."""
        path = repr(label.name)
        while (source := next((each for each in label.values if each.is_label), None)) is not None:
            path = f"{source.name!r} → {self._links[label.place].step.verb} → {path}"
            label = source
        return path


Cut = TypeVar("Cut")


class CutOff(NamedTuple, Generic[Cut]):
    """The steps that a slice has cut off. They never run, but they still tell which columns are labels."""

    before: Sequence[Cut] = ()
    after: Sequence[Cut] = ()

    def with_cut(self, before: Sequence[Cut], after: Sequence[Cut]) -> "CutOff[Cut]":
        return CutOff((*self.before, *before), (*after, *self.after))

    def merged(self, later: "CutOff[Cut]", present: Iterable[Any]) -> "CutOff[Cut]":
        """For the sum of two pipelines, in which the steps that are `present` are no longer cut off."""
        candidates = [*self.before, *later.before], [*later.after, *self.after]
        known = {_identity(each) for each in present} if any(candidates) else set()
        sides = []
        for steps in candidates:
            new = {_identity(each): each for each in steps if _identity(each) not in known}
            known.update(new)
            sides.append(tuple(new.values()))
        return CutOff(*sides)


def _identity(member: Any) -> tuple[str, str]:
    """Of a call, a link or a fitted step. It survives saving."""
    return repr(member.step), "[]" if member.columns is None else repr(member.columns)


def graph_of(cut_off: CutOff[Link], links: Sequence[Link], declared: DeclaredColumns) -> LabelGraph:
    return LabelGraph([*cut_off.before, *links, *cut_off.after], as_list(declared.target), as_list(declared.weight))


def labels_within(cut_off: CutOff[Link], links: Sequence[Link], declared: DeclaredColumns) -> list[set[str]]:
    """The names of the labels as each of `links` begins, and then after the last."""
    start = len(cut_off.before)
    return graph_of(cut_off, links, declared).labels_before()[start : start + len(links) + 1]


def tells_of_labels(cut_off: CutOff[Link], links: Sequence[Link], declared: DeclaredColumns) -> bool:
    """Whether some columns are known to be labels only through the steps that were cut off.

    For example, `derive({"bad": "dpd > 90"})` makes `dpd` a label, also in a slice that starts after it.
    """
    if any(link.step.traits.cross_fits or link.step.traits.delay for link in cut_off.before):
        return True
    return labels_within(cut_off, links, declared) != labels_within(CutOff(), links, declared)
