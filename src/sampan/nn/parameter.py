"""An import path that PyTorch's users expect."""

from sampan.nn._parameter import EagerParamBase as Parameter

__all__ = ["Parameter"]
