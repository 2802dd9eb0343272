"""What the sweeps of all recurrent layers share: how they are cut into tasks, and the product within each step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.backends.cpu.blocks import Product, product_recipe
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.contraction import LONGEST_TASK
from sampan._engine.backends.cpu.tile import ROWS
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import Pointer, V, minimum, vmath
from sampan._engine.runtime.kernel import Compiled, Kernel

_MAX_ROWS = 8 * ROWS
_RUN_BYTES = 512  # of one gate of one row in a block: whole panels, and long enough to stream
_CACHED_BYTES = 256 << 10  # weights that every thread can keep all of
_TASK = 1 << 17  # multiply-adds, at least


class Sweep:
    """A task is some rows and some panels of units, for one step or for all of them.

    `position` counts steps in the order of the sweep. Sequences are dense, and addressed by their row of units.
    """

    def __init__(self, k: Kernel, dtype: DType, ragged: bool) -> None:
        self.k, self.lanes, self._ragged = k, k.isa.lanes(dtype), ragged
        self.weights, self._lengths = k.input("weights", dtype), k.input("lengths", int64)
        self.product = Product(k, "product")
        self.batch, self.steps, self.size = k.integers("sizes", 3)
        self.row_step, self._time_step, self._first, self.direction = k.integers("walk", 4)
        self._counts, self._blocks = k.integers("counts", 3), k.integers("blocks", 3)
        self.width = _RUN_BYTES // dtype.itemsize
        self.sums = k.stack(_MAX_ROWS * 4 * self.width, dtype)

    @contextmanager
    def blocks(self) -> Iterator[tuple[V, V]]:
        """Yields the position and the step of each block of work."""
        k, (span, rows, columns), width = self.k, self._blocks, self.width
        with k.tasks() as task:
            round_, group, row_block = unravel(task, self._counts)
            self.top, left = row_block * rows, group * columns
            self.rows, right = minimum(rows, self.batch - self.top), minimum(left + columns, self.size)
            with (
                k.loop(round_ * span, (round_ + 1) * span) as position,
                k.loop(left, right, width) as self.column,
            ):
                self.columns = minimum(width, right - self.column)
                yield position, self._first + position * self.direction

    def line(self, row: V, step: V) -> V:
        return row * self.row_step + step * self._time_step

    def multiply(self, gate: V | int, sequence: Pointer, step: V, depth: V) -> None:
        """One step of a sequence times the block's panels of the packed weights, into a gate's part of `sums`."""
        width, whole = self.product.width, self.columns + (self.lanes - 1) & -self.lanes
        first = gate * ((self.size + width - 1) // width * width) + self.column
        rows = (sequence + self.line(self.top, step) * depth, self.row_step * depth, 1)
        with self.k.loop(0, whole, width) as at:
            target = (self.sums + (gate * self.width + at), 4 * self.width)
            panel = (self.weights + (first + at) * depth, width)
            self.product(target, rows, panel, (self.rows, depth, minimum(width, whole - at)))

    def ahead(self, place: Pointer, per_unit: int = 1) -> Pointer:
        """`place` in a sequence, after asking for the same in the next row, which is too far off to be foreseen."""
        (place + self.row_step * self.size * per_unit).prefetch()
        return place

    def each(self, body: Callable[[V, V, V, Pointer, V | None], None]) -> None:
        """Emits `body(row, its length, unit, sums, mask)` for each vector of the block."""
        k = self.k
        with k.loop(0, self.rows) as within:
            row, length, sums = self.top + within, k.variable(self.steps), self.sums + within * (4 * self.width)
            with k.when(self._lengths.address().ne(0)):
                length.value = self._lengths[row]

            def vector(at: V, mask: V | None) -> None:
                body(row, length.value, self.column + at, sums + at, mask)

            if self._ragged:
                k.vectors(0, self.columns, self.lanes, vector)
            else:
                with k.loop(0, self.columns, self.lanes) as at:
                    vector(at, None)


def sigmoid(x: V) -> V:
    """Quicker than vmath's, at the price of stopping at 1e-38 on the way to 0."""
    return 1 / (1 + vmath.bounded_exp(minimum(87, -x)))


def _task_shape(b: Builder, batch: int, size: int, weights: Ref) -> tuple[int, int]:
    """The rows and units of a task. Rows never wait for one another, but each block of them reads all the weights."""
    width, few = weights.shape[-1], 3 if weights.buffer.nbytes <= _CACHED_BYTES else 2 * ROWS
    per_unit = min(max(batch, 4), _MAX_ROWS) * 4 * size  # a tile works on four rows even if there are fewer
    if b.threads == 1 or batch >= b.threads * few or per_unit * size < 2 * _TASK:
        shares, columns = min(b.threads, -(-batch // few)), size
    else:
        columns = -(-max(_TASK // per_unit, size // (4 * b.threads), 1) // width) * width
        shares = max(min(2 * b.threads // -(-size // columns), batch // few), 1)
    return -(-batch // (-(-batch // (_MAX_ROWS * shares)) * shares)), columns


def launch(
    b: Builder,
    code: Callable[..., Compiled],
    like: Ref,
    time_axis: int,
    reverse: bool,
    positions: int,
    **arguments: Any,
) -> None:
    """`like` is a dense sequence of units."""
    batch, steps, size, dtype = like.shape[1 - time_axis], like.shape[time_axis], like.shape[2], like.dtype
    lanes, weights = b.isa.lanes(dtype), arguments["weights"]
    rows, columns = _task_shape(b, batch, size, weights)
    span = positions if columns >= size and positions * rows * 4 * size * size < LONGEST_TASK else 1
    counts = [positions // span, -(-size // columns), -(-batch // rows)]
    b.launch(
        code(dtype, size % lanes != 0),
        counts[1] * counts[2],
        counts[0],
        product=product_recipe(b, dtype, weights.shape[-1], -(-size // lanes) * lanes, packed=True),
        sizes=[batch, steps, size],
        walk=[*((steps, 1) if time_axis else (1, batch)), *((steps - 1, -1) if reverse else (0, 1))],
        counts=counts,
        blocks=[span, rows, columns],
        **arguments,
    )


def start(b: Builder, state: Ref | None, target: Ref) -> Ref:
    b.fill(target, 0) if state is None else b.copy(state, target)
    return target
