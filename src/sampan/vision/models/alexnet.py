"""AlexNet (Krizhevsky et al., 2012)."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor, nn
from sampan.nn import functional as F
from sampan.vision.models._utils import IMAGENET, Chain, Classifier, finished, uniform

__all__: list[str] = []

model_urls = {
    "alexnet": (IMAGENET + "AlexNet_pretrained.pdparams", "7f0f9f737132e02732d75a1459d98a43"),
}


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2D:
    start = uniform((inputs * size * size) ** -0.5)
    return nn.Conv2D(inputs, outputs, size, stride, min(size // 2, 2), weight_attr=start, bias_attr=start)


def _pooled(conv: nn.Conv2D) -> Chain:
    return Chain(_conv=conv, relu=nn.ReLU(), _pool=nn.MaxPool2D(3, 2))


class AlexNet(Classifier):
    """For 224 x 224 images. With `num_classes` of 0 or less, it gives the features."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__(num_classes, with_pool=False)
        self._conv1 = _pooled(_conv(3, 64, 11, stride=4))
        self._conv2 = _pooled(_conv(64, 192, 5))
        self._conv3 = _conv(192, 384, 3)
        self._conv4 = _conv(384, 256, 3)
        self._conv5 = _pooled(_conv(256, 256, 3))
        if num_classes > 0:
            start = uniform(1 / 96)
            self._drop1 = nn.Dropout(0.5, mode="downscale_in_infer")
            self._fc6 = nn.Linear(256 * 6 * 6, 4096, start, start)
            self._drop2 = nn.Dropout(0.5, mode="downscale_in_infer")
            self._fc7 = nn.Linear(4096, 4096, start, start)
            self._fc8 = nn.Linear(4096, num_classes, start, start)

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(F.relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = F.relu(self._fc6(self._drop1(sampan.flatten(x, 1))))
        return self._fc8(F.relu(self._fc7(self._drop2(x))))


def alexnet(pretrained: bool = False, **kwargs: Any) -> AlexNet:
    """AlexNet."""
    return finished(AlexNet(**kwargs), pretrained, model_urls, "alexnet")
