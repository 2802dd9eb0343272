"""Replacing a file so that a crash, a full disk or an exception leaves either the old one or the new one, whole."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends well. Missing folders are made."""
    try:
        old = os.stat(path) if os.path.exists(path) else None
        # A pipe or device must stay what it is. A folder raises here, as it should.
        in_place = old is not None and not stat.S_ISREG(old.st_mode)
        with open(path, "wb") if in_place else _beside(os.path.realpath(path), old) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from error  # the user never chose the temporary name


@contextmanager
def _beside(target: str, old: os.stat_result | None) -> Iterator[IO[bytes]]:
    if old is not None and not os.access(target, os.W_OK):  # a rename would ignore the write protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    # The name is hidden and has no suffix of the target's, so a search for the newest checkpoint passes it by.
    temporary = os.path.join(folder, f".sampan-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                _copy_permissions(old, temporary)
            _sync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    with suppress(OSError):  # not every system can open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_permissions(old: os.stat_result, path: str) -> None:
    """As far as this user and this file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        os.chmod(path, stat.S_IMODE(old.st_mode))


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some network mounts have no fsync
            raise
