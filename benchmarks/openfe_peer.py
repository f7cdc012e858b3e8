"""Add OpenFE's top ten features to train.parquet and test.parquet, in the current folder, and print its CPU seconds.

It runs in an environment of its own, which has no polars_fe.
"""

import contextlib
import io
import os
import sys

import pandas as pd
from openfe import OpenFE, transform

if __name__ == "__main__":
    target = sys.argv[1]
    train, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
    test.index += len(train)
    gaps = dict.fromkeys(train.select_dtypes(object), "missing")  # OpenFE fails on a missing level.
    train, test = train.fillna(gaps), test.fillna(gaps)
    x, new = (each.drop(columns=target) for each in (train, test))
    task = "classification" if train[target].nunique() == 2 else "regression"
    before = sum(os.times()[:4])
    with contextlib.redirect_stdout(io.StringIO()):
        found = OpenFE().fit(data=x, label=train[[target]], task=task, n_jobs=2, verbose=False)
    seconds = sum(os.times()[:4]) - before
    for name, rows, labels in zip(
        ("train", "test"), transform(x, new, found[:10], n_jobs=2), (train, test), strict=True
    ):
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), str))
        rows.assign(**{target: labels[target].to_numpy()}).to_parquet(f"{name}.parquet", index=False)
    print(seconds)
