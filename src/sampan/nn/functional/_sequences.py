"""Masks and beams for sequences."""

from __future__ import annotations

from typing import Any

from sampan._engine.ops import lattices
from sampan.tensor import Tensor, arange
from sampan.tensor._arguments import DTypeLike, check_tensor
from sampan.tensor._calling import deferrable


@deferrable
def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """Adds an axis of `maxlen`, by default the greatest length, along which x ones are followed by zeros."""
    check_tensor("sequence_mask", "x", x)
    width: Any = maxlen
    if width is None or (not isinstance(width, Tensor) and width < 0):
        width = 0 if 0 in x.shape else x.max().astype("int64").clip(min=0)
    common = "float64" if x.dtype.inexact else "int64"
    return (arange(0, width, dtype="int64").astype(common) < x.astype(common).unsqueeze(-1)).astype(dtype)


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequence of each final beam, from the tokens and parent beams of [steps, batch, beams]."""
    check_tensor("gather_tree", "ids", ids)
    check_tensor("gather_tree", "parents", parents)
    return lattices.gather_tree(ids, parents)
