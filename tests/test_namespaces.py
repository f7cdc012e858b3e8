import gc
import os
import subprocess
import sys
import textwrap
import weakref

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.contract.harness import TABLE


def run(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300, check=True
    )


def test_plain_verbs_load_neither_numba_nor_scipy():
    code = """
        import sys, polars as pl, polars_fe
        pl.DataFrame({"x": [1, 2]}).fe.scale_standard("x")
        frame = pl.DataFrame({"x": [0.5] * 50_000})
        frame.fe.flag_missing("x").fe.impute_constant("x", value=0).fe.drop_missing_columns("x").fe.scale_log("x")
        polars_fe.Pipeline().round_values("x").fit_transform(frame)
        print([name for name in ("numba", "scipy", "sklearn") if name in sys.modules])
    """
    assert run(code).stdout.strip() == "[]"


@pytest.mark.parametrize("threads", ["1", "2"])
def test_fits_inside_plans_do_not_deadlock(threads):
    code = """
        import numpy as np, polars as pl, polars.selectors as cs, polars_fe
        frame = pl.DataFrame(np.random.default_rng(0).integers(0, 50, (150_000, 6)))
        frame = frame.with_columns(g=pl.col("column_0") % 3, y=pl.col("column_1") % 2)
        x = cs.starts_with("column")
        plan = frame.lazy().fe.impute_group_median(x, by="g").fe.bin_ks(x, target="y")
        chain = x.fe.bin_ks(target="y").fe.scale_robust(by="g")
        for engine in ("streaming", "in-memory"):
            plans = [plan, plan.reverse(), frame.lazy().with_columns(chain), frame.lazy().with_columns(chain.over("g"))]
            print(*(each.height for each in pl.collect_all(plans, engine=engine)))
    """
    assert run(code, POLARS_MAX_THREADS=threads).stdout.split() == ["150000"] * 8


def test_a_long_chain_of_expressions_stays_small_and_right():
    chain, frame = pl.col("a"), TABLE
    for _ in range(8):
        chain = chain.fe.outlier_clip(by=["g", "h"]).fe.scale_standard(by=["g", "h"])
        frame = frame.fe.outlier_clip("a", by=["g", "h"]).fe.scale_standard("a", by=["g", "h"])
    assert len(TABLE.lazy().select(chain).explain(optimized=False)) < 50_000
    assert_frame_equal(TABLE.with_columns(chain), frame)


def test_a_random_input_is_drawn_once():
    scaled = TABLE.select(pl.col("b").sample(240, with_replacement=True).fe.scale_standard())["b"]
    assert (scaled.mean(), scaled.std(ddof=0)) == pytest.approx((0, 1))


def test_a_computed_expression_may_bear_the_name_of_its_key():
    result = TABLE.select((pl.col("h") * pl.col("b")).fe.scale_minmax(by="h"))["h"]
    assert result.equals(TABLE.with_columns(x=pl.col("h") * pl.col("b")).fe.scale_minmax("x", by="h")["x"])


def test_an_expression_names_an_absent_key():
    with pytest.raises(fe.FeatureError, match="impute_mean: column 'town'"):
        TABLE.select(pl.col("a").fe.impute_mean(by="town"))


@pytest.mark.parametrize(
    ("verb", "options"), [("scale_standard", {}), ("impute_mean", {"by": "g"}), ("bin_width", {}), ("window_lag", {})]
)
def test_the_namespace_does_not_keep_its_frame_alive(verb, options):
    gc.disable()
    try:
        frame = TABLE.clone()
        getattr(frame.fe, verb)("a", **options)
        alive = weakref.ref(frame)
        del frame
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "IQR"}, "`method` must be 'iqr' or 'sigma'.*got 'IQR'"),
        ({"factor": -1}, r"`factor` must be a number \(over 0\) or None; got -1"),
        ({"factor": float("nan")}, "`factor`"),
        ({"min_count": 2.5}, "`min_count` must be a whole number"),
        ({"fallback": "no"}, "`fallback` must be True or False"),
        ({"by": 3}, "`by`"),
    ],
)
def test_an_impossible_option_is_refused_at_the_call(options, message):
    with pytest.raises(fe.FeatureError, match=f"outlier_clip: {message}"):
        TABLE.lazy().fe.outlier_clip("a", **options)


def test_options_may_be_numpy_values():
    result = TABLE.fe.scale_minmax(np.array(["a"]), between=np.array([0, 2]), min_count=np.int64(3))
    assert result["a"].max() == 2


@pytest.mark.parametrize(
    "columns", [pl.col("a") + 1, [cs.numeric(), pl.col("a") + 1], 3, None, ["a", "a"], cs.by_name("nothing")]
)
def test_what_is_not_a_choice_of_columns_is_refused(columns):
    with pytest.raises(fe.FeatureError, match="scale_standard"):
        TABLE.fe.scale_standard(columns)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_spawn_instead_of_hanging():
    code = """
        import os, signal, polars as pl, polars_fe as fe
        frame = pl.DataFrame({"x": [1, None, 3]})
        pipe = fe.Pipeline().impute_mean("x")
        pipe.fit_transform(frame)
        if os.fork() == 0:
            signal.alarm(20)
            try:
                pipe.transform(frame)
            except fe.FeatureError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run(code).stdout
