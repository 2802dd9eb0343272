"""The eight training workloads of docs/performance.md, on Paddle's API or PyTorch's, on any device.

    training = Training("gpt", "paddle", device="gpu", batch=2, width=16)
    step = training.stepper(compiled="step")
    loss = step(*training.batches[0])

"paddle" is whatever `import paddle` gives: Sampan under `sampan run`. Nothing is imported until it is asked for.
"""

import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class Api:
    """What the two APIs spell alike. A subclass fills in the rest."""

    def __init__(self, name, base):
        self.root = importlib.import_module(name)
        self.nn, self.F = self.root.nn, self.root.nn.functional

        class Wired(getattr(self.nn, base)):
            """A layer made of named parts and a function that connects them."""

            def __init__(self, wiring, **parts):
                super().__init__()
                self.wiring = wiring
                for key, part in parts.items():
                    setattr(self, key, part)

            def forward(self, x):
                return self.wiring(self, x)

        self.Wired = Wired

    def perceptron(self, widths, activation):
        layers = [layer for pair in itertools.pairwise(widths) for layer in (self.nn.Linear(*pair), activation())]
        return self.nn.Sequential(*layers[:-1])

    def normed(self, before, after, window, stride=1, groups=1):
        """A convolution that keeps the image's size but for its stride, and batch norm."""
        convolution = self.Conv(before, after, window, stride, window // 2, groups=groups, **self.UNBIASED)
        return [convolution, self.BatchNorm(after)]

    def image_classifier(self, layers, channels):
        return self.nn.Sequential(*layers, self.MeanPool(1), self.nn.Flatten(), self.nn.Linear(channels, 10))

    def language_model(self, layers, words, width):
        nn = self.nn
        return nn.Sequential(nn.Embedding(words, width), *layers, nn.Flatten(0, 1), nn.Linear(width, words))


class Paddle(Api):
    UNBIASED = {"bias_attr": False}  # noqa: RUF012

    def __init__(self, device):
        super().__init__("paddle", "Layer")
        nn = self.nn
        self.root.set_device(device.replace("cuda", "gpu"))
        self.Conv, self.BatchNorm = nn.Conv2D, nn.BatchNorm2D
        self.MaxPool, self.MeanPool, self.Lstm = nn.MaxPool2D, nn.AdaptiveAvgPool2D, nn.LSTM

    def causal_attention(self, *qkv):
        return self.F.scaled_dot_product_attention(*qkv, is_causal=True)

    def slope(self, y, x):
        return self.root.grad([y], [x], create_graph=True)[0]

    def tensor(self, array, differentiable=False):
        return self.root.to_tensor(array, stop_gradient=not differentiable)

    def place(self, model):
        """Draws the random weights again with NumPy, so that Sampan and PaddlePaddle start alike."""
        numbers = np.random.default_rng(1)
        for weight in model.parameters():
            values = weight.numpy()
            if values.min() < values.max():
                fan_in = values[0].size if values.ndim > 2 else len(values)
                weight.set_value((numbers.random(values.shape, np.float32) - 0.5) * math.sqrt(12 / fan_in))
        return model

    def optimizer(self, kind, rate, weights):
        return getattr(self.root.optimizer, kind)(learning_rate=rate, parameters=weights)

    def clear(self, optimizer):
        optimizer.clear_grad()

    def autocast(self, dtype):
        return self.root.amp.auto_cast(dtype=dtype)

    def compile(self, function, branches, **options):
        return self.root.jit.to_static(function, full_graph=not branches, **options)


class Torch(Api):
    UNBIASED = {"bias": False}  # noqa: RUF012

    def __init__(self, device, channels_last=False):
        super().__init__("torch", "Module")
        nn = self.nn
        self.device = self.root.device(device.replace("gpu", "cuda"))
        self.layout = self.root.channels_last if channels_last else self.root.contiguous_format
        self.Conv, self.BatchNorm = nn.Conv2d, nn.BatchNorm2d
        self.MaxPool, self.MeanPool = nn.MaxPool2d, nn.AdaptiveAvgPool2d
        self.Lstm = functools.partial(nn.LSTM, batch_first=True)
        self.root.manual_seed(1)

    def causal_attention(self, *qkv):
        heads_first = [part.swapaxes(1, 2) for part in qkv]
        return self.F.scaled_dot_product_attention(*heads_first, is_causal=True).swapaxes(1, 2)

    def slope(self, y, x):
        return self.root.autograd.grad([y], [x], [self.root.ones_like(y)], create_graph=True)[0]

    def tensor(self, array, differentiable=False):
        tensor = self.root.as_tensor(array, device=self.device)
        return (tensor.to(memory_format=self.layout) if array.ndim == 4 else tensor).requires_grad_(differentiable)

    def place(self, model):
        return model.to(self.device, memory_format=self.layout)

    def optimizer(self, kind, rate, weights):
        """The fused update is the fastest, except for plain SGD."""
        if kind == "Momentum":
            return self.root.optim.SGD(weights, lr=rate, momentum=0.9, fused=True)
        return getattr(self.root.optim, kind)(weights, lr=rate, fused=kind != "SGD")

    def clear(self, optimizer):
        optimizer.zero_grad()

    def autocast(self, dtype):
        return self.root.autocast(self.device.type, getattr(self.root, dtype))

    def compile(self, function, branches, **options):
        return self.root.compile(function, **options)


APIS = {"paddle": Paddle, "torch": Torch}


def cross_entropy(api, model, x, labels):
    return api.F.cross_entropy(model(x), labels)


def squared_error(api, model, x, target):
    return api.F.mse_loss(model(x), target)


def poisson_residual(api, model, points, source):
    """How far the model's Laplacian is from the source. Its gradient is a third derivative."""
    first = api.slope(model(points), points)
    across, down = [api.slope(first[:, axis : axis + 1], points)[:, axis : axis + 1] for axis in (0, 1)]
    return ((across + down - source) ** 2).mean()


def labelled(*shape):
    return lambda numbers, batch, _: (numbers.standard_normal((batch, *shape), "f"), numbers.integers(10, size=batch))


def sentences(words, length):
    def draw(numbers, batch, _):
        text = numbers.integers(words, size=(batch, length + 1))
        return text[:, :-1].copy(), text[:, 1:].flatten()

    return draw


def pairs(*columns):
    """Inputs and targets with so many columns each; by default, as many as the model is wide."""
    return lambda numbers, batch, width: [numbers.standard_normal((batch, n), "f") for n in columns or (width, width)]


@dataclass(frozen=True)
class Workload:
    model: Callable  # of the API and the width
    title: str
    batch: int
    width: int
    optimizer: str
    data: Callable  # gives arrays of inputs and targets
    loss: Callable = cross_entropy
    images: bool = False
    branches: bool = False  # its Python looks at values


WORKLOADS = {}
RATES = {"Adam": 1e-4, "AdamW": 1e-4, "Momentum": 1e-3, "SGD": 1e-3}


def workload(*facts, **more):
    return lambda model: WORKLOADS.setdefault(model.__name__, Workload(model, *facts, **more))


@workload("MLP", 128, 512, "Adam", labelled(784))
def mlp(api, width):
    return api.perceptron([784, width, width, 10], api.nn.ReLU)


@workload("LeNet", 64, 16, "Adam", labelled(1, 28, 28), images=True)
def lenet(api, width):
    convolutions = api.Conv(1, 6, 3, padding=1), api.Conv(6, width, 5)
    features = [layer for each in convolutions for layer in (each, api.nn.ReLU(), api.MaxPool(2, 2))]
    return api.nn.Sequential(*features, api.nn.Flatten(), api.perceptron([width * 5 * 5, 120, 84, 10], api.nn.ReLU))


@workload("ResNet-18 on 32 x 32", 16, 64, "Momentum", labelled(3, 32, 32), images=True)
def resnet18(api, width):
    nn = api.nn

    def join(block, x):
        return api.F.relu(block.path(x) + block.shortcut(x))

    layers = [*api.normed(3, width, 3), nn.ReLU()]
    for before, after in itertools.pairwise(width * times for times in (1, 1, 1, 2, 2, 4, 4, 8, 8)):
        stride = after // before
        path = nn.Sequential(*api.normed(before, after, 3, stride), nn.ReLU(), *api.normed(after, after, 3))
        shortcut = nn.Identity() if stride == 1 else nn.Sequential(*api.normed(before, after, 1, stride))
        layers.append(api.Wired(join, path=path, shortcut=shortcut))
    return api.image_classifier(layers, 8 * width)


@workload("Depthwise CNN on 128 x 128", 16, 16, "Momentum", labelled(3, 128, 128), images=True)
def mobilenet(api, width):
    channels = [width * times for times in (1, 2, 4, 4, 8, 8, 16, 16, 32)]
    units = [api.normed(3, width, 3, 2)]
    for at, (before, after) in enumerate(itertools.pairwise(channels)):
        units.append(api.normed(before, before, 3 if at < 6 else 5, stride=1 + at % 2, groups=before))
        units.append(api.normed(before, after, 1))
    return api.image_classifier([layer for unit in units for layer in (*unit, api.nn.Hardswish())], channels[-1])


@workload("4-block transformer on 128 tokens", 8, 256, "AdamW", sentences(4096, 128))
def gpt(api, width, heads=4):
    nn, width = api.nn, max(width // heads, 1) * heads

    def decode(block, x):
        qkv = block.project(x).reshape([x.shape[0], x.shape[1], 3, heads, width // heads]).unbind(2)
        x = x + block.merge(api.causal_attention(*qkv).reshape(x.shape))
        return x + block.feed(x)

    def decoder():
        project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        feed = nn.Sequential(nn.LayerNorm(width), api.perceptron([width, 4 * width, width], nn.GELU))
        return api.Wired(decode, project=project, merge=nn.Linear(width, width), feed=feed)

    return api.language_model([*(decoder() for _ in range(4)), nn.LayerNorm(width)], 4096, width)


@workload("2-layer LSTM on 35 tokens", 32, 256, "Adam", sentences(2000, 35))
def lstm(api, width):
    def outputs(layer, x):
        sequence, _ = layer.cells(x)
        return sequence

    return api.language_model([api.Wired(outputs, cells=api.Lstm(width, width, 2))], 2000, width)


@workload("Physics-informed MLP", 2048, 64, "Adam", pairs(2, 1), poisson_residual)
def pinn(api, width):
    return api.perceptron([2, *[width] * 4, 1], api.nn.Tanh)


@workload("8 layers that branch on values", 8, 32, "SGD", pairs(), squared_error, branches=True)
def branchy(api, width):
    def route(fork, x):
        chosen = fork.above if x.mean() > 0 else fork.below
        return x + api.root.tanh(chosen(x))

    linear = functools.partial(api.nn.Linear, width, width)
    forks = [api.Wired(route, below=linear(), above=linear()) for _ in range(2)]
    return api.nn.Sequential(*forks * 4)


class Training:
    """A workload's `model`, its `optimizer` and two `batches` on a device. `settings` go to the API's class."""

    def __init__(self, name, api="paddle", device="cpu", *, batch=None, width=None, seed=0, **settings):
        self.workload = spec = WORKLOADS[name]
        self.api = APIS[api](device, **settings)
        batch, width, numbers = batch or spec.batch, width or spec.width, np.random.default_rng(seed)
        self.model = self.api.place(spec.model(self.api, width))
        self.optimizer = self.api.optimizer(spec.optimizer, RATES[spec.optimizer], self.model.parameters())
        arrays = [spec.data(numbers, batch, width) for _ in range(2)]
        self.batches = [(self.api.tensor(x, spec.loss is poisson_residual), self.api.tensor(y)) for x, y in arrays]

    def stepper(self, compiled=None, amp=None, **options):
        """A function that trains on one batch and returns its loss, as a tensor.

        `compiled` is None, "model" or "step", and `options` go to the compiler. `amp` is the name of a half dtype.
        """
        api, optimizer, loss_of = self.api, self.optimizer, self.workload.loss
        compile_ = functools.partial(api.compile, branches=self.workload.branches, **options)
        model = compile_(self.model) if compiled == "model" else self.model

        def step(x, y):
            with api.autocast(amp) if amp else contextlib.nullcontext():
                loss = loss_of(api, model, x, y)
            loss.backward()
            optimizer.step()
            api.clear(optimizer)
            return loss

        return compile_(step) if compiled == "step" else step
