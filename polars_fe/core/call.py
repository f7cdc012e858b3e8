"""A step together with the columns it was called on, before it meets data."""

from collections.abc import Collection
from typing import Any, NamedTuple

from polars_fe.core.columns import Columns, Schema, as_list, check_kinds, check_present, resolve
from polars_fe.core.dtypes import NUMBERS, SCALARS
from polars_fe.core.errors import FeatureError, blame, quote
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import Frame
from polars_fe.core.layout import layout
from polars_fe.core.step import Context, Step


class Call(NamedTuple):
    step: Step[Any]
    columns: Columns | None
    """None for a step that finds its own inputs."""

    def bind(self, schema: Schema, labels: Collection[str] = ()) -> tuple[Step[Any], list[str]]:
        """Turn selectors into names, and raise every error that the schema shows."""
        step = self.step
        with blame(step.verb):
            for option in step.lost_options:
                problem = f"was loaded without its `{option}`, {getattr(step, option)!r}, so it cannot be refitted"
                raise FeatureError(f"{problem}; build the pipeline again with that option")
            roles = [*step.key_columns, *step.fit_only_columns]
            check_present(roles, schema)
            skip = {*roles, *labels}
            columns = [] if self.columns is None else resolve(self.columns, schema, skip=skip)
            if step.sorts_columns:
                columns.sort()
            using = [] if step.using_option is None else resolve(step.using_option, schema, skip=skip)
            if step.using_option is not None:
                step = step.changed(using=using)
            _check_roles(step, [*columns, *using], schema)
            _check_options_by_column(step, columns)
            check_kinds(columns, schema, step.accepts)
            check_kinds([*using, *roles], schema, SCALARS)
            if not self._is_idle(columns):
                step.check_schema(schema, columns)
                if not step.fits_when_called(schema, columns):
                    layout(schema, step.outputs(schema, columns, None), step.dropped(columns, None))
        return step, columns

    def fit(self, frame: Frame, context: Context) -> Fitted[Any]:
        schema = frame.collect_schema()
        with blame(self.step.verb):
            chosen = self.step.default_columns(schema, context) if self.columns is None else self.columns
        step, columns = self._replace(columns=chosen).bind(schema, context.labels)
        if self._is_idle(columns):
            return Fitted(step=step, columns=[], schema={}, state=None, idle=True, received=list(schema))
        with blame(step.verb):
            cluster = context.cluster
            state = cluster.fit(step, frame, columns, context) if cluster else step.fit(frame, columns, context)
            inputs = {name: schema[name] for name in step.needed(columns, state)}
            fitted = Fitted(step=step, columns=columns, schema=inputs, state=state, received=list(schema))
            fitted.layout(schema)
        return fitted

    def __repr__(self) -> str:
        return self.step.describe(self.columns)

    def _is_idle(self, columns: list[str]) -> bool:
        return self.columns is not None and not columns


def _check_roles(step: Step[Any], features: list[str], schema: Schema) -> None:
    for name in step.label_columns:
        if name in features:
            raise FeatureError("is this step's target or weight, so it cannot be a feature; leave it out", column=name)
    check_kinds(as_list(getattr(step, "weight", None)), schema, NUMBERS)


def _check_options_by_column(step: Step[Any], columns: list[str]) -> None:
    for option, by_column in step.options_by_column().items():
        for name in by_column.keys() - set(columns):
            raise FeatureError(f"is in `{option}` but not among this step's columns, {quote(columns)}", column=name)
