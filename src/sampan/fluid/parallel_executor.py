"""The older way to run a data-parallel Program."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.base._program import Program, default_main_program
from sampan.base._scope import Scope, global_scope
from sampan.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from sampan.fluid.executor import Executor
from sampan.static import cpu_places, cuda_places

__all__ = ["BuildStrategy", "ExecutionStrategy", "ParallelExecutor"]


class ParallelExecutor:
    """An executor that is bound to one program, on CPU_NUM places."""

    def __init__(
        self, use_cuda: bool, loss_name: str | None = None, main_program: Program | None = None,
        share_vars_from: ParallelExecutor | None = None, exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None, num_trainers: int = 1, trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:  # fmt: skip
        check = Arguments(self).require
        check((num_trainers, trainer_id) == (1, 0), "num_trainers", num_trainers, "1", NotImplementedError)
        known = isinstance(share_vars_from, ParallelExecutor | None)
        check(known, "share_vars_from", share_vars_from, "a ParallelExecutor", AssertionError)
        self._places = cuda_places() if use_cuda else cpu_places()
        self._scope: Scope = scope or (share_vars_from._scope if share_vars_from else global_scope())
        self._program = CompiledProgram(main_program or default_main_program())
        self._program.with_data_parallel(loss_name, build_strategy, exec_strategy, places=self._places)
        self._executor = Executor(self._places[0])

    def run(self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True) -> list[Any]:
        """As `Executor.run`. `feed_dict` is the older name of `feed`."""
        feed = feed_dict if feed is None else feed
        return self._executor.run(self._program, feed, fetch_list, scope=self._scope, return_numpy=return_numpy)

    @property
    def device_count(self) -> int:
        return len(self._places)

    def drop_local_exe_scopes(self) -> None:
        """There is nothing to do: a run keeps no temporaries."""
