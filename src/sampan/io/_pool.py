"""The main process's side of the workers: starting them, dealing tasks in turn, and stopping them."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import os
import signal
import socket
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sampan.io._channel import Channel, encode
from sampan.io._failure import Failure
from sampan.io._fetch import Fetcher
from sampan.io._serve import GRACE_SECONDS, Signal, serve
from sampan.io.dataloader.worker import WorkerInfo

_POLL_SECONDS = 0.1

# A worker learns that this process has died when its connection closes, so no forked child may hold one open.
_our_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_ends() -> None:
    for end in list(_our_ends):
        end.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_ends)


def start_method() -> str | None:
    """How to start workers, or None where that cannot be done unasked.

    Paddle programs count on fork: they need no `__main__` guard, and their datasets need not pickle.
    """
    return multiprocessing.get_start_method(allow_none=True) or ("fork" if sys.platform == "linux" else None)


class _Worker:
    def __init__(self, fetcher: Fetcher, info: WorkerInfo, init: Callable[[int], None] | None, shared: int) -> None:
        self.owed = 0  # answers not yet read
        self.end, their_end = socket.socketpair()
        self.end.settimeout(_POLL_SECONDS)
        _our_ends.add(self.end)
        context: Any = multiprocessing.get_context(start_method())
        with their_end:
            their_end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 21)
            name = f"DataLoader worker {info.id}"
            arguments = their_end, fetcher, info, init, shared
            self.process = context.Process(target=serve, args=arguments, name=name, daemon=True)
            try:
                self.process.start()
            except BaseException:
                self.end.close()
                raise

    def send(self, request: object, timeout: float) -> None:
        self.owed += request is not Signal.NEW_EPOCH
        with suppress(EOFError):  # a death is reported in its turn, after the batches that came before it
            self._channel(timeout).send(encode(request))

    def receive(self, timeout: float) -> Any:
        self.owed -= 1
        try:
            return self._channel(timeout).receive()
        except EOFError:
            raise RuntimeError(f"{self._name()} {self._fate()}. Run with num_workers=0 to see more.") from None

    def _channel(self, timeout: float) -> Channel:
        deadline = time.monotonic() + timeout

        def on_idle() -> None:
            if not self.process.is_alive():  # a process that it started may be holding the connection open
                raise EOFError
            if timeout and time.monotonic() > deadline:
                raise RuntimeError(f"{self._name()} gave no batch within timeout={timeout} seconds.")

        return Channel(self.end, on_idle)

    def _name(self) -> str:
        return f"{self.process.name} (pid {self.process.pid})"

    def _fate(self) -> str:
        self.process.join(GRACE_SECONDS)
        status = self.process.exitcode
        if status is None:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        return f"was killed by {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked child has a copy of the pool, but the workers are not its own
        return
    for worker in workers:
        with suppress(OSError):
            worker.end.shutdown(socket.SHUT_RDWR)
        worker.end.close()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        if worker.process.is_alive():
            worker.process.kill()
            worker.process.join()


class Pool:
    """Worker processes. They stop at `close`, when the pool is collected, or when this process ends in any way."""

    def __init__(
        self, fetcher: Fetcher, size: int, init: Callable[[int], None] | None, prefetch: int, shares: bool
    ) -> None:
        seed = int(np.random.randint(0, sys.maxsize, dtype=np.int64))
        self._workers: list[_Worker] = []
        self.owner, self._prefetch = os.getpid(), prefetch
        self.close = weakref.finalize(self, _stop, self._workers, self.owner)
        try:
            for index in range(size):
                info = WorkerInfo(index, size, fetcher.dataset, seed)
                self._workers.append(_Worker(fetcher, info, init, prefetch if shares else 0))
        except BaseException:
            self.close()
            raise

    def epoch(self, tasks: Iterator[Any], timeout: float) -> Iterator[Any]:
        """Yields None once the workers are busy, then the batches in the order of `tasks`.

        The workers take turns, so which of them makes a batch, and with what random numbers, never depends on timing.
        """
        for worker in self._workers:
            while worker.owed:  # from an epoch that was cut short
                worker.receive(timeout)
            worker.send(Signal.NEW_EPOCH, timeout)
        turns: collections.deque[_Worker] = collections.deque()
        sampler_errors: list[Exception] = []
        tasks = _until_error(tasks, sampler_errors)

        def deal(worker: _Worker) -> None:
            for task in itertools.islice(tasks, 1):
                worker.send(task, timeout)
                turns.append(worker)

        for worker in self._workers * self._prefetch:
            deal(worker)
        yield None
        while turns:
            worker = turns.popleft()
            answer = worker.receive(timeout)
            if isinstance(answer, Failure):
                raise answer.rebuild()
            if answer is not Signal.END_OF_STREAM:
                deal(worker)
                yield answer
        if sampler_errors:
            raise sampler_errors.pop()


def _until_error(tasks: Iterator[Any], errors: list[Exception]) -> Iterator[Any]:
    """The sampler runs ahead of the loop, but its error must wait for the batches before it."""
    try:
        yield from tasks
    except Exception as error:
        errors.append(error)
