"""Random tensors."""

import typing as _typing

from sampan.tensor._chances import *
from sampan.tensor._refilling import *
from sampan.tensor._sampling import *

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]
