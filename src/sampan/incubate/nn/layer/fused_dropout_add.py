"""Dropout with a residual connection."""

from __future__ import annotations

from sampan.incubate.nn.functional import fused_dropout_add
from sampan.nn import Layer
from sampan.nn.layer._settings import describe
from sampan.tensor import Tensor

__all__ = ["FusedDropoutAdd"]


class FusedDropoutAdd(Layer):
    def __init__(self, p: float = 0.5, mode: str = "upscale_in_train", name: str | None = None) -> None:
        super().__init__()
        self.p, self.mode, self.name = p, mode, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)

    def extra_repr(self) -> str:
        return describe(self.name, p=self.p, mode=self.mode)
