"""Arithmetic, elementwise functions and reductions."""

import typing as _typing

from sampan.tensor import _binary
from sampan.tensor._binary import *
from sampan.tensor._combining import *
from sampan.tensor._gathering import take as take
from sampan.tensor._numbers import *
from sampan.tensor._products import addmm as addmm
from sampan.tensor._products import addmm_ as addmm_
from sampan.tensor._products import inverse as inverse
from sampan.tensor._products import kron as kron
from sampan.tensor._products import mm as mm
from sampan.tensor._products import outer as outer
from sampan.tensor._reductions import *
from sampan.tensor._running import *
from sampan.tensor._searching import isin as isin
from sampan.tensor._special import *
from sampan.tensor._unary import *

# Private in Paddle, but libraries import them.
_add_with_axis = _binary.with_axis(_binary.add)
_subtract_with_axis = _binary.with_axis(_binary.subtract)
_multiply_with_axis = _binary.with_axis(_binary.multiply)
_divide_with_axis = _binary.with_axis(_binary.divide)

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]
