"""What Paddle keeps in its native library: descs, scopes, places and switches."""

import types as _types
import typing as _typing

from sampan import _missing
from sampan._checks import Arguments as _Arguments
from sampan._engine.core import errors as _errors
from sampan._engine.core.dtypes import DType as DataType
from sampan.base import _composite
from sampan.base import _eager as eager
from sampan.base._composite import *  # noqa: F403
from sampan.base._desc import AttrType, BlockDesc, OpDesc, ProgramDesc
from sampan.base._desc import OpRole as _OpRole
from sampan.base._scope import DenseTensor, Scope
from sampan.base._var_desc import VarDesc
from sampan.device import cuda as _cuda
from sampan.device import device_count as get_cuda_device_count
from sampan.device import (
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from sampan.framework import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPinnedPlace, XPUPlace
from sampan.framework._places import Place
from sampan.framework._places import gpu_count as _gpu_count
from sampan.framework.random import Generator as _Generator
from sampan.framework.random import Generator as default_cpu_generator
from sampan.tensor._constructors import frombuffer
from sampan.tensor._dense import SelectedRows

__all__ = [
    "AttrType",
    "BlockDesc",
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "CustomPlace",
    "DataType",
    "DenseTensor",
    "IPUPlace",
    "LoDTensor",
    "OpDesc",
    "Place",
    "ProgramDesc",
    "Scope",
    "SelectedRows",
    "VarDesc",
    "XPUPinnedPlace",
    "XPUPlace",
    "default_cpu_generator",
    "default_cuda_generator",
    "default_custom_device_generator",
    "device_memory_stat_current_value",
    "device_memory_stat_peak_value",
    "eager",
    "frombuffer",
    "get_cuda_device_count",
    "get_custom_device_count",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_dist",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_mkldnn",
    "is_compiled_with_nccl",
    "is_compiled_with_onednn",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "op_proto_and_checker_maker",
]  # fmt: skip
__all__ += _composite.__all__

LoDTensor = DenseTensor
is_compiled_with_dist = is_compiled_with_distribute
is_compiled_with_mkldnn = is_compiled_with_onednn = is_compiled_with_rocm  # False, as for every library that is absent
is_compiled_with_nccl = is_compiled_with_cuda
op_proto_and_checker_maker = _types.SimpleNamespace(OpRole=_OpRole, kOpRoleAttrName=lambda: "op_role")
__getattr__ = _missing.getter(__name__)


def default_cuda_generator(device: int, /) -> _Generator:
    """The random stream of a GPU, which is that of the process."""
    if not is_compiled_with_cuda():
        raise _errors.permission_denied("default_cuda_generator", "this build has no accelerator. Use paddle.seed().")
    return _Generator(CUDAPlace(device))


default_custom_device_generator = default_cuda_generator


def get_custom_device_count(device_type: str, /) -> _typing.NoReturn:
    """The number of plug-in devices of a kind. No kind is installed, so it raises."""
    raise _errors.no_kernel("get_custom_device_count", f"no plug-in for {device_type!r} is installed.")


def _memory_stat(call: str, stat_type: str, device_id: int, prefix: str) -> int:
    _Arguments(call).choice("stat_type", stat_type, "Allocated", "Reserved")
    return getattr(_cuda, f"{prefix}memory_{stat_type.lower()}")(device_id) if _gpu_count() else 0


def device_memory_stat_current_value(stat_type: str, device_id: int, /) -> int:
    """The bytes that are "Allocated" or "Reserved" on a GPU, or 0 if there is none."""
    return _memory_stat("device_memory_stat_current_value", stat_type, device_id, "")


def device_memory_stat_peak_value(stat_type: str, device_id: int, /) -> int:
    """The most that `device_memory_stat_current_value` has been."""
    return _memory_stat("device_memory_stat_peak_value", stat_type, device_id, "max_")
