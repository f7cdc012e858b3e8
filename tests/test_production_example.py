import re
import subprocess
import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

import polars_fe as fe

COMMAND = [sys.executable, "-X", "utf8", Path(__file__).parents[1] / "examples" / "production.py"]


def test_one_pipeline_reaches_every_engine(tmp_path):
    done = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"cross-validated AUC (\S+)", done.stdout)[1]) > 0.8
    gaps = dict(re.findall(r"(\w+): 1,113 scores, within (\S+)", done.stdout))
    assert list(gaps) == ["Records", "SQL", "ONNX", "PMML", "Dask"] and all(float(gap) < 1e-9 for gap in gaps.values())

    output = tmp_path / "production"
    scores = pl.read_parquet(output / "scores")
    assert scores.equals(fe.Pipeline.load(output / "pipeline.json").transform(pl.read_parquet(output / "loans")))
    auc = roc_auc_score(scores["bad"], scores["probability"])
    assert f"Sample AUC</dt><dd>{auc:.3f}" in (output / "report.html").read_text("utf-8")


def test_an_existing_folder_is_left_alone(tmp_path):
    done = subprocess.run([*COMMAND, "--output", tmp_path], capture_output=True, encoding="utf-8")
    assert "choose a new folder" in done.stderr
    assert not list(tmp_path.iterdir())
