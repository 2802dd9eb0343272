"""Comparisons, and logical and bitwise functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import elementary, logic
from sampan.tensor._arguments import as_number, known_shape
from sampan.tensor._binary import Operand, binary
from sampan.tensor._calling import api, inplace, named
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import converted, promote

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "allclose", "bitwise_and", "bitwise_and_", "bitwise_invert", "bitwise_invert_", "bitwise_not", "bitwise_not_",
    "bitwise_or", "bitwise_or_", "bitwise_xor", "bitwise_xor_", "eq", "equal", "equal_", "equal_all", "ge", "greater",
    "greater_equal", "greater_equal_", "greater_than", "greater_than_", "gt", "is_empty", "is_tensor", "isclose", "le",
    "less", "less_", "less_equal", "less_equal_", "less_than", "less_than_", "logical_and", "logical_and_",
    "logical_not", "logical_not_", "logical_or", "logical_or_", "logical_xor", "logical_xor_", "lt", "ne", "not_equal",
    "not_equal_",
]  # fmt: skip

equal = eq = binary(logic.equal, "x == y.")
not_equal = ne = binary(logic.not_equal, "x != y.")
less_than = less = lt = binary(logic.less_than, "x < y.")
less_equal = le = binary(logic.less_equal, "x <= y.")
greater_than = greater = gt = binary(logic.less_than, "x > y.", "greater_than", swapped=True)
greater_equal = ge = binary(logic.less_equal, "x >= y.", "greater_equal", swapped=True)


def _connectives(op: Op, word: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def logical(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return apply(op, (converted(x, dtypes.bool_), converted(y, dtypes.bool_)))

    def bitwise(x: Tensor, y: Operand, out: Tensor | None = None, name: str | None = None) -> Tensor:
        return op(*promote(op.name, x, y))

    return (
        api(named(logical, f"logical_{word}", f"x {word} y, where whatever is not zero is true.")),
        api(named(bitwise, op.name, f"x {word} y, bit by bit.")),
    )


logical_and, bitwise_and = _connectives(logic.bitwise_and, "and")
logical_or, bitwise_or = _connectives(logic.bitwise_or, "or")
logical_xor, bitwise_xor = _connectives(logic.bitwise_xor, "xor")


@api
def logical_not(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Which elements are zero."""
    return logic.bitwise_not(converted(x, dtypes.bool_))


@api
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """Each bit inverted."""
    return logic.bitwise_not(x)


@api
def isclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Tensor:
    """Where |x - y| <= atol + rtol * |y|."""
    rtol, atol = as_number("isclose", "rtol", rtol), as_number("isclose", "atol", atol)
    return _close(x, y, rtol=rtol, atol=atol, equal_nan=bool(equal_nan), everywhere=False)


@fused("isclose")
def _close(x: Tensor, y: Tensor, *, rtol: float, atol: float, equal_nan: bool, everywhere: bool) -> Tensor:
    if everywhere and not types.same_shape(x._type.shape, y._type.shape):
        raise errors.precondition_not_met("allclose", f"shapes {list(x.shape)} and {list(y.shape)} must be equal.")
    wide = dtypes.complex128 if "c" in (x.dtype.kind, y.dtype.kind) else dtypes.float64
    a, b = converted(x.detach(), wide), converted(y.detach(), wide)
    gap = (a - b).abs()
    close = (a == b) | ((gap <= b.abs() * rtol + atol) & elementary.isfinite(gap))
    close = close | (a.isnan() & b.isnan()) if equal_nan else close
    return close.all() if everywhere else close


@api
def allclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Tensor:
    """Whether tensors of one shape are `isclose` everywhere."""
    rtol, atol = as_number("allclose", "rtol", rtol), as_number("allclose", "atol", atol)
    return _close(x, y, rtol=rtol, atol=atol, equal_nan=bool(equal_nan), everywhere=True)


@api
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    return equal(x, y).all() if known_shape(x) == known_shape(y) else to_tensor(False)


@api
def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether the tensor has no elements, as a 0-D tensor."""
    return to_tensor(0 in known_shape(x))


@api
def is_tensor(x: Any) -> bool:
    """Whether the object is a tensor."""
    return isinstance(x, EngineTensor)


equal_, not_equal_, less_than_, less_equal_ = map(inplace, (equal, not_equal, less_than, less_equal))
greater_than_, greater_equal_ = inplace(greater_than), inplace(greater_equal)
logical_and_, logical_or_, logical_xor_ = map(inplace, (logical_and, logical_or, logical_xor))
bitwise_and_, bitwise_or_, bitwise_xor_ = map(inplace, (bitwise_and, bitwise_or, bitwise_xor))
logical_not_, bitwise_not_ = inplace(logical_not), inplace(bitwise_not)
bitwise_invert, bitwise_invert_, less_ = bitwise_not, bitwise_not_, less_than_
