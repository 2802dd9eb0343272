"""Which gradients travel together, and how they lie in their bucket."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan._engine import ops
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.op import composite
from sampan._engine.core.tensor import from_array, wrap
from sampan._engine.core.types import Shape, TensorType


def _order(rank: int) -> Shape:
    """Convolutions keep weights and their gradients in this order, so packing them needs no transposition."""
    return (*range(2, rank), 1, 0) if rank > 2 else tuple(range(rank))


@composite(differentiable=False)
def pack(*gradients: Any) -> Any:
    laid = [ops.transpose(x, perm=_order(x.ndim)) if x.ndim > 2 else x for x in gradients]
    return ops.concat(*[ops.reshape(x, shape=(x._type.size,)) for x in laid], axis=0)


class _Piece(NamedTuple):
    start: int
    stop: int
    laid: Shape
    back: Shape  # the permutation that gives the gradient its own shape


class Bucket:
    """`members` are positions among a model's parameters."""

    def __init__(self, members: Sequence[int], shapes: Sequence[Shape]) -> None:
        self.members = list(members)
        ends = list(itertools.accumulate(map(math.prod, shapes), initial=0))
        self._pieces = []
        for shape, start, stop in zip(shapes, ends, ends[1:]):
            order = _order(len(shape))
            back = tuple(map(order.index, range(len(shape))))
            self._pieces.append(_Piece(start, stop, tuple(shape[axis] for axis in order), back))

    def lend(self, flat: Any, at: int) -> Any:
        """One gradient, on the bucket's own memory."""
        start, stop, laid, back = self._pieces[at]
        if type(flat) is DeviceArray:
            piece = flat.viewed(ops.subscript, (("index", ((start, stop, 1),)),))
            piece = piece.viewed(ops.reshape, (("shape", laid),)).viewed(ops.transpose, (("perm", back),))
            return wrap(piece, piece.type)
        return from_array(flat[start:stop].reshape(laid).transpose(back), None)

    def unpack(self, flat: Any, at: int) -> Any:
        """One gradient, by ops that a graph can hold."""
        start, stop, laid, back = self._pieces[at]
        piece = ops.reshape(ops.subscript(flat, index=((start, stop, 1),)), shape=laid)
        return ops.copy(ops.transpose(piece, perm=back) if len(laid) > 2 else piece)


def divide(types: dict[int, TensorType], first_bytes: float, most_bytes: float) -> list[Bucket]:
    """Buckets in the order of sending: the model's end first. Its start arrives last, so that bucket is small."""
    groups: list[list[int]] = []
    filling: dict[Any, tuple[list[int], float]] = {}  # by dtype and device, with the bytes that still fit
    for position, type_ in types.items():
        members, room = filling.get(kind := (type_.dtype, type_.device), ([], first_bytes))
        groups += [] if members else [members]
        members.append(position)
        room -= type_.size * type_.dtype.itemsize
        filling[kind] = (members, room) if room > 0 else ([], most_bytes)
    return [Bucket(members, [types[at].shape for at in members]) for members in reversed(groups)]
