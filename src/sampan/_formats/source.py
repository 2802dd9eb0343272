"""Reading bytes that may be cut short, or may be something else altogether."""

from __future__ import annotations

import enum
import io
import os
import re
from collections.abc import Collection, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_HEAD_BYTES = 64
_PIECE_BYTES = 1 << 20


class Kind(enum.Enum):
    """How each of Paddle's files begins, and what to say when it is given in place of another. The first match wins."""

    SAFETENSORS = (
        rb'.{4}\x00{4}\{\s*["}]',
        "it is a safetensors file. Open it with paddle.load and safetensors=True",
    )
    PICKLE = rb"\x80[\x02-\x05]", "it is a pickle, as paddle.save writes. Open it with paddle.load"
    TENSORS = rb"\x00{4}.\x00{7}(?!\x00*\Z)", "it holds binary tensors, as a .pdiparams file does"
    PIR = rb'\s*\{\s*"(base_code|program)"', "it is an exported program, without its weights"
    PROTOBUF = rb"\n[\x80-\xff]{0,4}.\x08\x00\x10", "it is an exported program, without its weights"


# What people hand to a loader by mistake, and what to do about it.
_FOREIGN = {
    rb"version https://git-lfs": "it is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
    rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z][ -~]{3}": (
        "it is an HTML or XML page, probably from a failed download. Download it again"
    ),
    rb"PK\x03\x04": (
        "it is a zip archive, as PyTorch's torch.save and numpy.savez write. "
        "Open it with the library that wrote it, and convert the arrays with paddle.to_tensor"
    ),
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46": (
        "it is a PyTorch file. Open it with torch.load, and convert the arrays with paddle.to_tensor"
    ),
    rb"\x93NUMPY": "it is a NumPy file. Open it with numpy.load",
    rb"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    rb"\x08[\x03-\x0f][\x12\x3a]": "it is an ONNX model. Run it with ONNX Runtime",
    rb"\x00{64}": "it begins with zeros, as a file does whose writing was cut off. Copy or save it again",
    rb'\s*\{\s*"(?!base_code"|program")[^"]*"': "it is JSON, such as a server's error message, but no program",
}


class FormatError(ValueError):
    """The bytes cannot be loaded. The message is a clause that can follow the file's name."""

    verdict = "cannot load"


class Source:
    """A binary stream that gives exactly what is asked for or raises. It never reads past the object in hand."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = _bytes_left(file)
        self._position, self._fetched = 0, 1
        self._head = self._unread = file.read(1)
        if not isinstance(self._head, bytes):
            raise FormatError("it is open in text mode. Open it with 'rb'")
        if not self._head:
            raise FormatError("it is empty, or was already read to its end")
        self.first_byte = self._head[0]
        if self._size is not None:
            self._head += file.read(_HEAD_BYTES - 1)
            file.seek(1 - len(self._head), os.SEEK_CUR)

    @property
    def kind(self) -> Kind | None:
        """What the first bytes suggest. A stream that cannot seek shows only those that were read."""
        return next((kind for kind in Kind if re.match(kind.value[0], self._head, re.DOTALL)), None)

    @property
    def position(self) -> int:
        return self._position

    @property
    def left(self) -> int | None:
        """How many bytes are unread, if that is known."""
        return None if self._size is None else self._size - self._position

    def rewind(self) -> None:
        """Go back to the first byte of a stream whose size is known."""
        self._file.seek(-self._fetched, os.SEEK_CUR)
        self._position, self._fetched, self._unread = 0, 0, b""

    def rest(self) -> bytes:
        pieces, self._unread = [self._unread], b""
        while piece := self._fetch(_PIECE_BYTES if self.left is None else self.left + 1):
            pieces.append(piece)
        data = b"".join(pieces)
        self._position += len(data)
        return data

    def at_end(self) -> bool:
        """Of a stream that cannot seek, this takes one byte, which only this object gives back."""
        if self._size is None:
            self._unread = self._unread or self._fetch(1)
            return not self._unread
        return not self.left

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

    def read_array(self, dtype: np.dtype[Any], shape: Sequence[int], count: int) -> NDArray[Any]:
        """`count` elements, read straight into their final memory."""
        self.expect(size := count * dtype.itemsize)
        memory = np.empty(min(size, _PIECE_BYTES) if self._size is None else size, np.uint8)
        for start in range(0, size, _PIECE_BYTES):
            piece = self.read(min(_PIECE_BYTES, size - start))
            if start == len(memory):  # no size was there to check, so memory follows what has arrived
                memory.resize(min(size, start + max(_PIECE_BYTES, start >> 23 << 20)), refcheck=False)
            memory.data[start : start + len(piece)] = piece
        return memory.view(dtype).reshape(shape)

    def readline(self) -> bytes:
        line = self._file.readline()
        self._remember(line)
        line, self._unread = self._unread + line, b""
        self._position += len(line)
        if not line.endswith(b"\n"):
            raise self._cut_short(self._position)
        return line

    def expect(self, count: int) -> None:
        """Raise now if `count` more bytes cannot follow, so that a damaged length allocates nothing."""
        if self._size is not None and self._position + count > self._size:
            raise self._cut_short(self._size)

    def lookalike(self, expected: Collection[Kind] = ()) -> str | None:
        """What the stream really holds, if that is a known mistake. Call it only after decoding has ended."""
        if self._size is None:
            self._fetch(max(0, _HEAD_BYTES - len(self._head)))
        kind = self.kind
        if kind is not Kind.SAFETENSORS:  # which begins with a length, and so with anything
            for start, advice in _FOREIGN.items():
                if re.match(start, self._head, re.DOTALL):
                    return advice
        return None if kind is None or kind in expected else kind.value[1]

    def _fetch(self, count: int) -> bytes:
        if self._size is None and count > _PIECE_BYTES:
            # The count may be damaged, and only the stream's end can show it. This buffer grows in place.
            gathered = io.BytesIO()
            while (missing := count - gathered.tell()) and gathered.write(self._fetch(min(missing, _PIECE_BYTES))):
                pass
            return gathered.getvalue()
        data = self._file.read(count)
        while len(data) < count and (more := self._file.read(count - len(data))):  # a pipe gives what it has
            data += more
        self._remember(data)
        return data

    def _remember(self, data: bytes) -> None:
        self._fetched += len(data)
        if self._size is None and len(self._head) < _HEAD_BYTES:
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
