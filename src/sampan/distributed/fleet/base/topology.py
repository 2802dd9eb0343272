"""The layout of a job's ranks, which in Sampan has the data axis alone."""

from __future__ import annotations

import functools

from sampan.distributed import ParallelMode
from sampan.distributed.communication.group import Group, get_group, get_rank, get_world_size, is_initialized, new_group

__all__ = ["HybridCommunicateGroup", "ParallelMode"]

_HYBRID_PARALLEL_GROUP: HybridCommunicateGroup | None = None


class HybridCommunicateGroup:
    """What `fleet.get_hybrid_communicate_group` gives. On the other axes, each rank is a group by itself."""

    def __init__(self) -> None:
        self.global_rank, self.nranks = get_rank(), get_world_size()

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
