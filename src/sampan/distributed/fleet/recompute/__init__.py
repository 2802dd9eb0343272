"""Recomputation, under the path from which libraries import it. `fleet.recompute` itself is the function."""

from sampan import _missing
from sampan.distributed.fleet.recompute.recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]

__getattr__ = _missing.getter(__name__)
