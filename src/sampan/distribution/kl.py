"""Kullback-Leibler divergences, chosen by the classes of two distributions."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from sampan._checks import Arguments
from sampan.distribution.bernoulli import Bernoulli
from sampan.distribution.beta import Beta
from sampan.distribution.binomial import Binomial
from sampan.distribution.categorical import Categorical
from sampan.distribution.cauchy import Cauchy
from sampan.distribution.continuous_bernoulli import ContinuousBernoulli
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.distribution import Distribution
from sampan.distribution.exponential import Exponential
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.gamma import Gamma
from sampan.distribution.geometric import Geometric
from sampan.distribution.laplace import Laplace
from sampan.distribution.lognormal import LogNormal
from sampan.distribution.multivariate_normal import MultivariateNormal
from sampan.distribution.normal import Normal
from sampan.distribution.poisson import Poisson
from sampan.distribution.uniform import Uniform

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["kl_divergence", "register_kl"]


_Rule: TypeAlias = "Callable[[Any, Any], Tensor]"
_RULES: dict[tuple[type, type], _Rule] = {}


def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[_Rule], _Rule]:
    """Decorates the function that `kl_divergence` calls for these classes and their subclasses."""
    ok = issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)
    Arguments("register_kl").require(ok, "both classes", (cls_p, cls_q), "subclasses of Distribution", TypeError)

    def register(rule: _Rule) -> _Rule:
        _RULES[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the rule for the nearest classes. Where two are as near, p's class decides, with a warning."""
    firsts, seconds = type(p).__mro__, type(q).__mro__
    found = [pair for pair in itertools.product(firsts, seconds) if pair in _RULES]
    if not found:
        raise _no_rule(p, q)
    rival = min(found, key=lambda pair: seconds.index(pair[1]))
    if _RULES[rival] is not _RULES[found[0]]:
        wanted = f"register_kl({found[0][0].__name__}, {rival[1].__name__})"
        warnings.warn(f"kl_divergence: two rules fit equally well. Settle it with {wanted}.", RuntimeWarning, 2)
    return _RULES[found[0]](p, q)


def _no_rule(p: object, q: object) -> NotImplementedError:
    names = f"{type(p).__name__} and {type(q).__name__}"
    return NotImplementedError(f"kl_divergence: there is no rule for {names}. Add one with register_kl.")


@register_kl(ExponentialFamily, ExponentialFamily)
def _by_log_normalizer(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)


for _kind in (
    Bernoulli, Beta, Binomial, Categorical, Cauchy, ContinuousBernoulli, Dirichlet, Exponential, Gamma, Geometric,
    Laplace, LogNormal, MultivariateNormal, Normal, Poisson, Uniform,
):  # fmt: skip
    register_kl(_kind, _kind)(lambda p, q: p.kl_divergence(q))
