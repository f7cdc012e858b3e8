"""Lazy chains: what they read, what passes through them, and that every surface agrees."""

import io
import os
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.runtime.unstable import source
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of
from tests.engine.random_chains import QUERIES

NUMBERS = ["a", "b", "z"]


def watched(frame):
    """A LazyFrame, and the columns that each run of it was asked for."""
    runs = []

    def produce(columns, rows):
        runs.append(set(columns))
        yield from frame.select(columns).iter_slices(50)

    return source(produce, frame.schema, "watched"), runs


def chain(frame):
    filled = frame.fe.impute_group_mean(NUMBERS, by="g").fe.round_values(NUMBERS, digits=3)
    return filled.fe.outlier_clip(NUMBERS).fe.bin_ks(NUMBERS, target="y", output="woe")


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_random_chains_agree_on_every_surface(threads):
    command = [sys.executable, "-m", "tests.engine.random_chains", str(100 * threads), "20"]
    environment = os.environ | {"POLARS_MAX_THREADS": str(threads)}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert (child.returncode, len(child.stdout.splitlines())) == (0, 20), child.stdout[-500:] + child.stderr[-3000:]


def test_verbs_that_follow_each_other_are_one_named_node():
    plan = chain(TABLE.lazy()).explain()
    assert "impute_group_mean → round_values → outlier_clip → bin_ks" in plan
    assert plan.count("SCAN") == 1


def test_only_the_selected_columns_are_read_and_fitted():
    plan, runs = watched(TABLE)
    assert_frame_equal(chain(plan).select("b").collect(), chain(TABLE).select("b"))
    assert chain(plan).select(pl.len()).collect().item() == TABLE.height
    assert runs[0] == {"b", "g", "y"}
    assert len(runs) == 2


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_query_that_reads_none_of_a_verbs_columns_keeps_its_rows(query, engine):
    for verbs in [
        lambda frame: frame.fe.impute_mean("a").fe.derive({"last": "1"}),
        lambda frame: frame.fe.outlier_drop("a").fe.scale_standard("b", suffix="_z").rename({"b_z": "last"}),
        lambda frame: frame.fe.join_stats("z", table=TABLE, by="h", stats=["sum"]).rename({"h": "last"}),
    ]:
        expected = query(verbs(TABLE).lazy(), "last").collect()
        assert_frame_equal(query(verbs(TABLE.lazy()), "last").collect(engine=engine), expected)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_polars_calls_between_verbs_run_the_source_once(engine, no_memory):
    (plan, runs), frame = watched(TABLE), TABLE
    for turn in range(30):
        plan, frame = (each.fe.scale_standard("z").filter(pl.col("z").rank() > turn % 2) for each in (plan, frame))
    assert_frame_equal(plan.collect(engine=engine), frame)
    assert len(runs) == 1


def test_a_chain_learns_afresh_and_serializes(tmp_path):
    pl.DataFrame({"x": [1.0, None]}).write_csv(tmp_path / "x.csv")
    plan = pl.scan_csv(tmp_path / "x.csv").fe.impute_mean("x")
    plans = [plan, pl.LazyFrame.deserialize(io.BytesIO(plan.serialize()))]
    assert [each.collect()["x"].to_list() for each in plans] == [[1, 1]] * 2
    pl.DataFrame({"x": [7.0, None]}).write_csv(tmp_path / "x.csv")
    assert [each.collect()["x"].to_list() for each in plans] == [[7, 7]] * 2


def test_the_error_is_that_of_the_earliest_step(no_memory):
    frame = pl.DataFrame({"late": [0.0, 1e308, 1e308, 5.0], "early": [1.0, -5.0, 2.0, 3.0]})
    for each in (frame, frame.lazy()):
        with pytest.raises(fe.FeatureError) as raised:
            each.fe.scale_log("early").fe.scale_standard(["late", "early"]).lazy().collect()
        assert (raised.value.verb, raised.value.column) == ("scale_log", "early")


@each_of(CASES, lambda case: not (case.step.traits.ordered or issubclass(case.cls, fe.MatrixStep)))
def test_a_filter_passes_through_a_fitted_step(case, tmp_path):
    case.table.with_row_index("row").write_parquet(tmp_path / "table.parquet")
    pipe, scan = case.fitted(), pl.scan_parquet(tmp_path / "table.parquet")
    plan = pipe.transform(scan)
    if "row" in plan.collect_schema():
        assert "SELECTION" in plan.filter(pl.col("row") < 5).explain()
    assert_close(plan.head(5).collect(), pipe.transform(scan.collect()).head(5))


@pytest.mark.parametrize("context", ["over", "agg"])
@pytest.mark.parametrize(
    "steps",
    [
        [("impute_median", {}), ("outlier_clip", {}), ("scale_standard", {})],
        [("impute_forward", {"time": "t", "limit": 1}), ("scale_log", {}), ("bin_custom", {"cuts": [0.5, 1]})],
        [("impute_interpolate", {"by": "g"}), ("scale_minmax", {})],
    ],
)
def test_a_chain_of_expressions_learns_within_each_group(steps, context):
    expr, groups = pl.col("a"), TABLE.with_row_index().partition_by("h", maintain_order=True)
    for verb, options in steps:
        expr, groups = getattr(expr.fe, verb)(**options), [getattr(each.fe, verb)("a", **options) for each in groups]
    if context == "over":
        assert_close(TABLE.select(expr.over("h")), pl.concat(groups).sort("index").select("a"))
    else:
        assert_close(
            TABLE.group_by("h", maintain_order=True).agg(expr).select(pl.col("a").explode()),
            pl.concat(groups).select("a"),
        )
