import os
import signal
import sys
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.dask import fit, transform
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of
from tests.steps.join.tables import KEYS, loans_and_payments


def write(frame, folder, starts=(0, 1, 1, 100)):
    """Files of unequal sizes: by default one has a single row, and one has none."""
    folder.mkdir(parents=True)
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], frame.height], strict=True)):
        frame[start:end].write_parquet(folder / f"{number:02}.parquet")
    return folder


@pytest.fixture
def source(tmp_path):
    return write(TABLE, tmp_path / "in")


@pytest.fixture
def no_tasks(client, monkeypatch):
    monkeypatch.setattr(client, "submit", lambda *arguments, **options: pytest.fail("work was started"))


def with_numbers(table):
    """Beside dates, a table shows numeric fills as text, in which rounding would count as a difference."""
    if table.schema.get("fill") != pl.String:
        return table
    number = pl.col("fill").cast(pl.Float64, strict=False)
    return table.with_columns(number=number, fill=pl.when(number.is_null()).then("fill"))


def assert_same_fit(make, frame, source, client):
    theirs, ours = make().fit(frame), fit(make(), source, client=client)
    for left, right in zip(ours.steps, theirs.steps, strict=True):
        assert_close(with_numbers(left.table()), with_numbers(right.table()))
    assert_close(ours.transform(frame), theirs.transform(frame))
    assert_frame_equal(ours.check(frame[:50]), theirs.check(frame[:50]))
    return ours


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@each_of(CASES)
def test_a_verb_learns_what_it_does_on_one_machine(case, client, tmp_path):
    assert_same_fit(case.pipeline, case.table, write(case.table, tmp_path / "in"), client)


def test_a_users_fit_runs_on_a_worker(client, source):
    class Peeking(fe.StatelessStep):
        def fit(self, frame, columns, context):
            return [os.getpid(), frame.collect().height]

    process, rows = fit(fe.Pipeline().add(Peeking(), "a"), source, client=client).steps[0].state
    assert (process in client.run(os.getpid).values(), rows) == (True, TABLE.height)


@pytest.mark.parametrize(
    "start",
    [
        fe.Pipeline().drop_missing_rows("n").outlier_drop("b", by="g").encode_frequency("c"),
        fe.Pipeline().encode_target("c", target="y"),
        fe.Pipeline().outlier_drop("b").encode_target("c", target="y", fold_by="h").outlier_drop("c", factor=0.2),
        fe.Pipeline().encode_ordinal("c").impute_forward("c", time="t").impute_random("a"),
    ],
    ids=["dropped", "cross-fitted", "both", "ordered"],
)
def test_later_steps_learn_from_the_training_rows(start, client, source):
    def make():
        pipe = start.scale_standard("a", by="g").scale_standard("c").reduce_pca(["b", "z"]).scale_robust("c")
        pipe = pipe.bin_optimal(["a", "c", "pca_1"], target="y", output="woe")
        return pipe.select_best(["a", "c", "pca_1"], target="y", method="iv", k=2).scorecard(target="y")

    assert_same_fit(make, TABLE, source, client)


def test_many_files_of_awkward_values(client, tmp_path):
    frame = TABLE.sort("y").with_columns(
        pl.col("g").cast(pl.Categorical),
        pl.col("a").fill_null(float("nan")).cast(pl.Float32).alias("*"),
        far=pl.col("b") + 1e6,
        wild=pl.when(pl.col("h") == 0).then(float("inf")).otherwise("z"),
        same=0.1,
        none=pl.lit(None, pl.Float64),
        w=pl.col("w") / 3,
    )
    names = ["*", "far", "wild", "same", "none"]

    def make():
        pipe = fe.Pipeline().scale_standard(names, suffix="_z").scale_standard(names, by=["g", "h"], suffix="_g")
        return pipe.bin_ks([*names, "g"], target="y", weight="w", output="woe")

    pipe = assert_same_fit(make, frame, write(frame, tmp_path / "in", range(0, 240, 12)), client)
    assert pipe.transform(frame)["same_z"].unique().to_list() == [0]


def test_what_merges_is_read_a_file_at_a_time(client, source):
    def make():
        step = fe.Pipeline().add(AtMost(rows=140), "b").impute_mean("b", by="g").scale_standard("b")
        return step.reduce_pca(["b", "z"]).bin_optimal("pca_1", target="y")

    assert len(fit(make(), source, client=client).steps) == 5
    with pytest.raises(Exception, match="too many rows"):
        fit(make().impute_median("pca_2"), source, client=client)


class AtMost(fe.StatelessStep):
    rows: int

    def express(self, x):
        def check(values):
            if len(values) > self.rows:
                raise ValueError("too many rows")
            return values

        return x.number.map_batches(check, pl.Float64)


def test_errors_and_warnings_reach_the_caller(client, tmp_path):
    source = write(TABLE.with_columns(w=pl.col("w") - 1, leak="y"), tmp_path / "in")
    pipe = fe.Pipeline().impute_mean("a").bin_quantile("h", weight="w")
    with pytest.raises(fe.FeatureError, match=r"^bin_quantile: column 'w': weights must be finite and not negative"):
        fit(pipe, source, client=client)
    assert "not fitted" in repr(pipe)
    with pytest.warns(UserWarning, match="all share one bin"):
        fit(fe.Pipeline().encode_woe("c", target="y", min_count=999), source, client=client)
    with pytest.warns(UserWarning, match="separate the classes"):
        fit(fe.Pipeline().encode_woe("leak", target="y").scorecard(target="y", l2=0), source, client=client)


def test_transform_writes_the_rows_in_order(client, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipe = fe.Pipeline().outlier_drop("b").impute_random("a", using="z").outlier_knn(["a", "b"])
    pipe = pipe.encode_target("c", target="y").bin_quantile("n", output="label").fit(TABLE)
    files = transform(pipe, "in/*.parquet", "new/out", client=client)
    assert files == sorted((tmp_path / "new/out").iterdir())
    assert_close(pl.read_parquet("new/out"), pipe.transform(TABLE))


@pytest.mark.parametrize("paths", ["in", "in/**/*.parquet", ["in/part=2/*.parquet", "in/part=10/00.parquet"]], ids=str)
def test_paths_mean_what_they_do_to_polars(paths, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in (1, 2, 10):
        write(TABLE.select("a", "z").with_columns(pl.col("z") + part), tmp_path / f"in/part={part}", [0, 100])
    pipe = fit(fe.Pipeline().scale_standard(cs.numeric()), paths, client=client)
    expected = pl.scan_parquet(paths).fe.scale_standard(cs.numeric()).collect()
    assert_close(pl.read_parquet(transform(pipe, paths, "out", client=client)), expected)


@pytest.mark.parametrize("paths", ["run=7/in", "run=7/in/*/*"])
def test_markers_and_folders_above_the_input_are_not_data(paths, client, tmp_path):
    folder = write(TABLE.select("a"), tmp_path / "run=7/in/part=1")
    (folder / "_SUCCESS").touch()
    for marker in ("_metadata", ".00.parquet.crc"):
        (folder / marker).write_text("no rows")
    TABLE.select("a").write_parquet(folder / "_temporary/0.parquet", mkdir=True)
    files = transform(fe.Pipeline().fit(TABLE), tmp_path / paths, tmp_path / "out", client=client)
    expected = TABLE.select("a", part=pl.lit(1, pl.Int64))
    assert_frame_equal(pl.read_parquet(files), expected.drop("part") if "*" in paths else expected)


@pytest.mark.parametrize("paths", ["in", "in/**/*.parquet", "in/*/*"])
@pytest.mark.parametrize("key", ["_day", ".day", "day"])
def test_a_name_may_start_with_anything(paths, key, client, tmp_path):
    for day, name in enumerate(["a", "_a", ".a"]):
        pl.DataFrame({"name": [name]}).write_parquet(tmp_path / f"in/{key}={day}/{name}.parquet", mkdir=True)
    files = transform(fe.Pipeline().fit(TABLE), tmp_path / paths, tmp_path / "out", client=client)
    assert_frame_equal(pl.read_parquet(files), pl.read_parquet(tmp_path / paths))
    assert len(files) == 3


@pytest.mark.parametrize("paths", ["in", "in/*.parquet"])
def test_a_delta_table_is_not_read_as_a_folder(paths, client, source, tmp_path):
    (source / "_delta_log").mkdir()
    with pytest.raises(fe.FeatureError, match="is a Delta table"):
        fit(fe.Pipeline().impute_mean("a"), tmp_path / paths, client=client)


def test_files_come_in_the_order_of_polars(client, tmp_path):
    for name in ("a", "a-b", "B"):
        write(pl.DataFrame({"name": [name]}), tmp_path / "in" / name, [0])
    files = transform(fe.Pipeline().fit(TABLE), tmp_path / "in", tmp_path / "out", client=client)
    assert_frame_equal(pl.read_parquet(files), pl.read_parquet(tmp_path / "in"))


@each_of(CASES, lambda case: case.step.traits.ordered and "using" not in case.options)
def test_transform_refuses_ordered_verbs(case, client, source, tmp_path, no_tasks):
    with pytest.raises(fe.FeatureError, match=f"^{case.name}: a row's result depends on other rows"):
        transform(case.pipeline().fit(case.table), source, tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("paths", "out", "message"),
    [
        ("in", "in", "new or empty"),
        ("in/*.parquet", "link", "new or empty"),
        ("in", "in/00.parquet", "is a file"),
        ("in", "used", "notes.txt"),
        ("in", "link/out", "within `paths`"),
        ("link/**/*.parquet", "in/out", "within `paths`"),
        (["in", "link/00.parquet"], "out", "2 times"),
        ("absent/*.parquet", "out", "found no file"),
        ([], "out", "is empty"),
        (TABLE.lazy(), "out", "needs paths"),
        ("in", "dbfs:/scored", "cannot reach a path that starts with 'dbfs:/'"),
    ],
)
def test_no_file_is_touched(paths, out, message, client, source, tmp_path, monkeypatch, no_tasks):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to(source)
    Path("used").mkdir()
    Path("used/notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(fe.FeatureError, match=message):
        transform(fe.Pipeline().impute_mean("a").fit(TABLE), paths, out, client=client)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("odd", "error"),
    [(TABLE.with_columns(c=pl.lit("new")), fe.FeatureError), (TABLE.drop("z"), pl.exceptions.PolarsError)],
    ids=["value", "schema"],
)
def test_a_failed_transform_leaves_nothing(odd, error, client, source, tmp_path):
    odd.write_parquet(source / "99.parquet")
    with pytest.raises(error):
        transform(fe.Pipeline().encode_onehot("c", unseen="error").fit(TABLE), source, tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(fe.FeatureError, match=r'polars_fe\[dask\]; run: pip install "dask\[distributed\]>='):
        fe.dask.fit(fe.Pipeline(), "in", client=None)


class KillOnce(fe.StatelessStep):
    """Kills the first of `workers` that meets the value 150, leaving a torn file as a crash would."""

    workers: list[int]
    out: str
    marker: str

    def express(self, x):
        def kill(values):
            if 150 in values.to_list() and os.getpid() in self.workers and not Path(self.marker).exists():
                Path(self.marker).write_text(str(os.getpid()))
                Path(self.out, ".drafts", "torn.tmp").write_bytes(b"PAR1")
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return values

        return x.number.map_batches(kill, pl.Float64, is_elementwise=True)


def test_a_killed_worker_loses_and_repeats_no_row(client, tmp_path):
    frame, out, marker = TABLE.with_row_index("id"), tmp_path / "out", tmp_path / "killed"
    step = KillOnce(workers=list(client.run(os.getpid).values()), out=str(out), marker=str(marker))
    pipe = fe.Pipeline().impute_mean("a").add(step, "id").fit(frame)
    files = transform(pipe, write(frame, tmp_path / "in", range(0, 240, 20)), out, client=client)
    client.wait_for_workers(2, timeout=60)
    assert int(marker.read_text()) not in client.run(os.getpid).values()
    assert sorted(out.iterdir()) == files
    assert_frame_equal(pl.read_parquet(files), pipe.transform(frame))


def test_other_tables_go_to_the_workers(client, tmp_path):
    loans, payments = loans_and_payments()
    for place, part in enumerate(loans.iter_slices(15)):
        part.write_parquet(tmp_path / f"{place}.parquet")
    pipe, tables = (
        fe.Pipeline().join_stats("amount", table="pay", **KEYS).scale_standard(cs.numeric()),
        {"pay": payments},
    )
    expected = pipe.fit_transform(loans, tables=tables)
    fe.dask.fit(pipe, tmp_path / "*.parquet", client=client, tables=tables)
    written = fe.dask.transform(pipe, tmp_path / "*.parquet", tmp_path / "out", client=client, tables=tables)
    assert_frame_equal(pl.read_parquet(written), expected)
