"""The processes of one host's ranks, and their logs."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sampan._engine.comm.job import GRACE

_TAIL_LINES, _TAIL_BYTES = 30, 1 << 16


class Ranks:
    """Each rank leads a process group of its own, so that whatever it started can be ended with it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._running = folder, set[int]()
        self.processes: list[subprocess.Popen[bytes]] = []
        self._log_starts: list[int] = []
        self._echoed = 0
        janitor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_janitor.py")), str(GRACE + 0.5)]
        self._janitor = subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True, bufsize=0)

    def log(self, local: int) -> Path:
        return self._folder / f"workerlog.{local}"

    def start(self, command: Sequence[str], environment: Mapping[str, str], *, overwrite: bool) -> None:
        local = len(self.processes)
        with self.log(local).open("wb" if overwrite else "ab") as log:
            self._log_starts.append(log.tell())
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes.append(subprocess.Popen(command, env={**os.environ, **environment}, **options))  # type: ignore[call-overload]
        self._running.add(local)
        self._janitor.stdin.write(b"%d\n" % self.processes[-1].pid)  # type: ignore[union-attr]

    def newly_ended(self) -> Iterator[tuple[int, int]]:
        for local in sorted(self._running):
            if (status := self.processes[local].poll()) is not None:
                self._running.remove(local)
                yield local, status

    def echo(self) -> None:
        """Copies what is new in the first rank's log to our own output."""
        with contextlib.suppress(OSError, IndexError), self.log(0).open("rb") as log:
            log.seek(self._log_starts[0] + self._echoed)
            self._echoed += len(fresh := log.read())
            sys.stdout.buffer.write(fresh)
            sys.stdout.flush()

    def tail(self, local: int) -> str:
        with contextlib.suppress(OSError), self.log(local).open("rb") as log:
            log.seek(max(self._log_starts[local], log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-_TAIL_LINES:])
        return ""

    def signal(self, number: int) -> None:
        for process in self.processes:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, number)

    def end(self) -> None:
        """Gives the ranks a moment to end by themselves, then asks them to, and then kills them."""
        try:
            for seconds, number in ((GRACE + 0.5, signal.SIGTERM), (1.5, signal.SIGKILL)):
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline and any(each.poll() is None for each in self.processes):
                    time.sleep(0.02)
                self.signal(number)
        finally:  # a second Ctrl-C does not wait
            self.signal(signal.SIGKILL)
            for process in self.processes:
                process.wait()

    def close(self) -> None:
        self._janitor.kill()
        self._janitor.communicate()
        self.echo()
