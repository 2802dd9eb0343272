"""Data parallelism over processes: every rank runs the Program, and the gradients are averaged before each update."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.base._program import Program, default_startup_program
from sampan.distributed.fleet._fleet import Fleet
from sampan.fluid import _mode, io
from sampan.fluid.compiler import BuildStrategy, ExecutionStrategy
from sampan.fluid.contrib.mixed_precision import decorate

__all__ = ["Collective", "CollectiveOptimizer", "DistributedStrategy", "fleet"]


class DistributedStrategy(BuildStrategy):
    """`use_amp` trains in mixed precision. Local SGD and divided layers are refused, and the rest are hints."""

    use_amp: bool
    amp_loss_scaling: float

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(
            use_local_sgd=False, use_dist_fc=False, dist_fc_config=None, mode="nccl2", collective_mode=None,
            forward_recompute=False, recompute_checkpoints=[], enable_sequential_execution=False, use_amp=False,
            amp_loss_scaling=2**15, exec_strategy=ExecutionStrategy(), _ut4grad_allreduce=False,
        )  # fmt: skip


class CollectiveOptimizer:
    """Its `minimize` also sets `fleet.main_program`."""

    def __init__(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> None:
        _mode.building(call := "distributed_optimizer")
        strategy = strategy or DistributedStrategy()
        for name in ("use_local_sgd", "use_dist_fc"):
            Arguments(call).require(not getattr(strategy, name), name, True, "False", NotImplementedError)
        mode = vars(strategy)["collective_mode"]
        Arguments(call).require(mode != "local_sgd", "collective_mode", mode, "grad_allreduce", NotImplementedError)
        if strategy.use_amp:
            optimizer = decorate(optimizer, init_loss_scaling=strategy.amp_loss_scaling)
        self._optimizer = Fleet.distributed_optimizer(fleet, optimizer)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)

    def minimize(
        self, loss: Any, startup_program: Program | None = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> Any:
        result = self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)
        fleet.main_program = fleet._origin_program = fleet._transpiled_program = loss.block.program
        fleet.startup_program = startup_program or default_startup_program()
        return result


class Collective(Fleet):
    """The class of `fleet`."""

    main_program: Program | None = None
    startup_program: Program | None = None
    _origin_program: Program | None = None
    _transpiled_program: Program | None = None

    def init(self, role_maker: Any = None) -> None:  # type: ignore[override]
        """Joins the job."""
        super().init(role_maker, is_collective=True)

    def distributed_optimizer(self, optimizer: Any, strategy: Any = None) -> CollectiveOptimizer:
        return CollectiveOptimizer(optimizer, strategy)

    def split_files(self, files: list[str]) -> list[str]:
        """This rank's share."""
        return self.util.get_file_shard(files)

    def save_inference_model(
        self, executor: Any, dirname: str, feeded_var_names: Any = None, target_vars: Any = None,
        main_program: Program | None = None, export_for_deployment: bool = True,
    ) -> None:  # fmt: skip
        program = main_program or self._origin_program
        io.save_inference_model(
            dirname, feeded_var_names, target_vars, executor, program, export_for_deployment=export_for_deployment
        )

    def save_persistables(
        self, executor: Any, dirname: str, main_program: Program | None = None, filename: str | None = None
    ) -> None:
        io.save_persistables(executor, dirname, main_program or self._origin_program, filename)


fleet = Collective()
