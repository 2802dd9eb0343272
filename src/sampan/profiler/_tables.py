"""A trace's totals as text."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sampan._engine.core import timing
from sampan._engine.core.origins import source_line
from sampan._terminal import printable
from sampan.profiler._trace import MAX_EVENTS, STEP, Figures, Key, Trace
from sampan.profiler.profiler_statistic import SortedKeys, SummaryView

NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
_TIMES: dict[str, Callable[[Figures], float]] = {
    "Total": lambda x: x.total, "Avg": lambda x: x.total / x.calls, "Max": lambda x: x.most, "Min": lambda x: x.least,
}  # fmt: skip
_PHASES = (timing.LOADING, timing.FORWARD, timing.BACKWARD, timing.OPTIMIZATION)
_WIDEST_SOURCE = 60

Rows = dict[Any, Figures]


def _size(nbytes: float) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if nbytes >= pair[1]), ("B", 1))
    return f"{nbytes / scale:.{int(scale > 1)}f} {unit}"


def _rate(amount: float, figures: Figures) -> str:
    return f"{amount / figures.total:.1f}" if amount and figures.total else "-"


def _summed(pairs: Iterable[tuple[Any, Figures]]) -> Rows:
    rows: Rows = collections.defaultdict(Figures)
    for name, figures in pairs:
        rows[name] += figures
    return rows


def _aligned(title: str, rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield title
    for row in rows:
        cells = [cell.ljust(n) if at in left else cell.rjust(n) for at, (cell, n) in enumerate(zip(row, widths))]
        yield "  ".join(cells).rstrip()
    yield ""


def _place(file: str, line: int) -> str:
    """Relative to the working folder, or to the folder that a library is installed in."""
    file = file.removeprefix(os.getcwd() + os.sep).rpartition("-packages" + os.sep)[2]
    return printable(f"{file}:{line}" if line else file)


@dataclass
class Tables:
    trace: Trace
    order: SortedKeys = SortedKeys.CPUTotal
    unit: str = "ms"
    by_thread: bool = False
    kernels_of_ops: bool = False
    flops: bool = False
    most_rows: int | None = None

    def lines(self, views: Collection[SummaryView]) -> Iterator[str]:
        tables: dict[SummaryView, Callable[[], Iterator[str]]] = {
            SummaryView.DeviceView: self._device,
            SummaryView.OverView: self._overview,
            SummaryView.ModelView: self._model,
            SummaryView.DistributedView: lambda: self._plain("Distribution", timing.COMMUNICATION),
            SummaryView.OperatorView: self._operators,
            SummaryView.KernelView: self._kernels,
            SummaryView.MemoryView: self._memory,
            SummaryView.MemoryManipulationView: lambda: self._plain("Memory Manipulation", "Memcpy", "Memset"),
            SummaryView.UDFView: lambda: self._plain("UserDefined", "UserDefined", "PythonUserDefined"),
        }
        for view, table in tables.items():
            if view in views:
                yield from table()

    def _rows(self, chosen: Callable[[Key], Any], name: Callable[[Key], str] = lambda key: key.name) -> Rows:
        return _summed(
            (printable(name(key)) + f" (thread {key.thread})" * self.by_thread, figures)
            for key, figures in self.trace.totals.items()
            if chosen(key)
        )

    def _ordered(self, rows: Rows) -> list[tuple[Any, Figures]]:
        """Rows past the limit become one."""
        column = list(_TIMES.values())[self.order.value % len(_TIMES)]
        pairs = sorted(rows.items(), key=lambda pair: -column(pair[1]))
        if self.most_rows is None or len(pairs) <= self.most_rows + 1:
            return pairs
        rest = [figures for _, figures in pairs[self.most_rows :]]
        return [*pairs[: self.most_rows], (f"({len(rest)} more)", sum(rest, Figures()))]

    def _time(self, nanoseconds: float) -> str:
        return f"{nanoseconds / NANOSECONDS[self.unit]:.3f}"

    def _table(
        self, title: str, rows: Sequence[tuple[str, Figures]], whole: float, *, work: bool = False,
        notes: dict[str, dict[str, str]] | None = None,
    ) -> Iterator[str]:  # fmt: skip
        """`notes` are further columns of text, by heading and then by row."""
        columns: dict[str, Callable[[Figures], str]] = {"Calls": lambda x: str(x.calls)}
        for heading, pick in list(_TIMES.items())[: 1 if notes else None]:
            columns[heading] = lambda x, pick=pick: self._time(pick(x))  # type: ignore[misc]
        columns["Share"] = lambda x: f"{x.total / (whole or 1):.1%}"
        if work and self.flops:
            columns["GFLOP"] = lambda x: f"{x.flops / 1e9:.4g}" if x.flops else "-"
        if work:
            columns |= {"GFLOP/s": lambda x: _rate(x.flops, x), "GB/s": lambda x: _rate(x.nbytes, x)}
        notes = notes or {}
        cells = [
            [name, *[cell(x) for cell in columns.values()], *[note.get(name, "") for note in notes.values()]]
            for name, x in rows
        ]
        if cells:
            left = (0, *range(len(columns) + 1, len(cells[0])))
            yield from _aligned(f"{title} Summary (time unit: {self.unit})", [["Name", *columns, *notes], *cells], left)

    def _plain(self, title: str, *kinds: str) -> Iterator[str]:
        return self._table(title, self._ordered(self._rows(lambda key: key.kind in kinds)), self.trace.wall)

    def _outermost(self, kind: str) -> Figures:
        return sum((x for key, x in self.trace.totals.items() if key.kind == kind and not key.nested), Figures())

    def _device(self) -> Iterator[str]:
        trace, compiling = self.trace, self._outermost(timing.COMPILATION)
        yield f"Device Summary of {printable(trace.label)}"
        yield f"{self._time(trace.wall)} {self.unit} in all, with {trace.busy / (trace.wall or 1):.2f} cores busy"
        yield (
            f"{self._time(self._outermost(timing.PLANNING).total)} {self.unit} planning, of which "
            f"{self._time(compiling.total)} compiling {compiling.calls} kernels that were not in the disk cache"
        )
        if trace.dropped:
            yield f"The trace has the first {MAX_EVENTS:,} events. The tables also count {trace.dropped:,} later ones."
        yield ""

    def _overview(self) -> Iterator[str]:
        rows = self._rows(lambda key: not key.nested, lambda key: key.kind)
        return self._table("Overview", sorted(rows.items(), key=lambda pair: -pair[1].total), self.trace.wall)

    def _model(self) -> Iterator[str]:
        rows = self._rows(lambda key: key.kind in _PHASES and not key.nested, lambda key: f"{key.kind}: {key.name}")
        return self._table("Model", self._ordered(rows), self._outermost(STEP).total or self.trace.wall)

    def _operators(self) -> Iterator[str]:
        rows, listed = self._rows(lambda key: key.kind in (timing.OPERATOR, "PythonOp")), []
        kernels = collections.defaultdict(list)
        for key, figures in self.trace.totals.items() if self.kernels_of_ops else ():
            if key.kind == timing.KERNEL:
                kernels[printable(key.owner) + f" (thread {key.thread})" * self.by_thread].append((key.name, figures))
        for name, figures in self._ordered(rows):
            parts = _summed(kernels[name])
            listed += [(name, figures), *[(f"  {part}", x) for part, x in self._ordered(parts) if len(parts) > 1]]
        whole = sum(figures.total for figures in rows.values())
        yield from self._table("Operator", listed, whole, work=True)
        yield from self._by_line(whole)

    def _by_line(self, whole: float) -> Iterator[str]:
        lines = self.trace.lines
        places = {(file, line): _place(file, line) for file, line, _ in lines}
        sources = {place: printable(source_line(*key)[:_WIDEST_SOURCE]) for key, place in places.items()}
        slowest = {places[key[:2]]: printable(key[2]) for key in sorted(lines, key=lambda key: lines[key].total)}
        rows = self._ordered(_summed((places[key[:2]], figures) for key, figures in lines.items()))
        return self._table("Line", rows, whole, work=True, notes={"Slowest op": slowest, "Source": sources})

    def _kernels(self) -> Iterator[str]:
        rows = self._rows(lambda key: key.kind == timing.KERNEL)
        return self._table("Kernel", self._ordered(rows), sum(x.total for x in rows.values()), work=True)

    def _memory(self) -> Iterator[str]:
        trace = self.trace
        if not trace.has_memory:
            return
        rows = self._rows(lambda key: key.kind in (timing.OPERATOR, timing.GRAPH))
        largest = sorted((pair for pair in rows.items() if pair[1].allocated), key=lambda pair: -pair[1].allocated)
        cells = [
            [name, str(x.allocations), _size(x.allocated), _size(x.allocated / x.allocations)]
            for name, x in largest[: self.most_rows]
        ]
        title = f"Memory Summary (at the peak: {_size(trace.peak)} in new tensors"
        title += f", {_size(trace.resident)} in the process)" if trace.resident else ")"
        yield from _aligned(title, [["Name", "Calls", "Allocated", "Per call"], *cells])
