"""Views, and the ops that join tensors or write into part of one.

A view's `restride` gives the strides and the offset of its result, so a kernel reads through it at no cost.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any, TypeAlias

import numpy as np

from sampan._engine.core import dtypes, errors, types, views
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.tensor import Chain, Number
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.basic import scalar_like

Placement: TypeAlias = tuple[Shape, int]
# An entry per leading axis: a position, a slice's (start, stop, step), or None, which inserts an axis.
Index: TypeAlias = tuple[int | tuple[int | None, int | None, int | None] | None, ...]
EVERYTHING = (None, None, None)


@primitive()
def reshape(x: TensorType, *, shape: Shape) -> TensorType:
    """One extent may be -1, for whatever is left."""
    if x.size != UNKNOWN:
        known = types.product(extent for extent in shape if extent != UNKNOWN)
        resolved = tuple(x.size // known if extent == UNKNOWN and known > 0 else extent for extent in shape)
        if shape.count(UNKNOWN) > 1 or any(extent < 0 for extent in resolved) or types.product(resolved) != x.size:
            raise errors.invalid_argument(
                "reshape", f"the {x.size} elements of shape {list(x.shape)} cannot fill shape {list(shape)}."
            )
        shape = resolved
    return TensorType(shape, x.dtype)


reshape.reference(lambda x, *, shape: x.reshape(shape))
reshape.viewer = lambda *, shape: operator.methodcaller("reshape", shape)


@reshape.derivative
def _(dy: Any, *, x: Any) -> Any:
    return reshape_like(dy, x)


def _reshape_strides(x: Any, *, shape: Shape) -> Placement | None:
    """Each new axis must lie within one run of old axes that are evenly spaced in memory."""
    shape = reshape.infer((x,), (("shape", shape),))[0].shape  # type: ignore[union-attr]
    if x.contiguous or x.size == 0:
        return types.dense_strides(shape), 0
    old = [(extent, stride) for extent, stride in zip(x.shape, x.strides, strict=True) if extent != 1]
    strides, left, step = [], 1, 0
    for extent in reversed(shape):
        if left == 1 and extent != 1:
            left, step = old.pop()
        while left % extent:
            outer, outer_step = old.pop()
            if outer_step != left * step:
                return None
            left *= outer
        strides.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(strides)), 0


reshape.restride, reshape.may_copy = _reshape_strides, True


@composite()
def reshape_like(x: Any, like: Any) -> Any:
    return x if x.shape == like.shape else reshape(x, shape=like.shape)


@primitive()
def transpose(x: TensorType, *, perm: Shape) -> TensorType:
    if sorted(perm) != list(range(x.ndim)):
        raise errors.invalid_argument("transpose", f"perm {list(perm)} must list each axis of {list(x.shape)} once.")
    return TensorType(tuple(x.shape[axis] for axis in perm), x.dtype)


transpose.reference(lambda x, *, perm: x.transpose(perm))
transpose.viewer = lambda *, perm: operator.methodcaller("transpose", perm)
transpose.derivative(lambda dy, *, perm: transpose(dy, perm=tuple(map(perm.index, range(len(perm))))))
transpose.restride = lambda x, *, perm: (tuple(x.strides[axis] for axis in perm), 0)


@primitive()
def expand(x: TensorType, *, shape: Shape) -> TensorType:
    """Broadcasts without copying, so the result cannot be written."""
    fits = (extent == 1 or types.same_extent(extent, new) for extent, new in zip(x.shape[::-1], shape[::-1]))
    if len(shape) < x.ndim or not all(fits):
        raise errors.invalid_argument(
            "expand", f"shape {list(x.shape)} cannot be broadcast to {list(shape)}: only an extent of 1 can grow."
        )
    return TensorType(shape, x.dtype)


@expand.reference
def _(x: Array, *, shape: Shape) -> Array:
    if x.size == 1:  # the usual case, at a tenth of the cost
        return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    if x.flags.c_contiguous and x.size and 0 not in shape:  # at a third
        strides = [0 if extent == 1 else stride for extent, stride in zip(x.shape, x.strides)]
        return np.ndarray(shape, x.dtype, x, 0, [0] * (len(shape) - x.ndim) + strides)
    return np.broadcast_to(x, shape)


expand.restride = lambda x, *, shape: ((0,) * (len(shape) - x.ndim) + x.strides, 0)
expand.broadcasts = True
expand.derivative(lambda dy: dy)


@composite()
def expand_like(x: Any, like: Any) -> Any:
    return x if x.shape == like.shape else expand(x, shape=like.shape)


@composite(differentiable=False)
def full_like(like: Any, *, value: Number) -> Any:
    return expand_like(scalar_like(like, value=value), like)


def _subscripted(shape: Shape, strides: Shape, index: Index) -> tuple[Shape, Shape, int]:
    if (given := sum(entry is not None for entry in index)) > len(shape):
        raise errors.out_of_range("index", f"too many indices ({given}) for a tensor of shape {list(shape)}.")
    kept, offset, axes = [], 0, enumerate(zip(shape, strides, strict=True))
    for entry in index:
        if entry is None:
            kept.append((1, 0))
            continue
        axis, (extent, stride) = next(axes)
        if extent == UNKNOWN:
            kept += [] if isinstance(entry, int) else [(UNKNOWN, 0)]
        elif isinstance(entry, int):
            if not -extent <= entry < extent:
                raise errors.out_of_range("index", f"{entry} is out of bounds for axis {axis} of shape {list(shape)}.")
            offset += entry % extent * stride
        elif entry[2] == 0:
            raise errors.invalid_argument("index", f"the slice for axis {axis} has a step of 0.")
        else:
            picked = range(extent)[slice(*entry)]
            kept.append((len(picked), stride * picked.step))
            offset += picked.start * stride if picked else 0
    kept += [pair for _, pair in axes]
    return tuple(extent for extent, _ in kept), tuple(stride for _, stride in kept), offset


@primitive()
def subscript(x: TensorType, *, index: Index) -> TensorType:
    """Basic indexing, with Python's rules for negative and omitted bounds."""
    return TensorType(_subscripted(x.shape, (0,) * x.ndim, index)[0], x.dtype)


def _subscripter(*, index: Index) -> Any:
    return operator.itemgetter((*[slice(*entry) if type(entry) is tuple else entry for entry in index], ...))


@subscript.reference
def _subscript_array(x: Array, *, index: Index) -> Array:
    return _subscripter(index=index)(x)


subscript.viewer = _subscripter
subscript.restride = lambda x, *, index: _subscripted(x.shape, x.strides, index)[1:]


@subscript.derivative
def _(dy: Any, *, x: Any, index: Index) -> Any:
    return unsubscript(dy, x, index=index)


@primitive()
def unsubscript(x: TensorType, like: TensorType, *, index: Index) -> TensorType:
    """Zeros shaped as `like`, with x at `index`."""
    if not types.same_shape(room := _subscripted(like.shape, (0,) * like.ndim, index)[0], x.shape):
        raise errors.invalid_argument("unsubscript", f"shape {list(x.shape)} does not fill {list(room)}.")
    return TensorType(like.shape, x.dtype)


@unsubscript.reference
def _(x: Array, like: Array, *, index: Index) -> Array:
    result = np.zeros(like.shape, x.dtype)
    _subscript_array(result, index=index)[...] = x
    return result


unsubscript.derivative(lambda dy, *, index: subscript(dy, index=index))


def along(axis: int, entry: Any) -> Index:
    """The index that applies `entry` to one axis."""
    return (*[EVERYTHING] * axis, entry)


def _slabs(x: TensorType, *, sizes: Shape, axis: int) -> Chain:
    types.check_axes("split", [axis], x.shape)
    if min(sizes) < 0 or not types.same_extent(sum(sizes), x.shape[axis]):
        raise errors.invalid_argument("split", f"sizes {list(sizes)} must add up to axis {axis} of {list(x.shape)}.")
    ends = itertools.accumulate(sizes)
    return tuple((subscript, (("index", along(axis, (end - size, end, 1))),)) for size, end in zip(sizes, ends))


@composite(outputs=["*out"])
def split(x: Any, *, sizes: Shape, axis: int) -> Any:
    return [apply(op, (x,), attrs) for op, attrs in _slabs(x._type, sizes=sizes, axis=axis)]


split.pieces = _slabs


@split.derivative
def _(*dys: Any, out: Any, axis: int) -> Any:
    return concat(*[full_like(piece, value=0) if dy is None else dy for dy, piece in zip(dys, out)], axis=axis)


def _layers(x: TensorType, *, axis: int) -> Chain:
    types.check_axes("unbind", [axis], x.shape)
    return tuple((subscript, (("index", along(axis, position)),)) for position in range(x.shape[axis]))


@composite(outputs=["*out"])
def unbind(x: Any, *, axis: int) -> Any:
    return [apply(op, (x,), attrs) for op, attrs in _layers(x._type, axis=axis)]


unbind.pieces = _layers


@unbind.derivative
def _(*dys: Any, axis: int) -> Any:
    zeros = full_like(next(dy for dy in dys if dy is not None), value=0)
    return stack(*[zeros if dy is None else dy for dy in dys], axis=axis)


@primitive()
def concat(*xs: TensorType, axis: int) -> TensorType:
    first = xs[0].shape
    types.check_axes("concat", [axis], first)
    free = (*first[:axis], UNKNOWN, *first[axis + 1 :])
    if odd := [x.shape for x in xs if not types.same_shape(x.shape, free)]:
        raise errors.invalid_argument(
            "concat", f"shapes must agree apart from axis {axis}, but there are {list(first)} and {list(odd[0])}."
        )
    extents = [x.shape[axis] for x in xs]
    shape = (*first[:axis], UNKNOWN if UNKNOWN in extents else sum(extents), *first[axis + 1 :])
    return TensorType(shape, types.common_dtype("concat", dtypes.ALL, *xs))


concat.reference(lambda *xs, axis: np.concatenate(xs, axis))


@concat.derivative
def _(dy: Any, *, xs: Any, axis: int) -> Any:
    return split_like(dy, *xs, axis=axis)


@composite(outputs=["*out"])
def split_like(x: Any, *likes: Any, axis: int) -> Any:
    return split(x, sizes=tuple(like.shape[axis] for like in likes), axis=axis)


split_like.type_rule(lambda x, *likes, axis: likes)


@composite()
def stack(*xs: Any, axis: int) -> Any:
    if odd := [x.shape for x in xs if not types.same_shape(x.shape, xs[0].shape)]:
        raise errors.invalid_argument("stack", f"shapes must be equal, not {list(xs[0].shape)} and {list(odd[0])}.")
    return concat(*[subscript(x, index=along(axis, None)) for x in xs], axis=axis)


stack.derivative(lambda dy, *, axis: unbind(dy, axis=axis))


@composite(updates=["target"])
def assign(target: Any, value: Any) -> Any:
    """The value must not overlap the target in memory."""
    return expand_like(value, target)


def seen_through(x: Any, chain: Chain) -> TensorType:
    """The type of the view that a chain leads to."""
    for op, attrs in chain:
        (x,) = op.infer((x,), attrs)
    return x


@primitive()
def replace_view(x: TensorType, value: TensorType, *, chain: Chain) -> TensorType:
    """What x becomes when `value` is written through a chain of views of it."""
    room, given = seen_through(x, chain).shape, value.shape
    if len(given) > len(room) or not all(n == 1 or types.same_extent(n, m) for n, m in zip(given[::-1], room[::-1])):
        raise errors.invalid_argument("index", f"values of shape {list(given)} do not broadcast to {list(room)}.")
    return x


@replace_view.reference
def _(x: Array, value: Array, *, chain: Chain) -> Array:
    result = np.array(x, order="C")
    if np.may_share_memory(window := views.replay(result, chain), result):
        window[...] = value
    else:  # a reshape in the chain is a view only in the layout that x had
        result.reshape(-1)[views.replay(np.arange(x.size).reshape(x.shape), chain)] = value
    return result


replace_view.broadcasts = True


@replace_view.derivative
def _(dy: Any, *, chain: Chain) -> Any:
    written = dy
    for op, attrs in chain:
        written = apply(op, (written,), attrs)
    return replace_view(dy, scalar_like(dy, value=0), chain=chain) if chain else None, written


for _op in (reshape_like, expand_like):
    _op.type_rule(lambda x, like: TensorType(like.shape, x.dtype))
