"""Trains with checkpoints and prints its last weights. Given a step, rank 1 is killed there, once."""

import os
import signal
import sys
from pathlib import Path

from common import data, weights

import sampan as paddle
from sampan import distributed as dist
from sampan import nn

dist.init_parallel_env()
rank, first = dist.get_rank(), 0
paddle.seed(rank)
model = paddle.DataParallel(nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.3), nn.Linear(8, 1)))
optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
checkpoint = Path(sys.argv[1])
if checkpoint.exists():
    state = paddle.load(checkpoint)
    model.set_state_dict(state["model"])
    optimizer.set_state_dict(state["optimizer"])
    first = state["step"]
for step in range(first, 8):
    paddle.seed(1000 * step + rank)
    model(data(step, rank, 4, 3)).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    if rank == 0 and step % 3 == 2:
        paddle.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, checkpoint)
    if rank == 1 and sys.argv[2:] == [str(step)] and not first:
        os.kill(os.getpid(), signal.SIGKILL)
print("from", first, "weights", weights(model).tobytes().hex())
