"""An import path that PyTorch's users expect."""

from sampan.nn.layer.layers import Layer as Module

__all__ = ["Module"]
