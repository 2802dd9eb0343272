"""Reducing the rows that share an id, and sending rows along edges to be reduced so."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import basic, segments, shapes
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_int, check_choice, known_extent
from sampan.tensor._calling import api, named
from sampan.tensor._promotion import converted
from sampan.tensor._shapes import shaped

_MESSAGES = {"add": ops.add, "sub": ops.subtract, "mul": ops.multiply, "div": ops.divide}


def _ids(call: str, ids: Any, height: int) -> Any:
    """A vector or a column of ids, as a checked vector."""
    if ids.ndim == 0 or ids._type.shape[1:] not in ((), (1,)):
        raise errors.invalid_argument(call, f"ids must have shape [n] or [n, 1], not {list(ids.shape)}.")
    kind = types.common_dtype(call, dtypes.INDICES, ids._type)
    return basic.in_range(shaped(ids, ids._type.shape[:1]), scalar(height, kind), call=call, what="id")


def _height(call: str, x: Any) -> int:
    if x.ndim == 0:
        raise errors.invalid_argument(call, "the data needs an axis of rows, but it is 0-D.")
    return known_extent(x, 0)


def _check_counts(call: str, *operands: Any) -> None:
    if len({_height(call, operand) for operand in operands}) > 1:
        shapes_ = " and ".join(str(list(operand.shape)) for operand in operands)
        raise errors.invalid_argument(call, f"shapes {shapes_} must have equally many rows.")


def _reduced(call: str, rows: Any, ids: Any, height: int, how: str) -> Tensor:
    check_choice(call, "reduce_op", how, "sum", "mean", "max", "min")
    _check_counts(call, rows, ids)
    if how == "mean" and rows.dtype in dtypes.HALVES:  # too narrow for a sum, or a count
        return converted(_reduced(call, converted(rows, dtypes.float32), ids, height, how), rows.dtype)
    ids, zero = _ids(call, ids, height), scalar(0, types.common_dtype(call, dtypes.REALS, rows._type))
    table = ops.expand(zero, shape=(height, *rows._type.shape[1:]))
    if how in ("max", "min"):
        return segments.extreme_rows(rows, ids, table, combine=how)
    total = ops.add_rows(rows, ids, table)
    if how == "sum":
        return total
    counts = ops.add_rows(ops.full_like(ids, value=1), ids, ops.expand(zero, shape=(height,))).clip(1)
    counts = shaped(counts, (height, *[1] * (rows.ndim - 1)))
    if rows.dtype.inexact:
        return total / converted(counts, rows.dtype)
    return total.divide(converted(counts, rows.dtype), rounding_mode="trunc")


def _by_segment(how: str, what: str) -> Callable[..., Tensor]:
    call = f"segment_{how}"

    def function(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
        ids = segment_ids._read().reshape(-1)
        if (falls := ids[1:] < ids[:-1]).any():
            at = int(falls.argmax())
            raise errors.invalid_argument(call, f"segment_ids must not fall, but {ids[at + 1]} follows {ids[at]}.")
        return _reduced(call, data, segment_ids, max(int(ids[-1]) + 1, 0) if ids.size else 0, how)

    return api(named(function, call, f"The {what} of the rows with each id, or zeros if there are none. Ids ascend."))


segment_sum, segment_mean = _by_segment("sum", "sum"), _by_segment("mean", "mean")
segment_max, segment_min = _by_segment("max", "maximum"), _by_segment("min", "minimum")


def _sent(call: str, x: Any, index: Any) -> Any:
    return ops.take_rows(x, _ids(call, index, _height(call, x)))


def _combined(call: str, x: Any, y: Any, message_op: str) -> Tensor:
    """The axes after the rows broadcast from the last, and a row of a vector counts as one value."""
    check_choice(call, "message_op", message_op, *_MESSAGES)
    _check_counts(call, x, y)
    rank = max(x.ndim, y.ndim, 2)
    x, y = (ops.subscript(each, index=(shapes.EVERYTHING, *[None] * (rank - each.ndim))) for each in (x, y))
    return _MESSAGES[message_op](x, y + 1e-12 if message_op == "div" else y)  # Paddle's guard against 0 / 0


def _rows_out(call: str, x: Tensor, out_size: Any) -> int:
    size = 0 if out_size is None else as_int(call, "out_size", out_size)
    return size if size > 0 else _height(call, x)


@api
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Sends each edge's source row to its destination, and reduces what arrives. A row that gets nothing is zero."""
    call = "send_u_recv"
    return _reduced(call, _sent(call, x, src_index), dst_index, _rows_out(call, x, out_size), reduce_op)


@api
def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", reduce_op: str = "sum",
    out_size: int | Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`send_u_recv`, where each message first combines the source's row of `x` with the edge's row of `y`."""
    call = "send_ue_recv"
    messages = _combined(call, _sent(call, x, src_index), y, message_op)
    return _reduced(call, messages, dst_index, _rows_out(call, x, out_size), reduce_op)


@api
def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", name: str | None = None
) -> Tensor:
    """For each edge, its source's row of `x` combined with its destination's row of `y`."""
    return _combined("send_uv", _sent("send_uv", x, src_index), _sent("send_uv", y, dst_index), message_op)
