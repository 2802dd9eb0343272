"""The layers of Paddle 1.x, as functions. Each adds ops to a Program or, in dygraph, runs at once."""

from sampan import _missing
from sampan.base._variable import Variable as Variable
from sampan.fluid.layers import io, loss, nn, ops, tensor
from sampan.fluid.layers.io import *  # noqa: F403
from sampan.fluid.layers.loss import *  # noqa: F403
from sampan.fluid.layers.nn import *  # noqa: F403
from sampan.fluid.layers.ops import *  # noqa: F403
from sampan.fluid.layers.tensor import *  # noqa: F403

__all__: list[str] = []
__all__ += io.__all__
__all__ += loss.__all__
__all__ += nn.__all__
__all__ += ops.__all__
__all__ += tensor.__all__

__getattr__ = _missing.getter(__name__)
