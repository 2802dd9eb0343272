"""The normal distribution of vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan.distribution._shared import check_kind, label, noise, parameters
from sampan.distribution.distribution import _Reparameterised
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["MultivariateNormal"]


def _solved(lower: Tensor, columns: Tensor) -> Tensor:
    return paddle.linalg.triangular_solve(lower, columns, upper=False)


class MultivariateNormal(_Reparameterised):
    """Give one of the covariance, its inverse and its lower Cholesky factor. The other two attributes stay None."""

    def __init__(
        self, loc: float | Tensor, covariance_matrix: Tensor | None = None, precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:  # fmt: skip
        require, centre = Arguments(self).require, paddle.atleast_1d(parameters(self, loc=loc)[0])
        choices = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = {name: matrix for name, matrix in choices.items() if matrix is not None}
        require(len(given) == 1, "the matrices given", list(given), f"exactly one of {list(choices)}")
        ((name, matrix),) = given.items()
        require(paddle.is_tensor(matrix), name, matrix, "a Tensor", TypeError)
        require(matrix.ndim >= 2, f"the shape of {name}", list(matrix.shape), "that of matrices")
        matrix, self.dtype = converted(matrix, centre.dtype), label(centre)
        if precision_matrix is not None:  # factorising it from the far corner avoids inverting it first
            inverse = paddle.linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1]).mT
            self._lower = paddle.linalg.inv(inverse).tril()
        else:
            self._lower = matrix if covariance_matrix is None else paddle.linalg.cholesky(matrix)
        self.loc = centre + paddle.zeros_like(matrix[..., 0])
        self.covariance_matrix = self.precision_matrix = self.scale_tril = None
        setattr(self, name, matrix + paddle.zeros_like(self.loc)[..., None])
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._lower.square().sum(-1) + paddle.zeros_like(self.loc)

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self.loc + (noise(self.loc.detach(), shape, True)[..., None, :] @ self._lower.mT)[..., 0, :]

    def _log_density(self, z: Tensor) -> Tensor:
        """At a point whose coordinates, in standard deviations, have the squares z."""
        return -(0.5 * (z + math.log(2 * math.pi)) + self._lower.diagonal(0, -2, -1).log()).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self._check_values_dtype_in_probs(self.loc, value) - self.loc
        return self._log_density(_solved(self._lower, gap[..., None])[..., 0].square())

    def entropy(self) -> Tensor:
        return -self._log_density(paddle.ones_like(self.loc))

    def kl_divergence(self, other: MultivariateNormal) -> Tensor:
        check_kind(self, "other", other, MultivariateNormal)
        spread = _solved(other._lower, self._lower).square().sum([-2, -1])
        return 0.5 * spread - other.log_prob(self.loc) - self.entropy()
