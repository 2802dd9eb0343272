"""Finding where NaN and infinity first appear, and which precision each op runs in."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors, modes
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Op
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


def _examine(tensor: Tensor, op: str, name: str, how: DebugMode, folder: str | None = None) -> tuple[Any, Any]:
    values = tensor._read().astype(np.float64)
    counts = [int(test.sum()) for test in (np.isnan(values), np.isinf(values), values == 0)]
    with np.errstate(all="ignore"):
        figures = (
            [np.fmax.reduce(values, None), np.fmin.reduce(values, None), values.mean()] if values.size else [0] * 3
        )
    bad, overflows = any(counts[:2]), max(figures[0], -figures[1]) > float(np.finfo(np.float16).max)
    if bad or how is DebugMode.CHECK_ALL or (overflows and how is DebugMode.CHECK_ALL_FOR_OVERFLOW):
        facts = zip(("num_nan", "num_inf", "num_zero", "max", "min", "mean"), (*counts, *figures))
        report = f"[op={op}, tensor={name}, {tensor._type}], " + ", ".join(f"{key}={value}" for key, value in facts)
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
    counts, figures = _examine(tensor, op_type, var_name, debug_mode)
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

    def _check(self, names: list[str], inputs: Sequence[Any], results: Sequence[Any]) -> None:
        chosen = not self.checked_op_list or not set(names).isdisjoint(self.checked_op_list)
        if chosen and set(names).isdisjoint(self.skipped_op_list or ()):
            for at, result in enumerate(results):
                if result is not None and result.dtype in dtypes.FLOATS:
                    _examine(result, names[0], f"output {at}", self.debug_mode, self.output_dir)


class _Watching(threading.local):
    def __init__(self) -> None:
        self.watchers: dict[str, Callable[[list[str], Sequence[Any], Sequence[Any]], None]] = {}
        self.counts: collections.Counter[tuple[str, str]] = collections.Counter()


_watching = _Watching()


def _observe(op: Op, inputs: Sequence[Any], result: Any) -> None:
    if any(x is not None and x._type.strides is None for x in inputs) or op.restride or op.pieces:
        return
    rank = next((x.ndim for x in inputs if x is not None), 0)
    names = [f"{name}_grad" for name in names_of(op.gradient_of[0], rank)] if op.gradient_of else names_of(op, rank)
    results = [inputs[at] for at in op.updates] or ([result] if op.single else result)
    for watcher in _watching.watchers.values():
        watcher(names, inputs, [x for x in results if x is not None and x._type.strides is not None])


def _watch(purpose: str, watcher: Any) -> Any:
    """Sets or, with None, removes this thread's watcher for one purpose. Returns the one before."""
    previous = _watching.watchers.pop(purpose, None)
    if watcher is not None:
        _watching.watchers[purpose] = watcher
    if _watching.watchers and mode.observer is None:
        modes.overrides.append(None)
    elif not _watching.watchers and mode.observer is not None:
        modes.overrides.pop()
    mode.observer = _observe if _watching.watchers else None
    return previous


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """From now on, examines the results of this thread's ops, forward and backward."""
    step, steps = checker_config.current_step_id, checker_config.debug_step
    checker_config.current_step_id += 1
    active = checker_config.enable and (steps is None or steps[0] <= step < steps[1])
    _watch("check", checker_config._check if active else None)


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
    dtype = next((x.dtype for x in (*inputs, *results) if x is not None and x.dtype.inexact), None)
    _watching.counts[names[0], _COLUMNS.get(dtype, "Other")] += 1


def enable_operator_stats_collection() -> None:
    """Starts to count this thread's ops by the dtype that they run in."""
    _watching.counts.clear()
    _watch("count", _count)


def disable_operator_stats_collection() -> None:
    """Stops counting, and prints the table."""
    if _watch("count", None) is not None:
        print(f"{'Op':<40}", *[f"{column + ' calls':>12}" for column in _COLUMNS.values()])
        for name in sorted({name for name, _ in _watching.counts}):
            print(f"{name:<40}", *[f"{_watching.counts[name, column]:>12}" for column in _COLUMNS.values()])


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
