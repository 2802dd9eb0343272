"""Reshaping, joining, splitting, gathering and scattering."""

import typing as _typing

from sampan.tensor._attributes import as_complex as as_complex
from sampan.tensor._attributes import as_real as as_real
from sampan.tensor._attributes import cast as cast
from sampan.tensor._attributes import cast_ as cast_
from sampan.tensor._einsum import tensordot as tensordot
from sampan.tensor._gathering import *
from sampan.tensor._indexing import index_put as index_put
from sampan.tensor._indexing import index_put_ as index_put_
from sampan.tensor._joining import *
from sampan.tensor._shapes import *
from sampan.tensor._sorting import masked_fill as masked_fill
from sampan.tensor._sorting import masked_fill_ as masked_fill_
from sampan.tensor._sorting import unique as unique

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]
