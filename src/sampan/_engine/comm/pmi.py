"""PMI-1, through which MPI processes that were started apart form one world."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import secrets
import socket
import subprocess
from collections.abc import Sequence

from sampan._engine.comm.wire import Link


def hang_up(descriptor: int) -> None:
    """Takes a process's MPI off its server.

    MPICH says goodbye after Python has ended, and waits for an answer that a server on a Python thread can no longer
    give. So it finds one waiting.
    """
    ours, theirs = socket.socketpair()
    ours.sendall(b"cmd=finalize_ack\n")
    ours.detach()  # it must stay open, or the goodbye would raise SIGPIPE
    with theirs:
        os.dup2(theirs.fileno(), descriptor, inheritable=False)


def delay_news_of_death() -> None:
    """MPICH's mpiexec kills all ranks the moment that one's line to it closes, before they can say which it was.

    So a shell holds this rank's line too, until two seconds after the rank has gone without a goodbye.
    """
    command, quiet, rank = ["/bin/sh", "-c", "trap '' INT; read _; exec sleep 2"], subprocess.DEVNULL, os.getpid()
    with contextlib.suppress(KeyError, ValueError, OSError):
        line = int(os.environ["PMI_FD"])
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, pass_fds=[line])

        @atexit.register
        def dismiss() -> None:
            if os.getpid() == rank:
                holder.kill()
                holder.communicate()


class Server:
    """A key-value store with a barrier. `hosts` numbers each rank's host."""

    def __init__(self, hosts: Sequence[int]) -> None:
        self._size, self._name = len(hosts), f"sampan_{secrets.token_hex(8)}"  # shared memory is named after it
        runs = "".join(f",({host},1,{len(list(run))})" for host, run in itertools.groupby(hosts))
        self._store = {"PMI_process_mapping": f"(vector{runs})"}
        self._at_barrier: list[Link] = []

    def answer(self, link: Link, line: bytes) -> bool:
        """False asks for the link to be closed."""
        fields = dict(part.partition("=")[::2] for part in line.decode(errors="replace").split())
        command = fields.get("cmd", "")
        if command == "barrier_in":
            self._at_barrier.append(link)
            if len(self._at_barrier) == self._size:
                while self._at_barrier:
                    self._at_barrier.pop().write("cmd=barrier_out")
        elif command == "put":
            self._store[fields["key"]] = fields["value"]
            link.write("cmd=put_result rc=0")
        elif command == "get":
            value = self._store.get(fields["key"])
            link.write("cmd=get_result " + ("rc=-1 msg=not_found" if value is None else f"rc=0 value={value}"))
        elif command != "abort":  # an aborting process ends itself once its link closes
            link.write(
                {
                    "init": "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0",
                    "get_maxes": "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=4096",
                    "get_appnum": "cmd=appnum appnum=0",
                    "get_my_kvsname": f"cmd=my_kvsname kvsname={self._name}",
                    "get_universe_size": f"cmd=universe_size size={self._size}",
                    "finalize": "cmd=finalize_ack",
                }.get(command, f"cmd={command}_result rc=-1 msg=unsupported")
            )
        return command not in ("abort", "finalize")
