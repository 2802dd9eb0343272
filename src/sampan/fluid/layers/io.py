"""Variables that are fed, and readers that feed them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import _missing
from sampan._checks import Arguments
from sampan.base._variable import Variable
from sampan.base.core import VarDesc
from sampan.fluid.data import data as _checked_data
from sampan.fluid.reader import PyReader
from sampan.utils import unique_name

__all__ = ["create_py_reader_by_data", "data", "double_buffer", "py_reader", "read_file"]

__getattr__ = _missing.getter(__name__)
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


def create_py_reader_by_data(
    capacity: int, feed_list: Sequence[Variable], name: str | None = None, use_double_buffer: bool = True
) -> PyReader:
    """A reader that fills these variables in each run, from its `start()` until EOFException."""
    Arguments("py_reader").require(feed_list, "feed_list", feed_list, "a list that is not empty")
    return PyReader(feed_list, capacity, use_double_buffer, iterable=False)


def py_reader(
    capacity: int, shapes: Sequence[Any], dtypes: Sequence[Any], lod_levels: Sequence[int] | None = None,
    name: str | None = None, use_double_buffer: bool = True,
) -> PyReader:  # fmt: skip
    """The same with new variables, which `read_file` gives."""
    levels = lod_levels or [0] * len(shapes)
    alike = len(shapes) == len(dtypes) == len(levels)
    Arguments("py_reader").require(alike, "dtypes and lod_levels", (dtypes, lod_levels), "as long as shapes")
    variables = [
        data(unique_name.generate("_generated_var"), shape, False, dtype, level)
        for shape, dtype, level in zip(shapes, dtypes, levels)
    ]
    return create_py_reader_by_data(capacity, variables, name, use_double_buffer)


def read_file(reader: PyReader) -> Any:
    """The variable that a reader fills, or a list if there are several."""
    Arguments("read_file").require(isinstance(reader, PyReader), "reader", reader, "what py_reader gave", TypeError)
    return reader._variables[0] if len(reader._variables) == 1 else list(reader._variables)


def double_buffer(reader: PyReader, place: Any = None, name: str | None = None) -> PyReader:
    """The reader itself, which reads ahead already."""
    return reader
