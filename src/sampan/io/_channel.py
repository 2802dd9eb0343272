"""Python objects over a socket. Arrays travel beside the pickle, and are read straight into their final memory.

Nothing has a name in the file system or in shared memory, so nothing can be left behind however a process ends.
"""

from __future__ import annotations

import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np


def encode(message: object) -> bytes:
    """A count of parts, their sizes, and the parts. It is a snapshot: the arrays in `message` may change after."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, 5, buffer_callback=buffers.append)
    parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
    return b"".join([struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts)), *parts])


class Channel:
    """One end of a connection. If the socket has a timeout, `on_idle` runs each time that it passes, and may raise."""

    def __init__(self, end: socket.socket, on_idle: Callable[[], None] = lambda: None) -> None:
        self._socket, self._on_idle = end, on_idle

    def send(self, encoded: bytes) -> None:
        self._move(self._socket.send, memoryview(encoded))

    def receive(self) -> Any:
        """The next message. Raises EOFError once the other end has gone."""
        (count,) = struct.unpack("<Q", self._read(8))
        body, *buffers = [self._read(size) for size in struct.unpack(f"<{count}Q", self._read(8 * count))]
        return pickle.loads(body, buffers=buffers)

    def _read(self, size: int) -> memoryview:
        buffer = np.empty(size, np.uint8).data
        self._move(self._socket.recv_into, buffer)
        return buffer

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
