"""`sampan profile`: each process of a job records itself from its import of Sampan on, and leaves two files."""

from __future__ import annotations

import atexit
import json
import multiprocessing.util
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sampan._engine.backends import measuring
from sampan._formats import atomic
from sampan.profiler._tables import Tables
from sampan.profiler._trace import Trace, write_chrome_trace
from sampan.profiler.profiler_statistic import SummaryView

VARIABLE = "_SAMPAN_PROFILE"  # how the command tells its processes the folder and the number of rows


class _Recorder:
    def __init__(self, folder: str, rows: int) -> None:
        self._folder, self._rows = folder, rows
        self._begin()
        atexit.register(self._end)
        # A process that multiprocessing has forked leaves without running `atexit`.
        multiprocessing.util.register_after_fork(self, _Recorder._begin_in_child)

    def _begin(self) -> None:
        self._trace: Trace | None = Trace(shapes=True, memory=True)
        measuring.listen(self._trace.hear, True)

    def _begin_in_child(self) -> None:
        if self._trace is None or self._trace.process != os.getpid():
            self._begin()
            multiprocessing.util.Finalize(None, self._end, exitpriority=0)

    def _end(self) -> None:
        trace, self._trace = self._trace, None
        if trace is None or trace.process != os.getpid():
            return
        measuring.listen(trace.hear, False)
        if not trace.close().events or not os.path.isdir(self._folder):  # a launcher, or one that outlived the command
            return
        if is_worker := (name := multiprocessing.current_process().name).startswith("DataLoader worker"):
            trace.role = name
        stem = os.path.join(self._folder, f"{trace.rank or 0:06}-{trace.process:09}")
        tables = "" if is_worker else "\n".join(Tables(trace, most_rows=self._rows).lines(list(SummaryView)))
        with suppress(OSError), atomic.Batch() as batch:
            with batch.open(f"{stem}.events") as file:
                file.writelines(f"{json.dumps(event)}\n".encode() for event in trace.chrome_events())
            with batch.open(f"{stem}.tables") as file:
                file.write(tables.encode(errors="backslashreplace"))


_recorders: list[_Recorder] = []  # multiprocessing holds them only weakly


def record() -> None:
    _recorders.append(_Recorder(*json.loads(os.environ[VARIABLE])))


def environment(folder: str, rows: int) -> dict[str, str]:
    return {VARIABLE: json.dumps([folder, rows])}


def tables(folder: str) -> list[str]:
    """Each process's tables, by rank. A loader's workers have none."""
    return [text for path in sorted(Path(folder).glob("*.tables")) if (text := path.read_text("utf-8"))]


def merge(folder: str, path: str) -> None:
    def events() -> Iterator[str]:
        for part in sorted(Path(folder).glob("*.events")):
            with part.open(encoding="ascii") as file:
                yield from map(str.rstrip, file)

    write_chrome_trace(path, events())
