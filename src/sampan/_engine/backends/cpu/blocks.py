"""Products and transposes of blocks that fit in cache, for kernels that do more than one thing to a block.

They are routines, so each is compiled once however many places call it.
"""

from __future__ import annotations

from typing import TypeAlias

from sampan._engine.backends.cpu import tile
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.tile import ROWS, SHORT, UNROLLED
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import Pointer, V, minimum, select
from sampan._engine.dsl.values import transpose
from sampan._engine.runtime.kernel import Kernel, Routine, routine

Index: TypeAlias = "V | int"
Matrix: TypeAlias = "tuple[Pointer, Index, Index]"  # its first element, and the steps between rows and between columns

_LINE = 64  # bytes
_PANEL_BYTES = 16 << 10  # of b at a time, which stays in L1 while the rows of a go by


@routine
def _multiply(f: Routine, dtype: DType) -> None:
    recipe, rows, depth, columns = f.pointer_at(f.parameter(), int64), f.parameter(), f.parameter(), f.parameter()
    a, a_row, a_step = f.pointer_at(f.parameter(), dtype), f.parameter(), f.parameter()
    b, b_step = f.pointer_at(f.parameter(), dtype), f.parameter()
    c, c_row, addend = f.pointer_at(f.parameter(), dtype), f.parameter(), f.parameter()
    width, block = recipe[1], recipe[2]
    # Each table repeats its last row, and is entered further down for a tile that has fewer rows than it could.
    a_rows, c_rows, run = f.stack(2 * ROWS, int64), f.stack(2 * ROWS, int64), f.stack(2, int64)
    for entry in range(2 * ROWS - 1):
        a_rows[entry], c_rows[entry] = a_row * min(entry, ROWS - 1), c_row * min(entry, ROWS - 1)

    with f.loop(0, depth, block) as start, f.loop(0, columns, width) as column:
        run[0], run[1] = start * a_step, minimum(block, depth - start)
        tiles, left = recipe + select(columns - column < width, 5, 3), f.variable(rows)
        panel, adds = b + (start * b_step + column), select(start.eq(0), addend, tile.ACCUMULATE)
        with f.forever() as leave_if:
            leave_if(left.value <= 0)
            short = (left.value <= SHORT) | ((left.value > ROWS) & (left.value <= 2 * SHORT))
            height = select(short, SHORT, ROWS)
            skipped = select(left.value < height, ROWS - left.value, 0)
            origin = rows - left.value - skipped
            operand = (a + origin * a_row, a_rows + skipped, a_step, run, 1)
            result = (c + (origin * c_row + column), c_rows + skipped, columns - column, adds)
            # Packed weights come from beyond L2, so each tile fetches a share of the block that follows.
            share = block * (_LINE // dtype.itemsize) // UNROLLED
            following = panel + (block * b_step + (rows - left.value + SHORT) // ROWS * share)
            f.call_at(tiles[short.to(int64)], *operand, panel, b_step, *result, following, _LINE)
            left.value -= height


def product_recipe(b: Builder, dtype: DType, width: int, columns: int, packed: bool = False) -> list[int]:
    """The table for a `Product` in panels of `width`. Every call's columns must leave the same remainder, or none.

    `packed` promises that the rows of b are `width` apart, and that the columns of a are adjacent.
    """
    lanes, edge = b.isa.lanes(dtype), columns % width or width
    shapes = [(width if columns >= width else edge), edge]
    tiles = [
        tile.tile(dtype, -(-extent // lanes), extent % lanes != 0, rows, None, width if packed else None)
        for extent in shapes
        for rows in (ROWS, SHORT)
    ]
    return [_multiply(dtype), width, max(_PANEL_BYTES // (width * dtype.itemsize), 128), *tiles]


class Product:
    """The kernel's side of `product_recipe`."""

    def __init__(self, k: Kernel, name: str) -> None:
        self._k, self._recipe = k, k.table(name)
        self.width = self._recipe[1]

    def __call__(
        self,
        c: tuple[Pointer, Index],
        a: Matrix,
        b: tuple[Pointer, Index],
        sizes: tuple[Index, Index, Index],
        addend: Index = tile.OVERWRITE,
    ) -> None:
        """c = a @ b, or with `tile.ACCUMULATE`, c += a @ b. `sizes` are the rows, the depth (not 0) and the columns.

        b and c have adjacent columns, and come with the step between rows. b is read in whole vectors.
        """
        self._k.call_at(self._recipe[0], self._recipe, *sizes, *a, *b, *c, addend)


@routine
def turn(f: Routine, dtype: DType) -> None:
    """(target, target_step, source, row_step, column_step, rows, columns): writes the source's transpose."""
    target, target_step = f.pointer_at(f.parameter(), dtype), f.parameter()
    source, row_step, column_step = f.pointer_at(f.parameter(), dtype), f.parameter(), f.parameter()
    rows, columns = f.parameter(), f.parameter()
    side = min(f.isa.lanes(dtype), 8)
    whole_rows, whole_columns = select(column_step.eq(1), rows & -side, 0), columns & -side
    with f.loop(0, whole_rows, side) as row, f.loop(0, whole_columns, side) as column:
        corner, mirrored = source + (row * row_step + column), target + (column * target_step + row)
        for line in range(side):  # the processor cannot foresee short rows that lie far apart
            (corner + (line + 2 * side) * row_step).prefetch()
            (mirrored + (line * target_step + 4 * side)).prefetch()
        for line, vector in enumerate(transpose([(corner + line * row_step).load(side) for line in range(side)])):
            (mirrored + line * target_step).store(vector)
    with f.loop(0, rows) as row, f.loop(select(row < whole_rows, whole_columns, 0), columns) as column:
        target[column * target_step + row] = source[row * row_step + column * column_step]
