"""The older name of `paddle.base`."""

import sys as _sys

from sampan.base import core, framework

__all__ = ["core", "framework"]

# They are the very same modules, so that a switch set through one name shows through the other.
_sys.modules[f"{__name__}.core"], _sys.modules[f"{__name__}.framework"] = core, framework
