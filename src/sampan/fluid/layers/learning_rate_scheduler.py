"""Learning rates that change with the step: a variable of a Program or, in dygraph, a decay for the optimizer."""

from __future__ import annotations

import functools
import importlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from sampan import tensor
from sampan._checks import Arguments
from sampan.autograd import no_grad
from sampan.base._program import default_main_program
from sampan.fluid._counters import step_counter
from sampan.fluid._mode import building
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor import Tensor

__all__ = [
    "cosine_decay", "exponential_decay", "inverse_time_decay", "linear_lr_warmup", "natural_exp_decay", "noam_decay",
    "piecewise_decay", "polynomial_decay",
]  # fmt: skip

_F = TypeVar("_F", bound=Callable[..., Any])


def _schedule(decay: str, **fixed: Any) -> Callable[[_F], _F]:
    """In dygraph the call makes the class of that name, which has the same parameters."""

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if in_dynamic_mode():
                decays = importlib.import_module("sampan.fluid.dygraph.learning_rate_scheduler")
                return getattr(decays, decay)(**inspect.signature(function).bind(*args, **kwargs).arguments, **fixed)
            with default_main_program()._lr_schedule_guard(), no_grad():
                return function(*args, **kwargs)

        return cast(_F, wrapper)

    return decorate


def _decay_step_counter(begin: int = 0) -> Tensor:
    """The number of the step, as a float32."""
    return step_counter("@LR_DECAY_COUNTER@", begin, 1).astype("float32")


def _periods(decay_steps: float, staircase: bool) -> Tensor:
    periods = _decay_step_counter() / decay_steps
    return periods.floor() if staircase else periods


def _kept(name: str, rate: Tensor) -> Any:
    """Checkpoints hold some rates under fixed names."""
    variable = building().state(name, [1], rate.dtype, 0)
    tensor.assign(rate, variable)
    return variable


@_schedule("NoamDecay")
def noam_decay(d_model: float, warmup_steps: float, learning_rate: Any = 1.0) -> Any:
    """Rises in proportion to the step for `warmup_steps`, and then falls with its inverse root."""
    step = _decay_step_counter(1)
    return learning_rate * d_model**-0.5 * tensor.minimum(step**-0.5, step * warmup_steps**-1.5)


@_schedule("ExponentialDecay")
def exponential_decay(learning_rate: Any, decay_steps: float, decay_rate: float, staircase: bool = False) -> Any:
    """`learning_rate * decay_rate ** t`, where t is step / decay_steps, rounded down if `staircase`."""
    return learning_rate * float(decay_rate) ** _periods(decay_steps, staircase)


@_schedule("NaturalExpDecay")
def natural_exp_decay(learning_rate: Any, decay_steps: float, decay_rate: float, staircase: bool = False) -> Any:
    """`learning_rate * exp(-decay_rate * t)`, with t as in `exponential_decay`."""
    return learning_rate * (-decay_rate * _periods(decay_steps, staircase)).exp()


@_schedule("InverseTimeDecay")
def inverse_time_decay(learning_rate: Any, decay_steps: float, decay_rate: float, staircase: bool = False) -> Any:
    """`learning_rate / (1 + decay_rate * t)`, with t as in `exponential_decay`."""
    return learning_rate / (1 + decay_rate * _periods(decay_steps, staircase))


@_schedule("PolynomialDecay")
def polynomial_decay(
    learning_rate: Any, decay_steps: float, end_learning_rate: float = 0.0001, power: float = 1.0, cycle: bool = False
) -> Any:
    """Falls to `end_learning_rate` at `decay_steps`. With `cycle` it then heads for the next multiple of that."""
    periods = _periods(decay_steps, False)
    done = periods / periods.ceil().clip(min=1) if cycle else periods.clip(max=1)
    return (learning_rate - end_learning_rate) * (1 - done) ** power + end_learning_rate


@_schedule("PiecewiseDecay", begin=0)
def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Any:
    """The value that belongs to the first boundary which the step has not reached, or else the last."""
    Arguments("piecewise_decay").require(
        len(values) == len(boundaries) + 1, "values", values, "one more than boundaries"
    )
    step, rate = _decay_step_counter(), tensor.full([1], float(values[-1]), "float32")
    for boundary, value in reversed(list(zip(boundaries, values))):
        rate = tensor.where(step < float(boundary), tensor.full([1], float(value), "float32"), rate)
    return _kept("learning_rate", rate)


@_schedule("CosineDecay")
def cosine_decay(learning_rate: Any, step_each_epoch: float, epochs: float) -> Any:
    """Falls to zero along half a cosine wave, once in an epoch."""
    return learning_rate * 0.5 * ((_periods(step_each_epoch, True) * math.pi / epochs).cos() + 1)


@_schedule("LinearLrWarmup")
def linear_lr_warmup(learning_rate: Any, warmup_steps: float, start_lr: float, end_lr: float) -> Any:
    """Goes from `start_lr` towards `end_lr` for `warmup_steps`, and is `learning_rate` from then on."""
    step = _decay_step_counter()
    later = learning_rate if isinstance(learning_rate, Tensor) else tensor.full([1], float(learning_rate), "float32")
    rising = float(start_lr) + (float(end_lr) - float(start_lr)) * (step / float(warmup_steps))
    return _kept("learning_rate_warmup", tensor.where(step < warmup_steps, rising.astype(later.dtype), later))
