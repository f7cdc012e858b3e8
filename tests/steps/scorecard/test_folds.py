"""The card's coefficients come from WOE that never saw the row's label."""

import itertools

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx
from sklearn.tree import DecisionTreeClassifier

import polars_fe as fe
from polars_fe.columns.target import read_labels
from polars_fe.steps.numerics.folds import deal_folds
from tests.protocol.test_next_month import counted
from tests.steps.scorecard.loans import FEATURES, binned, make_loans

LOANS = make_loans().with_columns(
    pl.when(pl.int_range(pl.len()) % 50 == 0).then(-9).otherwise("age").alias("age"),
    customer=pl.int_range(pl.len()) // 3,
)
BINNERS = {
    "ks": lambda **options: binned(special=[-9], **options),
    "merged": lambda **options: binned(merge={"debt": {None: "best"}}, closed="right", **options),
    "chosen": lambda **options: binned(**options).select_best(FEATURES, target="bad", method="iv", k=3, **options),
    "twice": lambda **options: (
        fe.Pipeline()
        .bin_tree(FEATURES, target="bad", **options)
        .impute_constant("debt", value=-1)
        .encode_woe(FEATURES, target="bad", **options)
    ),
    "two": lambda **options: (
        fe.Pipeline()
        .bin_optimal(FEATURES[:2], target="bad", output="woe", **options)
        .encode_woe("job", target="bad", **options)
    ),
}


def estimates(pipe):
    return pipe.steps[-1].coefficients()


@pytest.mark.parametrize(("weight", "fold_by"), [(None, None), ("w", "customer")])
@pytest.mark.parametrize("binner", BINNERS)
def test_it_equals_binning_each_fold_from_the_others(binner, weight, fold_by):
    frame = LOANS.with_columns(pl.when(pl.col("customer") % 11 > 0).then("bad"))
    bins = BINNERS[binner](weight=weight)
    pipe = bins.scorecard(target="bad", l2=0, folds=4, fold_by=fold_by, seed=3).fit(frame)
    labels = read_labels(frame, target="bad", event=None, weight=weight, kinds={"binary"})
    folds = deal_folds(frame[FEATURES], frame.select(fold_by or []), labels, 4, 3)
    held_out = pl.concat(bins.fit(frame.filter(folds != k)).transform(frame.filter(folds == k)) for k in range(4))
    rows = held_out.drop_nulls("bad")
    rows = rows[np.repeat(np.arange(rows.height), rows["w"])] if weight else rows
    logit = sm.Logit(rows["bad"].to_numpy(), sm.add_constant(rows[FEATURES].to_numpy()))
    model = logit.fit(disp=0, tol=1e-12)
    assert estimates(pipe)["coefficient"][1:].to_numpy() == approx(model.params[1:], rel=1e-8)
    if fold_by is None:
        assert estimates(pipe)["std_error"].to_numpy() == approx(model.bse, rel=1e-8)
    else:  # A design effect for each column is close to the full sandwich, where repeated rows give two thirds of it.
        clustered = logit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": rows[fold_by].to_numpy()})
        assert estimates(pipe)["std_error"][1:].to_numpy() == approx(clustered.bse[1:], rel=0.08)
    assert set(estimates(pipe)["fit"]) == {"out of fold"}

    assert_frame_equal(pipe.steps[0].table(), bins.fit(frame).steps[0].table())
    scored = pipe.transform(frame).drop_nulls("bad")
    mean = [np.average(scored[name], weights=scored["w"] if weight else None) for name in ("probability", "bad")]
    assert mean[0] == approx(mean[1], rel=1e-10)


def test_steps_between_the_bins_and_the_card_keep_the_rows_matched():
    options = {"cuts": {"debt": [-1, 0, 1], "age": [-1, 0, 1]}, "output": "woe"}
    start = fe.Pipeline(target="bad").bin_custom(["debt", "age"], **options)
    between = start.drop_missing_rows("w").keep(["debt", "age"]).scorecard()
    frame = LOANS.with_columns(pl.col("w").replace(0, None))
    assert_frame_equal(estimates(between.fit(frame))[1:], estimates(start.scorecard().fit(frame.drop_nulls("w")))[1:])


def test_a_source_that_changes_its_order_earns_noise_nothing(no_memory):
    rng, seeds = np.random.default_rng(0), itertools.count()
    frame = LOANS.select("debt", "bad").hstack(pl.DataFrame(rng.normal(size=(LOANS.height, 20))))
    source = pl.defer(lambda: frame.sample(fraction=1, shuffle=True, seed=next(seeds)), schema=frame.schema)
    pipe = fe.Pipeline(target="bad").bin_tree(cs.all(), output="woe")
    for folds, fewest, most in [(5, 1, 3), (None, 15, 21)]:
        assert fewest <= (estimates(pipe.scorecard(folds=folds).fit(source))["p_value"][1:] < 0.01).sum() <= most


def test_too_few_events_get_the_textbook_fit_and_the_table_says_so():
    few, bins = counted((1, 300, 2), (2, 300, 12)), fe.Pipeline(target="bad").bin_optimal("x", output="woe")
    folded, textbook = (estimates(bins.scorecard(folds=folds).fit(few)) for folds in (5, None))
    assert_frame_equal(folded.drop("fit"), textbook.drop("fit"))
    assert (folded["fit"][0], textbook["fit"][0]) == ("in sample: too few events to fold", "in sample")


def test_a_merge_into_a_bin_that_a_fold_lacks():
    frame = counted((1, 500, 50), (2, 500, 72), (None, 50, 9))
    pipe = fe.Pipeline(target="bad").bin_chimerge("x", merge={"x": {None: 1}}, output="woe").scorecard().fit(frame)
    assert estimates(pipe)["coefficient"].is_finite().all()


def test_reasons_are_measured_from_the_best_ordinary_bin():
    cells = [(0, 0, 1000, 100), (0, 1, 1000, 200), (1, 0, 1000, 130), (1, 1, 1000, 250), (-8, 0, 80, 1)]
    frame = pl.concat(counted((x, size, bad)).with_columns(use=use) for x, use, size, bad in cells)
    pipe = fe.Pipeline(target="bad").bin_optimal(cs.all(), special={"x": [-8]}, output="woe").scorecard(reasons=2)
    reasons = pipe.fit(frame).transform(pl.DataFrame({"x": [0, -8, 0, 1], "use": [0, 0, 1, 0]}))["reason_1", "reason_2"]
    assert reasons.rows() == [(None, None), (None, None), ("use", None), ("x", None)]


def test_binners_with_different_weights_leave_the_choice_to_the_user():
    pipe = binned("age", weight="w").encode_woe("job", target="bad", weight="customer")
    with pytest.raises(fe.FeatureError, match="'customer', 'w'; choose one"):
        pipe.scorecard(target="bad").fit(LOANS)


def test_the_cuts_of_a_binner_before_encode_woe_are_fitted_by_folds():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(1000, 10))).with_columns(bad=rng.random(1000) < 0.3)
    start = fe.Pipeline(target="bad")
    apart = start.bin_tree(cs.all()).encode_woe(cs.all()).scorecard().fit(frame)
    together = start.bin_tree(cs.all(), output="woe").scorecard().fit(frame)
    assert_frame_equal(apart.steps[-1].coefficients(), together.steps[-1].coefficients())


def noise(seed, columns=60):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(1000, columns)))
    return frame.with_columns(zip=rng.integers(0, 8, 1000), bad=rng.random(1000) < 0.3)


START, NUMBERS = fe.Pipeline(target="bad"), cs.starts_with("column")
TREE = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=30)
SUPERVISED = {
    "lda": START.reduce_lda(NUMBERS).scale_standard(cs.float()).bin_optimal(cs.float(), output="woe"),
    "selector first": START.select_best(NUMBERS, k=3).bin_quantile(NUMBERS, bins=3, output="woe"),
    "selector last": START.bin_quantile(NUMBERS, bins=3, output="woe").select_best(NUMBERS, k=3),
    "target means": START.encode_target("zip").bin_optimal("zip", output="woe"),
    "pair of bins": START.bin_tree(["column_0", "column_1"], output="woe")
    .bin_pair(["column_0", "column_1"])
    .drop(["column_0", "column_1"]),
    "leaves": START.derive_leaves(["column_0", "column_1"], model=TREE).encode_woe(cs.starts_with("leaf")),
}


@pytest.mark.parametrize("steps", SUPERVISED)
def test_noise_stays_noise_after_any_step_that_saw_the_label(steps):
    # From one seed to the next the mean coefficient varies by 0.33 after target means, and else by 0.13 at most.
    seeds = range(20 if steps == "target means" else 6)

    def trust(folds):
        """The mean coefficient, which is 1 for WOE that is taken at its word."""
        tables = [estimates(SUPERVISED[steps].scorecard(folds=folds).fit(noise(seed))) for seed in seeds]
        return np.mean([table["coefficient"][1:].mean() for table in tables])

    assert trust(5) < 0.5 < 0.7 < trust(None)


def test_a_real_signal_survives_the_refit_of_a_supervised_step(no_memory):
    pipe = START.reduce_lda(["debt", "age"]).bin_optimal(cs.starts_with("lda"), output="woe").scorecard()
    frame = make_loans().drop_nulls()
    assert estimates(pipe.fit(frame))["coefficient"][1] == approx(1, abs=0.1)
    assert_frame_equal(estimates(pipe.fit(frame.lazy().reverse())), estimates(pipe.fit(frame)))


def test_row_order_changes_no_card_after_target_means_and_a_selector():
    pipe = START.encode_target("job").impute_median("debt").select_best(FEATURES, k=2)
    pipe, frame = pipe.bin_optimal(cs.by_name(FEATURES, require_all=False), output="woe").scorecard(), make_loans()
    assert_frame_equal(estimates(pipe.fit(frame[::-1])), estimates(pipe.fit(frame)))
    pipe = (
        START.encode_target("job").reduce_pca(["job", "age"], components=1).bin_tree(cs.starts_with("pc"), output="woe")
    )
    assert_frame_equal(estimates(pipe.scorecard().fit(frame[::-1])), estimates(pipe.scorecard().fit(frame)))


def test_a_card_takes_only_the_score_of_a_card_that_was_fitted_on_other_rows():
    first, frame = START.bin_optimal("age", output="woe").scorecard().derive({"first": "score"}), make_loans()
    second = START.drop(["score", "probability"]).bin_optimal(["first", "debt"], output="woe").scorecard()
    with pytest.raises(fe.FeatureError, match=r"earlier scorecard saw the labels.*frozen"):
        (first + second).fit(frame)
    assert estimates((first.fit(frame[:1000]).frozen() + second).fit(frame[1000:]))["coefficient"][1:].min() > 0.5
