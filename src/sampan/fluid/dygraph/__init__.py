"""The eager mode of Paddle 1.x."""

from sampan import _missing
from sampan.fluid.dygraph import (
    backward_strategy,
    base,
    checkpoint,
    container,
    jit,
    learning_rate_scheduler,
    nn,
    parallel,
)
from sampan.fluid.dygraph import layer_object_helper as layer_object_helper
from sampan.fluid.dygraph import layers as layers
from sampan.fluid.dygraph.backward_strategy import *  # noqa: F403
from sampan.fluid.dygraph.base import *  # noqa: F403
from sampan.fluid.dygraph.checkpoint import *  # noqa: F403
from sampan.fluid.dygraph.container import *  # noqa: F403
from sampan.fluid.dygraph.jit import *  # noqa: F403
from sampan.fluid.dygraph.layers import Layer
from sampan.fluid.dygraph.learning_rate_scheduler import *  # noqa: F403
from sampan.fluid.dygraph.nn import *  # noqa: F403
from sampan.fluid.dygraph.parallel import *  # noqa: F403

__all__ = ["Layer"]
__all__ += backward_strategy.__all__
__all__ += base.__all__
__all__ += checkpoint.__all__
__all__ += container.__all__
__all__ += jit.__all__
__all__ += learning_rate_scheduler.__all__
__all__ += nn.__all__
__all__ += parallel.__all__

__getattr__ = _missing.getter(__name__)
