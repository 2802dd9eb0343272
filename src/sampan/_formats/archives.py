"""Unpacking tar and zip archives. Only plain files and folders are made, and only inside the chosen folder."""

from __future__ import annotations

import contextlib
import functools
import gzip
import os
import shutil
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple


class Member(NamedTuple):
    parts: tuple[str, ...]
    size: int = 0
    executable: bool = False
    open: Callable[[], IO[bytes] | None] | None = None  # None for a folder


def is_archive(path: str) -> bool:
    return _is_tar(path) or zipfile.is_zipfile(path)


def _is_tar(path: str) -> bool:
    """A file that merely begins with zeros reads as an empty archive."""
    try:
        with tarfile.open(path) as tar:
            return tar.next() is not None
    except (tarfile.TarError, EOFError):
        return False


def _parts(path: str, name: str) -> tuple[str, ...]:
    spelt = PureWindowsPath(name)  # which knows both kinds of slash, and drives
    if spelt.anchor or ".." in spelt.parts:
        raise ValueError(f"{path} is not unpacked: its member {name!r} would lie outside its folder.")
    return spelt.parts


@contextlib.contextmanager
def members(path: str) -> Iterator[list[Member]]:
    """Every name is checked before any member is given."""
    try:
        with _listed(path) as found:
            yield found
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged: {error}. Remove it and fetch it again.") from error


@contextlib.contextmanager
def _listed(path: str) -> Iterator[list[Member]]:
    if _is_tar(path):
        with tarfile.open(path) as tar:
            found = []
            for entry in tar:
                parts, read = _parts(path, entry.name), functools.partial(tar.extractfile, entry)
                if entry.isfile() or entry.isdir():
                    found.append(Member(parts, entry.size, bool(entry.mode & 0o100), read if entry.isfile() else None))
                else:
                    warnings.warn(f"{path}: {entry.name!r} is a link or a device, and is not unpacked.", stacklevel=2)
            yield [member for member in found if member.parts]
    else:
        with zipfile.ZipFile(path) as archive:
            found = []
            for info in archive.infolist():
                opener = None if info.is_dir() else functools.partial(archive.open, info)
                found.append(Member(_parts(path, info.filename), info.file_size, False, opener))
            yield [member for member in found if member.parts]


def unpack(path: str, chosen: list[Member], folder: str) -> None:
    """Each file appears whole, so several processes may do this at once.

    Files take the archive's time, by which a later call knows those that it need not write again.
    """
    root, stamp = Path(folder).resolve(), os.stat(path).st_mtime_ns
    targets = [root.joinpath(*member.parts) for member in chosen]
    for parent in {target.parent for target in targets}:
        if not parent.resolve().is_relative_to(root):
            raise ValueError(f"{path} is not unpacked: {parent} is a link to a place outside its folder.")
    for member, target in zip(chosen, targets):
        (target.parent if member.open else target).mkdir(parents=True, exist_ok=True)
        old = target.lstat() if os.path.lexists(target) else None
        if member.open is None or (old and (old.st_size, old.st_mtime_ns) == (member.size, stamp)):
            continue
        temporary, mode = target.with_name(f".sampan-{os.urandom(8).hex()}.tmp"), 0o777 if member.executable else 0o666
        try:
            source = member.open()
            assert source is not None
            with source, open(temporary, "xb", opener=functools.partial(os.open, mode=mode)) as file:
                shutil.copyfileobj(source, file)
            os.utime(temporary, ns=(stamp, stamp))
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
