"""Cross-fitted target encoding. The two libraries draw different folds, so their answers are not compared."""

import polars_fe as fe
from benchmarks.data import LOANS, Table
from benchmarks.jobs import Call, Faster, Job


def ours(table: Table) -> Call:
    frame = table.polars(["branch", "bad"])
    return lambda: fe.on(frame).encode_target("branch", target="bad")


def scikit_learn(table: Table) -> Call:
    from sklearn.preprocessing import TargetEncoder

    frame = table.polars(["branch", "bad"]).to_pandas()
    branch, bad = frame[["branch"]], frame["bad"]
    return lambda: TargetEncoder(target_type="binary", smooth=20, cv=5).fit_transform(branch, bad)


JOBS = [Job("`encode_target`, {rows} × 1", LOANS, ours, {"scikit-learn": scikit_learn}, [Faster(5)])]
