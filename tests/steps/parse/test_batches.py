"""A batch reads its usual spellings at once, and each of its other values only one time."""

import io
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest

import polars_fe as fe

NOON = datetime(2019, 7, 20, 12)
SPELLINGS = [
    ("parse_numbers", {}, {"1.5": 1.5, "1,234": 1234, "12%": 0.12, "一百二": 120, "1e300": 1e300, "nan": None}),
    ("parse_dates", {}, {"2019-07-20": date(2019, 7, 20), "21/07/2019": date(2019, 7, 21)}),
    ("parse_dates", {"with_time": True}, {"2019-07-20T14:00:00+02:00": NOON, "20/07/2019 13:00 +01:00": NOON}),
    ("parse_times", {}, {"13:45": time(13, 45), "13:45:07": time(13, 45, 7), "1pm": time(13)}),
    ("parse_timestamps", {}, {"1563624000": NOON.replace(tzinfo=UTC), "1,563,624,000": NOON.replace(tzinfo=UTC)}),
]


@pytest.mark.parametrize(("verb", "options", "meanings"), SPELLINGS)
def test_each_row_of_a_long_mixed_column_gets_its_own_value(verb, options, meanings):
    meanings = {**meanings, "": None, None: None, "junk": None}
    texts = pl.Series(list(meanings)).gather(np.random.default_rng(0).integers(0, len(meanings), 3_000))
    frame = texts.to_frame("x")
    pipe = getattr(fe.Pipeline(), verb)("x", strict=False, **options).fit(frame)
    plan = pl.LazyFrame.deserialize(io.BytesIO(pipe.transform(frame.lazy()).serialize()))
    assert plan.collect()["x"].to_list() == [meanings[text] for text in texts]
    with pytest.raises(fe.FeatureError, match=f"{verb}: column 'x': cannot read 'junk' as"):
        getattr(frame.fe, verb)("x", **options)
