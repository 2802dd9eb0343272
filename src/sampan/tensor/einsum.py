"""Einstein summation."""

from sampan.tensor._einsum import einsum

__all__ = ["einsum"]
