"""Python state that a compiled function reads: a change is noticed, and what it does not read is left alone."""

import argparse
import array
import collections
import contextvars
import copy
import dataclasses
import functools
import logging
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import sampan as paddle
from jit.agreement import agree, data, labels, network, replays, training_step
from sampan import nn


def module(source, name="made", **names):
    made = types.ModuleType(name)
    vars(made).update(names)
    exec(compile(source, "made.py", "exec"), vars(made))
    return made


@dataclasses.dataclass
class Config:
    k: float = 1.0


class AttributeDict(dict):
    __getattr__ = dict.__getitem__

    def values(self):
        return list(super().values())


def read_and_change(holder, read, change):
    return lambda x: x * read(holder), lambda: change(holder)


def attribute(holder, read=lambda holder: holder.k):
    return read_and_change(holder, read, lambda holder: setattr(holder, "k", 3.0))


def item(holder, key="k"):
    return read_and_change(holder, lambda holder: holder[key], lambda holder: holder.__setitem__(key, 3.0))


def hidden_builtin(_):
    made = module("def f(x): return abs(x)")
    return made.f, lambda: setattr(made, "abs", paddle.tanh)


def same_code_in_two_modules(_):
    a, b = (module("def f(x): return x * k", k=2.0) for _ in range(2))
    return lambda x: a.f(x) + b.f(x), lambda: setattr(b, "k", 3.0)


def local_import(patch):
    patch.setitem(sys.modules, "settings_of_a_test", settings := module("k = 1.0"))

    def function(x):
        from settings_of_a_test import k

        return x * k

    return function, lambda: setattr(settings, "k", 3.0)


def later_override(_):
    base = type("Base", (), {"k": 1.0})
    return read_and_change(type("Derived", (base,), {})(), lambda it: it.k, lambda it: setattr(type(it), "k", 3.0))


def through(wrap, use=lambda wrapped: wrapped()):
    config = Config()
    wrapped = wrap(lambda *_: config.k)
    return lambda x: x * use(wrapped), lambda: setattr(config, "k", 3.0)


def wraps_a_library_function(_):
    @functools.wraps(paddle.tanh)
    def function(x, k=1.0):
        return x * k

    return function, lambda: setattr(function, "__defaults__", (3.0,))


def new_code(_):
    made = module("def f(x): return x + 1\ndef g(x): return x - 1")
    return made.f, lambda: setattr(made.f, "__code__", made.g.__code__)


def environment(patch):
    patch.setenv("SAMPAN_TEST_K", "1")
    return lambda x: x * float(os.getenv("SAMPAN_TEST_K")), lambda: patch.setenv("SAMPAN_TEST_K", "3")


def patched_library(patch):
    patch.setattr(nn.functional, "relu", paddle.sin)
    return lambda x: nn.functional.relu(x), lambda: patch.setattr(nn.functional, "relu", paddle.tanh)


def thread_local(_):
    (local := threading.local()).k = 1.0
    return attribute(local)


def weakly_held(_):
    reference = weakref.ref(config := Config())
    return lambda x: x * reference().k, lambda: setattr(config, "k", 3.0)


def numpy_view(_):
    view = (base := np.ones(8, "float32"))[::2]
    return lambda x: x * paddle.to_tensor(view), lambda: base.fill(3)


def logging_level(_):
    (logger := logging.Logger("test")).setLevel(logging.INFO)
    return read_and_change(logger, lambda it: it.getEffectiveLevel(), lambda it: it.setLevel(logging.DEBUG))


def inner_generator(_):
    table = {"a": Config(), "b": Config()}
    return lambda x: sum((lambda: x * each.k)() for each in table.values()), lambda: setattr(table["b"], "k", 3.0)


def with_default(holder):
    return attribute(holder, lambda it: getattr(it, "k", 1.0))


STATE = {
    "hidden builtin": hidden_builtin,
    "same code in two modules": same_code_in_two_modules,
    "local import": local_import,
    "later override": later_override,
    "wraps": wraps_a_library_function,
    "new code": new_code,
    "environment": environment,
    "patched library": patched_library,
    "thread-local": thread_local,
    "weak reference": weakly_held,
    "weak proxy": lambda _: (lambda it: (attribute(weakref.proxy(it))[0], attribute(it)[1]))(Config()),
    "NumPy view": numpy_view,
    "logging level": logging_level,
    "generator and lambda": inner_generator,
    "later module attribute": lambda _: with_default(module("")),
    "later slot": lambda _: with_default(type("Slotted", (), {"__slots__": ("k",)})()),
    "later tensor attribute": lambda _: with_default(paddle.ones([1])),
    "computed module attribute": lambda _: attribute(module("k = 1.0"), lambda it: getattr(it, "K".lower())),
    "namespace": lambda _: attribute(argparse.Namespace(k=1.0)),
    "astuple": lambda _: attribute(Config(), lambda it: dataclasses.astuple(it)[0]),
    "UserDict": lambda _: item(collections.UserDict(k=1.0)),
    "ChainMap": lambda _: item(collections.ChainMap({"k": 1.0})),
    "array": lambda _: item(array.array("d", [1.0]), 0),
    "dict subclass": lambda _: read_and_change(AttributeDict(k=1.0), lambda it: it.k, lambda it: it.update(k=3.0)),
    "dict view": lambda _: (lambda table: read_and_change(table.values(), sum, lambda _: table.update(k=3)))({"k": 1}),
    "context variable": lambda _: read_and_change(contextvars.ContextVar("k"), lambda v: v.get(1), lambda v: v.set(3)),
    "property": lambda _: through(lambda get: type("A", (), {"p": property(get)})(), lambda it: it.p),
    "operator": lambda _: through(lambda get: type("A", (), {"__neg__": get})(), lambda it: -it),
    "partial": lambda _: through(functools.partial),
    "no_grad decorator": lambda _: through(paddle.no_grad()),
    "nested compiled function": lambda _: through(paddle.jit.to_static),
}


@pytest.mark.parametrize("name", STATE)
def test_a_change_is_noticed(name, monkeypatch):
    def scenario(compile_):
        function, change = STATE[name](monkeypatch)
        function = compile_(function)
        before = [function(data(0)) for _ in range(5)]
        change()
        after = [function(data(0)) for _ in range(5)]
        assert not np.allclose(before[0].numpy(), after[0].numpy())
        return before + after

    agree(scenario, at_least=4)


def test_state_that_only_a_later_branch_reads():
    def scenario(compile_):
        config = Config()
        scaled = lambda x: x * config.k  # noqa: E731
        function = compile_(lambda x: scaled(x) if x.sum() > 0 else -x)
        for number in range(16):
            config.k = 1.0 + number // 12
            yield function(data(0).abs() * (1 if number > 5 else -1))

    agree(scenario, at_least=6)


def test_loop_variables_that_share_a_name_with_an_attribute_cost_nothing():
    def scenario(compile_):
        net, trainer = network(), types.SimpleNamespace(step_count=0, weight=0, k=2.0)
        source = "def f(x):\n net(x).mean().backward(); optimizer.step(); return x * getattr(trainer, 'k', 1)"
        made = module(source, net=net, trainer=trainer, optimizer=paddle.optimizer.SGD(0.1, net.parameters()))
        function = compile_(made.f)
        for made.step in range(14):
            trainer.step_count = trainer.weight = made.step
            setattr(trainer, f"note_{made.step}", 0)
            yield function(data(0)), net.parameters()

    agree(scenario, at_least=9)


def test_a_cached_mask():
    def scenario(compile_):
        mask = functools.lru_cache(lambda count: paddle.ones([count]).cumsum(0))
        function = compile_(lambda x: x * mask(x.shape[1]))
        return [function(data(number)) for number in range(6)]

    agree(scenario, at_least=3)


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.state = nn.Linear(4, 4), None

    def forward(self, x):
        y = self.linear(x if self.state is None else x + self.state).tanh()
        self.state, self.last = y.detach(), y
        return y.square().mean()


@pytest.mark.parametrize("whole", [False, True])
def test_tensors_kept_in_attributes(whole):
    def scenario(compile_):
        net = Recurrent() if whole else compile_(Recurrent())
        step = (compile_ if whole else lambda function: function)(lambda x: net(x).backward())
        for number in range(30):
            step(data(number))
            yield net.state, net.last, net.linear.weight.grad
            if number == 14:
                net.state = None

    agree(scenario, at_least=15)


def test_tensors_kept_in_cells_globals_and_containers():
    def scenario(compile_):
        total, shadow, pair = paddle.zeros([4]), {"w": paddle.ones([4]), "decay": 0.9}, [paddle.ones([4]), 2]
        made = module("def f(): return batch.mean(0)")

        @compile_
        def function():
            nonlocal total
            total = total + made.f()
            shadow["w"] = shadow["w"] * shadow["decay"] + pair[0]
            pair[0] = total * pair[1]
            return shadow

        for number in range(16):
            made.batch = data(number)
            yield function() is shadow, total, shadow["w"], pair[0]

    agree(scenario, at_least=9)


@dataclasses.dataclass(frozen=True)
class Batch:
    x: paddle.Tensor
    k: float = 2.0


class Output(collections.OrderedDict):
    def __setattr__(self, name, value):
        self[name] = value
        super().__setattr__(name, value)


def test_records_as_arguments_and_results():
    def scenario(compile_):
        @compile_
        def function(batch, extra):
            output = Output()
            output.y = batch.x * batch.k
            output.inner = Batch(output.y + 1, 5.0)
            return output, extra

        for number in range(12):
            output, extra = function(Batch(data(number), 2.0 + number // 6), given := [1.0, float("nan")])
            yield type(output) is Output, output["y"] is output.y, output.y, output.inner.x, output.inner.k
            yield extra is given

    agree(scenario, at_least=6)


def test_attributes_of_an_argument():
    def scenario(compile_):
        function = compile_(lambda x: x * getattr(x, "k", 1.0))
        for number in range(12):
            x = data(number)
            if number >= 4:
                x.k = number // 4 + 1
            yield function(x)

    agree(scenario, at_least=6)


def test_a_shallow_copy_has_its_own_compiled_methods():
    class Scaler:
        k = 1.0

        @paddle.jit.to_static
        def scale(self, x):
            return x * self.k

    first = Scaler()
    first.scale(data(0))
    second = copy.copy(first)
    second.k = 3.0
    np.testing.assert_allclose(second.scale(data(0)).numpy(), first.scale(data(0)).numpy() * 3)


def scheduled(body):
    def scenario(compile_):
        net, scheduler = network(), paddle.optimizer.lr.StepDecay(0.3, 4, 0.5)
        warmed = paddle.optimizer.lr.LinearWarmup(scheduler, 3, 0.0, 0.3)
        step = training_step(net, paddle.optimizer.SGD(warmed, net.parameters()))
        function = compile_(lambda x, y: body(lambda: step(x, y), warmed))
        for number in range(14):
            yield function(data(number), labels(number)), net.parameters(), warmed.last_epoch

    return scenario


def test_a_scheduler_that_steps_inside():
    agree(scheduled(lambda step, scheduler: (step(), scheduler.step())), at_least=9)
    agree(scheduled(lambda step, scheduler: (scheduler.step(), step())), warning="scheduler before")
    agree(scheduled(lambda step, scheduler: (step(), scheduler.step(), scheduler())), warning="also makes or reads")


def test_two_rates_in_one_step():
    def scenario(compile_):
        net = network()
        step = training_step(net, optimizer := paddle.optimizer.SGD(0.1, net.parameters()))
        function = compile_(lambda x, y: [(optimizer.set_lr(rate), step(x, y)) for rate in (0.5, 0.01)])
        return [function(data(number), labels(number)) for number in range(7)]

    agree(scenario, warning="learning rate")


def test_a_mode_that_is_left_changed():
    def scenario(compile_):
        function = compile_(lambda x: (paddle.set_grad_enabled(False), x + 1)[1])
        for _ in range(5):
            with paddle.enable_grad():
                yield function(data(0)), paddle.is_grad_enabled()

    agree(scenario, warning="gradient mode")


def test_what_one_mode_cannot_compile_does_not_slow_another():
    net = network()
    function = paddle.jit.to_static(lambda x: net(x) if net.training else float(net(x).sum()))
    net.eval()
    with pytest.warns(UserWarning, match="reads the values"):
        assert len({function(data(0)) for _ in range(4)}) == 1
    net.train()
    for _ in range(5):
        function(data(0))
    assert replays(function) == 3


def test_recursion():
    def scenario(compile_):
        power = compile_(lambda x, count: x * power(x, count - 1) if count else x)
        return [power(data(number), 3) for number in range(5)]

    agree(scenario, at_least=3)


def test_threads():
    net, wrong = network(), []
    compiled = paddle.jit.to_static(lambda x: net(x))

    def work(seed):
        x = data(seed, 5 + seed % 2, 4)
        x.stop_gradient = False
        expected = paddle.grad(net(x).square(), x)[0].numpy()
        slopes = [paddle.grad(compiled(x).square(), x)[0].numpy() for _ in range(60)]
        wrong.extend([not np.allclose(slope, expected, atol=1e-5) for slope in slopes])

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 240
    assert replays(compiled) > 0
