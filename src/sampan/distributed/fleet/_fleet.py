"""The object behind the functions of `paddle.distributed.fleet`."""

from __future__ import annotations

import copy
import logging
import os
from typing import Any

from sampan._checks import Arguments
from sampan._engine.comm import channel, membership
from sampan._engine.core import errors
from sampan._engine.core.settings import LOCAL_RANKS
from sampan.distributed import DataParallel, ParallelEnv, barrier, get_rank, get_world_size, init_parallel_env
from sampan.distributed.fleet.base import topology
from sampan.distributed.fleet.base.distributed_strategy import DistributedStrategy
from sampan.distributed.fleet.base.role_maker import PaddleCloudRoleMaker
from sampan.distributed.fleet.base.util_factory import UtilBase
from sampan.framework._mode import in_dynamic_mode
from sampan.nn.layer.layers import Layer


class Fleet:
    """Fleet's collective mode."""

    def __init__(self) -> None:
        self.util = UtilBase()
        self._role_maker: PaddleCloudRoleMaker | None = None  # libraries test it to learn whether `init` has run
        self._user_defined_strategy: DistributedStrategy | None = None

    def init(
        self,
        role_maker: PaddleCloudRoleMaker | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Fleet:
        """Joins the job. Later changes to `strategy` have no effect."""
        check = Arguments("fleet.init").require
        check(isinstance(role_maker, PaddleCloudRoleMaker | None), "role_maker", role_maker, "a PaddleCloudRoleMaker")
        collective = is_collective or getattr(role_maker, "_is_collective", False)
        if not collective and os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
            raise errors.unimplemented("fleet.init", "Sampan has no parameter servers. Pass is_collective=True.")
        logging.getLogger("sampan.fleet").setLevel(log_level.upper() if isinstance(log_level, str) else log_level)
        self._adopt("fleet.init", DistributedStrategy() if strategy is None else strategy)
        if get_world_size() > 1:
            init_parallel_env()
        self._role_maker = role_maker or PaddleCloudRoleMaker(is_collective=True)
        layout = topology.CommunicateTopology(dims=[get_world_size(), 1, 1, 1, 1, 1])
        self._hcg = topology._HYBRID_PARALLEL_GROUP = topology.HybridCommunicateGroup(layout)
        return self

    def _adopt(self, call: str, strategy: Any) -> None:
        Arguments(call).require(
            isinstance(strategy, DistributedStrategy), "strategy", strategy, "a DistributedStrategy"
        )
        strategy._check(call, get_world_size())
        self._user_defined_strategy = copy.copy(strategy)

    def _strategy(self, call: str) -> DistributedStrategy:
        if self._user_defined_strategy is None:
            raise AssertionError(f"{call}: call fleet.init(is_collective=True) first.")
        return self._user_defined_strategy

    def distributed_model(self, model: Layer) -> Layer:
        """The model in a `DataParallel` or, on one rank, the model itself."""
        strategy = self._strategy("distributed_model")
        Arguments("distributed_model").require(isinstance(model, Layer), "model", model, "a Layer", AssertionError)
        if get_world_size() < 2:
            return model
        sizes = strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB
        return DataParallel(model, None, *sizes, strategy.find_unused_parameters)

    def distributed_optimizer(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> Any:
        """In static mode, an optimizer that averages gradients. In eager mode the model does, so it is unchanged."""
        self._strategy("distributed_optimizer")
        if strategy is not None:
            self._adopt("distributed_optimizer", strategy)
        if in_dynamic_mode() or get_world_size() < 2:
            return optimizer
        from sampan.distributed.fleet._static import CollectiveOptimizer

        chosen = self._strategy("distributed_optimizer")
        return CollectiveOptimizer(
            optimizer, channel.world(), chosen.fuse_all_reduce_ops * chosen.fuse_grad_size_in_MB * 2**20
        )

    def distributed_scaler(self, scaler: Any) -> Any:
        """The scaler itself: all ranks have the same gradients, so they find the same overflows."""
        return scaler

    def get_hybrid_communicate_group(self) -> topology.HybridCommunicateGroup:
        self._strategy("get_hybrid_communicate_group")
        return self._hcg

    def worker_index(self) -> int:
        return get_rank()

    def worker_num(self) -> int:
        return get_world_size()

    def is_first_worker(self) -> bool:
        return get_rank() == 0

    def is_worker(self) -> bool:
        return True

    def is_server(self) -> bool:
        return False

    def node_num(self) -> int:
        hosts = {endpoint.rpartition(":")[0] for endpoint in ParallelEnv().trainer_endpoints}
        return membership.integer("PADDLE_NNODES", membership.integer("SLURM_STEP_NUM_NODES", len(hosts)))

    def local_rank(self) -> int:
        """This rank's number on its host, as its launcher gave it."""
        return next((membership.integer(name, 0) for name in LOCAL_RANKS if name in os.environ), 0)

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        endpoints = ParallelEnv().trainer_endpoints
        return ",".join(endpoints) if to_string else endpoints

    def barrier_worker(self) -> None:
        if get_world_size() > 1:
            barrier()

    rank, nranks, world_size, rank_in_node = worker_index, worker_num, worker_num, local_rank
