"""An array's elements as bytes, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan._formats.source import FormatError, Source

_WRITE_BYTES = 1 << 26  # some systems refuse or shorten a single write of 2 GiB


def write_elements(file: IO[bytes], array: NDArray[Any]) -> None:
    """Write the elements in C order, straight from the array's memory if it is laid out that way."""
    if not array.flags.c_contiguous and array.nbytes > _WRITE_BYTES:  # so that only a part is copied at a time
        rows = _WRITE_BYTES // (array.nbytes // len(array))
        for start in range(0, len(array), rows or 1):
            write_elements(file, array[start : start + rows] if rows else array[start])
        return
    data = bytes_of(np.ascontiguousarray(array))
    for start in range(0, len(data), _WRITE_BYTES):
        file.write(data[start : start + _WRITE_BYTES])


def read_elements(source: Source, dtype: np.dtype[Any], shape: Sequence[Any]) -> NDArray[Any]:
    """An array of a shape that the file declared."""
    array = source.read_array(dtype, shape, element_count(shape))
    clean_booleans(array)
    return array


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a C-contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def element_count(shape: Sequence[Any]) -> int:
    """How many elements a shape read from a file has."""
    # NumPy 1 has at most 32 axes, and even the extents of an empty array must multiply within 64 bits.
    if len(shape) > 32 or not all(type(extent) is int and extent >= 0 for extent in shape):
        raise FormatError("it is damaged: an array's shape is not a short list of sizes")
    if math.prod(filter(None, shape)) >= 1 << 56:
        raise FormatError("it is damaged: an array's shape is impossibly large")
    return math.prod(shape)


def clean_booleans(array: NDArray[Any]) -> None:
    """Make every true byte a 1: kernels count a mask's elements by adding its bytes."""
    if array.dtype == np.bool_:
        np.minimum(array.view(np.uint8), np.uint8(1), out=array.view(np.uint8))
