"""The rows that go both ways: an engine op, and the legacy type that describes it.

Where an op takes more than its legacy type does, the row adds a slot or keeps an attribute of the op's own. What else
a type can mean is in `legacy.py`.
"""

from __future__ import annotations

from typing import Any

from sampan._engine.core.op import Function, Op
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
    updates,
)  # fmt: skip
from sampan._engine.ops.rows import embedding
from sampan._engine.ops.shapes import EVERYTHING, Index
from sampan._engine.ops.windows import Pads
from sampan._op_names.rows import CODES, GRAD, Operands, dtype_of, index_dtype, twin

FAR = (1 << 31) - 1  # the end of a slice that has none

# Elementwise

for _type, _op in {
    "elementwise_add": arithmetic.add, "elementwise_sub": arithmetic.subtract, "elementwise_mul": arithmetic.multiply,
    "elementwise_pow": arithmetic.power, "elementwise_max": arithmetic.maximum,
    "elementwise_min": arithmetic.minimum, "elementwise_mod": arithmetic.remainder,
    "elementwise_floordiv": arithmetic.floor_divide, "equal": logic.equal, "not_equal": logic.not_equal,
    "less_than": logic.less_than, "less_equal": logic.less_equal,
}.items():  # fmt: skip
    twin(_type, _op, "X Y -> Out", lambda: {"axis": -1}, lambda _, *, axis=-1: {} if axis == -1 else None)
twin(
    "elementwise_div", arithmetic.divide, "X Y -> Out", lambda: {"axis": -1},
    lambda x, *, axis=-1: {} if axis == -1 and not x.are_integers("X") else None, saves="Out",
)  # fmt: skip

twin("assign", basic.copy, "X -> Out")
twin("silu", activations.silu, "X -> Out", saves="Out")
twin("where", basic.select, "Condition X Y -> Out")
twin("where_index", ordering.nonzero, "Condition -> Out")
twin(
    "pow", arithmetic.pow_, "X -> Out", lambda *, exponent: {"factor": exponent},
    lambda _, *, factor=1.0: {"exponent": factor},
)  # fmt: skip
twin("gelu", activations.gelu, "X -> Out", dict, lambda _, *, approximate=False: {"approximate": approximate})
twin(
    "leaky_relu", activations.leaky_relu, "X -> Out", lambda *, slope: {"alpha": slope},
    lambda _, *, alpha=0.02: {"slope": alpha},
)  # fmt: skip
twin(
    "clip",
    elementary.clip,
    "X Min? Max? -> Out",
    dict,
    lambda _, *, min=None, max=None: {} if min is max is None else None,
)
twin("scale", elementary.scale, "X ScaleTensor BiasTensor -> Out", dict, lambda x: {} if "BiasTensor" in x else None)
twin(
    "cast", basic.cast, "X -> Out", lambda *, dtype: {"out_dtype": CODES[dtype]},
    lambda _, *, out_dtype=None: None if out_dtype is None else {"dtype": dtype_of(out_dtype)},
)  # fmt: skip

# Along axes

for _op in (activations.softmax, activations.log_softmax):
    twin(_op.name, _op, "X -> Out", dict, lambda x, *, axis=-1: {"axis": x.axis(axis)})
twin(
    "cumsum", ordering.cumsum, "X -> Out",
    lambda *, axis, reverse: {"axis": axis, "flatten": False, "exclusive": False, "reverse": reverse},
    lambda x, *, axis=-1, flatten=False, exclusive=False, reverse=False:
        None if flatten or exclusive else {"axis": x.axis(axis), "reverse": reverse},
    saves="X",
)  # fmt: skip


def _reduction(type_: str, op: Op, *, keeps: bool = False, shares: bool = False) -> None:
    """A primitive always `keeps` its axes. Among the ties for an extreme, an op that `shares` splits the gradient."""

    def write(*, axes: tuple[int, ...], keepdim: bool = True) -> dict[str, Any] | None:
        attrs = {"dim": list(axes), "keep_dim": keepdim, "reduce_all": False}
        return attrs | ({"share_ties": True} if shares else {}) if axes else None  # to Paddle, no axes means all

    def read(
        x: Operands, *, dim: Any = (0,), keep_dim: bool = False, reduce_all: bool = False, out_dtype: Any = -1,
        share_ties: bool = False,
    ) -> dict[str, Any] | None:  # fmt: skip
        if reduce_all or not dim or out_dtype != -1 or share_ties != shares or (keeps and not keep_dim):
            return None
        if x.rank("X") == 0:  # Paddle lets a 0-D tensor name an axis, which the other row passes over
            return None
        return {"axes": tuple(sorted(map(x.axis, dim)))} | ({} if keeps else {"keepdim": keep_dim})

    twin(type_, op, "X -> Out", write, read, saves="X" if type_ in ("reduce_sum", "reduce_mean") else "X Out")


for _op in (reductions.reduce_sum, reductions.reduce_prod, reductions.reduce_max, reductions.reduce_min):
    _reduction(_op.name, _op, keeps=True)
for _op in (reductions.sum_, reductions.mean, summaries.prod, summaries.max_, summaries.min_):
    _reduction(f"reduce_{_op.name}", _op, shares=_op.name in ("max", "min"))
for _type, _op in {"arg_max": summaries.argmax, "arg_min": summaries.argmin}.items():
    twin(
        _type, _op, "X -> Out",
        lambda *, axis, keepdim, dtype: {"axis": axis, "keepdims": keepdim, "flatten": False, "dtype": CODES[dtype]},
        lambda x, *, axis=0, keepdims=False, flatten=False, dtype=3:
            None if flatten else {"axis": x.axis(axis), "keepdim": keepdims, "dtype": index_dtype(dtype)},
    )  # fmt: skip

# Shapes

twin("concat", shapes.concat, "X* -> Out", dict, lambda x, *, axis=0: {"axis": x.axis(axis)})
twin(
    "stack", shapes.stack, "X* -> Y", dict,
    lambda x, *, axis=0: {"axis": x.axis(axis) + (axis < 0) if "X" in x else x.axis(axis, "Y" + GRAD)}, saves="X",
)  # fmt: skip
twin(
    "split", filling.split_copies, "X -> Out*",
    lambda *, sizes, axis: {"sections": list(sizes), "num": 0, "axis": axis},
    lambda x, *, sections=(), axis=0:
        {"sizes": sections, "axis": x.axis(axis)} if sections and -1 not in sections else None,
)  # fmt: skip
twin(
    "reshape2", shapes.reshape, "X -> Out", lambda *, shape: None if 0 in shape else {"shape": list(shape)},
    lambda _, *, shape=(): None if 0 in shape else {"shape": shape}, saves="XShape",
)  # fmt: skip
twin(
    "transpose2", shapes.transpose, "X -> Out", lambda *, perm: {"axis": list(perm)},
    lambda _, *, axis=(): {"perm": tuple(at + len(axis) * (at < 0) for at in axis)}, saves="XShape",
)  # fmt: skip
twin(
    "expand_v2", filling.fill, "X -> Out", lambda *, shape: {"shape": list(shape)},
    lambda _, *, shape=(): None if -1 in shape else {"shape": shape},
)  # fmt: skip


def _write_slice(*, index: Index) -> dict[str, Any] | None:
    spans = {}
    for axis, entry in enumerate(index):
        if isinstance(entry, int):
            spans[axis] = entry, entry + 1 or FAR
        elif entry is None or entry[2] not in (None, 1):
            return None
        elif entry != EVERYTHING:
            spans[axis] = entry[0] or 0, FAR if entry[1] is None else entry[1]
    starts, ends = ([span[side] for span in spans.values()] for side in (0, 1))
    dropped = [axis for axis, entry in enumerate(index) if isinstance(entry, int)]
    return {
        "axes": list(spans),
        "starts": starts,
        "ends": ends,
        "decrease_axis": dropped,
        "infer_flags": [1] * len(spans),
    }


def _read_slice(x: Operands, *, axes: Any = (), starts: Any = (), ends: Any = (), decrease_axis: Any = ()) -> Any:
    entries = {
        x.axis(axis, "Input"): start if axis in decrease_axis else (start, None if end == FAR else end, 1)
        for axis, start, end in zip(axes, starts, ends, strict=True)
    }
    return {"index": tuple(entries.get(axis, EVERYTHING) for axis in range(max(entries, default=-1) + 1))}


twin("slice", shapes.subscript, "Input -> Out", _write_slice, _read_slice)

# Sources


def _filled(*, value: Any, dtype: Any = None, shape: Any = ()) -> dict[str, Any]:
    return {"shape": list(shape), "value": value} | ({} if dtype is None else {"dtype": CODES[dtype]})


twin(
    "fill_constant",
    basic.scalar_like,
    "Like -> Out",
    _filled,
    lambda x, *, value=0.0: {"value": value} if "Like" in x else None,
)
twin(
    "fill_constant", basic.constant, "-> Out", _filled,
    lambda x, *, shape=(), value=0.0, str_value="", dtype=5:
        None if x or shape or str_value else {"value": value, "dtype": dtype_of(dtype)},
)  # fmt: skip
twin(
    "fill_any_like", shapes.full_like, "X -> Out", lambda *, value: {"value": value, "dtype": -1},
    lambda _, *, value=0.0, dtype=-1: {"value": value} if dtype == -1 else None,
)  # fmt: skip
twin(
    "uniform_random", random.uniform, "Key -> Out",
    lambda *, shape, dtype: {"shape": list(shape), "dtype": CODES[dtype], "min": 0.0, "max": 1.0, "seed": 0},
    lambda _, *, shape=(), dtype=5, min=-1.0, max=1.0, seed=0:
        {"shape": shape, "dtype": dtype_of(dtype)} if (min, max, seed) == (0, 1, 0) else None,
)  # fmt: skip
twin(
    "gaussian_random", random.normal, "Key -> Out",
    lambda *, shape, dtype: {"shape": list(shape), "dtype": CODES[dtype], "mean": 0.0, "std": 1.0, "seed": 0},
    lambda _, *, shape=(), dtype=5, mean=0.0, std=1.0, seed=0:
        {"shape": shape, "dtype": dtype_of(dtype)} if (mean, std, seed) == (0, 1, 0) else None,
)  # fmt: skip
twin(
    "one_hot_v2", losses.one_hot, "X -> Out",
    lambda *, classes: {"depth": classes, "dtype": 5, "allow_out_of_range": False},
    lambda _, *, depth=-1, dtype=5, allow_out_of_range=False:
        {"classes": depth} if dtype_of(dtype) is dtype_of(5) and not allow_out_of_range else None,
)  # fmt: skip

# Layers

twin(
    "matmul_v2", products.matmul, "X Y Bias? -> Out", lambda: {"trans_x": False, "trans_y": False},
    lambda x, *, trans_x=False, trans_y=False: None if trans_x or trans_y or 1 in (x.rank("X"), x.rank("Y")) else {},
)  # fmt: skip
twin(
    "lookup_table_v2", embedding, "W Ids -> Out",
    lambda *, padding: {"padding_idx": -1 if padding is None else padding},
    lambda _, *, padding_idx=-1: {"padding": None if padding_idx == -1 else padding_idx},
)  # fmt: skip


def _write_pads(pads: Pads) -> dict[str, Any]:
    if isinstance(pads, str):
        return {"paddings": [0, 0], "padding_algorithm": "SAME"}
    even = all(before == after for before, after in pads)
    return {"paddings": [n for pair in pads for n in pair[: 2 - even]], "padding_algorithm": "EXPLICIT"}


def read_pads(paddings: tuple[int, ...], algorithm: str, rank: int = 2) -> Pads:
    if algorithm != "EXPLICIT":
        return "same" if algorithm == "SAME" else ((0, 0),) * rank
    return tuple(zip(paddings, paddings) if len(paddings) == rank else zip(paddings[::2], paddings[1::2]))


def _write_conv(*, strides: Any, pads: Pads, dilations: Any, groups: int) -> dict[str, Any] | None:
    attrs = {"strides": list(strides), "dilations": list(dilations), "groups": groups, "data_format": "NCHW"}
    return attrs | _write_pads(pads) if len(strides) == 2 else None


def _read_conv(
    _: Operands, *, strides: Any = (1, 1), paddings: Any = (0, 0), padding_algorithm: str = "EXPLICIT",
    dilations: Any = (1, 1), groups: int = 1, data_format: str = "NCHW",
) -> dict[str, Any] | None:  # fmt: skip
    attrs = {
        "strides": strides,
        "pads": read_pads(paddings, padding_algorithm),
        "dilations": dilations,
        "groups": groups,
    }
    return None if data_format == "NHWC" else attrs


twin("conv2d", convolution.conv, "Input Filter Bias? -> Output", _write_conv, _read_conv)


def _pooling(kind: str, op: Op, signature: str) -> None:
    def write(*, window: pooling.Window) -> dict[str, Any] | None:
        if not isinstance(window, pooling.Sliding | pooling.Adaptive) or len(window.sizes) != 2 or None in window.sizes:
            return None
        attrs: dict[str, Any] = {"pooling_type": kind, "ksize": list(window.sizes), "global_pooling": False}
        attrs["with_mask"] = kind == "max"
        if isinstance(window, pooling.Adaptive):
            return attrs | {"adaptive": True}
        attrs |= {"strides": list(window.strides), "ceil_mode": window.ceil_mode, "exclusive": window.exclusive}
        return attrs | {"adaptive": False} | _write_pads(window.pads)

    def read(
        _: Operands, *, pooling_type: str = "", ksize: Any = (), strides: Any = (1, 1), paddings: Any = (0, 0),
        padding_algorithm: str = "EXPLICIT", ceil_mode: bool = False, exclusive: bool = True, adaptive: bool = False,
        global_pooling: bool = False, data_format: str = "NCHW", with_mask: bool = False,
    ) -> dict[str, Any] | None:  # fmt: skip
        if pooling_type != kind or data_format == "NHWC" or global_pooling or with_mask != (kind == "max"):
            return None
        sliding = pooling.Sliding(ksize, strides, read_pads(paddings, padding_algorithm), ceil_mode, exclusive)
        return {"window": pooling.Adaptive(ksize) if adaptive else sliding}

    twin("pool2d", op, signature, write, read, saves="X Out")


_pooling("max", pooling.max_pool, "X -> Out ~Mask")
_pooling("avg", pooling.avg_pool, "X -> Out")


def _write_norm(is_test: bool) -> Function:
    return lambda *, axis, epsilon: {
        "is_test": is_test, "epsilon": epsilon, "data_layout": "NCHW" if axis == 1 else "NHWC", "axis": axis
    }  # fmt: skip


twin(
    "batch_norm", normalization.batch_norm, "X Scale? Bias? -> Y ~SavedMean ~SavedVariance", _write_norm(False),
    lambda x, *, axis=None, epsilon=1e-5: None if axis is None or "Mean" in x else {"axis": axis, "epsilon": epsilon},
)  # fmt: skip
twin(
    "batch_norm", normalization.frozen_batch_norm, "X Mean Variance Scale? Bias? -> Y", _write_norm(True),
    lambda _, *, axis=None, epsilon=1e-5, is_test=False, momentum=None:
        {"axis": axis, "epsilon": epsilon} if axis is not None and is_test and momentum is None else None,
)  # fmt: skip
twin(
    "layer_norm", normalization.layer_norm, "X Scale? Bias? -> Y ~Mean ~Rstd",
    lambda *, shape, epsilon: {"epsilon": epsilon, "begin_norm_axis": -len(shape), "shape": list(shape)},
    lambda _, *, shape=None, epsilon=1e-5: None if shape is None else {"shape": shape, "epsilon": epsilon},
)  # fmt: skip
twin(
    "dropout", dropout.dropout, "X Key Prob -> Out ~Mask",
    lambda *, axes, upscale: {
        "is_test": False, "dropout_implementation": "upscale_in_train" if upscale else "downgrade_in_infer",
        "axes": list(axes),
    },
    lambda _, *, axes=None, is_test=False, dropout_implementation="":
        None if axes is None or is_test else {"axes": axes, "upscale": dropout_implementation == "upscale_in_train"},
)  # fmt: skip
twin(
    "huber_loss", losses.huber_loss, "X Y -> Out", dict,
    lambda _, *, delta=1.0, scale=1.0, reduction=None:
        reduction and {"delta": delta, "scale": scale, "reduction": reduction},
)  # fmt: skip

# Optimizers

_STEP, _STEPPED = "Param Grad LearningRate MasterParam? Penalty?", "ParamOut MasterParamOut"
twin("sgd", updates.sgd, f"{_STEP} -> {_STEPPED}", dict, lambda _, *, norm=2: {"norm": norm})
twin(
    "momentum", updates.momentum, f"{_STEP} Velocity -> {_STEPPED} VelocityOut",
    lambda *, norm, mu, nesterov, rescale: {"norm": norm, "mu": mu, "use_nesterov": nesterov, "rescale_grad": rescale},
    lambda _, *, norm=2, mu=0.9, use_nesterov=False, rescale_grad=1.0, regularization_method="":
        None if regularization_method else {"norm": norm, "mu": mu, "nesterov": use_nesterov, "rescale": rescale_grad},
)  # fmt: skip
twin(
    "adam", updates.adam,
    f"{_STEP} Moment1 Moment2 Moment2Max? Beta1Pow Beta2Pow Decay? "
    f"-> {_STEPPED} Moment1Out Moment2Out Moment2MaxOut Beta1PowOut Beta2PowOut",
    lambda **attrs: attrs | {"lazy_mode": False},  # it concerns sparse gradients only
    lambda _, *, norm=2, beta1=0.9, beta2=0.999, epsilon=1e-8:
        {"norm": norm, "beta1": beta1, "beta2": beta2, "epsilon": epsilon},
)  # fmt: skip
