"""Runs faults.py as one job after another, each in a folder named after its fault.

Importing is most of such a job's time, so the ranks are forked once that is done. They end as any script does.
"""

import os
import runpy
import socket
import sys
from pathlib import Path

import sampan.distributed  # noqa: F401

SIZE = 3


def become(rank, fault, port):
    os.chdir(fault)
    os.dup2(os.open(f"output.{rank}", os.O_WRONLY | os.O_CREAT), 2)
    os.environ.update(PADDLE_TRAINER_ID=str(rank), PADDLE_TRAINERS_NUM=str(SIZE), PADDLE_MASTER=f"127.0.0.1:{port}")
    sys.argv[1:] = [fault]
    runpy.run_path(str(Path(__file__).with_name("faults.py")))
    sys.exit()


for fault in sys.argv[1:]:
    Path(fault).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pids = [os.fork() or become(rank, fault, port) for rank in range(SIZE)]
    statuses = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    Path(fault, "statuses").write_text(str(statuses))
