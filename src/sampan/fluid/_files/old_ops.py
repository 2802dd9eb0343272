"""What Paddle 1.x's files mean by the ops that later releases dropped or changed.

Most bodies are the layers that 1.x made the ops for.
"""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.ops import random
from sampan._engine.ops.anchors import Floats
from sampan._op_names.legacy import _gaussian, _key, _uniform_random
from sampan._op_names.stored.shapes import _crop_tensor
from sampan.fluid import layers
from sampan.fluid._files.table import old
from sampan.fluid._sequences.table import on_numpy
from sampan.fluid.layers._boxes import dense_priors
from sampan.fluid.layers._dynamic_rnn import unsorted
from sampan.fluid.layers._labelling import padded_row_conv
from sampan.fluid.layers._norms import by_totals
from sampan.fluid.layers._random import passed_at
from sampan.fluid.layers._recurrent import gru_step, lstm_step
from sampan.nn import functional

_GATES = dict(enumerate(("identity", "sigmoid", "tanh", "relu")))


# Ops that later releases have too, with another meaning

old("softmax")(lambda x, *, axis=-1: layers.softmax(x, axis=axis))
old("round", differentiable=False)(lambda x: layers.round(x))
old("mish")(lambda x, *, threshold=20.0: layers.mish(x, threshold if threshold > 0 else None))
old("elementwise_mod", "X Y -> Out", False)(lambda x, y, *, axis=-1: layers.elementwise_mod(x, y, axis))
old("elementwise_floordiv", "X Y -> Out", False)(lambda x, y, *, axis=-1: layers.elementwise_floordiv(x, y, axis))
old("cross_entropy2", "X Label -> Y")(
    lambda x, label, *, ignore_index=-100: layers.cross_entropy(x, label, False, ignore_index)
)


@old("matmul", "X Y -> Out")
def _(x: Any, y: Any, *, transpose_X: bool = False, transpose_Y: bool = False, alpha: float = 1.0) -> Any:
    return layers.matmul(x, y, transpose_X, transpose_Y, alpha)


# Layers

old("bilinear_tensor_product", "X Y Weight Bias? -> Out")(lambda x, y, w, bias: functional.bilinear(x, y, w, bias))
old("clip_by_norm")(lambda x, *, max_norm: layers.clip_by_norm(x, max_norm))
old("cos_sim", "X Y -> Out")(lambda x, y: layers.cos_sim(x, y))
old("cvm", "X CVM -> Y")(lambda x, cvm, *, use_cvm=True: layers.continuous_value_model(x, cvm, use_cvm))
old("fsp", "X Y -> Out")(lambda x, y: layers.fsp_matrix(x, y))
old("row_conv", "X Filter -> Out")(lambda x, weight: padded_row_conv(x, weight))
old("add_position_encoding")(lambda x, *, alpha=1.0, beta=1.0: layers.add_position_encoding(x, alpha, beta))
old("lstm_unit", "X C_prev -> H C")(lambda x, cell, *, forget_bias=0.0: lstm_step(x, cell, forget_bias))


@old("gru_unit", "Input HiddenPrev Weight Bias? -> Hidden ResetHiddenPrev Gate")
def _(
    x: Any, hidden: Any, weight: Any, bias: Any, *, gate_activation: int = 1, activation: int = 2,
    origin_mode: bool = False,
) -> Any:  # fmt: skip
    names = [_GATES.get(code, str(code)) for code in (gate_activation, activation)]
    return gru_step(x, hidden, weight, bias, names[0], names[1], origin_mode)


@old("data_norm", "X BatchSize BatchSum BatchSquareSum scale_w? bias? -> Y")
def _(x: Any, count: Any, total: Any, squares: Any, scale: Any, bias: Any, *, slot_dim: int = -1) -> Any:
    if slot_dim > 0:
        raise errors.unimplemented("data_norm", "slot_dim is not supported.")
    out = by_totals(x, count, total, squares)
    return out if scale is None else out * scale + bias


# Shapes

old("space_to_depth")(lambda x, *, blocksize=2: layers.space_to_depth(x, blocksize))
old("diag", "Diagonal -> Out", False)(lambda x: layers.diag(x))
old("diag_embed", "Input -> Out")(lambda x, *, offset=0, dim1=-2, dim2=-1: layers.diag_embed(x, offset, dim1, dim2))
old("multiplex", "Ids X* -> Out")(lambda ids, *xs: layers.multiplex(xs, ids))
old("crop", "X Y -> Out")(lambda x, like, *, offsets=(): _crop_tensor(x, shape=tuple(like.shape), offsets=offsets))


@old("pad_constant_like", "X Y -> Out")
def _(like: Any, x: Any, *, pad_value: float = 0.0) -> Any:
    widths = [width for whole, part in zip(like.shape, x.shape, strict=True) for width in (0, whole - part)]
    return layers.pad(x, widths, pad_value)


@old("shard_index", differentiable=False)
def _(x: Any, *, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Any:
    return layers.shard_index(x, index_num, nshards, shard_id, ignore_value)


# Random numbers


def _batched(like: Any, shape: Shape, source: int, target: int) -> Shape:
    return (*shape[:target], like.shape[source], *shape[target + 1 :])


@old("uniform_random_batch_size_like", "Input Key? -> Out", False)
def _(
    like: Any, key: Any, *, shape: Shape, input_dim_idx: int = 0, output_dim_idx: int = 0, dtype: int = 5,
    min: float = -1.0, max: float = 1.0, seed: int = 0,
) -> Any:  # fmt: skip
    shape = _batched(like, shape, input_dim_idx, output_dim_idx)
    return _uniform_random(key, shape=shape, dtype=dtype, min=min, max=max, seed=seed)


@old("gaussian_random_batch_size_like", "Input Key? -> Out", False)
def _(
    like: Any, key: Any, *, shape: Shape, input_dim_idx: int = 0, output_dim_idx: int = 0, dtype: int = 5,
    mean: float = 0.0, std: float = 1.0, seed: int = 0,
) -> Any:  # fmt: skip
    shape = _batched(like, shape, input_dim_idx, output_dim_idx)
    return _gaussian(key, shape=shape, dtype=dtype, mean=mean, std=std, seed=seed)


@old("sampling_id", "X Key? -> Out", False)
def _(x: Any, key: Any, *, min: float = 0.0, max: float = 1.0, seed: int = 0) -> Any:
    return passed_at(x, random.uniform(_key(key, seed), shape=(x.shape[0], 1), dtype=x.dtype) * (max - min) + min)


# Boxes, where it does not matter whose they are

old("iou_similarity", "X Y -> Out", False)(
    lambda x, y, *, box_normalized=True: layers.iou_similarity(x, y, box_normalized)
)
old("polygon_box_transform", "Input -> Output", False)(lambda x: layers.polygon_box_transform(x))


@old("box_decoder_and_assign", "PriorBox PriorBoxVar TargetBox BoxScore -> DecodeBox OutputAssignBox", False)
def _(priors: Any, spreads: Any, moves: Any, scores: Any, *, box_clip: float = 4.135) -> Any:
    return layers.box_decoder_and_assign(priors, spreads, moves, scores, box_clip)


@on_numpy(lambda like, _, *, count, **__: TensorType((*like.shape[2:], count, 4), like.dtype))
def _dense_priors(like: Array, image: Array, *, count: int, options: Any) -> Array:
    return dense_priors(like.shape[2:], image.shape[2:], *options).astype(like.dtype)


@old("density_prior_box", "Input Image -> Boxes Variances", False)
def _(
    x: Any, image: Any, *, densities: Shape, fixed_sizes: Floats, fixed_ratios: Floats, variances: Floats,
    clip: bool = True, step_w: float = 0.0, step_h: float = 0.0, offset: float = 0.5, flatten_to_2d: bool = False,
) -> Any:  # fmt: skip
    options = densities, fixed_sizes, fixed_ratios, clip, (step_w, step_h), offset
    boxes = _dense_priors(x, image, count=sum(n * n for n in densities) * len(fixed_ratios), options=options)
    boxes = boxes.reshape([-1, 4]) if flatten_to_2d else boxes
    return boxes, tensor.stack([tensor.full([], each, x.dtype) for each in variances]).expand_as(boxes)


# Losses and scores

old("bpr_loss", "X Label -> Y")(lambda x, label: layers.bpr_loss(x, label))
old("kldiv_loss", "X Target -> Loss")(lambda x, y, *, reduction="mean": layers.kldiv_loss(x, y, reduction))
old("log_loss", "Predicted Labels -> Loss")(lambda x, label, *, epsilon=1e-4: layers.log_loss(x, label, epsilon))
old("rank_loss", "Label Left Right -> Out")(lambda label, left, right: layers.rank_loss(label, left, right))
old("margin_rank_loss", "Label X1 X2 -> Out")(
    lambda label, left, right, *, margin=0.0: layers.margin_rank_loss(label, left, right, margin)
)
old("mean_iou", "Predictions Labels -> OutMeanIou OutWrong OutCorrect", False)(
    lambda x, label, *, num_classes: layers.mean_iou(x, label, num_classes)
)
old("sigmoid_focal_loss", "X Label FgNum -> Out")(
    lambda x, label, count, *, gamma=2.0, alpha=0.25: layers.sigmoid_focal_loss(x, label, count, gamma, alpha)
)
old("smooth_l1_loss", "X Y InsideWeight? OutsideWeight? -> Out")(
    lambda x, y, inside, outside, *, sigma=1.0: layers.smooth_l1(x, y, inside, outside, sigma)
)


@old("teacher_student_sigmoid_loss", "X Label -> Y")
def _(x: Any, label: Any, *, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0) -> Any:
    return layers.teacher_student_sigmoid_loss(x, label, soft_max_up_bound, soft_max_lower_bound)


# What the loader adds to a file's own ops


@old("counts", "X Offsets? -> Out", False)
def _(rows: Any, offsets: Any) -> Any:
    """The length of each sequence. Without offsets, the rows are one."""
    return tensor.full([1], rows.shape[0], "int32") if offsets is None else (offsets[1:] - offsets[:-1]).astype("int32")


@old("offsets", differentiable=False)
def _(counts: Any) -> Any:
    return functional.pad(counts.astype(dtypes.int64).cumsum(0), [1, 0])


old("unsorted", "X Length -> Out")(unsorted)
