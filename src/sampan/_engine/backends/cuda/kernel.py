"""The DSL as one thread of a grid sees it, and the decorator that turns a generator of such code into a kernel."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from sampan._engine.backends.cuda import ptx
from sampan._engine.core.dtypes import HALVES, DType, bfloat16, bool_, float32, float64, int16, int32, int64
from sampan._engine.dsl import Function, Pointer, V, Variable
from sampan._engine.dsl.function import SELF

WARP = 32
THREADS = 256  # in a block, unless a kernel says otherwise
WIDEST_ACCESS = 16  # bytes
_BLOCK = "llvm.nvvm.read.ptx.sreg.ctaid.x"


class Extent(NamedTuple):
    """An extent that indices are divided by. A GPU has no integer divider, so 32-bit ones are multiplied instead."""

    value: V
    magic: V | None

    @staticmethod
    def magic_of(extent: int) -> int:
        """The multiplier of Granlund and Montgomery (1994) in the low half, and their shift in the high half."""
        shift = (extent - 1).bit_length()
        return ((1 << 32) * ((1 << shift) - extent) // extent + 1) | shift << 32

    def divide(self, index: V) -> tuple[V, V]:
        """The quotient and the remainder of an index that is not negative."""
        if self.magic is None:
            quotient = index // self.value
        else:
            high = (index.to(int64, unsigned=True) * (self.magic & 0xFFFFFFFF)).shift_in_zeros(32).to(int32)
            quotient = (high + index).shift_in_zeros((self.magic >> 32).to(int32))
        return quotient, index - quotient * self.value


def unravel(index: V, extents: Sequence[Extent]) -> list[V]:
    """The coordinates of a position in C order, given every extent but the first."""
    coordinates = []
    for extent in reversed(extents):
        index, coordinate = extent.divide(index)
        coordinates.append(coordinate)
    return [index, *reversed(coordinates)]


class View:
    """A Ref of any strides, indexed by coordinates. Halves are read as float32, and rounded as they are written."""

    def __init__(self, k: Kernel, first: Pointer, strides: Sequence[V]) -> None:
        self._k, self._first, self._strides = k, first, strides

    def _at(self, coordinates: Sequence[V]) -> Pointer:
        parts = [at * stride for at, stride in zip(coordinates, self._strides, strict=True)]
        return self._first + functools.reduce(V.__add__, parts)

    def __getitem__(self, coordinates: Sequence[V]) -> V:
        return self._k.convert(self._at(coordinates).load(), widened(self._first.dtype))

    def __setitem__(self, coordinates: Sequence[V], value: V) -> None:
        self._at(coordinates).store(self._k.convert(value, self._first.dtype))


def widened(dtype: DType) -> DType:
    return float32 if dtype in HALVES else dtype


class Kernel(Function):
    """What each thread runs. The methods that take a name declare the arguments that `Builder.launch` fills in.

    Integers have the type `self.indices`, which is int32 unless the launch has a billion of something. All the
    threads of a warp must reach a shuffle together, and all those of a block a barrier. Kernels go on running after
    another has failed a check, so none may trust an index that it reads from memory.
    """

    def __init__(self, wide: bool, members: int = 1) -> None:
        """With several `members`, it runs that many launches side by side. See `Launch.joined`."""
        self._members = members
        self.indices = int64 if wide else int32
        super().__init__()
        self.status = self.variable(self.constant(False, bool_))
        self.threads = THREADS
        self.fields: list[tuple[str, str, Any]] = []  # name, kind, and the dtype or count
        self.kinds: list[str] = []
        self._shared: list[str] = []

    # Arguments

    def _field(self, name: str, kind: str, detail: Any = None, words: int = 1) -> list[V]:
        self.fields.append((name, kind, detail))
        self.kinds += [kind] * words
        return [self.parameter() for _ in range(words)]

    def pointer_at(self, address: V, dtype: DType) -> Pointer:
        place = self.assign(f"inttoptr {address} to ptr addrspace(1)")
        return Pointer(self, self.assign(f"addrspacecast ptr addrspace(1) {place} to ptr"), dtype)

    def input(self, name: str, dtype: DType) -> Pointer:
        """The first element of a Ref that is only read."""
        return self.pointer_at(self._field(name, "input", dtype)[0], dtype)

    def output(self, name: str, dtype: DType) -> Pointer:
        """The first element of a Ref that is written, and perhaps read too."""
        return self.pointer_at(self._field(name, "output", dtype)[0], dtype)

    def view(self, name: str, dtype: DType, rank: int, *, writes: bool = False) -> View:
        first = (self.output if writes else self.input)(name, dtype)
        return View(self, first, [word.to(self.indices) for word in self._field(name, "strides", rank, rank)])

    def integer(self, name: str) -> V:
        return self._field(name, "integer")[0].to(self.indices)

    def integers(self, name: str, count: int) -> list[V]:
        return [word.to(self.indices) for word in self._field(name, "integers", count, count)]

    def extents(self, name: str, count: int) -> list[Extent]:
        if self.indices is int64:
            return [Extent(value, None) for value in self.integers(name, count)]
        words = self._field(name, "extents", count, 2 * count)
        return [Extent(value.to(int32), magic) for value, magic in zip(words[::2], words[1::2], strict=True)]

    def number(self, name: str, dtype: DType) -> V:
        """A Python number converted to `dtype`, or the one element of a Ref that is on the host."""
        (word,) = self._field(name, "number", dtype)
        if dtype.kind != "f" and dtype not in HALVES:
            return (word & 0xFF if dtype is bool_ else word).to(dtype)
        return word.to({2: int16, 4: int32, 8: int64}[dtype.itemsize]).bits_as(dtype)

    # The grid

    def _register(self, name: str) -> V:
        return self.call(f"llvm.nvvm.read.ptx.sreg.{name}", returns=int32).to(self.indices)

    def thread(self) -> V:
        """This thread's number in its block."""
        return self._register("tid.x")

    def block(self, axis: str = "x") -> V:
        if axis == "x" and self._members > 1:
            return V(self, "%block", int32).to(self.indices)
        return self._register(f"ctaid.{axis}")

    def position(self, count: V) -> V:
        """This thread's number in the grid. Those from `count` on end here, so no shuffle or barrier may follow."""
        position = self.block() * self.threads + self.thread()
        self.leave_if(position >= count)
        return position

    def coordinates(self, order: Sequence[int]) -> list[V]:
        """This thread's element of the shape given to `Builder.cover`, whose axes are walked in `order`."""
        walked = unravel(self.position(self.integer("count")), self.extents("shape", len(order) - 1))
        return [walked[order.index(axis)] for axis in range(len(order))]

    def leave_if(self, condition: V) -> None:
        rest = self._label()
        self._lines += [f"br i1 {condition.name}, label %end, label %{rest}", f"{rest}:"]

    def shared(self, count: int, dtype: DType) -> Pointer:
        """Uninitialised memory that a block's threads have in common. Keep a kernel's total under 48 KB."""
        name = f"@shared{len(self._shared)}"
        self._shared.append(f"{name} = internal addrspace(3) global [{count * dtype.itemsize} x i8] undef, align 16")
        return Pointer(self, self.assign(f"addrspacecast ptr addrspace(3) {name} to ptr"), dtype)

    def barrier(self) -> None:
        self.call("llvm.nvvm.barrier.cta.sync.aligned.all", "i32 0")

    def shuffle(self, value: V, mode: str, operand: V | int) -> V:
        """Another lane's value: lane `operand` ("idx"), this lane xor it ("bfly"), or that many lanes lower ("up")."""
        lane = operand.to(int32) if isinstance(operand, V) else f"i32 {operand}"
        bounds = "i32 0" if mode == "up" else f"i32 {WARP - 1}"

        def moved(word: V) -> V:
            return self.call(f"llvm.nvvm.shfl.sync.{mode}.i32", "i32 -1", word, lane, bounds, returns=int32)

        if value.dtype.itemsize < 8:
            is_float = value.dtype is float32
            return moved(value.bits_as(int32)).bits_as(float32) if is_float else moved(value.to(int32)).to(value.dtype)
        bits = value.bits_as(int64)
        low, high = (moved(half.to(int32)).to(int64, unsigned=True) for half in (bits, bits >> 32))
        return (low | high << 32).bits_as(value.dtype)

    def ballot(self, condition: V) -> V:
        """An int32 with a bit for each lane of the warp in which the condition holds."""
        return self.call("llvm.nvvm.vote.ballot.sync", "i32 -1", condition, returns=int32)

    # Where a GPU differs from the processors that the DSL is written for

    def variable(self, initial: V | int) -> Variable:
        return Variable(initial if isinstance(initial, V) else self.constant(initial, self.indices))

    def alignment(self, dtype: DType, lanes: int) -> int:
        return min(dtype.itemsize * lanes, WIDEST_ACCESS)

    def call(self, name: str, *arguments: Any, returns: DType | None = None, lanes: int = 1) -> Any:
        """The C library's functions are libdevice's."""
        return super().call(name if "." in name else f"__nv_{name}", *arguments, returns=returns, lanes=lanes)

    def value(self, instruction: str, dtype: DType, lanes: int = 1) -> V:
        if not instruction.startswith("frem "):
            return super().value(instruction, dtype, lanes)
        _, type_, x, y = instruction.replace(",", "").split()  # LLVM would subtract a rounded product
        return self.call("fmod" if dtype is float64 else "fmodf", f"{type_} {x}", f"{type_} {y}", returns=dtype)

    def convert(self, x: V, dtype: DType) -> V:
        """`halves.convert`, with the instructions that a GPU has for it."""
        if x.dtype is dtype:
            return x
        if x.dtype is bfloat16:
            x = (x.bits_as(int16).to(int32, unsigned=True) << 16).bits_as(float32)
        elif x.dtype in HALVES:
            x = self.value(f"fpext half {self.assign(f'bitcast {x} to half')} to float", float32)
        if dtype not in HALVES:
            return x.to(dtype)
        type_ = "bfloat" if dtype is bfloat16 else "half"
        return self.value(f"bitcast {type_} {self.assign(f'fptrunc {x.to(float32)} to {type_}')} to i16", dtype)

    # Checks

    def require(self, condition: V) -> None:
        self.status.value = self.status.value | ~condition
        self.checks = True

    def unless_failed(self) -> None:
        """Ends here if a check has failed since the status word was last cleared."""
        self.leave_if(self.pointer_at(self._field("", "status")[0], int64).load().ne(0))

    def _choice_of_member(self) -> tuple[list[str], list[str]]:
        """The parameters of a bundle, and lines that find the block's member by bisection and take that one's words."""
        names = ["%first", *self._parameters]
        lines = [f"%global = call i32 @{_BLOCK}()", f"br label %members.0.{self._members}"]
        self._declarations[_BLOCK] = f"declare i32 @{_BLOCK}()"

        def bisect(low: int, high: int) -> None:
            lines.append(f"members.{low}.{high}:")
            if (middle := (low + high) // 2) == low:
                return lines.append("br label %chosen")
            lines.append(f"%start.{middle} = trunc i64 %first.{middle} to i32")
            lines.append(f"%before.{middle} = icmp slt i32 %global, %start.{middle}")
            lines.append(f"br i1 %before.{middle}, label %members.{low}.{middle}, label %members.{middle}.{high}")
            bisect(low, middle)
            return bisect(middle, high)

        bisect(0, self._members)
        lines.append("chosen:")
        members = range(self._members)
        lines += [
            f"{name} = phi i64 {', '.join(f'[{name}.{n}, %members.{n}.{n + 1}]' for n in members)}" for name in names
        ]
        lines += ["%start = trunc i64 %first to i32", "%block = sub i32 %global, %start"]
        self.kinds = ["integer", *self.kinds] * self._members
        return [f"{name}.{member}" for member in members for name in names], lines

    def source(self) -> str:
        self._go("end", "end")
        if self.checks:
            word, (mark,) = self.pointer_at(self._field("", "status")[0], int64), self._field("", "mark")
            with self.when(self.status.value), self.when(word.load().eq(0)):  # whoever races stores the same mark
                word.store(mark)
        names, choice = self._choice_of_member() if self._members > 1 else (self._parameters, [])
        parameters = ", ".join(f"i64 {name}" for name in names)
        header = f'define ptx_kernel void {SELF}({parameters}) convergent nounwind "nvvm.maxntid"="{self.threads}" {{'
        body = [header, *self._entry, *choice, *self._lines, "ret void", "}"]
        return "\n".join([*self._shared, *body, *self._declarations.values(), ""])


@dataclass(frozen=True, eq=False)
class Compiled:
    name: str  # of the PTX entry; it ends in a digest of the source
    source: str  # LLVM IR
    fields: tuple[tuple[str, str, Any], ...]
    kinds: tuple[str, ...]  # of the field that each word belongs to
    threads: int
    checks: bool

    def ptx(self, architecture: int) -> str:
        """For a compute capability written as a number, such as 80 or 90. The driver compiles it for later ones."""
        return ptx.translate(self.source, architecture, len(self.kinds))


KERNELS: dict[str, Compiled] = {}  # by name
Template: TypeAlias = Callable[..., Compiled]  # takes the arguments of a Kernel


def kernel(generate: Callable[..., None]) -> Callable[..., Template]:
    """Wraps `generate(k, *parameters)`. The parameters are hashable, and never extents: each set is compiled."""

    @functools.cache
    def build(parameters: tuple[Any, ...], wide: bool, members: int = 1) -> Compiled:
        generate(k := Kernel(wide, members), *parameters)
        source = k.source()
        digest = hashlib.sha256(f"{source}{k.fields}".encode()).hexdigest()[:16]
        name = f"{generate.__name__.strip('_')}_{digest}"
        made = Compiled(name, source.replace(SELF, f"@{name}"), tuple(k.fields), tuple(k.kinds), k.threads, k.checks)
        return KERNELS.setdefault(name, made)

    return lambda *parameters: functools.partial(build, parameters)
