"""Why a column is absent, where the frame's names show that its file was read in the wrong way."""

import re
from collections.abc import Collection
from typing import NamedTuple

from polars_fe.errors import quote

_MARKS = re.compile("^(\ufeff|ï»¿)")
"""A byte order mark, read as UTF-8 or as Latin-1."""
_NUMBERED = re.compile(r"column_\d+")
_UNNAMED = re.compile(r"\s*|_duplicated_\d+|Unnamed: \d+|__UNNAMED__\d+")
"""What polars, pandas and the readers of workbooks call an empty cell of the header."""
_VALUE = re.compile(r"\s*[-+$€£]?\d[-\d.,:/ ]*%?(_duplicated_\d+)?")


class Misreading(NamedTuple):
    cause: str
    """The same for all the columns that one remedy brings back."""
    sign: str
    """What shows it, up to the mark that leads to a remedy."""
    remedy: str
    command_remedy: str
    """For a user of `polars-fe`."""


ENCODING_FLAG = "Give the file's own --encoding, such as cp1252, gbk or utf-16"
_ENCODING = "as if it was read in the wrong encoding", "Give the reader the file's own `encoding`", ENCODING_FLAG
_RENAME = "change the name in the file"


class Header:
    """The names that a frame has."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._by_spelling = {_plain(name): name for name in names}
        self._has_nul = any("\0" in name for name in names)
        self.doubt = _doubt(list(names))
        """Why these may be no header at all."""
        self._joined: dict[str, Misreading] = {}
        for separator in ";,\t|" + " " * (len(names) == 1):
            for name in names:
                # Two words are more likely one name.
                if len(parts := name.split(separator)) > max(len(names), 2 if separator == " " else 1):
                    problem = f"the file was read with the wrong separator, as one column is named {quote([name])}"
                    flag = f'Give --separator "{repr(separator)[1:-1]}"'
                    found = Misreading("separator", f"{problem}.", f"Read it with separator={separator!r}", flag)
                    self._joined = dict.fromkeys(map(_plain, parts), found) | self._joined

    def misreading_of(self, name: str) -> Misreading | None:
        """Where the header holds this name, in another form."""
        if (given := self._by_spelling.get(_plain(name))) is not None:
            cause, *remedies = _difference(given, name)
            return Misreading(cause, f"did you mean {given!r}? {cause}:", *remedies)
        if self._has_nul or name.encode(errors="replace").decode("cp1252", "replace") in self._names:
            return _shown(self._names, *_ENCODING)
        return self._joined.get(_plain(name))


def _doubt(names: list[str]) -> Misreading | None:
    if any("\ufffd" in name for name in names):
        return _shown(names, *_ENCODING)
    if names and all(map(_NUMBERED.fullmatch, names)):
        remedy = "Read it with has_header=True, or give `new_columns`"
        return _shown(names, "as if it was read without a header", remedy, "If the names come next, give --skip-rows 1")
    if 3 * sum(bool(_VALUE.fullmatch(name)) for name in names) > len(names):
        remedy = "If the file has no header, read it with has_header=False and `new_columns`"
        return _shown(names, "which look like values", remedy, "Add a header, or give a --skip-rows that ends above it")
    if _is_title(names):
        start = "If the file has lines above its header, give"
        return _shown(names, "which look like a title", f"{start} `skip_lines`", f"{start} their number as --skip-rows")
    return None


def _shown(names: Collection[str], cause: str, remedy: str, command_remedy: str) -> Misreading:
    return Misreading(cause, f"its columns are {quote(names, 10)}, {cause}.", remedy, command_remedy)


def _plain(name: str) -> str:
    return _MARKS.sub("", name).strip().strip("\"'").casefold()


def _difference(given: str, wanted: str) -> tuple[str, str, str]:
    """The cause and its two remedies."""
    if _MARKS.match(given):
        remedy = "read the file as UTF-8; Python's `open` needs 'utf-8-sig'"
        return "The name starts with a byte order mark", remedy, "leave --encoding out"
    if given.strip() == wanted:
        return "The name has spaces around it", "remove them, as with `.rename(str.strip)`", _RENAME
    for change in (str.lower, str.upper):
        if change(given) == wanted:
            return "The name is in another case", f"change it, as with `.rename(str.{change.__name__})`", _RENAME
    return "Names must match in case, spaces and quotes", "rename it", _RENAME


def _is_title(names: list[str]) -> bool:
    """One phrase, or a line whose cells after the first are mostly empty."""
    if len(names) == 1:
        return bool(re.match(r"\W|sep=|\S+ +\S", names[0]))
    return 2 * sum(bool(_UNNAMED.fullmatch(name)) for name in names[1:]) >= max(len(names), 1)
