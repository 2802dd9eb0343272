"""Shows how a training step's time, start-up time and memory grow at ten times the batch and ten times the depth.

Run it on an idle machine: sampan run benchmarks/scaling.py [MODEL ...]

Each size runs in a process of its own, after a model of one layer has loaded the kernels. Start-up is what the first
steps take beyond later ones: planning, recording and compiling. Memory is the peak beyond what the process held before.
The work grows tenfold, and a figure is marked if it grows by more than that and a quarter, which allows for a working
set that leaves the cache. The exit status is 1 if any is.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import paddle
from paddle import nn

FACTOR, ALLOWED = 10, 12.5
FIRST_STEPS, LATER_STEPS = 4, 3
FIGURES = {"step": "ms", "start-up": "ms", "memory": "MB"}


def mlp(batch, depth):
    layers = [nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()) for _ in range(depth)]
    return nn.Sequential(*layers), paddle.randn([batch, 256])


def convnet(batch, depth):
    layers = [nn.Sequential(nn.Conv2D(32, 32, 3, padding=1), nn.BatchNorm2D(32), nn.ReLU()) for _ in range(depth)]
    return nn.Sequential(*layers), paddle.randn([batch, 32, 24, 24])


def transformer(batch, depth):
    layer = nn.TransformerEncoderLayer(128, 4, 256, normalize_before=True)
    return nn.TransformerEncoder(layer, depth), paddle.randn([batch, 64, 128])


def lstm(batch, depth):
    return nn.LSTM(128, 128, num_layers=depth), paddle.randn([batch, 32, 128])


# Each with its batch and depth. The smallest size already takes more memory than a core's cache.
MODELS = {"mlp": (mlp, 384, 6), "convnet": (convnet, 12, 5), "transformer": (transformer, 8, 2), "lstm": (lstm, 32, 2)}


def trainer(name, mode, batch, depth):
    model, x = MODELS[name][0](batch, depth)
    optimizer = paddle.optimizer.Adam(1e-4, parameters=model.parameters())

    def step(x):
        result = model(x)
        loss = (result[0] if isinstance(result, tuple) else result).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    run = paddle.jit.to_static(step) if mode == "compiled" else step

    def timed():
        start = time.process_time()
        float(run(x))
        return 1e3 * (time.process_time() - start)

    return timed


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def measure(name, mode, batch, depth):
    warm_up = trainer(name, mode, 2, 1)
    for _ in range(FIRST_STEPS):
        warm_up()
    before, timed = peak_megabytes(), trainer(name, mode, batch, depth)
    first = sum(timed() for _ in range(FIRST_STEPS))
    step = min(timed() for _ in range(LATER_STEPS))
    return step, first - FIRST_STEPS * step, peak_megabytes() - before


def in_a_process(*size):
    command = [sys.executable, "-m", "sampan", "run", __file__, "--measure", json.dumps(size)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(measure(*options.measure)))
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model is named {', '.join(unknown)}")
    print(f"{'':32}{'base':>12}{'batch x10':>11}{'depth x10':>11}")
    steep = 0
    for name in options.models or MODELS:
        _, batch, depth = MODELS[name]
        for mode in ("eager", "compiled"):
            sizes = [(batch, depth), (FACTOR * batch, depth), (batch, FACTOR * depth)]
            results = [in_a_process(name, mode, *size) for size in sizes]
            for (figure, unit), (base, *larger) in zip(FIGURES.items(), zip(*results), strict=True):
                growths = [value / base for value in larger]
                steep += sum(growth > ALLOWED for growth in growths)
                cells = "".join(f"{growth:9.1f}x{'!' if growth > ALLOWED else ' '}" for growth in growths)
                print(f"{name:12}{mode:10}{figure:10}{base:9.1f} {unit}{cells}", flush=True)
    print(f"\n{steep} figures grow faster than the work.")
    return int(steep > 0)


if __name__ == "__main__":
    sys.exit(main())
