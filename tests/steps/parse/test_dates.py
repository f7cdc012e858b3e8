import random
from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
import polars as pl
import pytest

import polars_fe as fe
from tests.steps.parse.test_numbers import DIGITS, WIDE, in_chinese

DAYS = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y年%m月%d日", "%d %b %Y"]
DAYS += ["%d%b%Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %B %Y", "%Y-%b-%d"]
TIMES = [" %H:%M:%S", "T%H:%M:%S.%f", " %I:%M:%S %p", " %H时%M分%S秒"]


def frame(values):
    return pl.DataFrame({"d": values})


def parse(values, **options):
    return frame(values).fe.parse_dates("d", **options)["d"].to_list()


def moments(count):
    rng = random.Random(0)
    return [datetime(1900, 1, 1) + timedelta(seconds=rng.randrange(6 * 10**9)) for _ in range(count)]


def test_random_dates_come_back_from_every_spelling():
    texts, expected = [], []
    for day in (moment.date() for moment in moments(200)):
        year = "".join(DIGITS[int(digit)] for digit in str(day.year))
        chinese = f"{year}年{in_chinese(day.month)}月{in_chinese(day.day)}日".replace("一十", "十")
        for text in [*map(day.strftime, DAYS), f"{day.year}/{day.month}/{day.day}", chinese]:
            texts += [text, f"\u00a0{text.upper()} ", text.translate(WIDE)]
            expected += [day] * 3
    assert parse(texts) == expected


def test_random_times_come_back_from_every_spelling():
    formats = [day + time for day in DAYS for time in TIMES] + ["%Y%m%d%H%M%S", "%Y%m%dT%H%M%S"]
    texts, expected = zip(*((each.strftime(form), each) for each in moments(60) for form in formats), strict=True)
    assert parse(texts, with_time=True) == list(expected)
    assert parse(texts) == [each.date() for each in expected]


def test_offsets_agree_with_pandas():
    zones = [timezone(timedelta(minutes=15 * n)) for n in range(-48, 52)]
    texts = [each.replace(tzinfo=zone).isoformat() for each, zone in zip(moments(100), zones, strict=True)]
    texts += ["2019-07-20T10:00:00.25Z", "2019-07-20T10:00+0530"]
    assert parse(texts, with_time=True) == list(pd.to_datetime(texts, utc=True, format="ISO8601").tz_localize(None))


def test_times_with_and_without_offsets_need_a_zone():
    texts = ["2019-07-20 08:00", "2019-07-20T02:00+02:00"]
    with pytest.raises(fe.FeatureError, match="time_zone"):
        parse(texts, with_time=True)
    with pytest.raises(fe.FeatureError, match="time_zone"):
        fe.Pipeline().parse_dates("d", with_time=True).fit(frame(texts[:1])).transform(frame(texts))
    assert parse(texts, with_time=True, time_zone="Asia/Shanghai") == [datetime(2019, 7, 20, tzinfo=UTC)] * 2
    with pytest.raises(fe.FeatureError, match="time_zone"):
        parse(texts, with_time=True, time_zone="Nowhere")


def test_random_fields_are_read_just_when_the_day_exists():
    rng, texts, expected = random.Random(0), [], []
    for _ in range(2000):
        year, month, day = rng.randint(1890, 2110), rng.randint(0, 14), rng.randint(0, 33)
        texts += [f"{year}-{month:02}-{day:02}", f"{day}/{month}/{year}"]
        try:
            expected += [date(year, month, day)] * 2
        except ValueError:
            expected += [None] * 2
    assert parse(texts, day_first=True, strict=False) == expected


def test_other_text_is_never_given_a_date():
    texts = ["2019", "2019-07", "July 2019", "43666", "1563580800", "2019720", "20072019", "20 Foo 2019", "today"]
    texts += ["2019-07-20 25:00", "2019-07-20 10:61", "2019-07-20 13:00 pm", "2019-07-20 10:00 EST", "2019-07-201"]
    assert parse(texts, strict=False) == [None] * len(texts)
    with pytest.raises(fe.FeatureError, match=r"parse_dates.*'d'.*'2019-07'.*strict"):
        parse(["2019-07-20", "2019-07"])


def test_the_order_is_learned_at_fit_and_never_guessed():
    unclear = frame(["01/02/2019"])
    pipe = fe.Pipeline().parse_dates("d")
    assert pipe.fit(frame(["07/20/2019"])).transform(unclear).item() == date(2019, 1, 2)
    assert pipe.fit(frame(["20/07/2019"])).transform(unclear).item() == date(2019, 2, 1)
    with pytest.raises(fe.FeatureError, match=r"'07/20/2019'.*day_first"):
        pipe.transform(frame(["07/20/2019"]))
    with pytest.raises(fe.FeatureError, match=r"'20/07/2019'.*'07/20/2019'.*day_first"):
        pipe.fit(frame(["07/20/2019", "20/07/2019"]))
    lenient = fe.Pipeline().parse_dates("d", strict=False).fit(frame(["2019-07-20", "03/03/2019"]))
    with pytest.raises(fe.FeatureError, match=r"'01/02/2019'.*day_first"):
        lenient.transform(unclear.lazy()).collect()


def test_float32_cannot_hold_a_date():
    with pytest.raises(fe.FeatureError, match="Float32"):
        parse(pl.Series([20190721], dtype=pl.Float32))


def test_two_digit_years_need_their_century():
    with pytest.raises(fe.FeatureError, match=r"'20-Jul-19'.*first_year"):
        parse(["20-Jul-19"])
    assert parse(["20-Jul-19", "20/07/30"], first_year=1930) == [date(2019, 7, 20), date(1930, 7, 20)]


@pytest.mark.parametrize("value", [20190720, 20190720.0, date(2019, 7, 20), datetime(2019, 7, 20, 23)])
def test_numbers_and_dates_are_read_too(value):
    assert parse([value, None]) == [date(2019, 7, 20), None]


def test_months_are_read_as_their_first_day_on_request():
    texts = ["2019-07", "2019/7", "2019.07", "201907", "07/2019", "Jul-2019", " July 2019", "2019-JUL", "2019年7月"]
    assert parse([*texts, "Jul-19"], months=True, first_year=2000) == [date(2019, 7, 1)] * 10
    assert parse([201912, None], months=True) == parse([201912.0, None], months=True) == [date(2019, 12, 1), None]
    others = ["20/07/2019", "20190720", "2019", "2019-13", "2019.1", "Foo 2019"]
    assert parse(others, months=True, strict=False) == [date(2019, 7, 20)] * 2 + [None] * 4
    with pytest.raises(fe.FeatureError, match="months=True"):
        parse(texts)
    with pytest.raises(fe.FeatureError, match=r"'Jul-19'.*first_year"):
        parse(["Jul-19"], months=True)


def test_a_local_time_is_the_one_that_is_written():
    texts = ["2024-03-01T09:30:00+08:00", "1 Mar 2024 9:30 -0500", "2024-03-01 09:30"]
    zoned = pl.Series([datetime(2024, 3, 1, 9, 30)] * 3).dt.replace_time_zone("Asia/Shanghai")
    local = pl.DataFrame({"a": texts, "b": zoned}).fe.parse_dates(["a", "b"], with_time=True, local=True)
    assert local.rows() == [(datetime(2024, 3, 1, 9, 30),) * 2] * 3
    with pytest.raises(fe.FeatureError, match=r"`local`.*with_time"):
        fe.Pipeline().parse_dates("a", local=True)
