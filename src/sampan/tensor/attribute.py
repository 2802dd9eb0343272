"""What kind of tensor something is."""

from sampan.tensor._attributes import imag, is_complex, is_floating_point, is_integer, rank, real, shape

__all__ = ["imag", "is_complex", "is_floating_point", "is_integer", "rank", "real", "shape"]
