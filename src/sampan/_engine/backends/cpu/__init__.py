"""The CPU back end. Importing a module here registers its lowerings."""

from sampan._engine.backends import moves
from sampan._engine.backends.cpu import (
    attention,
    cofactors,
    convolution,
    lattices,
    lstm,
    matmul,
    ordering,
    overlaps,
    pooling,
    rearranging,
    recurrence,
    regions,
    resampling,
    rows,
    scans,
    shuffling,
    warping,
)

__all__ = [
    "attention",
    "cofactors",
    "convolution",
    "lattices",
    "lstm",
    "matmul",
    "moves",
    "ordering",
    "overlaps",
    "pooling",
    "rearranging",
    "recurrence",
    "regions",
    "resampling",
    "rows",
    "scans",
    "shuffling",
    "warping",
]
