import random
from decimal import Decimal

import polars as pl
import pytest

import polars_fe as fe

WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
DIGITS = "零一二三四五六七八九"


def parse(values, **options):
    return pl.DataFrame({"x": values}).fe.parse_numbers("x", **options)["x"].to_list()


def in_chinese(n):
    for size, mark in [(10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十")]:
        if n >= size:
            head, rest = divmod(n, size)
            return in_chinese(head) + mark + ("零" * (rest < size // 10) + in_chinese(rest) if rest else "")
    return DIGITS[n]


def test_random_numbers_come_back_exactly_from_every_spelling():
    rng, texts, expected = random.Random(0), [], []
    for _ in range(300):
        n = Decimal(rng.randrange(1, 10 ** rng.randint(1, 12))).scaleb(-rng.randint(0, 4))
        positive = [f"{n:f}", f"+{n:,f}", f"{n:E}", f"{n * 100:f} %", f"{n / 10000:f}万", f"${n:,f}"]
        positive += [f"{n:,f}".replace(",", mark) for mark in " '\u202f"]
        negative = [f"-{n:,f}", f"\u2212{n:f}", f"({n:,f})", f"{n:f}-", f"-${n:f}", f"$({n:f})"]
        for text, value in [*((each, n) for each in positive), *((each, -n) for each in negative)]:
            texts += [text, f"\u00a0{text} \t", text.translate(WIDE)]
            expected += [float(value)] * 3
    assert parse(texts) == expected
    assert parse([text.translate(str.maketrans(".,\uff0e\uff0c", ",.,.")) for text in texts], decimal=",") == expected


def test_random_chinese_numerals_come_back():
    rng = random.Random(0)
    numbers = [int("".join(rng.choices("0000123456789", k=rng.randint(1, 12)))) for _ in range(3000)]
    assert parse([in_chinese(n) for n in numbers]) == numbers


def test_spoken_and_formal_numerals():
    known = {"十五": 15, "一百二": 120, "两万五": 25000, "负三点一四": -3.14, "一点五亿": 1.5e8, "百分之五十": 0.5}
    known |= {"壹仟贰佰元": 1200, "二零一九": 2019, "三万亿": 3e12, "1.2万元": 12000, "12,34,567": 1234567}
    assert parse(list(known)) == list(known.values())


def test_other_text_is_never_given_a_value():
    texts = ["1,5", "0,123", "1,2345", "1.234,5", "1 2", "10²", "1½", "--1", "(-1)", "(1", "1-2", "1e999", "5k", "N/A"]
    texts += ["-", ".", "%", "万", "万一", "七八", "十十", "一亿二亿", "一亿五千", "点五", "0x10", "1_000", "1.2.3"]
    rng = random.Random(0)
    for _ in range(500):
        digits = str(rng.randrange(10, 10**6))
        cut = rng.randrange(1, len(digits))
        texts.append(digits[:cut] + rng.choice("abcxyz/:;*#+-()%") + digits[cut:])
    assert [text for text, value in zip(texts, parse(texts, strict=False), strict=True) if value is not None] == []
    with pytest.raises(fe.FeatureError, match=r"^parse_numbers: column 'x'.*'1,5'.*decimal.*strict.*$"):
        parse(["2", "1,5"])


def test_missing_values_and_infinities():
    assert parse(["", " \u3000", None, "NaN", "-inf"]) == [None] * 4 + [float("-inf")]


def test_case_counts_only_between_units_that_differ_by_it():
    units = {"mW": 0.001, "MW": 1e6, "W": 1, "hp": 745.7}
    assert parse(["1.1mW", "1.1 MW", "3w", "2 HP", "7"], units=units) == [0.0011, 1.1e6, 3, 1491.4, 7]
    with pytest.raises(fe.FeatureError, match=r"'1mw'.*units"):
        parse(["1mw"], units=units)


def test_a_unit_may_follow_the_base_currency():
    units = {"$": 1, "€": 1.25, "k": 1000, "/mo": 12, "cm": 1}
    assert parse(["$3k", "-$1.5K", "$70/mo", "$1,200"], units=units) == [3000, -1500, 840, 1200]
    assert parse(["€3k", "$3€", "cm3k", "k3$"], units=units, strict=False) == [None] * 4


def test_multipliers_are_whole_words_and_yield_to_units():
    known = {"5k": 5e3, "-$1.2M": -1.2e6, "3 bn": 3e9, "2.5 Million": 2.5e6, "4 lakh": 4e5, "1.1万": 11e3, "7": 7}
    assert parse(list(known), multipliers=True) == list(known.values())
    assert parse(["5k USD", "USD 2m", "5 USD"], multipliers=True, units={"USD": 1}) == [5e3, 2e6, 5]
    assert parse(["10-20k", "500-2k"], multipliers=True, ranges="middle") == [15e3, 1250]
    assert parse(["5m", "5mg", "5k g"], multipliers=True, units={"m": 1, "g": 1}, strict=False) == [5, None, 5e3]
    with pytest.raises(fe.FeatureError, match=r"'5k'.*multipliers=True"):
        parse(["5k"])


def test_currencies_do_not_mix_without_rates():
    with pytest.raises(fe.FeatureError, match=r"mixes currencies.*units"):
        parse(["$1", "2 €"])
    with pytest.raises(fe.FeatureError, match=r"'2 €'.*units"):
        fe.Pipeline().parse_numbers("x").fit(pl.DataFrame({"x": ["$1"]})).transform(pl.DataFrame({"x": ["2 €"]}))
    assert parse(["$1", "2 €"], units={"$": 1, "€": 1.25}) == [1, 2.5]
