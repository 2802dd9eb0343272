"""Fetching one file over HTTP. It appears under its name only when it is whole and its checksum is right."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import re
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

TIMEOUT = 60.0  # seconds of silence from the server
PAUSE = 1.0  # seconds before a second attempt; each later one waits twice as long
_CHUNK = 1 << 18
_WORTH_RETRYING = (408, 416, 429)  # and every status from 500 up


def md5_of(path: str | os.PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def is_sound(path: str | os.PathLike[str], md5sum: str | None) -> bool:
    return os.path.isfile(path) and (md5sum is None or md5_of(path) == md5sum.lower())


def fetch(url: str, path: str, md5sum: str | None, attempts: int) -> str:
    """Returns `path`, once it holds the file. An attempt that gets further than any before it is not counted."""
    if is_sound(path, md5sum):
        return path
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _locked(target.with_name(f".{target.name}.lock")):
        if is_sound(path, md5sum):  # another process was quicker
            return path
        part, note = (target.with_name(f".{target.name}.{suffix}") for suffix in ("part", "source"))
        failures, furthest = 0, _size(part)
        while True:
            try:
                _receive(url, part, note, target.name, checked=md5sum is not None)
                note.unlink()
                if md5sum is None or (found := md5_of(part)) == md5sum.lower():
                    os.replace(part, target)
                    return path
                part.unlink()
                problem = f"its MD5 is {found}, not {md5sum}"
            except urllib.error.HTTPError as error:
                problem = f"the server answered {error.code} {error.reason}"
                error.close()
                if error.code == 416:  # what we hold is no beginning of this file
                    part.unlink(missing_ok=True)
                elif error.code < 500 and error.code not in _WORTH_RETRYING:
                    failures = attempts
            except _Interrupted as error:
                problem = str(error)
            failures += _size(part) <= furthest
            furthest = max(furthest, _size(part))
            if failures >= attempts:
                raise RuntimeError(
                    f"download: {url} could not be fetched: {problem}. Try again, or put the file at {path} yourself."
                )
            time.sleep(PAUSE * 2 ** (failures - 1) if failures else 0)


class _Interrupted(Exception):
    """The network failed. An error of the local disk is not one of these, and is not retried."""


@contextlib.contextmanager
def _network() -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError:
        raise
    except (OSError, http.client.HTTPException) as error:
        raise _Interrupted(str(getattr(error, "reason", error)) or type(error).__name__) from error


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _receive(url: str, part: Path, note: Path, label: str, checked: bool) -> None:
    """Completes `part`. It is continued only if a checksum or the server can tell that the file is still the same."""
    from tqdm import tqdm

    source = hashlib.sha256(url.encode()).hexdigest()  # an address may hold a token
    noted, _, version = (note.read_text("latin1") if note.exists() else "").partition(" ")
    have = _size(part) if noted == source and (version or checked) else 0
    headers = {"User-Agent": "sampan"}
    if have:
        headers |= {"Range": f"bytes={have}-"} | ({"If-Range": version} if version else {})
    request = urllib.request.Request(urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers=headers)
    with _network():
        response = urllib.request.build_opener().open(request, timeout=TIMEOUT)
    with response:
        total = None if response.length is None else response.length + have * (response.status == 206)
        if response.status != 206:
            have = 0
        elif span := re.fullmatch(rf"bytes {have}-\d+/(\d+|\*)", response.headers.get("Content-Range", "")):
            total = total if span[1] == "*" else int(span[1])
        else:
            part.unlink(missing_ok=True)
            raise _Interrupted("the server sent another part of it than was asked for")
        bar = tqdm(desc=label, total=total, initial=have, unit="B", unit_scale=True, file=sys.stderr, mininterval=0.5)
        with bar, open(part, "ab" if have else "wb") as file:
            if not have:
                tag = response.headers.get("ETag", "W/")
                version = response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag
                note.write_text(f"{source} {version}", "latin1")
            while True:
                with _network():
                    chunk = response.read1(_CHUNK)
                if not chunk:
                    break
                bar.update(file.write(chunk))
            file.flush()
            with contextlib.suppress(OSError):  # some network mounts have no fsync
                os.fsync(file.fileno())
    if total is not None and _size(part) < total:
        raise _Interrupted(f"the connection closed after {_size(part)} of {total} bytes")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system frees the lock of a process that dies, so none is ever stale."""
    while True:
        with open(path, "ab") as file:
            _wait_for_lock(file.fileno())
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # the last holder removed this file as we waited on it
                continue
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    path.unlink()
            return


def _wait_for_lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        while True:
            with contextlib.suppress(OSError):  # it gives up every ten seconds
                msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
                break
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)
