"""What stored programs mean by convolutions, pools, norms, resampling and recurrent layers."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Shape
from sampan._engine.ops import (
    basic,
    channels,
    convolution,
    deformable,
    normalization,
    padding,
    pooling,
    rearranging,
    recurrence,
    recurrent,
    resampling,
    shapes,
    warping,
)
from sampan._engine.ops.shapes import reshape, subscript
from sampan._op_names.legacy import CHANNELS_LAST, _back, _conv2d, _first, _pool2d
from sampan._op_names.rows import alias, stored
from sampan._op_names.twins import read_pads

# Convolutions and pools

alias("depthwise_conv2d", "conv2d")
alias("sync_batch_norm", "batch_norm")


@stored("conv3d", "Input Filter Bias? -> Output")
def _conv3d(
    x: Any, w: Any, bias: Any, *, strides: Shape = (1, 1, 1), paddings: Shape = (0, 0, 0), dilations: Shape = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT", groups: int = 1, data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    return _conv2d(
        x, w, bias, strides=strides, paddings=paddings, dilations=dilations, padding_algorithm=padding_algorithm,
        groups=groups, data_format=data_format,
    )  # fmt: skip


@stored("conv2d_transpose", "Input Filter Bias? -> Output")
def _conv_transpose(
    x: Any, w: Any, bias: Any, *, strides: Shape, paddings: Shape, dilations: Shape = (), groups: int = 1,
    padding_algorithm: str = "EXPLICIT", output_padding: Shape = (), output_size: Shape = (), data_format: str = "NCHW",
) -> Any:  # fmt: skip
    x, rank = _first(x, data_format), x.ndim - 2
    window = {
        "strides": strides,
        "pads": read_pads(paddings, padding_algorithm, rank),
        "dilations": dilations or (1,) * rank,
    }
    if output_size:
        least = convolution.transposed_extents(x.shape, w.shape, *window.values())[1]  # type: ignore[arg-type]
        output_padding = tuple(size - n for size, n in zip(output_size, least))
    out = convolution.conv_transpose(x, w, bias, **window, groups=groups, extra=output_padding or (0,) * rank)
    return _back(out, data_format)


alias("depthwise_conv2d_transpose", "conv2d_transpose")
alias("conv3d_transpose", "conv2d_transpose")


@stored("deformable_conv", "Input Offset Filter Mask? -> Output")
def _deformable_conv(
    x: Any, offset: Any, w: Any, mask: Any, *, strides: Shape = (1, 1), paddings: Shape = (0, 0),
    dilations: Shape = (1, 1), deformable_groups: int = 1, groups: int = 1,
) -> Any:  # fmt: skip
    window = {"strides": strides, "paddings": paddings, "dilations": dilations}
    return deformable.deformable_conv(x, offset, w, mask, **window, deformable_groups=deformable_groups, groups=groups)


alias("deformable_conv_v1", "deformable_conv")


@stored("pool3d", "X -> Out")
def _pool3d(
    x: Any, *, pooling_type: str, ksize: Shape, strides: Shape = (1, 1, 1), paddings: Shape = (0, 0, 0),
    padding_algorithm: str = "EXPLICIT", ceil_mode: bool = False, exclusive: bool = True, adaptive: bool = False,
    global_pooling: bool = False, data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    return _pool2d(
        x, pooling_type=pooling_type, ksize=ksize, strides=strides, paddings=paddings,
        padding_algorithm=padding_algorithm, ceil_mode=ceil_mode, exclusive=exclusive, adaptive=adaptive,
        global_pooling=global_pooling, data_format=data_format,
    )  # fmt: skip


@stored("max_pool2d_with_index", "X -> Out ~Mask")
def _max_pool_with_index(
    x: Any, *, ksize: Shape, strides: Shape, paddings: Shape, adaptive: bool = False, global_pooling: bool = False,
    ceil_mode: bool = False,
) -> Any:  # fmt: skip
    window: pooling.Window = pooling.Sliding(ksize, strides, read_pads(paddings, "EXPLICIT", x.ndim - 2), ceil_mode)
    if adaptive or global_pooling:
        window = pooling.Adaptive((1,) * (x.ndim - 2) if global_pooling else ksize)
    return pooling.max_pool(x, window=window)


alias("max_pool3d_with_index", "max_pool2d_with_index")

# Norms


@stored("group_norm", "X Scale? Bias? -> Y")
def _group_norm(
    x: Any, weight: Any, bias: Any, *, groups: int, epsilon: float = 1e-5, data_layout: str = "NCHW"
) -> Any:
    axis = x.ndim - 1 if data_layout in CHANNELS_LAST else 1
    return normalization.group_norm(x, weight, bias, axis=axis, groups=groups, epsilon=epsilon)[0]


@stored("instance_norm", "X Scale? Bias? -> Y")
def _instance_norm(x: Any, weight: Any, bias: Any, *, epsilon: float = 1e-5) -> Any:
    return normalization.instance_norm(x, weight, bias, axis=1, epsilon=epsilon)[0]


@stored("affine_channel", "X Scale Bias -> Out")
def _affine_channel(x: Any, weight: Any, bias: Any, *, data_layout: str = "NCHW") -> Any:
    shape = (-1,) if data_layout in CHANNELS_LAST else (-1,) + (1,) * (x.ndim - 2)
    return x * reshape(weight, shape=shape) + reshape(bias, shape=shape)


@stored("lrn", "X -> Out")
def _lrn(x: Any, *, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, data_format: str = "") -> Any:
    """Here alpha weighs the sum of the squares, not their mean."""
    axis = x.ndim - 1 if data_format in CHANNELS_LAST else 1
    return channels.local_response_norm(x, axis=axis, size=n, alpha=alpha * n, beta=beta, k=k)


# Resampling and rearranging


def _interpolation(kind: str, mode: str, old: bool) -> None:
    @stored(f"{kind}_interp" + "_v2" * (not old), "X -> Out")
    def _(
        x: Any, *, out_size: Shape = (), out_d: int = -1, out_h: int = -1, out_w: int = -1, scale: Any = None,
        align_corners: bool = True, align_mode: int = 1, data_layout: str = "NCHW",
    ) -> Any:  # fmt: skip
        x, rank = _first(x, data_layout), x.ndim - 2
        given = scale if isinstance(scale, tuple) else (scale or 0,)
        scales = None if out_size or min(given, default=0) <= 0 else given * rank if len(given) == 1 else given
        sizes = None if scales else out_size or (out_d, out_h, out_w)[-rank:]
        how = resampling.Resizing(mode, sizes, scales, align_corners, align_mode)
        if old:  # the first version samples by the ratio of the sizes, even where a scale gave them
            how = how._replace(sizes=how.steps(x.shape[2:]), scales=None)
        return _back(resampling.interpolate(x, **how._asdict()), data_layout)


for _kind in ("nearest", "linear", "bilinear", "trilinear", "bicubic"):
    for _old in (False, True):
        _interpolation(_kind, _kind.removeprefix("bi").removeprefix("tri"), _old)


@stored("grid_sampler", "X Grid -> Output")
def _grid_sampler(
    x: Any, grid: Any, *, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = True
) -> Any:
    return warping.grid_sample(x, grid, mode=mode, padding=padding_mode, align_corners=align_corners)


@stored("affine_grid", "Theta -> Output")
def _affine_grid(theta: Any, *, output_shape: Shape, align_corners: bool = True) -> Any:
    return warping.affine_grid(theta, extents=output_shape[2:], align_corners=align_corners)


def _padded(x: Any, pairs: list[Any], mode: str, value: float, layout: str) -> Any:
    widths = ((0, 0), *pairs, (0, 0)) if layout in CHANNELS_LAST else ((0, 0), (0, 0), *pairs)
    return padding.pad(x, widths=widths, mode="replicate" if mode == "edge" else mode, value=value)


@stored("pad3d", "X -> Out")
def _pad3d(x: Any, *, paddings: Shape, mode: str = "constant", value: float = 0.0, data_format: str = "NCDHW") -> Any:
    return _padded(x, list(zip(paddings[::2], paddings[1::2]))[::-1], mode, value, data_format)


@stored("pad2d", "X -> Out")
def _pad2d(x: Any, *, paddings: Shape, mode: str = "constant", pad_value: float = 0.0, data_format: str = "") -> Any:
    return _padded(x, list(zip(paddings[::2], paddings[1::2])), mode, pad_value, data_format)


@stored("pad", "X -> Out")
def _pad(x: Any, *, paddings: Shape, pad_value: float = 0.0) -> Any:
    return padding.pad(x, widths=tuple(zip(paddings[::2], paddings[1::2])), mode="constant", value=pad_value)


@stored("pixel_shuffle", "X -> Out")
def _pixel_shuffle(x: Any, *, upscale_factor: int, data_format: str = "NCHW") -> Any:
    return _back(rearranging.pixel_shuffle(_first(x, data_format), factor=upscale_factor), data_format)


@stored("pixel_unshuffle", "X -> Out")
def _pixel_unshuffle(x: Any, *, downscale_factor: int, data_format: str = "NCHW") -> Any:
    return _back(rearranging.pixel_unshuffle(_first(x, data_format), factor=downscale_factor), data_format)


@stored("channel_shuffle", "X -> Out")
def _channel_shuffle(x: Any, *, groups: int, data_format: str = "NCHW") -> Any:
    return _back(rearranging.channel_shuffle(_first(x, data_format), groups=groups, inverse=False), data_format)


stored("shuffle_channel", "X -> Out")(lambda x, *, group=1: rearranging.channel_shuffle(x, groups=group, inverse=False))


@stored("temporal_shift", "X -> Out")
def _temporal_shift(x: Any, *, seg_num: int, shift_ratio: float = 0.25, data_format: str = "NCHW") -> Any:
    out = rearranging.temporal_shift(_first(x, data_format), frames=seg_num, ratio=shift_ratio, step=1)
    return _back(out, data_format)


def _patches(sizes: Shape, strides: Shape, paddings: Shape, dilations: Shape) -> rearranging.Patches:
    return rearranging.Patches(sizes, strides, tuple(zip(paddings[:2], paddings[-2:])), dilations)


@stored("unfold", "X -> Y")
def _unfold(x: Any, *, kernel_sizes: Shape, strides: Shape, paddings: Shape, dilations: Shape) -> Any:
    return rearranging.unfold(x, patches=_patches(kernel_sizes, strides, paddings, dilations))


@stored("fold", "X -> Y")
def _fold(
    x: Any, *, output_sizes: Shape, kernel_sizes: Shape, strides: Shape, paddings: Shape, dilations: Shape
) -> Any:
    return rearranging.fold(x, extents=output_sizes, patches=_patches(kernel_sizes, strides, paddings, dilations))


# Recurrent layers

_CELLS = {"GRU": "gru", "RNN_TANH": "tanh", "RNN_RELU": "relu"}


@stored("rnn", "Input PreState PreState? SequenceLength? WeightList* -> Out State State")
def _rnn(
    x: Any, hiddens: Any, cells: Any, lengths: Any, *weights: Any, mode: str, num_layers: int = 1,
    is_bidirec: bool = False,
) -> Any:  # fmt: skip
    """Time comes first. The list has each direction's two weights, layer by layer, and then their biases likewise."""
    count = num_layers * (1 + is_bidirec)
    if len(weights) != 4 * count or (mode != "LSTM" and mode not in _CELLS):
        raise errors.invalid_argument("rnn", f"mode {mode!r} with {len(weights)} weights for {count} cells is unknown.")
    lengths = None if lengths is None else basic.cast(lengths, dtype=dtypes.int64)
    lasts = []
    for layer in range(num_layers):
        outputs = []
        for reverse in (False, True)[: 1 + is_bidirec]:
            at = layer * (1 + is_bidirec) + reverse
            (w_ih, w_hh), (b_ih, b_hh) = (weights[2 * start : 2 * start + 2] for start in (at, count + at))
            hidden, walk = subscript(hiddens, index=(at,)), {"time_axis": 0, "reverse": reverse}
            if mode == "LSTM":
                cell = subscript(cells, index=(at,))
                out, *last = recurrent.lstm(x, hidden, cell, w_ih, w_hh, b_ih + b_hh, lengths, **walk)[:3]
            else:
                out, *last = recurrence.recurrence(
                    x, hidden, w_ih, w_hh, b_ih, b_hh, lengths, mode=_CELLS[mode], **walk
                )[:2]
            outputs.append(out)
            lasts.append(last)
        x = shapes.concat(*outputs, axis=2) if is_bidirec else outputs[0]
    states = [shapes.stack(*parts, axis=0) for parts in zip(*lasts)]
    return x, states[0], states[-1]
