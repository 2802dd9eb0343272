"""Measures the two bounds of this machine, on Sampan's threads: multiply-adds from registers, and memory traffic."""

import time

import numpy as np

from sampan._engine.core.dtypes import float32
from sampan._engine.dsl import fma
from sampan._engine.runtime import isa, pool, stretch
from sampan._engine.runtime.kernel import kernel

CHAINS, REPEATS = 12, 1 << 16  # independent sums hide the latency of each multiply-add
TASK = 1 << 16  # elements


@kernel()
def spin(k):
    data, lanes = k.output("data", float32), k.isa.lanes(float32)
    with k.tasks():
        factor = data.load(lanes)
        sums = [k.variable((data + chain).load(lanes)) for chain in range(CHAINS)]
        with k.loop(0, REPEATS):
            for total in sums:
                total.value = fma(factor, factor, total.value)
        (data + 64).store(sum(total.value for total in sums))


@kernel()
def update(k):
    data, lanes = k.output("data", float32), k.isa.lanes(float32)
    with k.loop(k.begin * TASK, k.end * TASK, lanes) as at:
        (data + at).store((data + at).load(lanes) + 1)


def seconds(compiled, tasks, array, repeats=15):
    run, times = stretch.bind([stretch.Launch(compiled, tasks, [(0, 0)], [])], brief=False), []
    for _ in range(repeats):
        start = time.perf_counter()
        run(array)
        times.append(time.perf_counter() - start)
    return min(times)  # a bound is the best that the machine does


def peak_gflops():
    tasks = 64 * pool.count()
    flops = 2 * tasks * REPEATS * CHAINS * isa.current().lanes(float32)
    return flops / seconds(spin(), tasks, np.zeros(128, "float32")) / 1e9


def bandwidth(nbytes):
    """GB/s, read and written, over an array of that size."""
    array = np.ones(nbytes // 4, "float32")
    return 2 * nbytes / seconds(update(), array.size // TASK, array) / 1e9
