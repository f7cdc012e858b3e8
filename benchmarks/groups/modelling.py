"""The work around a card, each call beside the parts that a user would otherwise glue together."""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.groups.calls import many_times
from benchmarks.jobs import Call, Contender, Job, Within

COLUMNS = NUMERIC[:10]
BINS = fe.Pipeline(target="bad").bin_optimal(COLUMNS, output="woe")
CARD = BINS.scorecard()
MEANS = fe.Pipeline(target="loss").bin_optimal(COLUMNS, output="mean")
SMALL, LARGE = LOANS.with_rows(20_000), LOANS.with_rows(2_000_000)


def rows_of(table: Table) -> pl.DataFrame:
    return table.polars([*COLUMNS, "product", "bad"])


def fitted(pipe: fe.Pipeline, rows: pl.DataFrame) -> fe.Pipeline:
    return pipe[:].fit(rows, progress=False)


def segmented_fit(table: Table) -> Call:
    return partial(fitted, fe.segmented("product", CARD), rows_of(table))


def fits_by_hand(table: Table) -> Call:
    rows = rows_of(table)
    return lambda: [fitted(CARD, part) for part in rows.partition_by("product")]


def segmented_transform(lazy: bool, table: Table) -> Call:
    cards, rows = segmented_fit(table)(), rows_of(table)
    return lambda: (cards.transform(rows.lazy()).collect() if lazy else cards.transform(rows))["score"]


def transforms_by_hand(table: Table) -> Call:
    cards, rows = segmented_fit(table)().segments, rows_of(table)

    def call() -> pl.Series:
        parts = rows.with_row_index().partition_by("product", as_dict=True)
        return pl.concat(cards[key].transform(part) for (key,), part in parts.items()).sort("index")["score"]

    return call


def segmented_record(table: Table) -> Call:
    return many_times(partial(segmented_fit(table)().transform_one, rows_of(table).row(0, named=True)))


def records_by_hand(table: Table) -> Call:
    cards, record = segmented_fit(table)().segments, rows_of(table).row(0, named=True)
    return many_times(lambda: cards[record["product"]].transform_one(record))


def amount_fit(pipe: fe.Pipeline, times: int, table: Table) -> Call:
    rows = rows_of(table).with_columns(loss=pl.col("bad") * 1000 + pl.sum_horizontal(COLUMNS[::4]) * 100)
    return lambda: [fitted(pipe, rows) for _ in range(times)]


def card_transform(grades: dict[str, float] | None, table: Table) -> Call:
    rows = rows_of(table)
    card = fitted(BINS.scorecard(grades=grades), rows)
    if grades:
        return partial(card.transform, rows)
    grade = pl.when(pl.col("probability") <= 0.02).then(0).when(pl.col("probability") <= 0.1).then(1).otherwise(2)
    return lambda: card.transform(rows).with_columns(grade=grade)


def shift(table: Table) -> Call:
    rows = rows_of(table)
    return partial(fitted(CARD, rows).recalibrated, rows, event_rate=0.03)


def shift_by_hand(table: Table) -> Call:
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    rows = rows_of(table)
    card = fitted(CARD, rows)

    def call() -> float:
        log_odds = logit(card.transform(rows)["probability"].to_numpy())
        return brentq(lambda added: expit(log_odds + added).mean() - 0.03, -20, 20)

    return call


def predicted(as_classifier: bool, table: Table) -> Call:
    rows = rows_of(table)
    card = fitted(CARD, rows)
    return partial(card.to_sklearn().predict_proba if as_classifier else card.transform, rows)


def refit(from_sheet: bool, table: Table) -> Call:
    rows = rows_of(table)
    step = fitted(BINS, rows).steps[0]

    def call() -> fe.Pipeline:
        cuts = step.bin_sheet().select(cs.all().cast(pl.String)) if from_sheet else step.cuts
        return fitted(fe.Pipeline(target="bad").bin_custom(COLUMNS, cuts=cuts, output="woe"), rows)

    return call


def score_report(as_page: bool, table: Table) -> Call:
    scored, ranking = fitted(CARD, rows_of(table)).transform(rows_of(table)), {"target": "bad", "higher": "safer"}

    def page() -> None:
        with tempfile.TemporaryDirectory() as folder:
            scored.fe.report(Path(folder, "page.html"), score="score", probability="probability", **ranking)

    def tables() -> list[pl.DataFrame]:
        found = [scored.fe.evaluate("score", **ranking), scored.fe.cutoffs("score", **ranking)]
        found += [scored.fe.gains("score", bins=bins, **ranking) for bins in (10, 100)]
        return [*found, scored.fe.calibration(target="bad")]

    return page if as_page else tables


CALLS: list[tuple[str, Contender, str, Contender]] = [
    ("`fe.segmented` fit of 8 cards", segmented_fit, "a fit of each part", fits_by_hand),
    ("its `transform`", partial(segmented_transform, False), "split, transform and sort", transforms_by_hand),
    ("its lazy `transform`", partial(segmented_transform, True), "split, transform and sort", transforms_by_hand),
    (
        "a card for an amount",
        partial(amount_fit, MEANS.scorecard(), 1),
        "six fits of its bins",
        partial(amount_fit, MEANS, 6),
    ),
    ("`grades`", partial(card_transform, {"A": 0.02, "B": 0.1, "C": 1}), "when/then", partial(card_transform, None)),
    ("`recalibrated(event_rate=)`", shift, "`transform` and scipy", shift_by_hand),
    ("`predict_proba`", partial(predicted, True), "`transform`", partial(predicted, False)),
    ("`bin_sheet`, and a fit from it", partial(refit, True), "a fit from `cuts`", partial(refit, False)),
    ("`df.fe.report`", partial(score_report, True), "its tables, without charts", partial(score_report, False)),
]

JOBS = [
    *(
        Job(f"{title}, {{rows}} × 10", table, ours, {name: parts}, [Within(1.25)])
        for title, ours, name, parts in CALLS
        for table in (SMALL, LARGE)
    ),
    Job("`transform_one` through 8 segments", SMALL, segmented_record, {"its own card": records_by_hand}, [Within(2)]),
]
