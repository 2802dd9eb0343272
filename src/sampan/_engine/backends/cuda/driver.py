"""Finds the GPUs through CuPy, or the reason why there are none. Importing this module does not import CuPy."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

from sampan._engine.core import errors

_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100
_INSTALL = 'In the folder of Sampan, run `pip install ".[cuda]"`'


class Absent(ValueError):
    """No GPU can be used. The message says why, and what to do."""


class Properties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


@functools.cache
def _probe() -> tuple[int, str]:
    """The number of GPUs and, if that is 0, the reason."""
    try:
        runtime = importlib.import_module("cupy").cuda.runtime
    except ImportError as error:
        if error.name == "cupy":
            return 0, f"this installation is not compiled with CUDA: CuPy is missing. {_INSTALL}"
        reason = [line for line in str(error).splitlines() if line.strip("= ")][-1:]
        return 0, f"CuPy cannot be imported ({''.join(reason).strip()}). {_INSTALL}"
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            found = runtime.driverGetVersion()
            what = f"the NVIDIA driver is for CUDA {_dotted(found)}" if found else "no NVIDIA driver is loaded"
            return 0, f"{what}. Install one for CUDA 12 or later; `nvidia-smi` shows it"
        if error.status != _NO_DEVICE:
            return 0, f"CUDA could not start ({error})"
        count = 0
    return count, "" if count else "the NVIDIA driver finds no GPU. Check CUDA_VISIBLE_DEVICES"


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def count() -> int:
    return _probe()[0]


def absence() -> str:
    """Why no GPU can be used, or "" if one can."""
    return _probe()[1]


def cupy() -> Any:
    if reason := absence():
        raise Absent(f"{reason}. (Unavailable)")
    return importlib.import_module("cupy")


def versions() -> dict[str, str]:
    runtime = (library := cupy()).cuda.runtime
    numbers = {"runtime": runtime.runtimeGetVersion(), "driver": runtime.driverGetVersion()}
    return {"CuPy": library.__version__} | {part: _dotted(number) for part, number in numbers.items()}


def properties(device: int) -> Properties:
    found = cupy().cuda.runtime.getDeviceProperties(device)
    figures = [found[key] for key in ("major", "minor", "totalGlobalMem", "multiProcessorCount")]
    return Properties(found["name"].decode(), *figures)


def check(call: str, device: int, name: str = "") -> None:
    """Raises unless there is such a GPU. It makes no context, so a rank can name the others' devices."""
    name = name or f"gpu:{device}"
    if reason := absence():
        raise errors.invalid_argument(call, f"there is no device {name!r}, since {reason}. Or use 'cpu'.")
    if not 0 <= device < count():
        problem = f"there is no device {name!r}: GPUs are numbered from 0, and this process sees {count()}."
        raise errors.invalid_argument(call, f"{problem} Check CUDA_VISIBLE_DEVICES.")
