"""Python's operators on tensors. There is no `__iadd__`: as in Paddle, `x += y` binds x to a new tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import tensor as engine
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Op
from sampan._engine.ops import arithmetic, logic
from sampan.tensor import _binary, _indexing, _numbers, _products, _unary
from sampan.tensor._arguments import check_tensor
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import promote

if TYPE_CHECKING:
    from sampan.tensor import Tensor

Operator = Callable[[Any, Any], "Tensor"]
_COMPARABLE = (engine.Tensor, int, float, complex, np.ndarray, np.number, np.bool_)


def _operator(op: Op) -> Operator:
    call = op.name

    def method(x: Any, y: Any) -> Tensor:
        if isinstance(y, engine.Tensor) and x._type.dtype is y._type.dtype:
            return apply(op, (x, y))
        return apply(op, promote(call, x, y))

    return method


def _reflected(op: Op) -> Operator:
    return lambda x, y: apply(op, promote(op.name, x, y)[::-1])


def _equality(op: Op) -> Any:
    """Comparing with None, a string or a list is left to Python, which finds them unequal."""
    return lambda x, y: apply(op, promote(op.name, x, y)) if isinstance(y, _COMPARABLE) else NotImplemented


def _matrix(value: Any) -> Any:
    value = to_tensor(value) if isinstance(value, np.ndarray) else value
    check_tensor("matmul", "y", value)
    return value


class Operators(engine.Tensor):
    __array_ufunc__ = None  # so that `array + tensor` comes here
    __hash__ = object.__hash__

    __add__, __radd__ = _operator(arithmetic.add), _reflected(arithmetic.add)
    __sub__, __rsub__ = _operator(arithmetic.subtract), _reflected(arithmetic.subtract)
    __mul__, __rmul__ = _operator(arithmetic.multiply), _reflected(arithmetic.multiply)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floor_divide), _reflected(arithmetic.floor_divide)
    __mod__, __rmod__ = _operator(arithmetic.remainder), _reflected(arithmetic.remainder)
    __and__, __rand__ = _operator(logic.bitwise_and), _reflected(logic.bitwise_and)
    __or__, __ror__ = _operator(logic.bitwise_or), _reflected(logic.bitwise_or)
    __xor__, __rxor__ = _operator(logic.bitwise_xor), _reflected(logic.bitwise_xor)
    __lt__, __gt__ = _operator(logic.less_than), _reflected(logic.less_than)
    __le__, __ge__ = _operator(logic.less_equal), _reflected(logic.less_equal)
    __eq__, __ne__ = _equality(logic.equal), _equality(logic.not_equal)
    __truediv__ = _binary.quotient
    __pow__ = _binary.raised
    __abs__ = _unary.abs
    __getitem__ = _indexing.get
    __setitem__ = _indexing.put

    def __rtruediv__(self, other: Any) -> Tensor:
        return _binary.quotient(other, self)

    __div__, __rdiv__ = __truediv__, __rtruediv__

    def __rpow__(self, other: Any) -> Tensor:
        return _binary.raised(other, self)

    def __matmul__(self, other: Any) -> Tensor:
        return _products.product(self, other if isinstance(other, engine.Tensor) else _matrix(other))

    def __rmatmul__(self, other: Any) -> Tensor:
        return _products.product(_matrix(other), self)

    def __lshift__(self, other: Any) -> Tensor:
        return _numbers.shifted("<<", self, other, "left")

    def __rlshift__(self, other: Any) -> Tensor:
        return _numbers.shifted("<<", other, self, "left")

    def __rshift__(self, other: Any) -> Tensor:
        return _numbers.shifted(">>", self, other, "arithmetic")

    def __rrshift__(self, other: Any) -> Tensor:
        return _numbers.shifted(">>", other, self, "arithmetic")

    def __pos__(self) -> Any:
        return self
