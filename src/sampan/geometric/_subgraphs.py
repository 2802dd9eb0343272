"""Sampling the neighbours of some nodes, and numbering the sample's nodes from 0. The buffers are hints for GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import Array
from sampan.tensor import Tensor, rand
from sampan.tensor._arguments import as_int, as_tensors, check_tensor
from sampan.tensor._calling import api


def _vector(call: str, name: str, x: Any, allowed: frozenset[dtypes.DType] = dtypes.INDICES) -> Array:
    check_tensor(call, name, x)
    types.common_dtype(call, allowed, x._type)
    if x.ndim == 0 or x._type.shape[1:] not in ((), (1,)):
        raise errors.invalid_argument(call, f"{name} must have shape [n] or [n, 1], not {list(x.shape)}.")
    return x._read().reshape(-1)


def _reindexed(call: str, x: Tensor, neighbors: Sequence[Tensor], counts: Sequence[Tensor]) -> Any:
    nodes = _vector(call, "x", x)
    others = np.concatenate([_vector(call, "neighbors", each) for each in neighbors]).astype(nodes.dtype)
    sizes = np.concatenate([_vector(call, "count", each) for each in counts])
    if (
        sizes.size % max(nodes.size, 1)
        or sizes.sum() != others.size
        or (sizes < 0).any()
        or sizes.size > 0 == nodes.size
    ):
        raise errors.invalid_argument(
            call, f"count must share out the {others.size} neighbors among the {nodes.size} nodes, but is {sizes}."
        )
    everyone = np.concatenate([nodes, others])
    _, first, inverse = np.unique(everyone, return_index=True, return_inverse=True)
    listed = np.zeros(everyone.size, bool)  # all of x, and then each new neighbour where it first appears
    listed[first] = listed[: nodes.size] = True
    numbers = (np.cumsum(listed) - 1)[first][inverse].astype(nodes.dtype)
    owners = np.repeat(np.resize(numbers[: nodes.size], sizes.size), sizes)
    return from_array(numbers[nodes.size :].copy()), from_array(owners), from_array(everyone[listed])


@api
def reindex_graph(
    x: Tensor, neighbors: Tensor, count: Tensor, value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None, name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Numbers the nodes `x` and then their neighbours from 0. Gives the edges' new ends, and each node's old id."""
    return _reindexed("reindex_graph", x, [neighbors], [count])


@api
def reindex_heter_graph(
    x: Tensor, neighbors: Sequence[Tensor], count: Sequence[Tensor], value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None, name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`reindex_graph` for several kinds of edge, each with its own neighbours and counts."""
    call = "reindex_heter_graph"
    return _reindexed(call, x, as_tensors(call, "neighbors", neighbors), as_tensors(call, "count", count))


def _sampled(call: str, graph: tuple[Tensor, ...], sample_size: int, weights: Any, eids: Any, return_eids: bool) -> Any:
    row, colptr, nodes = (_vector(call, name, x) for name, x in zip(("row", "colptr", "input_nodes"), graph))
    if return_eids and eids is None:
        raise errors.invalid_argument(call, "return_eids=True needs eids.")
    labels = _vector(call, "eids", eids) if return_eids else row
    weights = None if weights is None else _vector(call, "edge_weight", weights, dtypes.FLOATS)
    if labels.size != row.size or (weights is not None and weights.size != row.size):
        raise errors.invalid_argument(call, f"eids and edge_weight need a value for each of the {row.size} edges.")
    if (odd := nodes[(nodes < 0) | (nodes >= colptr.size - 1)]).size:
        raise errors.invalid_argument(call, f"node {odd[0]} is not among the {colptr.size - 1} that colptr has.")
    starts, degrees = colptr[nodes].astype(np.int64), colptr[nodes + 1].astype(np.int64) - colptr[nodes]
    if ((starts < 0) | (degrees < 0) | (starts + degrees > row.size)).any():
        raise errors.invalid_argument(call, f"colptr must rise from 0 to at most the {row.size} edges of row.")
    turns = np.arange(degrees.sum()) - np.repeat(np.cumsum(degrees) - degrees, degrees)
    edges, limit = np.repeat(starts, degrees) + turns, as_int(call, "sample_size", sample_size)
    if 0 <= limit < degrees.max(initial=0):  # each edge of a crowded node waits a random time, and the quickest win
        with np.errstate(all="ignore"):
            waits = -np.log1p(-rand([edges.size], dtypes.float64)._read()) / (1 if weights is None else weights[edges])
        waits[np.repeat(degrees <= limit, degrees)] = 0
        edges = edges[np.lexsort((waits, np.repeat(np.arange(nodes.size), degrees)))][turns < limit]
        degrees = np.minimum(degrees, limit)
    results = [row[edges], degrees.astype(np.int32), *([labels[edges]] if return_eids else [])]
    return tuple(map(from_array, results))


@api
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = -1, eids: Tensor | None = None,
    return_eids: bool = False, perm_buffer: Tensor | None = None, name: str | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Up to `sample_size` neighbours of each node of a graph in compressed columns, and how many each node got."""
    return _sampled("sample_neighbors", (row, colptr, input_nodes), sample_size, None, eids, return_eids)


@api
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = -1,
    eids: Tensor | None = None, return_eids: bool = False, name: str | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`sample_neighbors`, where each draw picks a remaining edge in proportion to its weight."""
    return _sampled(
        "weighted_sample_neighbors", (row, colptr, input_nodes), sample_size, edge_weight, eids, return_eids
    )
