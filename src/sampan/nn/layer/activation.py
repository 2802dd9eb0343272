"""Activation functions as layers. Their formulas are with the functions, in `paddle.nn.functional`."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.framework import get_default_dtype
from sampan.nn import functional as F
from sampan.nn.initializer import Constant
from sampan.nn.layer._settings import Alias, Configured, describe
from sampan.tensor import Tensor
from sampan.tensor._calling import api

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class _Plain(Configured):
    name = Alias("_name")

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)


class ReLU(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(Configured):
    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name, negative_slope=negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class ThresholdedReLU(Configured):
    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold, value=value)

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class ELU(Configured):
    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class SELU(Configured):
    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name, scale=scale, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class CELU(Configured):
    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class GELU(Configured):
    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name, approximate=approximate)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(Configured):
    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name, inplace=inplace)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Swish(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Hardswish(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Hardsigmoid(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardtanh(Configured):
    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, min=min, max=max)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Hardshrink(Configured):
    lambd = Alias("_threshold")

    @api
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold)

    @api
    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Softshrink(Configured):
    lambd = Alias("_threshold")

    @api
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold)

    @api
    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Tanhshrink(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class Softsign(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class Softplus(Configured):
    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name, beta=beta, threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class Sigmoid(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class LogSigmoid(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class Tanh(_Plain):
    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class GLU(Configured):
    dim = Alias("_axis")

    @api
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    @api
    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Softmax(Configured):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class Softmax2D(_Plain):
    """The softmax over the channels of [N, C, H, W] or [C, H, W]."""

    def forward(self, x: Tensor) -> Tensor:
        Arguments(self).require(x.ndim in (3, 4), "x's shape", x.shape, "3-D or 4-D", AssertionError)
        return F.softmax(x, -3)


class Maxout(Configured):
    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(name, groups=groups, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class RReLU(Configured):
    def __init__(self, lower: float = 1.0 / 8.0, upper: float = 1.0 / 3.0, name: str | None = None) -> None:
        super().__init__(name, lower=lower, upper=upper)

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)

    def extra_repr(self) -> str:
        return describe(self._name, lower=self._lower, upper=self._upper, training=self.training, dtype=self._dtype)


class LogSoftmax(Configured):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class PReLU(Configured):
    """A leaky ReLU that learns its slope, or one slope per channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            name, num_parameters=num_parameters, data_format=data_format, init=init, dtype=get_default_dtype()
        )
        self._weight_attr = weight_attr
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)
