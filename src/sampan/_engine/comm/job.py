"""A rank's place in its job: joining, hearing of failures, and leaving.

When the job fails, every rank prints the cause and raises it from its next wait. One that is busy is ended soon after.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from sampan._engine.comm import membership, pmi, transport, waits, wire
from sampan._engine.comm.coordinator import Coordinator
from sampan._engine.comm.membership import Membership
from sampan._engine.comm.wire import Message
from sampan._engine.core import errors
from sampan._engine.runtime import pool, threads

if TYPE_CHECKING:
    from sampan._engine.comm import links

GRACE = 3.0  # seconds that a rank gets to unwind after a failure
FOR_VERDICT = 4.0  # seconds past a timeout, after which a silent coordinator counts as stalled itself
_CALL = "init_parallel_env"


def _exit_now() -> NoReturn:
    flusher = threading.Thread(target=lambda: [sys.stdout.flush(), sys.stderr.flush()], daemon=True)
    with contextlib.suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
        flusher.start()
        flusher.join(0.5)  # a full pipe must not keep the rank alive
    os._exit(1)


def _processors() -> str:
    """Equal for the ranks that compete for the same processors."""
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return f"{socket.gethostname()} {membership.kernel_identity()} {hash(tuple(allowed))}"


class Job:
    def __init__(self, member: Membership) -> None:
        self.rank, self.size, self.timeout = member.rank, member.size, membership.timeout()
        self.failure: str | None = None
        self.describe: Callable[[], Message] = lambda: {"issued": {}}  # what this rank is doing: see `waits`
        self.drain: Callable[[], None] = lambda: None  # waits for the collectives that are under way
        self.gpu_links: list[links.Link] = []  # to drain at the end, or to abort at a failure
        self.interface: str | None = None  # the network's, if one has been chosen
        self._hang_up: Callable[[], None] = lambda: None
        self._pid, self._coordinator, self._link = os.getpid(), None, None
        self._verdict, self._reporting = threading.Event(), threading.Lock()
        self._finished = self._raised = False
        self._keeper = "rank 0"  # the process that runs the coordinator
        self._owns_mpi = not transport.library().Is_initialized()
        self._previous_hook, sys.excepthook = sys.excepthook, self._on_exception
        try:
            native = member.starter == "mpi" or (member.starter == "slurm" and not transport.speaks_pmi())
            self.world = self._join_by_mpi() if native else self._join_by_rendezvous(member)
        except BaseException as error:
            self.raised(error)
            raise
        atexit.register(self.leave)

    _coordinator: Coordinator | None
    _link: wire.Link | None

    # Joining

    def _meet(self, host: str, port: int, key: str) -> Message:
        """Returns the coordinator's welcome, which comes once all ranks have."""
        hello = {"role": "rank", "key": key, "index": self.rank, "total": self.size}
        hello |= {"host": membership.host_identity(), "processors": _processors()}
        try:
            self._link = link = wire.connect(host, port, time.monotonic() + self.timeout, hello)
        except TimeoutError as error:
            problem = f"{self._keeper} did not answer at {host}:{port} within {self.timeout:g} s ({error})."
            raise errors.precondition_not_met(_CALL, problem) from None
        except ConnectionRefusedError as error:
            raise errors.precondition_not_met(_CALL, f"{host}:{port} refused rank {self.rank}: {error}.") from None
        gone = f"{self._keeper} died: it was killed, it crashed, or its host is out of reach"
        if not (welcome := link.receive(self.timeout + FOR_VERDICT)):
            stalled = f"{self._keeper} stalled: {waits.too_long(self.rank, f'{_CALL}()', self.timeout)}"
            welcome = {"failed": gone if welcome is None else stalled}
        if "secret" not in welcome:
            self._note(welcome["failed"])
            self.check(_CALL)
        threading.Thread(target=self._watch, args=(link, gone), name="sampan watch", daemon=True).start()
        if welcome["neighbours"] > 1 and not os.environ.get("OMP_NUM_THREADS"):
            pool.resize(max(threads.wanted() // welcome["neighbours"], 1))
        return welcome

    def _coordinate(self, host: str, port: int, key: str) -> int:
        try:
            listener = wire.listen(host, port)
        except OSError as error:
            problem = f"rank 0 cannot listen at {host}:{port} ({error}). End the job that has the port, or use another."
            raise errors.precondition_not_met(_CALL, problem) from None
        self._coordinator = Coordinator(listener, key, self.timeout, size=self.size).start()
        return int(self._coordinator.address[1])

    def _join_by_rendezvous(self, member: Membership) -> Any:
        host, port, key, hosted = membership.rendezvous(member)
        if not transport.speaks_pmi():
            raise errors.precondition_not_met(_CALL, "Open MPI can be started only by its own mpiexec, or by srun.")
        if self.rank == 0 and not hosted:
            self._coordinate(host, port, key)
            host = host if wire.is_local(host) else wire.LOOPBACK  # a service's address may not lead back here
        self._keeper = "the launcher" if hosted else "rank 0"
        welcome = self._meet(host, port, key)
        hello = {"role": "pmi", "key": welcome["secret"], "index": self.rank, "total": self.size}
        line = wire.connect(host, port, time.monotonic() + self.timeout, hello, lambda: self.check(_CALL)).socket
        own = line.getsockname()[0]
        settings = transport.network_settings(welcome["one_host"], welcome["address"] if wire.is_loopback(own) else own)
        self.interface = settings.get("FI_TCP_IFACE")
        line.setblocking(True)
        self._hang_up = functools.partial(pmi.hang_up, descriptor := line.detach())
        atexit.register(self._hang_up)
        os.register_at_fork(after_in_child=self._hang_up)
        settings |= {"PMI_FD": str(descriptor), "PMI_RANK": str(self.rank), "PMI_SIZE": str(self.size)}
        cause = f"MPI did not start within {self.timeout:g} s. A rank stalled, or the hosts cannot reach each other"
        with self._limited(self.timeout + FOR_VERDICT, cause):
            return transport.start(settings | {"MPIR_CVAR_PMI_VERSION": "1"}, self.rank, self.size)

    @contextlib.contextmanager
    def _limited(self, seconds: float, cause: str) -> Iterator[None]:
        """For blocking calls of MPI, which nothing but the end of the process can interrupt."""
        alarm = threading.Timer(seconds, self._give_up, [cause])
        alarm.daemon = True
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()

    def _join_by_mpi(self) -> Any:
        """An MPI launcher has made the world. A coordinator is still needed, to name the rank at fault."""
        cause = (
            f"not all ranks called init_parallel_env() within {self.timeout:g} s. Rank {self.rank} did, and so did "
            "every rank that prints this"
        )
        if "OMPI_COMM_WORLD_SIZE" in os.environ and transport.speaks_pmi() and self._owns_mpi:
            raise errors.precondition_not_met(
                _CALL,
                "Open MPI's mpiexec started this job, but mpi4py uses another MPI. Start it with the mpiexec that is "
                f"beside {sys.executable}, or with `python -m paddle.distributed.launch`.",
            )
        pmi.delay_news_of_death()
        local = membership.integer("MPI_LOCALNRANKS", membership.integer("OMPI_COMM_WORLD_LOCAL_SIZE", 0))
        with self._limited(self.timeout, cause):
            world = transport.start(transport.network_settings(local == self.size, None), self.rank, self.size)
            one_host = len(set(world.allgather(membership.host_identity()))) == 1
        address, self.interface = None, "lo" if one_host else None
        if self.rank == 0:
            host = wire.LOOPBACK if one_host else os.environ.get("MASTER_ADDR") or socket.gethostname()
            address = host, self._coordinate(host, 0, key := secrets.token_hex(16)), key
        host, port, key = world.bcast(address)
        self._meet(host, port, key)
        return world

    # Failing

    def _watch(self, link: wire.Link, gone: str) -> None:
        while "report" in (message := link.receive() or {"failed": gone}):
            self.report()
        if "failed" in message:
            if self._coordinator is not None:  # this process may not end while the others have still to hear
                self._coordinator.told.wait(1)
            self._give_up(message["failed"])
        self._verdict.set()

    def _give_up(self, cause: str) -> NoReturn:
        self._note(cause)
        self._verdict.set()
        transport.remove_shared_memory()  # in case MPI has not finished starting
        time.sleep(GRACE)
        _exit_now()

    def _note(self, cause: str) -> None:
        with self._reporting:
            if self.failure is None:
                self.failure = cause.rstrip(".")
                with contextlib.suppress(OSError):
                    os.write(2, f"[rank {self.rank}] The job is ending: {self.failure}.\n".encode(errors="replace"))
                for link in list(self.gpu_links):
                    with contextlib.suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
                        link.abort(self.failure)

    def fail(self, cause: str) -> None:
        """Ends the job, on every rank."""
        if self.failure is None and self._link is not None and os.getpid() == self._pid:
            self._note(cause)
            self._link.send(failed=cause)
            self._verdict.wait(1)  # a coordinator in this process must have passed it on before we exit

    def suspect(self, cause: str) -> None:
        """Like `fail`, for what is probably the result of a fault that the coordinator is about to name."""
        self._verdict.wait(2)
        self.fail(cause)

    def unanswered(self, waiting: str) -> None:
        """Ends this rank without the coordinator, which has not named anyone for a timeout."""
        self._note(f"{self._keeper} stalled: {waiting}")
        if self._link is not None:
            self._link.shut()

    def check(self, call: str) -> None:
        if self.failure is not None:
            raise errors.precondition_not_met(call, f"{self.failure}.")
        if os.getpid() != self._pid:
            raise errors.precondition_not_met(call, "a forked child, such as a data worker, is not one of the ranks.")

    def raised(self, error: BaseException) -> None:
        """The process is ending with this exception."""
        self._raised = True
        if isinstance(error, KeyboardInterrupt):
            self.fail(f"rank {self.rank} was interrupted")
        else:
            self.fail(f"rank {self.rank} raised {type(error).__name__}: {error!s:.1000}")

    def _on_exception(self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        try:
            self._previous_hook(kind, error, traceback)
        finally:
            self.raised(error)

    def report(self, **extras: Any) -> None:
        if self._link is not None:
            self._link.send(**self.describe() | extras | ({"finished": True} if self._finished else {}))

    # Leaving

    def _await_aborts(self) -> None:
        """A GPU's driver would wait at exit for the kernels that wait for other ranks."""
        for link in list(self.gpu_links) if self.failure is not None else ():
            link.aborted.wait(GRACE)

    def leave(self) -> None:
        """Waits, however long, until all ranks have finished. If the job fails first, this rank fails too."""
        if self._finished or os.getpid() != self._pid:
            return
        if self._raised:
            self._await_aborts()
            return
        try:
            self.drain()
            for link in list(self.gpu_links):
                link.drain()
            self._finished = True
            self.report()
            self._verdict.wait()
        except BaseException as error:
            self.raised(error)
        if self.failure is not None:
            sys.stdout.flush()
            self._await_aborts()
            _exit_now()
        if self._owns_mpi:
            transport.stop()
            self._hang_up()
        if self._link is not None:
            self._link.close()
        if self._coordinator is not None:
            self._coordinator.join(GRACE)  # the others' MPI may still have words for it
