"""Times single eager calls against PaddlePaddle: forward, and forward with backward, on tiny and on large tensors.

Run it on an idle machine: sampan run benchmarks/calls.py --paddle PYTHON [NAME ...]

PYTHON is an interpreter that has PaddlePaddle. The two take turns, row by row, and each row's figure is its best time.
A ratio above 1 means that Sampan is faster.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import paddle

# The 150 functions and methods that compute on tensors and that most projects use, in order, from a count over 29
# open-source projects. A function and its method count once. `max` and `min` run along a short axis, since the time of
# PaddlePaddle's gradient grows with the square of the extent.
MOST_USED = """
numpy               x.numpy()
to_tensor           paddle.to_tensor(array)
concat              paddle.concat([x, y], 1)
zeros               paddle.zeros([n, n])
stack               paddle.stack([x, y])
sum                 paddle.sum(x, axis=1)
detach              x.detach()
mean                paddle.mean(x)
unsqueeze           x.unsqueeze(1)
softmax             F.softmax(x)
ones                paddle.ones([n, n])
reshape             x.reshape([-1, 2 * n])
zeros_like          paddle.zeros_like(x)
max                 paddle.max(image, axis=0)
transpose           x.transpose([1, 0])
arange              paddle.arange(n * n)
matmul              paddle.matmul(square, square)
cast                paddle.cast(x, "float64")
exp                 paddle.exp(x)
sigmoid             F.sigmoid(x)
full                paddle.full([n, n], 2.5)
squeeze             row.squeeze(0)
log                 paddle.log(positive)
relu                F.relu(x)
sqrt                paddle.sqrt(positive)
argmax              paddle.argmax(x, axis=1)
astype              ids.astype("float32")
abs                 paddle.abs(x)
multiply            paddle.multiply(x, y)
pow                 paddle.pow(x, 2)
cpu                 x.cpu()
where               paddle.where(mask, x, y)
set_value           target.set_value(constant)
clip                paddle.clip(x, -0.5, 0.5)
split               paddle.split(x, 2, axis=1)
ones_like           paddle.ones_like(x)
pad                 F.pad(image, [1, 1, 1, 1])
one_hot             F.one_hot(labels, n)
clone               x.clone()
rand                paddle.rand([n, n])
interpolate         F.interpolate(image, scale_factor=2, mode="bilinear")
tile                x.tile([1, 2])
randn               paddle.randn([n, n])
cos                 paddle.cos(x)
sin                 paddle.sin(x)
add                 paddle.add(x, y)
tanh                paddle.tanh(x)
normalize           F.normalize(x)
linear              F.linear(square, square, bias)
t                   x.t()
flatten             image.flatten(1)
expand              row.expand([n, n])
full_like           paddle.full_like(x, 2.5)
dropout             F.dropout(x, 0.1)
minimum             paddle.minimum(x, y)
log_softmax         F.log_softmax(x)
maximum             paddle.maximum(x, y)
avg_pool2d          F.avg_pool2d(image, 2)
min                 paddle.min(batch, axis=0)
item                number.item()
linspace            paddle.linspace(0, 1, n * n)
gather              paddle.gather(x, labels)
einsum              paddle.einsum("bij,bjk->bik", batch, batch)
cross_entropy       F.cross_entropy(x, labels)
index_select        paddle.index_select(x, labels, axis=1)
meshgrid            paddle.meshgrid(vector, vector)
bmm                 paddle.bmm(batch, batch)
floor               paddle.floor(x)
topk                paddle.topk(x, 3)
norm                paddle.norm(x)
empty               paddle.empty([n, n])
normal              paddle.normal(1.0, 2.0, [n, n])
divide              paddle.divide(x, positive)
roll                paddle.roll(x, 1, 1)
uniform             paddle.uniform([n, n])
conv2d              F.conv2d(image, filters, padding=1)
eye                 paddle.eye(n)
max_pool2d          F.max_pool2d(image, 2)
argsort             paddle.argsort(x)
square              paddle.square(x)
mm                  paddle.mm(square, square)
assign              paddle.assign(x)
nonzero             paddle.nonzero(mask)
mse_loss            F.mse_loss(x, constant)
randint             paddle.randint(0, 10, [n, n])
scatter             paddle.scatter(x, order, y)
triu                paddle.triu(x)
tolist              vector.tolist()
repeat_interleave   paddle.repeat_interleave(x, 2, axis=0)
diag                paddle.diag(vector)
cumsum              paddle.cumsum(x, axis=1)
chunk               x.chunk(2)
gelu                F.gelu(x)
T                   x.T
adaptive_avg_pool2d F.adaptive_avg_pool2d(image, 1)
flip                paddle.flip(x, [1])
numel               x.numel()
grid_sample         F.grid_sample(image, grid)
linalg.norm         paddle.linalg.norm(x, axis=1)
rsqrt               paddle.rsqrt(positive)
equal               paddle.equal(x, y)
ceil                paddle.ceil(x)
expand_as           row.expand_as(constant)
unique              paddle.unique(labels)
gather_nd           paddle.gather_nd(x, points)
tril                paddle.tril(x)
all                 mask.all()
any                 paddle.any(mask, axis=1)
silu                F.silu(x)
empty_like          paddle.empty_like(x)
slice               paddle.slice(x, [1], [1], [n - 1])
take_along_axis     paddle.take_along_axis(x, ids, 1)
logical_or          paddle.logical_or(mask, mask)
sign                paddle.sign(x)
randperm            paddle.randperm(n * n)
accuracy            paddle.metric.accuracy(constant, column)
to                  x.to("float64")
logical_and         paddle.logical_and(mask, mask)
bce_with_logits     F.binary_cross_entropy_with_logits(x, chances)
allclose            paddle.allclose(constant, constant)
l1_loss             F.l1_loss(x, constant)
index_sample        paddle.index_sample(x, ids)
leaky_relu          F.leaky_relu(x)
prod                positive.prod(axis=1)
inverse             paddle.inverse(square)
logical_not         paddle.logical_not(mask)
broadcast_to        paddle.broadcast_to(row, [n, n])
smooth_l1_loss      F.smooth_l1_loss(x, constant)
softplus            F.softplus(x)
masked_fill_        target.masked_fill_(mask, 0.5)
erf                 paddle.erf(x)
subtract            paddle.subtract(x, y)
isnan               paddle.isnan(x)
add_n               paddle.add_n([x, y, positive])
round               paddle.round(x)
masked_select       paddle.masked_select(x, mask)
attention           F.scaled_dot_product_attention(heads, heads, heads)
fill_               target.fill_(0.5)
masked_fill         x.masked_fill(mask, 0.5)
relu6               F.relu6(x)
contiguous          x.t().contiguous()
real                spectrum.real()
atan2               paddle.atan2(x, y)
scale               paddle.scale(x, 2.0, 1.0)
floor_divide        paddle.floor_divide(ids, divisors)
logsumexp           paddle.logsumexp(x, axis=1)
sort                paddle.sort(x)
var                 paddle.var(x, axis=1)
cosine_similarity   F.cosine_similarity(x, y)
std                 x.std()
"""

# That count cannot see operators, nor the functions behind layers. The last six are rarer, and easily made slow.
OTHERS = """
x+y                 x + y
x*2                 x * 2.0
x/y                 x / positive
x>0                 x > 0
-x                  -x
x@y                 square @ square
x[1]                x[1]
x[:,1:]             x[:, 1:]
x[...,None]         x[..., None]
x[ids]              x[labels]
x[mask]             x[mask]
x[1]=y              target.__setitem__(1, plain)
x[:,1:]=0           target.__setitem__((slice(None), slice(1, None)), 0.0)
x[mask]=0           target.__setitem__(mask, 0.0)
add_                target.add_(constant)
scale_              target.scale_(-1.0)
embedding           F.embedding(labels, x)
layer_norm          F.layer_norm(x, [n], vector, vector)
multinomial         paddle.multinomial(chances, 2)
Categorical         paddle.distribution.Categorical(chances).sample([2])
channel_shuffle     F.channel_shuffle(image, 2)
ldexp               paddle.ldexp(x, exponents)
copysign            paddle.copysign(x, y)
bincount            paddle.bincount(flat_ids)
"""

CALLS = dict(line.split(maxsplit=1) for line in (MOST_USED + OTHERS).splitlines() if line)
# The side of a matrix, the side of one that is multiplied, and the shape of a batch of images.
SIZES = {"tiny": (8, 8, (2, 4, 4, 4)), "large": (1024, 256, (4, 32, 64, 64))}
SAMPLE, SAMPLES, ENOUGH = 2e-4, 40, 0.05  # seconds for one sample, the most samples, and seconds for them all


def operands(size, tracked):
    """The names that the calls use. Those in the first group get gradients."""
    n, m, (images, channels, height, width) = SIZES[size]
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    leaves = {
        "x": normal(n, n), "y": normal(n, n), "positive": np.exp(normal(n, n) / 100), "row": normal(1, n),
        "vector": normal(n), "square": normal(m, m), "bias": normal(m), "batch": normal(4, m // 2, m // 2),
        "image": normal(images, channels, height, width), "filters": normal(channels, channels, 3, 3),
        "heads": normal(2, m, 4, max(m // 8, 4)), "grid": np.tanh(normal(images, height, width, 2)),
    }  # fmt: skip
    fixed = {
        "constant": normal(n, n), "target": normal(n, n), "chances": rng.random((n, n), np.float32), "plain": normal(n),
        "mask": normal(n, n) > 0, "ids": rng.integers(0, n, (n, n)), "divisors": rng.integers(1, 9, (n, n)),
        "labels": rng.integers(0, n, n), "column": rng.integers(0, n, (n, 1)), "order": rng.permutation(n),
        "points": rng.integers(0, n, (n * n // 8, 2)), "flat_ids": rng.integers(0, n, n * n), "number": normal(1),
        "exponents": rng.integers(0, 5, (n, n), np.int32), "spectrum": normal(n, 2 * n).view(np.complex64),
    }  # fmt: skip
    names = {name: paddle.to_tensor(array, stop_gradient=not tracked) for name, array in leaves.items()}
    names |= {name: paddle.to_tensor(array) for name, array in fixed.items()}
    return names | {"paddle": paddle, "F": paddle.nn.functional, "n": n, "array": normal(n, n)}


def with_backward(call, names):
    """The call followed by its backward pass, or None if it has none."""
    used = [names.get(name) for name in call.__code__.co_names]
    leaves = [value for value in used if isinstance(value, paddle.Tensor) and not value.stop_gradient]

    def results():
        result = call()
        return result if isinstance(result, (list, tuple)) else [result]

    found = [value for value in results() if isinstance(value, paddle.Tensor)] if leaves else []
    found = [value for value in found if value.is_floating_point() and not (value.stop_gradient or value.is_leaf)]
    seeds = [paddle.rand(value.shape, value.dtype) for value in found]
    if not seeds:
        return None

    def run():
        if len(seeds) == 1:
            results()[0].backward(seeds[0])
        else:
            paddle.autograd.backward(results(), seeds)
        for leaf in leaves:
            leaf.clear_gradient(False)

    return run


def best_time(run):
    def sample(count):
        start = time.perf_counter()
        for _ in range(count):
            run()
        return (time.perf_counter() - start) / count

    run()
    best = sample(1)
    count, end = math.ceil(SAMPLE / best), time.perf_counter() + ENOUGH
    for _ in range(SAMPLES):
        best = min(best, sample(count))
        if time.perf_counter() > end:
            break
    return best


def measure(row, known={}):  # noqa: B006
    """The seconds that a row such as "sum tiny backward" takes in this process, or None if there is no such row."""
    name, size, direction = row.split()
    if (size, direction) not in known:
        known[size, direction] = operands(size, direction == "backward")
    names = known[size, direction]
    run = eval(f"lambda: {CALLS[name]}", names)
    run = with_backward(run, names) if direction == "backward" else run
    return run and best_time(run)


def serve():
    for row in sys.stdin:
        print("\ntime", json.dumps(measure(row)), flush=True)


def peer(python):
    """`measure`, in a process that has PaddlePaddle."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([python, "-W", "ignore", __file__, "--serve"], env=environment, **pipes)

    def ask(row):
        print(row, file=process.stdin, flush=True)
        for line in process.stdout:
            if line.startswith("time "):
                return json.loads(line[5:])
        raise SystemExit(f"PaddlePaddle stopped at {row}.")

    return ask


def summarise(ratios):
    print()
    for group in ("tiny forward", "tiny backward", "large forward", "large backward", ""):
        if chosen := [ratio for row, ratio in ratios.items() if row.endswith(group)]:
            mean, behind = math.exp(np.mean(np.log(chosen))), sum(ratio < 1 for ratio in chosen)
            print(f"{group or 'all':15} {len(chosen):4} rows, geometric mean {mean:5.2f}, {behind:3} under 1")
    for low, high in ((0, 0.5), (0.5, 1)):
        rows = sorted((ratio, row) for row, ratio in ratios.items() if low <= ratio < high)
        print(f"\n{len(rows)} from {low} to under {high}:", ", ".join(f"{row} {ratio:.2f}" for ratio, row in rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a pattern for the whole of a call's name")
    parser.add_argument("--paddle", metavar="PYTHON", help="an interpreter that has PaddlePaddle")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="with --paddle, gets its times; without, gives them")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve()
        return
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    ask = peer(options.paddle) if options.paddle else kept.get
    names = [name for name in CALLS if any(name == p or re.fullmatch(p, name) for p in options.names or [".*"])]
    sizes, best, ratios = [options.size] if options.size else SIZES, {}, {}
    rows = [f"{name} {size} {way}" for name in names for size in sizes for way in ("forward", "backward")]
    for row in rows * options.rounds:  # a shared host is slow for seconds on end, so a row's turns lie apart
        if ours := measure(row):
            best[row] = np.fmin(best.get(row, math.nan), [ours, ask(row) or math.nan])
    print(f"{'':36}{'Sampan, us':>12}{'Paddle, us':>12}{'ratio':>8}")
    for row, (ours, theirs) in best.items():
        if theirs > 0:
            kept[row], ratios[row] = theirs, theirs / ours
        print(f"{row:36}{ours * 1e6:12.1f}" + (f"{theirs * 1e6:12.1f}{ratios[row]:8.2f}" if row in ratios else ""))
    if options.paddle and options.keep:
        options.keep.write_text(json.dumps(kept, indent=0))
    summarise(ratios)


if __name__ == "__main__":
    main()
