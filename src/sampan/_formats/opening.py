"""Opening what a loader was given, so that every loader explains a wrong file in the same words."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, TypeAlias

from sampan._formats.source import FormatError, Kind, Source

Origin: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes]"  # bytes are the contents, not a path

_SUFFIXES = (".pdparams", ".pdopt", ".safetensors", ".pdmodel", ".pdiparams")


@contextmanager
def reading(call: str, origin: Origin, *expected: Kind, error: type[Exception] = ValueError) -> Iterator[Source]:
    """The bytes of `origin`. A FormatError from the block becomes an `error` that names the file and the cause."""
    with blaming(call, origin, error), _opened(origin) as file:
        source = Source(file)
        try:
            yield source
        except FormatError:
            if lookalike := source.lookalike(expected):
                raise FormatError(lookalike) from None
            raise


@contextmanager
def blaming(call: str, origin: Origin, error: type[Exception] = ValueError) -> Iterator[None]:
    """`reading` for a block that needs no bytes."""
    try:
        yield
    except FormatError as fault:
        raise error(f"{call}: {fault.verdict} {label(origin)}: {fault}.") from fault.__cause__
    except RecursionError:
        raise error(f"{call}: cannot load {label(origin)}: its contents are nested too deeply.") from None


def label(origin: Origin) -> str:
    """What a message calls it."""
    if isinstance(origin, str | os.PathLike):
        return os.fsdecode(origin)
    name = getattr(origin, "name", None)
    return name if isinstance(name, str) else f"the {type(origin).__name__}"


def _opened(origin: Origin) -> AbstractContextManager[IO[bytes]]:
    if not isinstance(origin, str | os.PathLike):
        return io.BytesIO(origin) if isinstance(origin, bytes) else nullcontext(origin)
    path = os.fsdecode(origin)
    if os.path.isdir(path):
        found = [os.path.join(path, name) for name in sorted(os.listdir(path))]
        raise FormatError(f"it is a folder, and a file is needed{_suggestion(found)}")
    if not os.path.exists(path):
        raise FormatError(f"it does not exist{_suggestion([path + suffix for suffix in _SUFFIXES])}")
    return open(path, "rb")


def _suggestion(paths: list[str]) -> str:
    found = [path for suffix in _SUFFIXES for path in paths if path.endswith(suffix) and os.path.isfile(path)]
    return f", but there is {found[0]}" if found else ""
