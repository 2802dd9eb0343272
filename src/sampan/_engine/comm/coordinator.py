"""The one server of a job. It brings launchers and ranks together, and tells them all when the job has failed.

It runs on a thread of the first launcher or, with no launcher, of rank 0. A connection belongs to the job only once
its first line has shown the job's key; until then nothing that it does matters.
"""

from __future__ import annotations

import secrets
import selectors
import signal
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from sampan._engine.comm import pmi, waits, wire
from sampan._engine.comm.wire import Link, Message

_MOST_STRANGERS = 256  # beyond the job's own connections; the oldest makes room
_TICK = 0.05  # seconds
_FOR_STATUS = 1.5  # how long a launcher gets to say how a rank died
_FOR_REPORTS = 1.0


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}" if status else "exited early, as by os._exit(0)"
    known = {int(each): each.name for each in signal.Signals}
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"was killed by {known.get(-status, f'signal {-status}')}{hint}"


class Coordinator:
    """With `nodes`, that many launchers come first with the key, and their ranks then come with a secret.

    The ranks have `seconds` to follow the first of them, and the launchers `node_seconds`.
    """

    def __init__(
        self, listener: socket.socket, key: str, seconds: float, node_seconds: float = 0, size: int = 0, nodes: int = 0
    ) -> None:
        self._node_seconds = node_seconds
        self.address = listener.getsockname()[:2]
        self._listener, self._seconds, self._size, self._node_count = listener, seconds, size, nodes
        self._secret = secrets.token_hex(16)
        self._keys = {"node": key, "rank": self._secret if nodes else key, "pmi": self._secret}
        self._selector = selectors.DefaultSelector()
        self._strangers: dict[Link, None] = {}
        self._members: dict[Link, Message] = {}  # each with its hello
        self._nodes: list[Link] = []
        self._ranks: dict[int, Link] = {}
        self._reports: dict[int, Message] = {}
        self._exited: set[int] = set()
        self._pmi: pmi.Server | None = None
        self._alarms: dict[str, tuple[float, Callable[[], str]]] = {}  # when to fail, and why
        self._released = self._over = self._unread = False
        self.told = threading.Event()  # all have been sent the verdict
        self._thread = threading.Thread(target=self._serve, name="sampan coordinator", daemon=True)

    def start(self) -> Coordinator:
        self._thread.start()
        return self

    def join(self, seconds: float) -> None:
        """Waits until the job is over and all its members have left."""
        self._thread.join(seconds)

    def _serve(self) -> None:
        self._selector.register(self._listener, selectors.EVENT_READ)
        try:
            while self._members or not self._over:
                for event, _ in self._selector.select(_TICK):
                    self._accept() if event.data is None else self._read(event.data)
                if self._unread and (deadlock := waits.deadlock(self._reports)):
                    self._fail(deadlock)
                self._unread = False
                for moment, cause in list(self._alarms.values()):
                    if time.monotonic() > moment:
                        self._fail(cause())
        finally:
            for link in (*self._strangers, *self._members):
                link.close()
            self._listener.close()
            self._selector.close()

    def _accept(self) -> None:
        try:
            link = Link(self._listener.accept()[0])
        except OSError:
            return
        if len(self._strangers) >= _MOST_STRANGERS + self._size:
            self._drop(next(iter(self._strangers)))
        self._strangers[link] = None
        self._selector.register(link.socket, selectors.EVENT_READ, link)

    def _drop(self, link: Link) -> None:
        self._selector.unregister(link.socket)
        self._strangers.pop(link, None)
        link.close()
        hello = self._members.pop(link, {"role": None})
        if hello["role"] == "node":
            self._fail(f"the launcher of node {hello['index']} ({hello['host']}) has gone")
        elif hello["role"] == "rank" and not self._released:
            cause = f"rank {hello['index']} died: it was killed, it crashed, or its host is out of reach"
            self._alarm("death", _FOR_STATUS if self._nodes else 0, lambda: cause)

    def _read(self, link: Link) -> None:
        if link not in self._members and link not in self._strangers:
            return
        alive = link.fill()
        while alive and (line := link.line()) is not None:
            if (hello := self._members.get(link)) is None:
                alive = self._greet(link, wire.parse(line) or {})
            elif hello["role"] == "pmi" and self._pmi is not None:
                alive = self._pmi.answer(link, line)
            else:
                self._hear(hello["index"], wire.parse(line) or {})
        if not alive:
            self._drop(link)

    # Arriving

    def _objection(self, hello: Message) -> str | None:
        role, index = hello.get("role"), hello.get("index")
        given = str(hello.get("key")).encode(errors="replace")
        if not isinstance(role, str) or role not in self._keys or type(index) is not int:
            return "the greeting is malformed"
        if not secrets.compare_digest(given, self._keys[role].encode(errors="replace")):
            return "another job is using this port. All ranks need the same job id and endpoints"
        total, present = (self._node_count, len(self._nodes)) if role == "node" else (self._size, 0)
        if hello.get("total") != total or index not in range(-(role == "node"), total):
            return f"the job has {total} {role}s, but this one is number {index} of {hello.get('total')}"
        twins = [other for other in self._members.values() if (other["role"], other["index"]) == (role, index)]
        return f"{role} {index} has joined already" if (twins and index >= 0) or present == total else None

    def _greet(self, link: Link, hello: Message) -> bool:
        if hello.get("protocol") != wire.PROTOCOL or self._over:
            return False
        if objection := self._objection(hello):
            link.send(refused=objection)
            return False
        del self._strangers[link]
        self._members[link] = hello
        link.send(admitted=True)
        if hello["role"] == "node":
            self._nodes.append(link)
            hello["host"] = hello["host"] or link.socket.getpeername()[0]
            self._alarm("arrival", self._node_seconds, self._absent_nodes)
            if len(self._nodes) == self._node_count:
                self._welcome_nodes()
        elif hello["role"] == "rank":
            self._ranks[hello["index"]] = link
            self._alarm("arrival", self._seconds, self._absent_ranks)
            self._check_deserters()
            if len(self._ranks) == self._size and not self._over:
                self._welcome_ranks()
        return True

    def _absent_nodes(self) -> str:
        present = [self._members[link] for link in self._nodes]
        who = f"{self._node_count - len(present)} of {self._node_count} nodes"
        if all(node["index"] >= 0 for node in present):
            who = waits.named(set(range(self._node_count)) - {node["index"] for node in present}, "node")
        return f"{who} did not arrive within {self._node_seconds:g} s. Present: {', '.join(n['host'] for n in present)}"

    def _absent_ranks(self) -> str:
        absent = waits.named(set(range(self._size)) - self._ranks.keys())
        return f"{absent} did not call init_parallel_env() within {self._seconds:g} s (PADDLE_PG_TIMEOUT, in ms)"

    def _check_deserters(self) -> None:
        if self._ranks and (deserters := self._exited - self._ranks.keys()):
            self._fail(f"{waits.named(deserters)} exited early, without calling init_parallel_env()")

    def _welcome_nodes(self) -> None:
        """Those that chose no number get the free ones, in an order that a restart keeps."""
        del self._alarms["arrival"]
        nodes = [self._members[link] for link in self._nodes]
        free = iter(sorted(set(range(len(nodes))) - {node["index"] for node in nodes}))
        for node in sorted(nodes, key=lambda node: (not node["leads"], node["host"])):
            node["index"] = next(free) if node["index"] < 0 else node["index"]
        layout = [(node["host"], node["ranks"]) for node in sorted(nodes, key=lambda node: node["index"])]
        self._size = sum(count for _, count in layout)
        for link, node in zip(self._nodes, nodes, strict=True):
            link.send(index=node["index"], layout=layout, secret=self._secret)

    def _welcome_ranks(self) -> None:
        del self._alarms["arrival"]
        links = [self._ranks[rank] for rank in range(self._size)]
        if not all(link in self._members for link in links):
            return  # one has died, and the alarm is set
        ranks = [self._members[link] for link in links]
        numbers: dict[str, int] = {}
        self._pmi = pmi.Server([numbers.setdefault(rank["host"], len(numbers)) for rank in ranks])
        outward = [host for link in links if not wire.is_loopback(host := link.socket.getsockname()[0])]
        for link, rank in zip(links, ranks, strict=True):
            link.send(
                secret=self._secret,
                one_host=len(numbers) == 1,
                neighbours=sum(other["processors"] == rank["processors"] for other in ranks),
                address=outward[0] if outward else wire.LOOPBACK,
            )

    # Running

    def _hear(self, sender: int, message: Message) -> None:
        if "failed" in message:
            self._fail(message["failed"])
        elif "exited" in message:  # from a launcher
            self._rank_exited(message["exited"], message["status"])
        elif "issued" in message:
            self._reports[sender] = message
            self._review(sender, message)

    def _rank_exited(self, rank: int, status: int) -> None:
        self._exited.add(rank)
        if status or (rank in self._ranks and not self._released):
            self._fail(f"rank {rank} {how_it_ended(status)}")
        self._check_deserters()
        if len(self._exited) == self._size:
            self._end(done=True)

    def _review(self, sender: int, report: Message) -> None:
        self._unread = True
        if (seconds := report.get("timed_out")) and "stall" not in self._alarms:
            self._reports = {sender: report}
            self._alarm("stall", _FOR_REPORTS, lambda: waits.stall(sender, seconds, self._reports | {sender: report}))
            for link in self._ranks.values():
                link.send(report=True)
        elif sum("finished" in each for each in self._reports.values()) == self._size:
            self._released = True
            for link in self._ranks.values():
                link.send(done=True)
            if not self._nodes:
                self._end()

    def _alarm(self, name: str, seconds: float, cause: Callable[[], str]) -> None:
        self._alarms.setdefault(name, (time.monotonic() + seconds, cause))

    def _fail(self, cause: str) -> None:
        self._end(failed=cause)

    def _end(self, **verdict: Any) -> None:
        self._alarms.clear()
        if not self._over:
            self._over = True
            self._selector.unregister(self._listener)
            self._listener.close()  # a restarted job needs the port
            for link in (*self._ranks.values(), *self._nodes) if verdict else ():
                link.send(**verdict)
            self.told.set()
