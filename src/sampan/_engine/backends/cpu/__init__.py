"""The CPU back end. Importing a module here registers its lowerings."""

from sampan._engine.backends.cpu import (
    attention,
    convolution,
    lattices,
    lstm,
    matmul,
    moves,
    pooling,
    rearranging,
    recurrence,
    regions,
    resampling,
    rows,
    scans,
)

__all__ = [
    "attention",
    "convolution",
    "lattices",
    "lstm",
    "matmul",
    "moves",
    "pooling",
    "rearranging",
    "recurrence",
    "regions",
    "resampling",
    "rows",
    "scans",
]
