"""Where public functions and classes used to live. A pickle names each by its private module, and must keep loading."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from typing import Any


def _now_in(owner: str, *names: str) -> dict[str, str]:
    return {name: f"{owner}.{name.removeprefix('_')}" for name in names}


# By former module: each name there, and its public path below `sampan`.
_MOVED = {
    "sampan.device._absent": _now_in(
        "device.cuda", "Event", "Stream", "current_stream", "device_count", "empty_cache", "get_device_capability",
        "get_device_name", "get_device_properties", "max_memory_allocated", "max_memory_reserved", "memory_allocated",
        "memory_reserved", "reset_max_memory_allocated", "reset_max_memory_reserved", "synchronize",
    ),
    "sampan.tensor._methods": _now_in("Tensor", "_new_full", "_repeat", "_softmax"),
    "sampan.tensor._reductions": _now_in("tensor", "cumprod", "cumprod_", "cumsum", "cumsum_"),
    "sampan.tensor._sampling": _now_in(
        "tensor", "bernoulli", "bernoulli_", "binomial", "cauchy_", "exponential_", "gaussian_", "geometric_",
        "log_normal_", "multinomial", "normal_", "poisson", "random_", "standard_gamma", "top_p_sampling", "uniform_",
    ),
}  # fmt: skip


def getter(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a former home."""

    def find(name: str) -> Any:
        if name not in _MOVED[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return operator.attrgetter(_MOVED[module][name])(importlib.import_module("sampan"))

    return find
