"""Trains for a long time on changing shapes, and shows whether what the process holds levels off. Linux only.

    sampan run benchmarks/soak.py [eager] [compiled] [formulas] [--steps 100000]

`eager` and `compiled` train a small text classifier. Steps draw from 24 shapes, of which one is replaced every 1,000
steps. Every 200th step has a shape of its own, and every 20th in the first 10,000, which fills the caches early.
`formulas` is the worst case for kernels: each of its steps, a 25th as many, compiles a function that was never seen
before, with the disk cache's limit lowered to 4 MB.

Each runs in a process of its own, on an empty cache. A figure has levelled off if its highest value in the last third
is hardly above its highest before. The exit status is 1 if any has not. Short runs end before the caches are full.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import paddle
from paddle import nn
from sampan._engine.core import dispatch
from sampan._engine.runtime import cache, jit

WORDS, WIDTH, CLASSES = 64, 16, 4
COMMON, REPLACED_EVERY, STRANGER_EVERY, FILLING = 24, 1000, 200, 10_000
SAMPLES, SHOWN_EVERY = 100, 10
# The growth that still counts as level. A new shape may yet need a kernel of its own, of which there are few.
ALLOWED = {"MB": 0.05, "threads": 0, "files": 0, "mappings": 0.1, "kernels": 0.1, "plans": 0.05, "disk KB": 0.1}


class Classifier(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(WORDS, WIDTH), nn.Conv1D(WIDTH, WIDTH, 3, padding=1, data_format="NLC")
        self.norm, self.drop, self.head = nn.LayerNorm(WIDTH), nn.Dropout(0.1), nn.Linear(WIDTH, CLASSES)

    def forward(self, words):
        x = self.embed(words)
        return self.head(self.drop(self.norm(x + nn.functional.gelu(self.mix(x)))).mean(1))


def shapes():
    rng = random.Random(0)
    every = list(itertools.product(range(1, 17), range(2, 65)))
    fresh = itertools.cycle(rng.sample(every, len(every)))
    common = list(itertools.islice(fresh, COMMON))
    for step in itertools.count(1):
        if step % REPLACED_EVERY == 0:
            common = [*common[1:], next(fresh)]
        is_stranger = step % (STRANGER_EVERY // 10 if step <= FILLING else STRANGER_EVERY) == 0
        yield next(fresh) if is_stranger else rng.choice(common)


def training(compiled):
    model, rng = Classifier(), np.random.default_rng(0)
    optimizer = paddle.optimizer.AdamW(1e-3, parameters=model.parameters())

    def step(words, labels):
        loss = nn.functional.cross_entropy(model(words), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    run = paddle.jit.to_static(step) if compiled else step
    for batch, length in shapes():
        labels = rng.integers(0, CLASSES, batch)
        words = rng.integers(0, WORDS - 4 * CLASSES, (batch, length)) + 4 * labels[:, None]
        yield run(paddle.to_tensor(words), paddle.to_tensor(labels))


def formulas():
    x, y = paddle.rand([2, 64])
    parts = [paddle.add, paddle.subtract, paddle.multiply, paddle.maximum, paddle.minimum]
    for chain in itertools.product(parts, repeat=8):

        @paddle.jit.to_static
        def formula(x, y, chain=chain):
            result = x * x
            for place, part in enumerate(chain):
                result = part(result, x if place % 2 else y)
            return result

        first, _, compiled = (formula(x, y) for _ in range(3))
        yield (compiled - first).abs().max()


def held():
    time.sleep(0.05)  # the thread that compiled the latest kernel may still be on its way out
    process = Path("/proc/self")
    return {
        "MB": int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20,
        "threads": len(os.listdir(process / "task")),
        "files": len(os.listdir(process / "fd")),
        "mappings": (process / "maps").read_text().count("\n"),
        "kernels": len(jit._addresses),
        "plans": len(dispatch._plans),
        "disk KB": sum(path.stat().st_blocks for path in cache.entries()) // 2,
    }


def soak(mode, steps):
    """Prints the highest figures of each tenth of the run, and returns the names of those that still grow."""
    paddle.seed(0)
    if mode == "formulas":
        steps, cache.MAX_BYTES = steps // 25, 4 << 20
    work = formulas() if mode == "formulas" else training(mode == "compiled")
    each, samples = max(steps // SAMPLES, 1), []
    print(*(f"{name:>9}" for name in (mode, *ALLOWED, "error" if mode == "formulas" else "loss")))
    for number in range(1, SAMPLES + 1):
        loss = np.mean([float(value) for value in itertools.islice(work, each)])
        samples.append(held())
        if number % SHOWN_EVERY == 0:
            highest = [max(sample[name] for sample in samples[-SHOWN_EVERY:]) for name in ALLOWED]
            print(*(f"{figure:9,}" for figure in (number * each, *highest)), f"{loss:9.2g}", flush=True)
    early, late = samples[: SAMPLES * 2 // 3], samples[SAMPLES * 2 // 3 :]
    return [
        name
        for name, growth in ALLOWED.items()
        if max(sample[name] for sample in late) > (1 + growth) * max(sample[name] for sample in early)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modes", nargs="*", default=["eager", "compiled", "formulas"])
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--here", action="store_true", help="run one mode in this process, on the usual cache")
    options = parser.parse_args()
    if unknown := set(options.modes) - {"eager", "compiled", "formulas"}:
        parser.error(f"there is no mode {min(unknown)!r}")
    if options.here:
        growing = soak(options.modes[0], options.steps)
        print(f"Still growing: {', '.join(growing)}.\n" if growing else "Everything has levelled off.\n")
        return bool(growing)
    statuses = []
    for mode in options.modes:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "sampan", "run", __file__, mode, "--here", f"--steps={options.steps}"]
            statuses.append(subprocess.run(command, env=os.environ | {"SAMPAN_CACHE_DIR": folder}).returncode)
    return any(statuses)


if __name__ == "__main__":
    sys.exit(main())
