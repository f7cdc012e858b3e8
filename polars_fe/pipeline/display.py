"""Showing a pipeline, as text and in a notebook."""

import textwrap

from polars_fe.pipeline.base import Base
from polars_fe.step.call import Call


class Display(Base):
    def __repr__(self) -> str:
        known = self._fitted or self._frozen
        calls = [Call(each.step, each.columns or None) for each in (known.steps if known else ())]
        calls += self._calls if self._fitted is None else ()
        notes = ["not fitted" if self._fitted is None else "fitted", self._declared.describe()]
        lines = [f"Pipeline ({', '.join(filter(None, notes))})"]
        for index, call in enumerate(calls):
            lines += textwrap.wrap(f"  {index}: {call!r}", 100, subsequent_indent=" " * 7, max_lines=4)
        return "\n".join(lines)
