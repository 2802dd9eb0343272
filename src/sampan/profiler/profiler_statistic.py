"""Tables of the recorded ranges."""

from __future__ import annotations

import enum
import statistics
from collections.abc import Collection, Iterator, Sequence

from sampan.profiler.utils import TracerEventType as _Kind
from sampan.profiler.utils import _Range

__all__ = ["SortedKeys", "SummaryView"]


class SortedKeys(enum.Enum):
    """The column that orders a table. There is no GPU time, so those keys order as the CPU's do."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3
    GPUTotal = 4
    GPUAvg = 5
    GPUMax = 6
    GPUMin = 7


class SummaryView(enum.Enum):
    """The tables. Those of devices, kernels and memory are always empty, and so left out."""

    DeviceView = 0
    OverView = 1
    ModelView = 2
    DistributedView = 3
    KernelView = 4
    OperatorView = 5
    MemoryView = 6
    MemoryManipulationView = 7
    UDFView = 8


_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
_COLUMNS = {"Total": sum, "Avg": statistics.fmean, "Max": max, "Min": min}
_TABLES = {
    SummaryView.OverView: ("Overview", set(_Kind)),
    SummaryView.ModelView: ("Model", {_Kind.Dataloader, _Kind.Forward, _Kind.Backward, _Kind.Optimization}),
    SummaryView.DistributedView: ("Distribution", {_Kind.Communication}),
    SummaryView.OperatorView: ("Operator", {_Kind.Operator, _Kind.PythonOp}),
    SummaryView.UDFView: ("UserDefined", {_Kind.UserDefined, _Kind.PythonUserDefined}),
}


def _tables(
    trace: Sequence[_Range], key: SortedKeys, by_thread: bool, unit: str, views: Collection[SummaryView]
) -> Iterator[str]:
    for view, (title, kinds) in _TABLES.items():
        durations: dict[str, list[float]] = {}
        for each in trace:
            if view in views and each.kind in kinds:
                name = each.kind.name if view is SummaryView.OverView else each.name
                name = (name if name.isprintable() else repr(name)) + f" (thread {each.thread})" * by_thread
                durations.setdefault(name, []).append(each.duration / _NANOSECONDS[unit])
        if not durations:
            continue
        rows = {name: [column(times) for column in _COLUMNS.values()] for name, times in durations.items()}  # type: ignore[operator]
        width = max(4, *map(len, rows))
        yield f"{title} Summary (time unit: {unit})"
        yield f"{'Name':<{width}}{'Calls':>8}" + "".join(f"{column:>16}" for column in _COLUMNS)
        for name in sorted(rows, key=lambda name: -rows[name][key.value % len(_COLUMNS)]):
            yield f"{name:<{width}}{len(durations[name]):>8}" + "".join(f"{time:>16.3f}" for time in rows[name])
        yield ""
