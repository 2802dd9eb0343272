"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import Tensor, scalar
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer._state import working_dtype
from sampan.optimizer.adam import _AdamFamily
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import _Adjuster, _Group, _rate_factor

__all__ = ["AdamW"]

_RATE, _DECAY = map(updates.adam.inputs.index, ("rate", "decay"))


@_missing.methods("optimizer")
class AdamW(_AdamFamily):
    """Adam that first multiplies each weight by `1 - rate * weight_decay`.

    `apply_decay_param_fun` maps a parameter's name to whether it decays, and `lr_ratio` maps a parameter to a factor
    on its rate. `use_lowprecision_moment` keeps the moments of a half-precision parameter with no master weight in
    its own dtype.
    """

    type = "adamw"

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Any], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        self._configure(learning_rate, beta1, beta2, epsilon, lazy_mode, multi_precision, amsgrad)
        for label, function in (("lr_ratio", lr_ratio), ("apply_decay_param_fun", apply_decay_param_fun)):
            Arguments(self).require(function is None or callable(function), label, function, "callable", AssertionError)
        self._weight_decay = self._as_decay(weight_decay)
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun
        self._use_lowprecision_moment = use_lowprecision_moment
        super().__init__(learning_rate, parameters, None, grad_clip, name)

    def _as_decay(self, decay: Any) -> float:
        if not isinstance(decay, Tensor):
            Arguments(self).number("weight_decay", decay)
        return float(decay)

    def _adopt_decay(self, group: dict[str, Any]) -> None:
        group["weight_decay"] = self._as_decay(group.get("weight_decay", self._weight_decay))

    def _moment_dtype(self, param: Any) -> dtypes.DType:
        low = self._use_lowprecision_moment and not self._multi_precision
        return param._type.dtype if low else working_dtype(param)

    def _adjuster(self, group: _Group) -> _Adjuster:
        ratio, decays = self._lr_ratio, self._apply_decay_param_fun
        decay = float(group.get("weight_decay", self._weight_decay))

        def adjust(param: Any, inputs: list[Any], dtype: dtypes.DType) -> None:
            if ratio is not None:
                inputs[_RATE] = self._live_rate(_rate_factor(param) * float(ratio(param)), dtype)
            if decay and (decays is None or decays(param.name)):
                inputs[_DECAY] = scalar(decay, dtype)

        return adjust
