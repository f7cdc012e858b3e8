"""The saved file: strict JSON with a format version and a checksum."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.engine.labels import CutOff, Link
from polars_fe.errors import FeatureError, error_context
from polars_fe.protocol.options import NotSaved
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted, Step, changed
from polars_fe.segments.state import Segments
from polars_fe.steps.binning.bins import BinsByColumn
from polars_fe.storage.codec import decode, encode
from polars_fe.storage.migrations import from_format_1, upgrade_format_2

FORMAT_VERSION = 3
_OPENING = 2**16
_CONTENT = ("declared", "columns", "steps", "dtypes", "baselines", "around")
"""Early files of format 2 have only the first three."""


def save(chain: Chain, path: str | os.PathLike[str]) -> None:
    write_atomically(path, file_bytes(chain))


def file_bytes(chain: Chain) -> bytes:
    steps = []
    for fitted in chain.steps:
        with error_context(fitted.step.verb):
            steps.append(encode(_as_saved(fitted)))
    cut_off = [list(map(_encoded, links)) for links in (chain.cut_off if chain.needs_cut_off else CutOff())]
    known = [encode(dict(chain.dtypes)), encode(dict(chain.baselines)), cut_off]
    content = dict(zip(_CONTENT, [encode(chain.declared), list(chain.columns), steps, *known], strict=True))
    document = {"format": "polars_fe", "format_version": FORMAT_VERSION, "sha256": _checksum(content), **content}
    return json.dumps(document, allow_nan=False, ensure_ascii=False).encode()


def _as_saved(fitted: Fitted[Any]) -> Fitted[Any]:
    state = fitted.state
    if isinstance(state, Segments):
        state = replace(state, segments=[replace(each, steps=[*map(_as_saved, each.steps)]) for each in state.segments])
    return replace(fitted, step=_without_objects(fitted.step), schema=_saved_schema(fitted), state=state)


def saved_checksum(chain: Chain) -> str | None:
    """The SHA-256 of the file that `save` writes, if the pipeline can be saved."""
    try:
        return hashlib.sha256(file_bytes(chain)).hexdigest()
    except FeatureError:
        return None


def _without_objects(step: Step[Any]) -> Step[Any]:
    """The step as it is saved. An expression stays, so that saving refuses it."""
    left_out = {}
    for name in step.object_options:
        value = getattr(step, name)
        if not isinstance(value, str | int | float | pl.Expr | NotSaved | None):
            left_out[name] = NotSaved(name=getattr(value, "__name__", type(value).__name__))
    return changed(step, **left_out)


def _saved_schema(fitted: Fitted[Any]) -> dict[str, pl.DataType]:
    """The step's schema, without the levels of a binner's Enums: bins name those they need, and the rest are rare."""
    if not isinstance(fitted.state, BinsByColumn | Segments):
        return fitted.schema
    return {name: pl.Enum([]) if isinstance(dtype, pl.Enum) else dtype for name, dtype in fitted.schema.items()}


def load(path: str | os.PathLike[str]) -> Chain:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(_OPENING)
        # Any other file is refused unread, however large. The name comes first, even once the keys are sorted.
        ours = b'"polars_fe"' in content.replace(b"\0", b"")
        content += file.read() if ours else b""
    try:
        if not ours:
            raise ValueError("it does not begin as one")
        document = json.loads(content)
        if document["format_version"] > FORMAT_VERSION:
            problem = f"has format version {document['format_version']}, but this release reads up to {FORMAT_VERSION}"
            raise FeatureError(f"{os.fspath(path)!r} {problem}; upgrade polars_fe")
        chain = _read(document)
        if not all(isinstance(step, Fitted) for step in chain.steps):
            raise TypeError("it holds something other than steps")
    except FeatureError:
        raise
    except Exception as error:
        problem = f"is damaged or not a saved pipeline ({type(error).__name__}: {error})"
        raise FeatureError(f"{os.fspath(path)!r} {problem}; restore it or save the pipeline again") from error
    return chain


def _read(document: dict[str, Any]) -> Chain:
    version = document["format_version"]
    content: Any = document["steps"] if version == 1 else {key: document[key] for key in _CONTENT if key in document}
    if version < 1 or document["sha256"] != _checksum(content):
        raise ValueError("it was changed after it was saved")
    if version == 1:
        return from_format_1(content)
    parts = decode(content, upgrade_format_2 if version == 2 else None)
    cut_off = CutOff(*(tuple(map(_decoded, links)) for links in parts.pop("around", ())))
    return Chain(**parts, cut_off=cut_off)


def _encoded(link: Link) -> Any:
    """A step that was cut off: its options and its columns, but nothing that it learned."""
    outputs = [output._replace(dtype=pl.Null())._asdict() for output in link.outputs]
    with error_context(link.step.verb):
        return encode(link._replace(step=_without_objects(link.step))._asdict() | {"outputs": outputs})


def _decoded(parts: dict[str, Any]) -> Link:
    outputs = [Output(**each) for each in parts.pop("outputs")]
    return Link(**parts, outputs=outputs)


def _checksum(content: object) -> str:
    """A hash of the content rather than the bytes, so that line endings and indentation may change."""
    return hashlib.sha256(json.dumps(content, allow_nan=False).encode()).hexdigest()


def write_atomically(destination: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(destination) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Give a new file to write, which takes the place of `path` only when the `with` block ends without an error.

    So an old file is replaced whole or not at all, whereas a `sink_parquet(path)` that fails has already destroyed it.
    A process that is killed leaves the old file, and a hidden `.tmp` file beside it.

    >>> with fe.replacing("scores.parquet") as file:
    ...     pl.LazyFrame({"score": [600]}).sink_parquet(file)
    """
    destination = Path(path).expanduser().resolve()
    draft = destination.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        if error.errno is None or error.filename not in (None, os.fspath(draft)):  # It is about another file.
            raise
        raise OSError(error.errno, error.strerror, os.fspath(destination)) from error
    finally:
        draft.unlink(missing_ok=True)
