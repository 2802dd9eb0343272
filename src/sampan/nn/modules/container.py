"""An import path that PyTorch's users expect."""

from sampan.nn.layer.container import LayerDict as ModuleDict
from sampan.nn.layer.container import LayerList as ModuleList

__all__ = ["ModuleDict", "ModuleList"]
