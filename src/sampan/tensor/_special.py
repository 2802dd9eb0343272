"""Special functions. Integers become float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from sampan._engine.core import errors
from sampan._engine.ops import checks, elementary, special
from sampan.tensor._arguments import as_int, as_number
from sampan.tensor._calling import api, inplace
from sampan.tensor._promotion import floating, like, promote
from sampan.tensor._unary import unary

if TYPE_CHECKING:
    from sampan.tensor import Tensor
    from sampan.tensor import Tensor as TypedTensor

__all__ = [
    "digamma", "digamma_", "gammainc", "gammainc_", "gammaincc", "gammaincc_", "gammaln", "gammaln_", "i0", "i0_",
    "i0e", "i1", "i1e", "lgamma", "lgamma_", "logit", "logit_", "multigammaln", "multigammaln_", "polygamma",
    "polygamma_", "sinc", "sinc_", "stanh",
]  # fmt: skip

_HIGHEST_ORDER = 120  # beyond it, the coefficients of the reflection formula overflow


def _bessel(order: int, scaled: bool) -> Callable[..., Tensor]:
    doc = f"The modified Bessel function of the first kind of order {order}{', times exp(-|x|)' * scaled}."
    return unary(
        f"i{order}{'e' * scaled}", lambda x: special.bessel(floating(x), order=order, scaled=scaled), doc, False
    )


lgamma = unary("lgamma", lambda x: special.lgamma(floating(x)), "The logarithm of |gamma(x)|.", False)
gammaln = unary("gammaln", lgamma, "The same as `lgamma`.", False)
digamma = unary("digamma", lambda x: special.polygamma(floating(x), n=0), "The derivative of `lgamma`.", False)
i0, i0e, i1, i1e = _bessel(0, False), _bessel(0, True), _bessel(1, False), _bessel(1, True)


@api
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The nth derivative of `digamma`."""
    if not 0 <= (order := as_int("polygamma", "n", n)) <= _HIGHEST_ORDER:
        raise errors.invalid_argument("polygamma", f"n must be from 0 to {_HIGHEST_ORDER}, but is {order}.")
    return special.polygamma(floating(x), n=order)


@api
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p."""
    if (p := as_int("multigammaln", "p", p)) < 1:
        raise AssertionError(f"multigammaln: p must be at least 1, but is {p}.")
    terms = (lgamma(x - step / 2) for step in range(p))
    return functools.reduce(lambda total, term: total + term, terms) + p * (p - 1) / 4 * math.log(math.pi)


def _incomplete(call: str, x: Tensor, y: Tensor, upper: bool) -> Tensor:
    a, b = (floating(each) for each in promote(call, x, y))
    problem = "no element of x or y may be negative."
    return special.incomplete_gamma(*[checks.ensured(call, each, ~(each < 0), problem) for each in (a, b)], upper=upper)


@api
def gammainc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function, of shape x up to y. Only y gets a gradient."""
    return _incomplete("gammainc", x, y, upper=False)


@api
def gammaincc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """1 - `gammainc`, accurate where that is small."""
    return _incomplete("gammaincc", x, y, upper=True)


@api
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """log(x / (1 - x)), with x first held to [eps, 1 - eps] if eps is given."""
    x = floating(x)
    if eps is not None and (margin := as_number("logit", "eps", eps)):
        x = elementary.clip(x, like("logit", margin, x), like("logit", 1 - margin, x))
    return elementary.logit(x)


@api
def sinc(x: TypedTensor, name: str | None = None) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at 0."""
    if (x := floating(x)).is_complex():
        zero = (x == 0).astype(x.dtype)
        angle = (x + zero) * math.pi
        series = 1 - (zero * x * math.pi) ** 2 / 6  # which has the right curvature at 0
        return zero * series + (1 - zero) * angle.sin() / angle
    return elementary.sinc(x)


@api
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    x = floating(x)
    return elementary.stanh(x, like("stanh", scale_a, x), like("stanh", scale_b, x))


lgamma_, gammaln_, digamma_, polygamma_ = map(inplace, (lgamma, gammaln, digamma, polygamma))
gammainc_, gammaincc_, multigammaln_ = inplace(gammainc), inplace(gammaincc), inplace(multigammaln)
i0_, logit_, sinc_ = inplace(i0), inplace(logit), inplace(sinc)
