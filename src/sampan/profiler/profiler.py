"""The profiler, and the export of what it records."""

from __future__ import annotations

import datetime
import enum
import os
import platform
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.backends import measuring
from sampan._engine.core import errors
from sampan.device import cuda
from sampan.profiler._schedule import ProfilerState, as_scheduler, make_scheduler
from sampan.profiler._steps import StepTimer
from sampan.profiler._tables import NANOSECONDS, Tables
from sampan.profiler._trace import Trace, check_format
from sampan.profiler.profiler_statistic import SortedKeys, SummaryView
from sampan.profiler.utils import RecordEvent, TracerEventType

__all__ = [
    "Profiler", "ProfilerState", "ProfilerTarget", "export_chrome_tracing", "export_protobuf", "make_scheduler",
]  # fmt: skip


class ProfilerTarget(enum.Enum):
    """A kind of device to watch."""

    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM_DEVICE = 3


def _exporter(folder: str, worker: str | None, format: str) -> Callable[[Profiler], None]:
    def export(profiler: Profiler) -> None:
        name = worker or f"host_{platform.node()}pid_{os.getpid()}"
        name = f"{name}_time_{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.{format}"
        profiler.export(os.path.join(folder, name), format)

    return export


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each trace to a new file in a folder."""
    return _exporter(dir_name, worker_name, "json")


def export_protobuf(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """Likewise, in the format that `load_profiler_result` reads."""
    return _exporter(dir_name, worker_name, "pb")


class Profiler:
    """Times steps and, in those that `scheduler` picks, records each op, kernel, layer and `RecordEvent`.

    By default every step is recorded, and the trace goes to ./profiler_log.
    """

    def __init__(
        self, *, targets: Iterable[ProfilerTarget] | None = None, scheduler: Any = None,
        on_trace_ready: Callable[[Profiler], None] | None = None, record_shapes: bool = False,
        profile_memory: bool = False, timer_only: bool = False, emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = [], with_flops: bool = False,
    ) -> None:  # fmt: skip
        present = [ProfilerTarget.CPU, *([ProfilerTarget.GPU] if targets and cuda.device_count() else [])]
        lacking = [str(target) for target in (*(targets or ()), *custom_device_types) if target not in present]
        if lacking := lacking + ["emit_nvtx"] * bool(emit_nvtx):
            # As Paddle does for a device that it lacks: a wish to measure must not stop the training.
            warnings.warn(f"Profiler: there is nothing to record for {', '.join(lacking)}.", stacklevel=2)
        ok = on_trace_ready is None or callable(on_trace_ready)
        Arguments("Profiler").require(ok, "on_trace_ready", on_trace_ready, "a function of the profiler", TypeError)
        self.scheduler, self.record_shapes, self.timer_only = as_scheduler(scheduler), record_shapes, timer_only
        self.profile_memory, self.with_flops, self.emit_nvtx = profile_memory, with_flops, emit_nvtx
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("./profiler_log/")
        self.step_num, self.current_state = 0, self.scheduler(0)
        self.profiler_result: Trace | None = None
        self._trace: Trace | None = None
        self._step: RecordEvent | None = None
        self._timer = StepTimer()

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _hear(self, *heard: Any) -> None:
        if (trace := self._trace) is not None:
            trace.hear(*heard)

    def _hand_over(self) -> None:
        measuring.listen(self._hear, False)
        if self._trace is not None:
            self.profiler_result, self._trace = self._trace.close(), None
            self.on_trace_ready(self)

    def _begin_step(self) -> None:
        state = self.current_state = self.scheduler(self.step_num)
        if self.timer_only or state in (ProfilerState.CLOSED, ProfilerState.READY):
            self._hand_over()
        elif self._trace is None:
            self._trace = Trace(self.record_shapes, self.profile_memory)
        # A READY step is measured and thrown away, so that the first recorded one finds its plans made.
        measuring.listen(self._hear, not self.timer_only and state is not ProfilerState.CLOSED)
        self._step = RecordEvent(f"ProfileStep#{self.step_num}", TracerEventType.ProfileStep)
        self._step.begin()
        self._timer.begin()

    def start(self) -> None:
        """Begins the first step."""
        if self._step is None:
            self._begin_step()

    def step(self, num_samples: int | None = None) -> None:
        """Ends a step, and begins the next."""
        if self._step is None:
            raise errors.precondition_not_met("Profiler.step", "call start() first.")
        self._timer.end(num_samples)
        self._step.end()
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._hand_over()
        self.step_num += 1
        self._begin_step()

    def stop(self) -> None:
        """Hands over a trace that is under way. With `timer_only`, it prints the speed of the steps after the tenth."""
        if self._step is None:
            return
        self._step.end()
        self._step, report = None, self._timer.stop()
        self._hand_over()
        if self.timer_only and report:
            print(report)

    def step_info(self, unit: str | None = None) -> str:
        """The mean wait for data, the mean time and the speed of the steps since the last call."""
        return self._timer.recent(unit or "samples")

    def _latest(self, call: str) -> Trace | None:
        """Scripts call `summary` whether or not they passed `timer_only`, so that draws no warning."""
        if self.profiler_result is None and not self.timer_only:
            why = "One is ready after stop(), or after the last of the steps that `scheduler` picks."
            warnings.warn(f"Profiler.{call}: there is no trace yet. {why}", stacklevel=3)
        return self.profiler_result

    def export(self, path: str = "", format: str = "json") -> None:
        """Writes the latest trace: "json" for Perfetto and chrome://tracing, or "pb" for `load_profiler_result`."""
        check_format(format)
        if (trace := self._latest("export")) is not None:
            trace.save(path, format)

    def summary(
        self, sorted_by: SortedKeys = SortedKeys.CPUTotal, op_detail: bool = True, thread_sep: bool = False,
        time_unit: str = "ms", views: SummaryView | Sequence[SummaryView] | None = None,
    ) -> None:  # fmt: skip
        """Prints tables of the latest trace. `op_detail` lists the kernels of a compiled op that has several."""
        arguments = Arguments("Profiler.summary")
        arguments.choice("time_unit", time_unit, *NANOSECONDS)
        arguments.require(isinstance(sorted_by, SortedKeys), "sorted_by", sorted_by, "one of SortedKeys", TypeError)
        chosen: list[Any] = list(views) if isinstance(views, list | tuple) else [] if views is None else [views]
        ok = all(isinstance(view, SummaryView) for view in chosen)
        arguments.require(ok, "views", views, "a SummaryView or a list of them", TypeError)
        if (trace := self._latest("summary")) is not None:
            tables = Tables(trace, sorted_by, time_unit, thread_sep, op_detail, self.with_flops)
            for line in tables.lines(chosen or list(SummaryView)):
                print(line)
