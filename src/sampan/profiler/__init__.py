"""Timing steps, marked ranges and eager ops."""

from sampan import _missing
from sampan.profiler._schedule import ProfilerState, make_scheduler
from sampan.profiler.profiler import Profiler, ProfilerTarget, export_chrome_tracing
from sampan.profiler.profiler_statistic import SortedKeys, SummaryView
from sampan.profiler.utils import RecordEvent, TracerEventType

__all__ = [
    "Profiler", "ProfilerState", "ProfilerTarget", "RecordEvent", "SortedKeys", "SummaryView", "TracerEventType",
    "export_chrome_tracing", "make_scheduler",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)
