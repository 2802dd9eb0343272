"""DenseNet (Huang et al., 2016)."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor, nn
from sampan._checks import Arguments
from sampan.vision.models._utils import IMAGENET, Chain, Classifier, finished, uniform

__all__: list[str] = []

model_urls = {
    "densenet121": (IMAGENET + "DenseNet121_pretrained.pdparams", "db1b239ed80a905290fd8b01d3af08e4"),
    "densenet161": (IMAGENET + "DenseNet161_pretrained.pdparams", "62158869cb315098bd25ddbfd308a853"),
    "densenet169": (IMAGENET + "DenseNet169_pretrained.pdparams", "82cc7c635c3f19098c748850efb2d796"),
    "densenet201": (IMAGENET + "DenseNet201_pretrained.pdparams", "16ca29565a7712329cf9e36e02caaf58"),
    "densenet264": (IMAGENET + "DenseNet264_pretrained.pdparams", "3270ce516b85370bba88cfdd9f60bff4"),
}


_LAYERS = {121: (6, 12, 24, 16), 161: (6, 12, 36, 24), 169: (6, 12, 32, 32), 201: (6, 12, 48, 32), 264: (6, 12, 64, 48)}


def _normed_conv(inputs: int, outputs: int, size: int) -> Chain:
    norm = nn.BatchNorm(inputs, act="relu")
    return Chain(_batch_norm=norm, _conv=nn.Conv2D(inputs, outputs, size, padding=size // 2, bias_attr=False))


class DenseLayer(Chain):
    """Appends `growth_rate` channels to its input."""

    def __init__(self, num_channels: int, growth_rate: int, bn_size: int, dropout: float) -> None:
        inner = bn_size * growth_rate
        super().__init__(
            bn_ac_func1=_normed_conv(num_channels, inner, 1), bn_ac_func2=_normed_conv(inner, growth_rate, 3)
        )
        if dropout:
            self.dropout_func = nn.Dropout(dropout, mode="downscale_in_infer")

    def forward(self, input: Tensor) -> Tensor:
        return sampan.concat([input, super().forward(input)], axis=1)


class DenseNet(Classifier):
    """Four dense blocks. A bottleneck has `bn_size` times as many channels as its layer appends."""

    def __init__(
        self, layers: int = 121, bn_size: int = 4, dropout: float = 0.0, num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__(num_classes, with_pool)
        Arguments(self).require(layers in _LAYERS, "layers", layers, f"one of {list(_LAYERS)}", AssertionError)
        width, growth = (96, 48) if layers == 161 else (64, 32)
        stem = nn.Conv2D(3, width, 7, 2, 3, bias_attr=False)
        self.conv1_func = Chain(_conv=stem, _batch_norm=nn.BatchNorm(width, act="relu"))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(_LAYERS[layers], 2):
            block = {
                f"conv{stage}_{n + 1}": DenseLayer(width + n * growth, growth, bn_size, dropout) for n in range(count)
            }
            self.add_sublayer(f"db_conv_{stage}", Chain(**block))
            width += count * growth
            if stage < 5:
                halving = Chain(conv_ac_func=_normed_conv(width, width // 2, 1), pool2d_avg=nn.AvgPool2D(2, 2))
                self.add_sublayer(f"tr_conv{stage}_blk", halving)
                width //= 2
        self.batch_norm = nn.BatchNorm(width, act="relu")
        self._body = tuple(self._sub_layers)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(width, num_classes, uniform(width**-0.5))

    def forward(self, input: Tensor) -> Tensor:
        return self._classified(self._through(input, *self._body), "pool2d_avg", "out")


def densenet121(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """DenseNet with 121 layers."""
    return finished(DenseNet(121, **kwargs), pretrained, model_urls, "densenet121")


def densenet161(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """DenseNet with 161 layers."""
    return finished(DenseNet(161, **kwargs), pretrained, model_urls, "densenet161")


def densenet169(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """DenseNet with 169 layers."""
    return finished(DenseNet(169, **kwargs), pretrained, model_urls, "densenet169")


def densenet201(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """DenseNet with 201 layers."""
    return finished(DenseNet(201, **kwargs), pretrained, model_urls, "densenet201")


def densenet264(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """DenseNet with 264 layers."""
    return finished(DenseNet(264, **kwargs), pretrained, model_urls, "densenet264")
