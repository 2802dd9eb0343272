"""Arrays of one element that pass for a number, as in `"%f" % loss`. Only fluid, whose losses have shape [1], uses any.

NumPy allowed that of every such array until recently.
"""

from __future__ import annotations

import contextvars
import sys
from typing import Any

import numpy as np

wanted = contextvars.ContextVar("single", default=False)  # whether `Tensor.numpy` gives them


class Single(np.ndarray[Any, Any]):
    def __float__(self) -> float:
        return float(self.item() if self.size == 1 else np.asarray(self))

    def __int__(self) -> int:
        return int(self.item() if self.size == 1 else np.asarray(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A file holds a plain array."""
        return np.asarray(self).__reduce_ex__(protocol)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        plain = np.asarray(array)
        return lenient(plain) if plain.ndim else plain[()]


def for_caller(array: Any) -> Any:
    """What `Tensor.numpy` gives a 1.x script, for which even `x[0, 0]` has shape [1]. Sampan sees no change."""
    frame = sys._getframe(2)
    while (module := frame.f_globals.get("__name__", "")) == "sampan._dialects" and frame.f_back:
        frame = frame.f_back
    return array if module.startswith("sampan.") else lenient(np.atleast_1d(array))


def lenient(value: Any) -> Any:
    return value.view(Single) if isinstance(value, np.ndarray) and value.ndim and value.size == 1 else value
