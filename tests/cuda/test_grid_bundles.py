"""Small launches that run as one."""

import numpy as np
import pytest

import sampan as paddle
from cuda import grid, hosted
from cuda.test_grid_loops import agrees, numbers
from ops.harness import assert_close, running
from sampan._engine import ops
from sampan._engine.backends.cuda import bundles
from sampan._engine.backends.cuda.builder import Builder
from sampan._engine.compiler.layout import Buffer, allocate
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.dtypes import float32, int64
from sampan._engine.core.types import TensorType


def argument(position, size, dtype=int64):
    return Buffer(TensorType((size,), dtype).dense(), position).whole()


def combine(b, op, x, y, target):
    b.loop(Loop(target.shape, (0,), (), [(Term(target.shape, target.dtype, op, (load(x), load(y))), target)]))


@pytest.mark.parametrize("seed", range(10))
def test_bundling_keeps_what_a_random_plan_computes(seed, monkeypatch):
    rng, sizes = np.random.default_rng(seed), [3, 300, 700]
    monkeypatch.setattr(grid, "BACKWARD", bool(seed % 2))
    monkeypatch.setattr(bundles, "_PUT_OFF", 20_000 if seed % 3 else bundles._PUT_OFF)
    inputs = [argument(position, sizes[position % 3]) for position in range(18)]
    b, known = Builder(), list(inputs)
    for _ in range(80):
        size = rng.choice(sizes)
        x, y, target = (rng.choice([ref for ref in known if ref.size == size]) for _ in range(3))
        if rng.random() < 0.5:
            known.append(target := allocate((size,), int64))
        combine(b, rng.choice([ops.add, ops.subtract]), x, y, target)
    fewer, found = bundles.bundled(b.steps), []
    for steps in (b.steps, fewer):
        memory = hosted.run(steps, [np.arange(ref.size) * (n + 1) + n for n, ref in enumerate(inputs)])
        found.append([memory[ref.buffer].tolist() for ref in known])
    assert found[0] == found[1] and len(fewer) < 50


def test_an_update_is_not_taken_along_past_a_check():
    ids, early, late = (argument(position, 4) for position in range(3))
    b = Builder()
    b.fill(early, 1)
    b.lowerings._own[ops.take_rows].function(b, early, ids)
    b.fill(late, 1)
    arrays = [np.array([0, 9, 0, 0]), np.zeros(4, np.int64), np.zeros(4, np.int64)]
    assert hosted.run(bundles.bundled(b.steps), arrays).status[0]
    assert arrays[1].all() and not arrays[2].any()


def test_large_launches_keep_their_place_and_little_memory_waits():
    b, size = Builder(), 1 << 19
    for position in range(100):
        b.fill(gradient := allocate((size,), float32), 1)
        b.call(print, [], [gradient])
        combine(b, ops.add, weight := argument(position, size, float32), gradient, weight)
        b.fill(allocate((8 * size,), float32), 0)
    alive, most = set(), 0
    for step in bundles.bundled(b.steps):
        alive = (
            alive | {buffer for buffer in step.writes if buffer.type.size == size and not buffer.is_argument}
        ) - step.reads
        most = max(most, len(alive))
    assert 2 < most <= 64


def test_joining_many_tensors_takes_few_launches(planned):
    agrees(lambda *parts: paddle.concat(parts, 1), *[numbers((5, 2 + 3 * n)) for n in range(37)])
    assert len(planned) == 2


def test_a_compiled_step_s_launches_do_not_grow_with_its_parameters(planned):
    def train(count):
        weights = [paddle.to_tensor(numbers((3 + n,)), stop_gradient=False) for n in range(count)]
        optimizer = paddle.optimizer.Adam(0.1, parameters=weights)

        @paddle.jit.to_static
        def step():
            paddle.autograd.backward([weight.sin() for weight in weights])
            optimizer.step()
            optimizer.clear_grad()

        for _ in range(5):
            step()
        return [weight.numpy() for weight in weights]

    with running("reference"):
        expected = train(14)
    assert_close(train(14), expected)
    updates = [step for step in planned[-5:] if "sqrt" in step.kernel.source]
    assert sum(buffer.is_argument for step in updates for buffer in step.writes) == 3 * 14
