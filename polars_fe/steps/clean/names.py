"""Column names that every library accepts."""

import re
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.summaries.base import Found

_WORDS = {"<=": "_le_", ">=": "_ge_", "<": "_lt_", ">": "_gt_", "+": "_plus_", "%": "_pct_"}

Renaming = dict[str, str]


class CleanNames(Step[Renaming], accepts=SCALARS, reads_values=False):
    """Rename columns so that LightGBM and XGBoost accept them: `income_[52000, 82000)` becomes `income_52000_82000`.

    Letters, digits and underscores stay, in any script. Comparisons, plus, minus and percent signs become words, and
    other signs an underscore. A name that is taken gets a number. The table has each `column` and its new `name`.

    >>> pl.DataFrame({"age <= 30": [1], "income [k]": [2]}).fe.clean_names(cs.all()).columns
    ['age_le_30', 'income_k']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Renaming:
        return plain_names(columns, schema)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def outputs(self, schema: Schema, columns: Sequence[str], state: Renaming | None) -> list[Output]:
        return [Output(name, schema[old], replaces=old, source=old) for old, name in (state or {}).items()]

    def needed(self, columns: Sequence[str], state: Renaming) -> list[str]:
        return list(state)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Renaming]) -> Mapping[str, Op]:
        return {name: inputs[old] for old, name in fitted.state.items()}

    def learned_table(self, fitted: Fitted[Renaming]) -> pl.DataFrame:
        return pl.DataFrame(
            [(old, fitted.state.get(old, old)) for old in fitted.columns],
            {"column": pl.String, "name": pl.String},
            orient="row",
        )


def plain_names(columns: Sequence[str], others: Collection[str]) -> Renaming:
    """For those that need a new one."""
    taken, renaming = set(others), {}
    for column in sorted(name for name in columns if not re.fullmatch(r"\w+", name)):
        name = stem = _cleaned(column)
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        renaming[column] = name
    return renaming


def _cleaned(name: str) -> str:
    name = re.sub(r"(?<![^\W_])-(?=[0-9]|inf)", "_minus_", name)
    for sign, word in _WORDS.items():
        name = name.replace(sign, word)
    return re.sub(r"[\W_]+", "_", name).strip("_") or "column"
