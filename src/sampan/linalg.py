"""Linear algebra."""

from sampan.tensor._products import cross, matmul, norm, vector_norm
from sampan.tensor._products import inverse as inv

__all__ = ["cross", "inv", "matmul", "norm", "vector_norm"]
