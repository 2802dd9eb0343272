"""From indices to vectors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.sparse import sparse_embedding
from sampan._engine.core import dtypes, errors, tape
from sampan._engine.core.dispatch import apply
from sampan._engine.core.tensor import from_array, ghost, scalar
from sampan._engine.core.types import TensorType
from sampan._engine.ops import losses, normalization
from sampan.framework._mode import static_builder
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor
from sampan.tensor._blaming import explained
from sampan.tensor._calling import api

__all__ = ["embedding", "embedding_renorm_", "one_hot"]


@api
def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """float32, with a new last axis that holds 1 at each index. -1 classes means one more than the largest index."""
    classes = operator.index(num_classes)
    if classes == -1:
        classes = int(x.max()) + 1
    if classes < 1:
        Arguments("one_hot").count("num_classes", classes)
    return apply(losses.one_hot, (x,), (("classes", classes),))


def _padding_row(call: str, padding_idx: int | None, height: int) -> int | None:
    if padding_idx is None:
        return None
    if not -height <= padding_idx < height:
        raise errors.invalid_argument(call, f"padding_idx must be in [{-height}, {height}), but is {padding_idx}.")
    return operator.index(padding_idx) % height


@explained
def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shrinks those rows of `weight` that x names and whose norm is over `max_norm`, in place."""
    with tape.recording(False):
        used = from_array(np.unique(x.numpy()))
        weight[used] = normalization.limit_norms(ops.take_rows(weight, used), p=float(norm_type), limit=float(max_norm))
    return weight


def _frequencies(ids: Tensor, height: int, dtype: dtypes.DType) -> Any:
    ones = ops.expand(scalar(1, dtype), shape=(*ids._type.shape, 1))
    return ops.take_rows(ops.add_rows(ones, ids, ghost(TensorType((height, 1), dtype))), ids)


@api
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` that x names. `padding_idx` gives zeros, and its row gets no gradient.

    `max_norm` first shrinks those rows in place. With `sparse`, the gradient lists only the rows that were used.
    """
    check_tensor("embedding", "x", x)
    check_tensor("embedding", "weight", weight)
    if weight.ndim != 2:
        raise errors.invalid_argument("embedding", f"weight must be 2-D, but has shape {weight.shape}.")
    if sparse and scale_grad_by_freq:
        raise AttributeError("embedding: scale_grad_by_freq cannot be combined with sparse=True.")
    height = weight._type.shape[0]
    padding = _padding_row("embedding", padding_idx, height)
    if max_norm:
        embedding_renorm_(x, weight, max_norm, norm_type)
    if sparse:
        if (builder := static_builder()) is not None:
            builder.variable(weight)._is_sparse_table = True
        return sparse_embedding(weight, x, padding)
    rows = ops.embedding(weight, x, padding=padding)
    if scale_grad_by_freq and not rows.stop_gradient:
        dtype = dtypes.float32 if weight.dtype in dtypes.HALVES else weight.dtype
        return normalization.divide_gradient(rows, _frequencies(x, height, dtype))
    return rows
