"""Einstein summation, and the contraction of listed axes."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Attrs
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import einsum as contraction
from sampan.tensor._arguments import as_axis, as_int, as_ints, as_tensors
from sampan.tensor._calling import api
from sampan.tensor._promotion import converted, widest

if TYPE_CHECKING:
    from sampan.tensor import Tensor

_TERM = re.compile(r"([^\W\d_]*)(\.\.\.)?([^\W\d_]*)")
_UNNAMED = string.ascii_uppercase + "0123456789"  # for the axes of an ellipsis: no label of a folded equation is one


@functools.lru_cache(maxsize=512)
def _parsed(equation: str, ranks: tuple[int, ...]) -> Attrs:
    """As in Paddle, capitals and small letters are the same labels, and a faulty equation is an AssertionError."""

    def fault(problem: str) -> AssertionError:
        return AssertionError(f"einsum: in {equation!r}, {problem}")

    def parts(term: str) -> tuple[str, ...]:
        if (found := _TERM.fullmatch(term)) is None:
            raise fault(f"{term!r} must consist of letters and at most one '...'.")
        return found.groups("")

    left, arrow, right = "".join(equation.lower().split()).partition("->")
    if len(given := left.split(",")) != len(ranks):
        raise fault(f"there are {len(given)} terms, but {len(ranks)} operands were given.")
    terms, unnamed = [], ""
    for term, rank in zip(given, ranks):
        before, dots, after = parts(term)
        spare = rank - len(before + after)
        if spare < 0 or (spare and not dots):
            raise fault(f"{term!r} does not fit an operand of {rank} axes.")
        terms.append(before + _UNNAMED[:spare][::-1] + after)
        unnamed = max(unnamed, _UNNAMED[:spare][::-1], key=len)
    if not arrow:
        right = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    before, dots, after = parts(right)
    if "..." in left and not dots:
        raise fault("the output needs a '...', since an operand has one.")
    output = before + unnamed + after
    if odd := [label for label in before + after if label not in left or output.count(label) > 1]:
        raise errors.invalid_argument(
            "einsum", f"in {equation!r}, label '{odd[0]}' of the output must be an operand's, and appear only once."
        )
    return ("terms", tuple(terms)), ("output", output)


def _contracted(operands: Sequence[Any], attrs: Attrs) -> Tensor:
    kinds = {x._type.dtype for x in operands}
    if len(kinds) > 1 and all(kind.inexact for kind in kinds):
        operands = [converted(x, functools.reduce(widest, kinds)) for x in operands]
    return apply(contraction.einsum, operands, attrs)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiplies operands whose axes the equation labels, as in "ij,jk->ik", and sums over the labels not output.

    Without an arrow, the output has the labels that appear once, in alphabetical order. `...` stands for any number of
    axes, which broadcast. Three or more operands are multiplied in the order that takes the least arithmetic.
    """
    if not isinstance(equation, str):
        raise errors.invalid_type("einsum", f"the equation must be a string, not {type(equation).__name__}.")
    if not operands:
        raise AssertionError(f"einsum: {equation!r} needs at least one operand.")
    listed = len(operands) == 1 and isinstance(operands[0], list | tuple)
    tensors = as_tensors("einsum", "operands", operands[0] if listed else operands)
    return _contracted(tensors, _parsed(equation, tuple([len(x._type.shape) for x in tensors])))


def _paired_axes(axes: Any, x: Tensor, y: Tensor) -> list[tuple[int, int]]:
    axes = axes._read().tolist() if isinstance(axes, EngineTensor) else axes
    if not isinstance(axes, list | tuple):
        count = as_int("tensordot", "axes", axes)
        if not 0 <= count <= min(x.ndim, y.ndim):
            raise AssertionError(f"tensordot: shapes {list(x.shape)} and {list(y.shape)} lack {count} axes to pair.")
        return [(x.ndim - count + at, at) for at in range(count)]
    nested = axes and (isinstance(axes[0], list | tuple | range) or getattr(axes[0], "ndim", 0) > 0)
    first, second = (as_ints("tensordot", "axes", side) for side in ([*axes, ()][:2] if nested else (axes, ())))
    first, second = first + second[len(first) :], second + first[len(second) :]
    return [(as_axis("tensordot", a, x.ndim), as_axis("tensordot", b, y.ndim)) for a, b in zip(first, second)]


@api
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """Sums products over paired axes: the last n of x and the first n of y, one list for both, or a list for each.

    The shorter of two lists is continued from the longer. An extent of 1 broadcasts.
    """
    pairs = _paired_axes(axes, x, y)
    types.check_axes("tensordot", [a for a, _ in pairs], x._type.shape)
    types.check_axes("tensordot", [b for _, b in pairs], y._type.shape)
    labels = [chr(ord("a") + at) for at in range(x.ndim + y.ndim)]
    left, right = labels[: x.ndim], labels[x.ndim :]
    for a, b in pairs:
        if 1 not in (x.shape[a], y.shape[b]) and not types.same_extent(x.shape[a], y.shape[b]):
            raise AssertionError(f"tensordot: axis {a} of {list(x.shape)} differs from axis {b} of {list(y.shape)}.")
        right[b] = left[a]
    output = "".join(label for label in left + right if (label in left) != (label in right))
    return _contracted((x, y), (("terms", ("".join(left), "".join(right))), ("output", output)))
