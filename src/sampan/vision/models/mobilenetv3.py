"""MobileNet v3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision._layers import ConvNormActivation
from sampan.vision.models._utils import HAPI, Chain, Classifier, _make_divisible, finished

__all__: list[str] = []

model_urls = {
    "mobilenet_v3_small_x1.0": (HAPI + "mobilenet_v3_small_x1.0.pdparams", "34fe0e7c1f8b00b2b056ad6788d0590c"),
    "mobilenet_v3_large_x1.0": (HAPI + "mobilenet_v3_large_x1.0.pdparams", "118db5792b4e183b925d8e8e334db3df"),
}


# Each block's filter size, inner and outer widths, stride, and whether it has a gate.
_Table = Sequence[tuple[int, int, int, int, bool]]
_SMALL = (
    (3, 16, 16, 2, True), (3, 72, 24, 2, False), (3, 88, 24, 1, False), (5, 96, 40, 2, True), (5, 240, 40, 1, True),
    (5, 240, 40, 1, True), (5, 120, 48, 1, True), (5, 144, 48, 1, True), (5, 288, 96, 2, True), (5, 576, 96, 1, True),
    (5, 576, 96, 1, True),
)  # fmt: skip
_LARGE = (
    (3, 16, 16, 1, False), (3, 64, 24, 2, False), (3, 72, 24, 1, False), (5, 72, 40, 2, True), (5, 120, 40, 1, True),
    (5, 120, 40, 1, True), (3, 240, 80, 2, False), (3, 200, 80, 1, False), (3, 184, 80, 1, False),
    (3, 184, 80, 1, False), (3, 480, 112, 1, True), (3, 672, 112, 1, True), (5, 672, 160, 2, True),
    (5, 960, 160, 1, True), (5, 960, 160, 1, True),
)  # fmt: skip
_unit = functools.partial(ConvNormActivation, norm_layer=functools.partial(nn.BatchNorm2D, momentum=0.99, epsilon=1e-3))


class SqueezeExcitation(Chain):
    """Gates each channel by a function of every channel's mean."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Callable[[], nn.Layer] = nn.ReLU,
        scale_activation: Callable[[], nn.Layer] = nn.Sigmoid,
    ) -> None:
        super().__init__(avgpool=nn.AdaptiveAvgPool2D(1))
        self.fc1, self.activation = nn.Conv2D(input_channels, squeeze_channels, 1), activation()
        self.fc2, self.scale_activation = nn.Conv2D(squeeze_channels, input_channels, 1), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        return input * super().forward(input)


class _Block(Chain):
    def __init__(self, inputs: int, inner: int, outputs: int, size: int, stride: int, gated: bool, act: Any) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and inputs == outputs
        if inner != inputs:
            self.expand_conv = _unit(inputs, inner, 1, activation_layer=act)
        self.bottleneck_conv = _unit(inner, inner, size, stride, groups=inner, activation_layer=act)
        if gated:
            self.mid_se = SqueezeExcitation(inner, _make_divisible(inner // 4), scale_activation=nn.Hardsigmoid)
        self.linear_conv = _unit(inner, outputs, 1, activation_layer=None)

    def forward(self, input: Tensor) -> Tensor:
        change = super().forward(input)
        return input + change if self.use_res_connect else change


class _MobileNetV3(Classifier):
    def __init__(self, table: _Table, relus: int, last: int, scale: float, num_classes: int, with_pool: bool) -> None:
        """The first `relus` blocks use ReLU, and the others hard swish."""
        super().__init__(num_classes, with_pool)
        self.scale, self.last_channel, width = scale, _make_divisible(last * scale), _make_divisible(16 * scale)
        self.conv, blocks = _unit(3, width, stride=2, activation_layer=nn.Hardswish), []
        for number, (size, inner, outer, stride, gated) in enumerate(table):
            inputs, width, act = width, _make_divisible(outer * scale), nn.ReLU if number < relus else nn.Hardswish
            blocks.append(_Block(inputs, _make_divisible(inner * scale), width, size, stride, gated, act))
        self.blocks, self.lastconv_out_channels = nn.Sequential(*blocks), 6 * width
        self.lastconv = _unit(width, 6 * width, 1, activation_layer=nn.Hardswish)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            hidden = nn.Linear(6 * width, self.last_channel), nn.Hardswish(), nn.Dropout(0.2)
            self.classifier = nn.Sequential(*hidden, nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._classified(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


class MobileNetV3Small(_MobileNetV3):
    """Eleven blocks, whose widths are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_SMALL, 3, 1024, scale, num_classes, with_pool)


class MobileNetV3Large(_MobileNetV3):
    """Fifteen blocks, whose widths are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_LARGE, 6, 1280, scale, num_classes, with_pool)


def mobilenet_v3_small(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """The small MobileNet v3."""
    return finished(MobileNetV3Small(scale, **kwargs), pretrained, model_urls, f"mobilenet_v3_small_x{float(scale)}")


def mobilenet_v3_large(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """The large MobileNet v3."""
    return finished(MobileNetV3Large(scale, **kwargs), pretrained, model_urls, f"mobilenet_v3_large_x{float(scale)}")
