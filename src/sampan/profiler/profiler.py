"""The profiler, and the export of what it records."""

from __future__ import annotations

import datetime
import enum
import json
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dispatch, errors
from sampan._engine.core.op import Op
from sampan.profiler._schedule import ProfilerState, as_scheduler, make_scheduler
from sampan.profiler.profiler_statistic import _NANOSECONDS, SortedKeys, SummaryView, _tables
from sampan.profiler.utils import RecordEvent, TracerEventType, _note, _Range, _traces

__all__ = ["Profiler", "ProfilerState", "ProfilerTarget", "export_chrome_tracing", "make_scheduler"]


class ProfilerTarget(enum.Enum):
    """A kind of device to watch."""

    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM_DEVICE = 3


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each trace to a new file in a folder."""

    def export(profiler: Profiler) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"host_{platform.node()}pid_{os.getpid()}"
        name = f"{worker}_time_{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.json"
        profiler.export(os.path.join(dir_name, name))

    return export


class Profiler:
    """Times steps and, in those that `scheduler` picks, records each eager op and each `RecordEvent`.

    By default every step is recorded, and the trace goes to ./profiler_log.
    """

    def __init__(
        self, *, targets: Iterable[ProfilerTarget] | None = None, scheduler: Any = None,
        on_trace_ready: Callable[[Profiler], None] | None = None, record_shapes: bool = False,
        profile_memory: bool = False, timer_only: bool = False, emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = [], with_flops: bool = False,
    ) -> None:  # fmt: skip
        lacking = {"profile_memory": profile_memory, "emit_nvtx": emit_nvtx, "with_flops": with_flops}
        lacking |= {
            str(other): True for other in (*(targets or ()), *custom_device_types) if other != ProfilerTarget.CPU
        }
        if asked := [name for name, given in lacking.items() if given]:
            # As Paddle does for a device that it lacks: a wish to measure must not stop the training.
            warnings.warn(f"Profiler: only time on the CPU is recorded, not {', '.join(asked)}.", stacklevel=2)
        self.scheduler, self.record_shapes, self.timer_only = as_scheduler(scheduler), record_shapes, timer_only
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("./profiler_log/")
        self.step_num, self.current_state = 0, self.scheduler(0)
        self.profiler_result: list[_Range] | None = None
        self._step: RecordEvent | None = None
        self._began = 0.0
        self._steps: list[tuple[float, int | None]] = []  # seconds and samples, since the last `step_info`

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _observe(self, op: Op, run: Callable[..., Any], *arrays: Any) -> Any:
        start = time.perf_counter_ns()
        result = run(*arrays)
        shapes = [array.shape for array in arrays if array is not None] if self.record_shapes else None
        _traces.get(self, []).append(_note(op.name, TracerEventType.Operator, start, shapes))
        return result

    def _hand_over(self) -> None:
        if self in _traces:
            dispatch.observe(self._observe, False)
            self.profiler_result = _traces.pop(self)
            self.on_trace_ready(self)

    def start(self) -> None:
        """Begins a step."""
        self.current_state = self.scheduler(self.step_num)
        if self.timer_only or self.current_state in (ProfilerState.CLOSED, ProfilerState.READY):
            self._hand_over()
        elif self not in _traces:
            _traces[self] = []
            dispatch.observe(self._observe, True)
        self._step = RecordEvent(f"ProfileStep#{self.step_num}", TracerEventType.ProfileStep)
        self._step.begin()
        self._began = time.perf_counter()

    def step(self, num_samples: int | None = None) -> None:
        """Ends a step, and begins the next."""
        if self._step is None:
            raise errors.precondition_not_met("Profiler.step", "call start() first.")
        self._steps.append((time.perf_counter() - self._began, num_samples))
        self._step.end()
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._hand_over()
        self.step_num += 1
        self.start()

    def stop(self) -> None:
        """Ends the profile, and hands over a trace that is under way."""
        if self._step is not None:
            self._step.end()
        self._step = None
        self._hand_over()

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and the speed of the steps since the last call."""
        steps, self._steps = self._steps, []
        if not (seconds := sum(duration for duration, _ in steps)):
            return ""
        samples = sum(count or 0 for _, count in steps)
        speed = f"{(samples or len(steps)) / seconds:.3f} {(unit or 'samples') if samples else 'steps'}/s"
        return f" batch_cost: {seconds / len(steps):.5f} s ips: {speed}"

    def export(self, path: str = "", format: str = "json") -> None:
        """Writes the latest trace for chrome://tracing or Perfetto."""
        if format != "json":
            raise errors.unimplemented("Profiler.export", f"format={format!r} is not supported. Use 'json'.")
        if self.profiler_result is None:
            return
        events = [
            {"name": each.name, "cat": each.kind.name, "ph": "X", "ts": each.start / 1e3, "dur": each.duration / 1e3}
            | {"pid": os.getpid(), "tid": each.thread, "args": {"input_shapes": each.shapes} if each.shapes else {}}
            for each in self.profiler_result
        ]
        with open(path, "w", encoding="ascii") as file:
            json.dump({"displayTimeUnit": "ms", "traceEvents": events}, file)

    def summary(
        self, sorted_by: SortedKeys = SortedKeys.CPUTotal, op_detail: bool = True, thread_sep: bool = False,
        time_unit: str = "ms", views: SummaryView | Sequence[SummaryView] | None = None,
    ) -> None:  # fmt: skip
        """Prints tables of the latest trace. An op has no parts, so `op_detail` has nothing to add."""
        Arguments("Profiler.summary").choice("time_unit", time_unit, *_NANOSECONDS)
        chosen = [views] if isinstance(views, SummaryView) else views or list(SummaryView)
        for line in _tables(self.profiler_result or (), sorted_by, thread_sep, time_unit, chosen):
            print(line)
