"""Means, spreads and quantiles."""

import typing as _typing

from sampan.tensor._statistics import *

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    __all__ = [name for name in dir() if not name.startswith("_")]
