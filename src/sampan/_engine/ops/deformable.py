"""Deformable convolution: each tap of the filter reads the image at a learnt offset."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops.arithmetic import add
from sampan._engine.ops.basic import cast_like, positions, where
from sampan._engine.ops.products import matmul
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import reshape, stack, transpose, unbind
from sampan._engine.ops.warping import neighbours


@composite()
def deformable_conv(
    x: Any,
    offset: Any,
    filter: Any,
    mask: Any,
    *,
    strides: Shape,
    paddings: Shape,
    dilations: Shape,
    deformable_groups: int,
    groups: int,
) -> Any:
    """Offsets are (down, across) for each deformable group and tap. The mask has one factor for each."""
    (batch, channels, *extents), (outputs, depth, *taps), grid = x.shape, filter.shape, offset.shape[2:]

    def by_pixel(values: Any, width: int) -> Any:
        """As [width, batch, grid..., taps..., deformable group]."""
        split = reshape(values, shape=(batch, deformable_groups, *taps, width, *grid))
        return unbind(transpose(split, perm=(4, 0, 5, 6, 2, 3, 1)), axis=0)

    shifts = by_pixel(offset, 2)
    index = [positions(shifts[0], axis=axis, dtype=dtypes.int64) for axis in range(6)]
    places = [
        shift + cast_like(index[1 + axis] * strides[axis] + index[3 + axis] * dilations[axis] - paddings[axis], shift)
        for axis, shift in enumerate(shifts)
    ]
    gain, reached = 1 if mask is None else by_pixel(mask, 1)[0], (places[0] > -1) & (places[1] > -1)
    ids, weights = [], []
    for down, across in itertools.product(*[neighbours(*axis, "bilinear") for axis in zip(places, extents)]):
        ids.append(((index[0] * extents[0] + down[0]) * extents[1] + across[0]) * deformable_groups + index[5])
        weights.append(where(down[1] & across[1] & reached, down[2] * across[2] * gain, 0))
    shape = (types.product([batch, *extents, deformable_groups]), channels // deformable_groups)
    corners = take_rows(reshape(transpose(x, perm=(0, 2, 3, 1)), shape=shape), stack(*ids, axis=0))
    factors = reshape(stack(*weights, axis=0), shape=(*corners.shape[:-1], 1))
    read = functools.reduce(add, [a * b for a, b in zip(unbind(corners, axis=0), unbind(factors, axis=0))])
    pixels, area = types.product([batch, *grid]), types.product(taps)
    left = transpose(reshape(read, shape=(pixels, area, groups, depth)), perm=(2, 0, 1, 3))
    right = transpose(reshape(filter, shape=(groups, outputs // groups, depth, area)), perm=(0, 3, 2, 1))
    product = matmul(
        reshape(left, shape=(groups, pixels, area * depth)),
        reshape(right, shape=(groups, area * depth, outputs // groups)),
        None,
    )
    return transpose(reshape(transpose(product, perm=(1, 0, 2)), shape=(batch, *grid, outputs)), perm=(0, 3, 1, 2))


@deformable_conv.type_rule
def _(x: TensorType, offset: TensorType, filter: TensorType, mask: TensorType | None, **attrs: Any) -> TensorType:
    call, groups, parts = "deform_conv2d", attrs["groups"], attrs["deformable_groups"]
    if min(groups, parts, *attrs["strides"], *attrs["dilations"]) < 1:
        raise errors.invalid_argument(call, f"strides, dilations and counts of groups must be positive: {attrs}.")
    fits = (
        x.ndim == filter.ndim == 4 and 0 not in x.shape[2:] and types.same_extent(x.shape[1], filter.shape[1] * groups)
    )
    if not fits or max(filter.shape[0], 0) % groups or filter.shape[1] * groups % parts:
        raise errors.invalid_argument(
            call,
            f"x [N, C, H, W] needs a weight [outputs, C / groups, h, w], where the {groups} groups divide the outputs "
            f"and the {parts} deformable groups divide C, but they are {list(x.shape)} and {list(filter.shape)}.",
        )
    axes = zip(x.shape[2:], filter.shape[2:], attrs["strides"], attrs["paddings"], attrs["dilations"])
    grid = tuple(UNKNOWN if n == UNKNOWN else max((n + 2 * p - d * (k - 1) - 1) // s + 1, 0) for n, k, s, p, d in axes)
    for name, given, width in (("offset", offset, 2), ("mask", mask, 1)):
        wanted = (x.shape[0], width * parts * filter.shape[2] * filter.shape[3], *grid)
        if given is not None and not types.same_shape(given.shape, wanted):
            raise errors.invalid_argument(call, f"{name} must be {list(wanted)}, but is {list(given.shape)}.")
    dtype = types.common_dtype(call, dtypes.FLOATS, x, offset, filter, mask)
    return TensorType((x.shape[0], filter.shape[0], *grid), dtype)
