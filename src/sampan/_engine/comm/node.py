"""A launcher's side of a job: one host's share of the ranks."""

from __future__ import annotations

import socket
import time
from dataclasses import dataclass

from sampan._engine.comm import membership, wire
from sampan._engine.comm.coordinator import Coordinator
from sampan._engine.comm.wire import Message


class NotFormed(Exception):
    """The nodes did not come together."""


@dataclass(frozen=True)
class Request:
    """What a launcher asks for. The defaults make a job on this host alone."""

    ranks: int
    master: tuple[str, int] = (wire.LOOPBACK, 0)
    nodes: int = 1
    index: int = -1  # or any
    host: str | None = None  # how the other nodes know this one
    job: str = "default"
    first_port: int = 6070
    by_address: bool = False  # number the nodes by their addresses alone, not the master first


class Node:
    """Whoever passes a `listener` is the master, and runs the coordinator."""

    def __init__(self, request: Request, listener: socket.socket | None, seconds: float) -> None:
        self._request, self._coordinator = request, None
        host, port = request.master
        if listener is not None:
            self._coordinator = Coordinator(listener, request.job, membership.timeout(), seconds, nodes=request.nodes)
            host, port = host if wire.is_local(host) else wire.LOOPBACK, self._coordinator.start().address[1]
        hello = {"role": "node", "key": request.job, "index": request.index, "total": request.nodes}
        hello |= {"ranks": request.ranks, "host": request.host, "leads": bool(listener) and not request.by_address}
        try:
            self._link = wire.connect(host, port, time.monotonic() + seconds, hello)
        except TimeoutError as error:
            raise NotFormed(f"the master did not answer at {host}:{port} within {seconds:g} s ({error})") from None
        except ConnectionRefusedError as error:
            raise NotFormed(f"the master at {host}:{port} refused this node: {error}") from None
        if "failed" in (welcome := self.verdict(None)):
            self.close()
            raise NotFormed(welcome["failed"])
        self.index, self._secret, self._address = welcome["index"], welcome["secret"], f"{host}:{port}"
        layout = welcome["layout"]
        self.first_rank = sum(count for _, count in layout[: self.index])
        hosts = [name for name, count in layout for _ in range(count)]
        self._endpoints = [f"{name}:{request.first_port + hosts[:at].count(name)}" for at, name in enumerate(hosts)]

    _coordinator: Coordinator | None

    def environment(self, local: int) -> dict[str, str]:
        """The variables of this node's rank number `local`."""
        request, rank, size = self._request, self.first_rank + local, len(self._endpoints)
        values = {
            "TRAINER_ID": rank, "GLOBAL_RANK": rank, "TRAINERS_NUM": size, "GLOBAL_SIZE": size, "LOCAL_RANK": local,
            "RANK_IN_NODE": local, "LOCAL_SIZE": request.ranks, "NNODES": request.nodes, "JOB_ID": request.job,
            "MASTER": self._address, "CURRENT_ENDPOINT": self._endpoints[rank],
            "TRAINER_ENDPOINTS": ",".join(self._endpoints),
        }  # fmt: skip
        ours = {membership.ADDRESS: self._address, membership.SECRET: self._secret}
        return {f"PADDLE_{name}": str(value) for name, value in values.items()} | ours

    def exited(self, local: int, status: int) -> None:
        self._link.send(exited=self.first_rank + local, status=status)

    def fail(self, cause: str) -> None:
        self._link.send(failed=cause)

    def verdict(self, seconds: float | None) -> Message:
        """Empty while the job runs. Then it holds `done`, or the cause under `failed`."""
        message = self._link.receive(seconds)
        return {"failed": "the master's launcher has gone"} if message is None else message

    def close(self) -> None:
        self._link.close()
        if self._coordinator is not None:
            self._coordinator.join(0.5)  # it has told everyone; this only lets them read it
