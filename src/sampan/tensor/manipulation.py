"""Reshaping, joining, splitting, gathering and scattering."""

import typing as _typing

from sampan.tensor._attributes import as_complex as as_complex
from sampan.tensor._attributes import as_real as as_real
from sampan.tensor._attributes import cast as cast
from sampan.tensor._attributes import cast_ as cast_
from sampan.tensor._attributes import tolist as tolist
from sampan.tensor._attributes import view_as_complex as view_as_complex
from sampan.tensor._attributes import view_as_real as view_as_real
from sampan.tensor._einsum import tensordot as tensordot
from sampan.tensor._gathering import *
from sampan.tensor._indexing import index_put as index_put
from sampan.tensor._indexing import index_put_ as index_put_
from sampan.tensor._joining import *
from sampan.tensor._joining import repeat as repeat
from sampan.tensor._labels import *
from sampan.tensor._scattering import *
from sampan.tensor._scattering import fill_diagonal_tensor as fill_diagonal_tensor
from sampan.tensor._scattering import fill_diagonal_tensor_ as fill_diagonal_tensor_
from sampan.tensor._shapes import *
from sampan.tensor._sorting import masked_fill as masked_fill
from sampan.tensor._sorting import masked_fill_ as masked_fill_
from sampan.tensor._sorting import unique as unique
from sampan.tensor._stacking import *
from sampan.tensor._strides import *
from sampan.tensor._writing import fill_ as fill_
from sampan.tensor._writing import fill_diagonal_ as fill_diagonal_
from sampan.tensor._writing import zero_ as zero_
from sampan.tensor.array import _tensor_array_to_tensor

reverse, take_along_dim = flip, take_along_axis
tensor_array_to_tensor = _tensor_array_to_tensor

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]
