"""How a fit reads its source: once, within the budget, and through temporary files that nobody else can see."""

import gc
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.engine import column_pass
from polars_fe.runtime import progress, store
from polars_fe.summaries import base
from tests.contract.harness import TABLE, assert_close
from tests.engine.test_chains import NUMBERS, watched

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")


def card():
    """Without `fold_by`, the target encoding would read every column."""
    filled = fe.Pipeline(target="y").impute_group_mean(NUMBERS, by="g").outlier_clip(NUMBERS)
    return (
        filled.encode_target("c", fold_by="g").outlier_drop("c").bin_optimal([*NUMBERS, "c"], output="woe").scorecard()
    )


def open_in(folder):
    """The files that this process holds there, with a name or not."""
    gc.collect()
    return [each for each in Path("/proc/self/fd").iterdir() if each.resolve().parent == folder]


def wait_until_none_is_open(folder):
    deadline = time.monotonic() + 30
    while open_in(folder) and time.monotonic() < deadline:
        time.sleep(0.05)
        pl.select(1)  # polars lets go of an abandoned plan when it is next called.
    assert (open_in(folder), list(folder.iterdir())) == ([], [])


@pytest.fixture
def spilled(monkeypatch):
    """The columns of each temporary file."""
    files, spill = [], store.spill
    spy = lambda plan: files.append(plan.collect_schema().names()) or spill(plan)  # noqa: E731
    monkeypatch.setattr(store, "spill", spy)
    monkeypatch.setattr("polars_fe.engine.training.spill", spy)
    return files


@pytest.mark.parametrize("memory", [1024, 1e-6])
def test_a_source_is_run_once_and_only_a_large_one_touches_the_disk(memory, spilled):
    plan, runs = watched(TABLE)
    with fe.Config(memory_mb=memory):
        assert_frame_equal(card().fit(plan).transform(TABLE), card().fit(TABLE).transform(TABLE))
    assert runs == [set(TABLE.columns)]  # The others are features too, so they get a baseline. They are not kept.
    assert spilled[:1] == ([] if memory > 1 else [["a", "b", "c", "g", "y", "z"]])


def test_parquet_is_read_in_place(tmp_path, no_memory, spilled):
    TABLE.write_parquet(tmp_path / "table.parquet")
    pipe = fe.Pipeline(target="y").impute_median(NUMBERS).bin_ks(NUMBERS)
    pipe.fit(pl.scan_parquet(tmp_path / "table.parquet").drop("t"))
    assert spilled == [["a"], ["b"], ["z"]]  # No copy of the source: only each column that is over the budget, in turn.


def test_no_column_is_held_while_the_keys_are_numbered(tmp_path, no_memory, monkeypatch):
    calls, read, group_rows = [], column_pass.read_or_map, base.group_rows
    monkeypatch.setattr(column_pass, "read_or_map", lambda frame, names: calls.append(names) or read(frame, names))
    monkeypatch.setattr(base, "group_rows", lambda frame, keys: calls.append(list(keys)) or group_rows(frame, keys))
    TABLE.write_parquet(tmp_path / "table.parquet")
    fe.Pipeline().impute_median(["a", "b"], by="g").fit(pl.scan_parquet(tmp_path / "table.parquet"))
    assert calls == [["g"], ["a"], ["b"]]


def test_what_merges_streams_past_without_a_file(no_memory, spilled):
    plan, runs = watched(TABLE)
    pipe = fe.Pipeline().derive({"sum": "a + b"}).scale_standard(["sum", "z"], by="g").encode_frequency("c")
    assert_close(pipe.fit(plan).transform(TABLE), pipe.fit(TABLE).transform(TABLE))
    assert (len(runs), spilled) == (1, [])


def test_a_costly_step_is_computed_once(tmp_path, no_memory):
    seen = []

    class Counting(fe.StatelessStep, costly=True):
        def express(self, x):
            return x.number.map_batches(lambda each: seen.append(len(each)) or each, pl.Float64, is_elementwise=True)

    TABLE.write_parquet(tmp_path / "table.parquet")
    pipe = fe.Pipeline(target="y").add(Counting(), "b").outlier_drop("b").encode_onehot("h").scale_robust(["b", "z"])
    pipe.fit(pl.scan_parquet(tmp_path / "table.parquet"))
    assert sum(seen) == TABLE.height


@pytest.mark.parametrize("choice", [cs.last(), cs.by_index(1), cs.first() | cs.float(), cs.float()], ids=str)
def test_a_selector_finds_its_columns_in_a_source_that_was_kept(choice):
    pipe = fe.Pipeline().drop(["a", "c", "w"]).impute_median(choice).scale_minmax(choice)
    assert_frame_equal(pipe.fit(watched(TABLE)[0]).transform(TABLE), pipe.fit(TABLE).transform(TABLE))


@on_linux
def test_temporary_files_are_private_and_go_whatever_happens(tmp_path):
    modes = []

    class Looking(fe.StatelessStep):
        error: str = ""

        def fit(self, frame, columns, context):
            modes.extend(each.stat().st_mode & 0o077 for each in open_in(tmp_path))
            assert list(tmp_path.iterdir()) == []
            if self.error:
                raise {"interrupt": KeyboardInterrupt, "error": ValueError}[self.error]

    with fe.Config(memory_mb=1e-6, temp_dir=tmp_path):
        fe.Pipeline().add(Looking(), "a").fit(watched(TABLE)[0])
        wait_until_none_is_open(tmp_path)
        for error in ("interrupt", "error"):
            with pytest.raises((KeyboardInterrupt, ValueError)):
                fe.Pipeline().add(Looking(error=error), "a").fit(watched(TABLE)[0])
            wait_until_none_is_open(tmp_path)
        long = pl.LazyFrame({"x": np.arange(3e6)}).filter(pl.col("x") > 0).fe.impute_median("x")
        batches = long.collect_batches(chunk_size=10)
        next(batches)
        del batches
        wait_until_none_is_open(tmp_path)
    assert len(modes) >= 3 and set(modes) == {0}


@on_linux
@pytest.mark.parametrize("call", ["fe.Pipeline().impute_median('x').fit(plan)", "plan.fe.impute_median('x').collect()"])
def test_a_full_disk_names_the_folder(call, tmp_path):
    script = f"""
import resource, polars as pl, polars_fe as fe
fe.Config(memory_mb=0.01, temp_dir=".")
plan = pl.LazyFrame({{"x": range(100_000)}}).filter(pl.col("x") > 0)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    {call}
except fe.FeatureError as error:
    print(error)
"""
    child = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{str(tmp_path)!r} is full; choose another with fe.Config(temp_dir=" in child.stdout


def test_large_arrays_in_files_give_the_same_bins(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=300_000), "z": rng.normal(size=300_000)})
    frame = frame.with_columns(bad=pl.col("x") + rng.normal(size=300_000) > 1)
    pipe = fe.Pipeline(target="bad").outlier_clip(["x", "z"]).bin_optimal(["x", "z"])
    expected = pipe.fit(frame).steps[1].table()
    with fe.Config(memory_mb=1, temp_dir=tmp_path):
        assert_frame_equal(pipe.fit(frame.lazy()).steps[1].table(), expected, check_exact=True)


@on_linux
def test_the_groups_of_a_column_over_the_budget_wait_in_a_file(tmp_path):
    frame = pl.select(g=pl.int_range(2**17) * 7 % 5)
    with fe.Config(memory_mb=1, temp_dir=tmp_path):
        in_memory = base.Beside(frame).grouped("g").places
        assert open_in(tmp_path) == []
        in_file = base.Beside(frame.lazy()).grouped("g").places
    assert len(open_in(tmp_path)) == 1
    assert in_file.equals(in_memory, check_dtypes=True)


@pytest.mark.parametrize("options", [{"memory_mb": 0}, {"memory_mb": "1GB"}, {"temp_dir": "no such folder"}])
def test_a_wrong_setting_is_named(options):
    with pytest.raises(fe.FeatureError, match=f"Config: `{next(iter(options))}` must be"):
        fe.Config(**options)


def test_explain_shows_the_passes_and_reads_nothing():
    plan, runs = watched(TABLE)
    assert card().explain(plan).splitlines() == [
        "source: run once; kept in memory or, over 512 MB, in a temporary file: 'a', 'b', 'c', 'g', 'y', 'z'",
        "pass 1: impute_group_mean, outlier_clip, encode_target",
        "  reads 'a', 'b', 'c', 'g', 'y', 'z'",
        "pass 2: outlier_drop",
        "  reads 'c'",
        "pass 3: bin_optimal",
        "  reads 'a', 'b', 'c', 'g', 'y', 'z'",
        "pass 4: scorecard",
        "  reads columns that the fit will choose",
    ]
    assert runs == []


def test_a_long_verb_shows_its_name_while_another_library_works(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWING", 0.01)
    shown = []

    def slow_score(x, y):
        deadline = time.monotonic() + 30
        while "select_best" not in "".join(shown) and time.monotonic() < deadline:
            shown.append(capsys.readouterr().err)
            time.sleep(0.01)
        return np.ones(1)

    threads = set(threading.enumerate())
    TABLE.fe.select_best("b", target="y", method=slow_score, k=1)
    assert "select_best" in "".join(shown)
    # tqdm keeps one of its own. A thread of polars shows as a dummy once it has run Python.
    left = [each for each in set(threading.enumerate()) - threads if not each.name.startswith("Dummy")]
    for each in (each for each in left if type(each).__name__ != "TMonitor"):
        each.join(10)
        assert not each.is_alive()
    capsys.readouterr()
    with fe.Config(progress=False):
        TABLE.fe.select_best("b", target="y", method=lambda x, y: time.sleep(0.1) or np.ones(1), k=1)
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(pl.thread_pool_size() < 2, reason="kernels then run on the caller's thread")
def test_a_query_inside_a_kernel_is_an_error():
    class Querying(fe.KernelStep):
        def learn(self, x, labels):
            return pl.DataFrame({"x": x.array}).fe.impute_mean("x")

    with pytest.raises(fe.FeatureError, match="cannot run inside `learn`"):
        fe.Pipeline().add(Querying(), NUMBERS).fit(TABLE)


def test_a_users_step_cannot_read_the_target_in_transform():
    class Peeking(fe.StatelessStep):
        target: str | None = None

        def express(self, x):
            return x.number + pl.col(self.target)

    with pytest.raises(fe.FeatureError, match="'y': is the target, which only `fit` may read"):
        fe.Pipeline(target="y").add(Peeking(), "b").fit_transform(TABLE)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int32, pl.UInt8])
def test_a_column_that_is_mapped_from_a_file_gives_the_same_fit(dtype, tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.integers(0, 200, 70_000) for name in ("a", "b")}).cast(dtype)
    frame = pl.DataFrame({name: frame[name].scatter(np.arange(0, 70_000, 9), None) for name in frame.columns})
    frame.write_parquet(tmp_path / "rows.parquet", row_group_size=9_999)
    pipe = fe.Pipeline().impute_median(frame.columns).bin_quantile(frame.columns)
    expected = pipe.fit_transform(frame)
    with fe.Config(memory_mb=1):
        assert_frame_equal(pipe.fit(pl.scan_parquet(tmp_path / "rows.parquet")).transform(frame), expected)
