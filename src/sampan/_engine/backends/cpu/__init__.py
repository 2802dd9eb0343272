"""The CPU back end. Importing a module here registers its lowerings."""

from sampan._engine.backends.cpu import convolution, matmul, moves, pooling, rows

__all__ = ["convolution", "matmul", "moves", "pooling", "rows"]
