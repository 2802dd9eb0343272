"""The sockets between a coordinator and its ranks and launchers. Each message is a line, usually of JSON."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

LOOPBACK = "127.0.0.1"
PROTOCOL = "sampan 1"
Message = dict[str, Any]

_LONGEST_LINE = 1 << 20
_PATIENCE = 5.0  # seconds, for one connect or send
# A host that vanishes sends no goodbye. It is given up after about 20 s of silence.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 3, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": 20_000}
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_in_child() -> None:
    """A forked data worker must not keep a dead rank's connection alive."""
    for inherited in list(_sockets):
        inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)


def split_address(name: str, address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
        raise ValueError(f"{name} holds {address!r}, but must be of the form host:port.")
    return host.strip("[]"), int(port)


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def is_local(host: str) -> bool:
    with contextlib.suppress(OSError), socket.socket(_family(host)) as probe:
        probe.bind((host, 0))
        return True
    return False


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host in ("localhost", "::1")


def listen(host: str, port: int) -> socket.socket:
    """On the address that was named, or on all if it is a name or a forwarded address that may not lead here."""
    exact = is_local(host) and (is_loopback(host) or ":" in host or not is_loopback(socket.gethostbyname(host)))
    listener = socket.create_server((host if exact else "", port), family=_family(host), backlog=1024)
    listener.setblocking(False)
    _sockets.add(listener)
    return listener


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(_PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        _sockets.add(connection)
        self.socket, self._buffer, self._sending = connection, b"", threading.Lock()

    def write(self, line: str) -> None:
        """A broken link is noticed by whoever reads from it."""
        with self._sending, contextlib.suppress(OSError):
            self.socket.sendall(f"{line}\n".encode())

    def send(self, **message: Any) -> None:
        self.write(json.dumps(message))

    def fill(self) -> bool:
        """Reads once. False means that the other side has gone, or is not one of ours."""
        try:
            data = self.socket.recv(1 << 16)
        except TimeoutError as error:
            return error.errno is None  # our own time limit, and not the kernel giving up on the peer
        except OSError:
            return False
        self._buffer += data
        return bool(data) and len(self._buffer) < _LONGEST_LINE

    def line(self) -> bytes | None:
        line, ended, rest = self._buffer.partition(b"\n")
        if not ended:
            return None
        self._buffer = rest
        return line

    def receive(self, seconds: float | None = None) -> Message | None:
        """The next message, an empty one if none came in time, or None if the link has closed."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while (line := self.line()) is None:
            if deadline is not None:
                if (left := deadline - time.monotonic()) <= 0:
                    return {}
                self.socket.settimeout(min(left, _PATIENCE))
            if not self.fill():
                return None
        return parse(line)

    def shut(self) -> None:
        """Ends the link, also for a thread that is reading from it."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()


def parse(line: bytes) -> Message | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def connect(host: str, port: int, deadline: float, hello: Message, idle: Callable[[], None] | None = None) -> Link:
    """Tries until a coordinator has let us in. Raises TimeoutError, or ConnectionRefusedError with its reason."""
    problem = "nothing answered"
    while True:
        try:
            link = Link(socket.create_connection((host, port), _PATIENCE))
        except OSError as error:
            problem = str(error)
        else:
            link.send(protocol=PROTOCOL, **hello)
            answer = link.receive(_PATIENCE) or {}
            if answer.get("admitted"):
                return link
            link.close()
            if "refused" in answer:
                raise ConnectionRefusedError(answer["refused"])
            problem = "something else is listening there"
        if time.monotonic() > deadline:
            raise TimeoutError(problem)
        if idle is not None:
            idle()
        time.sleep(0.05)
