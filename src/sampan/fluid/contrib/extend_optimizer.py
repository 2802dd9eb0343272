"""Weight decay that does not pass through an optimizer's moments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan.autograd import no_grad
from sampan.fluid.optimizer import Optimizer

__all__ = ["extend_with_decoupled_weight_decay"]


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[Optimizer]:
    """A subclass that takes `weight_decay` first, and shrinks the weights by that share before each update."""
    ok = isinstance(base_optimizer, type) and issubclass(base_optimizer, Optimizer)
    Arguments("extend_with_decoupled_weight_decay").require(ok, "base_optimizer", base_optimizer, "a class", TypeError)

    class OptimizerWithDecoupledWeightDecay(base_optimizer):  # type: ignore[valid-type,misc]
        def __init__(
            self, weight_decay: Any, apply_decay_param_fun: Callable[[str], bool] | None = None, **kwargs: Any
        ) -> None:
            super().__init__(**kwargs)
            self._coeff, self._decayed = weight_decay, apply_decay_param_fun or (lambda _: True)

        def _optimize(self, chosen: Any) -> None:
            with no_grad():
                for param, _ in chosen or ():
                    if self._decayed(param.name):
                        ops.assign(param, param - param * self._coeff)
            super()._optimize(chosen)

        def step(self) -> None:
            self._optimize(self.backward(None))

    return OptimizerWithDecoupledWeightDecay
