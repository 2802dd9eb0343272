"""Drives non-blocking MPI calls to their end. Blocking ones would spin, and could not time out or be interrupted."""

from __future__ import annotations

import collections
import os
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias

from sampan._engine.comm import transport, waits
from sampan._engine.comm.job import FOR_VERDICT, Job
from sampan._engine.comm.wire import Message
from sampan._engine.core import timing

# Yields MPI requests, each with the bytes that it moves, and returns the result.
Steps: TypeAlias = Generator[tuple[Any, int], None, Any]

_BRIEFLY = 0.001  # seconds of polling before a waiter starts to sleep
_SLOWEST_COPY = 2e8  # bytes a second; polling goes on for as long as a transfer may need it
_LONGEST_NAP = 0.002
_BACKGROUND_NAP = 0.001
_REPORT_AFTER = 0.5
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))


class Disagreement(Exception):
    """The ranks have not made the same call, or cannot carry it out."""


class Lane:
    """Calls that its ranks all issue in one order, and that run one at a time."""

    def __init__(self, name: str, ranks: Sequence[int], timeout: float) -> None:
        self.name, self.ranks, self.timeout = name, list(ranks), timeout
        self.queue: collections.deque[Task] = collections.deque()


class Task:
    __slots__ = ("call", "done", "index", "lane", "poll_until", "reported", "request", "result", "steps")

    def __init__(self, lane: Lane, index: int, call: str, steps: Steps) -> None:
        self.lane, self.index, self.call, self.steps = lane, index, call, steps
        self.request: Any = None
        self.result: Any = None
        self.done, self.reported, self.poll_until = False, False, 0.0

    def described(self) -> Message:
        return {"lane": self.lane.name, "index": self.index, "ranks": self.lane.ranks, "call": self.call}


class Progress:
    """The only caller of MPI. Whoever waits does the work, and a thread does it while nobody waits."""

    def __init__(self, job: Job) -> None:
        self.job, self.lock = job, threading.RLock()
        self._busy: dict[Lane, None] = {}
        self._issued: dict[str, int] = {}
        self._issuers: set[int] = set()
        self._awaited: dict[int, Task] = {}  # by thread
        self._wanted, self._thread = threading.Event(), None
        job.describe, job.drain = self._describe, self.drain

    _thread: threading.Thread | None

    def start(self, lane: Lane, call: str, steps: Steps, *, background: bool = False) -> Task:
        self.job.check(call)
        with self.lock:
            index = self._issued.get(lane.name, 0)
            lane.queue.append(task := Task(lane, index, call, steps))
            self._busy[lane], self._issued[lane.name] = None, index + 1
            self._issuers.add(threading.get_ident())
        if background:
            self.advance()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="sampan progress", daemon=True)
                self._thread.start()
            self._wanted.set()
        return task

    def advance(self) -> None:
        try:
            with self.lock:
                for lane in list(self._busy) if self.job.failure is None else ():
                    self._advance(lane)
        except Disagreement as error:
            self.job.fail(str(error))
        except transport.library().Exception as error:
            self.job.suspect(f"MPI failed on rank {self.job.rank}: {str(error).splitlines()[0]}")
        except BaseException as error:  # a call that has lost its place can never be finished
            self.job.raised(error)
            raise

    def _advance(self, lane: Lane) -> None:
        while lane.queue:
            task = lane.queue[0]
            try:
                while task.request is None or task.request.Test():
                    task.request, size = next(task.steps)
                    task.poll_until = time.monotonic() + _BRIEFLY + size / _SLOWEST_COPY
                return
            except StopIteration as end:
                task.result, task.request, task.done = end.value, None, True
                lane.queue.popleft()
        del self._busy[lane]

    def _work(self) -> None:
        while self.job.failure is None:
            self._wanted.wait()
            self._wanted.clear()
            while self._busy and self.job.failure is None:
                time.sleep(_BACKGROUND_NAP)
                if not self._awaited:
                    self.advance()

    def wait(self, task: Task) -> Any:
        if not task.done:
            self._awaited[thread := threading.get_ident()] = task
            try:
                with timing.span(timing.COMMUNICATION, task.call):
                    self._wait(task)
            finally:
                del self._awaited[thread]
        return task.result

    def _wait(self, task: Task) -> None:
        head, since, reports = None, 0.0, 0
        while True:
            self.advance()
            first = self._head(task.lane)
            if task.done or first is None:
                return
            if self.job.failure is not None:
                self.job.check(task.call)
            if first is not head:
                head, since, reports = first, time.monotonic(), 0
            if (now := time.monotonic()) < first.poll_until:
                _yield()
                continue
            time.sleep(min((waited := now - since) / 50, _LONGEST_NAP))
            if reports == 0 and waited > min(_REPORT_AFTER, task.lane.timeout):
                reports = 1
                self.job.report()
            elif reports == 1 and waited > task.lane.timeout:
                reports = 2
                self.job.report(timed_out=task.lane.timeout)
                since = now - task.lane.timeout  # this process may itself have been stopped for a while
            elif reports == 2 and waited > task.lane.timeout + FOR_VERDICT:
                self.job.unanswered(waits.too_long(self.job.rank, task.call, task.lane.timeout))

    def poll(self, task: Task) -> None:
        """For a rank that goes on working. It is not stuck, but must hear if a rank that it needs has finished."""
        self.advance()
        head = None if task.done else self._head(task.lane)
        if head is not None and not head.reported and time.monotonic() > head.poll_until + _REPORT_AFTER:
            head.reported = True
            self.job.report(waiting=head.described(), threaded=True)

    def _head(self, lane: Lane) -> Task | None:
        try:
            return lane.queue[0]
        except IndexError:
            return None

    def drain(self) -> None:
        for lane in list(self._busy):
            for task in list(lane.queue):
                self.wait(task)

    def _describe(self) -> Message:
        """The counts are read last: older ones would show a rank as blocked before a call that it has issued."""
        report: Message = {"threaded": len(self._issuers) > 1}
        for awaited in list(self._awaited.values()):
            if not awaited.done and (task := self._head(awaited.lane)):
                report["waiting"] = task.described()
        return report | {"issued": dict(self._issued)}
