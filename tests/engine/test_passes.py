"""Whole graphs: what the passes make of them, and that no schedule changes a bit."""

import functools

import numpy as np
import pytest

from ops.harness import assert_close, laid_out, running
from sampan._engine import ops
from sampan._engine.backends import planner
from sampan._engine.backends.cpu import assemble, lower
from sampan._engine.backends.runner import Runner
from sampan._engine.compiler import memory, passes, rewriting
from sampan._engine.core import dtypes, graph, settings
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops import arithmetic, basic, convolution, reductions, shapes
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.ops.transcendental import exp, tanh
from sampan._engine.runtime import jit, scheduler, stretch


def typed(*sizes):
    return tuple(TensorType(size, dtypes.float32).dense() for size in sizes)


def prepared(function, types, writes=()):
    return passes.prepare(graph.trace(function, types, writes), lower.has_lowering, False, whole=True)[0]


def op_names(function, *sizes):
    return [node.op.name for node in prepared(function, typed(*sizes)).nodes if node.op is not ops.constant]


def steps_of(function, *sizes, writes=()):
    return lower.lower(prepared(function, typed(*sizes), writes), typed(*sizes))[0]


def kernel_names(function, *sizes, writes=()):
    return [step.kernel.name for step in steps_of(function, *sizes, writes=writes)]


def schedule_of(function, *sizes, writes=(), sequential=False):
    steps = steps_of(function, *sizes, writes=writes)
    temporaries = {buffer for step in steps for buffer in step.writes if not buffer.is_argument}
    return memory.schedule(steps, temporaries, sequential)


def run(function, arrays, writes=(), sequential=False):
    """The inputs that were written, then the results."""
    tensors = list(map(from_array, arrays))
    body = graph.trace(function, [tensor._type for tensor in tensors], writes)
    results = Runner(body, "test", sequential=sequential)(tensors)
    return [tensor._data for tensor in (*[tensors[position] for position in writes], *results)]


def number(x, value):
    return basic.scalar_like(x, value=value)


def cast(x, *through):
    return functools.reduce(lambda x, dtype: ops.cast(x, dtype=dtype), through, x)


def reshape(x, *shape):
    return ops.reshape(x, shape=shape)


# Each function of a [4, 6] matrix, with the ops that should be left of it.
SIMPLIFIED = {
    "dead code": (lambda x: (exp(x), tanh(x))[1], ["tanh"]),
    "repeats": (lambda x: exp(x) + exp(x), ["exp", "add"]),
    "constants": (lambda x: x * (exp(number(x, 2)) + 1), ["multiply"]),
    "ones": (lambda x: shapes.full_like(x, value=1) * exp(x * 1) / 1, ["exp"]),
    "zeros that change nothing": (lambda x: exp(x - 0.0) + -0.0, ["exp"]),
    "a zero that changes the sign": (lambda x: 1 / (x + 0.0), ["add", "divide"]),
    "a zero that keeps NaN": (lambda x: x * 0, ["multiply"]),
    "a difference that keeps NaN": (lambda x: x - x, ["subtract"]),
    "negations": (lambda x: exp(arithmetic.negative(-x)), ["exp"]),
    "transposes": (lambda x: swapped(exp(swapped(swapped(swapped(exp(x)))))), ["exp", "exp"]),
    "reshapes": (lambda x: exp(reshape(reshape(reshape(x, 24), 2, 12), 4, 6)), ["exp"]),
    "unit axes": (lambda x: exp(reductions.drop_axes(reshape(x, 4, 1, 6), (1,))), ["exp"]),
    "a reversal": (lambda x: exp(ops.subscript(x, index=((None, None, -1),))), ["subscript", "exp"]),
    "an exact cast": (lambda x: exp(cast(x, dtypes.float64, dtypes.float32)), ["exp"]),
    "a cast that rounds": (lambda x: cast(x, dtypes.float16, dtypes.float32), ["cast", "cast"]),
    "expansions": (lambda x: x + exp(ops.expand(reductions.reduce_max(x, axes=(0,)), shape=(4, 6))),
                   ["reduce_max", "exp", "add"]),
    "an outer product": (lambda x: matmul(reshape(x, 24, 1), reshape(x, 1, 24), None),
                         ["reshape", "reshape", "multiply", "add"]),
}  # fmt: skip


@pytest.mark.parametrize("name", SIMPLIFIED)
def test_simplifications_are_exact(name):
    function, left = SIMPLIFIED[name]
    assert op_names(function, (4, 6)) == left
    x = np.resize(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1 / 3, -2.5], np.float32), (4, 6))
    with running("reference"):
        (expected,) = run(function, [x])
    with running("generated"):
        (result,) = run(function, [x])
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    assert (np.signbit(result) == np.signbit(expected))[expected == 0].all()


def test_a_bias_joins_a_product_that_has_no_other_user():
    sizes = (8, 5), (5, 6), (6,)
    assert op_names(lambda x, w, b: b + matmul(x, w, None), *sizes) == ["matmul"]
    assert op_names(lambda x, w, b: [(y := matmul(x, w, None)) + b, y], *sizes) == ["matmul", "add"]


def test_folded_constants_compile_nothing_new():
    with running("generated"):
        counts = []
        for value in (2.0, 3.0, 0.25):
            (y,) = run(lambda x, value=value: x * (number(x, value) * 2 + 1), [np.ones(40, np.float32)])
            assert (y == value * 2 + 1).all()
            counts.append(len(jit._addresses))
    assert len(set(counts)) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: tanh(reshape(exp(x), 48, 16)) * 2,
        lambda x, y: reshape(exp(x) + 1, 48, 16) * reshape(y, 48, 16),
        lambda x, y: swapped(exp(x)) * reshape(y, 32, 24),
        lambda x, y: reduce_sum(reshape(x * y, 24, 4, 8), axes=(2,)),
        lambda x, y: x - ops.expand(reductions.reduce_max(x * y, axes=(1,)), shape=(24, 32)),
        lambda x, y: exp(reductions.sum_(x * y, axes=(1,), keepdim=False)),
    ],
)
def test_a_view_does_not_end_a_kernel(function):
    assert kernel_names(function, (24, 32), (24, 32)) == ["fused"]


def test_products_take_epilogues():
    def layer(x, w, b, skip):
        return tanh(matmul(x, w, None) + b) + skip

    def convolved(x, w):
        attrs = {"strides": (1, 1), "pads": ((0, 0), (0, 0)), "dilations": (1, 1), "groups": 1}
        return tanh(convolution.conv(x, w, None, **attrs))

    assert kernel_names(layer, (200, 64), (64, 64), (64,), (200, 64)) == ["block_by_block"]
    assert kernel_names(convolved, (2, 8, 9, 9), (16, 8, 1, 1))[-1] == "block_by_block"


@pytest.mark.parametrize(("rows", "columns"), [(2048, 2), (1, 700), (700, 1), (301, 1100), (1000, 130)])
@pytest.mark.parametrize("bias", [False, True])
def test_epilogues_cover_every_block(rows, columns, bias):
    def function(x, w, other):
        return tanh(matmul(x, w, None)) * other

    rng = np.random.default_rng(0)
    depth = 70 if columns > 2 else 7  # long sums into so few columns are not taken in blocks
    sizes = (rows, depth), (depth, columns), (columns,) if bias else (rows, columns)
    arrays = [laid_out(rng.uniform(-1, 1, size).astype(np.float32), "end") for size in sizes]
    assert kernel_names(function, *sizes)[-1] == "block_by_block"
    with running("generated", threads=1, guard="end"):
        (alone,) = run(function, arrays)
    with running("generated", threads=3):
        assert run(function, arrays)[0].tobytes() == alone.tobytes()
    np.testing.assert_allclose(alone, np.tanh(arrays[0].astype(float) @ arrays[1]) * arrays[2], atol=1e-5)


def test_an_epilogue_keeps_denormals_and_makes_its_checks():
    x = np.ones((64, 64), np.float32)
    with running("generated"):
        assert run(lambda x: matmul(x, x, None) * 1e-41, [x])[0].all()
        with pytest.raises(planner.CheckFailed):
            run(lambda x: arithmetic.remainder(x, matmul(x, x, None) - 64), [x.astype(np.int32)])


def descend(x, labels, *weights):
    """Forward through some layers, a check, and backward with an update of each weight."""
    activations = [x]
    for weight in weights:
        activations.append(tanh(matmul(activations[-1], weight, None)))
    ids = cast(labels, dtypes.int64)
    dy = activations.pop() * cast(basic.in_range(ids, number(ids, 10), call="test", what="label"), dtypes.float32)
    gradients = []
    for weight in reversed(weights):
        dy, gradient = matmul(dy, swapped(weight), None), matmul(swapped(activations.pop()), dy, None)
        gradients.insert(0, gradient)
    return [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients)]


def test_weights_are_updated_in_place_as_their_gradients_come():
    sizes, writes = [(6, 512), (6, 1), *[(512, 512)] * 8], range(2, 10)
    steps = steps_of(descend, *sizes, writes=writes)
    assert [step.kernel.name for step in steps if any(b.is_argument for b in step.writes)] == ["block_by_block"] * 8
    assert schedule_of(descend, *sizes, writes=writes).size < 3 * 512 * 512 * 4


@pytest.mark.parametrize("sequential", [False, True])
def test_a_failed_check_updates_no_weight(sequential):
    def function(ids, table, *weights):
        updated = [weight + 1 for weight in weights]  # before the checks, in program order
        return *updated, *[ops.take_rows(table * scale, ids) for scale in range(2, 14)]

    weights = [np.zeros(30_000, np.float32) for _ in range(4)]
    arrays = [np.array([1, 4]), np.ones((4, 3), np.float32), *weights]
    with running("generated", threads=3):
        with pytest.raises(planner.CheckFailed):
            run(function, arrays, range(2, 6), sequential)
        assert not np.any(weights)
        assert np.all(run(function, [np.array([1, 3]), *arrays[1:]], range(2, 6), sequential)[:4])


def chain(x, w, depth):
    for _ in range(depth):
        x = tanh(matmul(x, w, None))
    return x


def branches(x, w, count=8, depth=12):
    return [chain(x * (branch + 2), w, depth) for branch in range(count)]


def longest_path(after):
    lengths = []
    for earlier in after:
        lengths.append(1 + max([lengths[step] for step in earlier], default=0))
    return max(lengths)


def test_reusing_memory_leaves_branches_independent():
    sizes = (24, 64), (64, 64)
    assert longest_path(schedule_of(branches, *sizes).after) == 13
    after = schedule_of(branches, *sizes, sequential=True).after
    assert longest_path(after) == len(after)


def test_scratch_memory_does_not_grow_with_the_graph():
    for rows, most in ((24, 5), (4096, 2)):
        size = schedule_of(functools.partial(chain, depth=100), (rows, 64), (64, 64)).size
        assert size < (most + 0.5) * rows * 64 * 4
    assert schedule_of(functools.partial(branches, count=300, depth=3), (24, 64), (64, 64)).size < 400 * 24 * 64 * 4


@pytest.mark.parametrize(
    ("function", "sequential", "shared"),
    [(branches, False, True), (branches, True, False), (functools.partial(chain, depth=96), False, False)],
)
def test_only_a_wide_graph_of_lone_tasks_is_shared(function, sequential, shared, monkeypatch):
    seen, bind = [], stretch.bind
    monkeypatch.setattr(stretch, "bind", lambda launches, **how: seen.append(how["wide"]) or bind(launches, **how))
    with running("generated", threads=2):
        run(function, [np.ones((24, 64), np.float32), np.ones((64, 64), np.float32)], sequential=sequential)
    assert seen == [shared]


def random_step(seed):
    """A program on square matrices that rewrites two of them."""

    def program(*inputs):
        rng, values, side = np.random.default_rng(seed), list(inputs), inputs[0].shape[0]
        choices = [
            lambda a, b: a + b,
            lambda a, b: a * 1 - arithmetic.negative(-b) * 0.5,
            lambda a, b: tanh(a) * b,
            lambda a, b: tanh(matmul(a, b, None) / side),
            lambda a, b: (matmul(swapped(a), b, None) + reductions.mean(b, axes=(0,), keepdim=False)) / side,
            lambda a, b: swapped(a),
            lambda a, b: swapped(tanh(a)) + b,
            lambda a, b: shapes.reshape_like(reshape(a * 0.5, -1) - reshape(tanh(b), -1), a),
            lambda a, b: shapes.reshape_like(reshape(a + reductions.mean(b, axes=(0,), keepdim=True), 2, -1) * 0.5, a),
            lambda a, b: shapes.expand_like(reductions.mean(a, axes=(1,), keepdim=True), b),
            lambda a, b: a - reductions.reduce_max(b, axes=(1,)),
            lambda a, b: reshape(tanh(reduce_sum(reshape(a, -1, 2), axes=(0,))) + reshape(b, -1, 2), side, -1),
            lambda a, b: swapped(a + basic.cast_like(basic.positions(a, axis=1, dtype=dtypes.int32), a) / side) - b,
            lambda a, b: ops.subscript(a, index=((None, None, -1),)),
            lambda a, b: shapes.full_like(a, value=0.5) * b,
        ]  # fmt: skip
        for _ in range(24):
            a, b = (values[-1 - min(rng.geometric(0.2) - 1, len(values) - 1)] for _ in range(2))
            values.append(choices[rng.integers(len(choices))](a, b))
        return [
            values[-1],
            values[rng.integers(len(values))],
            values[-2],
            values[-3],
            values[rng.integers(len(values))],
        ]

    return program


@pytest.mark.parametrize("seed", range(24))
def test_random_steps_give_the_same_bits_on_every_schedule(seed, monkeypatch):
    def outcome(sequential=False):
        rng, side = np.random.default_rng(seed), [6, 34, 200][seed % 3]
        layouts = rng.choice(["end", "start", "rotated"], 3)
        arrays = [laid_out(rng.uniform(-1, 1, (side, side)), layout) for layout in layouts]
        return run(random_step(seed), arrays, (0, 1), sequential)

    monkeypatch.setattr(assemble, "_is_wide", lambda *_: True)
    monkeypatch.setattr(memory, "_RESTING", seed % 4)
    with running("reference"):
        expected = outcome()
    with running("generated", threads=1, guard="end"):
        alone = outcome()
    assert_close(alone, expected)
    with running("generated", threads=3):
        for sequential in (True, False):
            assert [x.tobytes() for x in outcome(sequential)] == [x.tobytes() for x in alone]


@pytest.mark.parametrize("count", [1, 1100])
def test_more_steps_than_one_native_call_takes(count):
    depth = scheduler.MAX_STEPS // count + 2
    w = np.roll(np.eye(8), 1, axis=1)

    def function(x, w):
        ends = [functools.reduce(lambda y, _: matmul(y, w, None), range(depth), x + at) for at in range(count)]
        return functools.reduce(ops.add, ends)

    x = np.arange(16.0).reshape(2, 8)
    with running("generated", threads=2):
        assert (run(function, [x, w])[0] == np.roll(x, depth, axis=1) * count + sum(range(count))).all()


def test_the_graph_is_printed_after_each_pass(monkeypatch, capsys):
    monkeypatch.setattr(settings, "dump", "graphs")
    prepared(lambda x: reductions.mean(x * 1, axes=(0,), keepdim=True), typed((4, 6)))
    dumps = dict(text.split("\n", 1) for text in capsys.readouterr().err.split("# ")[1:])
    assert list(dumps) == ["as traced", "after decompose", "after widen", "after simplify", "after own_outputs"]
    assert "mean(" in dumps["as traced"]
    assert "multiply(" in dumps["after decompose"]
    assert "multiply(" not in dumps["after simplify"]


def test_the_check_finds_a_broken_pass():
    good = graph.trace(exp, typed((4, 6)))
    stranger = graph.Node(exp, [graph.Value(good.inputs[0].type)])
    mistyped = graph.Node(exp, [graph.Node(exp, good.inputs, (), [TensorType((6,), dtypes.float32)]).output], (),
                          [good.outputs[0].type])  # fmt: skip
    for node, complaint in ((stranger, "not defined"), (mistyped, "wrong types")):
        with pytest.raises(AssertionError, match=complaint):
            rewriting.check(graph.Graph(good.inputs, node.outputs), good)
    assert passes.CHECK
