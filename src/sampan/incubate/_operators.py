"""Experimental ops, most of which have since got other names."""

from __future__ import annotations

from typing import Any

from sampan import geometric, tensor
from sampan._checks import Arguments
from sampan.nn import functional
from sampan.tensor import Tensor
from sampan.tensor._calling import api


@api
def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The softmax of x + mask over the last axis."""
    return functional.softmax(x + mask)


@api
def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of square matrices over the columns up to its own."""
    return functional.softmax(x + tensor.triu(tensor.full_like(x, float("-inf")), 1))


@api
def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """x, its mean or its sum. The reductions may also be numbered: 0 is "sum", 1 "mean" and 2 "none"."""
    chosen = reduction.lower() if isinstance(reduction, str) else reduction
    Arguments("identity_loss").choice("reduction", chosen, "sum", "mean", "none", 0, 1, 2)
    return x.sum() if chosen in ("sum", 0) else x.mean() if chosen in ("mean", 1) else x.clone()


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """`paddle.geometric.send_u_recv`."""
    return geometric.send_u_recv(x, src_index, dst_index, pool_type, out_size)


def graph_reindex(
    x: Tensor, neighbors: Tensor, count: Tensor, value_buffer: Tensor | None = None, index_buffer: Tensor | None = None,
    flag_buffer_hashtable: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """`paddle.geometric.reindex_graph`. The buffers are hints for a GPU."""
    return geometric.reindex_graph(x, neighbors, count)


def graph_sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, eids: Tensor | None = None, perm_buffer: Tensor | None = None,
    sample_size: int = -1, return_eids: bool = False, flag_perm_buffer: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """`paddle.geometric.sample_neighbors`. The buffer is a hint for a GPU."""
    return geometric.sample_neighbors(row, colptr, input_nodes, sample_size, eids, return_eids)
