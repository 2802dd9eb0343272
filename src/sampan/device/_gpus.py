"""Questions that only a GPU can answer. Where there is none, each raises what Paddle's CPU build raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from sampan._engine.core import devices, errors, settings
from sampan.framework._places import as_place, cuda_driver, gpu_count, no_gpu, open_sessions

_PROBLEM = "this build is not compiled with CUDA or XPU. Check paddle.is_compiled_with_cuda() first."


def query(name: str, error: type[Exception] = ValueError) -> Callable[..., Any]:
    def function(device: object = None) -> NoReturn:
        raise error(f"{name}: {_PROBLEM} (Unavailable)")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "Needs an accelerator that Sampan does not support, so it raises."
    return function


def number_of(call: str, device: Any, error: type[Exception] = ValueError) -> int:
    """The GPU that a number, a name or a place stands for. None is the current one, or else the process's own."""
    if not gpu_count():
        raise error(f"{call}: {_PROBLEM} Here, {no_gpu()} (Unavailable)")
    if device is None:
        return settings.own_gpu() if devices.current.device is None else devices.current.device
    if (number := as_place(call, device)._gpu) is None:
        raise errors.invalid_argument(call, f"device must be a GPU, such as 0 or 'gpu:0', but is {device!r}.")
    return number


def session_of(call: str, device: Any, error: type[Exception] = ValueError) -> Any:
    return devices.hooks.session(number_of(call, device, error))


def device_count() -> int:
    """The number of GPUs that can be used."""
    return gpu_count()


def synchronize(device: Any = None) -> None:
    """Waits for all the work on a GPU, and raises any error that its kernels have found."""
    session_of("synchronize", device, RuntimeError).wait()


def empty_cache() -> None:
    """Gives the GPUs' idle memory back to the driver."""
    for session in open_sessions():
        session.trim()


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors and compiled steps hold."""
    return int(session_of("memory_allocated", device).usage()[0])


def memory_reserved(device: Any = None) -> int:
    """The bytes that have been taken from the driver, in use or not."""
    return int(session_of("memory_reserved", device).usage()[1])


def max_memory_allocated(device: Any = None) -> int:
    """The most that `memory_allocated` has been."""
    return int(session_of("max_memory_allocated", device).peak_allocated)


def max_memory_reserved(device: Any = None) -> int:
    """The most that `memory_reserved` has been."""
    (session := session_of("max_memory_reserved", device)).usage()
    return int(max(session.peak_reserved, session.peak_allocated))


def reset_max_memory_allocated(device: Any = None) -> None:
    """Starts the peak again from the present figure."""
    session = session_of("reset_max_memory_allocated", device)
    session.peak_allocated = session.usage()[0]


def reset_max_memory_reserved(device: Any = None) -> None:
    """Starts the peak again from the present figure."""
    session = session_of("reset_max_memory_reserved", device)
    session.peak_reserved = session.usage()[1]


def reset_peak_memory_stats(device: Any = None) -> None:
    """Starts both peaks again."""
    reset_max_memory_allocated(device)
    reset_max_memory_reserved(device)


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The GPU's free bytes, and all of its bytes."""
    return session_of("mem_get_info", device, RuntimeError).room()


def memory_summary(device: Any = None) -> None:
    """Prints the four figures."""
    label = devices.label(number_of("memory_summary", device))
    for figure in (memory_allocated, max_memory_allocated, memory_reserved, max_memory_reserved):
        print(f"{label} {figure.__name__:21} {figure(device) / 2**20:10,.1f} MiB")


def get_device_properties(device: Any = None) -> Any:
    """It has a name, major, minor, total_memory and multi_processor_count."""
    number = number_of("get_device_properties", device)
    return cuda_driver().properties(number)


def get_device_name(device: Any = None) -> str:
    return str(get_device_properties(number_of("get_device_name", device)).name)


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The compute capability, such as (8, 0)."""
    found = get_device_properties(number_of("get_device_capability", device))
    return found.major, found.minor
