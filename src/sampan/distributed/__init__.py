"""Training on many processes."""

import importlib as _importlib
import typing as _typing

from sampan import _missing
from sampan.distributed import collective as collective
from sampan.distributed import parallel as parallel
from sampan.distributed._environment import ParallelEnv
from sampan.distributed._spawn import spawn
from sampan.distributed.communication import stream as stream
from sampan.distributed.communication._moves import (
    P2POp,
    all_gather,
    alltoall,
    alltoall_single,
    barrier,
    batch_isend_irecv,
    broadcast,
    gather,
    irecv,
    isend,
    recv,
    scatter,
    send,
    wait,
)
from sampan.distributed.communication._objects import (
    all_gather_object,
    broadcast_object_list,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from sampan.distributed.communication.group import (
    destroy_process_group,
    get_backend,
    get_group,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_available,
    is_initialized,
    new_group,
)
from sampan.distributed.communication.reduce import ReduceOp, all_reduce, reduce, reduce_scatter
from sampan.distributed.launch.main import launch
from sampan.distributed.parallel import DataParallel

__all__ = [
    "DataParallel",
    "P2POp",
    "ParallelEnv",
    "ParallelMode",
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather",
    "get_backend",
    "get_group",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "irecv",
    "is_available",
    "is_initialized",
    "isend",
    "launch",
    "new_group",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_scatter",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
    "spawn",
    "wait",
]


class ParallelMode:
    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


def __getattr__(name: str) -> _typing.Any:
    if name in ("fleet", "sharding"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name in ("group_sharded_parallel", "save_group_sharded_model"):
        return getattr(__getattr__("sharding"), name)
    return _missing.attribute(__name__, name)
