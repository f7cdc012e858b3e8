"""What a pipeline says of its features."""

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of


@each_of(CASES, lambda case: not case.positional)
def test_no_column_but_its_sources_changes_a_feature(case):
    pipe, expected = case.fitted(), case.scored()
    assert list(pipe.sources) == pipe.features
    for sources in {tuple(each) for each in pipe.sources.values()}:
        features = [name for name, own in pipe.sources.items() if tuple(own) == sources]
        others_reversed = case.table.with_columns(cs.exclude(sources).reverse())
        assert_close(pipe.transform(others_reversed).select(features), expected.select(features))
    for name in pipe.features:
        if expected.schema[name] in (pl.String, pl.Categorical, pl.Enum):
            assert name in pipe.categorical_features


def test_sources_go_back_through_every_step():
    pipe = fe.Pipeline(target="y").impute_group_mean("a", by="g").derive({"ab": "a * b", "twice": "ab * 2"})
    pipe = pipe.encode_target("c").reduce_pca(["twice", "z"], components=1).keep(cs.exclude("t", "k", "w", "flag"))
    sources = pipe.fit(TABLE).sources
    assert sources.pop(pipe[-2].outputs[0].name) == ["a", "b", "g", "z"]
    assert sources == {"a": ["a", "g"], "ab": ["a", "b", "g"]} | {name: [name] for name in "bncgh"}


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda pipe: pipe, ["c"]),
        (lambda pipe: pipe.encode_ordinal(["c", "n"]), ["n", "c"]),
        (lambda pipe: pipe.encode_ordinal("c", order=["low", "high"]), []),
        (lambda pipe: pipe.encode_ordinal("c", suffix="_code"), ["c", "c_code"]),
        (lambda pipe: pipe.encode_ordinal("c").impute_constant("c", value=-1).impute_mode("c"), ["c"]),
        (lambda pipe: pipe.encode_ordinal("c").encode_rare("c", other=-2).flag_missing("c"), ["c"]),
        (lambda pipe: pipe.encode_ordinal("c").scale_standard("c"), []),
        (lambda pipe: pipe.encode_ordinal("c").encode_frequency("c", normalize=False), []),
        (lambda pipe: pipe.encode_onehot("c"), []),
        (lambda pipe: pipe.map_values("c", mapping={"low": 1}, default=0), []),
        (lambda pipe: pipe.bin_optimal(["a", "c"]), ["c"]),
        (lambda pipe: pipe.bin_optimal(["a", "c"], output="label"), ["a", "c"]),
        (lambda pipe: pipe.bin_optimal(["a", "c"], output="woe"), []),
        (lambda pipe: pipe.bin_pair(["a", "n"], output="index"), ["c", "a_x_n"]),
        (lambda pipe: pipe.derive_leaves("a", trees=1), ["c", "leaf_0"]),
    ],
)
def test_categorical_features(build, expected, tmp_path):
    pipe = build(fe.Pipeline(target="y", ids="g")).fit(TABLE.select("a", "n", "c", "g", "y"))
    pipe.save(tmp_path / "pipe.json")
    assert pipe.categorical_features == fe.Pipeline.load(tmp_path / "pipe.json").categorical_features == expected
