"""The CPU back end. Importing a module here registers its lowerings."""

from sampan._engine.backends.cpu import attention, convolution, lstm, matmul, moves, pooling, resampling, rows

__all__ = ["attention", "convolution", "lstm", "matmul", "moves", "pooling", "resampling", "rows"]
