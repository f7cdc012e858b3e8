"""What a fitted pipeline reads, and what it gives a model."""

from polars_fe.engine.tables import columns_by_table
from polars_fe.pipeline.base import Base


class ColumnLists(Base):
    @property
    def inputs(self) -> list[str]:
        """The columns that `transform` needs: none that only makes a label, or only feeds features dropped later.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "branch": [1, 1]})
        >>> fe.Pipeline().scale_minmax(["age", "branch"]).drop_constant(cs.all()).fit(train).inputs
        ['age']
        """
        return list(self._chain.inputs)

    @property
    def features(self) -> list[str]:
        """The columns of the result that a model may read, in order: no label, weight, id or time.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "days_late": [0, 120]})
        >>> fe.Pipeline(target="bad", ids="id").derive({"bad": "days_late >= 90"}).fit(train).features
        ['age']
        """
        return self._chain.features

    @property
    def tables(self) -> dict[str, list[str]]:
        """The other tables that `transform` needs, each with the columns that it reads.

        >>> payments = pl.DataFrame({"id": [7], "paid": [10], "note": [""]})
        >>> pipe = fe.Pipeline().join_stats("paid", table="pay", by="id")
        >>> pipe.fit(pl.DataFrame({"id": [7]}), tables={"pay": payments}).tables
        {'pay': ['id', 'paid']}
        """
        return columns_by_table(self._chain)
