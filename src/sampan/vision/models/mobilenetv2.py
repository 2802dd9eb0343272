"""MobileNet v2 (Sandler et al., 2018)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sampan import Tensor, nn
from sampan.vision._layers import ConvNormActivation
from sampan.vision.models._utils import HAPI, Classifier, _make_divisible, finished

__all__: list[str] = []

model_urls = {
    "mobilenetv2_1.0": (HAPI + "mobilenet_v2_x1.0.pdparams", "0340af0a901346c8d46f4529882fb63d"),
}


_STAGES = (
    (16, 1, 1),
    (24, 2, 2),
    (32, 3, 2),
    (64, 4, 2),
    (96, 3, 1),
    (160, 3, 2),
    (320, 1, 1),
)  # width, blocks, stride


class InvertedResidual(nn.Layer):
    """Widens by `expand_ratio`, filters each channel and narrows again, with a shortcut where the shapes allow."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Callable[..., nn.Layer] = nn.BatchNorm2D
    ) -> None:
        super().__init__()
        self.stride, self.use_res_connect, wide = stride, stride == 1 and inp == oup, round(inp * expand_ratio)
        unit = functools.partial(ConvNormActivation, norm_layer=norm_layer, activation_layer=nn.ReLU6)
        widening = [] if expand_ratio == 1 else [unit(inp, wide, 1)]
        depthwise = unit(wide, wide, 3, stride, groups=wide)
        self.conv = nn.Sequential(*widening, depthwise, nn.Conv2D(wide, oup, 1, bias_attr=False), norm_layer(oup))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(Classifier):
    """Inverted residual blocks, whose widths are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        width, self.last_channel = _make_divisible(32 * scale), _make_divisible(1280 * max(scale, 1))
        layers: list[nn.Layer] = [ConvNormActivation(3, width, stride=2, activation_layer=nn.ReLU6)]
        for stage, (full, count, stride) in enumerate(_STAGES):
            for block in range(count):
                inputs, width = width, _make_divisible(full * scale)
                layers.append(InvertedResidual(inputs, width, 1 if block else stride, 6 if stage else 1))
        self.features = nn.Sequential(
            *layers, ConvNormActivation(width, self.last_channel, 1, activation_layer=nn.ReLU6)
        )
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._classified(self.features(x), "pool2d_avg", "classifier")


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """MobileNet v2."""
    return finished(MobileNetV2(scale, **kwargs), pretrained, model_urls, f"mobilenetv2_{float(scale)}")
