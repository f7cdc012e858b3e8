import pickle

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.contract.harness import TABLE


def test_a_verb_leaves_the_pipeline_it_was_called_on():
    first = fe.Pipeline().impute_mean("a").fit(TABLE)
    second = first.scale_standard("a")
    assert (len(first.steps), len(second)) == (1, 2)
    with pytest.raises(fe.FeatureError, match="not fitted"):
        second.transform(TABLE)


def test_a_failed_fit_changes_nothing():
    pipe = fe.Pipeline().impute_mean("a").scale_standard("b").fit(TABLE)
    before = pipe.transform(TABLE)
    with pytest.raises(fe.FeatureError, match="scale_standard: column 'b'"):
        pipe.fit(TABLE.head(20).drop("b"))
    assert_frame_equal(pipe.transform(TABLE), before)


def test_selectors_skip_the_labels_of_later_steps_and_are_resolved_once():
    pipe = fe.Pipeline().scale_standard(cs.numeric()).bin_ks("a", target="y", weight="w").fit(TABLE)
    result = pipe.transform(TABLE.with_columns(extra=5))
    assert_frame_equal(result["y", "w"], TABLE["y", "w"])
    assert result["extra"][0] == 5


def test_a_lazy_fit_reads_only_a_few_columns_at_a_time(monkeypatch, tmp_path, no_memory):
    widths, collect = [], pl.LazyFrame.collect

    def spy(plan, *arguments, **options):
        result = collect(plan, *arguments, **options)
        widths.append(result.width if result.height == TABLE.height else 0)
        return result

    TABLE.write_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(pl.LazyFrame, "collect", spy)
    pipe = fe.Pipeline().impute_group_mean(cs.float(), by="g").outlier_clip(cs.float()).bin_ks(cs.float(), target="y")
    pipe.fit(pl.scan_parquet(tmp_path / "table.parquet"))
    assert max(widths) == 1


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False)])
def test_progress(progress, shown, capsys):
    fe.Pipeline().impute_mean("a").fit(TABLE, progress=progress)
    assert ("%|" in capsys.readouterr().err) == shown


def test_the_repr_reads_as_the_calls():
    pipe = fe.Pipeline().impute_group_mean(cs.float(), by="g").outlier_clip("a", method="mad")
    assert repr(pipe.fit(TABLE)).splitlines() == [
        "Pipeline (fitted)",
        "  0: impute_group_mean(['a', 'b', 'z'], by='g')",
        "  1: outlier_clip(['a'], method='mad')",
    ]


def test_a_step_without_an_inverse_is_named():
    with pytest.raises(fe.FeatureError, match="outlier_clip: has no inverse"):
        fe.Pipeline().outlier_clip("a").scale_standard("a").fit(TABLE).inverse_transform(TABLE)


def test_a_pandas_frame_gets_advice():
    with pytest.raises(fe.FeatureError, match="from_pandas"):
        fe.Pipeline().fit(TABLE.to_pandas())


def test_pipelines_pickle():
    pipe = fe.Pipeline().scale_standard(cs.float(), by="g").fit(TABLE)
    assert_frame_equal(pickle.loads(pickle.dumps(pipe)).transform(TABLE), pipe.transform(TABLE))


class Shift(fe.StatelessStep):
    by_amount: float

    def express(self, x):
        return x.number + self.by_amount


def test_a_step_of_ones_own_saves_and_refits(tmp_path):
    fe.Pipeline().add(Shift(by_amount=2), "h").scale_maxabs(cs.starts_with("nothing")).fit(TABLE).save(
        tmp_path / "p.json"
    )
    assert fe.Pipeline.load(tmp_path / "p.json").fit_transform(TABLE)["h"].max() == 4
