"""The CPU back end. Importing a module here registers its lowerings."""

from sampan._engine.backends import moves
from sampan._engine.backends.cpu import (
    attention,
    convolution,
    lattices,
    lstm,
    matmul,
    overlaps,
    pooling,
    rearranging,
    recurrence,
    regions,
    resampling,
    rows,
    scans,
    warping,
)

__all__ = [
    "attention",
    "convolution",
    "lattices",
    "lstm",
    "matmul",
    "moves",
    "overlaps",
    "pooling",
    "rearranging",
    "recurrence",
    "regions",
    "resampling",
    "rows",
    "scans",
    "warping",
]
