"""MobileNet (Howard et al., 2017)."""

from __future__ import annotations

from typing import Any

from sampan import Tensor, nn
from sampan.vision._layers import ConvNormActivation
from sampan.vision.models._utils import HAPI, Chain, Classifier, finished

__all__: list[str] = []

model_urls = {
    "mobilenetv1_1.0": (HAPI + "mobilenetv1_1.0.pdparams", "3033ab1975b1670bef51545feb65fc45"),
}


_WIDTHS = {"2_1": 64, "2_2": 128, "3_1": 128, "3_2": 256, "4_1": 256, "4_2": 512}
_WIDTHS |= {f"5_{n}": 512 for n in range(1, 6)} | {"5_6": 1024, "6": 1024}
_HALVING = ("2_2", "3_2", "4_2", "5_6")


class MobileNetV1(Classifier):
    """Depthwise separable convolutions, whose widths are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, width = scale, int(32 * scale)
        self.conv1 = ConvNormActivation(3, width, stride=2)
        self.dwsl = []
        for name, full in _WIDTHS.items():
            depthwise = ConvNormActivation(width, width, stride=2 if name in _HALVING else 1, groups=width)
            block = Chain(_depthwise_conv=depthwise, _pointwise_conv=ConvNormActivation(width, int(full * scale), 1))
            self.dwsl.append(self.add_sublayer(f"conv{name}", block))
            width = int(full * scale)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(width, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self._classified(self._through(x, "conv1", *[f"conv{name}" for name in _WIDTHS]), "pool2d_avg", "fc")


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """MobileNet."""
    return finished(MobileNetV1(scale, **kwargs), pretrained, model_urls, f"mobilenetv1_{float(scale)}")
