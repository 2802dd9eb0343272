"""The layer objects of Paddle 1.x."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import _missing, nn
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.fluid.dygraph._convolutions import Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose, Pool2D
from sampan.fluid.dygraph._norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, SpectralNorm
from sampan.fluid.initializer import Constant
from sampan.fluid.layers._activations import _dropped, _sloped
from sampan.fluid.layers._calls import activated, operand, widened
from sampan.fluid.layers._recurrent import gru_step
from sampan.framework._mode import static_builder
from sampan.nn import Layer, functional
from sampan.static.nn._rarer import _chances, _contrasted
from sampan.tensor import Tensor

__all__ = [
    "NCE", "BCELoss", "BatchNorm", "BilinearTensorProduct", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose",
    "Dropout", "Embedding", "GRUUnit", "GroupNorm", "InstanceNorm", "L1Loss", "LayerNorm", "Linear", "MSELoss",
    "NLLLoss", "PRelu", "Pool2D", "SpectralNorm",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)


class Linear(Layer):
    """input @ weight + bias, then the activation that `act` names."""

    def __init__(
        self, input_dim: int, output_dim: int, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._act = act
        self.weight = self.create_parameter([input_dim, output_dim], param_attr, dtype)
        self.bias = self.create_parameter([output_dim], bias_attr, dtype, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        out = functional.linear(operand("Linear", "input", input), self.weight, self.bias)
        return activated("Linear", out, self._act)


class Embedding(Layer):
    """The rows that ids of any shape name of a table of shape `size`."""

    def __init__(
        self, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
        padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        if is_distributed:
            raise errors.unimplemented("Embedding", "is_distributed=True needs a parameter server.")
        super().__init__(dtype=dtype)
        self._size, self._sparse, self._padding_idx = size, is_sparse, padding_idx
        self.weight = self.create_parameter(list(size), param_attr, dtype)

    def forward(self, input: Tensor) -> Tensor:
        ids = operand("Embedding", "input", input)
        return functional.embedding(ids, self.weight, self._padding_idx, sparse=self._sparse)


class Dropout(Layer):
    """Zeroes elements at random, until `eval()`. As in 1.x, `is_test` counts only in a Program."""

    def __init__(
        self, p: float = 0.5, seed: int | None = None, dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:  # fmt: skip
        Arguments(self).require(isinstance(p, int | float) and 0 <= p <= 1, "p", p, "from 0 to 1", AssertionError)
        super().__init__()
        self._dropout_prob, self._seed = p, seed
        self._dropout_implementation, self._is_test = dropout_implementation, is_test

    def forward(self, input: Tensor) -> Tensor:
        off = not self.training or (self._is_test and static_builder() is not None)
        return _dropped(input, self._dropout_prob, off, self._seed, self._dropout_implementation)


class PRelu(Layer):
    """A leaky ReLU that learns its slope, from 1: one for "all", or one for each "channel" or each "element"."""

    def __init__(
        self, mode: str, channel: int | None = None, input_shape: Sequence[int] | None = None, param_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        check = Arguments(self)
        check.choice("mode", mode, "all", "channel", "element")
        check.require(mode != "channel" or channel, "channel", channel, "given in this mode", AssertionError)
        check.require(mode != "element" or input_shape, "input_shape", None, "given in this mode", AssertionError)
        super().__init__("prelu", dtype)
        shape: Any = {"all": [1], "channel": [1, channel, 1, 1], "element": [1, *(input_shape or ())[1:]]}[mode]
        self._mode = mode
        self.weight = self.create_parameter(shape, param_attr, dtype, default_initializer=Constant(1.0))

    def forward(self, input: Tensor) -> Tensor:
        return _sloped(input, self.weight, self._mode)


class BilinearTensorProduct(Layer):
    """x W y for each of `output_dim` matrices W."""

    def __init__(
        self, input1_dim: int, input2_dim: int, output_dim: int, name: str | None = None, act: str | None = None,
        param_attr: Any = None, bias_attr: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._act = act
        self.weight = self.create_parameter([output_dim, input1_dim, input2_dim], param_attr, dtype)
        self.bias = self.create_parameter([1, output_dim], bias_attr, dtype, is_bias=True)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return activated("BilinearTensorProduct", functional.bilinear(x, y, self.weight, self.bias), self._act)


class GRUUnit(Layer):
    """`fluid.layers.gru_unit` with weights that last. `size` is the input's width: three times the state's."""

    def __init__(
        self, size: int, param_attr: Any = None, bias_attr: Any = None, activation: str = "tanh",
        gate_activation: str = "sigmoid", origin_mode: bool = False, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._activation, self._gate_activation, self._origin_mode = activation, gate_activation, origin_mode
        self.weight = self.create_parameter([size // 3, size // 3 * 3], param_attr, dtype)
        self.bias = self.create_parameter([1, size // 3 * 3], bias_attr, dtype, is_bias=True)

    def forward(self, input: Tensor, hidden: Tensor) -> Any:
        return gru_step(
            input, hidden, self.weight, self.bias, self._gate_activation, self._activation, self._origin_mode
        )


class NCE(Layer):
    """`fluid.layers.nce` with weights that last. As in 1.x, it has a bias only if `bias_attr` is given."""

    def __init__(
        self, num_total_classes: int, dim: int, sample_weight: Tensor | None = None, param_attr: Any = None,
        bias_attr: Any = None, num_neg_samples: int | None = None, sampler: str = "uniform",
        custom_dist: Sequence[float] | None = None, seed: int = 0, is_sparse: bool = False, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._sampling = _chances(sampler, num_total_classes, custom_dist), num_neg_samples, seed, is_sparse
        self._sample_weight = (sample_weight,)  # in a tuple, so that it is not taken for a buffer
        self.weight = self.create_parameter([num_total_classes, dim], param_attr, dtype)
        self.bias = self.create_parameter([num_total_classes, 1], bias_attr or False, dtype, is_bias=True)

    def forward(self, input: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        weights = self._sample_weight[0] if sample_weight is None else sample_weight
        return _contrasted(input, label, self.weight, self.bias, weights, *self._sampling)


class _OneElement(Layer):
    def forward(self, input: Tensor, label: Tensor) -> Any:
        return widened(super().forward(input, label))


class MSELoss(_OneElement, nn.MSELoss):
    """The squared errors, or their mean or sum with shape [1]."""


class L1Loss(_OneElement, nn.L1Loss):
    """The absolute errors, or their mean or sum with shape [1]."""


class BCELoss(_OneElement, nn.BCELoss):
    """The binary cross-entropies of probabilities, or their mean or sum with shape [1]."""


class NLLLoss(_OneElement, nn.NLLLoss):
    """Minus the log-probability of each label, or the mean or sum of those with shape [1]."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean", ignore_index: int = -100) -> None:
        super().__init__(weight, ignore_index, reduction)
