"""Convolutions, pools, norms, resampling and recurrent layers in ONNX."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._op_names.pir.rows import Unsupported
from sampan.onnx._graph import Graph, Name, TooOld, converts
from sampan.onnx._shapes import padded


def _on_images(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a conversion that takes all the attributes, and whose first operand and result have channels first."""

    def register(conversion: Callable[..., Any]) -> Callable[..., Any]:
        @converts(names)
        def either_layout(g: Graph, x: Name, *others: Any, op: str, attrs: dict[str, Any]) -> Any:
            axis = x.rank - 1 if attrs.get("data_format", "").endswith("C") and x.rank > 2 else 1
            out = conversion(g, g.moved(x, x.rank, axis, 1), *others, op=op, **attrs)
            return out if isinstance(out, tuple) else g.moved(out, x.rank, 1, axis)

        return conversion

    return register


def _padding(paddings: list[int], algorithm: str, rank: int) -> dict[str, Any]:
    if algorithm != "EXPLICIT":
        return {"auto_pad": "SAME_UPPER"} if algorithm == "SAME" else {}
    return {"pads": paddings * 2 if len(paddings) == rank else paddings[::2] + paddings[1::2]}


@_on_images("conv2d conv3d depthwise_conv2d")
def _conv(
    g: Graph, x: Name, weight: Name, *, strides: list[int], paddings: list[int], padding_algorithm: str,
    dilations: list[int], groups: int, **_: Any,
) -> Name:  # fmt: skip
    dilated = None if padding_algorithm == "SAME" else dilations  # Paddle ignores them then
    padding = _padding(paddings, padding_algorithm, x.rank - 2)
    return g.Conv(x, weight, strides=strides, dilations=dilated, group=groups, **padding)


@_on_images("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose")
def _conv_transpose(
    g: Graph, x: Name, weight: Name, size: Name | None = None, *, strides: list[int], paddings: list[int],
    padding_algorithm: str, dilations: list[int], groups: int, output_padding: list[int], output_size: Any = (),
    **_: Any,
) -> Name:  # fmt: skip
    """For a given size, the largest possible result is made and then cut."""
    size, rank = g.value(list(output_size)) if size is None else g.ints(size), x.rank - 2
    sized = size.known is None or size.known.size > 0
    if padding_algorithm == "SAME":  # Paddle pads as the convolution of this input would
        spans = zip(g.extents(x, *range(2, x.rank)).fixed(), strides, weight.shape[2:])
        totals = [max((-(-extent // stride) - 1) * stride + kernel - extent, 0) for extent, stride, kernel in spans]
        paddings, dilations = [side for n in totals for side in (n // 2, n - n // 2)], [1] * rank
    padding = _padding(paddings, "VALID" if padding_algorithm == "VALID" else "EXPLICIT", rank)
    extra = [stride - 1 for stride in strides] if sized else output_padding or None
    out = g.ConvTranspose(
        x, weight, strides=strides, dilations=dilations, group=groups, output_padding=extra, **padding
    )
    return g.Slice(out, starts=[0] * rank, ends=size, axes=list(range(2, x.rank))) if sized else out


def _adaptive(g: Graph, x: Name, sizes: list[int], greatest: bool) -> Name:
    extents = x.shape[2:]
    if set(sizes) == {1}:
        return (g.GlobalMaxPool if greatest else g.GlobalAveragePool)(x)
    if all(extent > 0 and extent % size == 0 for extent, size in zip(extents, sizes)):
        window = [extent // size for extent, size in zip(extents, sizes)]
        return (g.MaxPool if greatest else g.AveragePool)(x, kernel_shape=window, strides=window)
    out, reduce = x, g.ReduceMax if greatest else g.ReduceMean
    for axis, size in enumerate(sizes, 2):  # the windows differ in size, so each is reduced on its own

        def edge(at: int, up: bool, axis: int = axis, size: int = size) -> Any:
            if x.shape[axis] >= 0:
                return (at * x.shape[axis] + up * (size - 1)) // size
            return g.Div(g.Add(g.Mul(g.extents(x, axis), [at]), [up * (size - 1)]), [size])

        windows = [g.part(out, axis, edge(at, up=False), edge(at + 1, up=True)) for at in range(size)]
        out = g.Concat(*[reduce(window, axes=[axis]) for window in windows], axis=axis)
    return out


@_on_images("pool2d pool3d max_pool2d_with_index max_pool3d_with_index")
def _pool(
    g: Graph, x: Name, size: Name | None = None, *, strides: list[int], paddings: list[int], global_pooling: bool,
    adaptive: bool, ceil_mode: bool, kernel_size: Any = (), pooling_type: str = "max", exclusive: bool = True,
    padding_algorithm: str = "EXPLICIT", **_: Any,
) -> Any:  # fmt: skip
    window = [1] * (x.rank - 2) if global_pooling else list(kernel_size) or size.fixed()  # type: ignore[union-attr]
    if adaptive or global_pooling:
        return _adaptive(g, x, window, pooling_type == "max")
    attrs = {"kernel_shape": window, "strides": strides, "ceil_mode": int(ceil_mode) or None}
    attrs |= _padding(paddings, padding_algorithm, x.rank - 2)
    if pooling_type != "max":
        return g.AveragePool(x, count_include_pad=int(not exclusive), **attrs)
    if len(g.results) == 1:
        return g.MaxPool(x, **attrs)
    out, places = g.MaxPool(x, results=2, **attrs)  # they count from the start of the batch, not of a plane
    plane = g.ReduceProd(g.extents(x, *range(2, x.rank)))
    return out, g.cast(g.Sub(places, g.Mul(g.Div(places, plane), plane)), np.int32)


# Norms


def _affine(g: Graph, x: Name, scale: Name | None, bias: Name | None, shape: Any) -> Name:
    x = x if scale is None else g.Mul(x, g.Reshape(scale, shape))
    return x if bias is None else g.Add(x, g.Reshape(bias, shape))


@_on_images("batch_norm_")
def _batch_norm(
    g: Graph, x: Name, mean: Name, variance: Name, scale: Name | None, bias: Name | None, *, is_test: bool,
    use_global_stats: bool, epsilon: float, **_: Any,
) -> Name:  # fmt: skip
    if not (is_test or use_global_stats):
        raise Unsupported("in training mode")
    scale, bias = (given or g.Expand(usual, g.Shape(mean)) for given, usual in ((scale, 1), (bias, 0)))
    return g.BatchNormalization(x, scale, bias, mean, variance, epsilon=epsilon)


@converts("layer_norm")
def _layer_norm(
    g: Graph, x: Name, scale: Name | None, bias: Name | None, *, epsilon: float, begin_norm_axis: int
) -> Name:
    axes = list(range(x.axis(begin_norm_axis), x.rank))
    shape = g.extents(x, *axes)
    if g.opset >= 17:
        scale, bias = (given and (g.Reshape(given, shape) if axes[1:] else given) for given in (scale, bias))
        return g.LayerNormalization(x, scale or g.Expand(1, shape), B=bias, axis=axes[0], epsilon=epsilon)
    centred = g.Sub(x, g.ReduceMean(x, axes=axes))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2), axes=axes), epsilon))
    return _affine(g, g.Div(centred, deviation), scale, bias, shape)


@_on_images("group_norm instance_norm")
def _group_norm(
    g: Graph, x: Name, scale: Name | None, bias: Name | None, *, epsilon: float, groups: int = 0, **_: Any
) -> Name:
    count = [groups] if groups else g.extents(x, 1)
    grouped = g.Reshape(x, [0, groups, -1])
    out = g.InstanceNormalization(grouped, g.Expand(1, count), g.Expand(0, count), epsilon=epsilon)
    return _affine(g, g.Reshape(out, g.Shape(x)), scale, bias, [-1] + [1] * (x.rank - 2))


@_on_images("affine_channel")
def _affine_channel(g: Graph, x: Name, scale: Name, bias: Name, *, data_layout: str, **_: Any) -> Name:
    return _affine(g, x, scale, bias, [-1] + [1] * (x.rank - 2) * (data_layout != "NHWC"))


@_on_images("lrn")
def _lrn(g: Graph, x: Name, *, n: int, k: float, alpha: float, beta: float, **_: Any) -> Name:
    return g.LRN(x, size=n, alpha=alpha * n, beta=beta, bias=k)


@converts("dropout")
def _dropout(g: Graph, x: Name, _: Name | None, p: Name, *, is_test: bool, mode: str) -> Name:
    if not is_test:
        raise Unsupported("in training mode")
    return x if mode == "upscale_in_train" else g.Mul(x, g.Sub(1, g.scalar(p)))


# Resampling


@_on_images("nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp")
def _interpolate(
    g: Graph, x: Name, size: Name | None, sizes: list[Name] | None, factors: Name | None, *, op: str,
    scale: list[float], out_d: int, out_h: int, out_w: int, align_corners: bool, align_mode: int, data_format: str,
    **_: Any,
) -> Name:  # fmt: skip
    rank, nothing = x.rank - 2, None if g.opset >= 13 else np.zeros(0, np.float32)
    if sizes or size or not (factors or (scale and scale[0] > 0)):
        wanted = g.ints(sizes or size or g.value([out_d, out_h, out_w][-rank:]))
        target = {"scales": nothing, "sizes": g.Concat(g.extents(x, 0, 1), wanted, axis=0)}
    else:
        given = g.Expand(g.cast(factors, np.float32), [rank]) if factors else np.resize(scale, rank).astype(np.float32)
        target = {"scales": g.Concat(np.ones(2, np.float32), given, axis=0)}
    mode = {"nearest_interp": "nearest", "bicubic_interp": "cubic"}.get(op, "linear")
    centred = mode == "cubic" or (mode == "linear" and align_mode == 0)
    spatial = g.results[0].shape[1:-1] if data_format.endswith("C") else g.results[0].shape[2:]
    if mode == "cubic" and not align_corners and 1 in spatial:  # Paddle then samples at -0.5, which no mapping does
        raise Unsupported("to a size of 1")
    # As in Paddle, and unlike with "half_pixel", a result of one pixel is not taken from the middle.
    mapping = "align_corners" if align_corners else "pytorch_half_pixel" if centred else "asymmetric"
    rounding = "round_prefer_ceil" if align_corners else "floor"
    return g.Resize(x, roi=nothing, mode=mode, coordinate_transformation_mode=mapping, nearest_mode=rounding, **target)


@converts("grid_sample")
def _grid_sample(g: Graph, x: Name, grid: Name, *, mode: str, padding_mode: str, align_corners: bool) -> Name:
    if x.rank != 4 and g.opset < 20:
        raise TooOld("GridSample")
    mode = mode.removeprefix("bi") if g.opset >= 20 else mode
    return g.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=int(align_corners))


converts("affine_grid")(
    lambda g, theta, shape, *, align_corners: g.AffineGrid(theta, g.ints(shape), align_corners=int(align_corners))
)


@_on_images("pixel_shuffle")
def _pixel_shuffle(g: Graph, x: Name, *, upscale_factor: int, **_: Any) -> Name:
    return g.DepthToSpace(x, blocksize=upscale_factor, mode="CRD")


def _shuffled(g: Graph, x: Name, groups: int) -> Name:
    spread = g.Reshape(x, g.Concat([0, groups, -1], g.extents(x, 2, 3), axis=0))
    return g.Reshape(g.Transpose(spread, perm=[0, 2, 1, 3, 4]), g.Shape(x))


_on_images("channel_shuffle")(lambda g, x, *, groups, **_: _shuffled(g, x, groups))


@_on_images("pixel_unshuffle")
def _pixel_unshuffle(g: Graph, x: Name, *, downscale_factor: int, **_: Any) -> Name:
    """ONNX puts the places within a block before the channels, and Paddle after them."""
    return _shuffled(g, g.SpaceToDepth(x, blocksize=downscale_factor), downscale_factor**2)


@converts("unfold")
def _unfold(
    g: Graph, x: Name, *, kernel_sizes: list[int], strides: list[int], paddings: list[int], dilations: list[int]
) -> Name:
    top, left, bottom, right = paddings
    out = padded(g, x, [0, 0, top, left, 0, 0, bottom, right], 0.0)
    shape = g.Shape(out)
    for axis in (3, 2):  # each becomes two: the place within a window, and the window
        kernel, stride, dilation = (numbers[axis - 2] for numbers in (kernel_sizes, strides, dilations))
        last = g.Sub(g.Gather(shape, np.int64(axis)), np.int64(dilation * (kernel - 1)))
        offsets = np.arange(kernel, dtype=np.int64)[:, None] * dilation
        out = g.Gather(out, g.Add(offsets, g.Range(np.int64(0), last, np.int64(stride))), axis=axis)
    rows = g.Mul(g.extents(x, 1), [kernel_sizes[0] * kernel_sizes[1]])
    return g.Reshape(g.Transpose(out, perm=[0, 1, 2, 4, 3, 5]), g.Concat([0], rows, [-1], axis=0))


# Recurrent layers

_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}  # where ONNX's lie among Paddle's


@converts("rnn")
def _rnn(
    g: Graph, x: Name, starts: list[Name], weights: list[Name], lengths: Name | None, _: Name, *, mode: str,
    is_bidirec: bool, hidden_size: int, num_layers: int, is_test: bool, dropout_prob: float,
) -> tuple[Any, ...]:  # fmt: skip
    """The list has each layer's and direction's two matrices, and then their biases in the same order."""
    if dropout_prob and not is_test and num_layers > 1:
        raise Unsupported("in training mode")
    ways, gates = 1 + is_bidirec, _GATES.get(mode, [0])
    order = [gate * hidden_size + at for gate in gates for at in range(hidden_size)]
    blocks = [g.Unsqueeze(g.Gather(weight, order), axes=[0]) for weight in weights]
    matrices, biases = blocks[: 2 * ways * num_layers], blocks[2 * ways * num_layers :]
    apply = functools.partial(
        getattr(g, mode.partition("_")[0]), hidden_size=hidden_size, direction="bidirectional" if is_bidirec else None,
        linear_before_reset=1 if mode == "GRU" else None, activations=["Relu"] * ways if mode == "RNN_RELU" else None,
        sequence_lens=lengths and g.cast(lengths, np.int32), results=1 + len(starts),
    )  # fmt: skip
    finals = []
    for layer in range(num_layers):
        own = slice(2 * ways * layer, 2 * ways * (layer + 1))
        bias = g.Reshape(g.Concat(*biases[own], axis=0), [ways, -1]) if biases else None
        states = [g.part(start, 0, ways * layer, ways * (layer + 1)) for start in starts]
        first = dict(zip(("initial_h", "initial_c"), states))
        out, *last = apply(x, *[g.Concat(*matrices[own][side::2], axis=0) for side in (0, 1)], B=bias, **first)
        x = g.Reshape(g.Transpose(out, perm=[0, 2, 1, 3]), [0, 0, ways * hidden_size])
        finals.append(last)
    return x, "", [g.Concat(*states, axis=0) for states in zip(*finals)]
