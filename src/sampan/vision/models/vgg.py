"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision.models._utils import HAPI, Classifier, finished

__all__: list[str] = []

model_urls = {
    "vgg16": (HAPI + "vgg16.pdparams", "89bbffc0f87d260be9b8cdc169c991c4"),
    "vgg19": (HAPI + "vgg19.pdparams", "23b18bb13d8894f60f54e642be79a0dd"),
}


def _stages(*depths: int) -> list[int | str]:
    stages: list[list[int | str]] = [[*[width] * depth, "M"] for width, depth in zip((64, 128, 256, 512, 512), depths)]
    return list(itertools.chain(*stages))


cfgs = {
    "A": _stages(1, 1, 2, 2, 2),
    "B": _stages(2, 2, 2, 2, 2),
    "D": _stages(2, 2, 3, 3, 3),
    "E": _stages(2, 2, 4, 4, 4),
}


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """A 3 x 3 convolution for each width, and a max pool for each "M"."""
    layers: list[nn.Layer] = []
    inputs = 3
    for width in cfg:
        if isinstance(width, str):
            layers.append(nn.MaxPool2D(2, 2))
        else:
            conv = nn.Conv2D(inputs, width, 3, padding=1)
            layers += [conv, nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [conv, nn.ReLU()]
            inputs = width
    return nn.Sequential(*layers)


class VGG(Classifier):
    """Three linear layers on `features`, which must give 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.features = features
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(7)
        if num_classes > 0:
            hidden = [
                layer for inputs in (512 * 7 * 7, 4096) for layer in (nn.Linear(inputs, 4096), nn.ReLU(), nn.Dropout())
            ]
            self.classifier = nn.Sequential(*hidden, nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._classified(self.features(x), "avgpool", "classifier")


def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 11 layers."""
    return finished(
        VGG(make_layers(cfgs["A"], batch_norm), **kwargs), pretrained, model_urls, "vgg11_bn" if batch_norm else "vgg11"
    )


def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 13 layers."""
    return finished(
        VGG(make_layers(cfgs["B"], batch_norm), **kwargs), pretrained, model_urls, "vgg13_bn" if batch_norm else "vgg13"
    )


def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 16 layers."""
    return finished(
        VGG(make_layers(cfgs["D"], batch_norm), **kwargs), pretrained, model_urls, "vgg16_bn" if batch_norm else "vgg16"
    )


def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 19 layers."""
    return finished(
        VGG(make_layers(cfgs["E"], batch_norm), **kwargs), pretrained, model_urls, "vgg19_bn" if batch_norm else "vgg19"
    )
