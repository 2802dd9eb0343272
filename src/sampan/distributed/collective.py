"""An older import path for groups and collectives."""

from sampan import _missing
from sampan.distributed.communication._moves import all_gather, barrier, broadcast, scatter
from sampan.distributed.communication.group import Group, _get_global_group, get_group, is_initialized, new_group
from sampan.distributed.communication.reduce import ReduceOp, all_reduce

__all__ = [
    "Group",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "get_group",
    "is_initialized",
    "new_group",
    "scatter",
]

_get_default_group = _get_global_group
__getattr__ = _missing.getter(__name__)
