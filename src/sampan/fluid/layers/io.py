"""Variables that are fed."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.base._variable import Variable
from sampan.base.core import VarDesc
from sampan.fluid.data import data as _checked_data

__all__ = ["data"]

_DENSE = VarDesc.VarType.LOD_TENSOR


def data(
    name: str, shape: Any, append_batch_size: bool = True, dtype: Any = "float32", lod_level: int = 0,
    type: Any = _DENSE, stop_gradient: bool = True,
) -> Variable:  # fmt: skip
    """A variable to feed. Unless an extent is unknown already, one for the batch goes in front of `shape`."""
    check = Arguments("layers.data").require
    check(isinstance(shape, list | tuple), "shape", shape, "a list or a tuple", TypeError)
    check(type == _DENSE, "type", type, "LOD_TENSOR", NotImplementedError)
    extents = [-1 if n is None or n < 0 else n for n in shape]
    variable = _checked_data(
        name, [-1, *extents] if append_batch_size and -1 not in extents else extents, dtype, lod_level
    )
    variable.stop_gradient, variable.need_check_feed = stop_gradient, False
    return variable
