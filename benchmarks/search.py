"""What `derive_search` does to LightGBM's held-out error, beside OpenFE."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.trial import error_of_trees, from_r, split

Halves = tuple[pl.DataFrame, pl.DataFrame]
TARGETS = {
    "modeldata/mlc_churn": pl.col("churn") == "yes",
    "ggplot2/diamonds": pl.col("price").log(),
    "modeldata/credit_data": pl.col("Status") == "bad",
    "modeldata/concrete": pl.col("compressive_strength"),
}


def tables(files: list[str]) -> Iterator[tuple[str, str, Halves]]:
    for name, target in TARGETS.items():
        yield name, target.meta.output_name(), split(from_r(name).with_columns(target.cast(pl.Float64)))
    for file in files:
        path, target, *stored = file.split(":")
        frame = pl.read_parquet(path) if path.endswith(".parquet") else pl.read_csv(path, infer_schema_length=None)
        yield Path(path).stem, target, split(frame, shuffle=not stored)


def ours(halves: Halves, target: str) -> tuple[Halves, float]:
    pipe = fe.Pipeline(target=target).derive_search(cs.all())
    pipe.fit(halves[0].head(500), progress=False)  # Loads the kernels.
    start = time.process_time()
    pipe.fit(halves[0], progress=False)
    seconds = time.process_time() - start
    return (pipe.transform(halves[0]), pipe.transform(halves[1])), seconds


def openfe(python: str, halves: Halves, target: str) -> tuple[Halves, float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("train.parquet", "test.parquet")]
        for rows, path in zip(halves, paths, strict=True):
            rows.write_parquet(path)
        command = [python, str(Path(__file__).with_name("openfe_peer.py").resolve()), target]
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        return (pl.read_parquet(paths[0]), pl.read_parquet(paths[1])), float(printed.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("files", nargs="*", help="further tables, as path:target, with :stored if not to be shuffled")
    parser.add_argument("--openfe", help="the Python of an environment that has OpenFE")
    arguments = parser.parse_args()
    print("| table | raw error | features added | change | CPU seconds | OpenFE's change | its CPU seconds |")
    print("|---" * 7 + "|")
    figures = []
    for name, target, halves in tables(arguments.files):
        raw, own = error_of_trees(*halves, target), ours(halves, target)
        runs = [own, *([openfe(arguments.openfe, halves, target)] if arguments.openfe else [])]
        figures.append([(error_of_trees(*rows, target) / raw - 1, seconds) for rows, seconds in runs])
        print(f"| {name} | {raw:.4f} | {own[0][0].width - halves[0].width} |", _cells(figures[-1]), flush=True)
    print("| mean | | |", _cells(np.mean(figures, axis=0).tolist()))


def _cells(figures: list[tuple[float, float]]) -> str:
    return " ".join(f"{change:+.1%} | {seconds:.1f} |" for change, seconds in figures)


if __name__ == "__main__":
    main()
