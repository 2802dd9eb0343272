"""Distances and similarities as layers."""

from __future__ import annotations

from sampan.nn import functional as F
from sampan.nn.layer._settings import Alias, describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._calling import api

__all__ = ["PairwiseDistance"]


class PairwiseDistance(Layer):
    eps, norm = Alias("epsilon"), Alias("p")

    @api
    def __init__(self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim, self.name = p, epsilon, keepdim, name

    @api
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)

    def extra_repr(self) -> str:
        usual = {"epsilon": 1e-6, "keepdim": False}
        changed = {name: getattr(self, name) for name, value in usual.items() if getattr(self, name) != value}
        return describe(self.name, p=self.p, **changed)


class CosineSimilarity(Layer):
    dim = Alias("_axis")

    @api
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self._axis, self._eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self._axis, self._eps)

    def extra_repr(self) -> str:
        return describe(None, axis=self._axis, eps=self._eps)
