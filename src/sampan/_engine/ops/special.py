"""The gamma and Bessel families, and the inverse error function.

Each formula is written once over a small vocabulary `m`, which is NumPy's for the reference and the DSL's for kernels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core.dtypes import FLOATS, float32, float64
from sampan._engine.core.op import elementwise
from sampan._engine.core.types import Array
from sampan._engine.dsl import V, vmath
from sampan._engine.ops.arithmetic import abs_, sign
from sampan._engine.ops.basic import where
from sampan._engine.ops.transcendental import exp, log

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
# Fits of erfinv(x) / x, where w = -log(1 - x * x): in w - 2.5 for w below 5, and in sqrt(w) - 4 beyond.
_ERFINV_NEAR = (
    1.50140942, 0.246640744, -0.00417767872, -0.00125372984, 0.000218577379, -4.38963429e-06, -3.52223649e-06,
    3.43073433e-07, 2.79895561e-08,
)  # fmt: skip
_ERFINV_FAR = (
    3.83978386, 1.00949264, 0.0012583174, -0.000864143124, 0.000327199318, -0.000129361127, 4.6700949e-05,
    -2.01433715e-05, 2.41437699e-05, -1.58659774e-05, 1.83384594e-06, 1.6297326e-06, -4.28490122e-07,
)  # fmt: skip

State = Sequence[Any]


def _lgamma_number(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or too large
        return math.inf


def _iterate_arrays(step: Callable[..., State], *state: Any) -> State:
    """Applies `step` to each element until the first entry of its state, which says to go on, is false."""
    final = [np.array(each, order="C") for each in np.broadcast_arrays(*state)]
    places = np.flatnonzero(final[0])
    live: State = [each.ravel()[places] for each in final]
    while places.size:
        live = step(*live[1:])
        if not (going := live[0]).all():
            for whole, part in zip(final, live):
                whole.ravel()[places] = part
            places, live = places[going], [part[going] for part in live]
    return final[1:]


def _iterate_values(step: Callable[..., State], going: V, *state: V) -> State:
    f = going.f
    going = going if f.active is None or going.lanes == 1 else going & f.active
    variables = [f.variable(value.splat(going.lanes)) for value in (going, *state)]
    with f.forever() as leave_if:
        going, *values = (variable.value for variable in variables)
        leave_if(~going.any())
        for variable, new in zip(variables, step(*values)):
            variable.value = dsl.select(going, new, variable.value)  # so that no lane depends on its neighbours
    return [variable.value for variable in variables[1:]]


def _from_math(function: Callable[[float], float]) -> Any:
    return np.vectorize(function, otypes=[np.float64])


_NUMPY = SimpleNamespace(
    select=np.where, exp=np.exp, log=np.log, log1p=np.log1p, sin=np.sin, cos=np.cos, sqrt=np.sqrt, rint=np.rint,
    erf=_from_math(math.erf), erfc=_from_math(math.erfc), lgamma=_from_math(_lgamma_number), iterate=_iterate_arrays,
    full=np.full_like,
)  # fmt: skip
_DSL = SimpleNamespace(
    select=dsl.select, exp=vmath.exp, log=vmath.log, log1p=vmath.log1p, sin=vmath.sin, cos=vmath.cos, erf=vmath.erf,
    sqrt=lambda x: x.intrinsic("sqrt"), rint=lambda x: x.intrinsic("rint"), erfc=lambda x: vmath.libm("erfc", x),
    lgamma=lambda x: vmath.libm("lgamma", x), iterate=_iterate_values, full=V.like,
)  # fmt: skip


def _on_arrays(formula: Callable[..., Any]) -> Callable[..., Array]:
    return lambda *arrays, **attrs: formula(_NUMPY, *[array.astype(np.float64) for array in arrays], **attrs)


def _horner(x: Any, coefficients: Sequence[float]) -> Any:
    """A polynomial of at least two terms, lowest power first."""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = dsl.fma(result, x, coefficient) if isinstance(x, V) else result * x + coefficient
    return result


def _raised(x: Any, power: int) -> Any:
    if power == 1:
        return x
    half = _raised(x * x, power // 2)
    return half * x if power % 2 else half


@elementwise(FLOATS, _NUMPY.lgamma)
def lgamma(x: V) -> V:
    return _DSL.lgamma(x)


def _polygamma(m: Any, x: Any, *, n: int) -> Any:
    """Steps up to where the asymptotic series holds, and reflects negative x about 1/2."""
    steps, terms = (6, 3) if x.dtype is float32 else (12, 8)
    z = m.select(x < 0, 1 - x, x)
    near = sum((_raised(1 / (z + step), n + 1) for step in range(steps - 1, 0, -1)), _raised(1 / z, n + 1))
    inverse = 1 / (z + steps)
    weights = [b * math.comb(2 * k + n - 1, n) / (2 * k) for k, b in enumerate(_BERNOULLI[:terms], 1)]
    rest = inverse * (0.5 + inverse * _horner(inverse * inverse, weights))
    far = _raised(inverse, n) * (1 / n + rest) if n else rest - m.log(z + steps)
    value = (near + far) * (float(math.factorial(n)) * (-1) ** (n + 1))
    slopes = np.polynomial.Polynomial([0, 1])  # the nth derivative of cot(pi x) is a polynomial in cot(pi x)
    for _ in range(n):
        slopes = slopes.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    offset = x - m.rint(x)
    cotangent = m.sin((0.5 - abs(offset)) * math.pi) / m.sin(offset * math.pi)
    reflected = value * (-1) ** n - math.pi * _horner(cotangent, [float(each.real) for each in slopes.coef])
    pole = math.nan if n == 0 else math.inf * (-1) ** (n + 1)
    return m.select(x < 0, m.select(abs(offset) > 0, reflected, pole), value)


@elementwise(FLOATS, _on_arrays(_polygamma))
def polygamma(x: V, *, n: int) -> V:
    """The derivative of order n + 1 of lgamma."""
    return _polygamma(_DSL, x if n < 2 else x.to(float64), n=n).to(x.dtype)


lgamma.derivative(lambda dy, *, x: dy * polygamma(x, n=0))
polygamma.derivative(lambda dy, *, x, n: dy * polygamma(x, n=n + 1))


def _bessel(m: Any, x: Any, *, order: int, scaled: bool) -> Any:
    """The power series, whose terms are all positive, up to where the asymptotic one is as exact as the dtype."""
    limit, terms = (9, 16) if x.dtype is float32 else (19, 36)
    series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(terms)]
    asymptotic = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, terms * 3 // 4):
        asymptotic.append(asymptotic[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    size = abs(x)
    near = _horner(size * size * 0.25, series) * (size * 0.5 if order else 1)
    far = _horner(1 / size, asymptotic) / m.sqrt(size)
    if scaled:
        value = m.select(size < limit, near * m.exp(-size), far)
    else:
        root = m.exp(size * 0.5)  # the whole would overflow before the result does
        value = m.select(size < limit, near, m.select(size < math.inf, far * root * root, size))
    return m.select(x < 0, -value, value) if order else value


@elementwise(FLOATS, _on_arrays(_bessel))
def bessel(x: V, *, order: int, scaled: bool) -> V:
    """The modified Bessel function of the first kind, of order 0 or 1, times exp(-|x|) if `scaled`."""
    return _bessel(_DSL, x, order=order, scaled=scaled)


@bessel.derivative
def _(dy: Any, *, x: Any, out: Any, order: int, scaled: bool) -> Any:
    slope = bessel(x, order=1 - order, scaled=scaled)
    if order:
        away = abs_(x) > 0
        slope = slope - where(away, out / where(away, x, 1), 0.5)
    return dy * (slope - sign(x) * out if scaled else slope)


def _erfinv(m: Any, x: Any) -> Any:
    size = abs(x)
    w = -m.log((1 - size) * (1 + size))
    y = size * m.select(w < 5, _horner(w - 2.5, _ERFINV_NEAR), _horner(m.sqrt(w) - 4, _ERFINV_FAR))
    if x.dtype is not float32:  # one step of Halley's method triples the digits
        miss = m.select(size < 0.5, m.erf(y) - size, (1 - size) - m.erfc(y))
        step = miss * m.exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    y = m.select(w >= math.inf, w, y)
    return m.select(x < 0, -y, y)


@elementwise(FLOATS, _on_arrays(_erfinv))
def erfinv(x: V) -> V:
    return _erfinv(_DSL, x)


erfinv.derivative(lambda dy, *, out: dy * (math.sqrt(math.pi) / 2) * exp(out * out))


def _incomplete_gamma(m: Any, a: Any, x: Any, *, upper: bool) -> Any:
    """A series for the lower part below x = a + 1, and a continued fraction for the upper part beyond."""
    regular, small, one = (a > 0) & (a < 1e5) & (x > 0) & (x < math.inf), x < a + 1, m.full(x, 1)

    def series(total: Any, term: Any, k: Any, x: Any) -> State:
        term = term * x / k
        return term > total * 1e-17, total + term, term, k + 1, x

    def fraction(value: Any, c: Any, d: Any, b: Any, k: Any, a: Any) -> State:  # by Lentz's method
        numerator, b = k * (a - k), b + 2
        c, d = b + numerator / c, 1 / (b + numerator * d)
        return abs(c * d - 1) > 1e-15, value * (c * d), c, d, b, k + 1, a

    first = x + 1 - a
    below = m.iterate(series, regular & small, 1 / a, 1 / a, a + 1, x)[0]
    above = m.iterate(fraction, regular & ~small, 1 / first, one * math.inf, 1 / first, first, one, a)[0]
    part = m.select(small, below, above) * m.exp(a * m.log(x) - x - m.lgamma(a))
    value = m.select(~small if upper else small, part, 1 - part)

    # Both take about sqrt(a) steps, so a large a gets the first terms of Temme's uniform expansion.
    gap = (x - a) / a
    close = abs(gap) < 1e-3
    ratio = m.select(close, m.sqrt(_horner(gap, (1, -2 / 3, 0.5, -0.4))), m.sqrt(2 * (gap - m.log1p(gap))) / abs(gap))
    z = gap * ratio * m.sqrt(a * 0.5)
    skew = m.select(close, _horner(gap, (-1 / 3, 1 / 12, -23 / 540)), (1 - 1 / ratio) / gap)
    side = 1 if upper else -1
    uniform = 0.5 * m.erfc(z * side) + side * skew * m.exp(-z * z) / m.sqrt(a * (2 * math.pi))
    value = m.select(regular, value, uniform)

    nothing = (a > 0) & ((x <= 0) | ((a >= math.inf) & (x < math.inf)))
    everything = (x > 0) & ((a <= 0) | ((x >= math.inf) & (a < math.inf)))
    value = m.select(nothing, float(upper), m.select(everything, float(not upper), value))
    return m.select((a >= 0) & (x >= 0), value, math.nan)


@elementwise(FLOATS, _on_arrays(_incomplete_gamma))
def incomplete_gamma(a: V, x: V, *, upper: bool) -> V:
    """The share of the gamma function's integral that lies below x or, if `upper`, above it."""
    return _incomplete_gamma(_DSL, *dsl.values.unify(a.to(float64), x.to(float64)), upper=upper).to(x.dtype)


@incomplete_gamma.derivative
def _(dy: Any, *, a: Any, x: Any, upper: bool) -> Any:
    flat = (abs_(a - 1) + x) > 0  # with a = 1 and x = 0, the density is 1 and not 0 * inf
    far = (x >= math.inf) | (a >= math.inf)
    a, x = where(far, 1, a), where(far, 1, x)
    density = where(far, 0, exp((a - 1) * log(where(flat, x, 1)) - x - lgamma(a)))
    return None, dy * (-density if upper else density)


for _op in (lgamma, polygamma, bessel, erfinv, incomplete_gamma):
    _op.quick_reference = False
