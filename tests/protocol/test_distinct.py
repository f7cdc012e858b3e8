from itertools import count
from typing import ClassVar

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.kernels import tiers

LONG = pl.DataFrame({"job": ["clerk", "self-employed", None, "Clerk "] * 10_000, "n": range(40_000)})


@pytest.fixture(autouse=True)
def numba_is_loaded(monkeypatch):
    monkeypatch.setattr(tiers, "rows_left", -1)


class Measure(fe.StatelessStep, accepts={"text"}):
    running: bool = False
    seen: ClassVar[list[int]] = []

    def express(self, x):
        def lengths(texts):
            self.seen.append(texts.len())
            return texts.str.len_chars()

        found = x.expr.map_batches(lengths, pl.UInt32, is_elementwise=True)
        return found.cum_sum() if self.running else found


def test_a_step_meets_only_the_distinct_texts():
    expected, pipe = LONG["job"].str.len_chars().to_list(), fe.Pipeline().add(Measure(), "job")
    for apply in pipe.fit_transform, pipe.transform:
        Measure.seen.clear()
        assert apply(LONG)["job"].to_list() == expected
        assert Measure.seen == [4, 4]  # The second time shows that it is not random.


def test_an_expression_that_looks_at_other_rows_meets_them_all():
    found = fe.Pipeline().add(Measure(running=True), "job").fit_transform(LONG)
    assert found["job"].to_list() == LONG["job"].str.len_chars().cum_sum().to_list()


def test_a_refused_text_is_named():
    with pytest.raises(fe.FeatureError, match=r"parse_numbers.*'job'.*'clerk'"):
        LONG.fe.parse_numbers("job")


def test_a_chain_on_text_and_numbers_scores_as_it_does_lazily():
    pipe = fe.Pipeline().clean_text("job").encode_frequency(["n", "job"], suffix="_share").scale_minmax("job_share")
    pipe = pipe.derive_lengths("job").encode_ordinal("job").scale_standard(["n", "job"]).fit(LONG.head(7))
    assert pipe.transform(LONG).equals(pipe.transform(LONG.lazy()).collect())


def test_a_step_that_never_gives_the_same_twice_meets_every_row():
    class Token(fe.StatelessStep, accepts={"text"}):
        def express(self, x):
            return x.expr.map_elements(lambda _: next(tokens), pl.Int64, skip_nulls=False)

    tokens = count()
    assert fe.Pipeline().add(Token(), "job").fit_transform(LONG)["job"].n_unique() == LONG.height


class FromEither(fe.ColumnStep, accepts={"text"}):
    def output_dtype(self, dtype):
        return dtype

    def build(self, plan, fitted):
        return {name: pl.coalesce(plan.column(each).expr for each in fitted.columns) for name in fitted.columns}


PLACES = ["city", "country"]


@pytest.mark.parametrize(
    ("pipe", "expected"),
    [
        (fe.Pipeline().impute_mode(PLACES, by="country"), "Rome"),
        (fe.Pipeline().impute_model(PLACES, using=PLACES), "Rome"),
        (fe.Pipeline().impute_knn(PLACES, using=PLACES), "Rome"),
        (fe.Pipeline().add(FromEither(), PLACES), "IT"),
    ],
)
def test_a_step_that_reads_its_columns_together_meets_whole_rows(pipe, expected):
    rows = {"city": ["Paris", "Rome", "Rome", None, "Paris", "Paris"], "country": ["FR", "IT", "IT", "IT", "FR", None]}
    frame = pl.DataFrame({name: values * 6000 for name, values in rows.items()})
    assert pipe.fit_transform(frame)["city"][3] == expected
    assert pipe.transform(frame).equals(pipe.transform(frame.lazy()).collect())
