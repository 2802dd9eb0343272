"""What the model families share."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import TypeVar

import sampan
from sampan import ParamAttr, Tensor, nn
from sampan._checks import Arguments

HAPI = "https://paddle-hapi.bj.bcebos.com/models/"
IMAGENET = "https://paddle-imagenet-models-name.bj.bcebos.com/dygraph/"

_Model = TypeVar("_Model", bound=nn.Layer)


class Chain(nn.Layer):
    """Runs its sublayers in the order in which they were added. Their names become keys of the state dict."""

    def __init__(self, **layers: nn.Layer) -> None:
        super().__init__()
        for name, layer in layers.items():
            self.add_sublayer(name, layer)

    def forward(self, input: Tensor) -> Tensor:
        for layer in self.children():
            input = layer(input)
        return input


class Classifier(nn.Layer):
    """A model whose pool and head are optional. Sublayers are looked up on each call, since users replace them."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        Arguments(self).numeric(num_classes=num_classes)
        self.num_classes, self.with_pool = num_classes, with_pool

    def _through(self, x: Tensor, *names: str) -> Tensor:
        for name in names:
            x = getattr(self, name)(x)
        return x

    def _classified(self, features: Tensor, pool: str, *head: str) -> Tensor:
        x = self._through(features, pool) if self.with_pool else features
        return self._through(sampan.flatten(x, 1), *head) if self.num_classes > 0 else x


def uniform(bound: float) -> ParamAttr:
    return ParamAttr(initializer=nn.initializer.Uniform(-bound, bound))


def finished(model: _Model, pretrained: bool, urls: Mapping[str, tuple[str, str]], name: str) -> _Model:
    """The model, with its published weights if they are wanted."""
    if pretrained:
        from sampan.utils.download import get_weights_path_from_url

        if name not in urls:
            raise AssertionError(
                f"{name} has no pretrained weights: only {', '.join(urls)} have. Pass pretrained=False."
            )
        model.set_state_dict(sampan.load(get_weights_path_from_url(*urls[name])))
    return model


def _make_divisible(v: float, divisor: int = 8, min_value: int | None = None) -> int:
    """The nearest multiple of `divisor`, or the next one if that would lose more than a tenth."""
    nearest = max(int(v / divisor + 0.5) * divisor, divisor if min_value is None else min_value)
    return nearest + divisor * (nearest < 0.9 * v)


class IntermediateLayerGetter(nn.LayerDict):
    """Runs a model's children in order, and gives the outputs of those in `return_layers` under their new names."""

    def __init__(self, model: nn.Layer, return_layers: Mapping[str, str]) -> None:
        children = list(model.named_children())
        names = [name for name, _ in children]
        Arguments(self).require(set(return_layers) <= set(names), "return_layers", return_layers, f"among {names}")
        super().__init__(OrderedDict(children[: max(map(names.index, return_layers), default=0) + 1]))
        self.return_layers = return_layers

    def forward(self, x: Tensor) -> OrderedDict[str, Tensor]:
        found = OrderedDict()
        for name, layer in self.items():
            is_linear = any(isinstance(first, nn.Linear) for first in [layer, *layer.sublayers()[:1]])
            x = layer(sampan.flatten(x, 1) if is_linear and x.ndim == 4 else x)
            if name in self.return_layers:
                found[self.return_layers[name]] = x
        return found
