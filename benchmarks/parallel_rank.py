"""One rank of `parallel.py`, on any of the three frameworks. It prints its median step in seconds.

python parallel_rank.py {paddle,torch} {resnet18,gpt,network} SECONDS
"""

import importlib
import json
import os
import statistics
import sys
import time

import numpy as np

TORCH = sys.argv[1] == "torch"
framework = importlib.import_module(sys.argv[1])
dist = importlib.import_module(f"{sys.argv[1]}.distributed")
nn, F = framework.nn, framework.nn.functional
Module, tensor = (nn.Module, framework.tensor) if TORCH else (nn.Layer, framework.to_tensor)
SIZE = int(os.environ["WORLD_SIZE"])
numbers = np.random.default_rng(int(os.environ["RANK"]))


def normed_convolution(cin, cout, size, stride):
    if TORCH:
        return nn.Sequential(nn.Conv2d(cin, cout, size, stride, size // 2, bias=False), nn.BatchNorm2d(cout))
    return nn.Sequential(nn.Conv2D(cin, cout, size, stride, size // 2, bias_attr=False), nn.BatchNorm2D(cout))


class Residual(Module):
    def __init__(self, cin, cout):
        super().__init__()
        stride = cout // cin
        self.first, self.second = normed_convolution(cin, cout, 3, stride), normed_convolution(cout, cout, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normed_convolution(cin, cout, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class Decoder(Module):
    def __init__(self, width=256, heads=4):
        super().__init__()
        self.heads, self.norm, self.qkv = heads, nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        parts = self.qkv(self.norm(x)).reshape([*x.shape[:2], 3, self.heads, -1]).unbind(2)
        if TORCH:
            mixed = F.scaled_dot_product_attention(*[y.transpose(1, 2) for y in parts], is_causal=True).transpose(1, 2)
        else:
            mixed = F.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.reshape(x.shape))
        return x + self.mlp(x)


def resnet18():
    """On 16 images of 32 x 32, with momentum."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    pool = (nn.AdaptiveAvgPool2d if TORCH else nn.AdaptiveAvgPool2D)(1)
    body = [normed_convolution(3, 64, 3, 1), nn.ReLU(), *map(Residual, widths, widths[1:])]
    model = nn.Sequential(*body, pool, nn.Flatten(), nn.Linear(512, 10))
    if TORCH:
        optimizer = framework.optim.SGD(model.to(memory_format=framework.channels_last).parameters(), 0.01, 0.9)
    else:
        optimizer = framework.optimizer.Momentum(0.01, 0.9, model.parameters())
    return model, optimizer, numbers.standard_normal((16, 3, 32, 32), np.float32), numbers.integers(0, 10, 16)


def gpt():
    """Four blocks of width 256 on 8 x 128 tokens, with AdamW."""
    blocks = [Decoder() for _ in range(4)]
    model = nn.Sequential(nn.Embedding(4096, 256), *blocks, nn.LayerNorm(256), nn.Flatten(0, 1), nn.Linear(256, 4096))
    if TORCH:
        optimizer = framework.optim.AdamW(model.parameters(), 1e-3)
    else:
        optimizer = framework.optimizer.AdamW(1e-3, parameters=model.parameters())
    return model, optimizer, numbers.integers(0, 4096, (8, 128)), numbers.integers(0, 4096, 8 * 128)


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
    model, optimizer, x, y = workload()
    x, y = tensor(x), tensor(y)
    if SIZE > 1:
        model = nn.parallel.DistributedDataParallel(model) if TORCH else framework.DataParallel(model)

    def step():
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad() if TORCH else optimizer.clear_grad()

    return {"step": median_time(step, seconds), "bytes": 4 * sum(int(np.prod(p.shape)) for p in model.parameters())}


def network(seconds):
    tensors = [framework.zeros([count]) for count in (16, 4 << 20)]
    small, large = (median_time(lambda x=x: dist.all_reduce(x), seconds / 2) for x in tensors)
    return {"64 B": small, "16 MiB": large}


if SIZE > 1:
    dist.init_process_group("gloo") if TORCH else dist.init_parallel_env()
name, seconds = sys.argv[2], float(sys.argv[3])
print(json.dumps(network(seconds) if name == "network" else train(globals()[name], seconds)), flush=True)
if SIZE > 1:
    dist.barrier()
