"""`x[key]` and `x[key] = value`.

Integers, slices, None and the ellipsis apply first, and give a view. Lists, arrays and tensors then pick from that
view as in NumPy, and give a copy. A 0-D integer tensor counts as an integer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import inplace as writes
from sampan._engine.core import dtypes, errors, tape, types, views
from sampan._engine.core.dispatch import apply
from sampan._engine.core.graph import is_symbolic
from sampan._engine.core.tensor import Chain, from_array
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import basic, ordering, points, shapes
from sampan._engine.ops.shapes import EVERYTHING, Index
from sampan.tensor._arguments import as_int, as_tensors
from sampan.tensor._calling import api, inplace
from sampan.tensor._conversion import to_tensor
from sampan.tensor._points import fitted, is_mask_of, picked, placed, rows_of
from sampan.tensor._promotion import like
from sampan.tensor._shapes import flatten, permuted, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

Picks = dict[int, Any]  # by the first axis of the view that each applies to


def _bounds(entry: slice) -> Any:
    start, stop, step = entry.start, entry.stop, entry.step
    if step is None and (start is None or type(start) is int) and (stop is None or type(stop) is int):
        return start, stop, step
    return tuple(None if bound is None else as_int("index", "a slice's bound", bound) for bound in (start, stop, step))


def _entry(entry: Any) -> Any:
    """An entry of a key as an integer, a slice's bounds, None, the ellipsis, or a tensor of integers or booleans."""
    kind = type(entry)
    if kind is int or entry is None or entry is Ellipsis:
        return entry
    if kind is slice:
        return _bounds(entry)
    if isinstance(entry, types.Pending):
        return entry
    tensor = entry
    if not isinstance(entry, EngineTensor):
        array = np.array(entry)
        usable = array.dtype.kind in "biu" or (array.size == 0 and not isinstance(entry, np.ndarray))
        tensor = from_array(array if array.dtype.kind == "b" else array.astype(np.int64), None) if usable else None
    if tensor is None or tensor.dtype.inexact:
        raise errors.invalid_argument(
            "index",
            f"use integers, booleans, slices, None, ... or lists or Tensors of the first two, not {entry!r:.80}.",
        )
    return tensor._numbers().item() if tensor.ndim == 0 and tensor.dtype is not dtypes.bool_ else tensor


def _width(entry: Any) -> int:
    """How many axes of the tensor an entry uses up."""
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if isinstance(entry, EngineTensor) and entry.dtype is dtypes.bool_ else 1


def _basic(key: Any, rank: int) -> Index | None:
    """What `_parse` finds, in half the time, if the key holds only integers, slices, None and one ellipsis."""
    index: list[Any] = []
    gap = None
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            index.append(_bounds(entry))
        elif type(entry) is int or entry is None:
            index.append(entry)
        elif entry is Ellipsis and gap is None:
            gap = len(index)
        else:
            return None
    if gap is not None:
        index[gap:gap] = [EVERYTHING] * (rank - len(index) + index.count(None))
    return tuple(index)


def _parse(key: Any, rank: int) -> tuple[Index, Picks]:
    if (plain := _basic(key, rank)) is not None:
        return plain, {}
    entries = [_entry(entry) for entry in key] if isinstance(key, tuple) else [_entry(key)]
    index: list[Any] = []
    picks: Picks = {}
    dropped, filled = 0, False
    for entry in entries:
        if entry is Ellipsis:
            if filled:
                raise errors.invalid_argument("index", "a key can hold only one ellipsis.")
            index += [EVERYTHING] * (rank - sum(map(_width, entries)))
            filled = True
        elif isinstance(entry, EngineTensor):  # a 0-D mask picks from a new axis
            picks[len(index) - dropped] = entry if entry.ndim else shaped(entry, (1,))
            index += [EVERYTHING] * _width(entry) or [None]
        else:
            index.append(entry)
            dropped += isinstance(entry, (int, types.Pending))
    return tuple(index), picks


def _coordinates(view: Any, picks: Picks) -> tuple[Any, list[Any], int]:
    """The view with the picked axes first, an index for each of those, and where the picks go in the result."""
    by_axis = {}
    for axis, pick in picks.items():
        if pick.dtype is not dtypes.bool_:
            by_axis[axis] = pick
        elif pick._type.shape == view._type.shape[axis : axis + pick.ndim]:
            by_axis.update(enumerate(shapes.unbind(ordering.nonzero(pick), axis=1), axis))
        else:
            raise errors.out_of_range(
                "index", f"a mask of shape {list(pick.shape)} does not fit {list(view.shape)} from axis {axis} on."
            )
    axes = list(by_axis)
    if axes[-1] >= len(axes):
        view = permuted(view, axes + [axis for axis in range(view.ndim) if axis not in by_axis])
    return view, list(by_axis.values()), axes[0] if axes[-1] - axes[0] < len(axes) else 0


def _rotated(x: Any, start: int, stop: int) -> Any:
    """`x` with axes `start` to `stop` moved to the front."""
    return permuted(x, [*range(start, stop), *range(start), *range(stop, x.ndim)])


def _view(x: Any, index: Index) -> Any:
    return x if index.count(EVERYTHING) == len(index) <= x.ndim else apply(ops.subscript, (x,), (("index", index),))


def get(x: Tensor, key: Any) -> Tensor:
    if type(key) is type(x):
        if key._type.dtype in dtypes.INDICES and key._type.shape:
            return picked("index", x, (key,))
        if is_mask_of(key, x):
            return apply(points.masked, (x, key))
    index, picks = ((key,), None) if type(key) is int else _parse(key, len(x._type.shape))
    if not picks:
        return apply(ops.subscript, (x,), (("index", index),))
    view, mask = _view(x, index), picks.get(0) if len(picks) == 1 else None
    if mask is not None and mask.ndim > 1 and mask._type.abstract() is types.TensorType(view._type.shape, dtypes.bool_):
        view, picks = flatten(view), {0: flatten(mask)}  # one coordinate for each element is quicker to find
    view, indices, position = _coordinates(view, picks)
    result = picked("index", view, indices)
    rank = result.ndim - view.ndim + len(indices)
    return ops.copy(_rotated(result, rank, rank + position)) if position else result


def _store(view: Any, indices: list[Any], values: Any) -> None:
    """Writes only the picked elements, where no gradient needs the rest."""
    rows = rows_of("index", view, indices)._read()
    views.check_writable("index", view._type)
    if rows.size:
        writes.announce(view)
        rest, target = view._type.shape[len(indices) :], view._edit()
        given = np.broadcast_to(values._read(), rows.shape + rest).reshape(rows.size, *rest).copy()
        if target.flags.c_contiguous:  # the row numbers serve as they are
            target.reshape(math.prod(target.shape[: len(indices)]), *rest)[rows.ravel()] = given
        else:
            target[np.unravel_index(rows.ravel(), target.shape[: len(indices)])] = given


def _values(x: Any, value: Any) -> Any:
    return like("index", to_tensor(value, x.dtype, x.place) if isinstance(value, (list, tuple)) else value, x)


def _selected(view: Any, picks: Picks, values: Any, combine: str) -> Any:
    """The view after an assignment through a lone mask, if no value depends on its place among those that it picks.

    This is one kernel, with no list of coordinates, whose length no graph could know. Otherwise None.
    """
    (axis, mask), *others = picks.items()
    rest = view._type.shape[axis + mask.ndim :]
    if others or combine != "assign" or mask.dtype is not dtypes.bool_:
        return None
    if mask._type.shape != view._type.shape[axis : axis + mask.ndim]:
        return None
    if (values.ndim > len(rest) and values._type.size != 1) or (rest and tape.mode.tracer is None):
        return None  # eagerly, writing some rows is less work than choosing among all their elements
    spread = ops.subscript(mask, index=(EVERYTHING,) * mask.ndim + (None,) * len(rest)) if rest else mask
    return apply(basic.select, (spread, fitted("index", values, rest), view))


def _lined_up(view: Any, picks: Picks, values: Any) -> tuple[Any, list[Any], Any]:
    """The view and the values, both with the picked axes first, and an index for each of those."""
    view, indices, position = _coordinates(view, picks)
    picked_shape = types.broadcast_shapes("index", *[each._type.shape for each in indices])
    rest = view._type.shape[len(indices) :]
    values = fitted("index", values, rest[:position] + picked_shape + rest[position:])
    if position and values.ndim:
        padded = ops.subscript(values, index=(None,) * (len(picked_shape) + len(rest) - values.ndim))
        values = _rotated(padded, position, position + len(picked_shape))
    return view, indices, values


def put(x: Tensor, key: Any, value: Any, combine: str = "assign") -> None:
    index: Index
    if type(key) is type(x) and is_mask_of(key, x):
        index, picks = (), {0: key}
    else:
        index, picks = _parse(key, x.ndim)
    values = _values(x, value)
    view = _view(x, index) if picks else apply(ops.subscript, (x,), (("index", index),))
    if not picks:
        writes.overwrite("index", view, fitted("index", values, view._type.shape))
        return
    if (chosen := _selected(view, picks, values, combine)) is not None:
        writes.overwrite("index", view, chosen)
        return
    view, indices, values = _lined_up(view, picks, values)
    tracked = tape.mode.recording and not (writes.is_constant(view) and values.stop_gradient)
    if combine != "assign" or tracked or tape.mode.tracer is not None or view._type.device is not None:
        writes.overwrite("index", view, placed("index", view, indices, values, combine))
    else:
        _store(view, indices, values)


def replaced(x: Tensor, key: Any, value: Any, combine: str = "assign") -> Tensor:
    """What `put` would make of x. This needs no shared memory, which the variables of a Program lack."""
    if not is_symbolic(x):
        put(result := ops.copy(x), key, value, combine)
        return result
    (index, picks), values = _parse(key, x.ndim), _values(x, value)
    view = _view(x, index)
    chain: Chain = ((ops.subscript, (("index", index),)),)
    if not picks:
        return ops.replace_view(x, fitted("index", values, view._type.shape), chain=chain)
    if any(pick.dtype is dtypes.bool_ for pick in picks.values()):
        raise errors.NotKnownYet("index: the positions are not known until the program runs.")
    perm = (*picks, *[axis for axis in range(view.ndim) if axis not in picks])
    written = placed("index", *_lined_up(view, picks, values), combine)
    return ops.replace_view(x, written, chain=(*chain, (ops.transpose, (("perm", perm),))))


@api
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """A copy of `x` with `value` written, or added, at `x[indices]`."""
    return replaced(x, as_tensors("index_put", "indices", indices), value, "add" if accumulate else "assign")


index_put_ = inplace(index_put)
