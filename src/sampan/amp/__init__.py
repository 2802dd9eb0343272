"""Automatic mixed precision."""

from typing import Any as _Any

from sampan.amp import debugging as debugging
from sampan.amp.amp_lists import black_list as black_list
from sampan.amp.amp_lists import white_list as white_list
from sampan.amp.auto_cast import amp_decorate as amp_decorate
from sampan.amp.auto_cast import amp_guard as amp_guard
from sampan.amp.auto_cast import auto_cast, decorate, get_autocast_dtype, is_autocast_enabled
from sampan.amp.auto_cast import autocast as autocast
from sampan.amp.grad_scaler import AmpScaler as AmpScaler
from sampan.amp.grad_scaler import GradScaler
from sampan.amp.grad_scaler import OptimizerState as OptimizerState
from sampan.device import get_device_capability as _get_device_capability
from sampan.framework._places import as_place as _as_place

__all__ = [
    "GradScaler", "auto_cast", "decorate", "get_autocast_cpu_dtype", "get_autocast_dtype", "get_autocast_gpu_dtype",
    "is_autocast_enabled", "is_bfloat16_supported", "is_float16_supported",
]  # fmt: skip

get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def is_float16_supported(device: _Any = None) -> bool:
    """Whether the device computes in float16. A CPU does not: it rounds float32 results, which gains no speed."""
    return _as_place("is_float16_supported", device).is_gpu_place()


def is_bfloat16_supported(device: _Any = None) -> bool:
    """Whether the device computes in bfloat16. A CPU rounds float32 results: at most its products gain speed."""
    place = _as_place("is_bfloat16_supported", device)
    return place.is_gpu_place() and _get_device_capability(place) >= (8, 0)
