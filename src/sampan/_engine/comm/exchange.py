"""One averaging of gradients over the ranks.

Whatever its own control flow did, every rank sends every bucket, in one order, with zeros for what it lacks. A last
message then settles which gradients exist at all, and whether the ranks are still at the same step.
"""

from __future__ import annotations

import enum
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.comm.channel import Channel, as_bytes
from sampan._engine.comm.collectives import landed
from sampan._engine.comm.progress import Task
from sampan._engine.core import tracing
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.tensor import from_array, scalar
from sampan._engine.core.types import Array, TensorType

CALL = "the gradient exchange of backward()"
_ANNOUNCED_FROM = 1 << 18  # bytes; ranks meet before a larger bucket, and so know when to poll hard


class Held(enum.IntEnum):
    """What a rank has for a parameter. The greatest over the ranks decides."""

    NOTHING = 0
    ZEROS = 1
    ROWS = 2
    DENSE = 3
    STALE = 4  # dense, but changed since its bucket left

    @staticmethod
    def of(gradient: Any) -> Held:
        if gradient is None:
            return Held.NOTHING
        if isinstance(gradient, RowSparse):
            return Held.ROWS
        return Held.ZEROS if gradient._literal else Held.DENSE


def digest(held: Sequence[int]) -> int:
    return zlib.crc32(bytes(held))


class Exchange:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.sent: list[Task] = []

    def send(self, flat: Any, *, ours: bool, background: bool) -> None:
        """A bucket that is `ours` is averaged where it lies."""
        if checked := type(flat) is DeviceArray:
            from sampan._engine.comm import gpu

            steps = gpu.collective(self._channel, CALL, flat, "all_reduce", 0, "avg", in_place=ours)
        else:
            steps, checked = self._channel.all_reduce(flat, "avg", in_place=ours), flat.nbytes >= _ANNOUNCED_FROM
        self.sent.append(self._channel.start(CALL, steps, background=background, checked=checked))

    def close(self, held: Sequence[int], skipped: int, *, failed: bool = False) -> Task:
        """`skipped` counts the forward passes with no backward. Each figure carries its rank through the maximum."""
        channel = self._channel
        size, place = channel.size, channel.place
        figures = np.array([*held, skipped * size + place, -skipped * size + place, place if failed else -1], np.int64)
        return channel.start(CALL, channel.all_reduce(figures, "max", in_place=True), background=failed, checked=False)

    def finish(self, held: Sequence[int], skipped: int) -> tuple[list[Array], list[int]]:
        """The averaged buckets, and the greatest `Held` for each parameter."""
        channel = self._channel
        *agreed, most, least, failed = channel.progress.wait(self.close(held, skipped)).tolist()
        (most, ahead), (least, behind) = divmod(most, channel.size), divmod(least, channel.size)
        if failed >= 0:
            channel.job.suspect(f"backward() raised an error on rank {channel.ranks[failed]}")
        elif most != -least:
            channel.job.fail(
                f"rank {channel.ranks[ahead]} skipped a backward(): it has run {most + least} more forward passes "
                f"without one than rank {channel.ranks[behind]}. To skip a batch on one rank, call "
                "(loss * 0).backward(). To evaluate, use model.eval() or paddle.no_grad()"
            )
        channel.job.check("backward")
        return [landed(task.result) for task in self.sent], agreed


def average_rows(channel: Channel, gradient: Any, table: TensorType) -> RowSparse:
    """The mean of row-sparse gradients. A rank may have none. Their lengths vary, so they pass through the host."""
    tracing.refuse("averages a sparse gradient")
    dtype, width = table.dtype.numpy, table.shape[1:]
    parts = [np.empty(0, np.int64), np.empty((0, *width), dtype)]
    if isinstance(gradient, RowSparse):
        merged = gradient.merged()  # or gradients that accumulate would multiply their rows at every step
        parts = [merged.rows._read(), merged.values._read()]
    rows, values = (np.concatenate(channel.run(CALL, channel.share(as_bytes(part)))) for part in parts)
    rows = rows.view(np.int64)
    total = from_array(values.view(dtype).reshape(len(rows), *width), table.device)
    return RowSparse(
        from_array(rows, table.device), ops.divide(total, scalar(channel.size, table.dtype)), table.shape[0]
    )
