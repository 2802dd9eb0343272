"""Jacobians and Hessians whose rows are computed when an index first asks for them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine.core import tape
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.autograd._products import or_zeros, pulled_back
from sampan.tensor import Tensor
from sampan.tensor._joining import concat, stack


def flattened(tensors: Sequence[Any], batched: bool) -> Any:
    """All the elements, or those of each sample, in a row."""
    rows = [x.unsqueeze(-1) if x.ndim == batched else x.flatten(int(batched)) for x in tensors]
    return rows[0] if len(rows) == 1 else concat(rows, -1)


class Rows:
    """The matrix of d ys / d xs, or one for each sample. Each row takes a backward pass."""

    def __init__(self, ys: Sequence[Any], xs: Sequence[Any], batched: bool) -> None:
        with tape.recording(True):
            self._ys, self._xs, self._axis = flattened(ys, batched), xs, int(batched)
            self.shape = (*self._ys.shape, flattened(xs, batched).shape[-1])
        self._known: dict[int, Any] = {}

    def _row(self, number: int) -> Any:
        if number not in self._known:
            with tape.recording(True):
                gradients = pulled_back([self._ys[..., number]], self._xs)
                self._known[number] = flattened(or_zeros(gradients, self._xs), bool(self._axis))
        return self._known[number]

    def __getitem__(self, index: Sequence[int | slice]) -> Any:
        """The index has an entry for every axis."""
        before, chosen, after = index[: self._axis], index[self._axis], index[-1]
        count = self.shape[self._axis]
        if not isinstance(chosen, slice):
            if not -count <= chosen < count:
                raise IndexError(f"Jacobian: row {chosen} is out of bounds for shape {list(self.shape)}.")
            return self._row(chosen % count)[(*before, after)].clone()  # the kept row must not be written to
        if rows := [self._row(number) for number in range(count)[chosen]]:
            return stack(rows, self._axis)[(*before, slice(None), after)]
        return self._ys.new_zeros([*self.shape[: self._axis], 0, self.shape[-1]])[(*before, slice(None), after)]


def entries(index: Any, rank: int) -> list[Any]:
    """An index of integers and slices, with an entry for every axis."""
    given = list(index) if isinstance(index, tuple) else [index]
    if any(entry is Ellipsis for entry in given):
        at = [entry is Ellipsis for entry in given].index(True)
        given[at : at + 1] = [slice(None)] * (rank - len(given) + 1)
    if len(given) > rank:
        raise IndexError(f"Jacobian: too many indices ({len(given)}) for {rank} axes.")
    spelt = [entry if isinstance(entry, slice) else operator.index(entry) for entry in given]
    return spelt + [slice(None)] * (rank - len(given))


def _on_values(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        values = [operand[...] if isinstance(operand, Jacobian) else operand for operand in operands]
        return operation(*values[:: -1 if reflected else 1])

    return method


class Jacobian:
    """d ys / d xs. Indexing computes the rows that it needs; any other use of it as a tensor computes them all."""

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        for name, tensor in (("ys", ys), ("xs", xs)):
            if tensor.ndim - is_batched not in (0, 1):
                raise ValueError(
                    f"jacobian: {name} must be {'1-D or 2-D with' if is_batched else '0-D or 1-D without'} a batch "
                    f"axis, but has shape {list(tensor.shape)}. Flatten it."
                )
        if is_batched and ys.shape[0] != xs.shape[0]:
            raise ValueError(f"jacobian: ys {list(ys.shape)} and xs {list(xs.shape)} have batches of different sizes.")
        self._rows = Rows([ys], [xs], is_batched)
        self._shown = [True] * is_batched + [ys.ndim > is_batched, xs.ndim > is_batched]
        self.shape = [extent for extent, shown in zip(self._rows.shape, self._shown) if shown]

    def __getitem__(self, indexes: Any) -> Tensor:
        if isinstance(indexes, tuple) and len(indexes) == 3 == len(self._shown):  # Paddle lets absent axes be indexed
            return self._rows[entries(indexes, 3)]
        given = iter(entries(indexes, len(self.shape)))
        return self._rows[[next(given) if shown else 0 for shown in self._shown]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[...], name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self[...].__array__(dtype)

    __add__, __radd__ = _on_values(operator.add), _on_values(operator.add, True)
    __sub__, __rsub__ = _on_values(operator.sub), _on_values(operator.sub, True)
    __mul__, __rmul__ = _on_values(operator.mul), _on_values(operator.mul, True)
    __truediv__, __rtruediv__ = _on_values(operator.truediv), _on_values(operator.truediv, True)
    __floordiv__, __mod__, __pow__ = _on_values(operator.floordiv), _on_values(operator.mod), _on_values(operator.pow)
    __matmul__, __neg__ = _on_values(operator.matmul), _on_values(operator.neg)
    __eq__, __ne__ = _on_values(operator.eq), _on_values(operator.ne)
    __lt__, __le__ = _on_values(operator.lt), _on_values(operator.le)
    __gt__, __ge__ = _on_values(operator.gt), _on_values(operator.ge)


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _each(call: str, tensors: Any, function: Callable[[Any], Any]) -> Any:
    """A function of one tensor, or a tuple of it for several."""
    several = isinstance(tensors, list | tuple)
    if not all(isinstance(tensor, EngineTensor) for tensor in (tensors if several else [tensors])):
        raise TypeError(f"{call}: ys and xs must be tensors or sequences of them, not {tensors!r}.")
    return tuple(map(function, tensors)) if several else function(tensors)


def _is_batched(call: str, batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"{call}: batch_axis must be None or 0, not {batch_axis!r}.")
    return batch_axis == 0


def jacobian(ys: Tensor | Sequence[Tensor], xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """A lazy Jacobian of shape `ys.shape + xs.shape`, with a batch axis counted once. Sequences give tuples of them."""
    batched = _is_batched("jacobian", batch_axis)
    return _each("jacobian", ys, lambda y: _each("jacobian", xs, lambda x: Jacobian(y, x, batched)))


def check_single(call: str, y: Any, batched: bool, error: type[Exception]) -> None:
    if not isinstance(y, EngineTensor) or any(extent != 1 for extent in y.shape[batched:]):
        found = f"has shape {list(y.shape)}" if isinstance(y, EngineTensor) else f"is a {type(y).__name__}"
        raise error(f"{call}: what is differentiated must be one element{' per sample' * batched}, but it {found}.")


def hessian(ys: Tensor, xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The lazy second derivatives of one element, or of one per sample. Several `xs` give a tuple of tuples of them."""
    batched = _is_batched("hessian", batch_axis)
    check_single("hessian", ys, batched, ValueError)

    def blocks(x: Tensor) -> Any:
        (slope,) = or_zeros(pulled_back([ys], [x]), [x])
        return _each("hessian", xs, lambda other: Hessian(slope, other, batched))

    return _each("hessian", xs, blocks)
