"""Variables that no op makes, and the small helpers of `paddle.static`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NoReturn

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.base._builder import Builder, current_block
from sampan.base._variable import Variable
from sampan.framework._mode import static_builder
from sampan.framework._places import CPUPlace, CUDAPlace, as_place, gpu_count, no_gpu
from sampan.tensor import _indexing
from sampan.tensor._arguments import DTypeLike, as_dtype, as_shape
from sampan.utils import unique_name


def required_builder(call: str) -> Builder:
    if (builder := static_builder()) is None:
        raise AssertionError(f"{call}: this adds to a Program, so call paddle.enable_static() first.")
    return builder


def data(name: str, shape: Any, dtype: DTypeLike | None = None, lod_level: int = 0) -> Variable:
    """A variable that `Executor.run` feeds. An extent of None or -1 may differ from one run to the next."""
    required_builder("data")
    check = Arguments("data").require
    check(isinstance(name, str) and name, "name", name, "a string", TypeError)
    check(isinstance(shape, list | tuple), "shape", shape, "a list or a tuple", TypeError)
    check(all(n is None or (hasattr(n, "__index__") and n >= -1) for n in shape), "shape", shape, "of extents or None")
    block = current_block().program.global_block()
    options = {"lod_level": lod_level, "stop_gradient": True, "is_data": True, "need_check_feed": True}
    return block.create_var(name=name, shape=shape, dtype=as_dtype("data", dtype), **options)


def create_global_var(
    shape: Any, value: float, dtype: DTypeLike, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Variable:  # fmt: skip
    """A variable that the startup program fills with `value`. It is always kept in the scope, where that puts it."""
    call = "create_global_var"
    name = name or unique_name.generate("global_var")
    return required_builder(call).state(name, as_shape(call, shape), as_dtype(call, dtype), value)


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """That many places, by default what the variable CPU_NUM says, or one."""
    return [CPUPlace() for _ in range(int(os.environ.get("CPU_NUM") or 1) if device_count is None else device_count)]


def cuda_places(device_ids: Any = None) -> list[CUDAPlace]:
    """The places of those GPUs, by default of the ones that FLAGS_selected_gpus lists, or else of all."""
    if not gpu_count():
        raise AssertionError(f"Not compiled with CUDA: {no_gpu()} Or use paddle.static.cpu_places().")
    if device_ids is None:
        selected = os.environ.get("FLAGS_selected_gpus")  # noqa: SIM112
        device_ids = list(map(int, selected.split(","))) if selected else range(gpu_count())
    return list(map(CUDAPlace, device_ids if isinstance(device_ids, list | tuple | range) else [device_ids]))


def xpu_places(device_ids: Any = None) -> NoReturn:
    """The places of the XPUs. This build has none, so it raises."""
    raise AssertionError("Not compiled with XPU. Use paddle.static.cpu_places().")


def setitem(x: Variable, index: Any, value: Any) -> Variable:
    """A copy of x with `value` at `index`."""
    return required_builder("setitem").call(_indexing.replaced, (x, index, value), {})


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Labels the ops inside for a reader of the source. It changes neither the names of variables nor any result."""
    Arguments("name_scope").require(prefix, "prefix", prefix, "a string that is not empty", AssertionError)
    yield


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """A hint of where the ops inside should run. A Program runs wholly on its Executor's place."""
    if not isinstance(device, str | None):
        raise errors.invalid_argument("device_guard", f"device must be a name such as 'cpu', but is {device!r}.")
    as_place("device_guard", device.removesuffix(":all") if device else None)
    yield
