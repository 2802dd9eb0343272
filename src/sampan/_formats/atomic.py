"""Replacing a file so that a crash, a full disk or an exception leaves either the old one or the new one, whole."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends well. Missing folders are made."""
    with Batch() as batch, batch.open(path) as file:
        yield file


class Batch:
    """Files that change together. None takes its place until all are on the disk, so only a kill can part them."""

    def __init__(self) -> None:
        self._steps: list[tuple[str, str | None, str]] = []  # the user's path, the new file (None: remove), the target

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._commit()
        finally:
            for temporary in filter(None, (step[1] for step in self._steps)):
                with suppress(OSError):
                    os.unlink(temporary)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        """The new contents of `path`. Files take their places in the reverse of the order in which they were opened."""
        with _blaming(path):
            old = os.stat(path) if os.path.exists(path) else None
            # A pipe or device must stay what it is. A folder raises here, as it should.
            in_place = old is not None and not stat.S_ISREG(old.st_mode)
            with open(path, "wb") if in_place else self._beside(path, old) as file:
                yield file

    def remove(self, path: str) -> None:
        """Drop a file that an earlier save may have left, at this point in the order."""
        if os.path.isfile(path):
            self._steps.append((path, None, path))

    @contextmanager
    def _beside(self, path: str, old: os.stat_result | None) -> Iterator[IO[bytes]]:
        target = os.path.realpath(path)
        if old is not None and not os.access(target, os.W_OK):  # a rename would ignore the write protection
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        os.makedirs(os.path.dirname(target), exist_ok=True)
        # The name is hidden and has no suffix of the target's, so a search for the newest checkpoint passes it by.
        temporary = os.path.join(os.path.dirname(target), f".sampan-{os.urandom(8).hex()}.tmp")
        self._steps.append((path, temporary, target))
        mode = 0o666 if old is None else 0o600
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                _copy_permissions(old, temporary)
            _sync(file.fileno())

    def _commit(self) -> None:
        while self._steps:
            path, temporary, target = self._steps[-1]
            with _blaming(path):
                if temporary is None:
                    Path(target).unlink(missing_ok=True)
                else:
                    os.replace(temporary, target)
            self._steps.pop()
            _sync_folder(os.path.dirname(target) or os.curdir)  # each time, so that a power cut keeps the order


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    """The user never chose the temporary name."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from error


def _sync_folder(folder: str) -> None:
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
