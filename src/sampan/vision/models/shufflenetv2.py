"""ShuffleNet v2 (Ma et al., 2018)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import sampan
from sampan import Tensor, nn
from sampan._checks import Arguments
from sampan.vision._layers import ConvNormActivation
from sampan.vision.models._utils import HAPI, Chain, Classifier, finished

__all__: list[str] = []

model_urls = {
    "shufflenet_v2_x0_25": (HAPI + "shufflenet_v2_x0_25.pdparams", "1e509b4c140eeb096bb16e214796d03b"),
    "shufflenet_v2_x0_33": (HAPI + "shufflenet_v2_x0_33.pdparams", "3d7b3ab0eaa5c0927ff1026d31b729bd"),
    "shufflenet_v2_x0_5": (HAPI + "shufflenet_v2_x0_5.pdparams", "5e5cee182a7793c4e4c73949b1a71bd4"),
    "shufflenet_v2_x1_0": (HAPI + "shufflenet_v2_x1_0.pdparams", "122d42478b9e81eb49f8a9ede327b1a4"),
    "shufflenet_v2_x1_5": (HAPI + "shufflenet_v2_x1_5.pdparams", "faced5827380d73531d0ee027c67826d"),
    "shufflenet_v2_x2_0": (HAPI + "shufflenet_v2_x2_0.pdparams", "cd3dddcd8305e7bcd8ad14d1c69a5784"),
    "shufflenet_v2_swish": (HAPI + "shufflenet_v2_swish.pdparams", "adde0aa3b023e5b0c94a68be1c394b84"),
}


# By scale: the widths of the three stages and of the last convolution.
_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _depthwise(width: int, stride: int) -> nn.Layer:
    return ConvNormActivation(width, width, 3, stride, groups=width, activation_layer=None)


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    return sampan.flatten(sampan.stack([first, second], axis=2), 1, 2)


class _Block(Chain):
    """Passes half of the channels by."""

    def __init__(self, half: int, pointwise: Callable[[int, int], nn.Layer]) -> None:
        super().__init__(
            _conv_pw=pointwise(half, half), _conv_dw=_depthwise(half, 1), _conv_linear=pointwise(half, half)
        )

    def forward(self, input: Tensor) -> Tensor:
        kept, changed = sampan.split(input, 2, axis=1)
        return _interleaved(kept, super().forward(changed))


class _HalvingBlock(nn.Layer):
    def __init__(self, inputs: int, half: int, pointwise: Callable[[int, int], nn.Layer]) -> None:
        super().__init__()
        self._conv_dw_1, self._conv_linear_1 = _depthwise(inputs, 2), pointwise(inputs, half)
        self._conv_pw_2, self._conv_dw_2 = pointwise(inputs, half), _depthwise(half, 2)
        self._conv_linear_2 = pointwise(half, half)

    def forward(self, x: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(x))
        return _interleaved(short, self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x))))


class ShuffleNetV2(Classifier):
    """Three stages of blocks that split the channels, filter one half and shuffle them."""

    def __init__(
        self, scale: float = 1.0, act: str | None = "relu", num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__(num_classes, with_pool)
        Arguments(self).require(act in _ACTIVATIONS, "act", act, f"one of {list(_ACTIVATIONS)}", RuntimeError)
        Arguments(self).require(scale in _WIDTHS, "scale", scale, f"one of {list(_WIDTHS)}", NotImplementedError)
        pointwise = functools.partial(ConvNormActivation, kernel_size=1, activation_layer=_ACTIVATIONS[act])
        self.scale, inputs, last = scale, 24, _WIDTHS[scale][-1]
        self._conv1 = ConvNormActivation(3, inputs, stride=2, activation_layer=_ACTIVATIONS[act])
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, count, width in zip((2, 3, 4), (4, 8, 4), _WIDTHS[scale]):
            self.add_sublayer(f"{stage}_1", _HalvingBlock(inputs, width // 2, pointwise))
            for number in range(2, count + 1):
                self.add_sublayer(f"{stage}_{number}", _Block(width // 2, pointwise))
            inputs = width
        self._last_conv = pointwise(inputs, last)
        self._body = tuple(self._sub_layers)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._classified(self._through(inputs, *self._body), "_pool2d_avg", "_fc")


def shufflenet_v2_x0_25(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 0.25."""
    return finished(ShuffleNetV2(0.25, **kwargs), pretrained, model_urls, "shufflenet_v2_x0_25")


def shufflenet_v2_x0_33(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 0.33."""
    return finished(ShuffleNetV2(0.33, **kwargs), pretrained, model_urls, "shufflenet_v2_x0_33")


def shufflenet_v2_x0_5(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 0.5."""
    return finished(ShuffleNetV2(0.5, **kwargs), pretrained, model_urls, "shufflenet_v2_x0_5")


def shufflenet_v2_x1_0(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 1.0."""
    return finished(ShuffleNetV2(1.0, **kwargs), pretrained, model_urls, "shufflenet_v2_x1_0")


def shufflenet_v2_x1_5(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 1.5."""
    return finished(ShuffleNetV2(1.5, **kwargs), pretrained, model_urls, "shufflenet_v2_x1_5")


def shufflenet_v2_x2_0(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 at scale 2.0."""
    return finished(ShuffleNetV2(2.0, **kwargs), pretrained, model_urls, "shufflenet_v2_x2_0")


def shufflenet_v2_swish(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """ShuffleNet v2 with swish in place of ReLU."""
    return finished(ShuffleNetV2(1.0, "swish", **kwargs), pretrained, model_urls, "shufflenet_v2_swish")
