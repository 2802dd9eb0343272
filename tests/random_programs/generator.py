"""Writes the source of a random program over the public API.

A program is a function of `x` and `w`, which have gradients, `y`, which it may write to, and `mode`, whose methods are
the few things that eager and static code spell differently. Variables of a static Program share no memory, so where
eager code relies on aliasing, the lines under `if mode.static` say the same by value.
"""

import random
from dataclasses import dataclass, field

import numpy as np

# Each formula keeps moderate values moderate, and has finite derivatives.
UNARY = [
    "{}.tanh()", "F.sigmoid({})", "F.relu({})", "{}.sin()", "{}.abs()", "-{}", "{} * 1.5", "{} + 0.25", "1 - {}",
    "{} ** 2 / 4", "({}.square() + 1).log()", "({}.abs() + 0.5).rsqrt()", "{}.clip(-1, 1).exp()", "F.gelu({})",
    "F.silu({})", "F.softplus({})", "F.leaky_relu({}, 0.1)", "{}.detach() * 1", "{} + 0", "{}.clone()",
    "({0} > 0).astype({0}.dtype)", "({0} * 2).astype('int32').astype({0}.dtype)", "F.dropout({}, 0.3)",
    "{0} * paddle.rand_like({0})",
]  # fmt: skip
BINARY = [
    "{} + {}", "{} - {}", "{} * {}", "{} / ({}.square() + 1)", "paddle.maximum({}, {})",
    "paddle.where({0} > {1}, {0} * 0.5, {1})",
]  # fmt: skip
ALONG = [
    "F.softmax({}, {axis})", "F.log_softmax({}, {axis})", "{}.cumsum({axis}) / {extent}", "{}.flip([{axis}])",
    "{}.roll(1, {axis})", "{0} - {0}.mean({axis}, keepdim=True)", "{}.sort({axis})",
    "{}.tanh().cumprod({axis})", "{0} / ({0}.var({axis}, False, True) + 1)",
    "{0} * {0}.argmax({axis}, True).astype({0}.dtype) / {extent}",
]  # fmt: skip
REDUCTIONS = [
    "{}.sum({how}) / {count}", "{}.mean({how})", "{}.max({how})", "{}.min({how})", "{}.logsumexp({how})",
]  # fmt: skip
# Each keeps the shape of a matrix, whose rows are as long as `w`.
LAYERS = [
    "F.layer_norm({}, {columns}, w, w, 0.1)", "F.linear({}, paddle.outer(w, w), w).tanh()",
    "F.avg_pool1d({}.unsqueeze(0), 3, 1, 1).squeeze(0)", "F.max_pool1d({}.unsqueeze(0), 3, 1, 1).squeeze(0)",
    "F.conv1d({}.unsqueeze(1), w[:3].reshape([1, 1, 3]), padding=1).squeeze(1) / 2",
    "{0} * F.cross_entropy({0}, {0}.argmin(1)).tanh()", "{0} + {0}[{0} > 0.2].sum().tanh()",
]  # fmt: skip
WRITES = {"{0}.add_({1})": "{0} + {1}", "{0}.subtract_({1})": "{0} - {1}", "{0}.scale_(0.5)": "{0} * 0.5"}
# Rows and columns. The last is large enough for kernels to be shared among threads.
SIZES = {(3, 5): 88, (4, 19): 10, (130, 259): 2}


@dataclass(eq=False)
class Value:
    name: str
    shape: tuple
    root: "Value" = None  # of a view: the owner of its memory
    formula: str = ""  # of a view: how to take it again
    key: str = ""  # of a view that is one subscript of its root
    writable: bool = True
    saved: bool = True  # a gradient may need these values, so writing to them ends differentiation
    views: list = field(default_factory=list)

    def __str__(self):
        return self.name


@dataclass
class Program:
    seed: int
    source: str
    shapes: dict
    dtype: str
    unknown_batch: bool  # the static Program declares x and y with -1 rows
    differentiated: bool  # the caller takes the gradient of the first result

    def function(self, namespace):
        exec(compile(self.source, f"<program {self.seed}>", "exec"), namespace := dict(namespace))
        return namespace["program"]

    def inputs(self):
        rng = np.random.default_rng(self.seed)
        return {name: rng.uniform(-1.5, 1.5, shape).astype(self.dtype) for name, shape in self.shapes.items()}


def broadcast(a, b):
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        return None


class Writer:
    def __init__(self, rng, shapes, keeps_history):
        self.rng, self.keeps_history, self.lines, self.count = rng, keeps_history, [], 0
        self.values = [Value(name, shape, writable=name == "y", saved=False) for name, shape in shapes.items()]
        self.inputs, self.unread, self.room = list(self.values), [], 4 * np.prod(shapes["x"])

    def pick(self, fits=lambda value: True, reads=True):
        """A value that fits, or None. Recent ones are likelier, which makes chains."""
        if not (found := [value for value in self.values if fits(value)]):
            return None
        value = found[-1] if self.rng.random() < 0.5 else self.rng.choice(found)
        if reads:
            (value.root or value).saved = True
            self.unread = [other for other in self.unread if other is not value]
        return value

    def partner(self, shape, exact=False):
        """A value that broadcasts with a shape or, if `exact`, to it."""

        def fits(value):
            both = broadcast(shape, value.shape)
            return both == shape if exact else both is not None and np.prod(both) <= self.room

        return self.pick(fits) or f"paddle.full([], 0.75, {self.inputs[0]}.dtype)"

    def let(self, formula, shape, /, **facts):
        value, self.count = Value(f"v{self.count}", tuple(shape), **facts), self.count + 1
        self.lines.append(f"{value} = {formula}")
        self.values.append(value)
        self.unread.append(value)
        return value

    def unary(self):
        a = self.pick()
        self.let(self.rng.choice(UNARY).format(a), a.shape)

    def binary(self):
        a = self.pick()
        b = self.partner(a.shape)
        self.let(self.rng.choice(BINARY).format(a, b), broadcast(a.shape, getattr(b, "shape", ())))

    def along(self):
        a = self.pick(lambda value: value.shape)
        axis = self.rng.randrange(-len(a.shape), len(a.shape))
        self.let(self.rng.choice(ALONG).format(a, axis=axis, extent=a.shape[axis]), a.shape)

    def reduction(self):
        a = self.pick(lambda value: value.shape)
        axis, keep = self.rng.choice([None, *range(len(a.shape))]), self.rng.random() < 0.5
        result = np.empty(a.shape, bool).any(axis, keepdims=keep)
        how, count = f"axis={axis}, keepdim={keep}", np.prod(a.shape) // result.size
        self.let(self.rng.choice(REDUCTIONS).format(a, how=how, count=count), result.shape)

    def product(self):
        a = self.pick(lambda value: len(value.shape) == 2)
        b = self.pick(lambda value: len(value.shape) in (1, 2) and value.shape[-1] == a.shape[-1])
        self.let(f"paddle.matmul({a}, {b}, transpose_y=True) / {a.shape[-1]}", a.shape[:1] + b.shape[:-1])

    def layer(self):
        columns = self.inputs[1].shape[0]
        a = self.pick(lambda value: value.shape[1:] == (columns,))
        self.let(self.rng.choice(LAYERS).format(a, columns=columns), a.shape)

    def join(self):
        a = self.pick(lambda value: 0 < len(value.shape) < 3 and 2 * np.prod(value.shape) <= self.room)
        b = self.pick(lambda value: value.shape == a.shape)
        if self.rng.random() < 0.5:
            self.let(f"paddle.stack([{a}, {b}])", (2, *a.shape))
        else:
            self.let(f"paddle.concat([{a}, {b}], -1)", (*a.shape[:-1], 2 * a.shape[-1]))

    def gather(self):
        a = self.pick(lambda value: value.shape)
        self.let(f"paddle.gather({a}, paddle.to_tensor([0, {a.shape[0] - 1}, 0]))", (3, *a.shape[1:]))

    def draw(self):
        shape = self.pick(reads=False).shape
        self.let(f"paddle.{self.rng.choice(['rand', 'randn'])}({list(shape)}, {self.inputs[0]}.dtype)", shape)

    def key(self, shape):
        key = self.rng.choice(["0", "-1", "::2", "::-1", "..., -1", "..., :1", *["1:"] * (shape[0] > 1)])
        return key, eval(f"array[{key}]", {"array": np.empty(shape, bool)}).shape

    def expand(self):
        a = self.pick(lambda value: len(value.shape) < 3 and 2 * np.prod(value.shape) <= self.room)
        self.let(f"{a}.expand({[2, *a.shape]})", (2, *a.shape))

    def split(self):
        a = self.pick(lambda value: value.shape and value.shape[-1] > 1)
        first = self.rng.randrange(1, a.shape[-1])
        self.lines.append(f"pieces = paddle.split({a}, [{first}, -1], -1)")
        for at, extent in enumerate((first, a.shape[-1] - first)):
            self.let(f"pieces[{at}] * 1", (*a.shape[:-1], extent))

    def view(self, a=None, kind=None):
        a = a or self.pick(lambda value: value.shape, reads=False)
        root, key, kind = a.root or a, "", kind or self.rng.choice(["subscript", "subscript", "transpose", "reshape"])
        if kind == "subscript":
            key, shape = self.key(a.shape)
            formula = f"{a}[{key}]"
        elif kind == "transpose":
            formula, shape = f"{a}.transpose({list(range(len(a.shape)))[::-1]})", a.shape[::-1]
        else:
            shape = self.rng.choice([a.shape[::-1], (int(np.prod(a.shape)),)])
            formula = f"{a}.reshape({list(shape)})"
            root.writable &= a is root  # that of a view may be a copy
        root.views.append(self.let(formula, shape, root=root, formula=formula, key=key if a is root else ""))
        return root.views[-1]

    def write(self):
        def fits(value):
            return value.shape and value.writable and not value.root and not (self.keeps_history and value.saved)

        if not (target := self.pick(fits, reads=False)):
            source = self.pick(lambda value: value.shape)
            target = self.let(f"{source}.clone()", source.shape)
        eager, by_value = self.rng.choice(list(WRITES.items()))
        if (kind := self.rng.randrange(3)) == 0:
            self.lines.append(eager.format(target, self.partner(target.shape, exact=True)))
        elif kind == 1:
            key, shape = self.key(target.shape)
            self.lines.append(f"{target}[{key}] = {self.partner(shape, exact=True)}")
        else:
            view = self.view(target, "subscript")
            other = self.partner(view.shape, exact=True)
            self.lines.append(f"if mode.static: {target}[{view.key}] = {by_value.format(view, other)}")
            self.lines.append(f"else: {eager.format(view, other)}")
        self.lines += [f"if mode.static: {view} = {view.formula}" for view in target.views]
        self.unread += [] if target in self.unread else [target]

    def step_from(self, name, shape):
        """A formula that gives a value of the same shape."""
        if self.rng.random() < 0.5:
            return self.rng.choice(UNARY).format(name)
        return self.rng.choice(BINARY).format(name, self.partner(shape, exact=True))

    def branch(self):
        test, a = self.pick(), self.pick()
        first, second = self.step_from(a, a.shape), self.step_from(a, a.shape)
        self.let(f"mode.cond({test}.mean() > 0.1, lambda: {first}, lambda: {second})", a.shape)

    def loop(self):
        limit, a = self.pick(), self.pick()
        rounds = f"({limit}.mean() > 0.1).astype('int64') + {self.rng.randrange(3)}"
        self.let(f"mode.loop({rounds}, lambda v: ({self.step_from('v', a.shape)}).tanh(), {a} * 1)", a.shape)

    def gradient(self):
        if not self.keeps_history:
            return self.unary()
        a, by = self.pick(), self.rng.choice(self.inputs[:2])
        return self.let(
            f"mode.gradient({a}.sin(), {by}) / {max(np.prod(a.shape) // np.prod(by.shape), 1):.0f}", by.shape
        )


STEPS = {
    Writer.unary: 5, Writer.binary: 6, Writer.along: 2, Writer.reduction: 3, Writer.product: 1, Writer.join: 1,
    Writer.layer: 1, Writer.gather: 0.5, Writer.expand: 0.7, Writer.split: 0.4,
    Writer.draw: 0.5, Writer.view: 4, Writer.write: 3, Writer.branch: 1, Writer.loop: 0.7, Writer.gradient: 3,
}  # fmt: skip
# Most programs are short, since each new chain of fused ops is a kernel to compile.
LENGTHS = {1: 12, 2: 48, 3: 26, 5: 10, 10: 4}


def generate(seed):
    rng = random.Random(seed)

    def weighted(weights):
        return rng.choices(list(weights), list(weights.values()))[0]

    rows, columns = weighted(SIZES)
    shapes = {"x": (rows, columns), "w": (columns,), "y": (rows, rng.choice([1, columns]))}
    writer = Writer(rng, shapes, keeps_history=rng.random() < 0.6)
    for _ in range(weighted(LENGTHS)):
        weighted(STEPS)(writer)
    results = ", ".join(map(str, writer.unread[::-1] or writer.values[-1:]))
    source = "\n    ".join(["def program(x, w, y, mode):", *writer.lines, f"return [{results}]"])
    dtype = "float64" if rng.random() < 0.1 else "float32"
    return Program(seed, source, shapes, dtype, rng.random() < 0.2, writer.keeps_history and rng.random() < 0.25)
