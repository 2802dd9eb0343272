"""Times the default schedule against `force_sequential_run`, and shows how the cost of a program grows with its size.

Run it on an idle machine: OMP_NUM_THREADS=2 sampan run benchmarks/schedule.py
"""

import functools
import time

import numpy as np

import paddle
from paddle import static

ROWS, WIDTH = 24, 64  # each kernel is a single task of a few microseconds


def chain(x, weight, count):
    for _ in range(count):
        x = paddle.tanh(paddle.matmul(x, weight))
    return x


def wide(x, weight, count, depth=32):
    branches = [chain(x + branch, weight, depth) for branch in range(count // depth)]
    return functools.reduce(paddle.add, branches)


def build(shape, count):
    """A function that runs a program of `count` layers, for each of the two schedules."""
    program = static.Program()
    with static.program_guard(program, static.Program()):
        result = shape(static.data("x", [ROWS, WIDTH]), static.data("weight", [WIDTH, WIDTH]), count)
    rng = np.random.default_rng(0)
    feed = {"x": rng.standard_normal((ROWS, WIDTH), "f"), "weight": rng.standard_normal((WIDTH, WIDTH), "f") / 7}
    runs = []
    for sequential in (True, False):
        strategy = static.BuildStrategy()
        strategy.force_sequential_run = sequential
        compiled = static.CompiledProgram(program, strategy)
        runs.append(functools.partial(static.Executor().run, compiled, feed=feed, fetch_list=[result]))
    return runs


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def main():
    paddle.enable_static()
    print("512 layers     sequential   parallel   speed-up")
    for shape in (wide, chain):
        runs = build(shape, 512)
        if runs[0]()[0].tobytes() != runs[1]()[0].tobytes():
            raise SystemExit("The two schedules gave different bits.")
        rounds = [[min(timed(run)[0] for _ in range(10)) for run in runs] for _ in range(50)]
        sequential, parallel = 1e3 * np.min(rounds, axis=0)
        print(f"{shape.__name__:12} {sequential:9.2f} ms {parallel:7.2f} ms {sequential / parallel:9.2f}x")

    print("\n             ops      build   first run   later runs")
    for shape in (wide, chain):
        for count in (1250, 2500, 5000):
            building, (_, run) = timed(functools.partial(build, shape, count))
            first, later = timed(run)[0], min(timed(run)[0] for _ in range(5))
            print(f"{shape.__name__:8} {2 * count:7,} {building:8.2f} s {first:9.2f} s {1e3 * later:9.2f} ms")


if __name__ == "__main__":
    main()
