"""Paddle's binary tensor: a version, ragged offsets, a version, a protobuf header, and the elements."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sampan._formats.arrays import read_elements, write_elements
from sampan._formats.source import FormatError, Source

FIRST_BYTE = 0

DTYPES: dict[int, np.dtype[Any]] = {
    0: np.dtype("bool"),
    1: np.dtype("int16"),
    2: np.dtype("int32"),
    3: np.dtype("int64"),
    4: np.dtype("float16"),
    5: np.dtype("float32"),
    6: np.dtype("float64"),
    20: np.dtype("uint8"),
    21: np.dtype("int8"),
    22: np.dtype(ml_dtypes.bfloat16),
    23: np.dtype("complex64"),
    24: np.dtype("complex128"),
    32: np.dtype(ml_dtypes.float8_e4m3fn),
    33: np.dtype(ml_dtypes.float8_e5m2),
    36: np.dtype("uint16"),
    37: np.dtype("uint32"),
    38: np.dtype("uint64"),
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

# The header is all varints. Protobuf's key for one is its field number times eight.
_DTYPE_KEY, _EXTENT_KEY = 8, 16


def write(file: IO[bytes], array: NDArray[Any]) -> None:
    """Append one tensor to `file`."""
    file.write(struct.pack("<IQ", 0, 0))
    _write_body(file, array)


def write_rows(file: IO[bytes], rows: Sequence[int], height: int, array: NDArray[Any]) -> None:
    """Append some rows of a table that has `height` of them: Paddle's SelectedRows."""
    file.write(struct.pack(f"<IQ{len(rows) + 1}q", 0, len(rows), *rows, height))
    _write_body(file, array)


def _write_body(file: IO[bytes], array: NDArray[Any]) -> None:
    numbers = [_DTYPE_KEY, CODES[array.dtype]]
    for extent in array.shape:
        numbers += [_EXTENT_KEY, extent]
    header = b"".join(map(_varint, numbers))
    file.write(struct.pack("<Ii", 0, len(header)) + header)
    write_elements(file, array)


def read(source: Source) -> NDArray[Any]:
    """Read one tensor, and stop at its end."""
    for _ in range(_read_count(source)):
        source.read(int.from_bytes(source.read(8), "little"))
    return _read_body(source)


def read_rows(source: Source) -> tuple[list[int], int, NDArray[Any]]:
    """Undo `write_rows`."""
    *rows, height = np.frombuffer(source.read(8 * (_read_count(source) + 1)), "<i8").tolist()
    return rows, height, _read_body(source)


def _read_count(source: Source) -> int:
    version, count = struct.unpack("<IQ", source.read(12))
    if version != 0:
        raise FormatError("it is damaged, or does not hold binary tensors")
    source.expect(8 * count)
    return int(count)


def _read_body(source: Source) -> NDArray[Any]:
    version, header_size = struct.unpack("<II", source.read(8))
    if version != 0 or header_size > 1024:
        raise FormatError("it is damaged: it starts like a binary tensor, but has no tensor's header")
    dtype, shape = _parse_header(source.read(header_size))
    return read_elements(source, dtype, shape)


def _parse_header(header: bytes) -> tuple[np.dtype[Any], list[int]]:
    code, shape = None, []
    numbers = _varints(header)
    for key, value in zip(numbers, numbers):
        if key == _DTYPE_KEY:
            code = value
        elif key == _EXTENT_KEY:
            shape.append(value)
        else:
            raise FormatError("it is damaged: the tensor's header has an unknown field")
    if code not in DTYPES:
        raise FormatError(f"it is damaged: the tensor's header has the unknown element type {code}")
    return DTYPES[code], shape


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0
