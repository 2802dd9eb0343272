"""On the simulated machine: what the host does in a data-parallel step."""

import os
import sys

from common import assert_same_everywhere, data, weights

import sampan as paddle
from sampan import distributed as dist

dist.init_parallel_env()
counts, rank = sys.modules["cupy"].machine.counts, dist.get_rank()
model = paddle.DataParallel(paddle.nn.Linear(3, 2))
optimizer = paddle.optimizer.SGD(0.1, model.parameters())


def train(x):
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad(False)


def last_of(step, count):
    for number in range(count):
        counts.clear()
        step(data(number, rank, 4, 3))
    return counts.copy()


eager, compiled = last_of(train, 2), last_of(paddle.jit.to_static(train), 7)
assert (eager["ncclAllReduce"], eager["sync"]) == (1, 0), eager
assert (compiled["ncclAllReduce"], compiled["graph"], compiled["launch"]) == (1, 2, 0), compiled
assert_same_everywhere(weights(model))
assert dist.get_backend() == "NCCL" and os.environ["NCCL_SOCKET_IFNAME"] == "=lo"
