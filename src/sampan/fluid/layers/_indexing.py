"""Picking, placing and searching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import static, tensor
from sampan._engine.core import dtypes
from sampan.fluid.layers._calls import constant, layer, legacy, operands, shaped, varies
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = [
    "gather", "gather_nd", "gather_tree", "get_tensor_from_selected_rows", "index_sample", "index_select",
    "merge_selected_rows", "multiplex", "nonzero", "py_func", "scatter", "scatter_nd", "scatter_nd_add", "shard_index",
    "topk", "unique", "unique_with_counts", "where",
]  # fmt: skip

py_func = static.py_func


@layer
def gather(input: Tensor, index: Tensor, overwrite: bool = True) -> Tensor:
    """The rows that `index` names. The gradients of a repeated row add up, whatever the hint `overwrite` says."""
    return tensor.gather(input, index)


@layer
def gather_nd(input: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The slices whose leading coordinates are along the last axis of `index`."""
    return tensor.gather_nd(input, index)


@layer
def index_select(input: Tensor, index: Tensor, dim: int = 0) -> Tensor:
    """`gather` along any axis."""
    return tensor.index_select(input, index, dim)


@layer
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of x, the columns that the same row of `index` names."""
    return tensor.index_sample(x, index)


@layer
def multiplex(inputs: Sequence[Tensor], index: Tensor) -> Tensor:
    """Each row from that one of the inputs which `index` names."""
    return tensor.multiplex(operands("multiplex", "inputs", inputs), index)


@layer
def scatter(input: Tensor, index: Tensor, updates: Tensor, name: str | None = None, overwrite: bool = True) -> Tensor:
    """The input with the rows that `index` names replaced by the last of their updates, or else by the sum."""
    return tensor.scatter(input, index, updates, overwrite)


@layer
def scatter_nd_add(ref: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`ref` with the updates added where `gather_nd` would read."""
    return tensor.scatter_nd_add(ref, index, updates)


@layer
def scatter_nd(index: Tensor, updates: Tensor, shape: Sequence[int], name: str | None = None) -> Tensor:
    """`scatter_nd_add` to zeros."""
    return tensor.scatter_nd(index, updates, shape)


@layer
def topk(input: Tensor, k: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The k greatest along the last axis, and where they lie. As in 1.x, neither passes a gradient back."""
    if not varies(k):
        values, places = tensor.topk(input, k)
        return constant(values), places
    like = [shaped([*input.shape[:-1], -1], dtype) for dtype in (input.dtype, dtypes.int64)]
    values, places = legacy("top_k", {"X": input}, "Out Indices", like=like, k=k)
    return constant(values), places


@layer
def where(condition: Tensor) -> Tensor:
    """The coordinates of each element that holds."""
    return tensor.nonzero(condition)


@layer
def nonzero(input: Tensor, as_tuple: bool = False) -> Any:
    """`where`, or its columns."""
    found = tensor.nonzero(input)
    return tuple(found[:, at : at + 1] for at in range(input.ndim)) if as_tuple else found


@layer
def unique_with_counts(x: Tensor, dtype: Any = "int32") -> tuple[Tensor, Tensor, Tensor]:
    """The distinct values in the order that they first occur, the number of each element's, and their counts."""
    values, firsts, numbers, counts = tensor.unique(x, True, True, True)
    order = tensor.argsort(firsts)
    renumbered = tensor.gather(tensor.argsort(order), numbers)
    return constant(tensor.gather(values, order)), renumbered.astype(dtype), tensor.gather(counts, order).astype(dtype)


def unique(x: Tensor, dtype: Any = "int32") -> tuple[Tensor, Tensor]:
    """`unique_with_counts` without the counts."""
    return unique_with_counts(x, dtype)[:2]


@layer
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    """Each id counted from the start of one shard of the ids, or `ignore_value` if it is in another."""
    return tensor.shard_index(input, index_num, nshards, shard_id, ignore_value)


@layer
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequences of a beam search, traced back from its last step."""
    return functional.gather_tree(ids, parents)


@layer
def merge_selected_rows(x: Tensor, name: str | None = None) -> Tensor:
    """A copy. The gradients of a Program are dense, so they have no repeated rows to merge."""
    return tensor.assign(x)


@layer
def get_tensor_from_selected_rows(x: Tensor, name: str | None = None) -> Tensor:
    """A copy of a gradient, which has all its rows already."""
    return tensor.assign(x)
