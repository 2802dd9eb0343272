"""The layers of object detectors. Where images have different numbers of boxes, a LoD says which are whose."""

from sampan import _missing
from sampan.fluid.layers import _boxes, _matching, _sampling_regions
from sampan.fluid.layers._boxes import *  # noqa: F403
from sampan.fluid.layers._matching import *  # noqa: F403
from sampan.fluid.layers._sampling_regions import *  # noqa: F403

__all__: list[str] = []
__all__ += _boxes.__all__
__all__ += _matching.__all__
__all__ += _sampling_regions.__all__

__getattr__ = _missing.getter(__name__)
