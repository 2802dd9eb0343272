"""Most of the layers. Each is defined in a private module, by its job."""

from sampan import _missing
from sampan.fluid._counters import autoincreased_step_counter
from sampan.fluid.layers import (
    _activations,
    _arithmetic,
    _dense,
    _images,
    _indexing,
    _labelling,
    _norms,
    _random,
    _scores,
    _shapes,
    _windows,
)
from sampan.fluid.layers._activations import *  # noqa: F403
from sampan.fluid.layers._arithmetic import *  # noqa: F403
from sampan.fluid.layers._dense import *  # noqa: F403
from sampan.fluid.layers._images import *  # noqa: F403
from sampan.fluid.layers._indexing import *  # noqa: F403
from sampan.fluid.layers._labelling import *  # noqa: F403
from sampan.fluid.layers._norms import *  # noqa: F403
from sampan.fluid.layers._random import *  # noqa: F403
from sampan.fluid.layers._scores import *  # noqa: F403
from sampan.fluid.layers._shapes import *  # noqa: F403
from sampan.fluid.layers._windows import *  # noqa: F403

__all__ = ["autoincreased_step_counter"]
__all__ += _activations.__all__
__all__ += _arithmetic.__all__
__all__ += _dense.__all__
__all__ += _images.__all__
__all__ += _indexing.__all__
__all__ += _norms.__all__
__all__ += _random.__all__
__all__ += _scores.__all__
__all__ += _shapes.__all__
__all__ += _windows.__all__
__all__ += _labelling.__all__

__getattr__ = _missing.getter(__name__)
