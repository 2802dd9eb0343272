"""Gives each kernel of each compiled step its share of the time, and its distance from what the machine allows.

    sampan run benchmarks/roofline.py [WORKLOAD ...] [--detail]

A kernel's bound is the longer of its arithmetic at the measured peak and its bytes at the measured bandwidth.
The profiler times kernels one by one, in their place in the step. Operands still in cache can beat the bound.
The last figure for a step is a model: the speed-up on 64 cores if only the number of each kernel's tasks limited it.
"""

import argparse
import collections
import contextlib
import statistics
import time
from unittest import mock

import machine
from workloads import WORKLOADS, Training

import paddle
from sampan._engine.backends.cpu import builder

LARGE = [(2048, 2048, 2048), (4096, 4096, 4096), (4096, 1024, 4096), (3000, 3000, 3000)]


def kernels_of(name, repeats, threads=None):
    """The profiler's event for each kernel of a compiled step, with its median seconds.

    With `threads`, the step is planned as if the machine had that many.
    """
    training, runs = Training(name), []
    step = training.stepper("step")
    for _ in range(4):
        step(*training.batches[0])
    with mock.patch.object(builder, "pool", mock.Mock(count=lambda: threads)) if threads else contextlib.nullcontext():
        for _ in range(repeats):
            with paddle.profiler.Profiler(on_trace_ready=lambda _: None) as profiler:
                step(*training.batches[0])
            runs.append([event for event in profiler.profiler_result.events if event.kind == "Kernel"])
    return [(same[0], statistics.median(1e-9 * event.net for event in same)) for same in zip(*runs, strict=True)]


def report(name, peak, bandwidth, detail):
    rows = collections.defaultdict(lambda: [0, 0, 0, 0])
    for kernel, seconds in kernels_of(name, 7):
        flops, nbytes = 1e-9 * kernel.flops, 1e-9 * kernel.nbytes
        row = rows[f"{kernel.name} {kernel.details.get('sizes')} for {kernel.owner}" if detail else kernel.name]
        row[:] = map(sum, zip(row, (seconds, flops, nbytes, max(flops / peak, nbytes / bandwidth))))
    total, bound = (sum(row[column] for row in rows.values()) for column in (0, 3))
    fine = [(seconds, kernel.details["tasks"]) for kernel, seconds in kernels_of(name, 3, 64)]
    alone = [(seconds * min(tasks, machine.pool.count()), tasks) for seconds, tasks in fine]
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
