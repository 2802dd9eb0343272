"""Sums of products over labelled axes, as a chain of matrix products."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops.matrices import diagonal
from sampan._engine.ops.products import matmul
from sampan._engine.ops.reductions import drop_axes, sum_
from sampan._engine.ops.shapes import EVERYTHING, reshape, subscript, transpose

Terms: TypeAlias = tuple[str, ...]  # for each operand, a character per axis
_EXHAUSTIVE_UP_TO = 5  # operands; the search for the best order grows faster than their factorial
_NUMPY_LABELS = 52


class _Factor(NamedTuple):
    x: Any
    labels: str

    def ordered(self, labels: str) -> Any:
        return self.x if labels == self.labels else transpose(self.x, perm=tuple(map(self.labels.index, labels)))

    def spread(self, labels: str) -> Any:
        """With an axis for each of `labels`, of extent 1 where this factor has none."""
        x = self.ordered(_among(labels, self.labels))
        index = tuple(EVERYTHING if label in self.labels else None for label in labels)
        return subscript(x, index=index) if None in index else x

    def summed(self, kept: Collection[str]) -> _Factor:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        return _Factor(sum_(self.x, axes=axes, keepdim=False), _among(self.labels, kept)) if axes else self


def _among(labels: str, wanted: Collection[str]) -> str:
    return "".join(label for label in labels if label in wanted)


def _extents(shapes: Sequence[Shape], terms: Terms) -> dict[str, int]:
    """Each label's extent. Between operands, one of 1 broadcasts."""
    extents: dict[str, int] = {}
    for shape, term in zip(shapes, terms, strict=True):
        for label, extent in zip(term, shape, strict=True):
            before = extents.get(label, 1)
            agrees = 1 in (before, extent) or types.same_extent(before, extent)
            if not (agrees and types.same_extent(extent, shape[term.index(label)])):
                which = f"label '{label}'" if label.islower() else "'...'"
                listed = ", ".join(str(list(shape)) for shape in shapes)
                raise errors.invalid_argument("einsum", f"{which} stands for unequal extents in shapes {listed}.")
            if before == 1 or (before == UNKNOWN and extent != 1):
                extents[label] = extent
    return extents


def _are_pending(extents: dict[str, int]) -> bool:
    return any(isinstance(extent, types.Pending) for extent in extents.values())


def _distinct(x: Any, term: str) -> _Factor:
    """Drops the axes of extent 1, which is all that broadcasting takes, and takes the diagonal of a repeated label."""
    ones = tuple(axis for axis, extent in enumerate(x.shape) if extent == 1)
    x, term = drop_axes(x, ones), "".join(label for axis, label in enumerate(term) if axis not in ones)
    while twice := next((label for label in term if term.count(label) > 1), ""):
        pair = (term.index(twice), term.rindex(twice))
        others = [axis for axis in range(len(term)) if axis not in pair]
        x = diagonal(transpose(x, perm=(*others, *pair)), offset=0)
        term = "".join(term[axis] for axis in others) + twice
    return _Factor(x, term)


def _paired(a: _Factor, b: _Factor, kept: str, extents: dict[str, int]) -> _Factor:
    def count(labels: str) -> int:
        return math.prod(extents[label] for label in labels)

    a, b = a.summed(kept + b.labels), b.summed(kept + a.labels)
    if kept[-1:] and kept[-1] in a.labels and kept[-1] not in b.labels:  # the result's last axis should be a column
        a, b = b, a
    larger = a.labels if _are_pending(extents) else max(a.labels, b.labels, key=count)
    shared = _among(larger, set(a.labels) & set(b.labels))  # spares the larger a copy
    batch, inner = _among(kept, shared), _among(shared, set(shared) - set(kept))
    rows, columns = (_among(each.labels, set(each.labels) - set(shared)) for each in (a, b))
    if not inner or not (rows or columns):
        labels = _among(kept, a.labels + b.labels) + inner
        return _Factor(a.spread(labels) * b.spread(labels), labels).summed(kept)
    leading = tuple(extents[label] for label in batch)
    left = reshape(a.ordered(batch + rows + inner), shape=(*leading, count(rows), count(inner)))
    right = reshape(b.ordered(batch + inner + columns), shape=(*leading, count(inner), count(columns)))
    labels = batch + rows + columns
    return _Factor(reshape(matmul(left, right, None), shape=tuple(extents[label] for label in labels)), labels)


def contraction_order(terms: Sequence[str], output: str, extents: dict[str, int]) -> list[tuple[int, ...]]:
    """Each step removes the factors at some positions, and appends their product."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys("".join(terms)))}
    if len(terms) <= 2 or len(numbers) > _NUMPY_LABELS or 0 in extents.values() or _are_pending(extents):
        return [tuple(range(len(terms)))]
    arguments: list[Any] = []
    for term in terms:
        arguments += [np.broadcast_to(False, [extents[label] for label in term]), [numbers[label] for label in term]]
    search = ("optimal" if len(terms) <= _EXHAUSTIVE_UP_TO else "greedy", 1 << 62)  # the number lifts a memory limit
    path: Any = np.einsum_path(*arguments, [numbers[label] for label in _among(output, numbers)], optimize=search)
    return path[0][1:]


@composite()
def einsum(*xs: Any, terms: Terms, output: str) -> Any:
    """The product of the operands, summed over the labels that the output lacks. Capitals stand for an ellipsis."""
    extents = _extents([x.shape for x in xs], terms)
    factors = list(map(_distinct, xs, terms))
    for step in contraction_order([factor.labels for factor in factors], output, extents):
        product, *chosen = [factors.pop(position) for position in sorted(step, reverse=True)][::-1]
        while chosen:
            other = chosen.pop(0)
            later = "".join(factor.labels for factor in factors + chosen)
            product = _paired(product, other, "".join(dict.fromkeys(output + later)), extents)
        factors.append(product)
    return factors[0].summed(output).spread(output)


@einsum.type_rule
def _(*xs: TensorType, terms: Terms, output: str) -> TensorType:
    extents = _extents([x.shape for x in xs], terms)
    return TensorType(tuple(extents[label] for label in output), types.common_dtype("einsum", dtypes.NUMBERS, *xs))
