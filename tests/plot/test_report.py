import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import polars_fe as fe
from tests.plot.reading import AWKWARD

CHROMIUM = shutil.which("chromium")
in_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


class Page(HTMLParser):
    """The tags, attributes, pieces of text and table rows of a page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts, self.rows, self._cell = [], [], [], [], False
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self._cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        if self._cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell = False

    def handle_data(self, data):
        self.texts.append(data)
        if self._cell:
            self.rows[-1][-1] += data

    def starting(self, first):
        return [row[1:] for row in self.rows if row[0] == first]

    def assert_inert(self):
        assert not {"script", "img", "image", "link", "iframe", "object", "foreignobject"} & set(self.tags)
        for name, value in self.attributes:
            assert not name.startswith("on") and name != "src"
            assert not name.endswith("href") or value.startswith("#")


@pytest.fixture
def report(tmp_path):
    def write(pipe, *frame, **options):
        pipe.report(tmp_path / "report.html", *frame, **options)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    name, target, key = AWKWARD[-3:]
    frame = pl.DataFrame({name: AWKWARD * 8, key: AWKWARD[-2:] * 60, target: np.arange(120) % 7 < 3})
    pipe = (
        fe.Pipeline()
        .impute_mode(name, by=key)
        .encode_woe(name, target=target, min_count=1, noise_test=False)
        .select_variance(name)
    )
    path = tmp_path_factory.mktemp("awkward") / "report.html"
    pipe.scorecard(target=target).fit(frame).report(path, frame, by=key, title=f"</title>{name}")
    return path


def chromium(path, folder, *options):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    start = [CHROMIUM, "--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={folder / 'profile'}"]
    command = [*start, *quiet, *root, *options, path.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def psi(expected, actual):
    expected, actual = (np.array(each) / sum(each) for each in (expected, actual))
    return ((actual - expected) * np.log(actual / expected)).sum()


def test_figures_match_independent_ones(loans, card, report):
    test = loans[3000:]
    page, scored = report(card, test.lazy(), by="month"), card.transform(test)
    for name, part in [("Whole sample", scored), *((each, scored.filter(month=each)) for each in ("jan", "feb"))]:
        auc = roc_auc_score(part["bad"], -part["score"])
        ks = ks_2samp(*(each["score"] for each in part.partition_by("bad"))).statistic
        rates = [f"{part[column].mean():.2%}" for column in ("bad", "probability")]
        expected = [f"{part.height:,}", f"{part['bad'].sum():,}", *rates, *(f"{x:.3f}" for x in (auc, 2 * auc - 1, ks))]
        assert page.starting(name) == [expected]
    counts = [part["job"].value_counts().sort("job")["count"] for part in card_inputs(card, loans)]
    assert [f"{psi(counts[0], each):.3f}" for each in counts[1:]] in page.starting("job")
    points = [row[-1] for row in page.rows if len(row) == 6]
    assert {f"{each:.2f}" for each in card.steps[-1].table()["points"]} <= set(points)
    assert page.tags.count("svg") == 6
    page.assert_inert()


def card_inputs(card, loans):
    """The WOE of training, of the sample, and of each of its months."""
    train, test = card.transform(loans[:3000]), card.transform(loans[3000:])
    return train, test, test.filter(month="feb"), test.filter(month="jan")


def test_a_shift_is_pointed_out(loans, card, report):
    page = report(card, loans[3000:].with_columns(pl.col("debt") + 2))
    assert "A PSI over 0.1 in the whole sample: debt (" in page.text
    assert any(row[0].startswith("▲") for row in page.starting("debt"))


def test_a_loaded_pipeline_gives_the_same_page(card, report, tmp_path):
    card.save(tmp_path / "card.json")
    page = report(fe.Pipeline.load(tmp_path / "card.json"))
    assert page.texts == report(card).texts
    assert {"Scorecard", "Bins", "Steps", "Performance", "Stability"} & set(page.texts) == {
        "Scorecard",
        "Bins",
        "Steps",
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda df: df.drop("bad"), "has no column 'bad'"),
        (lambda df: df.with_columns(bad=0), "does not hold both outcomes"),
        (lambda df: df.with_columns(bad=None), "does not hold both outcomes"),
    ],
)
def test_young_loans_get_stability_alone(loans, card, report, change, reason):
    page = report(card, change(loans))
    assert reason in page.text and "Stability" in page.texts and "Performance" not in page.texts


def test_weights_a_derived_target_and_a_key_that_the_steps_drop(loans, report):
    frame = loans.with_columns(days=pl.col("bad") * 90, w=1 + pl.col("age") % 3).drop("bad")
    pipe = fe.Pipeline().derive({"state": "CASE WHEN days > 60 THEN 'late' ELSE 'paid' END"})
    labels = {"target": "state", "event": "late", "weight": "w"}
    pipe = pipe.bin_optimal("debt", output="woe", **labels).keep("debt").scorecard(**labels).fit(frame)
    page = report(pipe, frame, by=pl.col("age") > 40)
    old = (loans["age"] > 40).to_numpy()
    auc = roc_auc_score(
        loans["bad"].filter(old), -pipe.transform(frame)["score"].filter(old), sample_weight=frame["w"].filter(old)
    )
    assert page.starting("True")[0][4] == f"{auc:.3f}"
    assert [row[0] for row in page.starting("debt") if len(row) == 3] == ["(-inf, -1.31161)", "0.000"]


def test_pipelines_without_a_scorecard(loans, report):
    plain = fe.Pipeline().impute_mean("debt").scale_standard(cs.date()).reduce_pca(["debt", "age"]).fit(loans)
    page = report(plain, loans)
    assert "Pipeline report" in page.texts and "It matched no column" in page.text
    assert f"{loans['debt'].drop_nans().mean():.4g}" in page.starting("debt")[0]
    twice = fe.Pipeline().bin_quantile("age").bin_width("age", bins=2).fit(loans)
    assert report(twice, loans).starting("age (step 1)") == [["0.000"]]
    assert "A pipeline of 0 steps" in report(fe.Pipeline().fit(loans)).text


def test_a_wide_pipeline_has_every_table_but_not_every_chart(report, monkeypatch):
    monkeypatch.setattr("polars_fe.plot.report.model_sections.MAX_CHARTS", 2)
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(50, 60)))
    page = report(fe.Pipeline().scale_standard(cs.all()).bin_quantile(cs.all(), bins=2).fit(frame), frame)
    assert (page.tags.count("svg"), len(page.starting("Bin"))) == (2, 60)
    assert "The other 58 columns, without charts" in page.texts and "Showing 25 of 60 rows" in page.text


def test_users_text_stays_text(awkward):
    html = awkward.read_text("utf-8")
    page = Page(html)
    page.assert_inert()
    assert all(page.starting(text) for text in AWKWARD)
    drawings = Page("".join(part.partition("</figure>")[0] for part in html.split("<figure")[1:]))
    assert set(AWKWARD) <= set(drawings.texts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda card, df, path: fe.Pipeline().report(path), "report: this pipeline is not fitted"),
        (lambda card, df, path: card.report(path, by="month"), "give a frame too"),
        (lambda card, df, path: card.report(path, df.to_pandas()), "needs a polars"),
        (lambda card, df, path: card.report(path, df.drop("debt")), "column 'debt': is not in the frame"),
        (lambda card, df, path: card.report(path, df, by="age"), "over the limit of 60"),
        (lambda card, df, path: card.report(path, df.clear()), "no rows"),
        (lambda card, df, path: card.report(path, df.with_columns(bad="age")), "column 'bad'"),
    ],
)
def test_a_refused_report_leaves_the_old_file(loans, card, tmp_path, call, message):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(fe.FeatureError, match=message):
        call(card, loans, path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_failed_write_leaves_the_old_file(loans, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"report\.html"):
        fe.Pipeline().drop("age").fit(loans).report(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@in_chromium
def test_chromium_reads_users_text_as_text(awkward, tmp_path):
    page = Page(chromium(awkward, tmp_path, "--dump-dom"))
    page.assert_inert()
    assert page.rows == Page(awkward.read_text("utf-8")).rows
    assert f"</title>{AWKWARD[-3]}" in page.texts and page.tags.count("svg") == 5


@in_chromium
def test_chromium_paints_and_prints_it(loans, card, tmp_path):
    from PIL import Image

    path, picture, printed = (tmp_path / name for name in ("report.html", "report.png", "report.pdf"))
    card.report(path, loans[3000:], by="month")
    chromium(path, tmp_path, f"--screenshot={picture}", "--window-size=1000,6000", f"--print-to-pdf={printed}")
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    # Only the WOE bars of the charts have this colour.
    assert (pixels == [0xB9, 0x53, 0x2F]).all(axis=2).sum() > 500
    assert 3 <= printed.read_bytes().count(b"/Type /Page\n") <= 8


def test_the_sample_needs_only_the_columns_that_the_card_uses(loans, report):
    binned = fe.Pipeline().bin_quantile(["debt", "age"], target="bad", bins=2, output="woe")
    pipe = binned.select_best(["debt", "age"], target="bad", k=1).scorecard(target="bad").fit(loans)
    page = report(pipe, loans.select("debt", "bad"))
    assert "Performance" in page.texts and "not on the card" in page.text
    assert ["0.000"] in page.starting("debt") and ["0.000"] not in page.starting("age")


@pytest.mark.parametrize(
    ("log_odds", "findings"),
    [
        (lambda x: 1.5 * x - 2, []),
        (lambda x: 0 * x - 1.5, ["An AUC under", "An AUC over 0.05 under", "A calibration slope"]),
        (lambda x: 1.5 * x - 1.2, ["An event rate over"]),
        (lambda x: 2.4 * x - 2.6, ["A calibration slope"]),
    ],
)
def test_the_findings_cover_performance_and_calibration(log_odds, findings, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    train, later = (
        pl.DataFrame({"x": x, "bad": rng.logistic(size=8000) < each}) for each in (1.5 * x - 2, log_odds(x))
    )
    fe.Pipeline(target="bad").bin_optimal("x", output="woe").scorecard().fit(train).report(tmp_path / "r.html", later)
    checks = ["An AUC under", "An AUC over 0.05 under", "An event rate over", "A calibration slope"]
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert [check for check in checks if check in page.text] == findings


def test_nothing_is_cut_short_or_shown_as_code(loans, report):
    rng = np.random.default_rng(0)
    noise = {f"a rather long name for a column that holds nothing but noise, number {n}": 1.0 for n in range(10)}
    levels = [f"employed by the regional office number {n}" for n in range(6)]
    frame = loans.with_columns(**noise, office=pl.Series(rng.choice(levels, loans.height)))
    pipe = fe.Pipeline(target="bad").bin_optimal(["debt", *noise], output="woe")
    pipe = pipe.bin_custom("office", cuts=[levels[:5], [...]], output="woe").encode_woe("job", cuts={"job": [...]})
    page = report(pipe.scorecard().fit(frame), frame)
    (held,) = (text for text in page.texts if text.startswith("A coefficient held at 0"))
    assert all(f"{name} (it has one WOE in all rows)" in held for name in noise)
    assert not any(text in page.text for text in ["…", "Ellipsis", "(-inf, inf)"]) and "any value" in page.texts
    assert ", ".join(levels[:5]) in page.texts
    assert "(-inf, inf)" in pipe.fit(frame).steps[0].table()["label"]
