"""The update rules. Where Paddle 3 has the same one, its fused op is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import optimizer as modern
from sampan import tensor
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import updates
from sampan.base._desc import OpRole
from sampan.base._variable import Variable
from sampan.fluid.optimizer._base import Optimizer
from sampan.optimizer.adam import _WithBetas
from sampan.optimizer.optimizer import _Adjuster, _Group, _Pairs


class SGDOptimizer(Optimizer):
    """`weight -= rate * gradient`."""

    type = "sgd"
    _op, _skips_absent_rows = updates.sgd, modern.SGD._skips_absent_rows


class MomentumOptimizer(Optimizer):
    """`velocity = momentum * velocity + gradient`, then `weight -= rate * velocity`."""

    type = "momentum"
    _op, _attrs, _operands = updates.momentum, modern.Momentum._attrs, modern.Momentum._operands
    _rescale_grad = 1.0

    def __init__(
        self, learning_rate: Any, momentum: float, parameter_list: Any = None, use_nesterov: bool = False,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_given(AssertionError, momentum=momentum)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = momentum, use_nesterov


class AdagradOptimizer(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far."""

    type = "adagrad"
    _op, _attrs, _operands = updates.adagrad, modern.Adagrad._attrs, modern.Adagrad._operands
    _skips_absent_rows = modern.Adagrad._skips_absent_rows

    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, parameter_list: Any = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None, initial_accumulator_value: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self.initial_accumulator_value = epsilon, initial_accumulator_value


class _Moments(Optimizer, _WithBetas):
    def __init__(
        self, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        for label, beta in (("beta1", beta1), ("beta2", beta2)):
            Arguments(self).require(not isinstance(beta, Variable), label, beta, "a number", NotImplementedError)
        self._set_betas(learning_rate, beta1, beta2, epsilon)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)


def _is_sparse(param: Any, grad: Any, regularization: Any) -> bool:
    """A Program's gradients are all dense, but Paddle's would be sparse if only sparse embeddings read the table."""
    if regularization is not None or getattr(param, "regularizer", None) is not None:
        return False
    if not getattr(param, "_is_sparse_table", False):
        return type(grad) is RowSparse
    readers = [op for op in param.block.ops if param.name in op.input_arg_names and op.desc._role is OpRole.Forward]
    return all(op.type.startswith("lookup_table") for op in readers)


class AdamOptimizer(_Moments):
    """Unlike in Paddle 2 and 3, `epsilon` is added to the root of the second moment before its bias is corrected.

    With `lazy_mode`, the rows that a sparse gradient does not list keep their weights and moments.
    """

    type = "adam"
    _op = updates.early_adam

    def __init__(
        self, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, parameter_list, regularization, grad_clip, name)
        self._lazy_mode = lazy_mode

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [*self._moments(param, "moment1", "moment2"), *self._powers(param, group, "beta1", "beta2")]

    def _skips_absent_rows(self, group: _Group, penalized: bool) -> bool:
        return self._lazy_mode

    def _attrs(self, group: _Group) -> Attrs:
        return (*super()._attrs(group), ("ahead", "sparse" in group))

    def _update(self, pairs: _Pairs, group: _Group, regularize: bool) -> None:
        """For a sparse gradient, Paddle 1.8 corrects the bias as if it were a step further on."""
        sparse = {id(param) for param, grad in pairs if _is_sparse(param, grad, self.regularization)}
        super()._update([pair for pair in pairs if id(pair[0]) not in sparse], group, regularize)
        if sparse:
            super()._update([pair for pair in pairs if id(pair[0]) in sparse], {"sparse": True}, regularize)


class AdamaxOptimizer(_Moments):
    """Adam that divides by a fading maximum of the gradient's magnitude."""

    type = "adamax"
    _op, _operands = updates.adamax, modern.Adamax._operands


class LambOptimizer(AdamOptimizer):
    """Adam without bias correction and with decoupled decay, whose step has `learning_rate` times the weight's norm."""

    type = "lamb"
    _op = updates.lamb

    def __init__(
        self, learning_rate: Any = 0.001, lamb_weight_decay: float = 0.01, beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-6, parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Any], bool] | None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, parameter_list, regularization, grad_clip, name)
        self._weight_decay, self._excluded = lamb_weight_decay, exclude_from_weight_decay_fn or (lambda _: False)

    def _attrs(self, group: _Group) -> Attrs:
        return (*_WithBetas._attrs(self, group), ("always_adapt", True))

    def _adjuster(self, group: _Group) -> _Adjuster:
        def adjust(param: Any, inputs: list[Any], dtype: DType) -> None:
            # Checkpoints hold the powers of the betas, but zeros in their place correct nothing.
            decay = None if self._excluded(param) else scalar(float(self._weight_decay), dtype)
            inputs[-2:] = tensor.zeros([1], dtype), tensor.zeros([1], dtype), decay

        return adjust


class RMSPropOptimizer(Optimizer):
    """Divides the gradient by the root of a running mean of its square or, if `centered`, of its variance."""

    type = "rmsprop"
    _op, _attrs, _operands = updates.rmsprop, modern.RMSProp._attrs, modern.RMSProp._operands

    def __init__(
        self, learning_rate: Any, rho: float = 0.95, epsilon: float = 1e-6, momentum: float = 0.0,
        centered: bool = False, parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_given(ValueError, learning_rate=learning_rate, rho=rho, epsilon=epsilon, momentum=momentum)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered


class _ByFormula(Optimizer):
    """A rule of ordinary ops: `_stepped` gives the new weight, and the new value of each accumulator of `_kinds`."""

    _kinds: tuple[str, ...] = ()

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [self._add_accumulator(kind, param) for kind in self._kinds]

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> None:
        param, grad = param_and_grad
        rate, state = self._create_param_lr(param_and_grad).reshape([]).astype(param.dtype), self._operands(param, {})
        for target, value in zip((param, *state), self._stepped(param, grad, rate, state), strict=True):
            ops.assign(target, value)


def _norm(x: Any) -> Any:
    return (x * x).sum().sqrt()


class DecayedAdagradOptimizer(_ByFormula):
    """Divides the gradient by the root of a running mean of its square."""

    type = "decayed_adagrad"
    _kinds = ("moment",)

    def __init__(
        self, learning_rate: Any, decay: float = 0.95, epsilon: float = 1e-6, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._decay, self._epsilon = decay, epsilon

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        moment = self._decay * state[0] + (1 - self._decay) * g * g
        return w - rate * g / (moment.sqrt() + self._epsilon), moment


class AdadeltaOptimizer(_ByFormula):
    """Scales the gradient by the ratio of recent steps to recent gradients.

    As in Paddle 1.8, the rate is not used, and the recent steps include a first estimate of this one.
    """

    type = "adadelta"
    _kinds = ("_avg_squared_grad", "_avg_squared_update")

    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, rho: float = 0.95, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_given(ValueError, learning_rate=learning_rate, epsilon=epsilon, rho=rho)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        rho, epsilon = self._rho, self._epsilon
        squares = rho * state[0] + (1 - rho) * g * g
        steps = rho * state[1] + (1 - rho) * (state[1] + epsilon) / (squares + epsilon) * g * g
        return w - ((steps + epsilon) / (squares + epsilon)).sqrt() * g, squares, steps


class LarsMomentumOptimizer(_ByFormula):
    """Momentum whose rate is scaled, for each parameter, by the ratio of its norm to its gradient's."""

    type = "lars_momentum"
    _kinds = ("velocity",)

    def __init__(
        self, learning_rate: Any, momentum: float, lars_coeff: float = 0.001, lars_weight_decay: float = 0.0005,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._lars_coeff, self._lars_weight_decay = momentum, lars_coeff, lars_weight_decay

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        size, length, decay = _norm(w), _norm(g), self._lars_weight_decay
        rate = tensor.where((size > 0) & (length > 0), rate * self._lars_coeff * size / (length + decay * size), rate)
        velocity = self._momentum * state[0] + rate * (g + decay * w)
        return w - velocity, velocity


class FtrlOptimizer(_ByFormula):
    """Follows the regularized leader (McMahan and others, 2013). `l1` makes small weights exactly zero."""

    type = "ftrl"
    _kinds = ("squared", "linear")

    def __init__(
        self, learning_rate: Any, l1: float = 0.0, l2: float = 0.0, lr_power: float = -0.5, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._l1, self._l2, self._lr_power = l1, l2, lr_power

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        squared = state[0] + g * g
        before, after = (total**-self._lr_power / rate for total in (state[0], squared))
        linear = state[1] + g - (after - before) * w
        shrunk = (self._l1 * linear.sign() - linear) / (after + 2 * self._l2)
        return tensor.where(linear.abs() > self._l1, shrunk, tensor.zeros_like(w)), squared, linear


class DpsgdOptimizer(_ByFormula):
    """Clips each gradient to the norm `clip`, and adds normal noise of deviation `sigma / batch_size`."""

    type = "dpsgd"

    def __init__(
        self, learning_rate: Any = 0.001, clip: float = 0.9, batch_size: float = 0.999, sigma: float = 1e-8,
        parameter_list: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameter_list)
        Arguments(self).require(batch_size != 0, "batch_size", batch_size, "positive")
        self._clip, self._batch_size, self._sigma = clip, batch_size, sigma

    def _stepped(self, w: Any, g: Any, rate: Any, state: Sequence[Any]) -> Sequence[Any]:
        noise = tensor.randn(list(w.shape), w.dtype) * (self._sigma / self._batch_size)
        return [w - rate * (g / (_norm(g) / self._clip).clip(min=1) + noise)]
