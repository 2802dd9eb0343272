"""Reading bytes that may be cut short, or may be something else altogether."""

from __future__ import annotations

import io
import os
import re
from typing import IO

_HEAD_BYTES = 64

# What people hand to a loader by mistake, and what to do about it.
_LOOKALIKES = {
    rb"version https://git-lfs": "it is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
    rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]": "it is an HTML or XML page, probably from a failed download. Download it again",
    rb"PK\x03\x04": (
        "it is a zip archive, as PyTorch's torch.save and numpy.savez write. "
        "Open it with the library that wrote it, and convert the arrays with paddle.to_tensor"
    ),
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46": (
        "it is a PyTorch file. Open it with torch.load, and convert the arrays with paddle.to_tensor"
    ),
    rb"\x93NUMPY": "it is a NumPy file. Open it with numpy.load",
    rb"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    rb'.{4}\x00{4}\{"': "it is a safetensors file. Open it with safetensors.numpy.load_file",
    rb'\s*\{\s*"': "it is JSON, such as an exported program or a server's error message",
}


class FormatError(ValueError):
    """The bytes cannot be loaded. The message is a clause that can follow the file's name."""


class Source:
    """A binary stream that gives exactly what is asked for or raises. It never reads past the object in hand."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = _bytes_left(file)
        self._position = 0
        self._head = self._unread = file.read(1)
        if not isinstance(self._head, bytes):
            raise FormatError("it is open in text mode. Open it with 'rb'")
        if not self._head:
            raise FormatError("it is empty, or was already read to its end")
        self.first_byte = self._head[0]

    def read(self, count: int) -> bytes:
        self.expect(count)
        if self._unread and count:
            data, self._unread = self._unread + self._fetch(count - 1), b""
        else:
            data = self._fetch(count)
        self._position += len(data)
        if len(data) < count:
            raise self._cut_short(self._position)
        return data

    def read_into(self, buffer: memoryview) -> None:
        step = 1 << 20
        for start in range(0, len(buffer), step):
            buffer[start : start + step] = self.read(min(step, len(buffer) - start))

    def readline(self) -> bytes:
        line = self._file.readline()
        self._remember(line)
        self._position += len(line)
        if not line.endswith(b"\n"):
            raise self._cut_short(self._position)
        return line

    def expect(self, count: int) -> None:
        """Raise now if `count` more bytes cannot follow, so that a damaged length allocates nothing."""
        if self._size is not None and self._position + count > self._size:
            raise self._cut_short(self._size)

    def lookalike(self) -> str | None:
        """What the stream really holds, if that is a known mistake. Call it only after decoding has ended."""
        self._fetch(max(0, _HEAD_BYTES - len(self._head)))
        return next((advice for start, advice in _LOOKALIKES.items() if re.match(start, self._head, re.DOTALL)), None)

    def _fetch(self, count: int) -> bytes:
        data = self._file.read(count)
        while len(data) < count and (more := self._file.read(count - len(data))):  # a pipe gives what it has
            data += more
        self._remember(data)
        return data

    def _remember(self, data: bytes) -> None:
        if len(self._head) < _HEAD_BYTES:
            self._head += data[:_HEAD_BYTES]

    @staticmethod
    def _cut_short(size: int) -> FormatError:
        return FormatError(f"it is truncated or damaged: it ends after {size:,} bytes, midway. Copy or save it again")


def _bytes_left(file: IO[bytes]) -> int | None:
    # Other streams, such as gzip's, may claim to seek but would have to be read through.
    if not isinstance(file, (io.BufferedReader, io.BufferedRandom, io.BytesIO, io.FileIO)) or not file.seekable():
        return None
    start = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(start)
    return end - start
