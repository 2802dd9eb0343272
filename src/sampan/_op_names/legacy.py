"""What legacy types mean where no one engine op says it. These rows only read: no op is described by them."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import Op
from sampan._engine.core.types import Shape
from sampan._engine.ops import (
    activations,
    arithmetic,
    basic,
    convolution,
    dropout,
    elementary,
    filling,
    logic,
    losses,
    normalization,
    ordering,
    pooling,
    products,
    random,
    reductions,
    shapes,
    summaries,
    transcendental,
)  # fmt: skip
from sampan._engine.ops.basic import cast, cast_like, scalar_like
from sampan._engine.ops.products import swapped
from sampan._engine.ops.shapes import EVERYTHING, along, reshape, subscript, transpose
from sampan._op_names.rows import BY_TYPE, dtype_of, index_dtype, means
from sampan._op_names.twins import read_pads
from sampan.tensor._points import picked, placed


def _axis(axis: int, rank: int) -> int:
    return axis + rank if axis < 0 else axis


def _axes(x: Any, axes: Shape, everything: bool) -> Shape:
    """Those of a reduction, where none means all."""
    return tuple(range(x.ndim) if everything or not axes or not x.ndim else sorted(_axis(at, x.ndim) for at in axes))


def _number(value: Any, dtype: dtypes.DType) -> Any:
    return graph.emit(basic.constant, value=value, dtype=dtype)


def _moved(x: Any, source: int, target: int) -> Any:
    perm = [axis for axis in range(x.ndim) if axis != source]
    return x if source == target else transpose(x, perm=(*perm[:target], source, *perm[target:]))


# Elementwise


def _aligned(type_: str, op: Op, flipped: bool = False) -> None:
    """With `axis`, the operand of lower rank starts at that axis of the other."""

    @means(type_, "X Y -> Out", differentiable=op.differentiable)
    def _(x: Any, y: Any, *, axis: int = -1) -> Any:
        rank = max(x.ndim, y.ndim)
        x, y = (
            v if axis == -1 or v.ndim == rank
            else subscript(v, index=(EVERYTHING,) * v.ndim + (None,) * (rank - axis - v.ndim))
            for v in (x, y)
        )  # fmt: skip
        if op is arithmetic.divide and not x.dtype.inexact:  # towards zero, as in C
            return (
                arithmetic.floor_divide(arithmetic.abs_(x), arithmetic.abs_(y))
                * arithmetic.sign(x)
                * arithmetic.sign(y)
            )
        return op(y, x) if flipped else op(x, y)


for _row in [rows[0] for rows in BY_TYPE.values()]:
    if _row.op.element and _row.inputs == ("X", "Y"):
        _aligned(_row.type, _row.op)
_aligned("greater_than", logic.less_than, flipped=True)
_aligned("greater_equal", logic.less_equal, flipped=True)


def _logical(type_: str, op: Op) -> None:
    @means(type_, "X Y -> Out", differentiable=False)
    def _(x: Any, y: Any) -> Any:
        return op(cast(x, dtype=dtypes.bool_), cast(y, dtype=dtypes.bool_))


_logical("logical_and", logic.bitwise_and)
_logical("logical_or", logic.bitwise_or)
_logical("logical_xor", logic.bitwise_xor)
means("logical_not", "X -> Out", differentiable=False)(lambda x: ~cast(x, dtype=dtypes.bool_))


@means("clip", "X Min? Max? -> Out")
def _clip(x: Any, low: Any, high: Any, *, min: float | None = None, max: float | None = None) -> Any:
    low, high = (
        cast_like(tensor, x) if tensor is not None else None if number is None else scalar_like(x, value=number)
        for tensor, number in ((low, min), (high, max))
    )
    return elementary.clip(x, low, high)


@means("scale", "X ScaleTensor? -> Out")
def _scale(x: Any, factor: Any, *, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> Any:
    factor = scale if factor is None else cast_like(reshape(factor, shape=()), x)
    return x * factor + bias if bias_after_scale else (x + bias) * factor


@means("cast", "X -> Out")
def _cast(x: Any, *, out_dtype: Any) -> Any:
    return cast(x, dtype=dtype_of(out_dtype))


@means("sum", "X* -> Out")
def _sum(*xs: Any) -> Any:
    return sum(xs[1:], xs[0])


# Products


def _product(x: Any, y: Any, flip_x: bool, flip_y: bool) -> Any:
    """A vector is a row on the left and a column on the right."""
    left = subscript(x, index=(None,)) if x.ndim == 1 else swapped(x) if flip_x else x
    right = subscript(y, index=(EVERYTHING, None)) if y.ndim == 1 else swapped(y) if flip_y else y
    out = products.matmul(left, right, None)
    return reductions.drop_axes(out, (out.ndim - 2,) * (x.ndim == 1) + (out.ndim - 1,) * (y.ndim == 1))


means("bmm", "X Y -> Out")(lambda x, y: products.matmul(x, y, None))
means("matmul_v2", "X Y -> Out")(lambda x, y, *, trans_x=False, trans_y=False: _product(x, y, trans_x, trans_y))


@means("matmul", "X Y -> Out")
def _matmul(x: Any, y: Any, *, transpose_X: bool = False, transpose_Y: bool = False, alpha: float = 1.0) -> Any:
    out = _product(x, y, transpose_X, transpose_Y)
    return out if alpha == 1 else out * alpha


def _as_matrix(x: Any, leading: int) -> Any:
    return (
        x
        if (x.ndim, leading) == (2, 1)
        else reshape(x, shape=(types.product(x.shape[:leading]), types.product(x.shape[leading:])))
    )


@means("mul", "X Y -> Out")
def _mul(x: Any, y: Any, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Any:
    out = products.matmul(_as_matrix(x, x_num_col_dims), _as_matrix(y, y_num_col_dims), None)
    shape = x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:]
    return out if len(shape) == 2 else reshape(out, shape=shape)


# Along axes

means("mean", "X -> Out")(lambda x: reductions.mean(x, axes=tuple(range(x.ndim)), keepdim=False))


def _reduction(type_: str, op: Op) -> None:
    @means(type_, "X -> Out", saves="" if type_ in ("reduce_sum", "reduce_mean") else "Out")
    def _(x: Any, *, dim: Shape = (0,), keep_dim: bool = False, reduce_all: bool = False, out_dtype: Any = -1) -> Any:
        axes = _axes(x, dim, reduce_all)
        x = x if out_dtype == -1 else cast(x, dtype=dtype_of(out_dtype))
        kept = op(x, axes=axes) if op.reduction else op(x, axes=axes, keepdim=True)
        return kept if keep_dim else reductions.drop_axes(kept, axes)


for _op in (reductions.reduce_sum, reductions.reduce_prod, reductions.reduce_max, reductions.reduce_min):
    _reduction(_op.name, _op)
_reduction("reduce_mean", reductions.mean)


def _flat_position(type_: str, op: Op) -> None:
    @means(type_, "X -> Out", differentiable=False)
    def _(x: Any, *, keepdims: bool = False, dtype: Any = 3) -> Any:
        found = op(reshape(x, shape=(-1,)), axis=0, keepdim=False, dtype=index_dtype(dtype))
        return reshape(found, shape=(1,) * x.ndim) if keepdims else found


_flat_position("arg_max", summaries.argmax)
_flat_position("arg_min", summaries.argmin)


@means("cumsum", "X -> Out")
def _cumsum(x: Any, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False) -> Any:
    x, axis = (reshape(x, shape=(-1,)), 0) if flatten else (x, _axis(axis, x.ndim))
    if exclusive:  # shifted rather than subtracted afterwards, which would round
        front, back = along(axis, (None, -1, 1)), along(axis, (1, None, 1))
        x = shapes.unsubscript(subscript(x, index=back if reverse else front), x, index=front if reverse else back)
    return ordering.cumsum(x, axis=axis, reverse=reverse)


def _chosen(type_: str, x: Any, axis: int, find: Any, keepdim: bool = True) -> tuple[Any, Any]:
    """The elements at the places that `find` gives along the last axis, and those places."""
    axis, last = _axis(axis, x.ndim), x.ndim - 1
    places = find(x := _moved(x, axis, last))
    values = picked(type_, x, [*(basic.positions(places, axis=at, dtype=dtypes.int64) for at in range(last)), places])
    values, places = (
        _moved(each, last, axis) if keepdim else subscript(each, index=along(last, 0)) for each in (values, places)
    )
    return values, places


@means("top_k_v2", "X -> Out ~Indices", saves="Indices")
def _top_k_v2(x: Any, *, k: int = 1, axis: int = -1, largest: bool = True) -> Any:
    return _chosen("top_k_v2", x, axis, lambda rows: ordering.ranking(rows, count=k, descending=largest))


# Shapes


@means("split", "X -> Out*")
def _split(x: Any, *, sections: Shape = (), num: int = 0, axis: int = 0) -> Any:
    axis = _axis(axis, x.ndim)
    if not sections and (num < 1 or x.shape[axis] % num):
        raise errors.invalid_argument("split", f"num={num} must divide axis {axis} of shape {list(x.shape)}.")
    rest = x.shape[axis] - sum(sections) - 1
    sizes = tuple(rest if size == -1 else size for size in sections) or (x.shape[axis] // num,) * num
    return shapes.split(x, sizes=sizes, axis=axis)


@means("reshape2", "X -> Out", saves="XShape")
def _reshape2(x: Any, *, shape: Shape) -> Any:
    """A 0 keeps the input's extent, unless the input is empty and only a real 0 would fit."""
    kept = tuple(x.shape[axis] if extent == 0 and axis < x.ndim else extent for axis, extent in enumerate(shape))
    return reshape(x, shape=shape if 0 in x.shape and 0 not in kept and -1 not in shape else kept)


@means("squeeze2", "X -> Out", saves="XShape")
def _squeeze2(x: Any, *, axes: Shape = ()) -> Any:
    asked = [_axis(axis, x.ndim) for axis in axes] or range(x.ndim)
    return reductions.drop_axes(x, tuple(axis for axis in asked if x.shape[axis] == 1))


@means("unsqueeze2", "X -> Out", saves="XShape")
def _unsqueeze2(x: Any, *, axes: Shape) -> Any:
    for axis in axes:
        x = subscript(x, index=along(_axis(axis, x.ndim + 1), None))
    return x


@means("flatten_contiguous_range", "X -> Out", saves="XShape")
def _flatten_contiguous_range(x: Any, *, start_axis: int = 1, stop_axis: int = 1) -> Any:
    start, stop = _axis(start_axis, x.ndim), _axis(stop_axis, x.ndim) + 1
    return reshape(x, shape=(*x.shape[:start], types.product(x.shape[start:stop]), *x.shape[stop:]))


@means("expand_v2", "X -> Out")
def _expand_v2(x: Any, *, shape: Shape) -> Any:
    return filling.fill(x, shape=tuple(x.shape[at - len(shape)] if n == -1 else n for at, n in enumerate(shape)))


@means("tile", "X -> Out")
def _tile(x: Any, *, repeat_times: Shape) -> Any:
    rank = max(x.ndim, len(repeat_times))
    pairs = list(zip(((1,) * rank + repeat_times)[-rank:], ((1,) * rank + x.shape)[-rank:]))
    spaced = reshape(x, shape=tuple(n for _, extent in pairs for n in (1, extent)))
    return reshape(filling.fill(spaced, shape=sum(pairs, ())), shape=tuple(map(types.product, pairs)))


@means("shape", "Input -> Out", differentiable=False)
def _shape(like: Any) -> Any:
    extents = [_number(extent, dtypes.int32) for extent in like.shape]
    return shapes.stack(*extents, axis=0) if extents else filling.fill(_number(0, dtypes.int32), shape=(0,))


means("size", "Input -> Out", differentiable=False)(lambda like: _number(like._type.size, dtypes.int64))

# Indexing


def _vector(index: Any) -> Any:
    return subscript(index, index=(EVERYTHING, 0)) if index.shape[1:] == (1,) else index


@means("gather", "X Index -> Out")
def _gather(x: Any, index: Any, *, axis: int = 0) -> Any:
    axis = _axis(axis, x.ndim)
    found = picked("gather", _moved(x, axis, 0), [_vector(index)])
    return _moved(found, 0, axis) if index.ndim else found


means("gather_nd", "X Index -> Out")(lambda x, index: picked("gather_nd", x, shapes.unbind(index, axis=index.ndim - 1)))


@means("scatter", "X Ids Updates -> Out")
def _scatter(x: Any, ids: Any, rows: Any, *, overwrite: bool = True) -> Any:
    if overwrite:
        return placed("scatter", x, [_vector(ids)], rows)
    return placed("scatter", placed("scatter", x, [_vector(ids)], scalar_like(x, value=0)), [_vector(ids)], rows, "add")


# Sources


@means("fill_constant", "ValueTensor? -> Out", differentiable=False)
def _fill_constant(given: Any, *, shape: Shape = (), value: Any = 0.0, str_value: str = "", dtype: Any = 5) -> Any:
    if given is not None:
        return filling.fill(cast(reshape(given, shape=()), dtype=dtype_of(dtype)), shape=shape)
    return filling.fill(_number(exact_value(value, str_value), dtype_of(dtype)), shape=shape)


def exact_value(value: Any, text: str) -> Any:
    """The text, if there is any, is exact, where the value is a float32."""
    return value if not text else int(text) if text.lstrip("-").isdigit() else float(text)


@means("fill_any_like", "X -> Out", differentiable=False)
def _fill_any_like(like: Any, *, value: Any = 0.0, dtype: Any) -> Any:
    return shapes.expand_like(_number(value, dtype_of(dtype)), like)


def _key(key: Any, seed: int) -> Any:
    """A seed other than 0 gives the same numbers in every run."""
    return shapes.stack(_number(seed, dtypes.int64), _number(0, dtypes.int64), axis=0) if seed else key


@means("uniform_random", "Key? -> Out", differentiable=False)
def _uniform_random(
    key: Any, *, shape: Shape, dtype: Any = 5, min: float = -1.0, max: float = 1.0, seed: int = 0
) -> Any:
    return random.uniform(_key(key, seed), shape=shape, dtype=dtype_of(dtype)) * (max - min) + min


@means("gaussian_random", "Key? -> Out", differentiable=False)
def _gaussian(key: Any, *, shape: Shape, dtype: Any = 5, mean: float = 0.0, std: float = 1.0, seed: int = 0) -> Any:
    return random.normal(_key(key, seed), shape=shape, dtype=dtype_of(dtype)) * std + mean


@means("one_hot_v2", "X -> Out", differentiable=False)
def _one_hot_v2(ids: Any, *, depth: int, dtype: Any = 5, allow_out_of_range: bool = False) -> Any:
    if not allow_out_of_range:
        return cast(losses.one_hot(ids, classes=depth), dtype=dtype_of(dtype))
    classes = graph.emit(basic.iota, shape=(depth,), steps=(1,), dtype=ids.dtype)
    return cast(logic.equal(subscript(ids, index=along(ids.ndim, None)), classes), dtype=dtype_of(dtype))


@means("range", "Start End Step -> Out", differentiable=False)
def _range(start: Any, end: Any, step: Any) -> Any:
    return ordering.progression(*[reshape(bound, shape=()) for bound in (start, end, step)])


# Layers


CHANNELS_LAST = ("NHWC", "NDHWC", "NWC", "NLC")


def _first(x: Any, layout: str) -> Any:
    """With its channels first."""
    return _moved(x, x.ndim - 1, 1) if layout in CHANNELS_LAST else x


def _back(x: Any, layout: str) -> Any:
    return _moved(x, 1, x.ndim - 1) if layout in CHANNELS_LAST else x


@means("conv2d", "Input Filter Bias? -> Output")
def _conv2d(
    x: Any, w: Any, bias: Any, *, strides: Shape = (1, 1), paddings: Shape = (0, 0), dilations: Shape = (1, 1),
    padding_algorithm: str = "EXPLICIT", groups: int = 1, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    x, pads = _first(x, data_format), read_pads(paddings, padding_algorithm, x.ndim - 2)
    out = convolution.conv(x, w, bias, strides=strides, pads=pads, dilations=dilations, groups=groups)
    return _back(out, data_format)


@means("pool2d", "X -> Out", saves="Out")
def _pool2d(
    x: Any, *, pooling_type: str, ksize: Shape, strides: Shape = (1, 1), paddings: Shape = (0, 0),
    padding_algorithm: str = "EXPLICIT", ceil_mode: bool = False, exclusive: bool = True, adaptive: bool = False,
    global_pooling: bool = False, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    if pooling_type not in ("max", "avg"):
        raise errors.invalid_argument(f"pool{x.ndim - 2}d", f"pooling_type must be max or avg, not {pooling_type!r}.")
    window: pooling.Window = pooling.Sliding(
        ksize, strides, read_pads(paddings, padding_algorithm, x.ndim - 2), ceil_mode, exclusive
    )
    if adaptive or global_pooling:
        window = pooling.Adaptive((1,) * (x.ndim - 2) if global_pooling else ksize)
    x = _first(x, data_format)
    out = pooling.max_pool(x, window=window)[0] if pooling_type == "max" else pooling.avg_pool(x, window=window)
    return _back(out, data_format)


@means(
    "batch_norm", "X Scale? Bias? Mean Variance -> Y ~MeanOut ~VarianceOut ~SavedMean ~SavedVariance ~ReserveSpace",
    saves="MeanOut VarianceOut SavedMean SavedVariance ReserveSpace",
)  # fmt: skip
def _batch_norm(
    x: Any, weight: Any, bias: Any, old_mean: Any, old_variance: Any, *, is_test: bool = False, momentum: float = 0.9,
    epsilon: float = 1e-5, data_layout: str = "NCHW", use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Any:  # fmt: skip
    """SavedVariance holds the reciprocal of the deviation, as in Paddle."""
    axis = x.ndim - 1 if data_layout == "NHWC" else 1
    running = statistics = basic.stop_gradient(old_mean), basic.stop_gradient(old_variance)
    if (is_test and not trainable_statistics) or use_global_stats:
        out = normalization.frozen_batch_norm(x, *running, weight, bias, axis=axis, epsilon=epsilon)
    else:
        out, *moments = normalization.batch_norm(x, weight, bias, axis=axis, epsilon=epsilon)
        statistics = tuple(cast_like(shapes.reshape_like(new, old_mean), old_mean) for new in moments)
        running = tuple(old * momentum + new * (1 - momentum) for old, new in zip(running, statistics))
    saved = statistics[0], 1 / transcendental.sqrt(statistics[1] + epsilon)
    return out, *map(basic.stop_gradient, (*running, *saved)), subscript(old_mean, index=((0, 0, 1),))


@means("layer_norm", "X Scale? Bias? -> Y ~Mean ~Variance", saves="Mean Variance")
def _layer_norm(x: Any, weight: Any, bias: Any, *, epsilon: float = 1e-5, begin_norm_axis: int = 1) -> Any:
    axes = tuple(range(_axis(begin_norm_axis, x.ndim), x.ndim))
    out, mean, _ = normalization.layer_norm(x, weight, bias, shape=x.shape[axes[0] :], epsilon=epsilon)
    variance = summaries.variance(normalization.widened(x), axes=axes, keepdim=False, correction=0)
    return out, reductions.drop_axes(mean, axes), variance


def _chance(x: Any, p: Any, dropout_prob: float) -> Any:
    return _number(dropout_prob, dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32) if p is None else p


@means("dropout", "X Key? Prob? -> Out ~Mask")
def _dropout(
    x: Any, key: Any, p: Any, *, dropout_prob: float = 0.5, is_test: bool = False, seed: int = 0,
    dropout_implementation: str = "downgrade_in_infer",
) -> Any:  # fmt: skip
    upscale, p = dropout_implementation == "upscale_in_train", _chance(x, p, dropout_prob)
    if is_test:
        return x if upscale else x * cast_like(1 - p, x), shapes.expand_like(_number(1, dtypes.uint8), x)
    out, mask = dropout.dropout(x, _key(key, seed), p, axes=tuple(range(x.ndim)), upscale=upscale)
    return out, cast(mask, dtype=dtypes.uint8)


@_dropout.derivative
def _(dy: Any, *, Mask: Any, p: Any, dropout_prob: float, is_test: bool, dropout_implementation: str) -> Any:
    """It goes by the mask, since the key may be one that only the forward op is given."""
    upscale, p = dropout_implementation == "upscale_in_train", _chance(dy, p, dropout_prob)
    if is_test:
        return dy if upscale else dy * cast_like(1 - p, dy)
    assert dropout.dropout.rule is not None
    return dropout.dropout.rule(dy, mask=cast(Mask, dtype=dtypes.bool_), p=p, upscale=upscale)


@means("huber_loss", "X Y -> Out ~Residual", saves="Residual")
def _huber_loss(x: Any, y: Any, *, delta: float) -> Any:
    return losses.huber_loss(x, y, delta=delta, scale=1.0, reduction="none"), y - x


@means("softmax_with_cross_entropy", "Logits Label -> ~Softmax Loss", saves="Softmax")
def _softmax_with_cross_entropy(
    x: Any, label: Any, *, soft_label: bool = False, use_softmax: bool = True, ignore_index: int = -100, axis: int = -1
) -> Any:
    axis = _axis(axis, x.ndim)
    attrs = {"axis": axis, "ignore_index": ignore_index, "smoothing": 0.0, "reduction": "none"}
    if soft_label:
        label = basic.stop_gradient(label)
        loss = losses.soft_cross_entropy(x, label, None, axis=axis, from_logits=use_softmax, reduction="none")
    else:
        loss = (
            losses.cross_entropy(x, label, **attrs)[0]
            if use_softmax
            else losses.nll_loss(x, label, take_log=True, **attrs)
        )
    return activations.softmax(x, axis=axis) if use_softmax else x, loss
