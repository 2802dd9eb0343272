"""FLAGS_check_nan_inf: stopping at the op that gives the first NaN or infinity."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import devices, dispatch, dtypes, errors, origins

level = 0  # above 0, a finding is only a warning
_MOST_DESCRIBED = 8  # inputs
_warned: dict[origins.Origin, dict[Any, Any]] = {}  # what the warnings module has shown, for each op


def _floats(arrays: Iterable[Any]) -> list[Any]:
    return [devices.on_host(x) for x in arrays if x is not None and dtypes.BY_NUMPY[x.dtype].inexact]


def _count(test: Callable[[Any], Any], arrays: Iterable[Any]) -> int:
    return sum(int(np.count_nonzero(test(array))) for array in arrays)


def _type_of(array: Any) -> str:
    return f"{dtypes.BY_NUMPY[array.dtype].label}{list(array.shape)}"


def _described(array: Any) -> str:
    if array.dtype.kind == "c" or not array.size:
        return _type_of(array)
    wide = array.astype(np.float64) if array.itemsize < 4 else array
    numbers = wide[~np.isnan(wide)]
    if wide.size == 1 or not numbers.size:
        return f"{_type_of(array)} of {wide.flat[0]:.6g}"
    nans = f" with {wide.size - numbers.size} NaN" if numbers.size < wide.size else ""
    return f"{_type_of(array)} from {numbers.min():.6g} to {numbers.max():.6g}{nans}"


def _finding(inputs: list[Any], results: list[Any]) -> str | None:
    """An infinity that was given, as in a mask, is meant. A NaN never is."""
    if all(np.isfinite(result).all() for result in results):
        return None
    nans, infs = _count(np.isnan, results), _count(np.isinf, results)
    if not nans and _count(np.isinf, inputs):
        return None
    test = np.isnan if nans else np.isinf
    first = next(result for result in results if test(result).any())
    index = [int(at) for at in np.unravel_index(np.argmax(test(first)), first.shape)]
    lines = [f"There are NAN or INF (num_nan={nans}, num_inf={infs}) in its result, says FLAGS_check_nan_inf."]
    lines += [f"The first is at {index} of a {_type_of(first)} tensor."] if first.ndim else []
    if inputs:
        lines.append(f"Its float inputs: {'; '.join(map(_described, inputs[:_MOST_DESCRIBED]))}.")
    if _count(np.isnan, inputs):
        lines.append("It was given NaN, which no checked op made: look at the data, the weights and any PyLayer.")
    return "\n  ".join(lines)


def check(name: str, inputs: Sequence[Any], results: Sequence[Any], *, names_line: bool = True) -> None:
    """Raises or warns. A Program puts the line in front of any error by itself."""
    with np.errstate(all="ignore"):
        finding = _finding(_floats(inputs), _floats(results))
    if finding is None:
        return
    origin = origins.here(name)
    if level:  # a warning shows its line, and comes once for each text
        message = str(errors.precondition_not_met(name, finding.partition("\n")[0]))
        shown = _warned.setdefault(origin, {})
        warnings.warn_explicit(message, RuntimeWarning, origin.file, origin.line, registry=shown)
        return
    if names_line and origin.line:
        what = "It is the gradient of the op" if origin.op.endswith("_grad") else "It was called"
        finding += f'\n  {what} at File "{origin.file}", line {origin.line}\n    {origin.source}\n '
    raise errors.precondition_not_met(name, finding)


def _check_update(call: dispatch.Call, run: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    """The targets are put back if it fails, so that the weights can still be saved."""
    targets = {at: arrays[at].copy() for at in call.op.updates if arrays[at] is not None}
    result = run(*arrays)
    try:
        given = [targets.get(at, array) for at, array in enumerate(arrays)]
        check(call.op.name, given[1:] if call.op.name == "assign" else given, [arrays[at] for at in targets])
    except RuntimeError:
        for at, before in targets.items():
            if type(before) is devices.DeviceArray:
                arrays[at].write(before.read())
            else:
                arrays[at][...] = before
        raise
    return result


def _observer(call: dispatch.Call, run: Callable[..., Any], *arrays: Any) -> Any:
    op = call.op
    if op.updates:
        return _check_update(call, run, arrays)
    result = run(*arrays)
    if not (op.restride or op.pieces):
        check(op.name, [*arrays, *infinities(value for _, value in call.attrs)], [result] if op.single else result)
    return result


def infinities(attributes: Iterable[Any]) -> list[Any]:
    """An op that pads or fills may be given its infinity as an attribute."""
    return [np.array(value) for value in attributes if isinstance(value, float) and np.isinf(value)]


def is_on() -> bool:
    return _observer in dispatch.observers


def turn(on: bool) -> None:
    dispatch.observe(_observer, on)


def set_level(value: int) -> None:
    global level
    level = value
