"""Typed pointers. Offsets count elements, and the function says what alignment is assumed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl.values import Operand, V, select, type_suffix, type_text

if TYPE_CHECKING:
    from sampan._engine.dsl.function import Function


class Pointer:
    __slots__ = ("dtype", "f", "name", "stored")

    def __init__(self, f: Function, name: str, dtype: DType) -> None:
        self.f, self.name, self.dtype = f, name, dtype
        self.stored = dtypes.uint8 if dtype is dtypes.bool_ else dtype

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: V | int) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        step = f"getelementptr {type_text(self.stored)}, {self}, {self.f.index(offset)}"
        return Pointer(self.f, self.f.assign(step), self.dtype)

    def __getitem__(self, offset: V | int) -> V:
        return (self + offset).load()

    def __setitem__(self, offset: V | int, value: Operand) -> None:
        (self + offset).store(value if isinstance(value, V) else self.f.constant(value, self.dtype))

    def as_(self, dtype: DType) -> Pointer:
        return Pointer(self.f, self.name, dtype)

    def address(self) -> V:
        return self.f.value(f"ptrtoint {self} to i64", dtypes.int64)

    def otherwise(self, unless: V, other: Pointer) -> Pointer:
        """`other` where the condition holds, else this pointer."""
        return self.f.pointer_at(select(unless, other.address(), self.address()), self.dtype)

    def load(self, lanes: int = 1, mask: V | None = None, *, stride: V | None = None) -> V:
        """Reads `lanes` elements, adjacent or `stride` apart. Lanes that `mask` turns off read nothing and are 0."""
        zeros = self.f.constant(0, self.stored, lanes)
        if mask is None and stride is None:
            alignment = self.f.alignment(self.stored, lanes)
            value = self.f.value(f"load {zeros.type}, {self}, align {alignment}", self.stored, lanes)
        else:
            name, place, mask = self._masked("load", "gather", lanes, mask, stride)
            value = self.f.call(name, place, mask, zeros, returns=self.stored, lanes=lanes)
        return value.to(self.dtype)

    def store(self, value: V, mask: V | None = None, *, stride: V | None = None) -> None:
        assert value.dtype is self.dtype, f"storing {value.dtype} through a pointer to {self.dtype}"
        value = value.to(self.stored)
        if mask is None and stride is None:
            self.f.line(f"store {value}, {self}, align {self.f.alignment(self.stored, value.lanes)}")
        else:
            name, place, mask = self._masked("store", "scatter", value.lanes, mask, stride)
            self.f.call(name, value, place, mask)

    def _masked(self, adjacent: str, apart: str, lanes: int, mask: V | None, stride: V | None) -> tuple[str, str, V]:
        suffix = type_suffix(self.stored, lanes)
        mask = self.f.constant(True, dtypes.bool_, lanes) if mask is None else mask
        if stride is None:
            return f"llvm.masked.{adjacent}.{suffix}.p0", f"ptr align 1 {self.name}", mask
        offsets = self.f.iota(lanes, dtypes.int64) * stride
        places = self.f.assign(f"getelementptr {type_text(self.stored)}, {self}, {offsets}")
        return (
            f"llvm.masked.{apart}.{suffix}.v{lanes}p0",
            f"<{lanes} x ptr> align {self.stored.itemsize} {places}",
            mask,
        )

    def prefetch(self) -> None:
        self.f.call("llvm.prefetch.p0", self, "i32 0", "i32 3", "i32 1")

    # Sequentially consistent atomics on 64-bit words.

    def atomic_load(self) -> V:
        return self.f.value(f"load atomic i64, {self} seq_cst, align 8", dtypes.int64)

    def atomic(self, operation: str, value: V | int) -> V:
        """Applies add, xchg or the like, and returns the old value."""
        return self.f.value(f"atomicrmw {operation} {self}, {self.f.index(value)} seq_cst", dtypes.int64)

    def swap_if(self, expected: V | int, value: V | int) -> V:
        """Whether the word was `expected`, and so is now `value`."""
        pair = self.f.assign(f"cmpxchg {self}, {self.f.index(expected)}, {self.f.index(value)} seq_cst seq_cst")
        return self.f.value(f"extractvalue {{ i64, i1 }} {pair}, 1", dtypes.bool_)
