"""The ops on sequences: ordinary tensors of rows, with vectors of offsets beside them."""

from sampan.fluid._sequences import chains as chains
from sampan.fluid._sequences import decoding as decoding
from sampan.fluid._sequences import kernels as kernels
from sampan.fluid._sequences import recurrent as recurrent
from sampan.fluid._sequences import regrouping as regrouping
from sampan.fluid._sequences import within as within
from sampan.fluid._sequences.table import KINDS, PREFIX, add, append, join_levels

__all__ = ["KINDS", "PREFIX", "add", "append", "join_levels"]
