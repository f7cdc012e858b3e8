"""Target encoding against direct sums and scikit-learn, and what must not leak."""

import itertools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import polars_fe as fe
from polars_fe.columns.target import read_labels
from polars_fe.steps.numerics.draws import splitmix64
from polars_fe.steps.numerics.folds import deal_folds


def sample(rows=300):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "c": pl.Series(rng.integers(0, 40, rows)).cast(pl.String).scatter(range(10), None),
            "y": rng.integers(0, 2, rows),
            "z": rng.normal(size=rows),
            "w": rng.integers(0, 4, rows),
            "id": rng.integers(0, 30, rows),
        }
    )


def test_the_hash_gives_the_published_splitmix64_values():
    assert splitmix64(3, 1234567).tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("target", ["y", "z"])
def test_transform_agrees_with_scikit_learn(target):
    from sklearn.preprocessing import TargetEncoder

    frame, new = sample(), pl.DataFrame({"c": ["3", "17", None, "new"]})
    theirs = TargetEncoder(smooth=20).fit(frame[["c"]].to_numpy(), frame[target].to_numpy())
    ours = fe.Pipeline().encode_target("c", target=target).fit(frame)
    assert ours.transform(new)["c"].to_numpy() == approx(theirs.transform(new.to_numpy()).ravel())


@pytest.mark.parametrize(("smoothing", "fold_count"), [(0, 3), (7, 3), (7, 12)])
@pytest.mark.parametrize("target", ["y", "z"])
def test_cross_fitting_equals_direct_sums_over_the_other_folds(target, smoothing, fold_count):
    frame = sample()
    frame = frame.with_columns(frame[target].scatter([4, 50, 51], None))
    y, w, c = frame[target].to_numpy(), frame["w"].to_numpy(), frame["c"].fill_null("").to_numpy()
    labels = read_labels(frame, target=target, event=None, weight="w", kinds={"continuous"})
    folds, expected = deal_folds(frame.drop(target, "w"), pl.DataFrame(), labels, fold_count, 9), []
    for row in range(frame.height):
        others = (folds != folds[row]) & ~np.isnan(y)
        prior, same = np.average(y[others], weights=w[others]), others & (c == c[row])
        count = w[same].sum()
        expected.append((y[same] @ w[same] + smoothing * prior) / (count + smoothing) if count else prior)
    result = frame.fe.encode_target("c", target=target, weight="w", smoothing=smoothing, folds=fold_count, seed=9)
    assert result["c"].to_list() == approx(expected)


def test_a_long_text_in_memory_is_encoded_as_in_a_plan():
    rng = np.random.default_rng(0)
    levels = pl.Series(["a", "A", "", "b ", None])
    frame = pl.DataFrame({"c": levels[rng.integers(0, 5, 2**17)], "y": rng.random(2**17) < 0.3})
    planned = fe.Pipeline().encode_target("c", target="y").fit_transform(frame.lazy()).collect()
    assert frame.fe.encode_target("c", target="y").equals(planned)


def test_a_huge_own_label_leaves_no_trace_even_in_rounding():
    frame = sample()
    changed = frame.with_columns(frame["z"].clone().scatter(20, 1e18))
    before, after = (each.fe.encode_target("c", target="z")["c"] for each in (frame, changed))
    assert before[20] == after[20]
    assert (before != after).any()


def test_an_entity_never_sees_its_own_labels():
    frame, own = sample(), pl.col("id") == 3
    changed = frame.with_columns(z=pl.when(own).then(99.0).otherwise("z"))
    before, after = (each.fe.encode_target("c", target="z", fold_by="id") for each in (frame, changed))
    assert before.filter(own)["c"].equals(after.filter(own)["c"])
    assert not before["c"].equals(after["c"])


def test_two_entities_learn_from_each_other_and_one_is_refused():
    frame = pl.DataFrame({"c": ["a"] * 4, "y": [0, 1, 1, 1], "id": [None, None, "x", "x"]})
    for seed in range(10):
        assert frame.fe.encode_target("c", target="y", fold_by="id", seed=seed)["c"].to_list() == [1, 1, 0.5, 0.5]
    with pytest.raises(fe.FeatureError, match=r"encode_target.*'id'.*one fold"):
        frame.with_columns(id=1).fe.encode_target("c", target="y", fold_by="id")


def test_noise_stays_noise_when_each_scan_shuffles_the_rows():
    rng, seeds = np.random.default_rng(0), itertools.count()
    frame = pl.DataFrame({"c": rng.integers(0, 4000, 20_000), "y": rng.integers(0, 2, 20_000)})
    source = pl.defer(lambda: frame.sample(fraction=1, shuffle=True, seed=next(seeds)), schema=frame.schema)
    result = fe.Pipeline().encode_target("c", target="y").fit_transform(source).collect()
    assert abs(np.corrcoef(result["c"], result["y"])[0, 1]) < 0.04


def test_reading_one_column_cross_fits_only_that_one():
    plan = fe.Pipeline().encode_target(["c", "id"], target="y").fit_transform(sample().lazy())
    assert plan.explain().count("python_udf") == 4  # Two deal the folds.
    assert plan.select("c").explain().count("python_udf") == 3


def test_a_named_event_is_taken_and_two_classes_need_one():
    frame = sample()
    named = frame.with_columns(y=pl.col("y").replace_strict({0: "good", 1: "bad"}))
    assert named.fe.encode_target("c", target="y", event="bad")["c"].equals(
        frame.fe.encode_target("c", target="y")["c"]
    )
    with pytest.raises(fe.FeatureError, match=r"'y'.*event='bad'"):
        named.fe.encode_target("c", target="y")


@pytest.mark.parametrize("options", [{}, {"time": "id"}, {"suffix": "_te"}])
def test_each_class_is_encoded_as_its_own_binary_target(options):
    frame, stem = sample(), "c" + options.get("suffix", "")
    pipe = fe.Pipeline().encode_target("c", target="w", **options)
    training, later = pipe.fit_transform(frame), pipe.transform(frame)
    assert ("c" in training.columns) == ("suffix" in options)
    for value in range(4):
        alone = fe.Pipeline().encode_target("c", target="w", **options)
        assert alone.fit_transform(frame.with_columns(pl.col("w") == value))[stem].equals(training[f"{stem}_{value}"])
        assert alone.transform(frame)[stem].equals(later[f"{stem}_{value}"])


def test_classes_agree_with_scikit_learn_and_later_steps_can_read_them():
    from sklearn.preprocessing import TargetEncoder

    frame, new = sample(), pl.DataFrame({"c": ["3", "17", None, "new"]})
    theirs = TargetEncoder(smooth=20).fit(frame[["c"]].to_numpy(), frame["w"].to_numpy())
    pipe = fe.Pipeline(target="w").encode_target("c")
    assert pipe.fit(frame).transform(new).to_numpy() == approx(theirs.transform(new.to_numpy()))
    longer = pipe.scale_standard("c_1").scale_minmax(pl.selectors.starts_with("c_")).keep(["c_1", "c_3"])
    for source in (frame, frame.lazy()):
        assert longer.fit_transform(source).lazy().collect()["c_3"].max() == approx(1)
        assert longer.features == ["c_1", "c_3"]


@pytest.mark.parametrize("suffix", [None, "_te"])
def test_classes_that_a_plan_cannot_foresee_are_refused(suffix):
    with pytest.raises(fe.FeatureError, match=r"encode_target.*_0'.*in a pipeline"):
        sample().lazy().fe.encode_target("c", target="w", suffix=suffix).collect()
    with pytest.raises(fe.FeatureError, match=r"encode_target.*_0'.*in a pipeline"):
        sample().select(pl.col("c").fe.encode_target(target="w", suffix=suffix))


@pytest.mark.parametrize("options", [{"target": "z", "weight": "w"}, {"target": "w"}, {"target": "y", "time": "z"}])
def test_a_combination_is_encoded_as_the_crossed_column(options):
    frame, options = sample().with_columns(pl.col("id") % 3).with_row_index(), options | {"fold_by": "index"}
    new = pl.DataFrame({"c": ["3", None, "new", "3", "3"], "id": [1, 2, 1, 9, None]})
    ours = fe.Pipeline().encode_target(["c", "id"], combine=True, **options)
    crossed = fe.Pipeline().derive_cross(["c", "id"]).encode_target("c_x_id", **options)
    assert_frame_equal(ours.fit_transform(frame), crossed.fit_transform(frame))
    assert_frame_equal(ours.transform(new), crossed.transform(new))
    assert_frame_equal(ours.steps[-1].table(), crossed.steps[-1].table(), check_row_order=False)


@pytest.mark.parametrize("smoothing", [0, 7])
def test_with_a_time_it_equals_direct_sums_over_earlier_rows(smoothing):
    frame = sample()
    frame = frame.with_columns(frame["z"].scatter([4, 50, 51], None), frame["id"].scatter([7, 60], None))
    y, w, time, c = (each.to_numpy() for each in (frame["z"], frame["w"], frame["id"], frame["c"].fill_null("")))
    expected = []
    for row in range(frame.height):
        earlier = (time < time[row]) & ~np.isnan(y)
        prior = np.average(y[earlier], weights=w[earlier]) if w[earlier].any() else None
        same = earlier & (c == c[row])
        count = w[same].sum()
        expected.append((y[same] @ w[same] + smoothing * prior) / (count + smoothing) if count else prior)
    pipe = fe.Pipeline(target="z", weight="w", time="id").encode_target("c", smoothing=smoothing)
    assert pipe.fit_transform(frame)["c"].to_list() == approx(expected)
    assert pipe.inputs == ["c", "y"]
    without = fe.Pipeline(target="z", weight="w", time="id").encode_target("c", smoothing=smoothing, time=None)
    assert without.fit_transform(frame)["c"].null_count() == 0
    assert_frame_equal(pipe.transform(frame[["c"]]), without.transform(frame[["c"]]))


@pytest.mark.parametrize(("unseen", "fold_by"), [(pl.col("id") >= 10, None), (pl.col("w") == 1, "w")])
def test_no_label_of_the_same_or_a_later_time_or_of_the_same_entity_leaves_a_trace(unseen, fold_by):
    frame, watched = sample(), pl.col("id") <= 10 if fold_by is None else unseen
    changed = frame.with_columns(z=pl.when(unseen).then(1e18).otherwise("z"))
    before, after = (each.fe.encode_target("c", target="z", time="id", fold_by=fold_by) for each in (frame, changed))
    assert before.filter(watched)["c"].equals(after.filter(watched)["c"])
    assert not before["c"].equals(after["c"])


def test_a_column_made_from_earlier_labels_may_be_read_only_backwards():
    frame, encoded = sample(), fe.Pipeline(target="y", time="id").encode_target("c")
    encoded.window_lag("c", by="w").fit(frame)
    for pipe in (encoded.impute_backward("c"), encoded.window_lag("c", time="z"), encoded.group_stats("c", by="w")):
        with pytest.raises(fe.FeatureError, match="labels of other rows"):
            pipe.fit(frame)


def test_a_time_that_cannot_order_the_rows_is_refused():
    frame = sample().with_columns(day=pl.lit("2024-01-01"), same=1)
    for time, cause in {"day": "parse_dates", "same": "time=None", "y": "is the target"}.items():
        with pytest.raises(fe.FeatureError, match=f"'{time}'.*{cause}"):
            frame.fe.encode_target("c", target="y", time=time)
    with pytest.raises(fe.FeatureError, match=r"'z'.*outcome away"):
        fe.Pipeline().derive({"late": "z > 0"}).encode_target("c", target="late", time="z").fit(frame)
