"""The verbs take what polars takes. Each form must give what the plain form gives, which has only names and lists."""

import inspect
from collections.abc import Sequence
from typing import get_args, get_origin

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_fe as fe
from polars_fe.protocol.options import hints_of
from polars_fe.protocol.roles import roles_of
from polars_fe.verbs import Reports
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of

ONE_EACH = list({case.name: case for case in reversed(CASES)}.values())
SMALL = pl.DataFrame({"g": list("aabb"), "n": [1, 2, 3, 4], "x": [1.0, None, 5.0, None], "y": [0, 1, 0, 1]})
OTHER = pl.DataFrame({"g": list("abb"), "n": [1, 1, 2], "v": [1, 2, 3]})
BY_G = [1, 1, 5, 5]
"""`x` of `SMALL`, filled by `g` or by `n > 2`."""


# Keys.


@each_of(ONE_EACH, lambda case: case.has("by"))
def test_by_takes_columns_and_selectors(case, tmp_path):
    plain, chosen = case.but(by=["h", "g"]), case.but(by=[pl.col("h"), cs.starts_with("g")])
    assert_close(chosen.on(case.table), plain.on(case.table))
    loaded = chosen.reloaded(chosen.pipeline().fit(case.table), tmp_path / "pipe.json")
    assert loaded.steps[0].step.by == ["h", "g"]
    if case.on_expressions:
        assert_close(case.table.select(chosen.expressions()), case.table.select(plain.expressions()))


@each_of(ONE_EACH, lambda case: case.has("by"))
def test_by_takes_a_computed_key(case):
    key = pl.col("b") > pl.col("b").median()
    plain, computed = case.but(by=["g", "b_"]), case.but(by=["g", key])
    expected = plain.on(case.table.with_columns(b_=key)).drop("b_")
    assert_close(computed.on(case.table), expected)
    assert_close(computed.on(case.table.lazy()).collect(), expected)
    if case.on_expressions:
        in_groups = case.table.with_columns(b_=key.over("y")).select(each.over("y") for each in plain.expressions())
        wildcard = getattr(pl.col(case.columns).fe, case.name)(**computed.options)
        assert_close(case.table.select(wildcard.over("y")), in_groups)


def filled(frame, **options):
    """`x` as a frame, a lazy frame and an expression fill it, which must agree and leave the other columns alone."""
    result = frame.fe.impute_group_mean("x", **options)
    assert_frame_equal(frame.lazy().fe.impute_group_mean("x", **options).collect(), result)
    assert_frame_equal(frame.with_columns(pl.col("x").fe.impute_group_mean(**options)), result)
    assert_frame_equal(result.drop("x"), frame.drop("x"))
    return result["x"].to_list()


@pytest.mark.parametrize(
    "by",
    [
        pl.nth(0),
        pl.col("^g$"),
        cs.exclude("n", "y"),
        pl.lit(SMALL["g"]),
        pl.int_range(pl.len()) // 2,
        pl.col("n").fe.bin_quantile(bins=2),
        pl.concat_str(cs.string()),
        pl.col("y", "n") > 2,
        (pl.col("n") > 2).alias("x"),
        (pl.col("n") > 2).alias("*"),
        (pl.col("n") > 2, pl.col("n") > 0),
        [(pl.col("n") > 0).alias("g"), cs.string()],
    ],
)
def test_by_takes_what_group_by_takes(by):
    assert filled(SMALL, by=by) == BY_G


def test_a_computed_key_hides_no_column():
    assert filled(SMALL.rename({"g": "n_"}), by=[pl.col("n") > 0, cs.ends_with("_")]) == BY_G
    frame = pl.DataFrame({"n": [1, 1, 1, 3], "n_": [3, 1, 1, 1], "x": [0.0, 4.0, None, 9.0]})
    assert filled(frame, by=pl.col("n") > 2, weight="n_") == [0, 4, 1, 9]


def test_a_selector_does_not_match_a_computed_key():
    result = SMALL.fe.group_stats(cs.numeric(), by=[cs.by_dtype(pl.Int8), "g", pl.col("n").cast(pl.Int8)], stats="max")
    assert result.columns == [*SMALL.columns, "n_max_by_g_n_", "x_max_by_g_n_", "y_max_by_g_n_"]


def test_a_key_may_be_computed_inside_agg_a_list_or_a_struct():
    grouped = SMALL.group_by("g", maintain_order=True).agg(pl.col("x").fe.impute_group_mean(by=pl.col("g") > "a"))
    assert grouped["x"].to_list() == [[1, 1], [5, 5]]
    element = pl.element().fe.impute_group_mean(by=pl.int_range(pl.len()) // 2)
    assert SMALL.select(pl.col("x").implode().list.eval(element)).item().to_list() == BY_G
    field = pl.field("x").fe.impute_group_mean(by=pl.field("n") > 2)
    assert SMALL.select(pl.struct("x", "n").struct.with_fields(field).struct["x"])["x"].to_list() == BY_G


def test_a_selector_in_by_leaves_out_the_named_columns():
    result = SMALL.fe.group_stats(["n", cs.float()], by=cs.integer(), stats="max")
    assert_frame_equal(result, SMALL.fe.group_stats(["n", "x"], by="y", stats="max"))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (pl.col("nn") > 2, "column 'nn': is not in the frame; did you mean 'n'"),
        (cs.temporal(), "`by`.* matches no column"),
        (cs.temporal().dt.year(), "`by`.* matches no column"),
        ([pl.col("n") > 2, 3], "`by` must be"),
    ],
)
def test_a_wrong_key_is_refused(by, message):
    for call in (
        lambda: SMALL.fe.impute_mean("x", by=by),
        lambda: SMALL.lazy().fe.impute_mean("x", by=by),
        lambda: SMALL.select(pl.col("x").fe.impute_mean(by=by)),
    ):
        with pytest.raises(fe.FeatureError, match=f"impute_mean: {message}"):
            call()


def test_a_pipeline_refuses_a_computed_key():
    with pytest.raises(fe.FeatureError, match="in a pipeline `by` takes names and selectors"):
        fe.Pipeline().impute_mean("x", by=pl.col("n") > 2)


@pytest.mark.parametrize(
    ("name", "first", "options"),
    [("join_stats", ["v"], {}), ("join_latest", ["v"], {}), ("join_outcome", [], {"where": "v > 2"})],
)
def test_a_join_takes_the_same_keys(name, first, options):
    def join(surface, table=OTHER, **keys):
        return getattr(surface, name)(*first, table=table, **options, **keys)

    assert_frame_equal(join(SMALL.fe, by=cs.string()), join(SMALL.fe, by="g"))
    chosen, plain = (join(fe.Pipeline(), "other", by=by) for by in (cs.string(), "g"))
    assert_frame_equal(*(pipe.fit_transform(SMALL, tables={"other": OTHER}) for pipe in (chosen, plain)))
    expected = join(SMALL.with_columns(key=pl.col("n") // 2).fe, by="key", table_by="n").drop("key")
    assert_frame_equal(join(SMALL.lazy().fe, by=pl.col("n") // 2, table_by="n").collect(), expected)


def test_pl_col_stands_for_the_name_of_a_label_or_an_id():
    frame = TABLE.with_columns(y=pl.col("y") + 1)
    plain = fe.Pipeline(target="y", event=2, ids="h").encode_target("c", weight="w", fold_by="g")
    pipe = fe.Pipeline(target=pl.col("y"), event=2, ids=[pl.col("h")])
    pipe = pipe.encode_target("c", target=pl.col("y"), weight=pl.col("w"), fold_by=pl.col("g"))
    assert_close(pipe.fit_transform(frame), plain.fit_transform(frame))
    with pytest.raises(fe.FeatureError, match="encode_target: `target` must be text"):
        plain.encode_target("g", target=pl.col("y") > 1)


# Columns and lists.


def mixed(case):
    return case.but([case.columns[0], cs.by_name(case.columns), cs.binary()])


@each_of(ONE_EACH, lambda case: case.takes_columns)
def test_columns_mix_names_and_selectors(case):
    assert mixed(case).pipeline().explain(case.table) == case.pipeline().explain(case.table)
    if case.on_frames and not case.step.traits.costly:
        assert mixed(case).on(case.table.lazy()).collect_schema() == case.on(case.table.lazy()).collect_schema()


@each_of(ONE_EACH, lambda case: case.name in ("keep", "drop", "select_variance", "scale_standard", "derive_rows"))
def test_a_mixed_list_is_saved_as_names(case, tmp_path):
    loaded = case.reloaded(mixed(case).pipeline().fit(case.table), tmp_path / "pipe.json")
    assert loaded.to_code() == case.reloaded(case.pipeline().fit(case.table), tmp_path / "plain.json").to_code()
    assert_close(loaded.transform(case.table), case.on(case.table))


def test_in_a_mixed_list_only_the_selector_skips_labels():
    pipe = fe.Pipeline(target="y", ids="n")
    assert pipe.drop([cs.numeric(), pl.col("n")]).fit_transform(SMALL).columns == ["g", "y"]
    assert pipe.keep([cs.temporal(), "g"]).fit_transform(SMALL).columns == ["g", "n", "y"]


@pytest.mark.parametrize(
    "leak",
    [
        lambda pipe: pipe.derive_rows([cs.float(), "y"]),
        lambda pipe: pipe.derive_rows([cs.float(), "n"]),
        lambda pipe: pipe.scale_standard([cs.float(), "n"], suffix="_z"),
        lambda pipe: pipe.impute_knn("x", using=[cs.float(), "n"], k=1),
        lambda pipe: pipe.impute_mean("x", by=cs.starts_with("n")),
    ],
)
def test_a_label_leaks_through_no_selector(leak):
    made = fe.Pipeline().derive({"y": "n > 2"})
    for pipe in (leak(fe.Pipeline(target="y") + made), leak(fe.Pipeline(target="y")) + made):
        with pytest.raises(fe.FeatureError, match=r"leak|'y': is not in the frame"):
            pipe.fit(SMALL.drop("y"))


def takes_a_list(hint):
    return get_origin(hint) is Sequence or any(get_origin(part) is Sequence for part in get_args(hint))


def list_options():
    """A case for each option of each verb that is a list in some case, or by default."""
    found = {}
    for case in CASES:
        defaults = {name: each.default for name, each in inspect.signature(case.cls).parameters.items()}
        for option, value in (defaults | case.options).items():
            is_list = isinstance(value, list | tuple) and value and not isinstance(value[0], list)
            if is_list and takes_a_list(hints_of(case.cls)[option]):
                columns = case.columns[:1] if case.column_wise else None  # One value suits one kind of column.
                found.setdefault(f"{case.name}-{option}", (case.but(columns), option, value[0]))
    return found


@pytest.mark.parametrize(("case", "option", "value"), list_options().values(), ids=list_options())
def test_one_value_stands_for_a_list_of_one(case, option, value):
    assert_close(case.but(**{option: value}).on(case.table), case.but(**{option: [value]}).on(case.table))


def test_one_value_stands_for_a_list_in_a_dict_a_report_and_a_method():
    one = SMALL.fe.bin_custom("n", cuts={"n": 2.5}, special={"n": 1})
    assert_frame_equal(one, SMALL.fe.bin_custom("n", cuts={"n": [2.5]}, special={"n": [1]}))
    assert_frame_equal(*(SMALL.fe.gains("n", target="y", higher="safer", edges=edges) for edges in (2.5, [2.5])))
    pipe = fe.Pipeline().impute_mean("x").fit(SMALL)
    assert pipe.to_sql("loans", columns="x") == pipe.to_sql("loans", columns=["x"])


# Series.


@each_of(ONE_EACH, lambda case: case.on_expressions)
def test_a_series_gives_what_an_expression_gives(case):
    table, case = case.table, case.but(case.columns[:1]) if case.column_wise else case
    named = {option: case.options[option] for option in roles_of(case.cls) if option in case.options}
    others = {option: table[x] if isinstance(x, str) else table[x].get_columns() for option, x in named.items()}
    values = table[case.columns[0]] if case.column_wise else table[case.columns].to_struct()
    # Folds depend on all that a row holds, so the frame has no other columns.
    table = table.select(cs.by_name(case.columns) | cs.by_name(*named.values()))
    result = getattr(values.fe, case.name)(**case.options | others)
    assert_close(result.to_frame(), table.select(case.expressions()))


@pytest.mark.parametrize(("name", "key"), [("", ""), ("x", "x"), ("*", "^g$")])
def test_the_names_of_series_do_not_matter(name, key):
    result = SMALL["x"].alias(name).fe.impute_group_mean(by=SMALL["g"].alias(key))
    assert_series_equal(result, pl.Series(name, BY_G, pl.Float64))


def test_a_weight_may_bear_the_name_of_a_field():
    points = SMALL["n", "y"].to_struct()
    assert_series_equal(*(points.fe.outlier_knn(k=2, weight=SMALL["n"].alias(name)) for name in ("n", "w")))


@pytest.mark.parametrize(
    ("by", "message"), [("g", "on a Series, `by` takes a Series"), (SMALL["g"][:2], "column 'g': has 2 rows, but")]
)
def test_a_series_refuses_a_key_that_is_no_series_of_its_length(by, message):
    with pytest.raises(fe.FeatureError, match=f"impute_mean: {message}"):
        SMALL["x"].fe.impute_mean(by=by)


# Reports and charts.

SCORED = TABLE.with_columns(probability=pl.col("b") / 100)
ARGUMENTS = {
    "columns": ["b", "z"],
    "column": ["b", "z"],
    "x": "b",
    "y": "z",
    "score": "b",
    "scores": ["b", "z"],
    "target": "y",
    "by": ["h", "flag"],
    "higher": "riskier",
    "reference": SCORED,
}
POLARS_FORMS = {
    "columns": ["b", cs.starts_with("z")],
    "column": ["b", cs.starts_with("z")],
    "x": pl.col("b"),
    "score": pl.col("b"),
    "scores": ["b", pl.col("z")],
    "target": pl.col("y"),
    "by": cs.by_name("h", "flag"),
}
METHODS = {name: getattr(SCORED.fe, name) for name in vars(Reports) if name[0] != "_" and name != "profile"}
METHODS |= {f"plot.{name}": getattr(SCORED.fe.plot, name) for name in dir(SCORED.fe.plot) if name[0] != "_"}


@pytest.mark.parametrize("name", METHODS)
def test_reports_and_charts_take_the_same(name):
    def result(arguments):
        taken = {key: value for key, value in arguments.items() if key in inspect.signature(METHODS[name]).parameters}
        found = METHODS[name](**taken, **{"at": (1, 0)} if name == "swaps" else {})
        return found.to_dict() if name.startswith("plot") else pl.concat(found if isinstance(found, list) else [found])

    plain = ARGUMENTS | ({"column": ["b"]} if name == "plot.distribution" else {})
    polars = POLARS_FORMS | ({"column": [cs.starts_with("b")]} if name == "plot.distribution" else {})
    if name.startswith("plot"):
        assert result(plain | polars) == result(plain)
    else:
        assert_close(result(plain | polars), result(plain))


def test_an_expression_in_by_may_give_a_report_several_keys():
    pipe = fe.Pipeline().bin_custom("x", cuts=2).fit(SMALL)
    expected = pipe.monitor(SMALL, by=[pl.col("n") > 2, pl.col("y") > 2])
    assert_frame_equal(pipe.monitor(SMALL, by=cs.integer() > 2), expected)
    with pytest.raises(fe.FeatureError, match=r"monitor: `by`.* matches no column"):
        pipe.monitor(SMALL, by=cs.temporal())


# explain()


@pytest.fixture
def scan(tmp_path):
    SMALL.write_parquet(tmp_path / "loans.parquet")
    return pl.scan_parquet(tmp_path / "loans.parquet")


def test_explain_nests_each_query_under_the_verbs_that_read_it(scan):
    plan = scan.filter(pl.col("n") > 1).fe.impute_mean("x").fe.scale_standard("x").sort("n")
    lines = plan.fe.join_stats("v", table=OTHER, by="g").explain().splitlines()
    parts = ["join_stats", "SORT", "impute_mean → scale_standard", "FILTER", "loans.parquet"]
    found = [next((row, line.index(part)) for row, line in enumerate(lines) if part in line) for part in parts]
    assert found == sorted(found)
    assert [lines[row].count("│") for row, _ in found] == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "between",
    [lambda plan: plan.filter(pl.col("n") > 0), lambda plan: plan.join(plan.select("n"), on="n")],
    ids=["filter", "join to itself"],
)
def test_explain_keeps_the_last_verbs_and_the_scan_of_a_long_query(scan, between):
    for _ in range(40):
        scan = between(scan).fe.scale_standard("x")
        text = scan.explain()
        assert len(text) < 20_000
    assert "…" in text and "scale_standard" in text and "loans.parquet" in text


def test_explain_grows_with_neither_rows_nor_columns():
    wide = pl.DataFrame({f"x{number}": [1.0, 2.0] for number in range(1000)}).lazy().with_columns(pl.all() + 1)
    tall = pl.DataFrame({"x0": range(100_000)}).lazy()
    assert all(len(plan.fe.scale_standard("x0").explain()) < 1000 for plan in (wide, tall))
