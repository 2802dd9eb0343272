"""Anchor boxes, and the codes that give a box relative to one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops.arithmetic import abs_
from sampan._engine.ops.checks import check_shapes
from sampan._engine.ops.shapes import EVERYTHING, stack, subscript, unbind
from sampan._engine.ops.transcendental import exp, log

Floats = tuple[float, ...]


def _grid_types(call: str, input: TensorType, count: int, variances: Floats, **lengths: Floats) -> list[TensorType]:
    check_shapes(call, input=(input, (UNKNOWN,) * 4))
    if len(variances) != 4:
        raise errors.invalid_argument(call, f"there must be 4 variances, but they are {list(variances)}.")
    for name, values in lengths.items():
        if not all(value > 0 for value in values):
            raise errors.invalid_argument(call, f"{name} must be positive, but they are {list(values)}.")
    return [TensorType((*input.shape[2:], count, 4), types.common_dtype(call, dtypes.FLOATS, input))] * 2


def _tiled(
    input: Array, steps: Any, shift: Any, sizes: Sequence[Any], variances: Floats, unit: Any = (1, 1)
) -> list[Array]:
    """Boxes of each (width, height) about every point of the grid, in multiples of `unit`, and their variances."""
    half = np.reshape(sizes, (-1, 1, 2)) / 2 * [[-1], [1]]
    boxes = np.empty((*input.shape[2:], len(half), 2, 2), input.dtype)
    for axis, index in enumerate(np.indices(input.shape[2:], sparse=True)[::-1]):
        ends = (index[..., None, None] * steps[axis] + shift[axis] + half[..., axis]) / unit[axis]
        boxes[..., axis] = ends.astype(input.dtype)
    boxes = boxes.reshape(*boxes.shape[:3], 4)
    return [boxes, np.tile(np.array(variances, input.dtype), boxes.size // 4).reshape(boxes.shape)]


def _prior_sizes(min_sizes: Floats, max_sizes: Floats, aspect_ratios: Floats, flip: bool, max_first: bool) -> list[Any]:
    ratios, sizes = [1.0], []
    for ratio in aspect_ratios:
        if ratio > 0 and all(abs(ratio - seen) >= 1e-6 for seen in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    for at, side in enumerate(min_sizes):
        square, *oblongs = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        large = [(math.sqrt(abs(side * largest)),) * 2 for largest in max_sizes[at : at + 1]]
        sizes += [square, *large, *oblongs] if max_first else [square, *oblongs, *large]
    return sizes


@primitive(("out", "var"), differentiable=False)
def prior_box(
    input: TensorType,
    image: TensorType,
    *,
    min_sizes: Floats,
    max_sizes: Floats,
    aspect_ratios: Floats,
    variances: Floats,
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> list[TensorType]:
    """SSD's boxes [H, W, count, 4] for each pixel of a feature map, as parts of the image's size."""
    check_shapes("prior_box", image=(image, (UNKNOWN,) * 4))
    if max_sizes and (len(max_sizes) != len(min_sizes) or any(map(float.__le__, max_sizes, min_sizes))):
        problem = f"max_sizes must hold a larger size for each of {list(min_sizes)}, but is {list(max_sizes)}."
        raise errors.invalid_argument("prior_box", problem)
    count = len(_prior_sizes(min_sizes, max_sizes, aspect_ratios, flip, False))
    return _grid_types("prior_box", input, count, variances, min_sizes=min_sizes, aspect_ratios=aspect_ratios)


@prior_box.reference
def _(input: Array, image: Array, *, step_w: float, step_h: float, offset: float, **attrs: Any) -> list[Array]:
    names = ("min_sizes", "max_sizes", "aspect_ratios", "flip", "min_max_aspect_ratios_order")
    frame = image.shape[:1:-1]
    steps = np.array([step_w, step_h]) if step_w and step_h else np.divide(frame, input.shape[:1:-1])
    sizes = _prior_sizes(*[attrs[name] for name in names])
    boxes, variances = _tiled(input, steps, offset * steps, sizes, attrs["variances"], frame)
    return [boxes.clip(0, 1, boxes) if attrs["clip"] else boxes, variances]


@primitive(("anchors", "variances_out"), differentiable=False)
def anchor_generator(
    input: TensorType, *, anchor_sizes: Floats, aspect_ratios: Floats, variances: Floats, stride: Floats, offset: float
) -> list[TensorType]:
    """Faster R-CNN's boxes [H, W, count, 4] for each pixel of a feature map, in whole pixels of the image."""
    if len(stride) != 2:
        raise errors.invalid_argument("anchor_generator", f"stride must be (width, height), but is {list(stride)}.")
    count = len(anchor_sizes) * len(aspect_ratios)
    return _grid_types("anchor_generator", input, count, variances, aspect_ratios=aspect_ratios, stride=stride)


@anchor_generator.reference
def _(
    input: Array, *, anchor_sizes: Floats, aspect_ratios: Floats, stride: Floats, offset: float, variances: Floats
) -> list[Array]:
    sizes = []
    for ratio in aspect_ratios:
        width = int(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        sizes += [np.divide((width, int(width * ratio + 0.5)), stride) * size - 1 for size in anchor_sizes]
    return _tiled(input, stride, offset * np.subtract(stride, 1), sizes, variances)


@composite(differentiable=False)
def box_coder(
    prior_box: Any,
    prior_box_var: Any,
    target_box: Any,
    *,
    code_type: str,
    box_normalized: bool,
    axis: int,
    variance: Floats,
) -> Any:
    """Encodes each target [N, 4] by each prior [M, 4], or decodes targets [N, M, 4] by priors along the other axis."""
    encodes, extra = code_type == "encode_center_size", int(not box_normalized)

    def columns(boxes: Any, across: bool) -> Any:
        return unbind(subscript(boxes, index=(None,) if across else (EVERYTHING, None)), axis=2)

    priors = columns(prior_box, encodes or not axis)
    spreads = variance or (1,) * 4 if prior_box_var is None else columns(prior_box_var, encodes or not axis)
    targets, results = columns(target_box, False) if encodes else unbind(target_box, axis=2), []
    for low, high in ((0, 2), (1, 3)):
        size = priors[high] - priors[low] + extra
        middle = priors[low] + size / 2
        if encodes:
            shift = ((targets[low] + targets[high]) / 2 - middle) / size
            growth = log(abs_((targets[high] - targets[low] + extra) / size))
            results.append((shift / spreads[low], growth / spreads[high]))
        else:
            middle, half = targets[low] * spreads[low] * size + middle, exp(targets[high] * spreads[high]) * size / 2
            results.append((middle - half, middle + half - extra))
    return stack(*[pair[end] for end in (0, 1) for pair in results], axis=2)


@box_coder.type_rule
def _(
    prior_box: TensorType, prior_box_var: Any, target_box: TensorType, *, code_type: str, axis: int, **_: Any
) -> TensorType:
    if code_type not in ("encode_center_size", "decode_center_size") or axis not in (0, 1):
        problem = f"code_type must be encode_ or decode_center_size, and axis 0 or 1, not {code_type!r} and {axis}."
        raise errors.invalid_argument("box_coder", problem)
    check_shapes("box_coder", prior_box=(prior_box, (UNKNOWN, 4)), prior_box_var=(prior_box_var, prior_box.shape))
    encodes, count = code_type == "encode_center_size", prior_box.shape[0]
    wanted = (UNKNOWN, 4) if encodes else (count, UNKNOWN, 4) if axis else (UNKNOWN, count, 4)
    check_shapes("box_coder", target_box=(target_box, wanted))
    dtype = types.common_dtype("box_coder", dtypes.FLOATS, prior_box, prior_box_var, target_box)
    return TensorType((target_box.shape[0], count, 4) if encodes else target_box.shape, dtype)
