"""How many threads kernels may use."""

from __future__ import annotations

import contextlib
import math
import os
import warnings
from pathlib import Path

MAX_THREADS = 256


def _quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The processors' worth of time that this process's control groups allow."""
    folders = [root, root / "cpu"]
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(group.lstrip("/"))
                folders += [root / controllers / part for part in (own, *own.parents)]
    shares = [math.inf]
    for folder in folders:
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # "max" means no limit
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                shares += [quota / period] if quota > 0 else []
    return min(shares)


def wanted() -> int:
    """OMP_NUM_THREADS, or else the processors that affinity and quotas leave us."""
    if setting := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip():
        if setting.isdecimal() and int(setting) > 0:
            return min(int(setting), MAX_THREADS)
        warnings.warn(f"OMP_NUM_THREADS is {setting!r}, not a positive integer: using every processor.", stacklevel=2)
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(processors, _quota(), MAX_THREADS))
