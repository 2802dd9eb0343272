"""The micro-kernels. Both multiply pairs: two bfloat16 values that are neighbours in depth, held in one 32-bit word."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sampan._engine.core.dtypes import float32, int16, int32, int64, uint8
from sampan._engine.dsl import Pointer, V
from sampan._engine.runtime.kernel import Routine, routine

LANES = 16  # words in a vector, and in a row of a tile register, which has as many rows
SIDE = 2 * LANES  # the rows of a strip, the columns of a panel, and the depth of one step
DEPTH = 16 * SIDE  # the most that a strip holds: it then stays in L1 while the panels go by
PITCH = DEPTH // 2 + LANES  # words from row to row of a strip. At a power of two, the rows would share cache sets
_ROWS = 8  # of AVX512-BF16's tile: 16 sums in flight cover the instruction's latency


class _Operands(NamedTuple):
    """The parameters of either micro-kernel, which does this for each panel p:

    sums[p][i][j] = (sums[p][i][j] if `adds` else 0) + the sum over `pairs` pairs d of strip[i][d] . panels[p][d][j]

    `pairs` is a multiple of LANES. Only the first `height` rows matter, but all SIDE may be read and written.
    """

    strip: Pointer
    panels: Pointer
    panel_step: V
    panel_count: V
    pairs: V
    height: V
    sums: Pointer
    adds: V

    @staticmethod
    def of(f: Routine) -> _Operands:
        strip, panels = f.pointer_at(f.parameter(), int32), f.pointer_at(f.parameter(), int32)
        step, count, pairs, height = (f.parameter() for _ in range(4))
        sums, adds = f.pointer_at(f.parameter(), float32), f.parameter().ne(0)
        return _Operands(strip, panels, step, count, pairs, height, sums, adds)

    def panel(self, number: V) -> tuple[Pointer, Pointer]:
        """Its pairs and its sums."""
        return self.panels + number * self.panel_step, self.sums + number * (SIDE * SIDE)


def _configure(f: Routine) -> None:
    """Palette 1, with all eight registers at their largest: 16 rows of 64 bytes."""
    layout = f.stack(8, int64)
    layout.store(f.constant(0, int64, 8))
    layout.as_(uint8)[0] = 1
    (layout + 2).as_(int16).store(f.constant(4 * LANES, int16, 8))
    (layout + 6).as_(uint8).store(f.constant(LANES, uint8, 8))
    f.call("llvm.x86.ldtilecfg", layout)


@routine
def on_tile_registers(f: Routine) -> None:
    """Registers 0 to 3 hold the quarters of the sums, 4 and 5 the halves of the strip, 6 and 7 those of the panel.

    The configuration belongs to a thread, so each call sets it, and releases it for other libraries on that thread.
    """
    f.features = "amx-tile", "amx-bf16"
    given, quarters = _Operands.of(f), [(down, across) for down in (0, 1) for across in (0, 1)]

    def move(instruction: str, register: int, start: Pointer, pitch: int) -> None:
        f.call(f"llvm.x86.{instruction}64", f"i8 {register}", start, 4 * pitch)

    def move_sums(instruction: str, sums: Pointer) -> None:
        for register, (down, across) in enumerate(quarters):
            move(instruction, register, sums + (down * SIDE + across) * LANES, SIDE)

    def clear_sums() -> None:
        for register in range(len(quarters)):
            f.call("llvm.x86.tilezero", f"i8 {register}")

    _configure(f)
    with f.loop(0, given.panel_count) as number:
        panel, sums = given.panel(number)
        f.branch(given.adds, lambda: move_sums("tileloadd", sums), clear_sums)
        with f.loop(0, given.pairs, LANES) as pair:
            # Tile registers are not renamed, so each is loaded just before its first use, while others multiply.
            for register, (down, across) in enumerate(quarters):
                if not across:
                    move("tileloadd", 4 + down, given.strip + (pair + down * LANES * PITCH), PITCH)
                if not down:
                    move("tileloadd", 6 + across, panel + (pair * SIDE + across * LANES), SIDE)
                f.call("llvm.x86.tdpbf16ps", f"i8 {register}", f"i8 {4 + down}", f"i8 {6 + across}")
        move_sums("tilestored", sums)
    f.call("llvm.x86.tilerelease")


def _add_dot(total: V, left: V, right: V) -> V:
    f, type_ = total.f, f"<{SIDE} x bfloat>"
    halves = [f"{type_} {f.assign(f'bitcast {pairs} to {type_}')}" for pairs in (left, right)]
    return f.call("llvm.x86.avx512bf16.dpbf16ps.512", total, *halves, returns=float32, lanes=LANES)


@routine
def on_vector_registers(f: Routine) -> None:
    f.features = ("avx512bf16",)
    given = _Operands.of(f)
    with f.loop(0, given.panel_count) as number, f.loop(0, given.height, _ROWS) as top:
        (panel, sums), rows = given.panel(number), given.strip + top * PITCH
        places = [sums + (top * SIDE + at) for at in range(0, _ROWS * SIDE, LANES)]
        totals = [f.variable(f.constant(0, float32, LANES)) for _ in places]
        with f.when(given.adds):
            for total, place in zip(totals, places):
                total.value = place.load(LANES)
        with f.loop(0, given.pairs) as pair:
            across = [(panel + (pair * SIDE + at)).load(LANES) for at in (0, LANES)]
            for row in range(_ROWS):
                element = (rows + pair)[row * PITCH].splat(LANES)
                for total, vector in zip(totals[2 * row :], across):
                    total.value = _add_dot(total.value, vector, element)
        for total, place in zip(totals, places):
            place.store(total.value)


class Unit(NamedTuple):
    name: str  # as SAMPAN_ISA spells it
    needs: tuple[str, ...]
    routine: Callable[[], int]


AMX = Unit("amx", ("amx-tile", "amx-bf16"), on_tile_registers)
AVX512_BF16 = Unit("avx512-bf16", ("avx512bf16",), on_vector_registers)
