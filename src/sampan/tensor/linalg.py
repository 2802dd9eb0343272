"""Products of vectors and matrices, and norms."""

from sampan.tensor._products import bmm, cross, dot, matmul, mv, norm
from sampan.tensor._shapes import t, t_, transpose, transpose_

__all__ = ["bmm", "cross", "dot", "matmul", "mv", "norm", "t", "t_", "transpose", "transpose_"]
