"""Recurrent layers, cells and decoders. Each is defined in a private module, by its job."""

from sampan.fluid.layers import _cells, _decoding, _recurrent
from sampan.fluid.layers._cells import *  # noqa: F403
from sampan.fluid.layers._decoding import *  # noqa: F403
from sampan.fluid.layers._recurrent import *  # noqa: F403

__all__: list[str] = []
__all__ += _cells.__all__
__all__ += _decoding.__all__
__all__ += _recurrent.__all__
