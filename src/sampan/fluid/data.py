"""Variables that are fed."""

from __future__ import annotations

from typing import Any

from sampan import static
from sampan.fluid import _lod, _operators
from sampan.fluid._mode import building

__all__ = ["data"]


def data(name: str, shape: Any, dtype: Any = "float32", lod_level: int = 0) -> static.Variable:
    """A variable that `Executor.run` feeds. An extent of None or -1 may differ from one run to the next."""
    building("fluid.data")
    variable = static.data(name, shape, dtype)
    _operators.adopt(variable.block.program)
    if lod_level:
        _lod.declare(variable, lod_level)
    return variable
