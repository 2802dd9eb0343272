"""A helper that libraries borrow."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence

from sampan._checks import Arguments
from sampan._engine.comm import membership, wire

__all__ = ["wait_server_ready"]


def _answers(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, 2).close()
    except OSError:
        return False
    return True


def wait_server_ready(endpoints: Sequence[str]) -> None:
    """Waits until something listens at each host:port, for at most PADDLE_PG_TIMEOUT."""
    call = "wait_server_ready"
    Arguments(call).require(not isinstance(endpoints, str), "endpoints", endpoints, "a list", AssertionError)
    silent = [wire.split_address("endpoints", endpoint) for endpoint in endpoints]
    deadline = time.monotonic() + membership.timeout()
    while silent := [address for address in silent if not _answers(address)]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{call}: nothing listens at {silent} after {membership.timeout():g} s.")
        time.sleep(0.1)
