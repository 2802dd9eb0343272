"""The layers of Paddle 1.x, as functions. Each adds ops to a Program or, in dygraph, runs at once."""

from sampan import _missing
from sampan.base._variable import Variable as Variable
from sampan.fluid.layers import (
    control_flow,
    detection,
    distributions,
    io,
    learning_rate_scheduler,
    loss,
    metric_op,
    nn,
    ops,
    sequence_lod,
    tensor,
)
from sampan.fluid.layers import rnn as _rnn
from sampan.fluid.layers import utils as utils
from sampan.fluid.layers.control_flow import *  # noqa: F403
from sampan.fluid.layers.detection import *  # noqa: F403
from sampan.fluid.layers.distributions import *  # noqa: F403
from sampan.fluid.layers.io import *  # noqa: F403
from sampan.fluid.layers.learning_rate_scheduler import *  # noqa: F403
from sampan.fluid.layers.loss import *  # noqa: F403
from sampan.fluid.layers.metric_op import *  # noqa: F403
from sampan.fluid.layers.nn import *  # noqa: F403
from sampan.fluid.layers.ops import *  # noqa: F403
from sampan.fluid.layers.rnn import *  # noqa: F403
from sampan.fluid.layers.sequence_lod import *  # noqa: F403
from sampan.fluid.layers.tensor import *  # noqa: F403

__all__: list[str] = []
__all__ += control_flow.__all__
__all__ += detection.__all__
__all__ += distributions.__all__
__all__ += io.__all__
__all__ += learning_rate_scheduler.__all__
__all__ += loss.__all__
__all__ += metric_op.__all__
__all__ += nn.__all__
__all__ += ops.__all__
__all__ += _rnn.__all__
__all__ += sequence_lod.__all__
__all__ += tensor.__all__

__getattr__ = _missing.getter(__name__)
