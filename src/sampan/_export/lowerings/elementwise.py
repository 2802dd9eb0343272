"""Lowerings of constants, elementwise ops and activations."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import OPS, scalar_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops import activations, arithmetic, basic, elementary, logic, pairwise, special
from sampan._engine.ops import complex as parts
from sampan._engine.ops.arithmetic import abs_, floor, remainder
from sampan._engine.ops.basic import cast, scalar_like, select, where
from sampan._engine.ops.shapes import expand, reshape
from sampan._export.extents import Extent
from sampan._export.tracer import emit, like, lowers
from sampan._op_names.rows import CODES, all_ops

all_ops()  # so that OPS holds every family


def filled(value: Any, dtype: DType) -> dict[str, Any]:
    """The attributes of fill_constant. Its text is exact, where its `value` is a float32."""
    number = scalar_array(value, dtype).item()
    text = repr(float(number)) if dtype.inexact else str(int(number))
    return {"dtype": CODES[dtype], "value": scalar_array(number, dtypes.float32).item(), "str_value": text}


def number_in(x: Any) -> Any:
    """The value of a 0-D tensor that is written into the program, or else None."""
    value = x._value
    return value.constant().item() if not x.ndim and value.constant and value.name.startswith("fill_const") else None


@lowers(basic.constant)
def _constant(*, value: Any, dtype: DType) -> Any:
    if isinstance(value, Extent):
        return value.tensor(dtype)
    if dtype.kind == "c":
        part = dtypes.float32 if dtype is dtypes.complex64 else dtypes.float64
        return parts.complex_(*[_constant(value=n, dtype=part) for n in (value.real, value.imag)])
    result = emit("fill_constant", TensorType((), dtype), **filled(value, dtype))
    result._value.constant = lambda: scalar_array(value, dtype)
    return result


lowers(scalar_like, any_dtype=True)(lambda like, *, value: _constant(value=value, dtype=like.dtype))
lowers(basic.copy, basic.stop_gradient, basic.arranged, any_dtype=True)(lambda x, **_: x)
# What only checks its input's values. Paddle's ops check what they index by.
lowers(*map(OPS.__getitem__, ("in_range", "ensure", "checked", "probability", "not_negative")), any_dtype=True)(
    lambda x, *_, **__: x
)
lowers(OPS["wrap_index"])(lambda x, extent, **_: x + cast(x < 0, dtype=x.dtype) * extent)
lowers(OPS["class_label"])(lambda label, _, ignored, *, call: where(logic.equal(label, ignored), -1, label))


@lowers(cast, any_dtype=True)
def _cast(out: TensorType, x: Any, *, dtype: DType) -> Any:
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        return cast(parts.real(x), dtype=dtype)
    return emit("cast", out, X=x, in_dtype=CODES[x.dtype], out_dtype=CODES[dtype])


def _unary(op: Op, type_: str, **spelling: str) -> None:
    """`spelling` has the legacy name of each attribute. The ops that have a body leave complex numbers to it."""

    @lowers(op)
    def _(out: TensorType, x: Any, **attrs: Any) -> Any:
        if op.body and (x.dtype.kind == "c" or (not x.dtype.inexact and out.dtype is x.dtype)):
            return NotImplemented
        return emit(type_, like(x, dtype=out.dtype), X=x, **{spelling.get(name, name): attrs[name] for name in attrs})


_NAMED_ALIKE = """sqrt exp expm1 log log1p tanh sigmoid erf sin cos tan asin acos atan sinh cosh asinh acosh atanh log2
    log10 square reciprocal rsqrt lgamma erfinv conj real imag abs relu relu6 softsign elu selu celu gelu silu softplus
    softmax log_softmax"""
for _name in _NAMED_ALIKE.split():
    _unary(OPS[_name], _name)
for _name in ("isnan", "isinf", "isfinite"):
    _unary(OPS[_name], f"{_name}_v2")
for _name, _type in {
    "modulus": "abs", "hardsigmoid": "hard_sigmoid", "hardswish": "hard_swish", "hardshrink": "hard_shrink",
    "tanhshrink": "tanh_shrink", "log_sigmoid": "logsigmoid", "mish": "mish",
}.items():  # fmt: skip
    _unary(OPS[_name], _type)
_unary(activations.floored_softmax, "softmax")
_unary(activations.hardtanh, "brelu", low="t_min", high="t_max")
_unary(activations.leaky_relu, "leaky_relu", slope="alpha")
_unary(activations.softshrink, "softshrink", threshold="lambda")


def _rounding(op: Op) -> None:
    lowers(op)(lambda out, x: emit(op.name, out, X=x) if x.dtype.inexact else x)


for _op in (floor, arithmetic.ceil, arithmetic.trunc):
    _rounding(_op)


@lowers(arithmetic.round_)
def _round(x: Any) -> Any:
    """Paddle 2.6 rounds ties away from zero, and 3.3 to even, so neither's op will do."""
    below = floor(x)
    rest, odd = x - below, below - floor(below * 0.5) * 2 > 0
    return below + cast((rest > 0.5) | ((rest >= 0.5) & odd), dtype=x.dtype)


@lowers(arithmetic.sign)
def _sign(out: TensorType, x: Any) -> Any:
    return emit("sign", out, X=x) if x.dtype.inexact else cast(x > 0, dtype=x.dtype) - cast(x < 0, dtype=x.dtype)


lowers(arithmetic.negative)(lambda x: x * -1)


@lowers(special.polygamma)
def _polygamma(out: TensorType, x: Any, *, n: int) -> Any:
    return emit("polygamma", out, x=x, n=n) if n else emit("digamma", out, X=x)


lowers(special.bessel)(lambda out, x, *, order, scaled: emit(f"i{order}{'e' * scaled}", out, x=x))


def _binary(op: Op, type_: str, on_booleans: str | None = None) -> None:
    @lowers(op)
    def _(out: TensorType, x: Any, y: Any) -> Any:
        if x.dtype is dtypes.bool_ and on_booleans:
            return emit(on_booleans, out, X=x, Y=y)
        if x.dtype is dtypes.float32 and op in (arithmetic.add, arithmetic.multiply, arithmetic.subtract):
            flipped = number_in(y) is None
            tensor, number = (y, number_in(x)) if flipped else (x, number_in(y))
            if number is not None and math.isfinite(number):
                if op is arithmetic.multiply:
                    return emit("scale", out, X=tensor, scale=number)
                sign = -1 if op is arithmetic.subtract else 1
                return emit(
                    "scale", out, X=tensor, scale=sign if flipped else 1, bias=number * (1 if flipped else sign)
                )
            if number is not None and out.ndim:  # see `_divide`
                x, y = (each if each.ndim else reshape(each, shape=(1,)) for each in (x, y))
        return emit(type_, out, X=x, Y=y)


_binary(arithmetic.add, "elementwise_add", "logical_or")
_binary(arithmetic.subtract, "elementwise_sub", "logical_xor")
_binary(arithmetic.multiply, "elementwise_mul", "logical_and")
_binary(arithmetic.maximum, "elementwise_max", "logical_or")
_binary(arithmetic.minimum, "elementwise_min", "logical_and")
_binary(arithmetic.power, "elementwise_pow")
_binary(remainder, "elementwise_mod")
_binary(parts.complex_, "complex")
for _op in (logic.equal, logic.not_equal, logic.less_than, logic.less_equal):
    _binary(_op, _op.name)
for _op in (logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor):
    _binary(_op, _op.name, _op.name.replace("bitwise", "logical"))


@lowers(arithmetic.divide)
def _divide(out: TensorType, x: Any, y: Any) -> Any:
    """Paddle's predictors start with oneDNN on. That swaps the operands if the first is smaller, and fails on 0-D."""
    if x.dtype is dtypes.float32:
        if not out.ndim:
            return reshape(reshape(x, shape=(1,)) / y, shape=())
        y = y if y.ndim else reshape(y, shape=(1,))
        if x.ndim < y.ndim or any(m == 1 != n for m, n in zip(x.shape[::-1], y.shape[::-1])):
            x = expand(x, shape=types.broadcast_shapes("divide", x.shape, y.shape))
    return emit("elementwise_div", out, X=x, Y=y)


@lowers(logic.bitwise_not)
def _not(out: TensorType, x: Any) -> Any:
    return emit("logical_not" if x.dtype is dtypes.bool_ else "bitwise_not", out, X=x)


@lowers(arithmetic.floor_divide)
def _floor_divide(out: TensorType, x: Any, y: Any) -> Any:
    """Paddle 2.6 divides towards zero, so what is divided is made a multiple first."""
    multiple = x - remainder(x, y)
    return floor(multiple / y + 0.5) if x.dtype.inexact else emit("elementwise_floordiv", out, X=multiple, Y=y)


@lowers(arithmetic.pow_)
def _pow(x: Any, *, exponent: Any) -> Any:
    plain = x.dtype is dtypes.float32 and isinstance(exponent, int | float)
    return emit("pow", x._type, X=x, factor=exponent) if plain else NotImplemented


@lowers(elementary.clip)
def _clip(out: TensorType, x: Any, low: Any, high: Any) -> Any:
    least, most = (None if bound is None else number_in(bound) for bound in (low, high))
    if x.dtype is not dtypes.float32 or least is None or most is None or least > most:
        return NotImplemented
    return emit("clip", x._type, X=x, min=least, max=most)


def broadcast(*operands: Any) -> list[Any]:
    """For the ops that Paddle gives operands of one shape."""
    shape = types.broadcast_shapes("broadcast", *[x.shape for x in operands])
    return [expand(x, shape=shape) for x in operands]


@lowers(select)
def _select(out: TensorType, condition: Any, x: Any, y: Any) -> Any:
    if x.dtype is dtypes.bool_:
        return (condition & x) | (~condition & y)
    if x.dtype.kind == "c":
        return parts.complex_(*[select(condition, part(x), part(y)) for part in (parts.real, parts.imag)])
    condition, x, y = broadcast(condition, x, y)
    return emit("where", out, Condition=condition, X=x, Y=y)


@lowers(elementary.atan2)
def _atan2(out: TensorType, x: Any, y: Any) -> Any:
    x, y = broadcast(x, y)
    return emit("atan2", out, X1=x, X2=y)


@lowers(pairwise.nextafter, any_dtype=True)
def _nextafter(out: TensorType, x: Any, y: Any) -> Any:
    x, y = broadcast(x, y)
    return NotImplemented if x.dtype in dtypes.HALVES else emit("nextafter", out, x=x, y=y)


@lowers(pairwise.hypot)
def _hypot(x: Any, y: Any) -> Any:
    wide, other = cast(x, dtype=dtypes.float64), cast(y, dtype=dtypes.float64)
    return cast((wide * wide + other * other) ** 0.5, dtype=x.dtype)


@lowers(pairwise.copysign)
def _copysign(x: Any, y: Any) -> Any:
    negative = (y < 0) | (1 / y < 0) if y.dtype.inexact else y < 0
    return select(negative, -abs_(x), abs_(x))


@lowers(activations.prelu)
def _prelu(out: TensorType, x: Any, weight: Any, *, axis: int) -> Any:
    if weight.ndim != 1 or not (weight.shape == (1,) or axis == 1):
        return NotImplemented
    return emit("prelu", x._type, X=x, Alpha=weight, mode="all" if weight.shape == (1,) else "channel")
