import polars as pl
import pytest

import polars_fe as fe

UNITS = {"year": 1, "years": 1, "k": 1000, "$": 1, "€": 2, "年": 1}
ENDS = {
    "735-739": (735, 739),
    "735 \u2013 739": (735, 739),
    "1,000 to 2,500.5": (1000, 2500.5),
    "between 1 and 3 years": (1, 3),
    "-5--1": (-5, -1),
    "-5 ~ +5": (-5, 5),
    "10-20%": (0.1, 0.2),
    "$10k-$20k": (10_000, 20_000),
    "$10-20k": (10_000, 20_000),
    "€10-20": (20, 40),
    "500-2k": (500, 2000),
    "1-2万": (10_000, 20_000),
    "5000至1万": (5000, 10_000),
    "三到五年": (3, 5),
    "(10,20]": (10, 20),
    "[-1.5, 2)": (-1.5, 2),
    "10+ years": (10, 10),
    "$100k+": (100_000, 100_000),
    ">= 65": (65, 65),
    "65 and over": (65, 65),
    "3年以上": (3, 3),
    "< 1 year": (0, 1),
    "Under 18": (0, 18),
    "up to 5": (0, 5),
    "1年以下": (0, 1),
    "< -5": (-5, -5),
    "7": (7, 7),
    "5-": (-5, -5),
    "1e-3": (0.001, 0.001),
    "(1,500)": (-1500, -1500),
}


@pytest.mark.parametrize("end", ["lower", "middle", "upper"])
def test_ranges_as_people_type_them(end):
    found = pl.DataFrame({"x": list(ENDS)}).fe.parse_numbers("x", units=UNITS, ranges=end, strict=False)["x"]
    share = {"lower": 0, "middle": 0.5, "upper": 1}[end]
    expected = {text: low + share * (high - low) for text, (low, high) in ENDS.items()}
    assert dict(zip(ENDS, found, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["2019-07", "2019-07-20", "1-2-3", "5-x", "x-5", "<", "< 5+", "1-2 miles", "1+2", "1+200"]
)
def test_what_only_looks_like_a_range_is_refused(text):
    with pytest.raises(fe.FeatureError, match="cannot read"):
        pl.DataFrame({"x": [text]}).fe.parse_numbers("x", ranges="lower")


def test_the_error_for_a_range_names_the_option():
    with pytest.raises(fe.FeatureError, match="`ranges`"):
        pl.DataFrame({"x": ["735-739"]}).fe.parse_numbers("x")
