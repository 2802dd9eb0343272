"""Programs and their parts, the default ones, and the private helpers that libraries import from here."""

from __future__ import annotations

import contextlib as _contextlib
import typing as _typing

from sampan._engine.core.modes import mode as _mode
from sampan.base import core
from sampan.base._program import (
    Block,
    Operator,
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
    switch_main_program,
    switch_startup_program,
)
from sampan.base._variable import Parameter, Variable
from sampan.framework._dtypes import as_dtype as _as_dtype
from sampan.framework._flags import get_flags, set_flags
from sampan.framework._mode import dygraph_only, in_pir_mode, static_only, use_pir_api
from sampan.framework._mode import in_dynamic_mode as in_dygraph_mode
from sampan.framework._places import as_place as _as_place
from sampan.framework._places import choose as _choose
from sampan.framework._places import current_place as _current_expected_place
from sampan.nn._parameter import EagerParamBase
from sampan.tensor import Tensor as _Tensor
from sampan.tensor import zeros as _zeros

__all__ = [
    "Block", "EagerParamBase", "Operator", "Parameter", "Program", "Variable", "convert_np_dtype_to_dtype_", "core",
    "default_main_program", "default_startup_program", "dygraph_not_support", "dygraph_only", "get_flags",
    "in_dygraph_mode", "in_dynamic_or_pir_mode", "in_pir_mode", "non_static_only", "program_guard", "set_flags",
    "static_only", "switch_main_program", "switch_startup_program", "use_pir_api",
]  # fmt: skip

in_dynamic_or_pir_mode = in_dygraph_mode
non_static_only, dygraph_not_support = dygraph_only, static_only
_current_expected_place_ = _current_expected_place


@_contextlib.contextmanager
def _no_check_dy2st_diff() -> _typing.Iterator[None]:
    """Silences a check that `to_static` treats views as eager mode does. Here it does, so there is no check."""
    yield


_stride_in_no_check_dy2st_diff = _no_check_dy2st_diff


def convert_np_dtype_to_dtype_(np_dtype: _typing.Any) -> core.DataType:
    """The dtype that a name or a NumPy type stands for."""
    return _as_dtype("convert_np_dtype_to_dtype_", np_dtype)


def _get_paddle_place(place: _typing.Any) -> core.Place | None:
    return None if place is None else _as_place("place", place)


def _set_expected_place(place: _typing.Any) -> None:
    _choose(_as_place("place", place))


def _create_tensor(
    type: _typing.Any = None, name: str | None = None, shape: _typing.Any = None, dtype: _typing.Any = None,
    persistable: bool | None = None, **kwargs: _typing.Any,
) -> _Tensor:  # fmt: skip
    """An eager tensor for an op to fill."""
    return _Tensor(_zeros(shape or [], dtype or "float32"), name=name, persistable=bool(persistable))


class _EagerState:
    """This thread's eager settings, under the names that Paddle's tracer has for them."""

    @property
    def _expected_place(self) -> core.Place:
        return _current_expected_place()

    @_expected_place.setter
    def _expected_place(self, place: _typing.Any) -> None:
        _set_expected_place(place)

    @property
    def _amp_dtype(self) -> str:
        return "float32" if _mode.autocast is None else _mode.autocast.dtype.label

    @property
    def _has_grad(self) -> bool:
        return _mode.recording

    @_has_grad.setter
    def _has_grad(self, value: bool) -> None:
        _mode.recording = bool(value)


def _dygraph_tracer() -> _EagerState | None:
    return _EagerState() if in_dygraph_mode() else None
