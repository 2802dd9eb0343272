"""Lowerings of windows, norms, recurrences, attention and detection. Dropout and batch norm are written for testing."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.tensor import OPS
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops import attention, convolution, normalization, pooling, recurrence, recurrent, resampling
from sampan._engine.ops.activations import leaky_relu, softmax
from sampan._engine.ops.basic import cast, cast_like, scalar_like, where
from sampan._engine.ops.products import matmul
from sampan._engine.ops.reductions import reduce_max
from sampan._engine.ops.shapes import EVERYTHING, along, expand, reshape, subscript, transpose
from sampan._export.lowerings.elementwise import number_in
from sampan._export.lowerings.layout import flipped, joined, known, listed
from sampan._export.lowerings.numerics import direct
from sampan._export.symbols import exporter
from sampan._export.tracer import emit, like, lowers, refusal
from sampan._op_names.twins import _write_pads

# Windows. Paddle has none for one spatial axis, so that gets a second, of extent 1.


def _planar(x: Any) -> Any:
    return subscript(x, index=along(2, None))


def _linear(x: Any) -> Any:
    return emit("squeeze2", like(x, x.shape[:2] + x.shape[3:]), X=x, axes=[2])


def _planar_pads(pads: Any) -> Any:
    return pads if isinstance(pads, str) else ((0, 0), *pads)


def _padded(pads: Any, rank: int) -> dict[str, Any]:
    spelt = _write_pads(pads) | {"data_format": "NCHW" if rank == 2 else "NCDHW"}
    return spelt | {"paddings": [0] * rank} if isinstance(pads, str) else spelt


def _convolution(op: Any, suffix: str) -> None:
    @lowers(op)
    def _(
        out: Any, x: Any, w: Any, bias: Any, *, strides: Shape, pads: Any, dilations: Shape, groups: int, **more: Any
    ) -> Any:
        if (rank := len(strides)) == 1:
            attrs = {"strides": (1, *strides), "pads": _planar_pads(pads), "dilations": (1, *dilations)}
            extra = {name: (0, *value) for name, value in more.items()}
            return _linear(op(_planar(x), _planar(w), bias, **attrs, groups=groups, **extra))
        depthwise = rank == 2 and 1 < groups == x.shape[1] == out.shape[1] and not suffix
        extra = {"output_padding": more["extra"]} if any(more.get("extra", ())) else {}
        y = emit(
            f"{'depthwise_' * depthwise}conv{rank}d{suffix}", like(x, (x.shape[0], *out.shape[1:])), Input=x, Filter=w,
            strides=strides, dilations=dilations, groups=groups, **_padded(pads, rank), **extra,
        )  # fmt: skip
        return y if bias is None else y + reshape(bias, shape=(1, -1, *[1] * rank))


_convolution(convolution.conv, "")
_convolution(convolution.conv_transpose, "_transpose")


def _planar_window(window: Any) -> Any:
    if isinstance(window, pooling.Adaptive):
        return pooling.Adaptive((1, *window.sizes))
    return window._replace(sizes=(1, *window.sizes), strides=(1, *window.strides), pads=_planar_pads(window.pads))


def _window(x: Any, window: Any) -> dict[str, Any]:
    rank = x.ndim - 2
    if isinstance(window, pooling.Adaptive):
        sizes = [extent if size is None else size for size, extent in zip(window.sizes, x.shape[2:])]
        return {"ksize": sizes, "adaptive": True, "strides": [1] * rank, **_padded(((0, 0),) * rank, rank)}
    attrs = {"ksize": window.sizes, "strides": window.strides, "ceil_mode": window.ceil_mode}
    return attrs | {"exclusive": window.exclusive, **_padded(window.pads, rank)}


@lowers(pooling.avg_pool)
def _avg_pool(out: TensorType, x: Any, *, window: Any) -> Any:
    if isinstance(window, pooling.Summing):
        sliding = window.window
        if sliding.ceil_mode or isinstance(sliding.pads, str) or any(before < after for before, after in sliding.pads):
            return NotImplemented  # Paddle's average would divide some windows by less
        return pooling.avg_pool(x, window=sliding._replace(exclusive=False)) * math.prod(window.sizes)
    if not isinstance(window, pooling.Adaptive | pooling.Sliding):
        return NotImplemented
    if x.ndim == 3:
        return _linear(pooling.avg_pool(_planar(x), window=_planar_window(window)))
    return emit(
        f"pool{x.ndim - 2}d", like(x, x.shape[:2] + out.shape[2:]), X=x, pooling_type="avg", **_window(x, window)
    )


@lowers(pooling.max_pool)
def _max_pool(out: Any, x: Any, *, window: Any) -> Any:
    if not isinstance(window, pooling.Adaptive | pooling.Sliding):
        return NotImplemented
    if x.ndim == 3:
        both = pooling.max_pool(_planar(x), window=_planar_window(window))
        return [_linear(each) for each in both if each._value.name]
    rank, attrs = x.ndim - 2, _window(x, window)
    peaks = emit(f"pool{rank}d", like(x, x.shape[:2] + out[0].shape[2:]), X=x, pooling_type="max", **attrs)
    if attrs.get("ceil_mode") or attrs["padding_algorithm"] == "SAME" or len(attrs["paddings"]) > rank:
        return [peaks]
    attrs = {name: attrs[name] for name in attrs.keys() & {"ksize", "strides", "paddings", "adaptive"}}
    same, places = emit(f"max_pool{rank}d_with_index", (like(peaks), like(peaks, dtype=dtypes.int32)), X=x, **attrs)
    # Paddle's pool2d gets an adaptive maximum wrong.
    return same if attrs.get("adaptive") else peaks, cast(places, dtype=out[1].dtype)


@lowers(OPS["max_unpool"])
def _max_unpool(x: Any, indices: Any, *, extents: Any) -> Any:
    count, area = x.shape[0] * x.shape[1], math.prod(extents)
    places = reshape(cast(indices, dtype=dtypes.int64), shape=(count, -1))
    places = places + OPS["positions"](places, axis=0, dtype=dtypes.int64) * area
    zeros = expand(scalar_like(x, value=0), shape=(count * area,))
    placed = OPS["put_rows"](zeros, reshape(places, shape=(-1,)), reshape(x, shape=(-1,)), combine="assign")
    return reshape(placed, shape=x.shape[:2] + extents)


@lowers(resampling.interpolate)
def _interpolate(x: Any, *, mode: str, sizes: Any, scales: Any, antialias: bool, **aligned: Any) -> Any:
    rank = x.ndim - 2
    if antialias:
        return NotImplemented
    if mode == "nearest" and (rank == 1 or not x.dtype.inexact):
        how = {"mode": mode, "sizes": sizes, "scales": scales, "antialias": False, **aligned}
        if rank > 1:
            return cast_like(resampling.interpolate(cast(x, dtype=dtypes.float64), **how), x)
        how |= {"sizes": sizes and (1, *sizes), "scales": scales and (1.0, *scales)}
        return _linear(resampling.interpolate(_planar(x), **how))
    method = mode if mode == "nearest" else ("", "bi", "tri")[rank - 1] + mode
    steps = sizes or resampling.Resizing(mode, None, scales).steps(tuple(known(x.shape[2:])))
    given = dict(zip(("out_d", "out_h", "out_w"), known([UNKNOWN] * 3 + list(sizes or ()))[-3:]))
    return emit(
        f"{method}_interp_v2", like(x, x.shape[:2] + tuple(steps)), X=x, SizeTensor=listed(sizes or ()),
        scale=scales or (), interp_method=method, data_layout="NCHW", **given, **aligned,
    )  # fmt: skip


@lowers(OPS["grid_sample"])
def _grid_sample(x: Any, grid: Any, *, mode: str, padding: str, align_corners: bool) -> Any:
    if mode == "nearest" and x.ndim == 5:
        raise refusal("grid_sample", "on volumes, Paddle 2.6 gets mode 'nearest' wrong. Use 'bilinear'.")
    out = like(x, x.shape[:2] + grid.shape[1:-1])
    return emit("grid_sampler", out, X=x, Grid=grid, mode=mode, padding_mode=padding, align_corners=align_corners)


@lowers(OPS["affine_grid"])
def _affine_grid(theta: Any, *, extents: Any, align_corners: bool) -> Any:
    out, shape = like(theta, (theta.shape[0], *extents, len(extents))), joined((theta.shape[0], 1, *extents))
    return emit("affine_grid", out, Theta=theta, OutputShape=shape, align_corners=align_corners)


def _patches(patches: Any) -> dict[str, Any]:
    paddings = [pair[side] for side in (0, 1) for pair in patches.pads]
    return {
        "kernel_sizes": patches.sizes,
        "strides": patches.strides,
        "paddings": paddings,
        "dilations": patches.dilations,
    }


lowers(OPS["unfold"])(lambda out, x, *, patches: emit("unfold", out, X=x, **_patches(patches)))
lowers(OPS["fold"])(
    lambda out, x, *, extents, patches: emit("fold", out, X=x, output_sizes=extents, **_patches(patches))
)


@lowers(OPS["temporal_shift"])
def _temporal_shift(x: Any, *, frames: int, ratio: float, step: int) -> Any:
    return emit("temporal_shift", x._type, X=x, seg_num=frames, shift_ratio=ratio) if step == 1 else NotImplemented


direct("pixel_shuffle", "pixel_shuffle", "X", factor="upscale_factor")
direct("pixel_unshuffle", "pixel_unshuffle", "X", factor="downscale_factor")

# Norms


def _per_channel(x: Any, count: Any, weight: Any, bias: Any) -> dict[str, Any]:
    scale, shift = (
        expand(scalar_like(x, value=usual), shape=(count,)) if given is None
        else reshape(cast_like(given, x), shape=(count,))
        for given, usual in ((weight, 1), (bias, 0))
    )  # fmt: skip
    return {"X": x, "Scale": scale, "Bias": shift}


@lowers(normalization.frozen_batch_norm)
def _frozen_batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    if not 2 <= x.ndim <= 5 or axis not in (1, x.ndim - 1):
        return NotImplemented
    given = _per_channel(x, mean.shape[0], weight, bias) | {"Mean": mean, "Variance": variance}
    layout = "NCHW" if axis == 1 else "NHWC"
    given |= {"is_test": True, "use_global_stats": True}  # as Paddle writes it, so fine-tuning keeps the statistics
    out = emit("batch_norm", (x._type, *[mean._type] * 4), epsilon=epsilon, data_layout=layout, **given)
    desc = exporter().writer.block.ops[-1].desc
    desc.outputs |= {"MeanOut": desc.inputs["Mean"], "VarianceOut": desc.inputs["Variance"]}
    return out[0]


@lowers(normalization.batch_norm)
def _batch_norm(x: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    """By the batch's own statistics, until `track_statistics` tells where the running ones are."""
    if not 2 <= x.ndim <= 5 or axis not in (1, x.ndim - 1):
        return NotImplemented
    assert normalization.batch_norm.body is not None
    _, mean, variance = normalization.batch_norm.body(x, weight, bias, axis=axis, epsilon=epsilon)
    flat = [reshape(each, shape=(x.shape[axis],)) for each in (mean, variance)]
    out = normalization.frozen_batch_norm(x, *flat, weight, bias, axis=axis, epsilon=epsilon)
    exporter().norms[mean._value] = exporter().writer.block.ops[-1].desc
    return out, mean, variance


@lowers(normalization.track_statistics, any_dtype=True)
def _track_statistics(running_mean: Any, running_variance: Any, mean: Any, *_: Any) -> Any:
    if (desc := exporter().norms.get(mean._value)) is not None:
        for slot, running in (("Mean", running_mean), ("Variance", running_variance)):
            desc.inputs[slot] = desc.outputs[f"{slot}Out"] = [running._value.name]
    return ()


@lowers(normalization.layer_norm)
def _layer_norm(x: Any, weight: Any, bias: Any, *, shape: Shape, epsilon: float) -> Any:
    if (begin := x.ndim - len(shape)) < 1:
        return NotImplemented
    moments = like(x, x.shape[:begin])
    given = _per_channel(x, math.prod(shape), weight, bias)
    return emit("layer_norm", (x._type, moments, moments), epsilon=epsilon, begin_norm_axis=begin, **given)[:1]


@lowers(normalization.group_norm)
def _group_norm(x: Any, weight: Any, bias: Any, *, axis: int, groups: int, epsilon: float) -> Any:
    if axis != 1 or x.ndim < 3:
        return NotImplemented
    moments, given = like(x, (x.shape[0], groups)), _per_channel(x, x.shape[1], weight, bias)
    return emit("group_norm", (x._type, moments, moments), epsilon=epsilon, groups=groups, **given)[:1]


@lowers(normalization.instance_norm)
def _instance_norm(x: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    if axis != 1 or not 3 <= x.ndim <= 5:
        return NotImplemented
    return [emit("instance_norm", x._type, epsilon=epsilon, **_per_channel(x, x.shape[1], weight, bias))]


def dropped(x: Any, chance: float, upscale: bool) -> Any:
    """It drops nothing, but whoever fine-tunes the model can turn it on."""
    how = "upscale_in_train" if upscale else "downgrade_in_infer"
    out = x._type, like(x, dtype=dtypes.uint8)
    return emit("dropout", out, X=x, dropout_prob=chance, is_test=True, dropout_implementation=how)[0]


@lowers(OPS["dropout"])
def _dropout(x: Any, key: Any, p: Any, *, axes: Shape, upscale: bool) -> Any:
    if (chance := number_in(p)) is not None and len(axes) == x.ndim:
        return [dropped(x, chance, upscale)]
    return [x if upscale else x * cast_like(1 - p, x)]


lowers(OPS["alpha_dropout"])(lambda x, key, p, *, axes: x)
lowers(OPS["rrelu"])(lambda x, key, *, lower, upper: leaky_relu(x, slope=(lower + upper) / 2))

# Sequences


@lowers(attention.attention, attention.attention_with_dropout)
def _attention(query: Any, key: Any, value: Any, mask: Any, *_: Any, scale: Any, causal: bool, rate: float = 0) -> Any:
    scores = attention.scores_of(query, key, mask, scale, causal)
    weights = softmax(scores, axis=3)
    if mask is not None:  # a query that sees no key gives zeros
        weights = where(reduce_max(scores, axes=(3,)) <= -math.inf, 0, weights)
    return [transpose(matmul(weights, attention._by_head(value, query.shape[2]), None), perm=(0, 2, 1, 3))]


def _rnn(mode: str, x: Any, states: Any, weights: Any, biases: Any, lengths: Any, time_axis: int, reverse: bool) -> Any:
    """Paddle's op goes back only as half of a pair, which is needed where each row starts from its own length."""
    x, (width, size) = transpose(x, perm=(time_axis, 1 - time_axis, 2)), weights[1].shape
    ways, turned = 2 if reverse and lengths is not None else 1, [0] * (reverse and lengths is None)
    shape = (ways, x.shape[1], size)
    first = [expand(scalar_like(x, value=0) if state is None else state, shape=shape) for state in states]
    biases = [recurrent.zeros(x, (width,)) if bias is None else bias for bias in biases]
    kinds = like(x, (*x.shape[:2], ways * size)), TensorType((UNKNOWN,), dtypes.uint8), [like(x, shape)] * len(first)
    out, _, last, _ = emit(
        "rnn", (*kinds, kinds[1]), Input=flipped(x, turned), PreState=first, WeightList=weights * ways + biases * ways,
        SequenceLength=lengths and cast(lengths, dtype=dtypes.int32), mode=mode, is_bidirec=ways == 2, num_layers=1,
        input_size=weights[0].shape[1], hidden_size=size, is_test=True,
    )  # fmt: skip
    out = flipped(subscript(out, index=(EVERYTHING, EVERYTHING, (size * (ways - 1), None, 1))), turned)
    return [transpose(out, perm=(time_axis, 1 - time_axis, 2)), *[subscript(s, index=(ways - 1,)) for s in last]]


@lowers(recurrent.lstm)
def _lstm(x: Any, hidden: Any, cell: Any, w_ih: Any, w_hh: Any, bias: Any, lengths: Any, **how: Any) -> Any:
    return _rnn("LSTM", x, [hidden, cell], [w_ih, w_hh], [bias, None], lengths, **how)


@lowers(recurrence.recurrence)
def _recurrence(x: Any, hidden: Any, w_ih: Any, w_hh: Any, *rest: Any, mode: str, **how: Any) -> Any:
    spelt = "GRU" if mode == "gru" else f"RNN_{mode.upper()}"
    return _rnn(spelt, x, [hidden], [w_ih, w_hh], rest[:2], rest[2], **how)


# Detection

direct("nms", "nms", "Boxes", threshold="iou_threshold")
direct("multiclass_nms3", "multiclass_nms3", "BBoxes", "Scores", "RoisNum")
direct("matrix_nms", "matrix_nms", "BBoxes", "Scores")
direct(
    "generate_proposals", "generate_proposals_v2", "Scores", "BboxDeltas", "ImShape", "Anchors", "Variances",
    pre_nms_top_n="pre_nms_topN", post_nms_top_n="post_nms_topN",
)  # fmt: skip
direct("prior_box", "prior_box", "Input", "Image")
direct("anchor_generator", "anchor_generator", "Input")
direct("box_coder", "box_coder", "PriorBox", "PriorBoxVar", "TargetBox")
direct("yolo_box", "yolo_box", "X", "ImgSize")


def _regions(name: str) -> None:
    @lowers(OPS[name])
    def _(out: TensorType, x: Any, boxes: Any, counts: Any, **attrs: Any) -> Any:
        outs = (out, TensorType(out.shape, dtypes.int64))[: 1 + (name == "roi_pool")]
        return emit(name, outs, X=x, ROIs=boxes, RoisNum=cast(counts, dtype=dtypes.int32), **attrs)[0]


for _name in ("roi_align", "roi_pool", "psroi_pool"):
    _regions(_name)


@lowers(OPS["deformable_conv"])
def _deformable_conv(x: Any, offset: Any, filter: Any, mask: Any, **attrs: Any) -> Any:
    out = like(x, (x.shape[0], filter.shape[0], *offset.shape[2:]))
    type_ = "deformable_conv_v1" if mask is None else "deformable_conv"
    return emit(type_, out, Input=x, Offset=offset, Filter=filter, Mask=mask, im2col_step=1, **attrs)


@lowers(OPS["distribute_fpn_proposals"])
def _distribute_fpn_proposals(out: Any, rois: Any, counts: Any, **attrs: Any) -> Any:
    levels = len(out) // 2
    kinds = list(out[:levels]), out[-1], list(out[levels:-1])
    counts = cast(counts, dtype=dtypes.int32)
    boxes, restore, numbers = emit("distribute_fpn_proposals", kinds, FpnRois=rois, RoisNum=counts, **attrs)
    return [*boxes, *numbers, restore]
