"""A training loop in which rank 1 goes wrong, in the way that the command line names."""

import contextlib
import datetime
import os
import signal
import sys
import time
from pathlib import Path

from common import data

import sampan as paddle
from sampan import distributed as dist

FAULT = sys.argv[1]
rank = dist.get_rank()
fault = FAULT if rank == int(os.environ.get("CULPRIT", "1")) else None
if fault == "never_arrives":
    time.sleep(1000)
if fault == "leaves_first":
    sys.exit()
dist.init_parallel_env()
model = paddle.DataParallel(paddle.nn.Linear(3, 5 if fault == "other_model" else 2))
if FAULT in ("stalls", "stops"):  # starting up has the usual timeout, so a busy machine cannot cause this one
    hasty = dist.new_group(timeout=datetime.timedelta(seconds=0.2))
if fault == "forks_and_is_killed" and os.fork() == 0:
    while not Path("over").exists():
        time.sleep(0.05)
    os._exit(0)
for step in range(10**9 if FAULT == "endless" else 3 if fault == "out_of_data" else 4):
    loss = model(data(step, rank, 4, 3)).sum()
    if step == 2:
        Path(f"running.{rank}").touch()
        if fault == "raises":
            raise KeyError("no such sample")
        if fault in ("killed", "forks_and_is_killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "exits":
            sys.exit()
        if fault == "slow":
            time.sleep(1)
        if fault == "stops":
            os.kill(os.getpid(), signal.SIGSTOP)
        if FAULT in ("stalls", "stops"):
            time.sleep(1000) if fault else dist.barrier(hasty)
        if FAULT == "polls_in_vain":
            task = sys.exit() if rank else dist.irecv(loss, 1)
            while not task.is_completed():
                time.sleep(0.01)
        if fault == "catches":
            loss.register_hook(lambda _: 1 / 0)
            with contextlib.suppress(ZeroDivisionError):
                loss.backward()
            continue
        if fault == "skips":
            continue
        if FAULT in ("other_call", "other_shape"):
            dist.barrier() if fault == "other_call" else dist.all_reduce(paddle.ones([3 if fault else 2]))
        if FAULT == "other_message" and rank < 2:
            dist.send(paddle.ones([2]), 0) if fault else dist.recv(paddle.ones([2], "int64"), 1)
        if FAULT == "both_send" and rank < 2:
            dist.send(loss, 1 - rank)
    if not (fault == "skips_last" and step == 3):
        loss.backward()
if FAULT == "skips_last":
    dist.barrier()
if fault == "slow":
    time.sleep(1)
if fault == "raises_last":
    raise OSError("disk full")
