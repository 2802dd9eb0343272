"""What `Profiler.summary` can show, and in which order."""

import enum

__all__ = ["SortedKeys", "SummaryView"]


class SortedKeys(enum.Enum):
    """The column that orders a table. An op has one time wherever it runs, so both sets of keys order alike."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3
    GPUTotal = 4
    GPUAvg = 5
    GPUMax = 6
    GPUMin = 7


class SummaryView(enum.Enum):
    """The tables. One with no rows is left out."""

    DeviceView = 0
    OverView = 1
    ModelView = 2
    DistributedView = 3
    KernelView = 4
    OperatorView = 5
    MemoryView = 6
    MemoryManipulationView = 7
    UDFView = 8
