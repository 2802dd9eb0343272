"""Quasi-Newton minimisers of a function of one vector (Nocedal and Wright, 2006, algorithms 6.1 and 7.5)."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tape
from sampan._engine.core.types import Array
from sampan.autograd import grad
from sampan.framework._mode import in_dynamic_mode
from sampan.optimizer._line_search import Point, inverse_hessian_times, strong_wolfe
from sampan.tensor import Tensor, to_tensor

__all__ = ["minimize_bfgs", "minimize_lbfgs"]


class _Descent:
    """A walk downhill, one line search at a time."""

    def __init__(self, call: str, objective: Any, start: Tensor, line_search_fn: str, dtype: str) -> None:
        if not in_dynamic_mode():
            raise errors.unimplemented(call, "it runs only in eager mode. Call paddle.disable_static().")
        self.check = check = Arguments(call)
        check.choice("dtype", dtype, "float32", "float64")
        known = line_search_fn == "strong_wolfe"
        check.require(known, "line_search_fn", line_search_fn, "'strong_wolfe'", NotImplementedError)
        check.require(isinstance(start, Tensor), "initial_position", start, "a Tensor", TypeError)
        self.position = start.numpy()
        fits = start.ndim == 1 and self.position.dtype == dtype
        check.require(fits, "initial_position", start._type, f"a {dtype} vector, as dtype says")
        self.objective, self.calls, self.converged = objective, 0, False
        self.value, self.gradient = self._at(self.position)

    def _at(self, position: Array) -> tuple[Tensor, Array]:
        self.calls += 1
        x = to_tensor(position, stop_gradient=False)
        with tape.recording(True):
            value = self.objective(x)
            return value.detach(), grad(value, x)[0].numpy()

    def checked(self, estimate: Tensor) -> Array:
        """The caller's inverse Hessian."""
        name, size = "initial_inverse_hessian_estimate", len(self.position)
        self.check.require(isinstance(estimate, Tensor), name, estimate, "a Tensor", TypeError)
        matrix = estimate.numpy().astype(self.position.dtype)
        fits = matrix.shape == (size, size) and np.allclose(matrix, matrix.T) and all(np.linalg.eigvalsh(matrix) > 0)
        self.check.require(fits, name, estimate, f"a symmetric, positive definite [{size}, {size}] matrix")
        return matrix

    def steps(
        self, inverse_times: Callable[[Array], Array], most: int, flat: float, short: float, first: float, tries: int
    ) -> Any:
        """Yields each move that tells of the curvature, with the gradient's change."""
        for _ in range(most):
            direction = inverse_times(-self.gradient)
            reach, values = float(np.abs(direction).max(initial=0)), {0.0: self.value}

            def probe(step: float, direction: Array = direction, values: dict[float, Tensor] = values) -> Point:
                values[step], gradient = self._at(self.position + step * direction)
                return Point(step, float(values[step]), float(gradient @ direction), gradient)

            here = Point(0.0, float(self.value), float(self.gradient @ direction), self.gradient)
            end = strong_wolfe(probe, here, first, reach, tries)
            move, change = end.step * direction, end.gradient - self.gradient
            self.position, self.value, self.gradient = self.position + move, values[end.step], end.gradient
            if move @ change > np.finfo(move.dtype).tiny:
                yield move, change
            self.converged = bool(np.abs(self.gradient).max(initial=0) < flat or reach < short)
            if self.converged or not end.step:
                return

    def results(self) -> tuple[Tensor, ...]:
        position, gradient = to_tensor(self.position), to_tensor(self.gradient)
        return to_tensor([self.converged]), to_tensor([self.calls]), position, self.value, gradient


def minimize_bfgs(
    objective_func: Callable[[Tensor], Tensor],
    initial_position: Tensor,
    max_iters: int = 50,
    tolerance_grad: float = 1e-7,
    tolerance_change: float = 1e-9,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Whether it converged, the number of calls, and the last position, value, gradient and inverse Hessian."""
    descent = _Descent("minimize_bfgs", objective_func, initial_position, line_search_fn, dtype)
    given = initial_inverse_hessian_estimate
    inverse = np.eye(len(descent.position), dtype=dtype) if given is None else descent.checked(given)
    limits = max_iters, tolerance_grad, tolerance_change, float(initial_step_length), max_line_search_iters
    for move, change in descent.steps(inverse.dot, *limits):  # which sees the updates, since they are in place
        scaled, image = move / (move @ change), inverse @ change
        inverse += np.outer(scaled, move + (change @ image) * scaled - image) - np.outer(image, scaled)
    return (*descent.results(), to_tensor(inverse))


def minimize_lbfgs(
    objective_func: Callable[[Tensor], Tensor],
    initial_position: Tensor,
    history_size: int = 100,
    max_iters: int = 50,
    tolerance_grad: float = 1e-8,
    tolerance_change: float = 1e-8,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Like `minimize_bfgs`, but it keeps the last `history_size` moves instead of a matrix, and returns none."""
    descent = _Descent("minimize_lbfgs", objective_func, initial_position, line_search_fn, dtype)
    descent.check.count("history_size", history_size)
    given = initial_inverse_hessian_estimate
    initial: Any = np.copy if given is None else descent.checked(given).dot
    history: collections.deque[Any] = collections.deque(maxlen=history_size)
    limits = max_iters, tolerance_grad, tolerance_change, float(initial_step_length), max_line_search_iters
    for move, change in descent.steps(lambda slope: inverse_hessian_times(slope, history, initial), *limits):
        history.append((change, move, 1 / (move @ change)))
    return descent.results()
