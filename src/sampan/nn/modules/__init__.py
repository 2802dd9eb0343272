"""An import path that PyTorch's users expect."""

from sampan.nn.modules import container, module
from sampan.nn.modules.module import Module

__all__ = ["Module", "container", "module"]
