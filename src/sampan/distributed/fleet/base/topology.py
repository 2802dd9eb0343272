"""The layout of a job's ranks, which in Sampan has the data axis alone."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.distributed import ParallelMode
from sampan.distributed.communication.group import Group, get_group, get_rank, get_world_size, is_initialized, new_group

__all__ = ["CommunicateTopology", "HybridCommunicateGroup", "ParallelMode"]

_HYBRID_PARALLEL_GROUP: HybridCommunicateGroup | None = None


class CommunicateTopology:
    """The number of ranks along each named axis. Only "data" may have more than one."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ["data", "pipe", "sharding", "sep", "context", "model"],
        dims: Sequence[int] = [1, 1, 1, 1, 1, 1],
    ) -> None:
        if not all(extent > 0 for extent in dims):
            raise errors.invalid_argument("CommunicateTopology", f"dims must be positive, but are {dims}.")
        self._dims = dict(zip(hybrid_group_names, dims, strict=True))
        if others := [name for name, extent in self._dims.items() if extent > 1 and name != "data"]:
            raise errors.unimplemented("CommunicateTopology", f"Sampan has only the data axis, not {others}.")

    def get_hybrid_group_names(self) -> list[str]:
        return list(self._dims)

    def get_dim(self, axis_name: str) -> int:
        return self._dims[axis_name]

    def world_size(self) -> int:
        return self._dims.get("data", 1)


class HybridCommunicateGroup:
    """What `fleet.get_hybrid_communicate_group` gives. On the other axes, each rank is a group by itself."""

    def __init__(self, topology: CommunicateTopology, hybrid_configs: Any = None) -> None:
        """`hybrid_configs` holds only tuning hints for the axes that Sampan lacks."""
        self.global_rank, self.nranks, self._topo = get_rank(), get_world_size(), topology
        size = topology.world_size()
        Arguments(self).require(size == self.nranks, "the topology's size", size, str(self.nranks), AssertionError)

    def topology(self) -> CommunicateTopology:
        return self._topo

    @functools.cached_property
    def _alone(self) -> Group:
        return new_group([self.global_rank])

    def get_parallel_mode(self) -> int:
        return ParallelMode.DATA_PARALLEL

    def get_global_rank(self) -> int:
        return self.global_rank

    def get_data_parallel_world_size(self) -> int:
        return self.nranks

    def get_data_parallel_group(self) -> Group | None:
        return get_group() if is_initialized() else self._alone

    def get_model_parallel_rank(self) -> int:
        return 0

    def get_model_parallel_world_size(self) -> int:
        return 1

    def get_model_parallel_group(self) -> Group:
        return self._alone

    get_data_parallel_rank = get_model_parallel_group_src_rank = get_sharding_parallel_group_src_rank = get_global_rank
    get_data_parallel_group_src_rank = get_stage_id = get_model_parallel_rank
    get_sharding_parallel_rank = get_sep_parallel_rank = get_model_parallel_rank
    get_sharding_parallel_world_size = get_pipe_parallel_world_size = get_model_parallel_world_size
    get_sep_parallel_world_size = get_model_parallel_world_size
    get_sharding_parallel_group = get_pipe_parallel_group = get_sep_parallel_group = get_model_parallel_group
