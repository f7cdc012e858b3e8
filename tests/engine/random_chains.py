"""Random chains of verbs and polars calls, run on every surface: `python -m tests.engine.random_chains SEED COUNT`."""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import polars as pl
from distributed import Client

import polars_fe as fe
from tests.contract.harness import TABLE, assert_close

VERBS = [
    ("impute_mean", {}),
    ("impute_group_mean", {"by": ["g", "h"]}),
    ("impute_median", {"by": "g"}),
    ("impute_mode", {}),
    ("impute_constant", {"value": 1}),
    ("impute_forward", {"time": "t"}),
    ("impute_random", {"by": "g"}),
    ("flag_missing", {}),
    ("outlier_clip", {}),
    ("outlier_clip", {"method": "sigma", "by": "h"}),
    ("outlier_drop", {"factor": 3}),
    ("drop_missing_rows", {"how": "all"}),
    ("scale_standard", {}),
    ("scale_standard", {"suffix": "_z"}),
    ("scale_robust", {"by": "g"}),
    ("scale_log", {"shift": 2}),
    ("scale_quantile", {}),
    ("bin_quantile", {"bins": 6}),
    ("bin_optimal", {"target": "y", "output": "woe"}),
    ("bin_chimerge", {"target": "y", "weight": "w"}),
    ("encode_target", {"target": "y"}),
    ("encode_frequency", {}),
    ("group_stats", {"by": "g", "stats": ["mean", "std"]}),
    ("window_lag", {"time": "t", "by": "g"}),
    ("derive_rows", {}),
    ("select_variance", {}),
    ("reduce_pca", {"components": 1}),
]
POLARS_CALLS = [
    lambda frame: frame.filter(pl.col("k") + pl.col("h") > 0),
    lambda frame: frame.with_columns(h=(pl.col("h") + 1) % 3),
    lambda frame: frame.sort("h", maintain_order=True),
    lambda frame: frame.head(220),
]
QUERIES = [
    lambda plan, name: plan.select(name),
    lambda plan, name: plan.with_row_index().select("index"),
    lambda plan, name: plan.with_row_index().filter(pl.col("index") % 2 == 0).select(pl.len()),
    lambda plan, name: plan.with_row_index().filter(pl.col(name).is_not_null()).select("index"),
    lambda plan, name: plan.head(9).select(pl.int_range(pl.len())),
    lambda plan, name: plan.join(pl.LazyFrame({"month": [1, 2]}), how="cross").select(pl.col("month").sum()),
]
"""They read no column of a chain, or one."""


def draw(rng):
    """Each link is a polars call, or a verb with its columns and options. A chain may end in an error."""
    links, frame = [], TABLE
    for _ in range(rng.randint(2, 7)):
        numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric() and name not in "hykw"]
        verb, options = rng.choice(VERBS)
        columns = rng.sample(numbers, min(len(numbers), rng.randint(1, 3)))
        links.append(rng.choice(POLARS_CALLS) if rng.random() < 0.2 else (verb, columns, options))
        if isinstance(frame := outcome(chained, links[-1:], frame), str):
            break
    return links


def outcome(function, *arguments):
    try:
        return function(*arguments).lazy().collect()
    except fe.FeatureError as error:
        return f"{error.verb}, {error.column}"


def chained(links, frame):
    for link in links:
        frame = link(frame) if callable(link) else getattr(frame.fe, link[0])(link[1], **link[2])
    return frame


def by_pipelines(links, frame, check=lambda pipe, frame: None):
    """Each run of verbs is one pipeline. Cross-fitting ends one, as a pipeline would refuse to group its output."""
    runs = [[]]
    for link in links:
        ends = callable(link) or link[0] == "encode_target"
        runs += [[link], []] if ends else [[*runs.pop(), link]]
    for run in filter(None, runs):
        if callable(run[0]):
            frame = run[0](frame)
            continue
        pipe = fe.Pipeline()
        for verb, columns, options in run:
            pipe = getattr(pipe, verb)(columns, **options)
        result = pipe.fit_transform(frame)
        check(pipe, frame)
        frame = result
    return frame


def check_chain(links, client, folder, rng):
    def check_saved_and_dask(pipe, frame):
        expected, files = pipe.transform(frame), Path(tempfile.mkdtemp(dir=folder))
        pipe.save(folder / "pipe.json")
        assert fe.Pipeline.load(folder / "pipe.json").transform(frame).equals(expected)
        for number, part in enumerate(frame.iter_slices(90)):
            part.write_parquet(files / f"{number}.parquet")
        assert_close(fe.dask.fit(pipe, files, client=client).transform(frame), expected)

    expected = outcome(chained, links, TABLE)
    results = [outcome(by_pipelines, links, TABLE, check_saved_and_dask)]
    sources = [pl.scan_parquet(folder / "table.parquet"), pl.defer(lambda: TABLE, schema=TABLE.schema)]
    for source, memory in zip(sources, rng.sample([1024, 0.02], 2), strict=True):
        with fe.Config(memory_mb=memory):
            results += [outcome(chained, links, source), outcome(by_pipelines, links, source)]
    if isinstance(expected, str):
        assert results == [expected] * len(results), (results, expected)
        return
    for result in results:
        assert_close(result, expected)
    name, engine = rng.choice(expected.columns), rng.choice(["streaming", "in-memory"])
    for query in QUERIES:
        result = query(chained(links, TABLE.lazy()), name).collect(engine=engine)
        assert_close(result, query(expected.lazy(), name).collect())


def main(seed, count):
    warnings.simplefilter("ignore", UserWarning)
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, scheduler_kwargs=scheduler, **local) as client, tempfile.TemporaryDirectory() as name:
        TABLE.write_parquet(Path(name, "table.parquet"))
        for number in range(seed, seed + count):
            rng = random.Random(number)
            links = draw(rng)
            print(number, links, flush=True)
            check_chain(links, client, Path(name), rng)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
