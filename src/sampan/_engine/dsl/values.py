"""Scalars and vectors in registers, with Python's operators.

A Python number takes the type of the value beside it, and a scalar is spread over the lanes of a vector. Nothing is
reassociated or contracted behind the author's back: a fused multiply-add is asked for with `fma`.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import scalar_array

if TYPE_CHECKING:
    from sampan._engine.dsl.function import Function

Operand: TypeAlias = "V | bool | int | float"


@functools.cache
def type_text(dtype: DType, lanes: int = 1) -> str:
    """Half-precision values are only carried, as 16 bits: `halves` converts them."""
    named = {dtypes.bool_: "i1", dtypes.float32: "float", dtypes.float64: "double"}
    element = named.get(dtype) or f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def type_suffix(dtype: DType, lanes: int = 1) -> str:
    """A type as the names of intrinsics spell it."""
    element = type_text(dtype).replace("float", "f32").replace("double", "f64")
    return element if lanes == 1 else f"v{lanes}{element}"


def literal(value: Any, dtype: DType) -> str:
    if dtype is dtypes.bool_:
        return "true" if value else "false"
    if dtype is dtypes.int64 and type(value) is int and abs(value) < 1 << 63:  # nearly all are offsets
        return str(value)
    return _spelt(value.item() if isinstance(value, np.ndarray) else value, dtype, repr(value))


@functools.lru_cache(maxsize=512)
def _spelt(value: Any, dtype: DType, _spelling: str) -> str:
    """`_spelling` keeps apart values that are equal as keys, such as 0.0 and -0.0."""
    array = scalar_array(value, dtype)
    if dtype in dtypes.HALVES or dtype.kind != "f":
        return str(array.view(f"i{dtype.itemsize}"))
    return "0x" + struct.pack(">d", float(array)).hex()


def _binary(floating: str, signed: str, unsigned: str = "", flip: bool = False) -> Callable[[V, Operand], V]:
    def method(self: V, other: Operand) -> V:
        a, b = unify(other, self) if flip else unify(self, other)
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.f.value(f"{name} {a}, {b.name}", dtypes.bool_ if "cmp" in name else a.dtype, a.lanes)

    return method


class V:
    """A value of `lanes` elements. On integers, // and % truncate, as in C."""

    __slots__ = ("dtype", "f", "lanes", "name")

    def __init__(self, f: Function, name: str, dtype: DType, lanes: int = 1) -> None:
        self.f, self.name, self.dtype, self.lanes = f, name, dtype, lanes

    @property
    def type(self) -> str:
        return type_text(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known until it runs: use select() or Function.when().")

    __add__, __radd__ = _binary("fadd", "add"), _binary("fadd", "add", flip=True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", flip=True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", flip=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", flip=True)
    __floordiv__, __mod__ = _binary("", "sdiv", "udiv"), _binary("frem", "srem", "urem")
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    shift_in_zeros = _binary("", "lshr")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt", "icmp ult"), _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt"), _binary("fcmp oge", "icmp sge", "icmp uge")
    eq, ne = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __neg__(self) -> V:
        return self.f.value(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> V:
        return self ^ -1

    def __abs__(self) -> V:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else select(self < 0, -self, self)

    def like(self, value: Any) -> V:
        """A constant of this type."""
        return self.f.constant(value, self.dtype, self.lanes)

    def intrinsic(self, name: str, *others: Operand) -> V:
        """An elementwise LLVM intrinsic, such as sqrt, floor or copysign."""
        first, *rest = unify(self, *others)
        suffix = type_suffix(first.dtype, first.lanes)
        return self.f.call(f"llvm.{name}.{suffix}", first, *rest, returns=first.dtype, lanes=first.lanes)

    def to(self, dtype: DType, *, unsigned: bool = False) -> V:
        """Converts by value. `unsigned` reads an integer as if it had no sign."""
        source = self.dtype
        if dtype is source:
            return self
        if dtype is dtypes.bool_:
            return self.ne(0)
        unsigned |= source.kind in "bu"
        if source.kind == "f" and dtype.kind != "f":
            wide = dtypes.int64 if dtype is dtypes.int64 else dtypes.int32
            raw = self._converted("fptosi", wide)  # undefined when out of range, until frozen
            return self.f.value(f"freeze {raw}", wide, self.lanes).to(dtype)
        if dtype.kind == "f":
            resize = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
            return self._converted(resize if source.kind == "f" else "uitofp" if unsigned else "sitofp", dtype)
        if source is dtypes.bool_ or dtype.itemsize > source.itemsize:
            return self._converted("zext" if unsigned else "sext", dtype)
        return self._converted("trunc" if dtype.itemsize < source.itemsize else "bitcast", dtype)

    def bits_as(self, dtype: DType) -> V:
        return self._converted("bitcast", dtype)

    def _converted(self, instruction: str, dtype: DType) -> V:
        return self.f.value(f"{instruction} {self} to {type_text(dtype, self.lanes)}", dtype, self.lanes)

    def splat(self, lanes: int) -> V:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, "vectors of different widths cannot be combined"
        return V(self.f, "poison", self.dtype, lanes).with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: V | int) -> V:
        return self if self.lanes == 1 else self.f.value(f"extractelement {self}, {self.f.index(index)}", self.dtype)

    def with_lane(self, index: V | int, value: V) -> V:
        if self.lanes == 1:
            return value
        return self.f.value(f"insertelement {self}, {value}, {self.f.index(index)}", self.dtype, self.lanes)

    def shuffle(self, picks: Sequence[int], other: V | None = None) -> V:
        """Picks lanes from this vector followed by `other`."""
        if len(picks) == 1:
            return self.lane(picks[0])
        order = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        second = f"{self.type} poison" if other is None else other
        return self.f.value(f"shufflevector {self}, {second}, {order}", self.dtype, len(picks))

    def fold(self, combine: Callable[[V, V], V]) -> V:
        """Reduces the lanes to a scalar, in a fixed tree."""
        value = self
        while (half := value.lanes // 2) > 0:
            value = combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
        return value

    def any(self) -> V:
        if self.lanes == 1:
            return self
        return self.f.call(f"llvm.vector.reduce.or.v{self.lanes}i1", self, returns=dtypes.bool_)


def unify(*operands: Operand) -> list[V]:
    """The operands with one element type and one number of lanes."""
    values = [operand for operand in operands if isinstance(operand, V)]
    if len(values) == len(operands) and len({(value.dtype, value.lanes) for value in values}) == 1:
        return values
    first, lanes = values[0], max(value.lanes for value in values)
    assert all(value.dtype is first.dtype for value in values), f"mixed types: {[value.type for value in values]}"
    return [x.splat(lanes) if isinstance(x, V) else first.f.constant(x, first.dtype, lanes) for x in operands]


def select(condition: V, yes: Operand, no: Operand) -> V:
    """Two Python numbers are taken as indices."""
    if not isinstance(yes, V) and not isinstance(no, V):
        yes = condition.f.constant(yes, dtypes.int64)
    a, b = unify(yes, no)
    lanes = max(condition.lanes, a.lanes)
    a, b = a.splat(lanes), b.splat(lanes)
    return a.f.value(f"select {condition}, {a}, {b}", a.dtype, lanes)


def fma(a: Operand, b: Operand, c: Operand) -> V:
    """a * b + c, rounded once where the instruction set allows."""
    x, y, z = unify(a, b, c)
    return x.intrinsic("fmuladd", y, z) if x.dtype.kind == "f" else x * y + z


def maximum(a: Operand, b: Operand) -> V:
    """One instruction. It gives `b` if either is NaN."""
    x, y = unify(a, b)
    return select(x > y, x, y)


def minimum(a: Operand, b: Operand) -> V:
    """One instruction. It gives `b` if either is NaN."""
    x, y = unify(a, b)
    return select(x < y, x, y)


def transpose(rows: Sequence[V]) -> list[V]:
    """Transposes a square of vectors by swapping ever smaller blocks across its diagonal."""
    size, rows = len(rows), list(rows)
    block = size // 2
    while block:
        low = [size + lane - block if lane & block else lane for lane in range(size)]
        high = [size + lane if lane & block else lane + block for lane in range(size)]
        for top in (row for row in range(size) if not row & block):
            a, b = rows[top], rows[top + block]
            rows[top], rows[top + block] = a.shuffle(low, b), a.shuffle(high, b)
        block //= 2
    return rows
