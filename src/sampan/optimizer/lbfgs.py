"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.sparse import densified
from sampan._engine.core import dtypes, tape
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import Array
from sampan.nn.clip import ClipGradBase
from sampan.optimizer import _saved
from sampan.optimizer._checkpoints import as_tensor
from sampan.optimizer._line_search import Point, inverse_hessian_times, strong_wolfe
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _for_user, _require_eager, _with_gradients
from sampan.regularizer import L1Decay, L2Decay, WeightDecayRegularizer

__all__ = ["LBFGS"]

_VECTORS, _HISTORIES = ("d", "prev_flat_grad"), ("old_yk", "old_sk", "ro")


class _Problem:
    """The loss as a function of all the weights in a row."""

    def __init__(self, optimizer: LBFGS, closure: Callable[[], Any]) -> None:
        self._optimizer, self._closure, self.calls = optimizer, closure, 0
        self._params = [param for param in optimizer._all_parameters() if not param.stop_gradient]
        self._dtype = np.float64 if any(param.dtype is dtypes.float64 for param in self._params) else np.float32

    def _row(self, arrays: Iterable[Array]) -> Array:
        return np.concatenate([np.zeros(0), *[array.ravel() for array in arrays]], dtype=self._dtype, casting="unsafe")

    def weights(self) -> Array:
        return self._row(param._read() for param in self._params)

    def move_to(self, weights: Array) -> None:
        start = 0
        for param in self._params:
            piece, start = weights[start : start + param._type.size], start + param._type.size
            ops.assign(param, from_array(piece.reshape(param._type.shape).astype(param.dtype.numpy)))

    def evaluate(self) -> tuple[Any, float, Array]:
        """What the closure returns, then the loss and its gradient with any penalty."""
        with tape.recording(True):
            returned = self._closure()
        self.calls += 1
        optimizer, gradients, loss = self._optimizer, {}, float(returned)
        groups: list[Any] = optimizer._param_groups if optimizer._grouped else [{"params": self._params}]
        for group in groups:
            pairs = _with_gradients(group["params"])
            if (clip := group.get("grad_clip", optimizer._grad_clip)) is not None:
                pairs = clip(_for_user(pairs))
            for param, grad in pairs:
                gradients[param] = densified(optimizer._regularized(param, grad))._read()
                loss += _penalty(getattr(param, "regularizer", None) or optimizer.regularization, param)
        pieces = (gradients[param] if param in gradients else np.zeros(param._type.size) for param in self._params)
        return returned, loss, self._row(pieces)


def _penalty(regularizer: Any, param: Any) -> float:
    """The term whose gradient the regularizer adds. A line search needs the two to agree."""
    if isinstance(regularizer, L1Decay):
        return regularizer._coeff * float(param.abs().sum())
    return regularizer._coeff * float(param.square().sum()) / 2 if isinstance(regularizer, L2Decay) else 0.0


def _largest(vector: Array) -> float:
    return float(np.abs(vector).max(initial=0))


class LBFGS(Optimizer):
    """A quasi-Newton method, which estimates curvature from the last `history_size` changes of the gradient.

    One `step(closure)` makes up to `max_iter` moves. `line_search_fn` is None, for moves of `learning_rate` times the
    estimate, or "strong_wolfe".
    """

    def __init__(
        self,
        learning_rate: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        Arguments(self).count("history_size", history_size)
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        super().__init__(rate, parameters, weight_decay, grad_clip, name)
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        self.state: dict[str, Any] = {}

    @property
    def learning_rate(self) -> float:
        return self.get_lr()

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.set_lr(value)

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """`closure` clears the gradients, computes the loss, runs backward and returns it. Gives the first loss."""
        _require_eager("step", "another optimizer")
        check, search = Arguments("LBFGS.step").require, self.line_search_fn
        check(callable(closure), "closure", closure, "callable", TypeError)
        check(search in (None, "strong_wolfe"), "line_search_fn", search, "None or 'strong_wolfe'", RuntimeError)
        problem = _Problem(self, closure)
        self.state.setdefault("n_iter", 0)
        try:
            with tape.recording(False):
                first, loss, gradient = problem.evaluate()
                self._descend(problem, loss, gradient)
        finally:
            self.state["func_evals"] = self.state.get("func_evals", 0) + problem.calls
        return first

    def _descend(self, problem: _Problem, loss: float, gradient: Array) -> None:
        state = self.state
        for remaining in reversed(range(self.max_iter)):
            if _largest(gradient) <= self.tolerance_grad:
                return
            direction, step = self._direction(gradient), self.get_lr()
            if not state["n_iter"]:
                step *= min(1.0, 1 / float(np.abs(gradient).sum()))
            start = Point(0.0, loss, float(gradient @ direction), gradient)
            state.update(d=from_array(direction), prev_flat_grad=from_array(gradient), prev_loss=loss, alpha=step)
            state["n_iter"] += 1
            if start.slope > -self.tolerance_change:
                return
            end = self._move(problem, start, direction, step, remaining > 0)
            state["alpha"], loss, gradient = end.step, end.loss, end.gradient
            change = min(_largest(direction) * abs(end.step), abs(loss - start.loss))
            if change < self.tolerance_change or problem.calls >= self.max_eval:
                return

    def _move(self, problem: _Problem, start: Point, direction: Array, step: float, goes_on: bool) -> Point:
        origin = problem.weights()

        def probe(step: float) -> Point:
            problem.move_to(origin + step * direction)
            _, loss, gradient = problem.evaluate()
            return Point(step, loss, float(gradient @ direction), gradient)

        if self.line_search_fn is None and goes_on:
            return probe(step)
        end = start
        try:
            if self.line_search_fn is None:
                end = start._replace(step=step)
            else:
                end = strong_wolfe(probe, start, step, _largest(direction))
        finally:  # if the closure fails, a trial step must not stay
            problem.move_to(origin + end.step * direction)
        return end

    def _direction(self, gradient: Array) -> Array:
        """Takes the last move into the history, and applies the inverse Hessian that this implies."""
        state = self.state
        if not state["n_iter"]:
            state.update(old_yk=[], old_sk=[], ro=[], H_diag=from_array(np.ones((), gradient.dtype)))
            return -gradient
        change, move = gradient - state["prev_flat_grad"]._read(), state["d"]._read() * float(state["alpha"])
        if (curvature := change @ move) > 1e-10:
            for key, value in zip(_HISTORIES, (change, move, 1 / curvature)):
                state[key] = [*state[key], from_array(np.asarray(value, gradient.dtype))][-self.history_size :]
            state["H_diag"] = from_array(np.asarray(curvature / (change @ change)))
        history = list(zip(*[[tensor._read() for tensor in state[key]] for key in _HISTORIES]))
        return inverse_hessian_times(-gradient, history, lambda vector: vector * state["H_diag"]._read())

    def minimize(self, loss: Any, startup_program: Any = None, parameters: Any = None, no_grad_set: Any = None) -> Any:
        raise NotImplementedError("LBFGS.minimize: it must compute the loss many times. Use step(closure).")

    def state_dict(self) -> dict[str, Any]:
        """The history and the counts of moves and of evaluations, under the key "state"."""
        schedule = self._learning_rate
        extra = {"LR_Scheduler": schedule.state_dict()} if isinstance(schedule, LRScheduler) else {}
        return {"state": dict(self.state), **extra}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = dict(state_dict.get("state", {"n_iter": 1}))
        if state.get("n_iter"):
            if missing := {*_VECTORS, *_HISTORIES, "H_diag", "alpha"} - state.keys():
                raise _saved.MisfitError(f"the state lacks {sorted(missing)}. Was it saved by another optimizer?")
            state |= {key: as_tensor(state[key]) for key in (*_VECTORS, "H_diag")}
            state |= {key: list(map(as_tensor, state[key])) for key in _HISTORIES}
            size = sum(param._type.size for param in self._all_parameters() if not param.stop_gradient)
            if state["d"]._type.size != size:
                raise _saved.MisfitError(f"the state is for {state['d']._type.size} weights, but there are {size}.")
        if isinstance(self._learning_rate, LRScheduler) and "LR_Scheduler" in state_dict:
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
        self.state = state
