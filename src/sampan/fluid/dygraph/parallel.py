"""Training one model in several processes."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

from sampan.distributed import parallel
from sampan.distributed.parallel import ParallelEnv
from sampan.nn import Layer

__all__ = ["DataParallel", "Env", "ParallelEnv", "ParallelStrategy", "prepare_context"]

Env = ParallelEnv


@dataclass
class ParallelStrategy:
    """This process's place in the job."""

    nranks: int = 1
    local_rank: int = 0
    trainer_endpoints: list[str] = field(default_factory=list)
    current_endpoint: str = ""


def prepare_context(strategy: ParallelStrategy | None = None) -> ParallelStrategy | None:
    """Joins the job that the environment describes, and returns what `DataParallel` takes: None if there is no job."""
    env = ParallelEnv()
    strategy = strategy or ParallelStrategy(env.nranks, env.local_rank, env.trainer_endpoints, env.current_endpoint)
    if strategy.nranks < 2:
        return None
    if (strategy.nranks, strategy.local_rank) != (env.nranks, env.local_rank):
        raise ValueError(
            f"prepare_context: the strategy says rank {strategy.local_rank} of {strategy.nranks}, but this process was "
            f"started as rank {env.local_rank} of {env.nranks}. Start it with `python -m paddle.distributed.launch`."
        )
    parallel.init_parallel_env()
    return strategy


class DataParallel(parallel.DataParallel):
    """`paddle.DataParallel`, for loops that call `scale_loss` and `apply_collective_grads`."""

    def __init__(self, layers: Layer, strategy: Any = None, *args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataParallel: this is the job's only process")
            super().__init__(layers, strategy, *args, **kwargs)
        self._was_called = False

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._reducer is not None:
            self._was_called = True
        return super().forward(*inputs, **kwargs)

    def apply_collective_grads(self) -> None:
        """Averages the gradients if `backward()` has not: 1.x let a loop call the inner model's methods directly."""
        if self._reducer is not None and not self._was_called:
            from sampan.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

            fused_allreduce_gradients(self._layers.parameters(), None)
        self._was_called = False
