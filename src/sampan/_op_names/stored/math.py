"""What stored programs mean by activations, elementwise functions, reductions and products."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors, graph
from sampan._engine.core.op import Op
from sampan._engine.core.types import Shape
from sampan._engine.ops import (
    activations,
    arithmetic,
    basic,
    channels,
    elementary,
    logic,
    losses,
    products,
    reductions,
    scans,
    shapes,
    summaries,
    transcendental,
)
from sampan._engine.ops.basic import cast, scalar_like
from sampan._engine.ops.shapes import reshape
from sampan._op_names.legacy import _axes, _axis, _product
from sampan._op_names.rows import alias, stored
from sampan.tensor import _einsum

# Activations

_UNARY = "X -> Out"

stored("relu6", _UNARY)(lambda x, *, threshold=6.0: _capped(x, threshold))
stored("brelu", _UNARY)(lambda x, *, t_min=0.0, t_max=24.0: activations.hardtanh(x, low=t_min, high=t_max))
stored("hard_sigmoid", _UNARY)(
    lambda x, *, slope=0.2, offset=0.5: activations.hardsigmoid(x, slope=slope, offset=offset)
)
stored("swish", _UNARY)(
    lambda x, *, beta=1.0: activations.silu(x) if beta == 1 else x * transcendental.sigmoid(x * beta)
)
stored("elu", _UNARY)(lambda x, *, alpha=1.0: activations.elu(x, alpha=alpha))
stored("celu", _UNARY)(lambda x, *, alpha=1.0: activations.celu(x, alpha=alpha))
stored("selu", _UNARY)(
    lambda x, *, scale=1.0507009873554805, alpha=1.6732632423543772: activations.selu(x, scale=scale, alpha=alpha)
)
stored("softplus", _UNARY)(
    lambda x, *, beta=1.0, threshold=20.0: activations.softplus(x, beta=beta, threshold=threshold)
)
stored("mish", _UNARY)(lambda x: activations.mish(x))
stored("logsigmoid", _UNARY)(lambda x: activations.log_sigmoid(x))
stored("tanh_shrink", _UNARY)(lambda x: activations.tanhshrink(x))
stored("hard_shrink", _UNARY)(lambda x, *, threshold=0.5: activations.hardshrink(x, threshold=threshold))
stored("softshrink", _UNARY)(lambda x, *, lambda_=0.5: activations.softshrink(x, threshold=lambda_))
stored("stanh", _UNARY)(lambda x, *, scale_a=0.67, scale_b=1.7159: transcendental.tanh(x * scale_a) * scale_b)
stored("maxout", _UNARY)(lambda x, *, groups, axis=1: channels.maxout(x, axis=_axis(axis, x.ndim), groups=groups))


def _capped(x: Any, top: float) -> Any:
    return activations.relu6(x) if top == 6 else activations.hardtanh(x, low=0.0, high=top)


@stored("hard_swish", _UNARY)
def _hard_swish(x: Any, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Any:
    usual = (threshold, scale, offset) == (6, 6, 3)
    return activations.hardswish(x) if usual else x * _capped(x + offset, threshold) / scale


@stored("thresholded_relu", _UNARY)
def _thresholded_relu(x: Any, *, threshold: float = 1.0, value: float = 0.0) -> Any:
    return activations.thresholded_relu(x, threshold=threshold, value=value)


@stored("prelu", "X Alpha -> Out")
def _prelu(x: Any, alpha: Any, *, mode: str = "all", data_format: str = "NCHW") -> Any:
    if mode == "element":
        return basic.select(x > 0, x, x * reshape(alpha, shape=x.shape[1:]))
    axis = x.ndim - 1 if data_format.endswith("C") and data_format != "NC" else min(1, x.ndim - 1)
    return activations.prelu(x, reshape(alpha, shape=(-1,)), axis=axis)


# Elementwise

stored("isnan_v2", _UNARY, differentiable=False)(lambda x: elementary.isnan(x))
stored("isinf_v2", _UNARY, differentiable=False)(lambda x: elementary.isinf(x))
stored("isfinite_v2", _UNARY, differentiable=False)(lambda x: elementary.isfinite(x))
stored("increment", _UNARY)(lambda x, *, step=1.0: x + step)
stored("share_data", _UNARY, differentiable=False)(lambda x: basic.stop_gradient(x))
stored("atan2", "X1 X2 -> Out")(lambda y, x: elementary.atan2(y, x))
stored("logit", _UNARY)(
    lambda x, *, eps=0.0: elementary.logit(activations.hardtanh(x, low=eps, high=1 - eps) if eps else x)
)
alias("memcpy", "assign")


@stored("round", _UNARY, differentiable=False)
def _round(x: Any, *, decimals: int = 0) -> Any:
    return arithmetic.round_(x * 10.0**decimals) / 10.0**decimals if decimals else arithmetic.round_(x)


def _ignoring_nan(type_: str, op: Op) -> None:
    @stored(type_, "X Y -> Out")
    def _(x: Any, y: Any) -> Any:
        return basic.select(elementary.isnan(x), y, basic.select(elementary.isnan(y), x, op(x, y)))


_ignoring_nan("elementwise_fmax", arithmetic.maximum)
_ignoring_nan("elementwise_fmin", arithmetic.minimum)


@stored("label_smooth", "X PriorDist? -> Out")
def _label_smooth(x: Any, prior: Any, *, epsilon: float = 0.0) -> Any:
    return losses.label_smooth(x, prior, axis=x.ndim - 1, epsilon=epsilon)


# Reductions


def _reduction(type_: str, op: Op, differentiable: bool = True, **attrs: Any) -> None:
    @stored(type_, _UNARY, differentiable=differentiable)
    def _(x: Any, *, dim: Shape = (0,), keep_dim: bool = False, reduce_all: bool = False) -> Any:
        return op(x, **attrs, axes=_axes(x, dim, reduce_all), keepdim=keep_dim)


_reduction("reduce_all", summaries.all_, differentiable=False)
_reduction("reduce_any", summaries.any_, differentiable=False)
_reduction("reduce_amax", summaries.max_)
_reduction("reduce_amin", summaries.min_)
_reduction("frobenius_norm", summaries.p_norm, p=2.0)


@stored("logsumexp", _UNARY)
def _logsumexp(x: Any, *, axis: Shape = (0,), keepdim: bool = False, reduce_all: bool = False) -> Any:
    return summaries.logsumexp(x, axes=_axes(x, axis, reduce_all), keepdim=keepdim)


@stored("p_norm", _UNARY)
def _p_norm(x: Any, *, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Any:
    along = {"axes": _axes(x, (axis,), asvector), "keepdim": keepdim}
    if porder == 0:
        return reductions.sum_(cast(logic.not_equal(x, scalar_like(x, value=0)), dtype=x.dtype), **along)
    if abs(porder) == float("inf"):
        return (summaries.max_ if porder > 0 else summaries.min_)(arithmetic.abs_(x), **along)
    return summaries.p_norm(x, p=porder, **along)


@stored("norm", "X -> Out ~Norm")
def _norm(x: Any, *, axis: int = 1, epsilon: float = 1e-10) -> Any:
    norm = transcendental.sqrt(reductions.reduce_sum(x * x, axes=(_axis(axis, x.ndim),)) + epsilon)
    return x / norm, norm


@stored("equal_all", "X Y -> Out", differentiable=False)
def _equal_all(x: Any, y: Any) -> Any:
    if x.shape != y.shape:
        return graph.emit(basic.constant, value=False, dtype=dtypes.bool_)
    return summaries.all_(logic.equal(x, y), axes=tuple(range(x.ndim)), keepdim=False)


stored("cumprod", _UNARY)(lambda x, *, dim=-1: scans.cumprod(x, axis=_axis(dim, x.ndim)))

# Products

stored("dot", "X Y -> Out")(lambda x, y: reductions.sum_(x * y, axes=(x.ndim - 1,), keepdim=False))
stored("mv", "X Vec -> Out")(lambda x, y: _product(x, y, False, False))
stored("addmm", "Input X Y -> Out")(
    lambda z, x, y, *, Alpha=1.0, Beta=1.0: products.matmul(x, y, None) * Alpha + z * Beta
)


@stored("fc", "Input W Bias? -> Out")
def _fc(x: Any, w: Any, bias: Any, *, in_num_col_dims: int = 1, activation_type: str = "") -> Any:
    if activation_type not in ("", "relu"):
        raise errors.unimplemented("fc", f"activation_type {activation_type!r} is not supported.")
    out = products.matmul(reshape(x, shape=(-1, w.shape[0])), w, None if bias is None else reshape(bias, shape=(-1,)))
    out = reshape(out, shape=(*x.shape[:in_num_col_dims], w.shape[1]))
    return activations.relu(out) if activation_type else out


@stored("einsum", "Operands* -> Out")
def _einsum_(*xs: Any, equation: str) -> Any:
    return _einsum._contracted(xs, _einsum._parsed(equation, tuple(x.ndim for x in xs)))


@stored("kron", "X Y -> Out")
def _kron(x: Any, y: Any) -> Any:
    rank = max(x.ndim, y.ndim)
    left, right = (((1,) * rank + v.shape)[v.ndim :] for v in (x, y))
    spaced = reshape(x, shape=tuple(m for n in left for m in (n, 1)))
    out = spaced * reshape(y, shape=tuple(m for n in right for m in (1, n)))
    return shapes.reshape(out, shape=tuple(m * n for m, n in zip(left, right)))
