"""`search="approximate"`, lists of `k`, and long searches."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr
from sklearn.neighbors import LocalOutlierFactor

import polars_fe as fe
from polars_fe.runtime import progress
from polars_fe.storage.codec import decode, encode
from tests.numerics.test_cells import SHAPES

WIDE = pl.DataFrame(np.random.default_rng(0).standard_t(5, (12_000, 12)))


@pytest.mark.parametrize("shape", ["normal", "grid", "piles", "heavy tails", "constant", "unlike scales"])
@settings(max_examples=8)
@given(
    size=st.sampled_from([12, 700, 2500]),
    metric=st.sampled_from(["euclidean", "manhattan", "mahalanobis"]),
    aggregate=st.sampled_from(["kth", "mean"]),
    top=st.sampled_from([1, 40, 5000]),
    seed=st.integers(0, 100),
)
def test_the_top_is_the_true_top(shape, size, metric, aggregate, top, seed):
    frame = pl.DataFrame(SHAPES[shape](np.random.default_rng(seed), (size, 8)), orient="row").with_columns(same=1.0)
    options = {"metric": metric, "aggregate": aggregate}
    exact = frame.fe.outlier_knn(cs.all(), **options)["knn_score"].to_numpy()
    rough = frame.fe.outlier_knn(cs.all(), search="approximate", probes=1, exact_top=top, seed=seed, **options)
    scores = rough["knn_score"].to_numpy()
    highest = np.argsort(-exact, kind="stable")[:top]
    assert (scores >= exact).all()
    assert_array_equal(np.argsort(-scores, kind="stable")[:top], highest)
    assert_array_equal(scores[highest], exact[highest])


@pytest.mark.parametrize(("verb", "score"), [("outlier_knn", "knn_score"), ("outlier_lof", "lof_score")])
def test_the_default_agrees_and_the_table_says_how_well(verb, score):
    pipe = getattr(fe.Pipeline(), verb)(cs.all(), search="approximate")
    scores = pipe.fit_transform(WIDE)[score]
    assert spearmanr(scores, getattr(WIDE.fe, verb)(cs.all())[score])[0] > 0.99
    cells, probes, agreement = pipe.steps[0].table()["cells", "probes", "agreement"].row(0)
    assert probes < cells
    assert 0.98 <= agreement < 1
    one_probe = getattr(fe.Pipeline(), verb)(cs.all(), search="approximate", probes=1).fit(WIDE).steps[0].table()
    assert one_probe["probes"][0] == 1
    assert one_probe["agreement"][0] < agreement


def test_approximate_fills_agree_with_exact_ones():
    hidden = np.random.default_rng(1).random(WIDE.shape) < 0.1
    frame = pl.DataFrame(np.where(hidden, np.nan, WIDE.to_numpy()))
    pipe = fe.Pipeline().impute_knn("column_0", using=cs.all(), search="approximate")
    rough, exact = pipe.fit_transform(frame), frame.fe.impute_knn("column_0", using=cs.all())
    assert (rough["column_0"] == exact["column_0"]).filter(hidden[:, 0]).mean() > 0.85
    assert pipe.steps[0].table().select(pl.col("probes") < pl.col("cells")).item()


@pytest.mark.parametrize(
    "pipe",
    [
        fe.Pipeline().outlier_knn(cs.all(), search="approximate", probes=2),
        fe.Pipeline().outlier_lof(cs.all(), k=[5, 10], search="approximate", probes=2),
        fe.Pipeline().impute_knn("column_0", using=cs.all(), search="approximate", probes=2),
    ],
)
def test_a_new_row_scores_alike_alone_and_after_loading(pipe, tmp_path):
    new = WIDE[:300] if "outlier" in repr(pipe) else WIDE[:300].with_columns(column_0=pl.lit(None, pl.Float64))
    batch = pipe.fit(WIDE[300:5000]).transform(new)
    pipe.save(tmp_path / "pipe.json")
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    assert_frame_equal(loaded.transform(new), batch, check_exact=True)
    assert_frame_equal(pl.concat(loaded.transform(new[row]) for row in range(10)), batch[:10], check_exact=True)


def test_the_threads_change_nothing():
    code = (
        "import numpy as np, polars as pl, polars_fe, hashlib;"
        "frame = pl.DataFrame(np.random.default_rng(0).normal(size=(9000, 10)));"
        "scores = frame.fe.outlier_knn(frame.columns, search='approximate', exact_top=10)['knn_score'];"
        "print(hashlib.sha256(scores.to_numpy().tobytes()).hexdigest())"
    )
    runs = (
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "POLARS_MAX_THREADS": threads})
        for threads in ("1", "7")
    )
    assert len(set(runs)) == 1


def test_probes_need_the_approximate_search():
    with pytest.raises(fe.FeatureError, match='outlier_lof: `probes` needs search="approximate"'):
        WIDE.fe.outlier_lof(cs.all(), probes=3)


def test_a_list_of_k_gives_the_greatest_factor():
    train, new = WIDE[:400].to_numpy(), WIDE[400:450].to_numpy()
    models = [LocalOutlierFactor(k, novelty=True).fit(train) for k in (20, 5, 12)]
    pipe = fe.Pipeline().outlier_lof(cs.all(), k=[20, 5, 12], standardize=False)
    own = np.max([-model.negative_outlier_factor_ for model in models], axis=0)
    assert_allclose(pipe.fit_transform(WIDE[:400])["lof_score"], own)
    assert_allclose(pipe.transform(WIDE[400:450])["lof_score"], np.max([-m.score_samples(new) for m in models], axis=0))
    with pytest.raises(fe.FeatureError, match="`k` must list at least one value"):
        fe.Pipeline().outlier_lof("x", k=[])


def test_a_list_of_clusters_gives_the_greatest_distance():
    each = [WIDE[:500].fe.outlier_cluster(cs.all(), clusters=count)["cluster_score"] for count in (4, 8)]
    assert_array_equal(WIDE[:500].fe.outlier_cluster(cs.all(), clusters=[4, 8])["cluster_score"], np.max(each, axis=0))


def test_saved_rows_are_binary(tmp_path):
    fe.Pipeline().outlier_knn(cs.all()).fit(WIDE).save(tmp_path / "knn.json")
    assert (tmp_path / "knn.json").stat().st_size < 1.4 * WIDE.estimated_size()


@pytest.mark.parametrize(
    "change", [{"shape": [10**6, 10**6]}, {"shape": [-1, 2]}, {"dtype": "object"}, {"base64": "AAAA"}, {"base64": "é"}]
)
def test_an_array_that_does_not_match_its_bytes_is_refused(change):
    saved = json.loads(json.dumps(encode(np.ones((100, 2)))))
    assert_array_equal(decode(saved), np.ones((100, 2)))
    with pytest.raises((ValueError, TypeError)):
        decode(saved | change)


@pytest.mark.parametrize("call", [lambda pipe: pipe.fit_transform(WIDE), lambda pipe: pipe.fit(WIDE).transform(WIDE)])
@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_the_bar_tells_the_time_left_and_advises_on_a_long_exact_search(monkeypatch, call, search):
    seen, count = [], progress._Task.__setattr__

    def watch(task, name, value):
        count(task, name, value)
        if name == "done" and value:
            seen.append((value / task.size, task.describe()))

    monkeypatch.setattr(progress, "SECONDS_WORTH_ADVICE", 0)
    monkeypatch.setattr(progress._Task, "__setattr__", watch)
    call(fe.Pipeline().outlier_knn(cs.all(), search=search, exact_top=0))
    assert max(share for share, _ in seen) == pytest.approx(1)
    assert all(" left" in text for _, text in seen)
    assert any('search="approximate"' in text for _, text in seen) == (search == "exact")


@pytest.mark.parametrize(
    "call",
    [
        "frame.fe.outlier_knn(frame.columns)",
        "frame.lazy().fe.outlier_lof(frame.columns).collect()",
        "fe.Pipeline().outlier_knn(frame.columns).fit(frame).transform(frame.lazy()).collect()",
    ],
)
def test_ctrl_c_ends_a_long_search_and_the_process(call):
    code = f"""
import numpy as np, polars as pl, polars_fe as fe
from polars_fe.runtime import progress
start = progress.task
progress.task = lambda *given: print(flush=True) or start(*given)
frame = pl.DataFrame(np.random.default_rng(0).normal(size=(800_000, 24)))
{call}
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in errors
    assert "Exception ignored" not in errors
