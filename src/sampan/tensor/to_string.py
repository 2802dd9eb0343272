"""How tensors print."""

from sampan.tensor._printing import set_printoptions

__all__ = ["set_printoptions"]
