"""Most of the layers. Each is defined in a private module, by its job."""

from sampan.fluid.layers import _activations, _arithmetic, _dense
from sampan.fluid.layers._activations import *  # noqa: F403
from sampan.fluid.layers._arithmetic import *  # noqa: F403
from sampan.fluid.layers._dense import *  # noqa: F403

__all__: list[str] = []
__all__ += _activations.__all__
__all__ += _arithmetic.__all__
__all__ += _dense.__all__
