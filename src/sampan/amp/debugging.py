"""Finding where NaN and infinity first appear, and which precision each op runs in."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import devices, dispatch, dtypes, errors
from sampan._engine.core.tensor import Tensor
from sampan.amp._policy import names_of
from sampan.tensor import to_tensor
from sampan.tensor._arguments import check_tensor

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_layer_numerics", "check_numerics", "collect_operator_stats",
    "compare_accuracy", "disable_operator_stats_collection", "disable_tensor_checker",
    "enable_operator_stats_collection", "enable_tensor_checker",
]  # fmt: skip

_COLUMNS = {dtypes.float16: "FP16", dtypes.bfloat16: "BF16", dtypes.float32: "FP32", None: "Other"}


class DebugMode(enum.Enum):
    """What to do about a tensor: raise or report if it is not finite, report if float16 cannot hold it, or report."""

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


def _examine(array: Any, op: str, name: str, how: DebugMode, folder: str | None = None) -> tuple[Any, Any]:
    values = devices.on_host(array).astype(np.float64)
    counts = [int(test.sum()) for test in (np.isnan(values), np.isinf(values), values == 0)]
    with np.errstate(all="ignore"):
        figures = (
            [np.fmax.reduce(values, None), np.fmin.reduce(values, None), values.mean()] if values.size else [0] * 3
        )
    bad, overflows = any(counts[:2]), max(figures[0], -figures[1]) > float(np.finfo(np.float16).max)
    if bad or how is DebugMode.CHECK_ALL or (overflows and how is DebugMode.CHECK_ALL_FOR_OVERFLOW):
        facts = zip(("num_nan", "num_inf", "num_zero", "max", "min", "mean"), (*counts, *figures))
        report = f"[op={op}, tensor={name}, dtype={array.dtype}], " + ", ".join(
            f"{key}={value}" for key, value in facts
        )
        if how is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise errors.precondition_not_met(op, f"there is NaN or infinity in {report}.")
        with contextlib.ExitStack() as stack:
            log = None
            if folder is not None:
                Path(folder).mkdir(parents=True, exist_ok=True)
                log = stack.enter_context((Path(folder) / f"worker_cpu.{os.getpid()}.log").open("a", encoding="utf-8"))
            print("[PRECISION]", *["[ERROR]"] * bad, "in", report, file=log)
    return counts, figures


def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """Checks one tensor. Returns its numbers of NaNs, infinities and zeros, and its maximum, minimum and mean."""
    check_tensor("check_numerics", "tensor", tensor)
    counts, figures = _examine(tensor._read(), op_type, var_name, debug_mode)
    return to_tensor(counts, "int64"), to_tensor([float(figure) for figure in figures], "float32")


class TensorCheckerConfig:
    """Which ops `enable_tensor_checker` examines the results of. `debug_step` is a range of calls of that function."""

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        check = Arguments(self).require
        lists = {"checked_op_list": checked_op_list, "skipped_op_list": skipped_op_list, "debug_step": debug_step}
        for name, value in lists.items():
            check(isinstance(value, list | tuple | None), name, value, "a list or a tuple")
        ok = debug_step is None or (len(debug_step) == 2 and debug_step[0] < debug_step[1])
        check(ok, "debug_step", debug_step, "a start and a later end", AssertionError)
        self.enable, self.debug_mode, self.output_dir = enable, DebugMode(debug_mode), output_dir
        self.checked_op_list, self.skipped_op_list, self.debug_step = checked_op_list, skipped_op_list, debug_step
        self.stack_height_limit, self.current_step_id = stack_height_limit, 0

    def update_and_check_step_id(self) -> bool:
        """Counts a step, and says whether it is to be checked."""
        step, steps = self.current_step_id, self.debug_step
        self.current_step_id += 1
        return bool(self.enable) and (steps is None or steps[0] <= step < steps[1])

    def start_check_nan_inf(self) -> None:
        _watch("check", self._check if self.enable else None)

    def stop_check_nan_inf(self) -> None:
        disable_tensor_checker()

    def _check(self, names: list[str], inputs: Sequence[Any], results: Sequence[Any]) -> None:
        chosen = not self.checked_op_list or not set(names).isdisjoint(self.checked_op_list)
        if chosen and set(names).isdisjoint(self.skipped_op_list or ()):
            for at, result in enumerate(results):
                if dtypes.BY_NUMPY[result.dtype] in dtypes.FLOATS:
                    _examine(result, names[0], f"output {at}", self.debug_mode, self.output_dir)


_watchers: dict[str, Callable[[list[str], Sequence[Any], Sequence[Any]], None]] = {}  # by purpose
_counts: collections.Counter[tuple[str, str]] = collections.Counter()


def _observe(call: dispatch.Call, run: Callable[..., Any], *arrays: Any) -> Any:
    op, result = call.op, run(*arrays)
    if not (op.restride or op.pieces):
        inputs = [array for array in arrays if array is not None]
        names = names_of(op.gradient_of[0] if op.gradient_of else op, inputs[0].ndim if inputs else 0)
        results = [arrays[at] for at in op.updates] or ([result] if op.single else result)
        for watcher in list(_watchers.values()):
            watcher([x + "_grad" * bool(op.gradient_of) for x in names], inputs, [x for x in results if x is not None])
    return result


def _watch(purpose: str, watcher: Any) -> Any:
    """Sets or, with None, removes the watcher for one purpose. Returns the one before."""
    previous = _watchers.pop(purpose, None)
    if watcher is not None:
        _watchers[purpose] = watcher
    dispatch.observe(_observe, bool(_watchers))
    return previous


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """From now on, examines the results of eager ops, forward and backward."""
    if checker_config.update_and_check_step_id():
        checker_config.start_check_nan_inf()
    else:
        checker_config.stop_check_nan_inf()


def disable_tensor_checker() -> None:
    """Undoes `enable_tensor_checker`."""
    _watch("check", None)


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a `forward`, so that the first of its ops to give NaN or infinity raises."""

    @functools.wraps(func)
    def checked(*args: Any, **kwargs: Any) -> Any:
        previous = _watch("check", TensorCheckerConfig(True)._check)
        try:
            return func(*args, **kwargs)
        finally:
            _watch("check", previous)

    return checked


def _count(names: list[str], inputs: Sequence[Any], results: Sequence[Any]) -> None:
    dtype = next((kind for x in (*inputs, *results) if (kind := dtypes.BY_NUMPY[x.dtype]).inexact), None)
    _counts[names[0], _COLUMNS.get(dtype, "Other")] += 1


def enable_operator_stats_collection() -> None:
    """Starts to count eager ops by the dtype that they run in."""
    _counts.clear()
    _watch("count", _count)


def disable_operator_stats_collection() -> None:
    """Stops counting, and prints the table."""
    if _watch("count", None) is not None:
        print(f"{'Op':<40}", *[f"{column + ' calls':>12}" for column in _COLUMNS.values()])
        for name in sorted({name for name, _ in _counts}):
            print(f"{name:<40}", *[f"{_counts[name, column]:>12}" for column in _COLUMNS.values()])


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Counts the ops inside, and prints the table at the end."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()


def compare_accuracy(
    dump_path: str, another_dump_path: str, output_filename: str, loss_scale: float = 1, dump_all_tensors: bool = False
) -> None:
    """Not supported."""
    raise errors.unimplemented("compare_accuracy", "Sampan writes no spreadsheets. Compare the two logs with diff.")
