"""Races single matrix products and convolutions against PyTorch, forward and with both gradients.

    python benchmarks/products.py --torch PYTHON [WORD ...]

The two take turns on each shape, and each keeps its best turn. PyTorch gets the better of its two image layouts.
Sampan gets an image as a network would hand it on: channels-last, unless it has at most four channels.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import numpy as np
from product_shapes import CONVS, MATMULS, Conv

SHAPES = MATMULS + CONVS


class Sampan:
    def __init__(self):
        import sampan

        self.api, self.functional, self.grad = sampan, sampan.nn.functional, sampan.grad

    def leaf(self, array):
        return self.api.to_tensor(array, stop_gradient=False)

    def layouts(self, case, array, weight):
        rank, channels = array.ndim - 2, array.shape[1]
        image = self.api.to_tensor(array)
        if channels > 4:
            identity = self.api.ones([channels, 1] + [1] * rank)
            image = getattr(self.functional, f"conv{rank}d")(image, identity, groups=channels)
        image.stop_gradient = False
        layer = getattr(self.api.nn, f"Conv{rank}D{'Transpose' * case.transposed}")
        parameter = layer(channels, case.filters, weight.shape[2:], groups=case.groups).weight
        parameter.set_value(weight)
        yield image, parameter

    def convolution(self, rank, transposed):
        return getattr(self.functional, f"conv{rank}d{'_transpose' * transposed}")

    def matmul(self, x, y, transposed):
        return self.api.matmul(x, y, "x" in transposed, "y" in transposed)


class Torch:
    def __init__(self):
        import torch

        self.api, self.grad = torch, torch.autograd.grad

    def leaf(self, array):
        return self.api.from_numpy(array).requires_grad_()

    def layouts(self, case, *arrays):
        yield [self.leaf(array) for array in arrays]
        if layout := {4: self.api.channels_last, 5: self.api.channels_last_3d}.get(arrays[0].ndim):
            yield [self.api.from_numpy(array).contiguous(memory_format=layout).requires_grad_() for array in arrays]

    def convolution(self, rank, transposed):
        return getattr(self.api.nn.functional, f"conv{'_transpose' * transposed}{rank}d")

    def matmul(self, x, y, transposed):
        return (x.mT if "x" in transposed else x) @ (y.mT if "y" in transposed else y)


def variants(framework, case):
    """Yields (function, operands, those that need a gradient) for each layout."""
    random = np.random.default_rng(0)

    def values(*shape):
        return random.random(shape, np.float32) - 0.5

    if not isinstance(case, Conv):
        shapes = [
            (*shape[:-2], shape[-1], shape[-2]) if name in case.transposed else shape
            for name, shape in zip("xy", (case.left, case.right))
        ]
        operands = [framework.leaf(values(*shape)) for shape in shapes]
        yield (lambda x, y: framework.matmul(x, y, case.transposed)), operands, operands
        return
    channels, rank = case.image[1], len(case.image) - 2
    taps = case.taps if isinstance(case.taps, tuple) else (case.taps,) * rank
    first, second = (channels, case.filters) if case.transposed else (case.filters, channels)
    options = {"stride": case.stride, "dilation": case.dilation, "groups": case.groups}
    options["padding"] = [(size - 1) // 2 * case.dilation * case.padded for size in taps]
    convolve = framework.convolution(rank, case.transposed)
    for operands in framework.layouts(case, values(*case.image), values(first, second // case.groups, *taps)):
        yield (lambda x, w: convolve(x, w, **options)), operands, operands[channels <= 4 :]  # raw input needs none


def median_time(function, seconds):
    function()
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(framework, case, seconds):
    """The seconds of forward, and of forward with backward, and the norms of their results."""
    times = []
    for function, operands, wanted in variants(framework, case):
        dy = function(*operands).detach()

        def both(function=function, operands=operands, wanted=wanted, dy=dy):
            return framework.grad([function(*operands)], list(wanted), [dy])

        with framework.api.no_grad():
            forward = median_time(lambda function=function, operands=operands: function(*operands), seconds)
        times.append((forward, median_time(both, seconds)))
    # Not by np.linalg.norm, whose BLAS threads would spin all through the other's turn.
    norms = [float(np.square(result.numpy()).sum(dtype="float64") ** 0.5) for result in (dy, *both())]
    return {"seconds": np.min(times, 0).tolist(), "norms": norms}


def serve(name):
    framework = {"sampan": Sampan, "torch": Torch}[name]()
    for line in sys.stdin:
        number, seconds = json.loads(line)
        print(json.dumps(measure(framework, SHAPES[number], seconds)), flush=True)


def ask(worker, *question):
    print(json.dumps(question), file=worker.stdin, flush=True)
    answer = json.loads(worker.stdout.readline())
    time.sleep(0.02)  # for its threads to stop spinning
    return answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the shapes with one of these in their name")
    parser.add_argument("--torch", required=True, metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.015, help="of one turn")
    args = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    chosen = [number for number, case in enumerate(SHAPES) if any(word in case.name for word in args.words or [""])]
    times = {number: [] for number in chosen}
    with (
        subprocess.Popen([sys.executable, __file__, "--serve", "sampan"], **pipes) as ours,
        subprocess.Popen([args.torch, __file__, "--serve", "torch"], **pipes) as theirs,
    ):
        for number in chosen * args.rounds:  # a shared host is slow for seconds on end, so a shape's turns lie apart
            own, peer = (ask(worker, number, args.seconds) for worker in (ours, theirs))
            np.testing.assert_allclose(own["norms"], peer["norms"], rtol=1e-3, err_msg=SHAPES[number].name)
            times[number].append([own["seconds"], peer["seconds"]])
    ratios = {}
    print(f"{'':28}{'forward, ms':>12}{'ratio':>7}{'with backward':>15}{'ratio':>7}")
    for number, turns in times.items():
        (own, peer), name = np.min(turns, 0), SHAPES[number].name
        ratio = ratios[name] = peer / own
        print(f"{name:28}{1e3 * own[0]:12.3f}{ratio[0]:7.2f}{1e3 * own[1]:15.3f}{ratio[1]:7.2f}")
    for column, title in enumerate(["forward", "with backward"]):
        values = {name: ratio[column] for name, ratio in ratios.items()}
        lowest = ", ".join(f"{name} {values[name]:.2f}" for name in sorted(values, key=values.get)[:3])
        mean, behind = statistics.geometric_mean(values.values()), sum(value < 0.8 for value in values.values())
        print(f"{title}: geometric mean {mean:.2f} of {len(values)}; {behind} under 0.8; lowest {lowest}")


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
