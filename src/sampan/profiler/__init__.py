"""Timing steps, marked ranges, ops and the kernels of compiled graphs."""

from sampan.profiler._schedule import ProfilerState, make_scheduler
from sampan.profiler.profiler import Profiler, ProfilerTarget, export_chrome_tracing, export_protobuf
from sampan.profiler.profiler_statistic import SortedKeys, SummaryView
from sampan.profiler.utils import RecordEvent, TracerEventType, load_profiler_result

__all__ = [
    "Profiler", "ProfilerState", "ProfilerTarget", "RecordEvent", "SortedKeys", "SummaryView", "TracerEventType",
    "export_chrome_tracing", "export_protobuf", "load_profiler_result", "make_scheduler",
]  # fmt: skip
