"""Pieces of SQL text, which know the working columns that they read."""

from collections.abc import Iterable
from typing import NamedTuple

BREAK = "\0"
"""Stands for a line break until the query is whole, so that indenting leaves a user's text alone."""


class Term(NamedTuple):
    text: str
    reads: frozenset[str] = frozenset()
    is_closed: bool = True
    """Whether it needs no brackets beside an operator."""


def infix(template: str, *operands: Term) -> Term:
    """With brackets, so that the engine keeps this order of arithmetic."""
    texts = (each.text if each.is_closed else f"({each.text})" for each in operands)
    return Term(template.format(*texts), reads_of(operands), is_closed=False)


def closed(template: str, *operands: Term) -> Term:
    """For a template that sets its operands apart itself."""
    return Term(template.format(*(each.text for each in operands)), reads_of(operands))


def call(function: str, *arguments: Term) -> Term:
    return closed(f"{function}({{}})", listed(arguments))


def listed(terms: Iterable[Term]) -> Term:
    terms = list(terms)
    return Term(", ".join(each.text for each in terms), reads_of(terms))


def case(branches: Iterable[tuple[Term, Term]], otherwise: Term | None = None) -> Term:
    """A line for each branch, if there are several."""
    lines = [closed("WHEN {} THEN {}", *branch) for branch in branches]
    if not lines:
        return otherwise or Term("NULL")
    gap, end = (f"{BREAK}  ", BREAK) if len(lines) > 1 else (" ", " ")
    lines += [] if otherwise is None else [closed("ELSE {}", otherwise)]
    body = "".join(gap + (indented(line.text) if end == BREAK else line.text) for line in lines)
    return Term(f"CASE{body}{end}END", reads_of(lines))


def indented(text: str) -> str:
    return text.replace(BREAK, f"{BREAK}  ")


def reads_of(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset().union(*(each.reads for each in terms))
