"""The walk over pairs of boxes that lies under every kind of non-maximum suppression."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dispatch, dtypes, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, TensorType


def areas(sides: Array, extra: int) -> Array:
    """Of boxes [4, count] as (x1, y1, x2, y2). `extra` is 1 where they count whole pixels, and otherwise 0."""
    width, height = sides[2] - sides[0], sides[3] - sides[1]
    return np.where((width < 0) | (height < 0), 0, (width + extra) * (height + extra))


@primitive(differentiable=False)
def rivalry(sides: TensorType, ends: TensorType, *, mode: str, extra: int, bound: float, eta: float) -> TensorType:
    """Each box of [5, count] (its sides and its area) is a rival of the later ones before its entry of `ends`.

    "greedy" gives 1 for a box whose IoU with each rival that got 1 is within `bound`, and otherwise 0. Within a group,
    each 1 multiplies the bound by `eta` until it is 0.5 or less. "linear" gives the least factor of Matrix NMS, and
    "gaussian" its logarithm, for a sigma of `bound`.
    """
    return TensorType(ends.shape, types.common_dtype("nms", dtypes.FLOATS, sides))


@rivalry.reference
def _(sides: Array, ends: Array, *, mode: str, extra: int, bound: float, eta: float) -> Array:
    worst, out = np.zeros_like(sides[0]), np.full_like(sides[0], mode == "linear")
    limit = np.float32(bound)
    for at in np.flatnonzero(ends > np.arange(len(ends))):
        if mode == "greedy":
            limit = limit if at and ends[at - 1] > at else np.float32(bound)
            if worst[at] > limit:
                continue
            out[at], limit = 1, limit * np.float32(eta if eta < 1 and limit > 0.5 else 1)
        box, later = sides[:, at, None], slice(at + 1, ends[at])
        width, height = np.minimum(box[2:4], sides[2:4, later]) - np.maximum(box[:2], sides[:2, later])
        shared = np.where((width >= 0) & (height >= 0), (width + extra) * (height + extra), 0)
        iou = np.fmax(shared / (box[4] + sides[4, later] - shared), 0)
        worst[later] = np.maximum(worst[later], iou)
        if mode != "greedy":
            factor = (1 - iou) / (1 - worst[at]) if mode == "linear" else (worst[at] ** 2 - iou * iou) * bound
            out[later] = np.fmin(out[later], factor)
    return out


def contest(boxes: Array, sizes: Any, mode: str, extra: int, bound: float, eta: float = 1.0) -> Array:
    """`rivalry` for references, on boxes [count, 4] in groups of these sizes. Padding keeps the plans few."""
    count, room = len(boxes), 1 << max(len(boxes), 255).bit_length()
    sides, ends = np.zeros((5, room), boxes.dtype), np.zeros(room, np.int64)
    sides[:4, :count], ends[:count] = boxes.T, np.repeat(np.cumsum(sizes), sizes)
    sides[4, :count] = areas(sides[:4, :count], extra)
    attrs = (("mode", mode), ("extra", int(extra)), ("bound", float(bound)), ("eta", float(eta)))
    return dispatch.run_on_arrays(rivalry, (sides, ends), attrs)[:count]
