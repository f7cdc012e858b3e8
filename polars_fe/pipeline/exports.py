"""A pipeline in other forms: for other runtimes, and for people."""

import os
from collections.abc import Mapping, Sequence

from polars_fe.engine.tables import Tables
from polars_fe.errors import FeatureError, error_context, optional
from polars_fe.pipeline.base import Base
from polars_fe.reports.grouping import By
from polars_fe.runtime.frames import Frame
from polars_fe.step.options import Names, SqlDialect, checked


class Exports(Base):
    def to_code(self) -> str:
        """One Python expression in `fe`, `pl` and `cs` that builds this pipeline again, unfitted.

        What code cannot build is refused by name: an estimator or a function, a step of your own, frozen steps, a card
        that was changed by hand, and an uncommon polars expression.

        >>> print(fe.Pipeline(target="bad").impute_median(cs.numeric()).bin_optimal("age", max_bins=4).to_code())
        (
            fe.Pipeline(target="bad")
            .impute_median(cs.numeric())
            .bin_optimal("age", max_bins=4)
        )
        """
        with error_context("to_code"):
            from polars_fe.export.code import to_code

            if self._frozen is not None and self._frozen.steps:
                raise FeatureError("has frozen steps, which hold what a fit learned and code cannot; use `save`")
            return to_code(self._declared, self._calls, self._around, self._fitted)

    def to_sql(self, table: Names, dialect: SqlDialect = "duckdb", *, columns: Sequence[str] | None = None) -> str:
        """One SELECT on `table` with `transform`'s result. A step with no SQL form is refused by name.

        `table` is a name, `"schema.name"` or a list of such parts. `columns` are those of the table: by default the
        fitted frame's, without its labels. Those that no step removes pass through.

        `dialect` is "duckdb", "sqlite", "postgres", "bigquery", "databricks", "snowflake", "spark" or "trino".

        >>> import sqlite3
        >>> pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]}))
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.executescript("CREATE TABLE new (x); INSERT INTO new VALUES (7), (NULL)")
        >>> database.execute(pipe.to_sql("new", "sqlite")).fetchall()
        [(7.0,), (2.5,)]
        """
        with error_context("to_sql"):
            from polars_fe.export.sql import to_sql

            options = {"table": table, "dialect": dialect, "columns": columns}
            return to_sql(self._chain, *(checked(Exports.to_sql, name, value) for name, value in options.items()))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph with `transform`'s result to `path`. A step that it cannot express is refused by name.

        It has a 1-D input for each of `inputs`, and an output for each of `features`, or else for each of a card's own
        columns. An output with the name of an input is `{column}_out`. Text is strings with `""` for missing, and all
        else doubles with NaN.

        >>> fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]})).to_onnx("fill.onnx")
        """
        with error_context("to_onnx"):
            optional("onnx", extra="onnx")
            from polars_fe.export.onnx import to_onnx

            to_onnx(self._chain, path)

    def to_pmml(self, path: str | os.PathLike[str]) -> None:
        """Write a pipeline that ends in a scorecard as PMML 4.4. A step that it cannot express is refused by name.

        `path` is the file to write. The outputs are `score`, `probability` and the reasons. Earlier steps are derived
        fields.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_pmml("card.pmml")
        """
        with error_context("to_pmml"):
            from polars_fe.export.pmml import to_pmml

            to_pmml(self._chain, path)

    def report(
        self,
        path: str | os.PathLike[str],
        frame: Frame | Mapping[str, Frame] | None = None,
        *,
        by: By = None,
        period: By = None,
        title: str | None = None,
        notes: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write one offline HTML page for a model validator: the card, each column's bins and chart, and the steps.

        `frame`, which the fit should not have seen, adds stability and, if it has the scorecard's target, performance:
        in all, and for up to 60 segments of `by`, or periods of `period` or of a date in `by`. A dict of named frames
        is set side by side. `notes` are your own, and `history` is as in `transform`. The file is written atomically.

        `path` is the file to write, and `title` the heading of the page. `tables` are as in `fit`.

        >>> df = pl.DataFrame({"x": [0, 1, 2, 3]})
        >>> fe.Pipeline().bin_custom("x", cuts=[2]).fit(df).report("report.html", df)
        """
        with error_context("report"):
            from polars_fe.plot.report import write

            write(
                self._with_tables(tables), path, frame, by=by, period=period, title=title, notes=notes, history=history
            )

    def to_excel(
        self,
        path: str | os.PathLike[str],
        samples: Mapping[str, Frame] | None = None,
        *,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write a workbook of the card: its points, bins, coefficients, selection and a test case for every bin.

        Named `samples` add their performance, validation and cut-offs. It needs the extra `excel`.

        `path` is the file to write. `history` and `tables` are as in `transform`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_excel("card.xlsx")
        """
        with error_context("to_excel"):
            optional("xlsxwriter", extra="excel")
            from polars_fe.export.excel import to_excel

            to_excel(self._with_tables(tables), path, samples, history)
