"""Helpers for training under fleet."""

from sampan import _missing
from sampan.autograd._recompute import recompute, recompute_sequential
from sampan.distributed.fleet.utils import hybrid_parallel_util as hybrid_parallel_util
from sampan.distributed.fleet.utils import log_util as log_util

__all__ = ["recompute", "recompute_sequential"]

__getattr__ = _missing.getter(__name__)
