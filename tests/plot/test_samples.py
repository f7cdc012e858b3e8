"""The report of several samples."""

from hashlib import sha256

import polars as pl

from tests.steps.scorecard.test_committee import LOANS, WHOLE, loans


def page(folder, *arguments, **options):
    WHOLE.report(folder / "report.html", *arguments, **options)
    return (folder / "report.html").read_text()


def test_named_samples_stand_side_by_side(tmp_path):
    samples = {"test": loans(1), "<later>": loans(2).with_columns(-pl.col("b")), "young": loans(3).drop("bad")}
    text = page(tmp_path, samples, notes="Signed & sealed")
    WHOLE.save(tmp_path / "card.json")
    assert sha256((tmp_path / "card.json").read_bytes()).hexdigest() in text
    assert "order of risk has turned: b in &lt;later&gt;." in text
    assert (
        f"{WHOLE.transform(loans(1)).fe.evaluate('score', target='bad', higher='safer')['auc_lower'].item():.3f}"
        in text
    )
    assert all(
        part in text for part in ["Signed &amp; sealed", "Event rate by bin", "Given first", "Cut-offs", "Selection"]
    )


def test_segments_are_checked_for_calibration_and_periods_for_drift(tmp_path):
    frame = LOANS.with_columns(term=pl.col("job") == "driver")
    frame = frame.with_columns(bad=pl.col("bad") & ~(pl.col("term") & (pl.col("noise") > 0)))
    segments, periods = page(tmp_path, frame, by="term"), page(tmp_path, frame, period="term")
    assert "in a group of term:" in periods and "in a group of term" not in segments
    assert "from the predicted one: true (" in segments.lower()
