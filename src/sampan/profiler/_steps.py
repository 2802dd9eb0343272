"""The time and the speed of whole steps. It is cheap enough to leave on."""

from __future__ import annotations

import time
from typing import Any

from sampan._engine.core import timing

_WARM_UP = 10  # steps that the closing report leaves out


class _Sums:
    def __init__(self) -> None:
        self.steps = self.samples = 0
        self.waited = self.seconds = 0.0
        self.ranges: dict[str, tuple[float, float]] = {}

    def add(self, waited: float, seconds: float, samples: int | None) -> None:
        self.steps, self.samples = self.steps + 1, self.samples + (samples or 0)
        self.waited, self.seconds = self.waited + waited, self.seconds + seconds
        for name, value in {"reader_cost": waited, "batch_cost": seconds, "ips": (samples or 1) / seconds}.items():
            most, least = self.ranges.get(name, (value, value))
            self.ranges[name] = max(most, value), min(least, value)

    def means(self) -> dict[str, float]:
        means = {"reader_cost": self.waited / self.steps} if self.waited else {}
        return means | {"batch_cost": self.seconds / self.steps, "ips": (self.samples or self.steps) / self.seconds}


class StepTimer:
    def __init__(self) -> None:
        self._recent, self._steady = _Sums(), _Sums()
        self._began = self._waited = self._count = 0
        self._unit = "samples"

    def _hear(self, event: timing.Event, _: Any) -> None:
        self._waited += 0 if event.nested else event.duration

    def begin(self) -> None:
        if self._hear not in timing.load_listeners:
            timing.load_listeners.append(self._hear)
        self._waited, self._began = 0, time.perf_counter_ns()

    def end(self, samples: int | None) -> None:
        seconds = max(time.perf_counter_ns() - self._began, 1) / 1e9
        self._count += 1
        for sums in (self._recent, self._steady)[: 1 + (self._count > _WARM_UP)]:
            sums.add(self._waited / 1e9, seconds, samples)

    def recent(self, unit: str) -> str:
        sums, self._recent, self._unit = self._recent, _Sums(), unit
        if not sums.steps:
            return ""
        *costs, (_, speed) = sums.means().items()
        speed_text = f" ips: {speed:.3f} {unit if sums.samples else 'steps'}/s"
        return "".join(f" {name}: {seconds:.5f} s" for name, seconds in costs) + speed_text

    def stop(self) -> str:
        """A table of the steps after the warm-up, if there were any."""
        if self._hear in timing.load_listeners:
            timing.load_listeners.remove(self._hear)
        sums, self._steady, self._count = self._steady, _Sums(), 0
        if not sums.steps:
            return ""
        lines = [f"Perf Summary (times in s, ips in {self._unit if sums.samples else 'steps'}/s)"]
        lines.append(" " * 12 + "".join(f"{heading:>16}" for heading in ("avg", "max", "min")))
        for name, mean in sums.means().items():
            lines.append(f"{name:<12}" + "".join(f"{value:>16.5f}" for value in (mean, *sums.ranges[name])))
        return "\n".join(lines)
