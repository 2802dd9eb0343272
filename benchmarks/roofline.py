"""Gives each kernel of each compiled step its share of the time, and its distance from what the machine allows.

    sampan run benchmarks/roofline.py [WORKLOAD ...] [--detail]

A kernel's bound is the longer of its multiply-adds at the measured peak and its bytes at the measured bandwidth.
Kernels are timed one by one, in their place in the step. Operands that are still in cache can beat the bound.
The last figure for a step is a model: the speed-up on 64 cores if only the number of each kernel's tasks limited it.
"""

import argparse
import collections
import math
import statistics
import time
from unittest import mock

import machine
from workloads import WORKLOADS, Training

import paddle
from sampan._engine.backends.cpu import assemble, builder, epilogue
from sampan._engine.backends.cpu.steps import KernelStep
from sampan._engine.backends.runner import Runner
from sampan._engine.compiler.layout import Ref

LARGE = [(2048, 2048, 2048), (4096, 4096, 4096), (4096, 1024, 4096), (3000, 3000, 3000)]


def attention(arguments):
    """The multiply-adds of both products of a causal attention."""
    queries, keys, size, value_size = arguments["sizes"]
    return math.prod(arguments["counts"][:2]) * queries * keys * (size + value_size) / 2


MULTIPLY_ADDS = {
    "multiply": lambda a: a["counts"][0] * a["counts"][-1] * math.prod(a["sizes"]),
    "winograd_blocks": lambda a: 36 * math.prod(a["sizes"][:3]),
    "attend": attention,
    "attend_backward": lambda a: 2.5 * attention(a),
    "sweep": lambda a: 4 * math.prod(a["sizes"]) * a["sizes"][2],
    "sweep_back": lambda a: 4 * math.prod(a["sizes"]) * a["sizes"][2],
}


def runs_of(name):
    """The graphs of one compiled step, each with its inputs."""
    training = Training(name)
    step = training.stepper("step")
    for _ in range(4):
        step(*training.batches[0])
    with mock.patch.object(Runner, "__call__", autospec=True, side_effect=Runner.__call__) as spy:
        step(*training.batches[0])
    return [call.args for call in spy.call_args_list]


def timed_steps(runs, repeats, threads):
    """Plans the graphs again, for so many threads, with a clock round each kernel. Gives (step, seconds)."""
    clocks, create, attach, bind = {}, KernelStep.__init__, epilogue.attach, assemble._native_part

    def remember(step, kernel, tasks, arguments, rounds=1):
        create(step, kernel, tasks, arguments, rounds)
        step.name, step.label = kernel.name, arguments.get("sizes") or arguments.get("extents")
        step.multiply_adds = MULTIPLY_ADDS.get(kernel.name, lambda _: 0)(arguments)

    def attached(product, loop):
        if both := attach(product, loop):
            both.name, both.label, both.multiply_adds = "multiply, then a loop", product.label, product.multiply_adds
        return both

    def apart(steps, _, *places):
        parts = [(bind([step], [[]], *places), clocks.setdefault(step, [])) for step in steps]

        def run(*arrays):
            for part, times in parts:
                start = time.perf_counter()
                assert not part(*arrays)
                times.append(time.perf_counter() - start)

        return run

    with (
        mock.patch.object(KernelStep, "__init__", remember),
        mock.patch.object(epilogue, "attach", attached),
        mock.patch.object(assemble, "_native_part", apart),
        mock.patch.object(builder, "pool", mock.Mock(count=lambda: threads)),
    ):
        for runner, inputs in runs:
            runner._plans.clear()
            for _ in range(repeats):
                runner(inputs)
    return [(step, statistics.median(times)) for step, times in clocks.items()]


def traffic(step):
    touched = {word.buffer: word.size * word.dtype.itemsize for word in step.words if isinstance(word, Ref)}
    return sum(min(nbytes, buffer.nbytes) for buffer, nbytes in touched.items())


def report(name, peak, bandwidth, detail):
    runs, rows = runs_of(name), collections.defaultdict(lambda: [0, 0, 0, 0])
    for step, seconds in timed_steps(runs, 7, machine.pool.count()):
        flops, nbytes = 2e-9 * step.multiply_adds, 1e-9 * traffic(step)
        row = rows[f"{step.name} {step.label}" if detail else step.name]
        row[:] = map(sum, zip(row, (seconds, flops, nbytes, max(flops / peak, nbytes / bandwidth))))
    total, bound = (sum(row[column] for row in rows.values()) for column in (0, 3))
    fine = timed_steps(runs, 3, 64)
    alone = [(seconds * min(step.tasks, machine.pool.count()), step.tasks) for step, seconds in fine]
    on_64 = sum(work for work, _ in alone) / sum(work * -(-tasks // 64) / tasks for work, tasks in alone)
    print(f"\n{name}: {1e3 * total:.2f} ms in kernels, {bound / total:.0%} of the bound; {on_64:.0f}x on 64 cores")
    print(f"  {'share':>6}{'GFLOP/s':>9}{'GB/s':>7}{'of bound':>10}")
    for kernel, (seconds, flops, nbytes, least) in sorted(rows.items(), key=lambda item: -item[1][0]):
        if seconds >= 0.01 * total:
            rates = f"{flops / seconds:9.0f}{nbytes / seconds:7.1f}"
            print(f"  {seconds / total:6.1%}{rates}{least / seconds:10.0%}  {kernel}")


def large_products():
    """The peak is measured again beside each product, since a shared host's speed drifts."""
    for m, depth, n in LARGE:
        x, y, rates, peaks = paddle.rand([m, depth]), paddle.rand([depth, n]), [], []
        for _ in range(6):
            peaks.append(machine.peak_gflops())
            start = time.perf_counter()
            paddle.matmul(x, y)
            rates.append(2e-9 * m * depth * n / (time.perf_counter() - start))
        print(f"{m} x {depth} x {n}: at best {max(rates):.0f} GFLOP/s, {max(rates) / max(peaks):.0%} of the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--detail", action="store_true", help="a row for each shape of each kernel")
    options = parser.parse_args()
    peak, bandwidth = machine.peak_gflops(), machine.bandwidth(512 << 20)
    print(f"{machine.pool.count()} threads: {peak:.0f} GFLOP/s at peak, {bandwidth:.0f} GB/s from memory")
    if not options.workloads:
        large_products()
    for name in options.workloads or WORKLOADS:
        report(name, peak, bandwidth, options.detail)


if __name__ == "__main__":
    main()
