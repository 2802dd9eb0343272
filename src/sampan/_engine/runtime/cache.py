"""Object code on disk. A damaged, full or read-only cache only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
from pathlib import Path

from sampan._engine.core import settings

MAX_BYTES = 256 << 20
_BLOCK = 4096  # what a file takes on disk at least; most entries are smaller
_DRAFT_SECONDS = 3600
_DIGEST_BYTES = 32
_STORES_BETWEEN_TRIMS = 256
_stores = 0


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def entries() -> list[Path]:
    folder = settings.cache_folder()
    return [] if folder is None else list(folder.glob("kernel-*"))


def fetch(key: str) -> bytes | None:
    """LLVM crashes on a damaged object, so only one that matches its checksum is returned."""
    if (folder := settings.cache_folder()) is None:
        return None
    try:
        with open(folder / f"kernel-{key}", "rb") as file:
            status = os.fstat(file.fileno())
            if sys.platform != "win32" and (status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022):
                return None  # code that another user could have written must not run
            stored = file.read()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if stored[:_DIGEST_BYTES] == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    global _stores
    if (folder := settings.cache_folder()) is None:
        return
    draft = folder / f"kernel-{key}.{os.urandom(6).hex()}.tmp"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            file.write(_digest(key, code) + code)
        os.replace(draft, folder / f"kernel-{key}")
        if _stores % _STORES_BETWEEN_TRIMS == 0:
            _trim()
        _stores += 1
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _trim() -> None:
    """Deletes the oldest entries beyond the limit, and the drafts of writers that were killed."""
    found = []
    for path in entries():
        with contextlib.suppress(OSError):  # other processes rename and delete entries meanwhile
            found.append((path.stat(), path))
    total, stale = 0, time.time() - _DRAFT_SECONDS
    for status, path in sorted(found, key=lambda entry: -entry[0].st_mtime):
        total += -(-status.st_size // _BLOCK) * _BLOCK
        if total > MAX_BYTES or (path.suffix == ".tmp" and status.st_mtime < stale):
            with contextlib.suppress(OSError):
                path.unlink()
