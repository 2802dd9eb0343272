"""Data parallelism in a Program: a broadcast in the startup program, and an average before the update."""

from __future__ import annotations

from typing import Any

from sampan._engine.comm import replicas
from sampan._engine.comm.channel import Channel
from sampan.base._desc import OpRole
from sampan.base._program import default_startup_program
from sampan.static import program_guard


class CollectiveOptimizer:
    """An optimizer whose gradients are the mean over the ranks."""

    def __init__(self, optimizer: Any, channel: Channel, bucket_bytes: float) -> None:
        self._inner_opt, self._channel, self._bucket_bytes = optimizer, channel, bucket_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner_opt"), name)

    def backward(
        self,
        loss: Any,
        startup_program: Any = None,
        parameters: Any = None,
        no_grad_set: Any = None,
        callbacks: Any = None,
    ) -> list[tuple[Any, Any]]:
        main, startup = loss.block.program, startup_program or default_startup_program()
        pairs = self._inner_opt.backward(loss, startup, parameters, no_grad_set, callbacks)
        trained = {x.name for x, _ in pairs}
        facts = {x.name: replicas.fact_of(x, x.name not in trained) for x in main.all_parameters()}
        replicas.check_alike(self._channel, "minimize()", facts)
        started = startup.global_block().vars
        with program_guard(startup):
            replicas.broadcast(self._channel, [started[name] for name in facts if name in started], 0)
        with program_guard(main, startup), main._building(OpRole.Backward, loss.block, startup):
            means = replicas.averaged(self._channel, [gradient for _, gradient in pairs], self._bucket_bytes)
        return [(parameter, mean) for (parameter, _), mean in zip(pairs, means, strict=True)]

    def minimize(
        self,
        loss: Any,
        startup_program: Any = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
        *,
        parameters: Any = None,
    ) -> tuple[list[Any], list[tuple[Any, Any]]]:
        pairs = self.backward(loss, startup_program, parameters or parameter_list, no_grad_set)
        with program_guard(loss.block.program, startup_program or default_startup_program()):
            return self._inner_opt.apply_gradients(pairs), pairs
