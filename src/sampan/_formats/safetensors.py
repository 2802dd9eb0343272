"""The safetensors format: a length, a JSON table of that length, and the elements end to end.

Its own library wants a path or the whole file in memory. This reads and writes streams, with no second copy.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sampan._formats.arrays import element_count, read_elements, write_elements
from sampan._formats.source import FormatError, Source

METADATA = "__metadata__"
_MAX_TABLE_BYTES = 100_000_000  # the format's own limit
_DTYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind.upper()}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "BOOL": np.dtype("bool"),
    "C64": np.dtype("complex64"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
}
CODES = {dtype: code for code, dtype in _DTYPES.items()}


def write(file: IO[bytes], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Wide elements come first, so that a reader that maps the file finds every array aligned."""
    order = sorted(arrays, key=lambda name: -arrays[name].itemsize)
    table: dict[str, Any] = dict.fromkeys(arrays)
    end = 0
    for name in order:
        array = arrays[name]
        start, end = end, end + array.nbytes
        table[name] = {"dtype": CODES[array.dtype], "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in order:
        write_elements(file, arrays[name])


def read(source: Source) -> dict[str, NDArray[Any]]:
    """The arrays in the order of the table."""
    size = int.from_bytes(source.read(8), "little")
    if size > _MAX_TABLE_BYTES:
        raise FormatError("it is damaged, or is no safetensors file")
    text = source.read(size)
    try:
        table = {name: _entry(name, entry) for name, entry in json.loads(text).items() if name != METADATA}
    except FormatError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError("it is damaged, or is no safetensors file: it has no table of tensors") from error
    source.expect(max((span[1] for span, _, _ in table.values()), default=0))
    arrays, reached = {}, 0
    for name in sorted(table, key=lambda name: table[name][0]):
        (start, end), dtype, shape = table[name]
        if start != reached:
            raise FormatError(f"it is damaged: {name!r:.200} does not begin where the tensor before it ends")
        arrays[name], reached = read_elements(source, dtype, shape), end
    return {name: arrays[name] for name in table}


def _entry(name: str, entry: Any) -> tuple[tuple[int, int], np.dtype[Any], list[int]]:
    code, shape, (start, end) = entry["dtype"], entry["shape"], entry["data_offsets"]
    if code not in _DTYPES:
        raise FormatError(f"{name!r:.200} has the element type {code!r:.20}, which Paddle does not have")
    well_formed = type(shape) is list and type(start) is type(end) is int
    if not well_formed or end - start != element_count(shape) * _DTYPES[code].itemsize:
        raise FormatError(f"it is damaged: the shape of {name!r:.200} does not fit its bytes")
    return (start, end), _DTYPES[code], shape
