"""A NCCL communicator, with a stream and a thread of its own.

The thread makes NCCL's calls, since any of them may block while it connects, and between them watches for faults.
Nothing here waits for the device: streams wait for each other's events.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from sampan._engine.backends.cuda import nccl
from sampan._engine.backends.cuda.sessions import Session
from sampan._engine.comm import waits
from sampan._engine.comm.job import Job
from sampan._engine.comm.progress import Disagreement
from sampan._engine.core import errors

_LOOK_EVERY = 0.05  # seconds
_HANDOVER = 0.0005  # seconds for which a poll lets the thread have the interpreter


class Request:
    """Work for a link's thread. It has the one method of MPI's requests that `Progress` calls."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work, self.done = work, threading.Event()
        self.error: Exception | None = None

    def Test(self) -> bool:
        if self.done.wait(_HANDOVER) and self.error is not None:
            raise Disagreement(str(self.error).removesuffix(" (External)"))
        return self.done.is_set()


class Flight:
    """One collective's memory, from the moment when the caller's stream has filled it until that stream has it back.

    Make it after its result and its operands, so that it also follows their blocks' last users.
    """

    def __init__(self, session: Session, result: Any, operands: Any) -> None:
        self.session, self._result, self._operands = session, result, operands
        self.ready, self.done, self._stream = session.new_event(), session.new_event(), session.stream
        session.current_stream().record(self.ready)

    def land(self) -> Any:
        """The result, which the current stream may use from now on."""
        self.session.activate()
        self.session.current_stream().wait_event(self.done)
        result = self._result
        if self.session.stream == self._stream:  # otherwise, the link keeps the blocks from their pool until the end
            self._result = self._operands = None
        return result


class Link:
    def __init__(self, job: Job, session: Session, timeout: float) -> None:
        self.session, self._job, self._timeout = session, job, timeout
        self._stream = session.new_stream(urgent=True)
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._flights: list[tuple[Flight, str]] = []
        self._since = 0.0  # when the oldest flight became the oldest
        self._communicator, self._lock = 0, threading.Lock()
        self.aborted = threading.Event()
        job.gpu_links.append(self)
        threading.Thread(target=self._work, name="sampan nccl", daemon=True).start()

    def _ask(self, work: Callable[[], None]) -> Request:
        self._requests.put(request := Request(work))
        return request

    def join(self, identity: bytes, size: int, place: int) -> Request:
        def work() -> None:
            try:
                self._communicator = nccl.join(identity, size, place)
            except OSError as error:
                advice = "Each rank needs a GPU of its own: give the launcher --gpus. NCCL_DEBUG=WARN says more"
                raise OSError(f"{str(error).removesuffix(' (External)')} {advice}") from None

        return self._ask(work)

    def issue(self, call: str, flight: Flight, launch: Callable[[int, int], None]) -> Request:
        """`launch` takes the communicator and the stream."""

        def work() -> None:
            self._stream.wait_event(flight.ready)
            with self._lock:
                communicator = self._communicator
            if communicator:
                launch(communicator, self._stream.ptr)
            self._stream.record(flight.done)
            self._since = self._since if self._flights else time.monotonic()
            self._flights.append((flight, call))

        return self._ask(work)

    def _work(self) -> None:
        self.session.activate()
        while self._job.failure is None:
            try:
                if (request := self._requests.get(timeout=_LOOK_EVERY)) is None:
                    return self._destroy()
                self._serve(request)
                del request  # it holds a flight
            except queue.Empty:
                pass
            self._look()
        return None

    def _serve(self, request: Request) -> None:
        try:
            request.work()
        except Exception as error:
            request.error = OSError(f"rank {self._job.rank} failed in {error}")
        request.done.set()

    def _look(self) -> None:
        try:
            with self._lock:
                if self._communicator:
                    nccl.check(self._communicator)
            while self._flights and self._flights[0][0].done.done:
                del self._flights[0]
                self._since = time.monotonic()
        except (OSError, RuntimeError) as error:
            self._job.suspect(f"rank {self._job.rank} failed in {str(error).removesuffix(' (External)')}")
        if self._flights and time.monotonic() > self._since + self._timeout:
            waiting = waits.too_long(self._job.rank, self._flights[0][1], self._timeout)
            self._job.fail(f"a GPU or the network stalled: {waiting}")

    def _release(self, function: str) -> None:
        with self._lock:
            communicator, self._communicator = self._communicator, 0
        if communicator:
            self.session.activate()
            getattr(nccl.library, function)(communicator)

    def _destroy(self) -> None:
        while self._flights and self._job.failure is None:
            time.sleep(_LOOK_EVERY)
            self._look()
        self._release("CommDestroy")
        self._job.gpu_links.remove(self)

    def retire(self) -> None:
        """Frees the communicator once its work is done. It is safe in a finalizer."""
        self._requests.put(None)

    def drain(self) -> None:
        """The other ranks need this one's kernels to run, so it may not exit before they have."""
        self._stream.synchronize()

    def abort(self, cause: str) -> None:
        """Ends the kernels that wait for other ranks. What they leave is junk, so nothing more may be read."""
        self.session.status.ruin = errors.precondition_not_met(f"gpu:{self.session.device}", f"{cause}.")

        def work() -> None:
            try:
                self._release("CommAbort")
            finally:
                self.aborted.set()

        threading.Thread(target=work, name="sampan abort", daemon=True).start()
