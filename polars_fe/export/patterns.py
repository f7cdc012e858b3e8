"""The spellings of levels as regular expressions, in the syntax of RE2."""

import unicodedata
from collections.abc import Iterable

_SPACES = r"[\t-\r\x{85}\p{Z}\x{200b}\x{feff}]*"
_FULL_WIDTH = 0xFEE0


def any_spelling(levels: Iterable[tuple[str, str]]) -> str:
    """Matches these levels, each after its plain spelling, despite case, outer spaces, width and decomposed accents."""
    patterns = []
    for plain, level in levels:
        patterns.append("".join(map(_character, plain)))
        if "SS" in plain and "ß" in level.lower():  # RE2 changes the case of one letter only into one letter.
            patterns.append("".join(map(_character, level.strip())))
    return f"(?i){_SPACES}(?:{'|'.join(patterns)}){_SPACES}"


def _character(character: str) -> str:
    own = _escaped(character)
    if character == "|":  # `derive_cross` joins levels with it.
        return f"{_SPACES}{own}{_SPACES}"
    if character == " ":
        return r"[ \x{a0}\x{3000}]"
    if "!" <= character <= "~":
        return f"[{own}{chr(ord(character) + _FULL_WIDTH)}]"
    parts = unicodedata.normalize("NFD", character)
    return own if parts == character else f"(?:{own}|{_escaped(parts)})"


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)
