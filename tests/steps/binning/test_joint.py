"""`bin_joint`: its smooth model against scipy, its rounding against brute force, and its limits on random tables."""

from datetime import date, timedelta
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import minimize
from scipy.special import expit, ndtri
from scipy.stats import chi2_contingency

import polars_fe as fe
from polars_fe.monitoring.monitor import monitor
from polars_fe.steps.binning import joint_model
from polars_fe.steps.binning.joint import BinJoint, closest_steps
from polars_fe.steps.binning.joint_model import Curve, fit_curves
from polars_fe.steps.binning.limits import Limits
from tests.steps.binning.loans import fit, loans, ordinary


def joint(frame, columns, **options):
    return fit(frame, "bin_joint", columns, **{"target": "y", "output": "woe"} | options)


def confounded(rows=6000, seed=0):
    """`limit` lowers the risk, but goes with `debt`, which raises it more."""
    rng = np.random.default_rng(seed)
    debt = rng.normal(size=rows)
    limit = 0.8 * debt + 0.6 * rng.normal(size=rows)
    log_odds = 2 * debt - limit - 1
    frame = pl.DataFrame({"debt": debt, "limit": limit, "noise": rng.normal(size=rows)})
    return frame.with_columns(y=rng.random(rows) < expit(log_odds)), log_odds


def curve_of(cells, y, weights, ordinary, **options):
    totals = np.column_stack([np.bincount(cells, weights * (y == code)) for code in (0, 1)])
    return Curve(cells.astype(np.uint8), totals, ordinary, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sign", [None, 1, -1])
def test_the_curves_are_the_mode_of_the_posterior(seed, sign, monkeypatch):
    monkeypatch.setattr(joint_model, "_TOLERANCE", 1e-20)
    monkeypatch.setattr(joint_model, "_MOST_SWEEPS", 200)
    rng = np.random.default_rng(seed)
    number, weights = rng.integers(0, 8, 900), rng.integers(1, 4, 900) * 1.0  # Cell 7 stands for the missing rows.
    level = (number // 3 + rng.integers(0, 2, 900)) % 4
    y = rng.random(900) < expit(np.sin(number) + (sign or 0) * number / 4 + level / 2 - 1)
    first = curve_of(number, y, weights, 7, ordered=True, signs=[sign] if sign else [])
    second = curve_of(level, y, weights, 4, ordered=False, signs=[])
    fit_curves([first, second], weights, 1.0, lambda share: None)

    sizes = np.bincount(number, weights)[:7]
    widths = np.diff(ndtri((sizes.cumsum() - sizes / 2) / sizes.sum()))
    (of_line, of_walk, _, of_missing), of_levels = first.variances, second.variances[2]
    scores = np.append(0, widths.cumsum()) + ndtri(sizes[0] / 2 / sizes.sum())

    def parts(values):
        intercept, slope, missing, steps, levels = *values[:3], values[3:9], values[9:]
        walk = np.append(0, (steps - slope * widths).cumsum())
        return intercept, slope, missing, walk, levels

    def loss(values):
        # The walk starts at the normal score 0, which makes one more step. `start` is its value in the first cell.
        intercept, slope, missing, walk, levels = parts(values[1:])
        walk = walk + values[0]
        log_odds = intercept + np.append(slope * scores + walk, missing)[number] + levels[level]
        place = np.searchsorted(scores, 0)
        moves = np.diff(np.insert(walk, place, 0)) ** 2 / np.diff(np.insert(scores, place, 0))
        prior = slope**2 / of_line + moves.sum() / of_walk + missing**2 / of_missing + levels @ levels / of_levels
        return weights @ (np.logaddexp(0, log_odds) - y * log_odds) + prior / 2

    bound = {None: (None, None), 1: (0, None), -1: (None, 0)}[sign]
    bounds = [(None, None)] * 4 + [bound] * 6 + [(None, None)] * 4
    best = minimize(loss, np.zeros(14), bounds=bounds, jac="3-point", options={"ftol": 1e-15, "gtol": 1e-8}).x
    _, slope, missing, walk, levels = parts(best[1:])
    np.testing.assert_allclose(first.effects, np.append(slope * scores + walk + best[0], missing), atol=1e-3)
    np.testing.assert_allclose(second.effects, levels, atol=1e-3)


def test_the_variance_of_levels_is_that_which_they_were_drawn_with():
    rng = np.random.default_rng(0)
    cells, weights = rng.integers(0, 200, (2, 100_000)), np.ones(100_000)
    effects = rng.normal(size=(2, 200)) * [[0.8], [0.2]]
    y = rng.random(100_000) < expit(effects[0, cells[0]] + effects[1, cells[1]])
    curves = [curve_of(each, y, weights, 200, ordered=False, signs=[]) for each in cells]
    fit_curves(curves, weights, 1.0, lambda share: None)
    np.testing.assert_allclose([each.variances[2] for each in curves], effects.var(axis=1), rtol=0.15)


@pytest.mark.parametrize("seed", range(30))
def test_no_allowed_bins_are_closer_to_the_curve(seed):
    rng = np.random.default_rng(seed)
    totals, signs = rng.integers(1, 40, (9, 2)) * 1.0, [[], [1], [-1]][seed % 3]
    curve = Curve(np.zeros(0, np.uint8), totals, 9, ordered=True, signs=signs)
    curve.effects, curve.curvatures = rng.normal(size=9), rng.uniform(1, 10, 9)
    limits = Limits(int(rng.integers(2, 6)), rng.uniform(0, 90), None, rng.uniform(0, 40))

    def error(starts):
        bins = [slice(*ends) for ends in pairwise([0, *starts, 9])]
        means = [np.average(curve.effects[own], weights=curve.curvatures[own]) for own in bins]
        is_small = any(totals[own].sum() < limits.min_size or totals[own, 1].sum() < limits.min_events for own in bins)
        if is_small or len(bins) > limits.max_bins or (signs and (np.diff(means) * signs[0] <= 0).any()):
            return np.inf
        return sum(
            curve.curvatures[own] @ (curve.effects[own] - mean) ** 2 for own, mean in zip(bins, means, strict=True)
        )

    least = min(error(starts) for count in range(5) for starts in combinations(range(1, 9), count))
    assert error(closest_steps(curve, np.arange(9), limits)) == pytest.approx(least, abs=0.01)


@pytest.mark.parametrize("seed", range(24))
def test_every_limit_holds(seed):
    rng = np.random.default_rng(seed)
    frame = loans(int(rng.integers(300, 3000)), seed)
    frame = frame.with_columns(wave=np.cos(3 * frame["x"]) + rng.normal(size=frame.height) / 2, n=pl.col("w") * 2)
    limits = {"max_bins": int(rng.integers(2, 9)), "min_bin_size": rng.uniform(0, 0.2), "min_events": seed % 4 * 10}
    trend, p_value = ["auto", "ascending", "descending"][seed % 3], 0.05 if seed % 5 == 0 else None
    options = {"monotonic": trend, "max_pvalue": p_value, "special": [-9], "weight": "w" if seed % 5 == 1 else None}
    step = joint(frame, ["x", "wave", "n", "job"], **limits, **options)
    for (name,), table in ordinary(step).group_by("column"):
        assert table.height <= limits["max_bins"] and table["share"].min() >= limits["min_bin_size"]
        assert table["events"].min() >= limits["min_events"]
        directions = set(np.sign(np.diff(table["woe"])))
        assert len(directions) <= 1 and directions <= {"auto": {1, -1}, "ascending": {1}, "descending": {-1}}[trend]
        counts = table.select("events", others=pl.col("count") - pl.col("events")).to_numpy()
        for pair in pairwise(counts) if p_value else ():
            assert chi2_contingency(pair, correction=False).pvalue <= p_value, name
    assert ordinary(step).filter(column="x").height > 1 or trend == "descending"


def test_the_shares_add_up_to_the_log_odds():
    frame, log_odds = confounded(30_000)
    shares = joint(frame, ["debt", "limit", "noise"]).transform(frame)
    total = shares.drop("y").sum_horizontal().to_numpy()
    assert np.polyfit(total, log_odds, 1)[0] == pytest.approx(1, abs=0.05)
    # The best ten bins of a normal value lose 2.3% of its variance, which would leave a correlation of 0.968.
    assert np.corrcoef(total, log_odds)[0, 1] > 0.96 and shares["noise"].abs().max() < 0.15
    assert np.corrcoef(shares["limit"], frame["limit"])[0, 1] < -0.95


@pytest.mark.parametrize("options", [{}, {"monotonic": None}, {"merge": {"x": {None: "worst"}}}])
def test_whole_weights_are_repeated_rows(options):
    frame = loans()
    repeated = frame[np.repeat(np.arange(frame.height), frame["w"])]
    weighted = joint(frame, ["x", "job"], weight="w", special=[-9], **options)
    assert_frame_equal(
        weighted.table(), joint(repeated, ["x", "job"], special=[-9], **options).table(), check_dtypes=False
    )


@pytest.mark.parametrize("weight", [1e-6, 1234.5])
def test_the_scale_of_other_weights_changes_no_smoothing(weight):
    frame, options = confounded(500)[0].with_columns(w=weight), {"min_bin_size": 0.02}
    plain, weighted = (joint(frame, ["debt", "limit"], weight=name, **options) for name in (None, "w"))
    assert_frame_equal(weighted.transform(frame), plain.transform(frame))


@pytest.mark.parametrize("weight", [1, 10**6, 10**15])
def test_columns_that_separate_the_outcomes_get_finite_shares(weight):
    frame = pl.DataFrame({"x": range(3000), "w": weight}).with_columns(y=pl.col("x") > 2900, copy="x")
    step = joint(frame, ["x", "copy"], weight="w")
    total = step.transform(frame).select(pl.col("x") + pl.col("copy")).to_series()
    assert total.is_finite().all() and total.is_sorted() and total[-1] > total[0] + 5


def test_it_takes_dates_flags_codes_and_ordered_levels():
    frame = confounded()[0]
    grades = pl.Enum(["c", "a", "b"])
    frame = frame.with_columns(
        day=pl.Series([date(2020, 1, 1) + timedelta(days=int(100 * each)) for each in frame["debt"]]),
        flag=pl.col("limit") > 0,
        code=(pl.col("noise") * 2).round().cast(pl.Int8),
        grade=pl.when(pl.col("limit") > 1).then(pl.lit("c")).when(pl.col("limit") > 0).then(pl.lit("a")),
    ).with_columns(pl.col("grade").fill_null("b").cast(grades))
    step = joint(frame, ["day", "flag", "code", "grade"], categorical="code", monotonic={"grade": "ascending"})
    assert len(step.cuts["day"]) == 9 and all(isinstance(cut, date) for cut in step.cuts["day"])
    assert step.cuts["flag"] == [[True], [False]] and step.cuts["grade"] == [["c"], ["a"], ["b"]]
    assert any(... in group for group in step.cuts["code"])


def test_given_cuts_and_merges_keep_the_trend():
    frame = loans().with_columns(y=pl.when(pl.col("x") == -9).then(1).otherwise("y"))
    cuts = [-2, -1.9, -1, 0, 1, 50]
    step = joint(frame, ["x", "job"], cuts={"x": cuts}, special=[-9], merge={"x": {-9: 1}}, unseen="worst")
    table = ordinary(step).filter(column="x")
    assert step.cuts["x"] == cuts and table["count"][1] > (frame["x"] == -9).sum() and table["count"][-1] == 0
    assert table["woe"].is_sorted() and table["woe"][-1] == table["woe"][-2] > table["woe"][0]


def test_cuts_may_be_round():
    cuts = joint(confounded()[0], ["debt", "limit"], round_cuts=1).cuts["debt"]
    assert len(cuts) > 4 and all(cut == float(f"{cut:.1g}") for cut in cuts)


def test_what_it_cannot_do_is_refused():
    frame = loans().with_columns(id=(pl.int_range(pl.len()) // 2), amount=pl.col("w") * 1.5)
    with pytest.raises(fe.FeatureError, match="monotonic"):
        joint(frame, "x", monotonic="peak")
    with pytest.raises(fe.FeatureError, match="must be binary"):
        joint(frame, "x", target="amount", output="index")
    with pytest.raises(fe.FeatureError, match=r"'id'.*1,000 levels.*limit of 250"):
        joint(frame, ["x", "id"], categorical="id", rare=0, min_count=0, noise_test=False)


def test_a_card_refits_all_columns_for_each_fold(monkeypatch):
    fits, own_fit = [], BinJoint.fit

    def noted(step, frame, columns, context):
        fits.append((list(columns), frame.lazy().select(pl.count("y")).collect().item()))
        return own_fit(step, frame, columns, context)

    monkeypatch.setattr(BinJoint, "fit", noted)
    frame = confounded()[0]
    pipe = fe.Pipeline(target="y").bin_joint(cs.all(), output="woe").scorecard(["debt", "limit"]).fit(frame)
    assert [columns for columns, _ in fits] == [["debt", "limit", "noise"]] * 6
    assert fits[0][1] == frame.height and sum(rows for _, rows in fits[1:]) == 4 * frame.height
    np.testing.assert_allclose(pipe.steps[-1].coefficients()["coefficient"][1:], 1, atol=0.1)


def test_a_card_reads_only_the_columns_that_it_kept(tmp_path):
    frame = confounded()[0]
    pipe = fe.Pipeline(target="y").bin_joint(cs.all(), output="woe", unseen="error").scorecard(select="stepwise")
    pipe = pipe.fit(frame)
    kept, scores = frame.select("debt", "limit"), pipe.transform(frame)["score"]
    pipe.save(tmp_path / "card.json")
    assert fe.Pipeline.load(tmp_path / "card.json").transform(kept)["score"].equals(scores)
    assert pipe.transform_one(kept.row(0, named=True))["score"] == pytest.approx(scores[0])
    assert "noise" not in pipe.to_sql("accounts", columns=kept.columns)


def test_monitoring_compares_each_column_alone():
    frame = confounded()[0]
    pipe = fe.Pipeline(target="y").bin_joint(cs.all(), output="woe").scorecard().fit(frame)
    same = monitor(pipe._chain, frame, with_evidence=True).filter(pl.col("count") > 0)
    assert not same["reversed"].any()
    np.testing.assert_allclose(same.filter(column="limit")["woe"], same.filter(column="limit")["expected_woe"])
    turned = monitor(pipe._chain, frame.with_columns(-pl.col("limit")), with_evidence=True)
    assert turned.filter(column="limit")["reversed"].all()


@pytest.mark.parametrize("verb", ["bin_joint", "bin_optimal"])
def test_the_report_says_what_a_joint_woe_is(verb, tmp_path):
    frame = confounded(2000)[0]
    pipe = getattr(fe.Pipeline(target="y"), verb)(cs.all(), output="woe").scorecard().fit(frame)
    pipe.report(tmp_path / "card.html", frame)
    assert ("binned together" in (tmp_path / "card.html").read_text(encoding="utf-8")) == (verb == "bin_joint")
