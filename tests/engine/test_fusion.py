"""The compiler on whole graphs: what it fuses, and that fusing changes nothing."""

import numpy as np
import pytest

from ops.harness import assert_close, laid_out, running
from sampan._engine import ops
from sampan._engine.backends import planner
from sampan._engine.backends.cpu import lower, tile
from sampan._engine.compiler import passes
from sampan._engine.core import graph
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops import arithmetic, basic, products, reductions, shapes, transcendental
from sampan._engine.runtime import isa, jit


def execute(function, arrays, writes=()):
    types = tuple(map(TensorType.of, arrays))
    plan = planner.plan_graph(graph.trace(function, types, writes), types, "test", single=False, lends=False)
    results = plan.run(*arrays)
    return arrays if writes else results


def kernel_count(function, *sizes, writes=()):
    types = tuple(TensorType.of(np.empty(size, np.float32)) for size in sizes)
    prepared, _ = passes.prepare(graph.trace(function, types, writes), lower.has_lowering, False)
    return len(lower.lower(prepared, types)[0])


def softmax(x):
    e = transcendental.exp(x - reductions.reduce_max(x, axes=(1,)))
    return e / reductions.reduce_sum(e, axes=(1,))


def momentum(weight, velocity, gradient, rate):
    velocity = 0.9 * velocity + gradient
    return weight - rate * velocity, velocity


def test_a_row_normalisation_is_one_kernel():
    assert kernel_count(softmax, (64, 100)) == 1


def test_an_update_is_one_kernel_that_writes_in_place():
    assert kernel_count(momentum, (64, 100), (64, 100), (64, 100), (), writes=(0, 1)) == 1


def test_new_extents_and_numbers_compile_next_to_nothing():
    with running("generated"):

        def step(length):
            x = from_array(np.ones((length, length + 3), np.float32))
            products.matmul(softmax(x * float(length)), products.swapped(x), None)
            reductions.mean(x, axes=(0,), keepdim=False)

        for length in range(1, 140):
            step(length)
        loaded = len(jit._addresses)
        for length in range(140, 400, 3):
            step(length)
        most = 6 if tile.vectors(isa.current()) > 2 else 2  # for 87 shapes: a wider tile has more kinds of edge
        assert len(jit._addresses) - loaded <= most


def random_program(seed, rank):
    def program(*inputs):
        rng, values = np.random.default_rng(seed), list(inputs)
        for _ in range(14):
            a, b = (values[-1 - min(rng.geometric(0.35) - 1, len(values) - 1)] for _ in range(2))
            axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(rank) < 0.45))
            axis = int(rng.integers(rank))
            choices = [
                lambda a=a, b=b: a + b,
                lambda a=a, b=b: a * transcendental.tanh(b),
                lambda a=a, b=b: arithmetic.maximum(a, b) - 0.25,
                lambda a=a: transcendental.sigmoid(a),
                lambda a=a, axes=axes: reductions.mean(a, axes=axes, keepdim=True),
                lambda a=a, axes=axes: a - reductions.reduce_max(a, axes=axes),
                lambda a=a, axis=axis: ops.subscript(a, index=shapes.along(axis, (None, None, -1))),
                lambda a=a, axis=axis: ops.subscript(a, index=shapes.along(axis, (0, 1, 1))),
                lambda a=a: shapes.reshape_like(transcendental.sin(ops.reshape(a, shape=(-1,))), a),
                lambda a=a: shapes.reshape_like(ops.transpose(a, perm=tuple(reversed(range(rank)))), a),
                lambda a=a, axis=axis: a + basic.cast_like(basic.positions(a, axis=axis, dtype=INT32), a) * 0.01,
            ]
            values.append(choices[rng.integers(len(choices))]())
        return [values[-1], values[int(rng.integers(len(values)))], values[-3]]

    return program


INT32 = TensorType.of(np.empty(0, np.int32)).dtype


def random_inputs(seed):
    rng = np.random.default_rng(seed)
    shape = [[37, 600], [5, 8, 9], [3, 16, 7, 11], [20001], [700, 2, 16]][seed % 5]
    sizes = [shape, shape, [extent if rng.random() < 0.5 else 1 for extent in shape]]
    layouts = rng.choice(["end", "start", "rotated", "gaps"], 3)
    return lambda: [
        laid_out(np.random.default_rng([seed, number]).uniform(-1, 1, size), layout)
        for number, (size, layout) in enumerate(zip(sizes, layouts))
    ]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    inputs = random_inputs(seed)
    program = random_program(seed, inputs()[0].ndim)
    with running("reference"):
        expected = execute(program, inputs())
    with running("generated", threads=1, guard="end"):
        alone = execute(program, inputs())
    with running("generated", threads=3):  # and with temporaries sharing memory
        together = execute(program, inputs())
    assert_close(alone, expected)
    assert [x.tobytes() for x in alone] == [x.tobytes() for x in together]


@pytest.mark.parametrize("seed", range(40, 60))
def test_random_write_backs(seed):
    inputs = random_inputs(seed)
    program = random_program(seed, inputs()[0].ndim)

    def update(a, b, c):
        first, second, _ = program(a, b, c)
        return shapes.expand_like(first, a), shapes.expand_like(second, b)

    with running("reference"):
        expected = execute(update, inputs(), writes=(0, 1))
    with running("generated", threads=3):
        assert_close(execute(update, inputs(), writes=(0, 1)), expected)


@pytest.mark.parametrize("kernels", ["reference", "generated"])
def test_write_backs_wait_for_every_check(kernels):
    def update(weight, table, ids):
        return weight + 1, table + reductions.reduce_sum(ops.take_rows(table, ids), axes=(0,))

    arrays = [np.zeros(100_000), np.zeros((4, 3)), np.array([1, 4])]
    with running(kernels, threads=2), pytest.raises(ValueError, match="one is 4"):
        execute(update, arrays, writes=(0, 1))
    assert not arrays[0].any()


def test_a_long_chain_meets_no_recursion_limit():
    def chain(x):
        for _ in range(3000):
            x = x + 1
        return x

    with running("generated"):
        assert (execute(chain, [np.zeros(50, np.float32)])[0] == 3000).all()


def test_reshape_views_exactly_when_numpy_does():
    rng = np.random.default_rng(0)
    for _ in range(500):
        x = np.empty((4, 6, 2, 3)).transpose(rng.permutation(4) if rng.random() < 0.5 else range(4))
        x = x[tuple(slice(None, None, rng.choice([1, 1, 2, -1, 9])) for _ in range(4))]
        shape = [1, 1, 1, 1]
        left = x.size
        for prime in (2, 3):
            while left % prime == 0:
                shape[rng.integers(4)] *= prime
                left //= prime
        placement, result = ops.reshape.restride(TensorType.of(x), shape=tuple(shape)), x.reshape(shape)
        assert (placement is not None) == np.shares_memory(result, x)
        assert (
            placement is None or TensorType(result.shape, INT32, placement[0]).strides == TensorType.of(result).strides
        )
