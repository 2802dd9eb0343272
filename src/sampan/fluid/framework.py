"""Programs and their parts: all of `paddle.base.framework`, and the names that it had in Paddle 1.x."""

from __future__ import annotations

import contextlib as _contextlib
import typing as _typing

from sampan import _missing
from sampan.base import framework as _framework
from sampan.base.framework import *  # noqa: F403
from sampan.base.framework import EagerParamBase as ParamBase
from sampan.base.framework import Program, Variable
from sampan.device import is_compiled_with_cuda, is_compiled_with_xpu
from sampan.fluid import _mode, _operators, core  # type: ignore[no-redef]
from sampan.fluid._mode import disable_dygraph as disable_imperative
from sampan.fluid._mode import enable_dygraph as enable_imperative
from sampan.static import cpu_places, cuda_places, device_guard, name_scope
from sampan.utils import require_version

__all__ = [
    "ParamBase", "core", "cpu_places", "cuda_pinned_places", "cuda_places", "device_guard", "disable_imperative",
    "enable_imperative", "grad_var_name", "is_compiled_with_cuda", "is_compiled_with_xpu", "name_scope",
    "require_version",
]  # fmt: skip
__all__ += _framework.__all__


def cuda_pinned_places(device_count: int | None = None) -> _typing.Any:
    """The places of a GPU's pinned memory. As `cuda_places`, it raises in a build that has none."""
    return cuda_places()


@_contextlib.contextmanager  # type: ignore[no-redef]
def program_guard(main_program: Program, startup_program: Program | None = None) -> _typing.Iterator[None]:
    """Changes the default programs inside the block. Outside `dygraph.guard`, it also enters static mode for good."""
    with _framework.program_guard(main_program, startup_program):
        _mode.prefer_static()
        _operators.adopt(main_program)
        yield


def grad_var_name(var_name: str) -> str:
    """The name of a variable's gradient."""
    return f"{var_name}@GRAD"


def _get_var(name: str, program: Program | None = None) -> Variable:
    return (program or _framework.default_main_program()).global_block().var(name)


def __getattr__(name: str) -> _typing.Any:
    return getattr(_framework, name) if hasattr(_framework, name) else _missing.attribute(__name__, name)
