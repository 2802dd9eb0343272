"""What the kernels over channels-last images share.

They see an image as rows: the last spatial axis runs along a row, and a table says which source rows each target
row draws on. So one kernel serves any number of spatial axes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.compiler.layout import Ref
from sampan._engine.core import types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.dsl import Pointer, V, maximum, minimum, select
from sampan._engine.runtime.kernel import Kernel, kernel

ABSENT = -1 << 62  # in a row table: the row lies in the padding
_TASK = 1 << 14  # elements visited


def pixels(image: Ref) -> Ref:
    """[batch, channels, spatial...] viewed as [batch, spatial..., channels]."""
    return image.transposed((0, *range(2, image.ndim), 1))


def new_image(b: Builder, shape: Shape, dtype: DType) -> Ref:
    return b.allocate(shape, dtype, (0, *range(2, len(shape)), 1))


def row_table(members: Sequence[Array], extents: Shape, strides: Shape | None = None) -> Array:
    """[target rows, members]: the offset of each source row, by default counted in rows, or ABSENT.

    Each axis but the last gives its source positions as [target positions, members]. One outside its extent is absent.
    """
    offsets, present = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for positions, extent, stride in zip(members, extents, strides or types.dense_strides(extents), strict=True):
        inside = (positions >= 0) & (positions < extent)
        shape = (len(offsets) * len(positions), offsets.shape[1] * positions.shape[1])
        offsets = (offsets[:, None, :, None] + (positions * inside * stride)[:, None]).reshape(shape)
        present = (present[:, None, :, None] & inside[:, None]).reshape(shape)
    return np.where(present, offsets, ABSENT)


class Rows:
    """Shares out the target's rows among tasks, and finds their source rows."""

    def __init__(self, k: Kernel) -> None:
        self._k, self._table = k, k.table("row_table")
        self._total, self._height, self._members, self._image_step, self._share = k.integers("rows", 5)

    @staticmethod
    def arguments(batch: int, table: Array, image_step: int, row_work: int) -> tuple[int, dict[str, list[int]]]:
        """The number of tasks, and the launch's arguments. `image_step` is in the table's unit."""
        total, share = batch * len(table), -(-_TASK // max(row_work, 1))
        return -(-total // share), {
            "row_table": table.ravel().tolist(),
            "rows": [total, *table.shape, image_step, share],
        }

    @contextmanager
    def targets(self) -> Iterator[V]:
        """Loops over this call's rows, counted through the whole batch."""
        k = self._k
        with k.loop(k.begin * self._share, minimum(k.end * self._share, self._total)) as row:
            self.image, self.within = row // self._height, row % self._height
            yield row

    @contextmanager
    def sources(self) -> Iterator[tuple[V, V]]:
        """Loops over the present members of the current row: (the member's number, its offset in the batch)."""
        with self._k.loop(0, self._members) as member:
            offset = self._table[self.within * self._members + member]
            with self._k.when(offset.ne(ABSENT)):
                yield member, self.image * self._image_step + offset


def channel_lanes(b: Builder, dtype: DType, channels: int) -> int:
    """The widest vector that the channels fill."""
    return min(b.isa.lanes(dtype), 1 << channels.bit_length() - 1)


def vector_pair(first: V, channels: V, lanes: int) -> list[V]:
    """Where two vectors of channels start. The last is moved back to fit: redoing lanes is cheaper than a mask."""
    return [minimum(first + offset, channels - lanes) for offset in (0, lanes)]


@kernel()
def pad_rows(k: Kernel, dtype: DType, planes: int) -> None:
    """`planes` is the number of channels if they are few and each has adjacent pixels, as in a photograph, else 0."""
    source, target, rows = k.input("source", dtype), k.output("target", dtype), Rows(k)
    head, count, width, channels, pixel_step, channel_step = k.integers("row", 6)
    lanes = k.isa.lanes(dtype)

    def stream(into: Pointer, length: V, start: Pointer | None = None) -> None:
        def move(at: V, width: int) -> None:
            (into + at).store(k.constant(0, dtype, width) if start is None else (start + at).load(width))

        with k.loop(0, length & -lanes, lanes) as at:
            move(at, lanes)
        with k.loop(length & -lanes, length) as at:
            move(at, 1)

    def gather(into: Pointer, start: Pointer) -> None:
        whole = count & -lanes if planes else 0
        if planes:
            with k.loop(0, whole, lanes) as pixel:
                colours = [(start + (pixel + plane * channel_step)).load(lanes) for plane in range(planes)]
                halves = [
                    colours[at].shuffle(range(2 * lanes), colours[min(at + 1, planes - 1)]) for at in (0, 2 % planes)
                ]
                picks = [plane * lanes + lane for lane in range(lanes) for plane in range(planes)]
                (into + pixel * planes).store(halves[0].shuffle(picks, halves[1]))
        with k.loop(0, channels) as channel, k.loop(whole, count) as pixel:
            into[pixel * channels + channel] = start[pixel * pixel_step + channel * channel_step]

    def copy(into: Pointer, start: Pointer) -> None:
        adjacent = pixel_step.eq(channels)
        with k.loop(0, select(adjacent, 1, count)) as pixel:
            stream(into + pixel * channels, select(adjacent, count * channels, channels), start + pixel * pixel_step)

    with rows.targets() as row:
        line, filled = target + row * width * channels, k.variable(0)
        with rows.sources() as (_, offset):
            stream(line, head * channels)
            into, start = line + head * channels, source + offset
            k.branch(channel_step.eq(1), lambda: copy(into, start), lambda: gather(into, start))
            filled.value = (head + count) * channels
        stream(line + filled.value, maximum(width * channels - filled.value, 0))


def padded(b: Builder, image: Ref, befores: Sequence[int], extents: Sequence[int]) -> Ref:
    """A channels-last [batch, extents..., channels] that starts `befores` ahead of the image and is zero outside it."""
    source = pixels(image)[(slice(None), *[slice(max(-before, 0), None) for before in befores])]
    source = source[(slice(None), *[slice(max(n - max(before, 0), 0)) for n, before in zip(extents, befores)])]
    batch, *sizes, channels = source.shape
    channel_step = source.strides[-1] if channels > 1 else 1
    if sizes == list(extents) and channel_step == 1:
        return source
    types.check_allocation("padding", TensorType(shape := (batch, *extents, channels), image.dtype))
    target = b.allocate(shape, image.dtype)
    if not source.size:
        b.fill(target, 0)
        return target
    members = [np.arange(extent)[:, None] - max(before, 0) for extent, before in zip(extents[:-1], befores)]
    table = row_table(members, source.shape[1:-2], source.strides[1:-2])
    tasks, rows = Rows.arguments(batch, table, source.strides[0], math.prod(shape[-2:]))
    row = [max(befores[-1], 0), sizes[-1], extents[-1], channels, source.strides[-2], channel_step]
    planes = channels if 1 < channels <= 4 and source.strides[-2] == 1 else 0
    b.launch(pad_rows(image.dtype, planes), tasks, source=source, target=target, row=row, **rows)
    return target
