"""What a fitted pipeline reads, and what it gives a model."""

import polars as pl

from polars_fe.engine import origins
from polars_fe.engine.reading import csv_schema
from polars_fe.engine.tables import columns_by_table
from polars_fe.errors import FeatureError
from polars_fe.pipeline.base import Base


class ColumnLists(Base):
    @property
    def inputs(self) -> list[str]:
        """The columns from which `transform` makes the `features`, or a card its scores.

        A feature that no step touches is among them. A column that only makes a label, or only feeds features that are
        dropped later, is not.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "branch": [1, 1]})
        >>> fe.Pipeline(ids="id").scale_minmax("branch").drop_constant(cs.all()).fit(train).inputs
        ['age']
        """
        return self._chain.in_order({*self._chain.inputs, *self._chain.untouched_inputs})

    @property
    def features(self) -> list[str]:
        """The columns of the result that a model may read, in order: no label, weight, id or time.

        After a scorecard they are the `inputs` as they were given, and the card's outputs.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "days_late": [0, 120]})
        >>> fe.Pipeline(target="bad", ids="id").derive({"bad": "days_late >= 90"}).fit(train).features
        ['age']
        """
        return self._chain.features

    @property
    def categorical_features(self) -> list[str]:
        """The `features` that a model should treat as categories: text, and codes that have no order.

        Such codes come from `encode_ordinal` without an `order`, from bins of levels or of pairs, and from the leaves
        of trees. A code stays one through fills and lags, but not through arithmetic.

        >>> train = pl.DataFrame({"job": ["a", "b"], "risk": ["low", "high"], "town": ["x", "y"]})
        >>> pipe = fe.Pipeline().encode_ordinal(["job", "risk"], order={"risk": ["low", "high"]}).fit(train)
        >>> pipe.categorical_features
        ['job', 'town']
        """
        return origins.categorical_features(self._chain)

    @property
    def sources(self) -> dict[str, list[str]]:
        """For each of `features`, the columns of the frame that `transform` makes it from, keys included.

        >>> train = pl.DataFrame({"debt": [1, 2], "income": [4, 5]})
        >>> fe.Pipeline().derive({"ratio": "debt / income"}).drop("debt").fit(train).sources
        {'income': ['income'], 'ratio': ['debt', 'income']}
        """
        return origins.sources_by_feature(self._chain)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        """The dtypes in which to read the next file, as `pl.read_csv(path, schema_overrides=pipe.schema)`.

        They are those of the fitted frame, with room for new values: an Enum is String, and integers and Decimals are
        Float64. Ids, keys, labels and numbers of over 15 digits stay exact. Columns that were empty are left out.

        >>> pipe = fe.Pipeline().encode_ordinal("postcode").fit(pl.DataFrame({"postcode": ["02134"], "age": [30]}))
        >>> pl.read_csv(b"postcode,age\\n02134,41.5", schema_overrides=pipe.schema).row(0)
        ('02134', 41.5)
        """
        return csv_schema(self._chain)

    @property
    def decisions(self) -> pl.DataFrame:
        """Of a pipeline from `fe.auto`: what was done with each column, and why. It is not saved."""
        if self._decisions is None:
            raise FeatureError("only a pipeline from `fe.auto` has `decisions`, and they are not saved; see `steps`")
        return self._decisions

    @property
    def tables(self) -> dict[str, list[str]]:
        """The other tables that `transform` needs, each with the columns that it reads.

        >>> payments = pl.DataFrame({"id": [7], "paid": [10], "note": [""]})
        >>> pipe = fe.Pipeline().join_stats("paid", table="pay", by="id")
        >>> pipe.fit(pl.DataFrame({"id": [7]}), tables={"pay": payments}).tables
        {'pay': ['id', 'paid']}
        """
        return columns_by_table(self._chain)
