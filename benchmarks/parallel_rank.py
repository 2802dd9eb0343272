"""One rank of `parallel.py`, on any of the three frameworks. It prints its median step in seconds.

python parallel_rank.py {paddle,torch} {WORKLOAD,network} SECONDS
"""

import importlib
import json
import math
import os
import statistics
import sys
import time

from workloads import Training

TORCH = sys.argv[1] == "torch"
framework = importlib.import_module(sys.argv[1])
dist = importlib.import_module(f"{sys.argv[1]}.distributed")
tensor = framework.tensor if TORCH else framework.to_tensor
SIZE = int(os.environ["WORLD_SIZE"])


def median_time(step, seconds):
    """All ranks must take as many steps, so rank 0 decides."""

    def timed():
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    count = tensor([max(int(seconds / min(timed() for _ in range(3))), 5)])
    if SIZE > 1:
        dist.broadcast(count, 0)
    return statistics.median(timed() for _ in range(count.item()))


def train(workload, seconds):
    settings = {"channels_last": True} if TORCH else {}
    training = Training(workload, sys.argv[1], seed=int(os.environ["RANK"]), **settings)
    size = 4 * sum(math.prod(weight.shape) for weight in training.model.parameters())
    if SIZE > 1:
        spread = framework.nn.parallel.DistributedDataParallel if TORCH else framework.DataParallel
        training.model = spread(training.model)
    step = training.stepper()
    return {"step": median_time(lambda: step(*training.batches[0]), seconds), "bytes": size}


def network(seconds):
    tensors = [framework.zeros([count]) for count in (16, 4 << 20)]
    small, large = (median_time(lambda x=x: dist.all_reduce(x), seconds / 2) for x in tensors)
    return {"64 B": small, "16 MiB": large}


if SIZE > 1:
    dist.init_process_group("gloo") if TORCH else dist.init_parallel_env()
name, seconds = sys.argv[2], float(sys.argv[3])
print(json.dumps(network(seconds) if name == "network" else train(name, seconds)), flush=True)
if SIZE > 1:
    dist.barrier()
