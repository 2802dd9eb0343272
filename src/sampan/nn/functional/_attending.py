"""What the many spellings of attention share. Operands are [batch, length, heads, size]."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.ops import attention as engine
from sampan._engine.ops.basic import positions, where
from sampan._engine.ops.transcendental import tanh
from sampan.nn.functional.common import dropout
from sampan.nn.functional.sdpa import scaled_dot_product_attention
from sampan.tensor._arguments import check_tensor, known_extent


def refuse(call: str, reason: str, **arguments: Any) -> None:
    """Raises for the first of these arguments that is in use."""
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, bool | str) and not value):
            raise errors.unimplemented(call, f"{name} is not supported: {reason}.")


def check_operands(call: str, layout: str, **operands: Any) -> None:
    for name, x in operands.items():
        check_tensor(call, name, x)
        if x.ndim != layout.count(",") + 1:
            raise errors.invalid_argument(call, f"{name} must be [{layout}], but is {list(x.shape)}.")


def heads_swapped(*operands: Any) -> list[Any]:
    """To or from [batch, heads, length, size]."""
    return [x.transpose([0, 2, 1, 3]) for x in operands]


def grid(query: Any, key: Any) -> tuple[Any, Any]:
    """The positions of the queries as a column and of the keys as a row."""
    rows, columns = (positions(x, axis=1, dtype=dtypes.int64)[0, :, 0] for x in (query, key))
    return rows, columns.transpose([1, 0])


def band(query: Any, key: Any, before: int = -1, after: int = -1) -> Any:
    """Lets each query see that many keys on either side, or all if negative. The last query faces the last key."""
    rows, columns = grid(query, key)
    ahead = columns - rows - (known_extent(key, 1) - known_extent(query, 1))
    return ((ahead >= -before) | (before < 0)) & ((ahead <= after) | (after < 0))


def barred(mask: Any, visible: Any) -> Any:
    """An optional additive mask combined with a boolean one."""
    return visible if mask is None else where(visible, mask, -float("inf"))


def attend(
    query: Any, key: Any, value: Any, mask: Any, *, causal: bool = False, scale: float | None = None,
    rate: float = 0.0, training: bool = True, cap: float = 0.0, keep: bool = False, log_total: bool = False,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """The output, the weights if they are to be kept, and each query's log-sum-exp as [batch, heads, queries] if asked.

    `cap` squeezes the scores within that size. Only it and `keep` make the scores be stored.
    """
    dropping = bool(rate and training)
    if not (keep or cap or log_total):
        return scaled_dot_product_attention(query, key, value, mask, rate, causal, training, scale=scale), None, None
    scale = float(known_extent(query, 3) ** -0.5 if scale is None else scale)
    if keep or cap or dropping:
        types = tuple(None if x is None else x._type for x in (query, key, value, mask))
        engine.attention.infer(types, ())  # the op's own checks
        scores = engine.scores_of(query, key, None if cap else mask, scale, causal and not cap)
        scores = engine.masked(tanh(scores / cap) * cap, mask, causal) if cap else scores
        weights, peak, total = engine.weights_of(scores)
        weights = dropout(weights, rate) if dropping else weights
        out, weights = engine.mixed(weights, query, value), weights.astype(query.dtype)
    else:
        (out, peak, total), weights = engine.attention(query, key, value, mask, scale=scale, causal=bool(causal)), None
    return out, weights if keep else None, (peak + total.log())[..., 0].detach() if log_total else None
