"""Prints what a rank knows once it has joined."""

import json
import os
import sys
from pathlib import Path

import common  # noqa: F401

import sampan as paddle
from sampan import distributed as dist
from sampan._engine.runtime import pool


def listening():
    """The local addresses of this process's listening sockets, in the kernel's hexadecimal."""
    own = {os.readlink(path) for path in Path("/proc/self/fd").glob("*") if path.exists()}
    rows = [line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


before = dist.get_rank(), dist.get_world_size()
dist.init_parallel_env()
dist.all_reduce(total := paddle.to_tensor(before[0] + 1))
variables = {name: value for name, value in os.environ.items() if name.startswith("PADDLE_")}
facts = {"before": before, "total": int(total), "threads": pool.count(), "listening": listening(), "argv": sys.argv[1:]}
Path(f"report.{before[0]}").write_text(json.dumps(facts | variables))
print(f"rank {before[0]} speaks")
