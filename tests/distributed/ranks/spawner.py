import os
import runpy
import sys
from pathlib import Path

from sampan import distributed as dist


def run(script, *arguments):
    sys.argv = [script, *arguments]
    runpy.run_path(str(Path(__file__).with_name(script)), run_name="__main__")
    return dist.get_rank(), bytes(1 << 20)  # more than a pipe holds


if __name__ == "__main__":
    context = dist.spawn(run, sys.argv[2:], nprocs=int(sys.argv[1]), start_method=os.environ.get("METHOD"))
    print([queue.get()[0] for queue in context.return_queues])
