"""What can go wrong on a GPU alone, in the way that the command line names. It needs the simulated machine."""

import datetime
import sys

from common import data

from cuda import fake_nccl
from sampan import distributed as dist

FAULT, rank = sys.argv[1], dist.get_rank()
dist.init_parallel_env()
group = dist.new_group(timeout=datetime.timedelta(seconds=2)) if FAULT == "stalls" else None
x = data(0, rank, 100)
if FAULT == "on_the_host" and rank:
    x = x.cpu()
dist.all_reduce(x, group=group)
x.numpy()
if FAULT == "moves":
    x = x.cuda(rank * 2)
if rank and FAULT in ("breaks", "stalls"):
    (communicator,) = fake_nccl.communicators
    communicator.stalled, communicator.error = True, fake_nccl.CONSTANTS["ncclRemoteError"] * (FAULT == "breaks")
    sys.modules["cupy"].cuda.Event.done = False  # or asking would run the kernel that never ends
dist.all_reduce(x, group=group)
x.numpy()
print("the sum is here")
dist.barrier()
