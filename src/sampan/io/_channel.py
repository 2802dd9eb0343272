"""Python objects over a socket. Arrays travel beside the pickle, and are read straight into their final memory.

Large ones go through shared memory, of which the socket carries only the descriptor. That memory has no name, so
nothing can be left behind however a process ends, and the size of /dev/shm does not limit it.
"""

from __future__ import annotations

import collections
import os
import pickle
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

_WORTH_SHARING = 1 << 18  # bytes


class Encoded(NamedTuple):
    data: bytes
    block: int | None = None  # the descriptor of the shared memory that holds the parts, if `data` does not


class Blocks:
    """Shared memory for `count` messages, used in turn. The reader must never be more than that many behind."""

    def __init__(self, count: int) -> None:
        self._count = count if hasattr(os, "memfd_create") else 0
        self._blocks: collections.deque[int] = collections.deque()

    def holding(self, parts: list[memoryview]) -> int | None:
        """A block that now holds the parts, or None if the socket is to carry them."""
        if self._count and sum(map(len, parts)) >= _WORTH_SHARING:
            with suppress(OSError):  # a sandbox or a limit may forbid it
                reuse = len(self._blocks) == self._count
                self._blocks.append(block := self._blocks.popleft() if reuse else os.memfd_create("sampan-batch"))
                offset = 0
                for rest in parts:
                    while rest:
                        written = os.pwrite(block, rest, offset)
                        rest, offset = rest[written:], offset + written
                return block
        return None


def encode(message: object, blocks: Blocks | None = None) -> Encoded:
    """A count of parts, their sizes, and the parts. It is a snapshot: the arrays in `message` may change after."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, 5, buffer_callback=buffers.append)
    parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
    block = None if blocks is None else blocks.holding(parts)
    head = struct.pack(f"<{len(parts) + 2}Q", block is not None, len(parts), *map(len, parts))
    return Encoded(b"".join([head, *parts])) if block is None else Encoded(head, block)


class Channel:
    """One end of a connection. If the socket has a timeout, `on_idle` runs each time that it passes, and may raise."""

    def __init__(self, end: socket.socket, on_idle: Callable[[], None] = lambda: None) -> None:
        self._socket, self._on_idle = end, on_idle

    def send(self, encoded: Encoded) -> None:
        self._move(self._socket.send, memoryview(encoded.data))
        if (block := encoded.block) is not None:
            self._move(lambda byte: socket.send_fds(self._socket, [byte], [block]), memoryview(b"."))

    def receive(self) -> Any:
        """The next message. Raises EOFError once the other end has gone."""
        is_shared, count = struct.unpack("<2Q", self._read(16))
        sizes = struct.unpack(f"<{count}Q", self._read(8 * count))
        body, *buffers = self._read_shared(sizes) if is_shared else map(self._read, sizes)
        return pickle.loads(body, buffers=buffers)

    def _read(self, size: int, transfer: Callable[[memoryview], int] | None = None) -> memoryview:
        buffer = np.empty(size, np.uint8).data
        self._move(transfer or self._socket.recv_into, buffer)
        return buffer

    def _read_shared(self, sizes: tuple[int, ...]) -> list[memoryview]:
        """The parts are copied out, so a batch that is kept holds no descriptor, and the block can be used again."""
        blocks: list[int] = []

        def take_descriptor(_: memoryview) -> int:
            byte, descriptors, *_rest = socket.recv_fds(self._socket, 1, 1)
            blocks.extend(descriptors)
            return len(byte)

        self._read(1, take_descriptor)
        if not blocks:
            raise OSError("DataLoader: this process has too many open files. Pass use_shared_memory=False.")
        with open(blocks[0], "rb", buffering=0) as block:
            block.seek(0)
            return [self._read(size, block.readinto) for size in sizes]

    def _move(self, transfer: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            try:
                moved = transfer(rest)
            except TimeoutError:
                moved = None
            except ConnectionError:
                moved = 0
            if moved is None:
                self._on_idle()
            elif moved == 0:
                raise EOFError
            else:
                rest = rest[moved:]
