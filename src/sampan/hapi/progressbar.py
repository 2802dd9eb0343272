"""Lines of progress."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np

from sampan._checks import Arguments

__all__ = ["ProgressBar"]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, float | np.floating):
        return f"{value:.4f}" if abs(float(value)) > 0.001 else f"{value:.4e}"
    return str(value)


def _pace(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 or not seconds else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.0f}{unit}"


def _span(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    if not hours:
        return f"{minutes}:{seconds % 60:02}" if minutes else f"{seconds}s"
    return f"{hours}:{minutes:02}:{seconds % 60:02}"


class ProgressBar:
    """With `verbose=1` one line that is drawn again and again, and with 2 or 3 a new line each time."""

    def __init__(
        self, num: int | None = None, width: int = 30, verbose: int = 1, start: bool = True, file: TextIO | None = None,
        name: str = "step",
    ) -> None:  # fmt: skip
        Arguments(self).require(num is None or num > 0, "num", num, "None or a positive integer", TypeError)
        self._num, self._verbose, self.file, self.name = num, verbose, file, name
        self._width = min(width, max(shutil.get_terminal_size().columns - 50, 10))
        self._start, self._drawn = time.perf_counter() if start else None, 0

    def start(self) -> None:
        self._start = time.perf_counter()

    def update(self, current_num: int, values: Iterable[tuple[str, Any]] = ()) -> None:
        """Shows that `current_num` steps are done, with (name, value) pairs."""
        total, now = self._num, time.perf_counter()
        self._start = self._start or now
        each = (now - self._start) / current_num if current_num else 0.0
        head = f"{self.name} {current_num:{len(str(total))}}/{total}" if total else f"{self.name} {current_num:3}"
        parts, end = [f"{name}: {_shown(value)}" for name, value in values], "\n"
        if self._verbose == 1 and total:
            done = min(self._width * current_num // total, self._width)
            head += f" [{('=' * done if current_num >= total else '>'.rjust(done, '=')[:done]):.<{self._width}}]"
            if current_num < total:
                parts, end = [*parts, f"ETA: {_span(int(each * (total - current_num)))}"], ""
        line = " - ".join([head, *parts, f"{_pace(each)}/{self.name}"])
        if self._verbose == 1:
            line, self._drawn = "\r" + line.ljust(self._drawn), len(line)
        if self._verbose:
            print(line, end=end, file=self.file or sys.stdout, flush=True)
