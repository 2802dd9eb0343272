"""Convolution over any number of spatial axes.

x is [batch, channels, ...] and w is [filters, channels / groups, taps...]. The three primitives are the partial
derivatives of one trilinear form, so each one's derivative is written with the other two.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.basic import scalar_like
from sampan._engine.ops.products import matmul_arrays
from sampan._engine.ops.reductions import sum_
from sampan._engine.ops.shapes import EVERYTHING, expand, subscript
from sampan._engine.ops.windows import Pads, Slide, same_pads, slides, too_large


def walks_of(x: Shape, w: Shape, *, strides: Shape, pads: Pads, dilations: Shape, groups: int) -> list[Slide]:
    """Checks that an input and filters of these shapes go together, and says how the filters move."""
    call = f"conv{len(strides)}d"
    if not len(x) == len(w) == len(strides) + 2:
        raise errors.invalid_argument(
            call, f"x and the weight must be {len(strides) + 2}-D, but are {list(x)} and {list(w)}."
        )
    if groups < 1 or (w[0] != UNKNOWN and w[0] % groups):
        raise errors.invalid_argument(call, f"groups={groups} must be positive and divide the {w[0]} filters.")
    if not types.same_extent(x[1], types.product([w[1], groups])):
        raise errors.invalid_argument(
            call,
            f"a weight of shape {list(w)} with groups={groups} takes {w[1] * groups} input channels, but x has "
            f"{x[1]}. Check in_channels and data_format.",
        )
    walks = slides(call, x[2:], w[2:], strides, pads, dilations)
    if any(walk.extent and not walk.steps for walk in walks):
        raise too_large(call, x[2:], w[2:])
    return walks


def _result_shape(x: TensorType, w: TensorType, attrs: dict[str, Any]) -> Shape:
    steps = [walk.steps for walk in walks_of(x.shape, w.shape, **attrs)]
    return (x.shape[0], w.shape[0], *steps)


def _check_gradient(call: str, dy: TensorType, x: TensorType, w: TensorType, attrs: dict[str, Any]) -> None:
    if not types.same_shape(dy.shape, shape := _result_shape(x, w, attrs)):
        raise errors.invalid_argument(call, f"the gradient must be {list(shape)}, but is {list(dy.shape)}.")


def _check_bias(call: str, bias: Any, filters: int) -> None:
    if bias is not None and not types.same_shape(bias.shape, (filters,)):
        raise errors.invalid_argument(call, f"the bias must be [{filters}], but is {list(bias.shape)}.")


@primitive()
def conv(x: TensorType, w: TensorType, bias: TensorType | None, **attrs: Any) -> TensorType:
    """The attributes, here and in both gradients, are those of `walks_of`."""
    shape = _result_shape(x, w, attrs)
    _check_bias(call := f"conv{x.ndim - 2}d", bias, shape[1])
    return TensorType(shape, types.common_dtype(call, dtypes.FLOATS, x, w, bias))


@primitive()
def conv_input_grad(dy: TensorType, w: TensorType, like: TensorType, **attrs: Any) -> TensorType:
    _check_gradient("conv_input_grad", dy, like, w, attrs)
    return TensorType(like.shape, types.common_dtype(f"conv{dy.ndim - 2}d_transpose", dtypes.FLOATS, dy, w))


@primitive()
def conv_weight_grad(dy: TensorType, x: TensorType, like: TensorType, **attrs: Any) -> TensorType:
    _check_gradient("conv_weight_grad", dy, x, like, attrs)
    return TensorType(like.shape, types.common_dtype("conv_weight_grad", dtypes.FLOATS, dy, x))


@conv.derivative
def _(dy: Any, *, x: Any, w: Any, bias: Any, strides: Shape, pads: Pads, dilations: Shape, groups: int) -> Any:
    attrs = {"strides": strides, "pads": pads, "dilations": dilations, "groups": groups}
    dbias = None if bias is None else sum_(dy, axes=(0, *range(2, dy.ndim)), keepdim=False)
    return conv_input_grad(dy, w, x, **attrs), conv_weight_grad(dy, x, w, **attrs), dbias


@conv_input_grad.derivative
def _(ddx: Any, *, dy: Any, w: Any, strides: Shape, pads: Pads, dilations: Shape, groups: int) -> Any:
    attrs = {"strides": strides, "pads": pads, "dilations": dilations, "groups": groups}
    return conv(ddx, w, None, **attrs), conv_weight_grad(dy, ddx, w, **attrs)


@conv_weight_grad.derivative
def _(ddw: Any, *, dy: Any, x: Any, strides: Shape, pads: Pads, dilations: Shape, groups: int) -> Any:
    attrs = {"strides": strides, "pads": pads, "dilations": dilations, "groups": groups}
    return conv(x, ddw, None, **attrs), conv_input_grad(dy, ddw, x, **attrs)


@composite()
def conv_transpose(
    x: Any, w: Any, bias: Any, *, strides: Shape, pads: Pads, dilations: Shape, groups: int, extra: Shape
) -> Any:
    """w is [channels, filters / groups, taps...]. `extra`, less than the stride, lengthens each axis at its end."""
    call = f"conv{len(strides)}d_transpose"
    pads, extents = transposed_extents(x.shape, w.shape, strides, pads, dilations)
    if groups < 1 or not types.same_extent(x.shape[1], w.shape[0]):
        raise errors.invalid_argument(
            call,
            f"groups={groups} must be positive, and a weight of shape {list(w.shape)} takes {w.shape[0]} input "
            f"channels, where x has {x.shape[1]}. Check in_channels and data_format.",
        )
    if not all(0 <= more < stride for more, stride in zip(extra, strides, strict=True)):
        raise errors.invalid_argument(
            call, f"output_padding {list(extra)} must be at least 0 and less than the stride {list(strides)}."
        )
    extents = tuple(n + more if n > 0 else n for n, more in zip(extents, extra, strict=True))
    like = expand(scalar_like(x, value=0), shape=(x.shape[0], types.product([w.shape[1], groups]), *extents))
    _check_bias(call, bias, like.shape[1])
    out = conv_input_grad(x, w, like, strides=strides, pads=pads, dilations=dilations, groups=groups)
    return out if bias is None else out + subscript(bias, index=(EVERYTHING,) + (None,) * len(strides))


def transposed_extents(x: Shape, w: Shape, strides: Shape, pads: Pads, dilations: Shape) -> tuple[Pads, Shape]:
    """The padding in numbers, and the smallest extents that a convolution maps to x's.

    As in Paddle, "same" is worked out from x's extents, not from the result's.
    """
    call = f"conv{len(strides)}d_transpose"
    if not len(x) == len(w) == len(strides) + 2:
        raise errors.invalid_argument(
            call, f"x and the weight must be {len(strides) + 2}-D, but are {list(x)} and {list(w)}."
        )
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(w[2:], dilations, strict=True)]
    if isinstance(pads, str):
        pads = tuple(map(same_pads, x[2:], spans, strides))
    extents = []
    for extent, span, stride, pair in zip(x[2:], spans, strides, pads, strict=True):
        extents.append((extent - 1) * stride + span - sum(pair) if extent > 0 else extent)
        if extent > 0 and extents[-1] < 1:
            raise errors.invalid_argument(
                call, f"padding {[*map(list, pads)]} leaves nothing of an input of extents {list(x[2:])}. Use less."
            )
    return pads, tuple(extents)


def _part(image: Array, spatial: list[slice]) -> Array:
    return image[(slice(None), slice(None), *spatial)]


def _canvas(shape: Shape, dtype: Any, walks: list[Slide]) -> tuple[Array, Array]:
    """Zeros with room for an image and its padding, and the part where the image goes."""
    canvas = np.zeros((*shape[:2], *[max(walk.reach, walk.before + walk.extent) for walk in walks]), dtype)
    return canvas, _part(canvas, [slice(walk.before, walk.before + walk.extent) for walk in walks])


def _under_taps(canvas: Array, walks: list[Slide]) -> Iterator[Array]:
    """For each tap, the positions that it visits."""
    for taps in np.ndindex(*[walk.taps for walk in walks]):
        starts = [slice(tap * walk.dilation, None, walk.stride) for tap, walk in zip(taps, walks, strict=True)]
        yield _part(_part(canvas, starts), [slice(walk.steps) for walk in walks])


def _patches(x: Array, walks: list[Slide], groups: int) -> Array:
    """[batch, groups, a group's channels and taps, steps]."""
    canvas, image = _canvas(x.shape, x.dtype, walks)
    image[...] = x
    patches = np.stack(list(_under_taps(canvas, walks)), 2)
    return patches.reshape(len(x), groups, x.shape[1] // groups * patches.shape[2], math.prod(patches.shape[3:]))


def _grouped(array: Array, axis: int, groups: int) -> Array:
    """Splits one axis into groups and flattens all that follow."""
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, math.prod(shape[axis + 1 :]))


@conv.reference
def _(x: Array, w: Array, bias: Array | None, **attrs: Any) -> Array:
    walks, groups = walks_of(x.shape, w.shape, **attrs), attrs["groups"]
    out = matmul_arrays(_grouped(w, 0, groups), _patches(x, walks, groups))
    out = out.reshape(len(x), len(w), *[walk.steps for walk in walks])
    return out if bias is None else out + bias.reshape(len(w), *[1] * len(walks))


@conv_input_grad.reference
def _(dy: Array, w: Array, like: Array, **attrs: Any) -> Array:
    walks, groups = walks_of(like.shape, w.shape, **attrs), attrs["groups"]
    patches = matmul_arrays(_grouped(w, 0, groups).swapaxes(1, 2), _grouped(dy, 1, groups))
    patches = patches.reshape(*like.shape[:2], math.prod(w.shape[2:]), *dy.shape[2:])
    canvas, image = _canvas(like.shape, dy.dtype, walks)
    for tap, visited in enumerate(_under_taps(canvas, walks)):
        visited += patches[:, :, tap]
    return image


@conv_weight_grad.reference
def _(dy: Array, x: Array, like: Array, **attrs: Any) -> Array:
    walks, groups = walks_of(x.shape, like.shape, **attrs), attrs["groups"]
    per_image = matmul_arrays(_grouped(dy, 1, groups), _patches(x, walks, groups).swapaxes(2, 3))
    return per_image.sum(0).reshape(like.shape)
