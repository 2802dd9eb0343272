"""Runs a program in every way, and compares."""

import contextlib
import warnings
from unittest import mock

import numpy as np

import sampan as paddle
from sampan._engine.core import dispatch, settings
from sampan.base import core
from sampan.incubate.autograd.primapi import to_prim

NAMES = {"paddle": paddle, "F": paddle.nn.functional}
TOLERANCE = {"float32": 5e-5, "float64": 1e-11}
# The only reasons for which to_static may run a program eagerly.
LIMITS = "changes the history of a tensor from outside|calls nonzero|returns a view of an input or a result, and"
_plans = {"reference": {}, "generated": {}}


@contextlib.contextmanager
def on(kernels):
    with mock.patch.object(settings, "kernels", kernels), mock.patch.object(dispatch, "_plans", _plans[kernels]):
        yield


class Eager:
    static = False

    @staticmethod
    def cond(test, first, second):
        return first() if test else second()

    @staticmethod
    def loop(rounds, step, value):
        done = paddle.zeros([], "int64")
        while done < rounds:
            done, value = done + 1, step(value)
        return value

    @staticmethod
    def gradient(of, by):
        (found,) = paddle.grad(of, by, create_graph=True, allow_unused=True)
        return paddle.zeros_like(by) if found is None else found


class Static:
    static = True
    cond = staticmethod(paddle.static.nn.cond)

    @staticmethod
    def loop(rounds, step, value):
        start = [paddle.zeros([], "int64"), value]
        return paddle.static.nn.while_loop(lambda done, _: done < rounds, lambda done, v: [done + 1, step(v)], start)[1]

    @staticmethod
    def gradient(of, by):
        to_prim(paddle.static.default_main_program().blocks)
        (found,) = paddle.static.gradients(of, by)
        return paddle.zeros_like(by) if found is None else found


def finished(program, results, x, y, mode):
    return [*results, y, *([mode.gradient(results[0].sin(), x)] if program.differentiated else [])]


def call(program, function, inputs, seed=0):
    x, w, y = (paddle.to_tensor(array, stop_gradient=name == "y") for name, array in inputs.items())
    paddle.seed(seed)
    return [tensor.numpy() for tensor in finished(program, function(x, w, y), x, y, Eager)]


def run_static(program, function, inputs, prim):
    """The results of the parallel schedule, and with prim off those of the sequential one too."""
    main = paddle.static.Program()
    paddle.enable_static()
    core._set_prim_all_enabled(prim)
    try:
        with paddle.static.program_guard(main, paddle.static.Program()):
            x, w, y = (
                paddle.static.data(
                    name, [-1, shape[1]] if program.unknown_batch and name != "w" else shape, program.dtype
                )
                for name, shape in program.shapes.items()
            )
            x.stop_gradient = w.stop_gradient = False
            fetches = finished(program, function(x, w, y, Static), x, y, Static)
        to_prim(main.blocks)
    finally:
        core._set_prim_all_enabled(False)
        paddle.disable_static()
    in_order = paddle.static.BuildStrategy()
    in_order.sequential_run = True
    for runnable in [main] if prim else [main, paddle.static.CompiledProgram(main, in_order)]:
        paddle.seed(0)
        yield paddle.static.Executor().run(runnable, inputs, fetches)


def distances(results, expected):
    assert [(a.shape, a.dtype) for a in results] == [(b.shape, b.dtype) for b in expected]
    return np.array([np.abs(a - b).max() / max(np.abs(b).max(), 1) for a, b in zip(results, expected)])


def sensitivity(program, function, inputs, expected):
    """How far the reference's own results move when its inputs move by a few units of rounding."""
    rng, unit = np.random.default_rng(0), 8 * np.finfo(program.dtype).eps
    moved = []
    for _ in range(24):
        shaken = {name: (a * (1 + unit * rng.uniform(-1, 1, a.shape))).astype(a.dtype) for name, a in inputs.items()}
        with on("reference"):
            moved.append(distances(call(program, function, shaken), expected))
    return np.max(moved, axis=0)


def check(program):
    """Raises if two ways differ. Returns whether the tolerance had to be widened, for a program that sits on a tie."""
    inputs, function = program.inputs(), program.function(NAMES)

    def eager(x, w, y):
        results = function(x, w, y, Eager)
        return results if program.differentiated else [result.detach() for result in results]

    with on("reference"):
        expected = call(program, eager, inputs)
    with on("generated"), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", f"to_static: .* ({LIMITS})")
        ways = {"eager kernels": call(program, eager, inputs)}
        compiled = paddle.jit.to_static(eager)
        for _ in range(2):  # it records on other values and draws, so that none can be built in unnoticed
            call(program, compiled, {name: array * array.dtype.type(0.99) for name, array in inputs.items()}, seed=1)
        ways |= {f"to_static, call {number}": call(program, compiled, inputs) for number in (3, 4)}
        ways["static"], sequential = run_static(program, function, inputs, prim=False)
        (ways["static with prim"],) = run_static(program, function, inputs, prim=True)

    assert [a.tobytes() for a in sequential] == [a.tobytes() for a in ways["static"]], "the schedules differ in bits"
    allowed, widened = TOLERANCE[program.dtype], False
    for way, results in ways.items():
        apart = distances(results, expected)
        if not (widened or (apart <= allowed).all()):
            allowed, widened = allowed + 2 * sensitivity(program, eager, inputs, expected), True
        assert (apart <= allowed).all(), f"{way} is {apart} from the reference"
    return widened
