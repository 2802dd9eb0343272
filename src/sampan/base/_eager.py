"""`core.eager`: the eager half of Paddle's native library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import _missing
from sampan._engine.core.modes import mode
from sampan.autograd import PyLayer, PyLayerContext, saved_tensors_hooks
from sampan.tensor import Tensor

__all__ = ["PyLayer", "PyLayerContext", "Tensor", "register_saved_tensors_hooks", "reset_saved_tensors_hooks"]

__getattr__ = _missing.getter("sampan.base.core.eager")


def register_saved_tensors_hooks(pack_hook: Callable[[Any], Any], unpack_hook: Callable[[Any], Any]) -> None:
    """Like entering `saved_tensors_hooks`."""
    saved_tensors_hooks(pack_hook, unpack_hook).__enter__()


def reset_saved_tensors_hooks() -> None:
    """Removes this thread's hooks."""
    mode.packer = None
