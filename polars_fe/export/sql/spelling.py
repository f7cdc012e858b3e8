"""`plain_spelling` in SQL, which has no portable way to normalize text or to fold its case beyond ASCII.

So a query replaces just the characters that could become part of one of its levels: other cases, full-width forms,
decomposed accents and unusual spaces.
"""

import unicodedata
from collections.abc import Collection

from polars_fe.export.sql.query import Query
from polars_fe.export.sql.terms import Term, call

_SPACES = "\t\n\r\u00a0\u2009\u202f\u3000"
_FULL_WIDTH = 0xFEE0
_NESTED_CALLS = 12
"""SQLite's parser has a short stack."""


def plain_spelling(text: Term, spellings: Collection[str], query: Query) -> Term:
    """Right wherever the result is one of the plain `spellings`."""
    single, longer = _replacements({character for spelling in spellings for character in spelling})
    text, literal = call("UPPER", text), query.dialect.literal
    if query.dialect.name == "sqlite":  # It has no TRANSLATE.
        longer = single | longer
    else:
        text = call("TRANSLATE", text, literal("".join(single)), literal("".join(single.values())))
    for count, (old, new) in enumerate(longer.items(), 1):
        text = call("REPLACE", text if count % _NESTED_CALLS else query.bind(text), literal(old), literal(new))
    return call("TRIM", text)


def _replacements(alphabet: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Those of one character by another, and the rest."""
    parts = {part for character in alphabet for part in unicodedata.normalize("NFD", character)}
    single, longer = dict.fromkeys(_SPACES, " "), {"\ufeff": "", "\u200b": ""}
    for character in sorted(alphabet | parts):
        forms = [character.lower(), "ς" if character == "Σ" else character]
        if "!" <= character <= "~":
            forms += [chr(ord(each) + _FULL_WIDTH) for each in (character, character.lower())]
        single |= {form: character for form in forms if len(form) == 1 and not form.isascii() and form != character}
        if len(decomposed := unicodedata.normalize("NFD", character)) > 1:
            longer[decomposed] = character
    if "S" in alphabet:
        longer |= dict.fromkeys("ßẞ", "SS")
    # The longest first, so that a letter with two accents is not taken for one with one.
    return single, dict(sorted(longer.items(), key=lambda pair: -len(pair[0])))
