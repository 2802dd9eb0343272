"""GoogLeNet (Szegedy et al., 2014)."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor, nn
from sampan.nn import functional as F
from sampan.vision.models._utils import IMAGENET, Chain, Classifier, finished, uniform

__all__: list[str] = []

model_urls = {
    "googlenet": (IMAGENET + "GoogLeNet_pretrained.pdparams", "80c06f038e905c53ab32c40eca6e26ae"),
}


# The widths of a block's 1 x 1 branch, its 3 x 3 and 5 x 5 branches (reduced, then whole) and its pooled branch.
_BLOCKS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> Chain:
    return Chain(_conv=nn.Conv2D(inputs, outputs, size, stride, size // 2, bias_attr=False))


class _Inception(nn.Layer):
    def __init__(self, inputs: int, one: int, to_three: int, three: int, to_five: int, five: int, pooled: int) -> None:
        super().__init__()
        self._conv1 = _conv(inputs, one, 1)
        self._conv3r, self._conv3 = _conv(inputs, to_three, 1), _conv(to_three, three, 3)
        self._conv5r, self._conv5 = _conv(inputs, to_five, 1), _conv(to_five, five, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(inputs, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        one, three, five = self._conv1(x), self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return F.relu(sampan.concat([one, three, five, self._convprj(self._pool(x))], axis=1))


class GoogLeNet(Classifier):
    """For 224 x 224 images. It gives the main output and two auxiliary ones."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self._conv, self._pool = _conv(3, 64, 7, stride=2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64, 1), _conv(64, 192, 3)
        inputs = 192
        for name, widths in _BLOCKS.items():
            self.add_sublayer(f"_ince{name}", _Inception(inputs, *widths))
            inputs = sum(widths[::2]) + widths[-1]
        if with_pool:
            self._pool_5, self._pool_o1, self._pool_o2 = nn.AdaptiveAvgPool2D(1), nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            start = uniform((3 / 1024) ** 0.5)
            self._drop, self._fc_out = nn.Dropout(0.4, mode="downscale_in_infer"), nn.Linear(1024, num_classes, start)
            for head, inputs in ((1, 512), (2, 528)):
                self.add_sublayer(f"_conv_o{head}", _conv(inputs, 128, 1))
                self.add_sublayer(f"_fc_o{head}", nn.Linear(1152, 1024, uniform((3 / 2048) ** 0.5)))
                self.add_sublayer(f"_drop_o{head}", nn.Dropout(0.7, mode="downscale_in_infer"))
                self.add_sublayer(f"_out{head}", nn.Linear(1024, num_classes, start))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._through(inputs, "_conv", "_pool", "_conv_1", "_conv_2", "_pool")
        first = self._through(x, "_ince3a", "_ince3b", "_pool", "_ince4a")
        second = self._through(first, "_ince4b", "_ince4c", "_ince4d")
        x = self._classified(
            self._through(second, "_ince4e", "_pool", "_ince5a", "_ince5b"), "_pool_5", "_drop", "_fc_out"
        )
        if self.with_pool:
            first, second = self._pool_o1(first), self._pool_o2(second)
        if self.num_classes > 0:  # the published weights were trained with a ReLU in the first head alone
            first = self._out1(self._drop_o1(F.relu(self._fc_o1(sampan.flatten(self._conv_o1(first), 1)))))
            second = self._out2(self._drop_o2(self._fc_o2(sampan.flatten(self._conv_o2(second), 1))))
        return x, first, second


def googlenet(pretrained: bool = False, **kwargs: Any) -> GoogLeNet:
    """GoogLeNet."""
    return finished(GoogLeNet(**kwargs), pretrained, model_urls, "googlenet")
