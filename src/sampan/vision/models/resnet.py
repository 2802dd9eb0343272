"""ResNet (He et al., 2015), ResNeXt and wide ResNet."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sampan import Tensor, nn
from sampan._checks import Arguments
from sampan.vision.models._utils import HAPI, Classifier, finished

__all__: list[str] = []

model_urls = {
    "resnet18": (HAPI + "resnet18.pdparams", "cf548f46534aa3560945be4b95cd11c4"),
    "resnet34": (HAPI + "resnet34.pdparams", "8d2275cf8706028345f78ac0e1d31969"),
    "resnet50": (HAPI + "resnet50.pdparams", "ca6f485ee1ab0492d38f323885b0ad80"),
    "resnet101": (HAPI + "resnet101.pdparams", "02f35f034ca3858e1e54d4036443c92d"),
    "resnet152": (HAPI + "resnet152.pdparams", "7ad16a2f1e7333859ff986138630fd7a"),
    "resnext50_32x4d": (HAPI + "resnext50_32x4d.pdparams", "dc47483169be7d6f018fcbb7baf8775d"),
    "resnext50_64x4d": (HAPI + "resnext50_64x4d.pdparams", "063d4b483e12b06388529450ad7576db"),
    "resnext101_32x4d": (HAPI + "resnext101_32x4d.pdparams", "967b090039f9de2c8d06fe994fb9095f"),
    "resnext101_64x4d": (HAPI + "resnext101_64x4d.pdparams", "98e04e7ca616a066699230d769d03008"),
    "resnext152_32x4d": (HAPI + "resnext152_32x4d.pdparams", "18ff0beee21f2efc99c4b31786107121"),
    "resnext152_64x4d": (HAPI + "resnext152_64x4d.pdparams", "77c4af00ca42c405fa7f841841959379"),
    "wide_resnet50_2": (HAPI + "wide_resnet50_2.pdparams", "0282f804d73debdab289bd9fea3fa6dc"),
    "wide_resnet101_2": (HAPI + "wide_resnet101_2.pdparams", "d4360a2d23657f059216f5d5a1a9ac93"),
}


_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _conv(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Conv2D:
    return nn.Conv2D(inputs, outputs, size, stride, size // 2 * dilation, dilation, groups, bias_attr=False)


class BasicBlock(nn.Layer):
    """Two 3 x 3 convolutions and a shortcut. It has no grouped, wide or dilated form."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        Arguments(self).require(dilation <= 1, "dilation", dilation, "1", NotImplementedError)
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(inplanes, planes, 3, stride), norm(planes), nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A 3 x 3 convolution between two 1 x 1, and a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm, inner, outer = norm_layer or nn.BatchNorm2D, planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, inner, 1), norm(inner)
        self.conv2, self.bn2 = _conv(inner, inner, 3, stride, dilation, groups), norm(inner)
        self.conv3, self.bn3, self.relu = _conv(inner, outer, 1), norm(outer), nn.ReLU()
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.relu(self.bn1(self.conv1(x)))
        change = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(narrow)))))
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class ResNet(Classifier):
    """Four stages of `block`. `width` is the number of channels in each of a first-stage bottleneck's `groups`."""

    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        Arguments(self).require(depth in _BLOCKS, "depth", depth, f"one of {list(_BLOCKS)}", KeyError)
        self.groups, self.base_width, self.inplanes, self.dilation = groups, width, 64, 1
        self._norm_layer = nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, stride=2), nn.BatchNorm2D(64), nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, count, 2 if stage else 1) for stage, count in enumerate(_BLOCKS[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Sequential:
        """Subclasses in libraries call this by name."""
        inputs, outputs, dilation, norm = self.inplanes, planes * block.expansion, self.dilation, self._norm_layer
        if dilate:
            self.dilation, stride = dilation * stride, 1
        fits = stride == 1 and inputs == outputs
        shortcut = None if fits else nn.Sequential(_conv(inputs, outputs, 1, stride), norm(outputs))
        self.inplanes = outputs
        make = functools.partial(block, groups=self.groups, base_width=self.base_width, norm_layer=norm)
        first = make(inputs, planes, stride, shortcut, dilation=dilation)
        return nn.Sequential(first, *[make(outputs, planes) for _ in range(blocks - 1)])

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self._classified(self.layer4(self.layer3(self.layer2(self.layer1(x)))), "avgpool", "fc")


def resnet18(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 18 layers."""
    return finished(ResNet(BasicBlock, 18, **kwargs), pretrained, model_urls, "resnet18")


def resnet34(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 34 layers."""
    return finished(ResNet(BasicBlock, 34, **kwargs), pretrained, model_urls, "resnet34")


def resnet50(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 50 layers."""
    return finished(ResNet(BottleneckBlock, 50, **kwargs), pretrained, model_urls, "resnet50")


def resnet101(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 101 layers."""
    return finished(ResNet(BottleneckBlock, 101, **kwargs), pretrained, model_urls, "resnet101")


def resnet152(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 152 layers."""
    return finished(ResNet(BottleneckBlock, 152, **kwargs), pretrained, model_urls, "resnet152")


def resnext50_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 50 layers and 32 groups."""
    return finished(ResNet(BottleneckBlock, 50, 4, groups=32, **kwargs), pretrained, model_urls, "resnext50_32x4d")


def resnext50_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 50 layers and 64 groups."""
    return finished(ResNet(BottleneckBlock, 50, 4, groups=64, **kwargs), pretrained, model_urls, "resnext50_64x4d")


def resnext101_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 101 layers and 32 groups."""
    return finished(ResNet(BottleneckBlock, 101, 4, groups=32, **kwargs), pretrained, model_urls, "resnext101_32x4d")


def resnext101_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 101 layers and 64 groups."""
    return finished(ResNet(BottleneckBlock, 101, 4, groups=64, **kwargs), pretrained, model_urls, "resnext101_64x4d")


def resnext152_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 152 layers and 32 groups."""
    return finished(ResNet(BottleneckBlock, 152, 4, groups=32, **kwargs), pretrained, model_urls, "resnext152_32x4d")


def resnext152_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt with 152 layers and 64 groups."""
    return finished(ResNet(BottleneckBlock, 152, 4, groups=64, **kwargs), pretrained, model_urls, "resnext152_64x4d")


def wide_resnet50_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 50 layers, whose bottlenecks are twice as wide."""
    return finished(ResNet(BottleneckBlock, 50, 128, **kwargs), pretrained, model_urls, "wide_resnet50_2")


def wide_resnet101_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 101 layers, whose bottlenecks are twice as wide."""
    return finished(ResNet(BottleneckBlock, 101, 128, **kwargs), pretrained, model_urls, "wide_resnet101_2")
