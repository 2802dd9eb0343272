"""Starting ranks from Python."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
import pickle
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.comm import channel, job, membership, transport, wire
from sampan._engine.comm.node import Node, Request
from sampan._engine.core import errors
from sampan._engine.core.devices import current
from sampan._engine.runtime import threads
from sampan.distributed._environment import check_backend, gpu_variables
from sampan.framework import _tracebacks

_OPTIONS = ("start_method", "backend", "gpus", "xpus", "ips", "print_config")
_RETIRED = ("selected_devices", "started_port", "cluster_node_ips", "node_ip", "use_paddlecloud")


def _outlive_no_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    multiprocessing.connection.wait([parent.sentinel])
    time.sleep(job.GRACE)
    os._exit(1)


def _run_rank(
    function: Callable[..., Any], args: Sequence[Any], environment: dict[str, str], outbox: Any, forked: bool
) -> None:
    os.environ.update(environment)
    threading.Thread(target=_outlive_no_parent, daemon=True).start()
    try:
        outbox.send_bytes(pickle.dumps(("returned", function(*args))))
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            joined = channel.joined()
            if joined is None or joined.failure is None:  # otherwise it is only the echo of another rank's fault
                outbox.send_bytes(pickle.dumps(("raised", _tracebacks.formatted())))
            if joined is not None:
                joined.raised(error)
            sys.exit(error.code if isinstance(error, SystemExit) else 1)
    if forked and (joined := channel.joined()) is not None:  # a forked process ends without its atexit functions
        joined.leave()


class MultiprocessContext:
    """The ranks that `spawn` started. Each one's result arrives in its `return_queues` entry."""

    def __init__(self, node: Node, processes: list[Any], inboxes: list[Any]) -> None:
        self.processes = processes
        self.return_queues: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in processes]
        self.error_queues: list[queue.SimpleQueue[str]] = [queue.SimpleQueue() for _ in processes]
        self._node, self._inboxes = node, dict(zip(inboxes, range(len(inboxes)), strict=True))
        self._failure: str | None = None
        self._tracebacks: list[str] = []
        self._over = threading.Event()
        threading.Thread(target=self._supervise, name="sampan spawn", daemon=True).start()

    def _collect(self, seconds: float) -> bool:
        """Reads results as they come, since a large one would otherwise fill its pipe and hold up its rank."""
        ready = multiprocessing.connection.wait(list(self._inboxes), seconds)
        for inbox in ready:
            rank, reading = self._inboxes[inbox], self._read(inbox)
            if reading is None:
                del self._inboxes[inbox]
            elif reading[0] == "returned":
                self.return_queues[rank].put(reading[1])
            else:
                self.error_queues[rank].put(reading[1])
                self._tracebacks.append(f"Process {rank} terminated with the following error:\n\n{reading[1]}")
        return bool(ready)

    def _read(self, inbox: Any) -> Any:
        try:
            return pickle.loads(inbox.recv_bytes())
        except (EOFError, OSError):
            return None
        except Exception:
            self._node.fail(f"the result of rank {self._inboxes[inbox]} cannot be unpickled")
            return "raised", _tracebacks.formatted()

    def _await_exits(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._collect(0.01) or (time.monotonic() < deadline and any(each.is_alive() for each in self.processes)):
            pass

    def _supervise(self) -> None:
        running = dict(enumerate(self.processes))
        try:
            while not (verdict := self._node.verdict(0.01)):
                self._collect(0.01)
                for rank in [rank for rank, process in running.items() if process.exitcode is not None]:
                    self._node.exited(rank, running.pop(rank).exitcode)
            self._failure = verdict.get("failed")
            self._await_exits(job.GRACE + 0.5)
            for process in self.processes:
                process.terminate()
            self._await_exits(1.5)
            for process in self.processes:
                process.kill()
            self._await_exits(1.5)
        finally:
            self._node.close()
            self._over.set()

    def join(self, timeout: float | None = None) -> bool:
        """True once all ranks have ended well, and False at the timeout. If one failed, it raises."""
        try:
            if not self._over.wait(timeout):
                return False
        except BaseException:
            self._node.fail("the process that called spawn() was interrupted")
            self._over.wait()
            raise
        if self._failure is not None:
            raise Exception("\n\n".join([f"spawn: {self._failure.rstrip('.')}.", *self._tracebacks[:1]]))
        return True


def _usual_count() -> int:
    if current.device is None:
        return threads.wanted()
    from sampan._engine.backends.cuda import driver

    return driver.count()


def _count(nprocs: int, options: dict[str, Any]) -> int:
    check = Arguments("spawn")
    for name in options:
        check.require(name in (*_OPTIONS, *_RETIRED), "each option", name, f"one of {', '.join(_OPTIONS)}")
        if name in _RETIRED:
            warnings.warn(f"spawn: the option {name} has had no effect since Paddle 2.1.", DeprecationWarning, 3)
    if options.get("xpus") or "," in str(options.get("ips")):
        problem = "it starts ranks on this host. For several hosts, use `python -m paddle.distributed.launch`."
        raise errors.unimplemented(
            "spawn", f"the option {'xpus' if options.get('xpus') else 'ips'} is refused: {problem}"
        )
    check_backend("spawn", options.get("backend"))
    devices = len(str(options["gpus"]).split(",")) if options.get("gpus") is not None else None
    count = (devices or _usual_count()) if nprocs == -1 else nprocs
    check.count("nprocs", count)
    check.require(devices in (None, count), "gpus", options.get("gpus"), f"a list of {count} devices")
    return count


def spawn(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Calls `func(*args)` in `nprocs` new processes, by default one per core or GPU, as the ranks of a job."""
    Arguments("spawn").require(callable(func), "func", func, "a function", TypeError)
    count = _count(nprocs, options)
    context: Any = multiprocessing.get_context(options.get("start_method") or "spawn")
    forked = context.get_start_method() != "spawn"
    node = Node(Request(count), wire.listen(wire.LOOPBACK, 0), membership.timeout())
    processes, inboxes = [], []
    try:
        for rank in range(count):
            environment = node.environment(rank) | {"PADDLE_DISTRI_BACKEND": options.get("backend") or "gloo"}
            environment |= gpu_variables(options.get("gpus"), rank)
            if options.get("print_config"):
                print(f"rank {rank}:", {name: value for name, value in environment.items() if "PADDLE" in name})
            inbox, outbox = context.Pipe(duplex=False)
            process = context.Process(target=_run_rank, args=(func, args, environment, outbox, forked), daemon=daemon)
            with outbox, transport.environment(environment):  # the main module may ask for its rank as it is imported
                process.start()
            processes.append(process)
            inboxes.append(inbox)
    except BaseException:
        for process in processes:
            process.kill()
        node.close()
        raise
    started = MultiprocessContext(node, processes, inboxes)
    if join:
        started.join()
    return started
