"""Code that only happens to run while a function is recorded: signal handlers and the garbage collector."""

import functools
import gc
import signal
import sys

import pytest

import sampan as paddle
from engine.test_runtime import handling_ctrl_c
from jit.agreement import data, replays
from sampan._engine.core.random import Generator

pytestmark = pytest.mark.filterwarnings("error:to_static")


class Callable:
    def __init__(self, action):
        self.action = action

    def __call__(self, number, frame):
        self.action()


HANDLERS = {
    "function": lambda action: lambda *_: action(),
    "method": lambda action: Callable(action).__call__,
    "object": Callable,
    "partial": lambda action: functools.partial(lambda act, number, frame: act(), action),
}


def interrupted(x):
    y = x + 1
    signal.raise_signal(signal.SIGINT)
    return y * 2


@pytest.mark.parametrize("handler", HANDLERS.values(), ids=HANDLERS)
def test_what_a_handler_does_is_not_the_functions(handler, capsys):
    function, x, seen = paddle.jit.to_static(interrupted), data(0), []
    with handling_ctrl_c(handler(lambda: print(seen.append(1)))):
        for _ in range(5):
            assert paddle.allclose(function(x), (x + 1) * 2)
    assert (replays(function), len(seen), capsys.readouterr().out) == (3, 2, "None\n" * 2)


@pytest.mark.parametrize("use", [lambda x: x.add_(x), lambda x: x.numpy(), lambda x: paddle.rand([1])])
def test_a_run_in_which_a_handler_used_tensors_is_recorded_again(use):
    function, x = paddle.jit.to_static(interrupted), paddle.ones([2])
    with handling_ctrl_c(lambda *_: use(x)):
        for _ in range(3):
            function(x)
    assert replays(function) == 0
    before = x.tolist()
    with handling_ctrl_c(lambda *_: None):
        for _ in range(3):
            assert function(x).tolist() == [(value + 1) * 2 for value in before]
    assert (replays(function), x.tolist()) == (2, before)


def test_a_function_may_share_a_decorator_with_a_handler():
    def decorated(function):
        return lambda *arguments: function(*arguments)

    factors = [2]
    function, x = paddle.jit.to_static(decorated(lambda x: x * factors[0])), paddle.ones([1])
    with handling_ctrl_c(decorated(lambda *_: None)):
        for factors[0] in (2, 2, 2, 3, 3, 3):
            assert function(x).item() == factors[0]
    assert replays(function) == 2


def test_the_collector_runs_during_a_recording_but_is_not_recorded():
    def littering(x):
        for _ in range(3):
            litter = [[] for _ in range(3 * gc.get_threshold()[0])]
            x = x + len(litter)
        return x

    def callback(phase, _):
        frame = sys._getframe()
        while frame and frame.f_code is not littering.__code__:
            frame = frame.f_back
        inside.append(frame is not None)
        ticks.add_(one)

    function, inside, ticks, one = paddle.jit.to_static(littering), [], paddle.zeros([1]), paddle.ones([1])
    ticks.add_(one).zero_()
    gc.callbacks.append(callback)
    try:
        for _ in range(5):
            function(one)
    finally:
        gc.callbacks.remove(callback)
    assert (replays(function), ticks.item(), any(inside), gc.isenabled()) == (3, len(inside), True, True)


def test_a_handler_may_draw_while_its_thread_is_drawing():
    generator = Generator(0)
    with handling_ctrl_c(lambda *_: generator.next_key()), generator._lock:
        assert generator._lock.acquire(timeout=5)  # else the handler would wait for ever
        generator._lock.release()
        signal.raise_signal(signal.SIGINT)
    assert generator.state == (0, 1)
