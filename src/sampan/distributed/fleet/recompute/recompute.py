"""The longest of the import paths of `recompute`."""

from sampan import _missing
from sampan.autograd._recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]

__getattr__ = _missing.getter(__name__)
