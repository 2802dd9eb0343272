"""to_static against eager: each scenario runs both ways, and must see the same values."""

import copy
import gc
import os
import pickle
import random
import time
import types
import weakref

import numpy as np
import pytest

import sampan as paddle
from jit.agreement import agree, data, labels, network, replays, training_step
from sampan import nn
from sampan.static import InputSpec

F = nn.functional


def scenario_of_steps(make_optimizer=None, middle=tuple, between=lambda *_: None, steps=12):
    def scenario(compile_):
        net = network(*middle())
        optimizer = (make_optimizer or paddle.optimizer.Momentum)(learning_rate=0.1, parameters=net.parameters())
        step = compile_(training_step(net, optimizer))
        for number in range(steps):
            yield step(data(number), labels(number)), net.parameters(), [p.grad for p in net.parameters()]
            between(number, net, optimizer)

    return scenario


@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "AdamW", "RMSProp", "Adagrad"])
def test_whole_step_with_clipping_and_decay(name):
    def make(**options):
        return getattr(paddle.optimizer, name)(**options, weight_decay=0.01, grad_clip=nn.ClipGradByGlobalNorm(0.3))

    agree(scenario_of_steps(make), at_least=7)


def test_a_changing_learning_rate_needs_no_new_graph():
    agree(scenario_of_steps(between=lambda number, _, optimizer: optimizer.set_lr(0.3 / (number + 1))), at_least=7)

    def scheduled(learning_rate, parameters):
        return paddle.optimizer.SGD(paddle.optimizer.lr.ExponentialDecay(learning_rate, 0.7), parameters)

    agree(scenario_of_steps(scheduled, between=lambda _, __, optimizer: optimizer._learning_rate.step()), at_least=7)


def test_dropout_and_batch_norm_in_both_modes():
    def switch(number, net, _):
        net.eval() if number // 6 % 2 else net.train()

    middle = lambda: (nn.BatchNorm1D(8), nn.Dropout(0.3))  # noqa: E731
    agree(scenario_of_steps(middle=middle, between=switch, steps=24), at_least=12)


CHANGES = {
    "attribute": lambda net, _: setattr(net[1], "p", 0.6),
    "frozen": lambda net, _: setattr(net[0].weight, "stop_gradient", True),
    "untrainable": lambda net, _: setattr(net[0].weight, "trainable", False),
    "replaced parameter": lambda net, _: setattr(net[0], "bias", net.create_parameter([8])),
    "replaced layer": lambda net, _: net.__setitem__(2, nn.ReLU()),
    "set_value": lambda net, _: net[0].bias.set_value(np.ones(8, "float32")),
    "data": lambda net, _: setattr(net[0].bias, "data", paddle.ones([8])),
    "forward hook": lambda net, _: net[0].register_forward_post_hook(lambda layer, x, y: y * 2),
    "gradient hook": lambda net, _: net[0].weight.register_hook(lambda gradient: gradient * 3),
    "rate factor": lambda net, _: net[0].weight.optimize_attr.update(learning_rate=5.0),
    "momentum": lambda _, optimizer: setattr(optimizer, "_momentum", 0.2),
    "optimizer state": lambda _, optimizer: optimizer.set_state_dict(
        {k: v * 0 for k, v in optimizer.state_dict().items()}
    ),
    "stray gradient": lambda net, _: net(data(99)).sum().backward(),
    "gradients to None": lambda _, optimizer: optimizer.clear_grad(False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps_is_noticed(change):
    def between(number, net, optimizer):
        if number == 6:
            CHANGES[change](net, optimizer)

    agree(scenario_of_steps(middle=lambda: [nn.Dropout(0.2)], between=between, steps=14), at_least=5)


FACTOR = 2.0


class Settings:
    shift = 1.0


class Slotted:
    __slots__ = ("power",)


def scaled(x):
    return x * FACTOR


def test_closures_globals_containers_and_arguments(monkeypatch):
    def scenario(compile_):
        monkeypatch.setitem(globals(), "FACTOR", 2.0)
        monkeypatch.setattr(Settings, "shift", 1.0)
        offset, table, array, options, slotted = (
            1.0,
            {"a": [1.0]},
            np.ones(4, "float32"),
            types.SimpleNamespace(k=1),
            Slotted(),
        )
        slotted.power = 2

        @compile_
        def function(x, gain, *, flip=False):
            y = scaled(x) + offset + sum(table["a"]) + paddle.to_tensor(array) + Settings.shift * options.k
            return (-y if flip else y) ** slotted.power * gain

        gain, flip = 1, False
        for number in range(11):
            for repeat in range(4):
                yield function(data(repeat), gain, flip=flip)
            offset += number == 0
            table["a"] += [3.0] * (number == 1)
            table["a"][0] += number == 2
            array[1] += number == 3
            monkeypatch.setitem(globals(), "FACTOR", FACTOR + (number == 4))
            Settings.shift += number == 5
            options.k += number == 6
            slotted.power += number == 7
            gain, flip = gain + (number == 8), number >= 9

    agree(scenario, at_least=20)


def test_new_shapes_and_dtypes():
    def scenario(compile_):
        function = compile_(lambda x: (x.reshape([x.shape[0], -1]).sum(1) / x.shape[0], len(x)))
        for number in range(18):
            x = data(number, 2 + number % 3, 2, 2)
            yield function(x.astype("float64") if number % 2 else x)

    agree(scenario, at_least=5)


def test_gradient_accumulation():
    def scenario(compile_):
        net = network()
        optimizer = paddle.optimizer.Adam(0.05, parameters=net.parameters())

        @compile_
        def step(x, y, update):
            F.cross_entropy(net(x), y).backward()
            if update:
                optimizer.step()
                optimizer.clear_grad()

        for number in range(18):
            step(data(number), labels(number), number % 3 == 2)
            yield net.parameters(), [p.grad for p in net.parameters()]

    agree(scenario, at_least=8)


def test_backward_through_a_compiled_layer():
    def scenario(compile_):
        net = compile_(network(nn.BatchNorm1D(8), nn.Dropout(0.2)))
        optimizer = paddle.optimizer.SGD(0.1, net.parameters())
        for number in range(7):
            x = data(number)
            x.stop_gradient = False
            (net(x * 2).square().mean() + net(x).mean()).backward()
            yield x.grad, [p.grad for p in net.parameters()], net.parameters()
            optimizer.step()
            optimizer.clear_grad()
        with paddle.no_grad():
            yield [net(data(number)) for number in range(4)]

    agree(scenario, at_least=10)


def test_convolution_with_its_hidden_layouts():
    def scenario(compile_):
        net = nn.Sequential(
            nn.Conv2D(3, 5, 3), nn.BatchNorm2D(5), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(45, 3)
        )
        step = compile_(training_step(net, paddle.optimizer.Momentum(0.05, parameters=net.parameters())))
        for number in range(6):
            yield step(data(number, 6, 3, 8, 8), labels(number)), net.parameters()

    agree(scenario, at_least=3)


def test_unused_results_detaching_and_higher_derivatives():
    def scenario(compile_):
        a, b = network(), network()

        @compile_
        def function(x, z):
            with paddle.no_grad():
                scale = a(x).abs().mean()
            first, second = a(x * z).split([1, 2], axis=1)
            return first * scale * second.detach(), b(x).log(), x.argmax(1)

        for number in range(5):
            x = data(number)
            x.stop_gradient = False
            y, _, best = function(x, x.sin())
            (slope,) = paddle.grad(y, x, create_graph=True)
            (slope.square().sum() + y.sum()).backward()
            yield y, best, slope, x.grad, [p.grad for p in a.parameters() + b.parameters()]

    agree(scenario, at_least=3)


@pytest.mark.parametrize("whole", [False, True])
def test_inner_derivatives(whole):
    def scenario(compile_):
        net = network()
        optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())

        def residual(x):
            x.stop_gradient = False
            (slope,) = paddle.grad(net(x), x, create_graph=True)
            return paddle.grad(slope[:, 0], x, create_graph=True)[0].square().mean()

        inner = residual if whole else compile_(residual)

        def step(x):
            (loss := inner(x)).backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        run = compile_(step) if whole else step
        for number in range(7):
            yield run(x := data(number)), x.grad, x, net.parameters()

    agree(scenario, at_least=3)


def test_if_while_and_for_on_tensors():
    def scenario(compile_):
        total = paddle.zeros([4])

        @compile_
        def function(x, count):
            total.add_(x.mean(0))  # comes before the branch, and must happen exactly once
            x = x + paddle.rand([4]) * 0.01
            x = x * 2 if x.mean() > 0 else x - 1
            while x.abs().sum() < 30:
                x = x * 3
            for row in x[:2]:
                x = x + row
            for _ in range(count):
                x = x.sin()
            return x

        for number in range(30):
            yield function(data(number % 3), paddle.to_tensor(number % 2)), total

    agree(scenario, at_least=20)


def test_writes_and_aliases():
    def scenario(compile_):
        memory = paddle.zeros([3, 4])

        @compile_
        def function(x, w):
            memory[1] = x.sum(0)
            x[0].scale_(0.5)
            y = x * w
            y[:, 1:3].add_(w[:2])
            y.reshape([-1])[5] = 7.0
            fresh = paddle.to_tensor([1.0, 2.0])
            fresh.add_(fresh)
            return y, y[2], x.t(), memory, fresh

        for number in range(6):
            x, w = data(number), data(0, 4)
            w.stop_gradient = False
            y, row, turned, kept, fresh = function(x, w)
            y.square().sum().backward()
            row.detach().add_(paddle.ones([4]))
            turned[0] = 9.0
            fresh.add_(fresh)
            yield x, y, w.grad, memory, kept is memory, fresh

    agree(scenario, at_least=3)


def test_arguments_that_alias():
    def scenario(compile_):
        held = paddle.ones([4])

        @compile_
        def function(a, b):
            a.add_(held)
            return a + b + held

        for _ in range(4):
            yield function(data(0, 4), data(1, 4))
        x = data(2, 8)
        yield function(held, data(1, 4)), held
        yield function(x[:4], x[2:6]), x
        yield function(y := data(3, 4), y), y

    agree(scenario)


def test_a_bad_batch_raises_and_updates_nothing():
    net = network(nn.BatchNorm1D(8))
    step = paddle.jit.to_static(training_step(net, paddle.optimizer.Adam(0.1, parameters=net.parameters())))
    for number in range(5):
        loss = step(data(number), labels(number))
    used, before = replays(step), [p.numpy() for p in net.parameters() if p.trainable]
    with pytest.raises(IndexError, match="77"):
        step(data(0), paddle.to_tensor([0, 1, 2, 77, 1, 0]))
    for parameter, values in zip([p for p in net.parameters() if p.trainable], before):
        np.testing.assert_array_equal(parameter.numpy(), values)
    step(data(0), labels(0))
    assert replays(step) == used + 1 > 1
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_a_saved_tensor_that_changed_is_an_error():
    net = paddle.jit.to_static(network())
    for _ in range(4):
        y = net(data(0))
    with paddle.no_grad():
        net[2].weight.scale_(2.0)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


class Counter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Doubled(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, dy):
        return dy * 2


def appending():
    log = []
    return lambda x: (log.append(1), x * len(log))[1]


def seeding(x):
    paddle.seed(3)
    return x + paddle.rand([4])


EAGER = {
    "changes Counter.calls": Counter,
    "changes log": appending,
    "random numbers": lambda: lambda x: x * float(np.random.rand()),
    "NumPy's random": lambda: (lambda rng: lambda x: x * float(rng.random()))(np.random.default_rng(0)),
    "calls Random.random()": lambda: lambda x: x * random.random(),
    "calls time()": lambda: lambda x: x * (time.time() > 0),
    "calls print()": lambda: lambda x: print(end="") or x,
    "reads the values": lambda: lambda x: x / float(x.max()),
    "depends on values": lambda: lambda x: x[x > 0],
    "iterator": lambda: (lambda numbers: lambda x: x * next(numbers))(iter(range(99))),
    "seed": lambda: seeding,
    "PyLayer": lambda: Doubled.apply,
    "returns a new": lambda: lambda x: types.SimpleNamespace(y=x + 1, later=lambda: 0),
    "random state": lambda: lambda x: paddle.set_rng_state([(1, 0)]) or x + paddle.rand([4]),
    "NumPy's random seed": lambda: lambda x: np.random.seed(0) or x * float(np.random.rand()),
    "calls stat()": lambda: lambda x: x * os.path.exists(__file__),
}


@pytest.mark.parametrize("cause", EAGER)
def test_what_cannot_be_compiled_stays_eager_with_one_warning(cause):
    def scenario(compile_):
        function = compile_(EAGER[cause]())
        for number in range(12):
            x = data(number)
            x.stop_gradient = False
            y = function(x)
            y = getattr(y, "y", y)
            y.sum().backward()
            yield y, x.grad

    agree(scenario, warning=cause)


def test_endless_new_values_and_paths_fall_back_to_eager():
    def values(compile_):
        function = compile_(lambda x, rate: x * rate)
        return [function(data(0), number / 7) for number in range(40)]

    def paths(compile_):
        function = compile_(lambda x, count: x * int(count))
        return [function(data(0), paddle.to_tensor(number)) for number in range(40)]

    agree(values, warning="new Python values")
    agree(paths, warning="too many different paths")


def test_a_pylayer_inside_a_whole_step_is_compiled():
    def scenario(compile_):
        net = network()
        step = compile_(training_step(lambda x: Doubled.apply(net(x)), paddle.optimizer.SGD(0.1, net.parameters())))
        return [(step(data(number), labels(number)), net[0].weight + 0) for number in range(7)]

    agree(scenario, at_least=3)


class Decorated(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    @paddle.jit.to_static
    def forward(self, x):
        return self.linear(x)


class Derived(Decorated):
    @paddle.jit.to_static(full_graph=True)
    def forward(self, x):
        return super().forward(x) + 1


def test_methods_copies_and_collection():
    first, second, x = Derived(), Derived(), data(0)
    for _ in range(4):
        for net in (first, second):
            np.testing.assert_allclose(net(x.numpy()).numpy(), (net.linear(x) + 1).numpy(), rtol=1e-5)
    assert replays(first) == replays(second) == 2
    twin = copy.deepcopy(first)
    twin.linear.bias.set_value(np.full(2, 5, "float32"))
    np.testing.assert_allclose(twin(x).numpy(), first(x).numpy() + 5, rtol=1e-5)
    for net in (first, paddle.jit.to_static(network())):
        np.testing.assert_allclose(pickle.loads(pickle.dumps(net))(x).numpy(), net(x).numpy(), rtol=1e-5)
    gone = weakref.ref(second)
    del second, net
    gc.collect()
    assert gone() is None


def test_switches_and_arguments():
    net = paddle.jit.to_static(network(), input_spec=[InputSpec([None, 4], "float32")])
    with pytest.raises(ValueError, match=r"float32\[6, 5\]"):
        net(data(0, 6, 5))
    paddle.jit.enable_to_static(False)
    try:
        for _ in range(4):
            net(data(0))
    finally:
        paddle.jit.enable_to_static(True)
    assert replays(net) == 0
    net.forward.rollback()
    assert isinstance(net.forward, types.MethodType)
    with pytest.raises(TypeError, match="fullgraph"):
        paddle.jit.to_static(scaled, fullgraph=True)


def test_a_bad_batch_raises_even_if_the_loss_is_not_returned():
    net = network()
    inner = training_step(net, paddle.optimizer.SGD(0.1, parameters=net.parameters()))

    @paddle.jit.to_static
    def step(x, y):
        inner(x, y)

    for number in range(5):
        step(data(number), labels(number))
    before = net[0].weight.numpy()
    with pytest.raises(IndexError, match="77"):
        step(data(0), paddle.to_tensor([0, 1, 2, 77, 1, 0]))
    assert replays(step) > 0
    np.testing.assert_array_equal(net[0].weight.numpy(), before)
