"""A pipeline that ends in a scorecard, as PMML 4.4."""

import os
from collections.abc import Collection, Iterator, Mapping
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
from polars_fe.storage.file import write_atomically
from polars_fe.version import VERSION


def to_pmml(chain: Chain, path: str | os.PathLike[str]) -> None:
    """See `Pipeline.to_pmml`."""
    step, chain = _ending_in_card(chain)
    reasons = [each.name for each in step.reason_outputs()]
    outputs = [step.total, *step.rated(Field(name=step.total, dtype=FLOAT)), *reasons]
    fields = Fields({*chain.columns, *outputs})
    graph = translate(chain, Lineage.of(chain.scored, only=[step.total, *reasons]), fields, "PMML")
    for name in graph.inputs:
        if name in outputs:
            raise FeatureError("is also the name of an output in PMML; rename it", column=name)
    card, characteristics = _source(graph.made[step.total]), []
    if not isinstance(card, Scorecard):
        raise FeatureError("the card gives every row the same score, but PMML needs an input; give it other columns")
    # By name, as tied reasons go by their order.
    for name, points, baseline in sorted(zip(card.names, card.operands, card.baselines, strict=True)):
        with error_context(step.verb, name), refusing("PMML"):
            code = step.code_of(name)
            labels = {"name": written(name), "reasonCode": written(code), "baselineScore": written(baseline)}
            bins = [element("Attribute", test, partialScore=written(value)) for test, value in _lines(points, fields)]
            characteristics.append(element("Characteristic", *bins, **labels))
    # Engines rank reason codes each in their own way: some give one that costs nothing, and some repeat the last.
    ranked = {name: Field(name=fields.name_of(graph.made[name]), dtype=graph.made[name].dtype) for name in reasons}
    results = element("Output", *_outputs(step, ranked, graph.inputs, fields.failures))
    model = element(
        "Scorecard",
        element("MiningSchema", *(element("MiningField", name=name) for name in graph.inputs)),
        results,
        element("LocalTransformations", *fields.used_by([*characteristics, results])),
        element("Characteristics", *characteristics),
        functionName="regression",
        useReasonCodes="false" if step.min_shortfall or step.missing_codes else "true",
        reasonCodeAlgorithm="pointsBelow" if step.factor > 0 else "pointsAbove",
        baselineMethod="other",
    )
    header = element("Header", element("Application", name="polars_fe", version=VERSION))
    document = element("PMML", header, element("DataDictionary", *map(_input, graph.inputs.values())), model)
    document.attrib.update(xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    indent(document)
    # A parser would read a bare carriage return as a line feed.
    write_atomically(path, tostring(document, encoding="utf-8", xml_declaration=True).replace(b"\r", b"&#13;"))


def _ending_in_card(chain: Chain) -> tuple[ScorecardStep, Chain]:
    """The card, and the steps up to it. Only steps that remove columns may follow it."""
    writers = [place for place, each in enumerate(chain.steps) if each.outputs]
    if not writers or not isinstance(step := chain.steps[writers[-1]].step, ScorecardStep):
        raise FeatureError("needs a pipeline that ends in `scorecard`; add one, or use `to_onnx` or `to_sql`")
    return step, replace(chain, steps=chain.steps[: writers[-1] + 1])


def _source(op: Op) -> Op:
    while isinstance(op, Field | Cast) and op.operands:
        op = op.operands[0]
    return op


def _input(x: Field) -> Element:
    kind = field_type(x.dtype, is_input=True)
    missing = [element("Value", value="NaN", property="missing")] if kind["dataType"] == "double" else []
    return element("DataField", *missing, name=x.name, **kind)


def _outputs(
    card: ScorecardStep, reasons: Mapping[str, Op], inputs: Collection[str], failures: Collection[str]
) -> Iterator[Element]:
    def output(name: str, op: Op) -> Element:
        return element("OutputField", Inline(set())(op), name=name, feature="transformedValue", **field_type(op.dtype))

    def predicted(name: str, **attributes: str) -> Element:
        return element("OutputField", name=name, feature="predictedValue", **attributes, **field_type(FLOAT))

    # PMML cannot raise an error, so such a row gets no result.
    failed = [(Field(name=name, dtype=FLOAT).eq(1), None) for name in failures]
    if failed:
        total = Field(name=free_name("score (sum)", inputs), dtype=FLOAT)
        yield predicted(total.name, isFinalResult="false")
        yield output(card.total, case(failed, total))
    else:
        yield predicted(card.total)
    for name, op in card.rated(Field(name=card.total, dtype=FLOAT)).items():
        yield output(name, op)
    for name, reason in reasons.items():
        yield output(name, case(failed, reason))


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
