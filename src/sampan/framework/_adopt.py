"""Tensors over arrays that were just read or received, and so need no copy."""

from __future__ import annotations

import contextlib
from typing import Any

from numpy.typing import NDArray

from sampan._engine.core import dtypes, tracing
from sampan._engine.core.tensor import from_array
from sampan.framework._mode import static_builder


def adopt(array: NDArray[Any], bits: bool = True) -> Any:
    """A tensor that takes over `array`, or the array itself if no tensor holds such elements (strings, say)."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if bits and array.dtype == "uint16":  # Paddle's spelling of bfloat16
        array = array.view(dtypes.bfloat16.numpy)
    if array.dtype not in dtypes.BY_NUMPY:
        return array
    # What is loaded in static mode is data to feed, and no part of the program.
    with tracing.using(None) if static_builder() else contextlib.nullcontext():
        return from_array(array if array.flags.c_contiguous else array.copy())
