"""Loss scaling, which lifts small gradients into the range of float16."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.core import modes
from sampan.amp._scaling import LossScale, all_finite, unscale
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor import Tensor, to_tensor

__all__ = ["AmpScaler", "GradScaler", "OptimizerState"]

_OPTIONS = ("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf")


class OptimizerState(enum.Enum):
    """How far an optimizer has come since the scaler's last update."""

    INIT = 0
    UNSCALED = 1
    STEPPED = 2


def _gradients(optimizer: Any) -> list[Any]:
    listed = getattr(optimizer, "_param_groups", None) or optimizer._parameter_list
    params = [param for item in listed for param in (item["params"] if isinstance(item, dict) else [item])]
    held = [param._grad for param in dict.fromkeys(params)]
    # A cleared gradient is zero at any scale.
    return [x.values if isinstance(x, RowSparse) else x for x in held if x is not None and not leaves._is_cleared(x)]


class AmpScaler:
    """`GradScaler` under its older name, with other defaults."""

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**15,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable, self._use_dynamic_loss_scaling = enable, bool(enable and use_dynamic_loss_scaling)
        self._init_loss_scaling = init_loss_scaling if enable else 1.0
        self._incr_ratio, self._decr_ratio = incr_ratio, decr_ratio
        self._incr_every_n_steps, self._decr_every_n_nan_or_inf = incr_every_n_steps, decr_every_n_nan_or_inf
        self._stages: dict[int, OptimizerState] = {}  # by optimizer
        self._finite: dict[int, Any] = {}
        if enable:
            Arguments(self).non_negative("incr_every_n_steps", incr_every_n_steps)
            Arguments(self).non_negative("decr_every_n_nan_or_inf", decr_every_n_nan_or_inf)
            self.set_incr_ratio(incr_ratio)
            self.set_decr_ratio(decr_ratio)
            self._state = LossScale(self, init_loss_scaling)
            # Libraries read this to learn whether the last step was skipped.
            self._found_inf = self._cache_found_inf = to_tensor([False]) if in_dynamic_mode() else None

    @property
    def _scale(self) -> Any:
        return self._state.scale if self._enable else None

    @_scale.setter
    def _scale(self, value: Any) -> None:
        self._state.scale = value

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the current scale."""
        if not self._enable:
            return var
        Arguments("scale").require(isinstance(var, Tensor), "var", var, "a Tensor", TypeError)
        with modes.setting(autocast=None):
            return var * self._scale

    def _unscale(self, optimizer: Any) -> None:
        if not self._enable:
            return
        if (stage := self._stages.get(id(optimizer))) is not None:
            done = "step()" if stage is OptimizerState.STEPPED else "unscale_()"
            raise RuntimeError(f"unscale_: this optimizer has had its {done}. Call update() before another round.")
        gradients = _gradients(optimizer)
        unscale(gradients, self._scale)
        self._finite[id(optimizer)] = all_finite(gradients)
        self._stages[id(optimizer)] = OptimizerState.UNSCALED
        ops.assign(self._found_inf, ~self._finite[id(optimizer)])

    def _may_step(self, optimizer: Any) -> bool:
        if self._stages.get(id(optimizer)) is OptimizerState.STEPPED:
            raise RuntimeError("step: this optimizer has had its step(). Call update() before another round.")
        if id(optimizer) not in self._stages:
            self._unscale(optimizer)
        self._stages[id(optimizer)] = OptimizerState.STEPPED
        return bool(self._finite[id(optimizer)])

    def _update(self) -> None:
        if self._use_dynamic_loss_scaling and self._finite:
            finite, *others = self._finite.values()
            for other in others:
                finite = finite & other
            self._state.update(finite, *[getattr(self, f"_{name}") for name in _OPTIONS])
        self._stages.clear()
        self._finite.clear()

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """After `backward` on a scaled loss: unscales, calls `optimizer.minimize` if all is finite, and updates."""
        if not self._enable:
            return optimizer.minimize(*args, **kwargs)
        if not in_dynamic_mode():
            from sampan.static.amp.decorator import _minimize_scaled

            options = [getattr(self, f"_{name}") for name in _OPTIONS] if self._use_dynamic_loss_scaling else None
            return _minimize_scaled(optimizer, self._state, options, *args, **kwargs)
        result = optimizer.minimize(*args, **kwargs) if self._may_step(optimizer) else (None, None)
        self._update()
        return result

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Also makes it the current scale."""
        self._init_loss_scaling = new_init_loss_scaling
        if self._enable:
            self._scale.fill_(float(new_init_loss_scaling))

    def get_incr_ratio(self) -> float:
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        Arguments(self).require(new_incr_ratio > 1, "incr_ratio", new_incr_ratio, "more than 1", AssertionError)
        self._incr_ratio = new_incr_ratio

    def get_decr_ratio(self) -> float:
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        Arguments(self).require(new_decr_ratio < 1, "decr_ratio", new_decr_ratio, "less than 1", AssertionError)
        self._decr_ratio = new_decr_ratio

    def get_incr_every_n_steps(self) -> int:
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        Arguments(self).non_negative("incr_every_n_steps", new_incr_every_n_steps)
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        Arguments(self).non_negative("decr_every_n_nan_or_inf", new_decr_every_n_nan_or_inf)
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf

    def state_dict(self) -> dict[str, Any]:
        """The scale, the counters and the options. It is empty if the scaler is off."""
        if not self._enable:
            return {}
        state = {"scale": self._scale.numpy(), **{name: getattr(self, f"_{name}") for name in _OPTIONS}}
        state |= {"incr_count": int(self._state.good), "decr_count": int(self._state.bad)}
        return state | {"use_dynamic_loss_scaling": self._use_dynamic_loss_scaling}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._enable:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: the state is empty. Was it saved by a scaler with enable=False?")
        state = {name: state_dict[name] for name in self.state_dict()}  # so that a missing key changes nothing
        self.set_init_loss_scaling(float(state.pop("scale")[0]))
        self._state.good.fill_(int(state.pop("incr_count")))
        self._state.bad.fill_(int(state.pop("decr_count")))
        for name, value in state.items():
            setattr(self, f"_{name}", value)


class GradScaler(AmpScaler):
    """Multiplies the loss before backward, divides the gradients afterwards, and skips a step if any is not finite.

    The scale grows by `incr_ratio` after `incr_every_n_steps` good steps in a row, and shrinks by `decr_ratio` after
    `decr_every_n_nan_or_inf` skipped ones.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        super().__init__(
            enable, init_loss_scaling, incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf,
            use_dynamic_loss_scaling,
        )  # fmt: skip

    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimizer's gradients by the scale now, so that they can be read or clipped before `step`."""
        self._unscale(optimizer)

    def step(self, optimizer: Any) -> None:
        """Unscales the gradients if need be, and calls `optimizer.step()` if all are finite."""
        if not self._enable or self._may_step(optimizer):
            optimizer.step()
        if not self._use_dynamic_loss_scaling:
            self._stages.pop(id(optimizer), None)
            self._finite.pop(id(optimizer), None)

    def update(self) -> None:
        """Adjusts the scale. Call it once per batch, after every optimizer's `step`."""
        self._update()
