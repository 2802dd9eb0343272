"""Reading images at real coordinates. A grid holds (x, y) or (x, y, z), each from -1 to 1 across the image."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.ops.activations import floating
from sampan._engine.ops.arithmetic import abs_, floor, round_
from sampan._engine.ops.basic import cast, cast_like, iota, positions, stop_gradient, where
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.shapes import EVERYTHING, along, full_like, reshape, stack, subscript, transpose


@composite()
def affine_grid(theta: Any, *, extents: Shape, align_corners: bool) -> Any:
    """[batch, extents..., rank]: each matrix of theta applied to the coordinates of every pixel."""
    rank, wide = len(extents), widened(floating("affine_grid", theta))
    columns = [subscript(wide, index=(EVERYTHING, *[None] * rank, EVERYTHING, at)) for at in range(rank + 1)]
    grid = columns[rank]
    for axis, extent in enumerate(extents):
        shape = tuple(extent if at == axis else 1 for at in range(rank + 1))
        index = cast_like(graph.emit(iota, shape=shape, steps=(1,) * (rank + 1), dtype=dtypes.int32), wide)
        coordinate = index * 2 / max(extent - 1, 1) - 1 if align_corners else (index * 2 + 1) / max(extent, 1) - 1
        grid = grid + coordinate * columns[rank - 1 - axis]
    return cast_like(grid, theta)


def _in_pixels(coordinate: Any, extent: int, padding: str, align_corners: bool) -> Any:
    span, margin = (extent - 1, 0.0) if align_corners else (extent, 0.5)
    place = (coordinate + 1) * (span / 2)
    if padding == "reflection" and span:
        place = abs_(place - 2 * span * stop_gradient(floor(place / (2 * span) + 0.5)))
    place = place - margin
    return place if padding == "zeros" else where(place <= 0, 0, where(place >= extent - 1, extent - 1, place))


def _check_rows(table: TensorType, ids: TensorType, rows: TensorType | None, weights: TensorType | None) -> TensorType:
    """The type of the rows. A table is [height, width], ids and weights [taps, ...], and rows [..., width]."""
    types.common_dtype("blend_rows", [dtypes.int64], ids)
    shape = ids.shape[1:] + table.shape[1:]
    fits = all(
        given is None or types.same_shape(given.shape, due) for given, due in ((rows, shape), (weights, ids.shape))
    )
    if not (fits and table.ndim == 2 and ids.ndim and ids.shape[0]):
        raise errors.invalid_argument("blend_rows", f"{table}, {ids}, {rows} and {weights} do not fit together.")
    return TensorType(shape, types.common_dtype("blend_rows", dtypes.FLOATS, table, rows, weights))


@primitive()
def blend_rows(table: TensorType, ids: TensorType, weights: TensorType) -> TensorType:
    """The sum over the first axis of weights * table[ids]. An id outside the table adds nothing."""
    return _check_rows(table, ids, None, weights)


@primitive()
def spread_rows(rows: TensorType, ids: TensorType, weights: TensorType, like: TensorType) -> TensorType:
    """The gradient of `blend_rows` for its table."""
    return TensorType(like.shape, _check_rows(TensorType(like.shape, rows.dtype), ids, rows, weights).dtype)


@primitive()
def dot_rows(rows: TensorType, table: TensorType, ids: TensorType) -> TensorType:
    """The gradient of `blend_rows` for its weights."""
    return TensorType(ids.shape, _check_rows(table, ids, rows, None).dtype)


@blend_rows.derivative
def _(dy: Any, *, table: Any, ids: Any, weights: Any) -> Any:
    return spread_rows(dy, ids, weights, table), None, dot_rows(dy, table, ids)


@spread_rows.derivative
def _(dy: Any, *, rows: Any, ids: Any, weights: Any) -> Any:
    return blend_rows(dy, ids, weights), None, dot_rows(rows, dy, ids)


@dot_rows.derivative
def _(dy: Any, *, rows: Any, table: Any, ids: Any) -> Any:
    return blend_rows(table, ids, dy), spread_rows(rows, ids, dy, table)


def _picked(table: Array, ids: Array, factors: Array) -> Array:
    inside = (ids >= 0) & (ids < len(table))
    spare = np.concatenate([table, np.zeros((1, table.shape[1]), table.dtype)])
    return np.where(inside[..., None], spare[np.where(inside, ids, -1)] * factors, 0)


blend_rows.reference(lambda table, ids, weights: _picked(table, ids, weights[..., None]).sum(0))
dot_rows.reference(lambda rows, table, ids: _picked(table, ids, rows).sum(-1))


@spread_rows.reference
def _(rows: Array, ids: Array, weights: Array, like: Array) -> Array:
    table, inside = np.zeros(like.shape, rows.dtype), (ids >= 0) & (ids < len(like))
    np.add.at(table, ids[inside], (rows * weights[..., None])[inside])
    return table


def neighbours(place: Any, extent: int, mode: str) -> list[tuple[Any, Any, Any]]:
    """Along one axis: each neighbour's index, whether it is in the image, and its weight."""
    low = stop_gradient(round_(place) if mode == "nearest" else floor(place))
    pairs = [(low, full_like(low, value=1))] if mode == "nearest" else [(low, low + 1 - place), (low + 1, place - low)]
    flagged = [(at, (at >= 0) & (at < extent), weight) for at, weight in pairs]
    return [(cast(where(inside, at, 0), dtype=dtypes.int64), inside, weight) for at, inside, weight in flagged]


@composite()
def grid_sample(x: Any, grid: Any, *, mode: str, padding: str, align_corners: bool) -> Any:
    """Pixels are rows of a table, so that whole vectors of channels move at once."""
    rank, (batch, channels, *extents) = x.ndim - 2, x.shape
    shape = (types.product([batch, *extents]), channels)
    table = reshape(transpose(widened(x), perm=(0, *range(2, x.ndim), 1)), shape=shape)
    places = [subscript(widened(grid), index=along(rank + 1, rank - 1 - axis)) for axis in range(rank)]
    axes = [neighbours(_in_pixels(each, n, padding, align_corners), n, mode) for each, n in zip(places, extents)]
    ids, weights = [], []
    for corner in itertools.product(*axes):
        indices, flags, factors = zip(*corner, strict=True)
        row, inside = positions(places[0], axis=0, dtype=dtypes.int64), functools.reduce(operator.and_, flags)
        for index, extent in zip(indices, extents, strict=True):
            row = row * extent + index
        ids.append(where(inside, row, -1))
        weights.append(functools.reduce(operator.mul, factors))
    out = blend_rows(table, stack(*ids, axis=0), stack(*weights, axis=0))
    return cast_like(transpose(out, perm=(0, rank + 1, *range(1, rank + 1))), x)


@grid_sample.type_rule
def _(x: TensorType, grid: TensorType, **_: Any) -> TensorType:
    fits = x.ndim in (4, 5) and grid.ndim == x.ndim and 0 not in x.shape[2:]
    if not (fits and types.same_shape((grid.shape[0], grid.shape[-1]), (x.shape[0], x.ndim - 2))):
        raise errors.invalid_argument(
            "grid_sample",
            "x [N, C, H, W] needs a grid [N, h, w, 2], and x [N, C, D, H, W] a grid [N, d, h, w, 3], with some pixels "
            f"to read, but they are {list(x.shape)} and {list(grid.shape)}.",
        )
    return TensorType(x.shape[:2] + grid.shape[1:-1], types.common_dtype("grid_sample", dtypes.FLOATS, x, grid))
