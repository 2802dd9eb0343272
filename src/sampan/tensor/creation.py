"""Making tensors."""

import importlib as _importlib
import typing as _typing

from sampan.tensor import _conversion
from sampan.tensor._attributes import complex as complex
from sampan.tensor._attributes import polar as polar
from sampan.tensor._constructors import BFloat16Tensor as BFloat16Tensor
from sampan.tensor._constructors import BoolTensor as BoolTensor
from sampan.tensor._constructors import ByteTensor as ByteTensor
from sampan.tensor._constructors import CharTensor as CharTensor
from sampan.tensor._constructors import DoubleTensor as DoubleTensor
from sampan.tensor._constructors import FloatTensor as FloatTensor
from sampan.tensor._constructors import HalfTensor as HalfTensor
from sampan.tensor._constructors import IntTensor as IntTensor
from sampan.tensor._constructors import LongTensor as LongTensor
from sampan.tensor._constructors import MmapStorage as MmapStorage
from sampan.tensor._constructors import ShortTensor as ShortTensor
from sampan.tensor._constructors import asarray as asarray
from sampan.tensor._constructors import create_tensor as create_tensor
from sampan.tensor._creation import *
from sampan.tensor._ranges import *
from sampan.tensor._ranges import fill_constant as fill_constant
from sampan.tensor._refilling import cauchy_ as cauchy_
from sampan.tensor._refilling import geometric_ as geometric_
from sampan.tensor._scattering import diag_embed as diag_embed
from sampan.tensor._scattering import diagflat as diagflat
from sampan.tensor._stacking import split_with_sizes as split_with_sizes
from sampan.tensor._strides import resize_ as resize_
from sampan.tensor._strides import set_ as set_

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]

    def __getattr__(name):
        """Paddle defines these here, but ours belong to layers that stand on this one."""
        homes = {"create_parameter": "nn._param_attr", "create_global_var": "static"}
        if name == "tensor":
            return _conversion.as_tensor
        if name not in homes:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"sampan.{homes[name]}"), name)
