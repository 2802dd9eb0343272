"""FLAGS_check_nan_inf: stopping at the op that gives the first NaN or infinity."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import devices, dispatch, dtypes, errors
from sampan._engine.core.op import Op

level = 0  # above 0, a finding is only a warning


def _count(test: Callable[[Any], Any], arrays: Iterable[Any]) -> int:
    floats = (array for array in arrays if array is not None and dtypes.BY_NUMPY[array.dtype].inexact)
    return sum(int(np.count_nonzero(test(devices.on_host(array)))) for array in floats)


def check(name: str, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    """An infinity that was given, as in a mask, is meant. A NaN never is."""
    nans, infinities = _count(np.isnan, results), _count(np.isinf, results)
    if nans or (infinities and not _count(np.isinf, inputs)):
        error = errors.precondition_not_met(
            name,
            f"There are NAN or INF (num_nan={nans}, num_inf={infinities}) in its result, says FLAGS_check_nan_inf.",
        )
        if not level:
            raise error
        warnings.warn(str(error), RuntimeWarning, stacklevel=2)


def _observer(op: Op, run: Callable[..., Any], *arrays: Any) -> Any:
    result = run(*arrays)
    if op.updates:
        check(op.name, (), [arrays[position] for position in op.updates])
    elif not (op.restride or op.pieces):
        check(op.name, arrays, [result] if op.single else result)
    return result


def is_on() -> bool:
    return _observer in dispatch.observers


def turn(on: bool) -> None:
    dispatch.observe(_observer, on)


def set_level(value: int) -> None:
    global level
    level = value
