"""Inception v3 (Szegedy et al., 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor, nn
from sampan.vision._layers import ConvNormActivation
from sampan.vision.models._utils import HAPI, Classifier, finished, uniform

__all__: list[str] = []

model_urls = {
    "inception_v3": (HAPI + "inception_v3.pdparams", "649a4547c3243e8b59c656f41fe330b8"),
}


_Step = tuple[int, int, int]  # output channels, and the filter's height and width


def _conv(inputs: int, outputs: int, height: int, width: int, stride: int = 1) -> nn.Layer:
    padding = (height // 2, width // 2) if stride == 1 else 0
    return ConvNormActivation(inputs, outputs, (height, width), stride, padding)


class InceptionStem(nn.Layer):
    """From an image to 192 channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_1a_3x3 = _conv(3, 32, 3, 3, stride=2)
        self.conv_2a_3x3 = ConvNormActivation(32, 32, padding=0)
        self.conv_2b_3x3 = _conv(32, 64, 3, 3)
        self.max_pool = nn.MaxPool2D(3, 2)
        self.conv_3b_1x1 = _conv(64, 80, 1, 1)
        self.conv_4a_3x3 = ConvNormActivation(80, 192, padding=0)

    def forward(self, x: Tensor) -> Tensor:
        x = self.max_pool(self.conv_2b_3x3(self.conv_2a_3x3(self.conv_1a_3x3(x))))
        return self.max_pool(self.conv_4a_3x3(self.conv_3b_1x1(x)))


class _Block(nn.Layer):
    """Branches of convolutions beside a pool. With no `pooled` channels, every branch ends by halving the image.

    With `forks`, each branch of more than one filter's size ends in a 1 x 3 and a 3 x 1 convolution, side by side.
    """

    def __init__(self, inputs: int, pooled: int, forks: bool = False, **branches: Sequence[_Step]) -> None:
        super().__init__()
        self._routes: list[tuple[list[str], list[str]]] = []
        for branch, steps in branches.items():
            lone = len(steps) == 1 and not (forks and branch != "branch1x1")
            names, width = [branch] if lone else [f"{branch}_{n + 1}" for n in range(len(steps))], inputs
            for name, step in zip(names, steps):
                self.add_sublayer(name, _conv(width, *step, stride=2 if not pooled and name == names[-1] else 1))
                width = step[0]
            ends = [f"{branch}_{len(steps) + 1}{side}" for side in "ab"] if forks and not lone else []
            for name, size in zip(ends, [(1, 3), (3, 1)]):
                self.add_sublayer(name, _conv(width, width, *size))
            self._routes.append((names, ends))
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        if pooled:
            self.branch_pool_conv = _conv(inputs, pooled, 1, 1)
        self._routes.append((["branch_pool"], ["branch_pool_conv"] if pooled else []))

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for names, ends in self._routes:
            y = x
            for name in names:
                y = getattr(self, name)(y)
            parts += [getattr(self, name)(y) for name in ends] or [y]
        return sampan.concat(parts, axis=1)


def _blocks() -> list[nn.Layer]:
    double, five = [(64, 1, 1), (96, 3, 3), (96, 3, 3)], [(48, 1, 1), (64, 5, 5)]
    blocks: list[nn.Layer] = [
        _Block(inputs, pooled, branch1x1=[(64, 1, 1)], branch5x5=five, branch3x3dbl=double)
        for inputs, pooled in ((192, 32), (256, 64), (288, 64))
    ]
    blocks.append(_Block(288, 0, branch3x3=[(384, 3, 3)], branch3x3dbl=double))
    for n in (128, 160, 160, 192):
        once, twice = [(n, 1, 1), (n, 1, 7), (192, 7, 1)], [(n, 1, 1), (n, 7, 1), (n, 1, 7), (n, 7, 1), (192, 1, 7)]
        blocks.append(_Block(768, 192, branch1x1=[(192, 1, 1)], branch7x7=once, branch7x7dbl=twice))
    blocks.append(_Block(768, 0, branch3x3=[(192, 1, 1), (320, 3, 3)], branch7x7x3=[*once, (192, 3, 3)]))
    last = {"branch1x1": [(320, 1, 1)], "branch3x3": [(384, 1, 1)], "branch3x3dbl": [(448, 1, 1), (384, 3, 3)]}
    return blocks + [_Block(inputs, 192, True, **last) for inputs in (1280, 2048)]


class InceptionV3(Classifier):
    """For images of at least 75 x 75. It was trained on 299 x 299."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.inception_stem = InceptionStem()
        self.inception_block_list = nn.LayerList(_blocks())
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout = nn.Dropout(0.2, mode="downscale_in_infer")
            self.fc = nn.Linear(2048, num_classes, uniform(2048**-0.5))

    def forward(self, x: Tensor) -> Tensor:
        x = self.inception_stem(x)
        for block in self.inception_block_list:
            x = block(x)
        return self._classified(x, "avg_pool", "dropout", "fc")


def inception_v3(pretrained: bool = False, **kwargs: Any) -> InceptionV3:
    """Inception v3."""
    return finished(InceptionV3(**kwargs), pretrained, model_urls, "inception_v3")
