"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor, nn
from sampan._checks import Arguments
from sampan.nn import functional as F
from sampan.vision.models._utils import IMAGENET, Chain, Classifier, finished

__all__: list[str] = []

model_urls = {
    "squeezenet1_0": (IMAGENET + "SqueezeNet1_0_pretrained.pdparams", "30b95af60a2178f03cf9b66cd77e1db1"),
    "squeezenet1_1": (IMAGENET + "SqueezeNet1_1_pretrained.pdparams", "a11250d3a1f91d7131fd095ebbf09eee"),
}


_POOLED_AFTER = {"1.0": (3, 7), "1.1": (2, 4)}


def _conv(inputs: int, outputs: int, size: int) -> Chain:
    return Chain(_conv=nn.Conv2D(inputs, outputs, size, padding=size // 2), _relu=nn.ReLU())


class _Fire(nn.Layer):
    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self._conv = _conv(inputs, squeezed, 1)
        self._conv_path1, self._conv_path2 = _conv(squeezed, 4 * squeezed, 1), _conv(squeezed, 4 * squeezed, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return sampan.concat([self._conv_path1(x), self._conv_path2(x)], axis=1)


class SqueezeNet(Classifier):
    """Eight fire modules. `version` is "1.0" or the cheaper "1.1"."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        Arguments(self).require(version in _POOLED_AFTER, "version", version, "'1.0' or '1.1'", AssertionError)
        self.version = version
        width, size, padding = (96, 7, 0) if version == "1.0" else (64, 3, 1)
        self._conv, self._pool = nn.Conv2D(3, width, size, 2, padding), nn.MaxPool2D(3, 2)
        for number, squeezed in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{number}", _Fire(width, squeezed))
            width = 8 * squeezed
        if num_classes > 0:
            self._drop, self._conv9 = nn.Dropout(0.5, mode="downscale_in_infer"), nn.Conv2D(width, num_classes, 1)
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._pool(F.relu(self._conv(inputs)))
        for number in range(1, 9):
            x = self._through(x, f"_conv{number}")
            x = self._pool(x) if number in _POOLED_AFTER[self.version] else x
        if self.num_classes > 0:
            x = self._conv9(self._drop(x))
        return sampan.flatten(self._avg_pool(F.relu(x)), 1) if self.with_pool else x


def squeezenet1_0(pretrained: bool = False, **kwargs: Any) -> SqueezeNet:
    """SqueezeNet 1.0."""
    return finished(SqueezeNet("1.0", **kwargs), pretrained, model_urls, "squeezenet1_0")


def squeezenet1_1(pretrained: bool = False, **kwargs: Any) -> SqueezeNet:
    """SqueezeNet 1.1."""
    return finished(SqueezeNet("1.1", **kwargs), pretrained, model_urls, "squeezenet1_1")
