"""A software model of the AMX and AVX512-BF16 instructions, after the pseudocode in Intel's manual.

`modelled` swaps each such instruction for plain code as a kernel is written, and changes nothing else in it.
"""

import contextlib
import dataclasses
from unittest import mock

import numpy as np

from sampan._engine.backends.cpu.halves import choice
from sampan._engine.core import settings
from sampan._engine.core.dtypes import float32, int16, int32, int64, uint8
from sampan._engine.dsl import Function, V, fma
from sampan._engine.runtime import isa
from sampan._engine.runtime.kernel import Routine

TARGET = dataclasses.replace(isa.available()[0], name="modelled", vector_bytes=64, registers=32)
FAULTS = np.zeros(1, np.int64)  # how often a processor would have raised an exception, or tiles were left in use
RUNS = np.zeros(1, np.int64)  # dot-product instructions


def _count(f, counter):
    """The counters' addresses are in the code, so they are symbols: the code is cached on disk."""
    f.pointer_at(f.value(f"ptrtoint ptr @{counter} to i64", int64), int64).atomic("add", 1)
    f._declarations[counter] = f"@{counter} = external global i64"


def _fault_unless(f, condition):
    with f.when(~condition):
        _count(f, "pair_model_faults")


def _split(pairs):
    """The even and the odd element of each pair, as float32."""
    return (pairs << 16).bits_as(float32), (pairs & -0x10000).bits_as(float32)


def vector_dot(f, total, left, right):
    """VDPBF16PS adds the odd product, and then the even one."""
    _count(f, "pair_model_runs")
    sides = [_split(f.value(f"bitcast {pairs} to <16 x i32>", int32, 16)) for pairs in (left, right)]
    for half in (1, 0):
        total = fma(sides[0][half], sides[1][half], total)
    return total


class Tiles:
    """Eight registers of up to 16 rows of 64 bytes, and the configuration that gives each its shape."""

    def __init__(self, f):
        self.f, self.data, self.layout = f, f.stack(8 * 256, int32), f.stack(64, uint8)
        self.tilerelease()

    def shape(self, register):
        """Rows, and words in a row. Using a register that has no shape is a fault."""
        rows, size = self.layout[48 + register].to(int64), self.layout.as_(int16)[8 + register].to(int64)
        _fault_unless(self.f, self.layout[0].eq(1) & (rows > 0) & (size > 0) & (size & 3).eq(0))
        return rows, size >> 2

    def row(self, register, row):
        return self.data + (row * 16 + register * 256)

    def ldtilecfg(self, source):
        f, given = self.f, source.as_(uint8).load(64)
        # Palette 1, no restart row, at most 64 bytes in 16 rows, and zeros in all that is reserved.
        most = [1] + [0] * 15 + [64, 0] * 8 + [0] * 16 + [16] * 8 + [0] * 8
        _fault_unless(f, ~(given > V(f, f"<{', '.join(f'i8 {limit}' for limit in most)}>", uint8, 64)).any())
        self.layout.store(given)
        for register in range(8):
            self.tilezero(register)

    def tilerelease(self):
        self.layout.store(self.f.constant(0, uint8, 64))

    def tilezero(self, register):
        self.shape(register)
        with self.f.loop(0, 16) as row:
            self.row(register, row).store(self.f.constant(0, int32, 16))

    @contextlib.contextmanager
    def rows_in_memory(self, register, start, stride):
        rows, words = self.shape(register)
        with self.f.loop(0, rows) as row:
            yield self.row(register, row), (start.as_(uint8) + row * stride).as_(int32), self.f.first_lanes(words, 16)

    def tileloadd64(self, *operands):
        with self.rows_in_memory(*operands) as (row, memory, mask):
            row.store(memory.load(16, mask))

    def tilestored64(self, *operands):
        with self.rows_in_memory(*operands) as (row, memory, mask):
            memory.store(row.load(16), mask)

    def tdpbf16ps(self, c, a, b):
        """Even and odd products are summed apart, then added together, and then added to c."""
        assert len({c, a, b}) == 3
        f, ((m, n), (a_rows, depth), (b_rows, b_words)) = self.f, map(self.shape, (c, a, b))
        _fault_unless(f, m.eq(a_rows) & depth.eq(b_rows) & n.eq(b_words))
        _count(f, "pair_model_runs")
        with f.loop(0, m) as row:
            sums = [f.variable(f.constant(0, float32, 16)) for _ in range(2)]
            with f.loop(0, depth) as pair:
                for total, x, y in zip(sums, _split(self.row(a, row)[pair]), _split(self.row(b, pair).load(16))):
                    total.value = fma(x, y, total.value)
            target = self.row(c, row).as_(float32)
            target.store(target.load(16) + (sums[0].value + sums[1].value))


def _call(f, name, *arguments, **named):
    instruction = name.removeprefix("llvm.x86.")
    if instruction == "avx512bf16.dpbf16ps.512":
        return vector_dot(f, *arguments)
    if not hasattr(Tiles, instruction):
        return Function.call(f, name, *arguments, **named)
    if not hasattr(f, "tiles"):
        f.tiles = Tiles(f)
    registers = [int(each.removeprefix("i8 ")) if isinstance(each, str) else each for each in arguments]
    return getattr(f.tiles, instruction)(*registers)


def _source(f):
    if hasattr(f, "tiles"):
        _fault_unless(f, f.tiles.layout[0].eq(0))
    f.features = ()
    return Function.source(f)


@contextlib.contextmanager
def modelled(*units, permitted=True, cap=None):
    """A machine with those units. Run ops on TARGET."""
    from llvmlite import binding

    binding.add_symbol("pair_model_faults", FAULTS.ctypes.data)
    binding.add_symbol("pair_model_runs", RUNS.ctypes.data)
    FAULTS[0] = RUNS[0] = 0
    with (
        mock.patch.object(Routine, "call", _call),
        mock.patch.object(Routine, "source", _source),
        mock.patch.object(isa, "features", lambda: frozenset(name for unit in units for name in unit.needs)),
        mock.patch.object(choice, "tiles_permitted", lambda: permitted),
        mock.patch.object(settings, "isa", cap),
    ):
        choice._works.cache_clear()
        try:
            yield
        finally:
            choice._works.cache_clear()
    assert FAULTS[0] == 0
