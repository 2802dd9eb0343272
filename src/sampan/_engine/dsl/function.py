"""A function under construction: its instructions, variables and control flow."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl.memory import Pointer
from sampan._engine.dsl.values import Operand, V, literal, select, type_text, unify

SELF = "@sampan.self"  # stands for the function's name, which is a digest of the finished text


class Variable:
    """A value that can be reassigned, in loops and branches too. It ends up in a register."""

    def __init__(self, initial: V) -> None:
        self._initial = initial
        self._slot = initial.f.reserve(initial.type)
        self.value = initial

    @property
    def value(self) -> V:
        like = self._initial
        return like.f.value(f"load {like.type}, ptr {self._slot}", like.dtype, like.lanes)

    @value.setter
    def value(self, value: Operand) -> None:
        self._initial.f.line(f"store {unify(value, self._initial)[0]}, ptr {self._slot}")


class Function:
    """Takes 64-bit words (integers or addresses) and returns one."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._entry: list[str] = []
        self._parameters: list[str] = []
        self._declarations: dict[str, str] = {}
        self._count = itertools.count()
        self.active: V | None = None  # in a loop's last, partial step: the lanes that hold real elements
        self.checks = False
        self.features: tuple[str, ...] = ()  # those that it needs beyond its instruction set's
        self.status = self.variable(0)

    # Values

    def line(self, text: str) -> None:
        self._lines.append(text)

    def assign(self, instruction: str) -> str:
        name = f"%v{next(self._count)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, dtype: DType, lanes: int = 1) -> V:
        return V(self, self.assign(instruction), dtype, lanes)

    def constant(self, value: Any, dtype: DType, lanes: int = 1) -> V:
        text = literal(value, dtype)
        return V(self, text if lanes == 1 else f"splat ({type_text(dtype)} {text})", dtype, lanes)

    def index(self, value: V | int) -> V:
        return value.to(dtypes.int64) if isinstance(value, V) else V(self, str(int(value)), dtypes.int64)

    def iota(self, lanes: int, dtype: DType) -> V:
        """0, 1, 2 and so on."""
        elements = ", ".join(f"{type_text(dtype)} {literal(lane, dtype)}" for lane in range(lanes))
        return V(self, f"<{elements}>", dtype, lanes) if lanes > 1 else self.constant(0, dtype)

    def first_lanes(self, count: V, lanes: int) -> V:
        """A mask of the first `count` lanes. The count may be negative or too large, within 32 bits."""
        return self.iota(lanes, dtypes.int32) < count.to(dtypes.int32)

    def parameter(self) -> V:
        self._parameters.append(name := f"%p{len(self._parameters)}")
        return V(self, name, dtypes.int64)

    def pointer_at(self, address: V, dtype: DType) -> Pointer:
        return Pointer(self, self.assign(f"inttoptr {address} to ptr"), dtype)

    def alignment(self, dtype: DType, lanes: int) -> int:
        """What a load or a store may assume of its address, in bytes."""
        return 1

    def reserve(self, type_: str) -> str:
        self._entry.append(f"{(name := f'%s{next(self._count)}')} = alloca {type_}")
        return name

    def variable(self, initial: V | int) -> Variable:
        return Variable(initial if isinstance(initial, V) else self.index(initial))

    def stack(self, count: int, dtype: DType) -> Pointer:
        """Uninitialised memory that lasts for this call. Keep a kernel's total under 256 KB."""
        return Pointer(self, self.reserve(f"[{count * dtype.itemsize} x i8], align 64"), dtype)

    # Calls

    def call(self, name: str, *arguments: Any, returns: DType | None = None, lanes: int = 1) -> Any:
        """Calls an intrinsic, a C function or another generated function. A Python int is passed as a word."""
        texts = [str(self.index(x) if isinstance(x, int) else x) for x in arguments]
        result = "void" if returns is None else type_text(returns, lanes)
        if not name.startswith("%"):
            kinds = [re.match(r"<[^>]*>|\S+", text)[0] for text in texts]  # type: ignore[index]
            self._declarations[name] = f"declare {result} @{name}({', '.join(kinds)})"
            name = "@" + name
        instruction = f"call {result} {name}({', '.join(texts)})"
        return self.line(instruction) if returns is None else self.value(instruction, returns, lanes)

    def call_at(self, address: V, *arguments: V | Pointer | int) -> V:
        """Calls a generated function by its address."""
        words = [x.address() if isinstance(x, Pointer) else x for x in arguments]
        return self.call(self.pointer_at(address, dtypes.uint8).name, *words, returns=dtypes.int64)

    @property
    def externals(self) -> list[str]:
        return [name for name in self._declarations if not name.startswith("llvm.")]

    def settle(self, value: V, constraint: str) -> V:
        """The same value, which must be in a register of that class by now. Nothing is scheduled across this."""
        call = f'call {value.type} asm sideeffect "", "={constraint},0,~{{memory}}"({value})'
        return self.value(call, value.dtype, value.lanes)

    # Control flow

    def _label(self) -> str:
        return f"b{next(self._count)}"

    def _go(self, target: str, then: str) -> None:
        self._lines += [f"br label %{target}", f"{then}:"]

    @contextmanager
    def when(self, condition: V) -> Iterator[None]:
        body, after = self._label(), self._label()
        self._lines += [f"br i1 {condition.name}, label %{body}, label %{after}", f"{body}:"]
        yield
        self._go(after, after)

    def branch(self, condition: V, yes: Callable[[], object], no: Callable[[], object]) -> None:
        """If and else, each emitted by a function."""
        first, second, after = self._label(), self._label(), self._label()
        self._lines += [f"br i1 {condition.name}, label %{first}, label %{second}", f"{first}:"]
        yes()
        self._go(after, second)
        no()
        self._go(after, after)

    @contextmanager
    def forever(self) -> Iterator[Callable[[V], None]]:
        """An endless loop. It yields a function that leaves the loop if its argument is true."""
        top, after = self._label(), self._label()

        def leave_if(condition: V) -> None:
            rest = self._label()
            self._lines += [f"br i1 {condition.name}, label %{after}, label %{rest}", f"{rest}:"]

        self._go(top, top)
        yield leave_if
        self._go(top, after)

    @contextmanager
    def loop(self, start: V | int, stop: V | int, step: V | int = 1) -> Iterator[V]:
        """Like range(), for a positive step."""
        counter = self.variable(start)
        with self.when(counter.value < stop), self.forever() as leave_if:
            index = counter.value
            yield index
            counter.value = following = index + step
            leave_if(following >= stop)

    def vectors(self, start: V | int, stop: V, lanes: int, body: Callable[[V, V | None], object]) -> None:
        """Emits `body(index, None)` for each whole vector in a range, and `body(index, mask)` for what is left."""
        whole = stop - ((stop - start) & (lanes - 1))
        with self.loop(start, whole, lanes) as index:
            body(index, None)
        with self.when(whole < stop):
            body(whole, self.first_lanes(stop - whole, lanes))

    def bisect(self, count: V, goes_before: Callable[[V], V]) -> V:
        """How many of the first `count` positions pass a test that only a leading run of them passes."""
        low, high = self.variable(0), self.variable(count)
        with self.forever() as leave_if:
            leave_if(low.value >= high.value)
            passed = goes_before(middle := (low.value + high.value) >> 1)
            low.value, high.value = select(passed, middle + 1, low.value), select(passed, high.value, middle)
        return low.value

    def require(self, condition: V) -> None:
        """Makes the function return a failure status unless the condition holds. Execution goes on."""
        failed = ~condition if self.active is None or condition.lanes == 1 else ~condition & self.active
        self.status.value = self.status.value | failed.any().to(dtypes.int64)
        self.checks = True

    def source(self) -> str:
        parameters = ", ".join(f"i64 {name}" for name in self._parameters)
        ending = f"ret {self.status.value}"
        extra = f' "target-features"="+{",+".join(self.features)}"' if self.features else ""
        header = f'define i64 {SELF}({parameters}) nounwind "probe-stack"="inline-asm"{extra} {{'
        return "\n".join([header, *self._entry, *self._lines, ending, "}", *self._declarations.values(), ""])
