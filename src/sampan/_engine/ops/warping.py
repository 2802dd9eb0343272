"""Reading images at real coordinates. A grid holds (x, y) or (x, y, z), each from -1 to 1 across the image."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.ops.activations import floating
from sampan._engine.ops.arithmetic import abs_, add, floor, round_
from sampan._engine.ops.basic import arranged, cast, cast_like, iota, positions, scalar_like, stop_gradient, where
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import EVERYTHING, along, reshape, stack, subscript, transpose, unbind

_FEW_CHANNELS = 8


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


def _neighbours(place: Any, extent: int, mode: str) -> list[tuple[Any, Any, Any]]:
    """Along one axis: a safe index, whether the neighbour is in the image, and its weight."""
    low = stop_gradient(round_(place) if mode == "nearest" else floor(place))
    pairs = (
        [(low, scalar_like(low, value=1))] if mode == "nearest" else [(low, low + 1 - place), (low + 1, place - low)]
    )
    flagged = [(at, (at >= 0) & (at < extent), weight) for at, weight in pairs]
    return [(cast(where(inside, at, 0), dtype=dtypes.int64), inside, weight) for at, inside, weight in flagged]


@composite()
def grid_sample(x: Any, grid: Any, *, mode: str, padding: str, align_corners: bool) -> Any:
    """Pixels are rows of a table, so that whole vectors of channels move at once."""
    rank, (batch, channels, *extents) = x.ndim - 2, x.shape
    shape = (types.product([batch, *extents]), channels)
    table = reshape(transpose(widened(x), perm=(0, *range(2, x.ndim), 1)), shape=shape)
    places = [subscript(widened(grid), index=along(rank + 1, rank - 1 - axis)) for axis in range(rank)]
    axes = [_neighbours(_in_pixels(each, n, padding, align_corners), n, mode) for each, n in zip(places, extents)]
    ids, factors = [], []
    for corner in itertools.product(*axes):
        row, (_, inside, weight) = positions(places[0], axis=0, dtype=dtypes.int64), corner[0]
        for (index, _, _), extent in zip(corner, extents):
            row = row * extent + index
        for _, also_inside, factor in corner[1:]:
            inside, weight = inside & also_inside, weight * factor
        ids.append(row)
        factors.append([subscript(each, index=along(1, None)) for each in (inside, where(inside, weight, 0))])
    # One look-up for all corners, so that the gradient fills one table and not several.
    found = transpose(take_rows(table, stack(*ids, axis=0)), perm=(0, 1, rank + 2, *range(2, rank + 2)))
    if 1 < channels < _FEW_CHANNELS:  # too few to fill a vector, so the blend is to run along the rows
        found = arranged(found, order=tuple(range(rank + 3)))
    terms = [where(inside, rows, 0) * weight for rows, (inside, weight) in zip(unbind(found, axis=0), factors)]
    return cast_like(functools.reduce(add, terms), x)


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
