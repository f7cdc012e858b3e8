import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import polars_fe as fe

EXAMPLE = Path(__file__).parents[1] / "examples" / "credit_scoring.py"


def credit_scoring(folder, *arguments):
    command = [sys.executable, "-X", "utf8", EXAMPLE, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def assert_one_screen(text):
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 100


@pytest.fixture
def loans(tmp_path):
    rng = np.random.default_rng(0)
    debt = rng.normal(size=2000)
    frame = pl.DataFrame(
        {
            "id": np.arange(2000),
            "debt": np.where(rng.random(2000) < 0.1, np.nan, debt),
            "region": rng.choice(["north", "south"], 2000),
            "outcome": 1 + (debt + rng.normal(size=2000) > 1),
        }
    )
    frame.write_parquet(tmp_path / "loans.parquet")
    return frame


def test_real_loans_by_default(tmp_path):
    done = credit_scoring(tmp_path)
    assert done.returncode == 0, done.stderr
    assert_one_screen(done.stdout)
    assert "13 of the card's 13 columns" in done.stdout
    assert "The bins of Seniority" in done.stdout

    scores = pl.read_parquet(tmp_path / "output/scores.parquet")
    assert scores.height == 4454
    held_out = scores[3::4]
    auc = roc_auc_score(held_out["Status"] == "good", held_out["score"])
    ks = ks_2samp(*(part["score"] for part in held_out.partition_by("Status"))).statistic
    assert auc > 0.8
    assert done.stdout.endswith(f"On 1,113 held-out loans: AUC {auc:.3f}, KS {ks:.3f}\n")
    assert f"AUC {auc:.2f} and KS {ks:.2f}" in (EXAMPLE.parents[1] / "README.md").read_text("utf-8")
    card = fe.Pipeline.load(tmp_path / "output/pipeline.json").steps[-1].table()
    assert card.filter(column="Age")["count"].sum() == 4454 - 1113


def test_own_parquet_file(tmp_path, loans):
    options = ["--target", "outcome", "--event", "2", "--by", "region", "--keep", "id", "--output", "may/run"]
    done = credit_scoring(tmp_path, "loans.parquet", *options)
    assert done.returncode == 0, done.stderr

    scores = pl.read_parquet(tmp_path / "may/run/scores.parquet")
    assert_frame_equal(scores.select("id", "outcome"), loans.select("id", "outcome"))
    assert roc_auc_score(scores["outcome"] == 2, scores["probability"]) > 0.75
    saved = fe.Pipeline.load(tmp_path / "may/run/pipeline.json")
    assert_frame_equal(saved.transform(loans.drop("outcome")), scores.drop("outcome"))


def test_many_columns_with_long_names_fit_one_screen(tmp_path, loans):
    rng = np.random.default_rng(1)
    copies = {f"{'debt_' * 20}{at}": pl.col("debt") + rng.normal(size=2000) for at in range(20)}
    loans.select("outcome", **copies).write_parquet(tmp_path / "wide.parquet")
    done = credit_scoring(tmp_path, "wide.parquet", "--target", "outcome", "--event", "2")
    assert "15 of the card's 20 columns" in done.stdout, done.stderr
    assert_one_screen(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["loans.parquet"], "--target"),
        (["absent.parquet", "--target", "outcome"], "absent.parquet"),
        (["loans.parquet", "--target", "absent"], "absent"),
        (["loans.parquet", "--target", "outcome", "--event", "bad"], "--event bad"),
        (["loans.parquet", "--target", "outcome", "--event", "2", "--keep", "id", "debt", "region"], "no WOE column"),
        (["output/scores.parquet", "--target", "outcome"], "another --output"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, loans, arguments, named):
    done = credit_scoring(tmp_path, *arguments)
    assert done.returncode != 0
    assert named in done.stderr.rpartition("error: ")[2]
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "output").exists()
