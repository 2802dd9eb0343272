"""Masks, beams and distances for sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import devices, dtypes
from sampan._engine.ops import lattices
from sampan._engine.ops.basic import in_range, scalar_like
from sampan.framework._mode import static_builder
from sampan.tensor import Tensor, arange, concat, cummin, full, where
from sampan.tensor._arguments import DTypeLike, check_tensor, known_extent
from sampan.tensor._calling import deferrable


@deferrable
def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """Adds an axis of `maxlen`, by default the greatest length, along which x ones are followed by zeros."""
    check_tensor("sequence_mask", "x", x)
    width: Any = maxlen
    if width is None or (not isinstance(width, Tensor) and width < 0):
        width = 0 if 0 in x.shape else x.max().astype("int64").clip(min=0)
    with devices.at(x._type.device):
        positions = arange(0, width, dtype="int64")
    common = "float64" if x.dtype.inexact else "int64"
    return (positions.astype(common) < x.astype(common).unsqueeze(-1)).astype(dtype)


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequence of each final beam, from the tokens and parent beams of [steps, batch, beams]."""
    check_tensor("gather_tree", "ids", ids)
    check_tensor("gather_tree", "parents", parents)
    return lattices.gather_tree(ids, parents)


def _lengths(name: str, tokens: Tensor, lengths: Any) -> Any:
    """How many tokens of each row count, as a column."""
    check_tensor("edit_distance", name, tokens)
    check = Arguments("edit_distance")
    check.require(tokens.ndim == 2 and tokens.dtype in dtypes.INDICES, name, tokens._type, "integers of [rows, steps]")
    rows, steps = known_extent(tokens, 0), known_extent(tokens, 1)
    if lengths is None:
        return full([rows, 1], steps, "int64")
    check_tensor("edit_distance", f"{name}_length", lengths)
    column = lengths.astype("int64").reshape([-1, 1])
    check.require(known_extent(column, 0) == rows, f"{name}_length", lengths._type, f"{rows} lengths")
    return in_range(column, scalar_like(column, value=steps + 1), call="edit_distance", what=f"{name}_length")


@deferrable
def edit_distances(input: Tensor, label: Tensor, normalized: bool, input_length: Any, label_length: Any) -> Any:
    given, wanted = _lengths("input", input, input_length), _lengths("label", label, label_length)
    Arguments("edit_distance").require(len(input) == len(label), "label", label._type, f"of {len(input)} rows")
    ramp = arange(label.shape[1] + 1)
    costs = ramp.expand([len(label), -1])
    for step in range(input.shape[1]):
        replaced = costs[:, :-1] + (input[:, step, None].astype(label.dtype) != label).astype("int64")
        best = concat([costs[:, :1] + 1, replaced.minimum(costs[:, 1:] + 1)], 1)
        costs = where(given > step, cummin(best - ramp, 1)[0] + ramp, costs)  # the scan adds the insertions
    distances = costs.take_along_axis(wanted, 1).astype("float32")
    return distances / wanted.clip(min=1).astype("float32") if normalized else distances, full([1], len(label), "int64")


def edit_distance(
    input: Tensor,
    label: Tensor,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Tensor | None = None,
    label_length: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The number of rows, and each row's Levenshtein distance, over its label's length if `normalized`.

    In a Program the distances come first, as in Paddle.
    """
    Arguments("edit_distance").require(not ignored_tokens, "ignored_tokens", ignored_tokens, "None")
    distances, rows = edit_distances(input, label, normalized, input_length, label_length)
    return (distances, rows) if static_builder() else (rows, distances)
