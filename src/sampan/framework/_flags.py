"""Paddle's global flags, by name. Each starts from the environment variable of that name."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan._engine.core import settings
from sampan.framework import _numerics, _prim, _tracebacks

__all__ = ["get_flags", "set_flags"]


class _Flag(NamedTuple):
    parse: Callable[[str, Any], Any]
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _switch(*sides: str) -> _Flag:
    def turn(on: bool) -> None:
        for side in sides:
            setattr(_prim.switches, side, on)

    return _Flag(_prim.truth, lambda: all(getattr(_prim.switches, side) for side in sides), turn)


def _blacklist(key: str) -> _Flag:
    def parse(flag: str, value: Any) -> set[str]:
        if not isinstance(value, str):
            raise TypeError(f"{flag} must be a string of op types with semicolons between them, not {value!r}.")
        return _prim.listed_in(value)

    return _Flag(parse, lambda: ";".join(sorted(_prim.config[key])), lambda types: _prim.config.update({key: types}))


def _like(default: Any) -> Callable[[str, Any], Any]:
    def parse(flag: str, value: Any) -> Any:
        try:
            return type(default)(value)
        except (TypeError, ValueError):
            raise TypeError(f"{flag} must be of type {type(default).__name__}, not {value!r}.") from None

    return _prim.truth if isinstance(default, bool) else parse


def _hint(default: Any) -> _Flag:
    """A flag that is remembered, and has no other effect."""
    held = {"value": default}
    return _Flag(_like(default), lambda: held["value"], lambda value: held.update(value=value))


def _tf32(library: str) -> _Flag:
    return _Flag(_prim.truth, lambda: settings.tf32[library], lambda on: settings.tf32.update({library: on}))


def _fixed(only: bool, way_out: str) -> _Flag:
    def parse(flag: str, value: Any) -> bool:
        if _prim.truth(flag, value) is not only:
            raise NotImplementedError(f"{flag} can only be {only}. {way_out}")
        return only

    return _Flag(parse, lambda: only, lambda _: None)


# These tune Paddle's allocators, GPU libraries, compilers and logs. None changes a result beyond rounding.
_HINTS = {
    False: """apply_pass_to_program benchmark check_cuda_error cpu_deterministic cudnn_batchnorm_spatial_persistent
        cudnn_deterministic cudnn_exhaustive_search dataloader_use_file_descriptor einsum_opt enable_cinn_auto_tune
        enable_cublas_tensor_op_math enable_cudnn_frontend enable_pir_api enable_pir_in_executor enable_unique_name
        gemm_use_half_precision_compute_type init_allocated_mem new_executor_sequential_run new_executor_serial_run
        new_executor_static_build new_executor_use_cuda_graph new_executor_use_inplace prim_enable_dynamic
        sort_sum_gradient use_accuracy_compatible_kernel use_auto_growth_v2 use_autotune use_cinn
        use_cuda_malloc_async_allocator use_cuda_managed_memory use_fast_math use_legacy_gemm use_legacy_linear
        use_mkldnn use_onednn use_shm_cache use_system_allocator use_virtual_memory_auto_growth""",
    True: """eager_delete_scope enable_api_kernel_fallback enable_auto_layout_pass enable_pir_with_pt_in_dy2st
        fast_eager_deletion_mode new_executor_use_local_scope pir_apply_inplace_pass prim_skip_dynamic
        sync_nccl_allreduce use_pinned_memory use_stream_safe_cuda_allocator use_stride_compute_kernel""",
}
_VALUED_HINTS = {
    "allocator_strategy": "auto_growth", "auto_growth_chunk_size_in_mb": 0,
    "conv_workspace_size_limit": 512, "cudnn_exhaustive_search_times": -1, "eager_delete_tensor_gb": 0.0,
    "embedding_deterministic": 0, "flash_attn_version": 2, "fraction_of_cpu_memory_to_use": 1.0,
    "fraction_of_cuda_pinned_memory_to_use": 0.5, "fraction_of_gpu_memory_to_use": 0.92,
    "fuse_parameter_groups_size": 1, "fuse_parameter_memory_size": -1.0, "gpu_allocator_retry_time": 10000,
    "gpu_memory_limit_mb": 0, "initial_cpu_memory_in_mb": 500, "initial_gpu_memory_in_mb": 0, "inner_op_parallelism": 0,
    "max_inplace_grad_add": 0, "memory_fraction_of_eager_deletion": 1.0, "paddle_num_threads": 1,
    "reallocate_gpu_memory_in_mb": 0, "selected_gpus": "",
}  # fmt: skip

_FLAGS = {
    "FLAGS_check_nan_inf": _Flag(_prim.truth, _numerics.is_on, _numerics.turn),
    "FLAGS_check_nan_inf_level": _Flag(_like(0), lambda: _numerics.level, _numerics.set_level),
    "FLAGS_call_stack_level": _Flag(_like(0), lambda: _tracebacks.level, _tracebacks.set_level),
    **{f"FLAGS_{library}_allow_tf32": _tf32(library) for library in settings.tf32},
    "FLAGS_set_to_1d": _fixed(False, "For results of shape [1], use `sampan run --paddle 2.4`."),
    "FLAGS_use_stride_kernel": _fixed(True, "Views always share memory; use clone() for a copy."),
    **{f"FLAGS_{name}": _hint(default) for default, names in _HINTS.items() for name in names.split()},
    **{f"FLAGS_{name}": _hint(default) for name, default in _VALUED_HINTS.items()},
}
for _name in _FLAGS.keys() & os.environ.keys():
    if os.environ[_name]:
        _FLAGS[_name].set(_FLAGS[_name].parse(_name, os.environ[_name]))
_FLAGS |= {  # `_prim` has read the environment for these, since their order matters
    "FLAGS_prim_all": _switch("forward", "backward"),
    "FLAGS_prim_forward": _switch("forward"),
    "FLAGS_prim_backward": _switch("backward"),
    "FLAGS_prim_forward_blacklist": _blacklist("forward_blacklist"),
    "FLAGS_prim_backward_blacklist": _blacklist("backward_blacklist"),
}


def _flag(call: str, name: str) -> _Flag:
    if name not in _FLAGS:
        import difflib

        near = difflib.get_close_matches(str(name), _FLAGS, 1, 0.8)
        advice = f"Did you mean {near[0]}?" if near else "docs/settings.md describes those that there are."
        raise ValueError(f"{call}: there is no flag {name!r}. {advice}")
    return _FLAGS[name]


def set_flags(flags: dict[str, bool | str | float]) -> None:
    """Sets all the given flags or, if one is wrong, none."""
    if not isinstance(flags, dict):
        raise TypeError(f"set_flags: flags must be a dict from names to values, not {flags!r}.")
    parsed = {name: _flag("set_flags", name).parse(name, value) for name, value in flags.items()}
    for name, value in parsed.items():
        _FLAGS[name].set(value)


def get_flags(flags: str | Sequence[str]) -> dict[str, bool | str | float]:
    """The values of one flag or of several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags: flags must be a name or a list of names, not {flags!r}.")
    return {name: _flag("get_flags", name).get() for name in ([flags] if isinstance(flags, str) else flags)}
