"""Joins among other steps, on every surface."""

import pickle
import sqlite3

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.steps.join.tables import KEYS, loans_and_payments

LOANS, PAYMENTS = loans_and_payments(loans=600, payments=3000, customers=60)
TABLES = {"pay": PAYMENTS}
LABEL = {"where": "days_late >= 90", "horizon": "20d", "name": "bad"}
STATS = {"windows": ["1mo", "all"], "stats": ["count", "mean", "last"]}
PAY = {"table": "pay", "by": "customer", "table_time": "paid"}


def joins():
    start = fe.Pipeline(target="bad", ids="customer", time="applied").join_outcome(**PAY, **LABEL)
    return start.join_stats(cs.numeric(), **PAY, **STATS).join_latest("channel", **PAY)


def card():
    return joins().bin_optimal(cs.all(), output="woe").scorecard()


def by_hand(rows):
    rows = rows.fe.join_outcome(table=PAYMENTS, **KEYS, **LABEL)
    rows = rows.fe.join_stats(["amount", "days_late"], table=PAYMENTS.lazy(), name="pay", **KEYS, **STATS)
    return rows.fe.join_latest("channel", table=PAYMENTS, name="pay", **KEYS)


@pytest.mark.parametrize("memory_mb", [1024, 0.05])
def test_frames_plans_and_pipelines_agree(memory_mb, tmp_path):
    PAYMENTS.write_csv(tmp_path / "pay.csv")
    tables = {"pay": pl.scan_csv(tmp_path / "pay.csv", try_parse_dates=True)}
    expected, some = by_hand(LOANS), pl.col("customer") < "c2"
    with fe.Config(memory_mb=memory_mb):
        plan = by_hand(LOANS.lazy().filter(pl.lit(True)))
        assert plan.collect_schema() == expected.schema
        assert_frame_equal(plan.filter(some).head(9).collect(), expected.filter(some).head(9))
        assert_frame_equal(plan.select("pay_amount_mean_1mo").collect(), expected[["pay_amount_mean_1mo"]])
        assert_frame_equal(joins().fit_transform(LOANS, tables=tables), expected)
        assert_frame_equal(joins().fit_transform(LOANS.lazy(), tables=tables).collect(), expected)
        scaled = [by_hand(rows).fe.scale_standard("pay_amount_mean_all") for rows in (LOANS.lazy(), LOANS)]
        assert_frame_equal(scaled[0].collect(), scaled[1])


def test_a_lazy_call_reads_neither_table():
    reads = []
    rows, table = (pl.defer(lambda f=f: reads.append(1) or f, schema=f.schema) for f in (LOANS, PAYMENTS))
    plan = rows.fe.join_stats("amount", table=table, **KEYS)
    assert not reads
    plan.collect()
    assert len(reads) == 2


def test_the_pipeline_keeps_the_schema_and_no_row(tmp_path):
    pipe = joins().fit(LOANS, tables=TABLES)
    pipe.save(tmp_path / "pipe.json")
    assert b"shop" not in (tmp_path / "pipe.json").read_bytes() + pickle.dumps(pipe)
    loaded, expected = fe.Pipeline.load(tmp_path / "pipe.json"), by_hand(LOANS)
    assert loaded.tables == {"pay": ["customer", "paid", "amount", "days_late", "channel"]}
    assert_frame_equal(loaded.transform(LOANS, tables={"pay": PAYMENTS[loaded.tables["pay"]]}), expected.drop("bad"))
    assert_frame_equal(loaded.fit_transform(LOANS, tables=TABLES), expected)
    assert loaded.transform_one(LOANS.row(3, named=True), tables=TABLES) == pytest.approx(
        expected.drop("bad").row(3, named=True)
    )
    with pytest.raises(fe.FeatureError, match=r"join_stats: needs the rows of 'pay'.*tables="):
        loaded.transform(LOANS)
    with pytest.raises(fe.FeatureError, match="in a pipeline `table` is a name"):
        fe.Pipeline().join_stats("amount", table=PAYMENTS, **KEYS)


def test_coverage_is_the_share_of_rows_that_got_a_value():
    pipe = joins()
    rows = pipe.fit_transform(LOANS, tables=TABLES)
    coverage = dict(pl.concat(step.table() for step in pipe.steps).rows())
    assert coverage["bad"] == rows["bad"].is_not_null().mean()
    assert (
        coverage["pay_amount_count_1mo"] == coverage["pay_amount_mean_1mo"] == (rows["pay_amount_count_1mo"] > 0).mean()
    )


def test_only_what_reaches_the_result_is_needed():
    pipe = joins().keep(["pay_amount_mean_all"]).fit(LOANS, tables=TABLES)
    assert pipe.tables == {"pay": ["customer", "paid", "amount"]}
    result = pipe.transform(LOANS, tables={"pay": PAYMENTS["customer", "paid", "amount"]})
    assert result["pay_amount_mean_all"].equals(by_hand(LOANS)["pay_amount_mean_all"])


def test_next_months_table_is_read_as_at_fit():
    pipe = joins().fit(LOANS, tables=TABLES)
    expected = pipe.transform(LOANS, tables=TABLES)
    other = PAYMENTS.with_columns(pl.col("customer").str.to_uppercase(), pl.col("paid").cast(pl.Datetime))
    assert_frame_equal(pipe.transform(LOANS, tables={"pay": other}), expected)
    empty = pipe.transform(LOANS, tables={"pay": PAYMENTS.clear().cast(pl.String)})
    assert empty["pay_amount_count_all"].unique().to_list() == [0]
    with pytest.raises(fe.FeatureError, match=r"'amount'.*Float64 at fit"):
        pipe.transform(LOANS, tables={"pay": PAYMENTS.cast({"amount": pl.String})})


def test_the_outcome_is_a_label():
    pipe = fe.Pipeline().join_outcome(table="pay", **KEYS, **LABEL).encode_ordinal(cs.all()).fit(LOANS, tables=TABLES)
    assert (pipe.features, pipe.tables, pipe.steps[1].columns) == (LOANS.columns, {}, LOANS.columns)
    assert pipe.transform(LOANS).columns == LOANS.columns
    with pytest.raises(fe.FeatureError, match=r"'bad'.*leak"):
        pipe.derive({"hint": "bad is null"}).fit(LOANS, tables=TABLES)
    with pytest.raises(fe.FeatureError, match=r"'bad'.*leak"):  # An earlier loan's window may reach into this one's.
        joins().window_stats("bad", by="customer").fit(LOANS, tables=TABLES)


def test_a_join_without_a_time_cannot_read_the_outcome():
    labelled = by_hand(LOANS)["customer", "applied", "bad"]
    flags = {"pay": labelled.rename({"bad": "flag"})}
    for pipe, rows, tables in [
        (joins().join_stats("days_late", table="pay", by="customer", time=None, name="ever"), LOANS, TABLES),
        (fe.Pipeline(target="bad").join_stats("bad", table="pay", by="customer"), labelled, {"pay": labelled}),
        (
            fe.Pipeline(target="bad").join_stats("applied", table="pay", by="customer", where={"b": "bad"}),
            labelled,
            {"pay": labelled},
        ),
        (
            fe.Pipeline(target="pay_flag")
            .join_latest("flag", table="pay", by="customer")
            .join_stats("flag", table="pay", by="customer"),
            LOANS,
            flags,
        ),
    ]:
        with pytest.raises(fe.FeatureError, match=r"join_stats.*every row of 'pay'.*leak"):
            pipe.fit(rows, tables=tables)


def test_monitoring_and_reports_make_the_label_unless_the_frame_has_it(tmp_path):
    pipe, labelled = card().fit(LOANS, tables=TABLES), by_hand(LOANS)["customer", "applied", "bad"]
    watched = pipe.monitor(LOANS, tables=TABLES)
    assert watched["psi"].abs().max() < 1e-9
    assert watched.filter(column="score")["events"].sum() == labelled["bad"].sum()
    assert_frame_equal(pipe.monitor(labelled, tables=TABLES), watched)
    assert pipe.validate({"a": LOANS, "b": labelled}, tables=TABLES)["events"].sum() == 2 * watched["events"].sum()
    pipe.report(tmp_path / "report.html", LOANS, tables=TABLES)
    assert "SHA-256" in (tmp_path / "report.html").read_text("utf-8")
    pipe.to_excel(tmp_path / "card.xlsx", {"all": LOANS}, tables=TABLES)
    graded = pipe.frozen().bin_optimal("score", suffix="_grade").fit(LOANS, tables=TABLES)
    assert "score_grade" in graded.transform(LOANS, tables=TABLES)
    assert graded.steps[1].step.rows is None


def test_exporters_refuse_a_join_but_not_a_label(tmp_path):
    pipe = card().fit(LOANS, tables=TABLES)
    for export in (pipe.to_sql, pipe.to_onnx, pipe.to_pmml):
        with pytest.raises(fe.FeatureError, match=r"join_\w+: .*export the steps after it"):
            export(str(tmp_path / "out").replace(".", "_"))
    labelled = fe.Pipeline(target="bad").join_outcome(table="pay", **KEYS, **LABEL).encode_target("customer")
    query, database = (
        labelled.fit(LOANS, tables=TABLES).to_sql("loans", "sqlite", columns=["customer"]),
        sqlite3.connect(":memory:"),
    )
    database.executescript("CREATE TABLE loans (customer); INSERT INTO loans VALUES ('c1')")
    assert database.execute(query).fetchone()[0] == labelled.transform_one({"customer": "c1"})["customer"]


def test_scikit_learn_and_a_history():
    pipe = joins().window_lag("pay_amount_mean_all", by="customer")
    expected = pipe.fit_transform(LOANS, tables=TABLES)[pipe.features]
    assert_frame_equal(pipe.to_sklearn(tables=TABLES).fit(LOANS).transform(LOANS), expected)
    new = LOANS["applied"].rank() > 400
    result = pipe.transform(LOANS.filter(new), history=LOANS.filter(~new), tables=TABLES)
    assert_frame_equal(result[pipe.features], expected.filter(new))


def test_scoring_does_without_a_table_that_only_gives_the_target():
    labels = by_hand(LOANS)["customer", "bad"].drop_nulls().unique("customer", maintain_order=True)
    pipe = (
        fe.Pipeline(target="bad").join_latest("bad", table="labels", by="customer", name="").encode_target("customer")
    )
    assert pipe.fit(LOANS, tables={"labels": labels}).tables == {}
    assert pipe.transform(LOANS).columns == LOANS.columns


def test_a_selector_that_matches_nothing_does_nothing():
    pipe = fe.Pipeline().join_stats(cs.boolean(), table="pay", **KEYS).join_latest(cs.boolean(), table="pay", **KEYS)
    assert_frame_equal(pipe.fit_transform(LOANS, tables=TABLES), LOANS)
    assert_frame_equal(pipe.transform(LOANS), LOANS)


def test_keys_that_differ_only_by_case_stay_apart_if_training_had_such():
    tables = {"t": pl.DataFrame({"k": ["ab", "AB"], "x": [1, 0]})}
    for keys, count in [(["ab", "AB"], 1), (["ab", "cd"], 2)]:
        pipe = fe.Pipeline().join_stats("x", table="t", by="k", stats=["count", "sum"])
        assert (
            pipe.fit(pl.DataFrame({"k": keys}), tables=tables).transform_one({"k": "AB"}, tables=tables)[
                "t_x_count_all"
            ]
            == count
        )
        assert pipe.steps[0].table()["coverage"].to_list() == [1 / count] * 2
