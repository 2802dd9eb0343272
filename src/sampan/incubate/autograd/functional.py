"""Derivatives of a function at a point, in eager or static mode."""

from __future__ import annotations

from collections.abc import Callable as _Callable
from typing import Any as _Any

from sampan._engine import ops as _ops
from sampan._engine.core import tape as _tape
from sampan._engine.core import types as _types
from sampan.autograd import _jacobians, _products
from sampan.tensor._arguments import check_tensor as _check_tensor

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]


def _listed(tensors: _Any) -> list[_Any]:
    return list(tensors) if isinstance(tensors, list | tuple) else [tensors]


def _shaped_as(model: _Any, results: list[_Any]) -> _Any:
    return tuple(results) if isinstance(model, list | tuple) else results[0]


def _called(call: str, func: _Callable[..., _Any], xs: _Any) -> tuple[list[_Any], _Any]:
    """Calls the function on copies, so that an argument that is given twice, or is a constant, has its own gradient."""
    with _tape.recording(True):
        for x in _listed(xs):
            _check_tensor(call, "xs", x)
        copies = [_ops.copy(x) for x in _listed(xs)]
        for copy in copies:
            copy.stop_gradient = not copy.dtype.inexact
        ys = func(*copies)
    for y in _listed(ys):
        _check_tensor(call, "what func returns", y)
    return copies, ys


def _directions(call: str, v: _Any, likes: list[_Any]) -> list[_Any] | None:
    if v is None:
        return None
    given, needed = ([list(tensor.shape) for tensor in tensors] for tensors in (_listed(v), likes))
    if len(given) != len(needed) or not all(_types.same_shape(tuple(a), tuple(b)) for a, b in zip(given, needed)):
        raise RuntimeError(f"{call}: v must hold tensors of shapes {needed}, but holds {given}.")
    return _listed(v)


def vjp(func: _Callable[..., _Any], xs: _Any, v: _Any = None) -> tuple[_Any, _Any]:
    """`func(*xs)`, and the product of `v` (by default, ones shaped as those results) with its Jacobian."""
    inputs, ys = _called("vjp", func, xs)
    gradients = _products.pulled_back(_listed(ys), inputs, _directions("vjp", v, _listed(ys)))
    return ys, _shaped_as(xs, _products.or_zeros(gradients, inputs))


def jvp(func: _Callable[..., _Any], xs: _Any, v: _Any = None) -> tuple[_Any, _Any]:
    """`func(*xs)`, and the product of its Jacobian with `v` (by default, ones shaped as `xs`)."""
    inputs, ys = _called("jvp", func, xs)
    tangents = _products.pushed_forward(_listed(ys), inputs, _directions("jvp", v, inputs))
    return ys, _shaped_as(ys, _products.or_zeros(tangents, _listed(ys)))


class Jacobian:
    """The matrix [outputs, inputs], or [batch, outputs, inputs], with the tensors on each side flattened and joined.

    Indexing computes only the rows that it needs.
    """

    def __init__(self, func: _Callable[..., _Any], xs: _Any, is_batched: bool = False) -> None:
        inputs, ys = _called(type(self).__name__, func, xs)
        self._rows = _jacobians.Rows(_listed(ys), inputs, bool(is_batched))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape

    def __getitem__(self, indexes: _Any) -> _Any:
        return self._rows[_jacobians.entries(indexes, len(self.shape))]


class Hessian(Jacobian):
    """The matrix [inputs, inputs], or [batch, inputs, inputs], of a function that gives one element (per sample)."""

    def __init__(self, func: _Callable[..., _Any], xs: _Any, is_batched: bool = False) -> None:
        def gradient(*inputs: _Any) -> list[_Any]:
            _jacobians.check_single("Hessian", y := func(*inputs), bool(is_batched), RuntimeError)
            return _products.or_zeros(_products.pulled_back([y], inputs), inputs)

        super().__init__(gradient, xs, is_batched)
