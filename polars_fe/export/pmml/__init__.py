"""A pipeline that ends in a scorecard, as PMML 4.4."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

from polars_fe.columns.names import free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Lineage
from polars_fe.errors import FeatureError, error_context
from polars_fe.export.graph import refusing, translate
from polars_fe.export.pmml.elements import element, field_type, written
from polars_fe.export.pmml.fields import Fields, Inline
from polars_fe.ops.core import FLOAT, Case, Cast, Constant, Fail, Field, Op, case
from polars_fe.ops.models import Scorecard
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.tables import Bucketize, Lookup, Table
from polars_fe.scorecard.step import Scorecard as ScorecardStep
from polars_fe.segments.state import Segments
from polars_fe.storage.file import write_atomically
from polars_fe.version import VERSION


def to_pmml(chain: Chain, path: str | os.PathLike[str]) -> None:
    """See `Pipeline.to_pmml`."""
    cards, chain = _ending_in_cards(chain)
    step = next(iter(cards.values()))
    reasons = list(dict.fromkeys(each.name for card in cards.values() for each in card.reason_outputs()))
    outputs = [step.total, "probability", "grade", *reasons]
    fields = Fields({*chain.columns, *outputs})
    graph = translate(chain, Lineage.of(chain.scored, only=[step.total, *reasons]), fields, "PMML")
    for name in (name for name in graph.inputs if name in outputs and name in chain.made):
        raise FeatureError("is also the name of an output in PMML; rename it", column=name)
    total, characteristics = _source(graph.made[step.total]), []
    # With segments, the total is a choice among their cards.
    tests, totals = (total.operands[:-1:2], total.operands[1::2]) if isinstance(total, Case) else ([None], [total])
    inside = [None if test is None else fields.name_of(test) for test in tests]
    for (segment, card), field, own in zip(cards.items(), inside, totals, strict=True):
        characteristics += _characteristics(card, _source(own), fields, segment, field)
    # Engines rank reason codes each in their own way: some give one that costs nothing, and some repeat the last.
    ranked = {name: Field(name=fields.name_of(graph.made[name]), dtype=graph.made[name].dtype) for name in reasons}
    results = element("Output", *_outputs(list(zip(inside, cards.values(), strict=True)), ranked, graph.inputs, fields))
    model = element(
        "Scorecard",
        element("MiningSchema", *(element("MiningField", name=name) for name in graph.inputs)),
        results,
        element("LocalTransformations", *fields.used_by([*characteristics, results])),
        element("Characteristics", *characteristics),
        functionName="regression",
        useReasonCodes="false" if step.min_shortfall or step.missing_codes or "" not in cards else "true",
        reasonCodeAlgorithm="pointsBelow" if step.factor > 0 else "pointsAbove",
        baselineMethod="other",
    )
    header = element("Header", element("Application", name="polars_fe", version=VERSION))
    document = element("PMML", header, element("DataDictionary", *map(_input, graph.inputs.values())), model)
    document.attrib.update(xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    indent(document)
    # A parser would read a bare carriage return as a line feed.
    write_atomically(path, tostring(document, encoding="utf-8", xml_declaration=True).replace(b"\r", b"&#13;"))


def _ending_in_cards(chain: Chain) -> tuple[dict[str, ScorecardStep], Chain]:
    """The card of each segment, or the one card under "", and the steps up to there. Only drops may follow."""
    writers = [place for place, each in enumerate(chain.steps) if each.outputs]
    last = chain.steps[writers[-1]] if writers else None
    if last is not None and isinstance(last.state, Segments):
        cards = {each.name: _ending_in_cards(each.chain)[0][""] for each in last.state.segments}
    elif last is not None and isinstance(last.step, ScorecardStep):
        cards = {"": last.step}
    else:
        raise FeatureError("needs a pipeline that ends in `scorecard`; add one, or use `to_onnx` or `to_sql`")
    if len({card.total for card in cards.values()}) > 1:
        raise FeatureError("a PMML file has one sum, but some segments have a score and some a prediction")
    return cards, replace(chain, steps=chain.steps[: writers[-1] + 1])


def _characteristics(step: ScorecardStep, card: Op, fields: Fields, segment: str, inside: str | None) -> list[Element]:
    """Those of a segment give no points unless the field `inside` is 1."""
    if not isinstance(card, Scorecard):
        raise FeatureError("the card gives every row the same score, but PMML needs an input; give it other columns")
    characteristics = []
    # By name, as tied reasons go by their order.
    for name, points, baseline in sorted(zip(card.names, card.operands, card.baselines, strict=True)):
        with error_context(step.verb, name), refusing("PMML"):
            lines, shown = list(_lines(points, fields)), name
            if inside is not None:
                lines.insert(0, (element("SimplePredicate", field=inside, operator="notEqual", value="1"), 0.0))
                shown = f"{name} ({segment})"
            code = written(step.code_of(name))
            labels = {"name": written(shown), "reasonCode": code, "baselineScore": written(baseline)}
            bins = [element("Attribute", test, partialScore=written(value)) for test, value in lines]
            characteristics.append(element("Characteristic", *bins, **labels))
    return characteristics


def _source(op: Op) -> Op:
    while isinstance(op, Field | Cast) and op.operands:
        op = op.operands[0]
    return op


def _input(x: Field) -> Element:
    kind = field_type(x.dtype, is_input=True)
    missing = [element("Value", value="NaN", property="missing")] if kind["dataType"] == "double" else []
    return element("DataField", *missing, name=x.name, **kind)


def _outputs(
    cards: Sequence[tuple[str | None, ScorecardStep]],
    reasons: Mapping[str, Op],
    inputs: Collection[str],
    fields: Fields,
) -> Iterator[Element]:
    """Each of the `cards` comes with the field that is 1 in its segment, if there are segments."""

    def output(name: str, op: Op) -> Element:
        return element("OutputField", Inline(set())(op), name=name, feature="transformedValue", **field_type(op.dtype))

    def predicted(name: str, **attributes: str) -> Element:
        return element("OutputField", name=name, feature="predictedValue", **attributes, **field_type(FLOAT))

    # PMML cannot raise an error, so such a row gets no result.
    failed = [(Field(name=name, dtype=FLOAT).eq(1), None) for name in fields.failures]
    card = cards[0][1]
    if failed:
        total = Field(name=free_name("score (sum)", inputs), dtype=FLOAT)
        yield predicted(total.name, isFinalResult="false")
        yield output(card.total, case(failed, total))
    else:
        yield predicted(card.total)
    score = Field(name=card.total, dtype=FLOAT)
    yield from (output(name, op) for name, op in _rated(cards, score).items())
    for name, reason in reasons.items():
        yield output(name, case(failed, reason))


def _rated(cards: Sequence[tuple[str | None, ScorecardStep]], score: Field) -> dict[str, Op]:
    """The probability and the grade. A table in PMML reads a field, so the grade reads the output before it."""
    branches: dict[str, list[tuple[Op, Op]]] = {}
    for inside, card in cards:
        rated = card.rated(score)
        if "grade" in rated:
            rated["grade"] = replace(rated["grade"], operands=(Field(name="probability", dtype=FLOAT),))
        if inside is None:
            return rated
        for name, op in rated.items():
            branches.setdefault(name, []).append((Field(name=inside, dtype=FLOAT).eq(1), op))
    return {name: case(own) for name, own in branches.items()}


def _lines(points: Op, fields: Fields) -> Iterator[tuple[Element, float]]:
    """The test and the points of each bin. The first whose test holds gives the points."""
    points = points.operands[0] if isinstance(points, Fail) else points
    field = fields.key_of(points) if isinstance(points, Bucketize | Lookup) else fields.name_of(points)

    def test(operator: str, value: Any = None) -> Element:
        given = {} if value is None else {"value": written(value)}
        return element("SimplePredicate", field=field, operator=operator, **given)

    if isinstance(points, Bucketize):
        ordinary, special, if_missing = points.entries()
        yield test("isMissing"), if_missing
        yield from ((test("equal", code), value) for code, value in special.items())
        below = "lessThan" if points.closed == "left" else "lessOrEqual"
        yield from ((test(below, cut), value) for cut, value in zip(points.cuts, ordinary, strict=False))
        yield element("True"), ordinary[-1]
    elif isinstance(points, Lookup):
        by_level, if_missing, otherwise = points.entries()
        yield test("isMissing"), if_missing
        groups: dict[float, list[Element]] = {}
        for level, value in by_level.items():
            groups.setdefault(value, []).append(test("equal", level))
        for value, tests in groups.items():
            yield tests[0] if len(tests) == 1 else element("CompoundPredicate", *tests, booleanOperator="or"), value
        yield element("True"), otherwise
    else:
        # A derived field finds the points.
        yield from ((test("equal", value), value) for value in sorted(set(_possible(points))))


def _possible(points: Op) -> list[float]:
    match points:
        case Table():
            return points.values.drop_nulls().to_list()
        case Constant():
            return [] if points.item is None else [points.item]
        case Fail():
            return _possible(points.operands[0])
        case Case():
            return [value for each in (*points.operands[1::2], points.operands[-1]) for value in _possible(each)]
    raise NoForm("")
