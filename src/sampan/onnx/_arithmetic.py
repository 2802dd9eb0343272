"""Elementwise ops, activations, reductions and products in ONNX."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._op_names.pir.rows import Unsupported
from sampan.onnx._graph import CONVERSIONS, Graph, Name, converts, element_type

_TWINS = (
    "abs:Abs acos:Acos acosh:Acosh add:Add add_n:Sum asin:Asin asinh:Asinh atan:Atan atanh:Atanh bmm:MatMul ceil:Ceil "
    "cos:Cos cosh:Cosh det:Det divide:Div elementwise_pow:Pow erf:Erf exp:Exp floor:Floor isinf:IsInf isnan:IsNaN "
    "log:Log maximum:Max minimum:Min multiply:Mul mv:MatMul reciprocal:Reciprocal relu:Relu sigmoid:Sigmoid sign:Sign "
    "sin:Sin sinh:Sinh softsign:Softsign sqrt:Sqrt subtract:Sub tan:Tan tanh:Tanh equal:Equal less_than:Less "
    "greater_than:Greater round:Round"
)


def _twin(type_: str) -> Any:
    return lambda g, *operands: getattr(g, type_)(*(operands[0] if type_ == "Sum" else operands))


CONVERSIONS.update((pair.split(":")[0], _twin(pair.split(":")[1])) for pair in _TWINS.split())
CONVERSIONS.update(
    square=lambda g, x: g.Mul(x, x),
    rsqrt=lambda g, x: g.Reciprocal(g.Sqrt(x)),
    expm1=lambda g, x: g.Mul(g.Tanh(g.Mul(x, 0.5)), g.Add(g.Exp(x), 1)),  # exact near 0, unlike exp(x) - 1
    log2=lambda g, x: g.Div(g.Log(x), math.log(2)),
    log10=lambda g, x: g.Div(g.Log(x), math.log(10)),
    trunc=lambda g, x: g.Mul(g.Sign(x), g.Floor(g.Abs(x))),
    isfinite=lambda g, x: g.Not(g.IsNaN(g.Sub(x, x))),
    not_equal=lambda g, x, y: g.Not(g.Equal(x, y)),
    fmax=lambda g, x, y: g.Where(g.Or(g.IsNaN(y), g.Greater(x, y)), x, y),
    fmin=lambda g, x, y: g.Where(g.Or(g.IsNaN(y), g.Less(x, y)), x, y),
    lerp=lambda g, x, y, weight: g.Add(x, g.Mul(weight, g.Sub(y, x))),
    dot=lambda g, x, y: g.ReduceSum(g.Mul(x, y), axes=[x.rank - 1], keepdims=0),
    mean_all=lambda g, x: g.ReduceMean(x, keepdims=0),
    cast=lambda g, x: g.cast(x, g.results[0].dtype),
    pow=lambda g, x, *, y: g.Pow(x, y),
    increment=lambda g, x, *, value: g.Add(x, value),
    addmm=lambda g, c, x, y, *, alpha, beta: g.Gemm(x, y, c, alpha=float(alpha), beta=float(beta)),
    einsum=lambda g, xs, *, equation: g.Einsum(*xs, equation=equation),
    relu6=lambda g, x: g.Clip(x, min=0.0, max=6.0),
    silu=lambda g, x: g.Mul(x, g.Sigmoid(x)),
    swish=lambda g, x: g.Mul(x, g.Sigmoid(x)),
    mish=lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    logsigmoid=lambda g, x: g.Neg(g.Softplus(g.Neg(x))),
    tanh_shrink=lambda g, x: g.Sub(x, g.Tanh(x)),
    hardswish=lambda g, x: g.HardSwish(x) if g.opset >= 14 else g.Mul(x, g.HardSigmoid(x, alpha=1 / 6, beta=0.5)),
    hardsigmoid=lambda g, x, *, slope, offset: g.HardSigmoid(x, alpha=slope, beta=offset),
    hardtanh=lambda g, x, *, t_min, t_max: g.Clip(x, min=t_min, max=t_max),
    hardshrink=lambda g, x, *, threshold: g.Where(g.Less(g.Abs(x), threshold), 0, x),
    softshrink=lambda g, x, *, threshold: g.Shrink(x, lambd=threshold, bias=threshold),
    thresholded_relu=lambda g, x, *, threshold: g.Where(g.Greater(x, threshold), x, 0),
    leaky_relu=lambda g, x, *, negative_slope: g.LeakyRelu(x, alpha=negative_slope),
    elu=lambda g, x, *, alpha: g.Elu(x, alpha=alpha),
    celu=lambda g, x, *, alpha: g.Celu(x, alpha=alpha),
    selu=lambda g, x, *, scale, alpha: g.Selu(x, alpha=alpha, gamma=scale),
    stanh=lambda g, x, *, scale_a, scale_b: g.Mul(g.Tanh(g.Mul(x, scale_a)), scale_b),
)


@converts("less_equal greater_equal")
def _or_equal(g: Graph, x: Name, y: Name, *, op: str) -> Name:
    x, y = (x, y) if op == "less_equal" else (y, x)
    return g.LessOrEqual(x, y) if g.opset >= 12 else g.Or(g.Less(x, y), g.Equal(x, y))


@converts("logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not")
def _logic(g: Graph, *operands: Name, op: str) -> Name:
    family, type_ = op.title().split("_")
    if family == "Bitwise" and g.dtype.kind != "b":
        return getattr(g, family + type_)(*operands)
    return getattr(g, type_)(*[g.cast(x, bool) for x in operands])


@converts("where")
def where(g: Graph, condition: Name, x: Any, y: Any) -> Name:
    if getattr(x, "dtype", None) == np.dtype(bool):  # ONNX Runtime has no kernel for these
        return g.Or(g.And(condition, x), g.And(g.Not(condition), y))
    return g.Where(condition, x, y)


@converts("remainder")
def _remainder(g: Graph, x: Name, y: Name) -> Name:
    if x.dtype.kind in "iu":
        return g.Mod(x, y)
    rest = g.Mod(x, y, fmod=1)  # it has the sign of x
    return g.Where(g.Less(g.Mul(g.Sign(rest), y), 0), g.Add(rest, y), rest)


@converts("floor_divide")
def _floor_divide(g: Graph, x: Name, y: Name) -> Name:
    return g.Div(g.Sub(x, g.Mod(x, y)), y) if x.dtype.kind in "iu" else g.Floor(g.Div(x, y))


@converts("log1p")
def _log1p(g: Graph, x: Name) -> Name:
    """Near 0, the sum loses the low bits of x, so what it lost is added back."""
    above = g.Add(x, 1)
    lost = g.Div(g.Sub(x, g.Sub(above, 1)), above)
    return g.Add(g.Log(above), g.Where(g.Less(g.Abs(x), 0.5), lost, 0))


@converts("atan2")
def _atan2(g: Graph, y: Name, x: Name) -> Name:
    angle = g.Where(g.And(g.Equal(x, 0), g.Equal(y, 0)), 0, g.Atan(g.Div(y, x)))
    return g.Where(g.Less(x, 0), g.Add(angle, g.Where(g.Less(y, 0), -math.pi, math.pi)), angle)


@converts("scale")
def _scale(g: Graph, x: Name, factor: Name, *, bias: float, bias_after_scale: bool) -> Name:
    def shifted(y: Name) -> Name:
        return g.Add(y, bias) if bias else y

    def scaled(y: Name) -> Name:
        return y if factor.known is not None and factor.fixed() == [1] else g.Mul(y, g.scalar(factor))

    return shifted(scaled(x)) if bias_after_scale else scaled(shifted(x))


@converts("clip")
def _clip(g: Graph, x: Name, *limits: Name) -> Name:
    def bound(limit: Name) -> Name:
        if x.dtype.kind not in "iu" or limit.known is None:
            return g.scalar(limit)
        return g.value(int(min(max(limit.fixed()[0], np.iinfo(x.dtype).min), np.iinfo(x.dtype).max)))

    return g.Clip(x, min=bound(limits[0]), max=bound(limits[1]))


@converts("gelu")
def _gelu(g: Graph, x: Name, *, approximate: bool) -> Name:
    if g.opset >= 20:
        return g.Gelu(x, approximate="tanh" if approximate else "none")
    if approximate:
        gate = g.Tanh(g.Mul(g.Add(x, g.Mul(g.Mul(x, g.Mul(x, x)), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        gate = g.Erf(g.Div(x, math.sqrt(2)))
    return g.Mul(g.Mul(x, g.Add(gate, 1)), 0.5)


@converts("softplus")
def _softplus(g: Graph, x: Name, *, beta: float, threshold: float) -> Name:
    steep = x if beta == 1 else g.Mul(x, beta)
    return g.Where(g.Greater(steep, threshold), x, g.Softplus(x) if beta == 1 else g.Div(g.Softplus(steep), beta))


@converts("prelu")
def _prelu(g: Graph, x: Name, alpha: Name, *, data_format: str, mode: str) -> Name:
    if mode != "element":
        by_channel = [-1] + [1] * (x.rank - 2) * (data_format[-1] != "C" or x.rank < 3)
        alpha = g.Reshape(alpha, [] if mode == "all" else by_channel)
    return g.PRelu(x, alpha)


@converts("maxout")
def _maxout(g: Graph, x: Name, *, groups: int, axis: int) -> Name:
    last = g.Reshape(g.moved(x, x.rank, x.axis(axis), x.rank - 1), [0] * (x.rank - 1) + [-1, groups])
    return g.moved(g.ReduceMax(last, axes=[x.rank], keepdims=0), x.rank, x.rank - 1, x.axis(axis))


@converts("softmax log_softmax")
def _softmax(g: Graph, x: Name, *, op: str, axis: int) -> Name:
    """Before opset 13, the op spans all axes from the given one on."""
    apply, axis, last = g.Softmax if op == "softmax" else g.LogSoftmax, x.axis(axis), x.rank - 1
    if not x.rank:
        return g.Reshape(apply(g.Reshape(x, [1]), axis=0), [])
    if g.opset >= 13:
        return apply(x, axis=axis)
    return g.moved(apply(g.moved(x, x.rank, axis, last), axis=last), x.rank, last, axis)


# Along axes

_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "max": "Max", "amax": "Max", "any": "Max", "min": "Min",
               "amin": "Min", "all": "Min", "logsumexp": "LogSumExp", "frobenius_norm": "L2"}  # fmt: skip


def _reduced(g: Graph, op: str, x: Name, axes: list[int], keepdim: bool) -> Name:
    dtype = g.results[0].dtype
    wide = np.dtype(np.int32) if dtype.kind == "b" else dtype
    listed = sorted(map(x.axis, axes)) if axes and x.rank else None
    reduce = getattr(g, "Reduce" + _REDUCTIONS[op])
    out = reduce(g.cast(g.cast(x, dtype), wide), axes=listed, keepdims=int(keepdim))
    return out if wide == dtype else g.Cast(out, to=element_type(dtype))


converts("sum mean prod max min")(lambda g, x, axis, *, op, keepdim: _reduced(g, op, x, axis.fixed(), keepdim))
converts("amax amin all any")(lambda g, x, *, op, axis, keepdim: _reduced(g, op, x, axis, keepdim))
converts("logsumexp")(
    lambda g, x, *, op, axis, keepdim, reduce_all: _reduced(g, op, x, [] if reduce_all else axis, keepdim)
)
converts("frobenius_norm")(
    lambda g, x, axis, *, op, keep_dim, reduce_all: _reduced(g, op, x, [] if reduce_all else axis.fixed(), keep_dim)
)


@converts("p_norm")
def _p_norm(g: Graph, x: Name, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Name:
    along = {"axes": None if asvector else [x.axis(axis)], "keepdims": int(keepdim)}
    if porder in (1, 2):
        return (g.ReduceL1 if porder == 1 else g.ReduceL2)(x, **along)
    if math.isinf(porder):
        return (g.ReduceMax if porder > 0 else g.ReduceMin)(g.Abs(x), **along)
    if porder == 0:
        return g.ReduceSum(g.Abs(g.Sign(x)), **along)
    return g.Pow(g.ReduceSum(g.Pow(g.Abs(x), porder), **along), 1 / porder)


@converts("dist")
def _dist(g: Graph, x: Name, y: Name, *, p: float) -> Name:
    return _p_norm(g, g.Sub(x, y), porder=p, axis=0, keepdim=False, asvector=True)


@converts("norm")
def _norm(g: Graph, x: Name, *, axis: int, epsilon: float) -> tuple[Name, Name]:
    length = g.Sqrt(g.Add(g.ReduceSumSquare(x, axes=[x.axis(axis)]), epsilon))
    return g.Div(x, length), length


@converts("argmax argmin")
def _position(g: Graph, x: Name, axis: Name, *, op: str, keepdims: bool, flatten: bool) -> Name:
    find = g.ArgMax if op == "argmax" else g.ArgMin
    if flatten or not x.rank:
        found = g.Reshape(find(g.Reshape(x, [-1]), axis=0), [1] * g.results[0].rank)
    else:
        found = find(x, axis=x.axis(axis.fixed()[0]), keepdims=int(keepdims))
    return found if g.results[0].dtype == np.int64 else g.cast(found, g.results[0].dtype)


def _best(g: Graph, x: Name, count: Name, axis: int, largest: bool) -> tuple[Name, ...]:
    counted = {"K": count} if g.opset >= 10 or count.known is None else {"k": count.fixed()[0]}
    return tuple(g.TopK(x, axis=x.axis(axis), largest=None if largest else 0, results=2, **counted))


converts("topk")(lambda g, x, k, *, axis, largest: _best(g, x, g.ints(k), axis, largest))
converts("argsort")(lambda g, x, *, axis, descending: _best(g, x, g.extents(x, x.axis(axis)), axis, descending))


@converts("kthvalue")
def _kthvalue(g: Graph, x: Name, *, k: int, axis: int, keepdim: bool) -> tuple[Name, ...]:
    found = [g.part(each, x.axis(axis), k - 1, k) for each in _best(g, x, g.value([k]), axis, largest=False)]
    return tuple(g.squeezed(each, [] if keepdim else [x.axis(axis)]) for each in found)


@converts("cumsum")
def _cumsum(g: Graph, x: Name, axis: Name, *, flatten: bool, exclusive: bool, reverse: bool) -> Name:
    x, along = (g.Reshape(x, [-1]), np.int64(0)) if flatten else (x, g.scalar(axis, np.int64))
    return g.CumSum(x, along, exclusive=int(exclusive), reverse=int(reverse))


@converts("unique")
def _unique(g: Graph, x: Name, *, axis: list[int]) -> tuple[Name, ...]:
    values, *tallies = g.Unique(x, axis=x.axis(axis[0]) if axis else None, results=4)
    return values, *[g.cast(tally, result.dtype) for tally, result in zip(tallies, g.results[1:])]


# Products


@converts("matmul")
def _matmul(g: Graph, x: Name, y: Name, *, transpose_x: bool, transpose_y: bool) -> Name:
    pairs = (x, transpose_x), (y, transpose_y)
    return g.MatMul(*[g.moved(m, m.rank, m.rank - 1, m.rank - 2) if flip and m.rank > 1 else m for m, flip in pairs])


@converts("legacy_matmul")
def _scaled_matmul(g: Graph, x: Name, y: Name, *, transpose_x: bool, transpose_y: bool, alpha: float) -> Name:
    return g.Mul(_matmul(g, x, y, transpose_x=transpose_x, transpose_y=transpose_y), alpha)


@converts("matmul_with_flatten")
def _flat_matmul(g: Graph, x: Name, y: Name, *, x_num_col_dims: int, y_num_col_dims: int) -> Name:
    product = g.MatMul(g.Flatten(x, axis=x_num_col_dims), g.Flatten(y, axis=y_num_col_dims))
    sides = g.extents(x, *range(x_num_col_dims)), g.extents(y, *range(y_num_col_dims, y.rank))
    return g.Reshape(product, g.Concat(*sides, axis=0))


@converts("tril triu")
def _triangle(g: Graph, x: Name, *, op: str, diagonal: int) -> Name:
    if g.opset >= 14:
        return g.Trilu(x, np.int64(diagonal), upper=int(op == "triu"))
    rows, columns = (g.positions(g.extents(x, x.rank - back)) for back in (2, 1))
    offsets = g.Sub(columns, g.Unsqueeze(rows, axes=[1]))
    kept = g.Greater(offsets, np.int64(diagonal - 1)) if op == "triu" else g.Less(offsets, np.int64(diagonal + 1))
    return where(g, kept, x, 0)


# Random numbers


@converts("uniform gaussian")
def _random(g: Graph, shape: Name, *limits: Name, op: str, seed: int, attrs: dict[str, Any]) -> Name:
    if seed:
        raise Unsupported("with a seed")
    g.dtype = g.results[0].dtype
    like = g.Expand(0, g.ints(shape))
    if op == "gaussian":
        return g.RandomNormalLike(like, mean=float(attrs["mean"]), scale=float(attrs["std"]))
    return g.RandomUniformLike(like, low=float(limits[0].fixed()[0]), high=float(limits[1].fixed()[0]))
