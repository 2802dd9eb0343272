"""Fused loops as a GPU's kernels, at the sizes and layouts that choose each way through the emitter."""

import ml_dtypes
import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from cuda import grid, hosted
from cuda.simulation import EVERYTHING
from ops.harness import assert_close, running
from sampan._engine import ops
from sampan._engine.backends.cuda import loops, steps
from sampan._engine.backends.cuda.builder import Builder
from sampan._engine.backends.cuda.kernel import Extent
from sampan._engine.compiler.layout import Buffer, allocate
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core import devices, dtypes
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops import reductions


def numbers(shape, dtype="float32"):
    """They start at a multiple of 64 bytes."""
    size = int(np.prod(shape))
    memory = np.empty(size + 64, dtypes.named(dtype).numpy)
    array = memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(shape)
    array[...] = np.random.default_rng(size).uniform(-2, 2, shape) * (3 if array.dtype.kind == "i" else 1)
    return array


def results(function, *arrays):
    made = function(*map(from_array, arrays))
    return [devices.on_host(tensor._data) for tensor in (made if isinstance(made, list | tuple) else [made])]


def agrees(function, *arrays):
    with running("reference"):
        expected = results(function, *arrays)
    assert_close(actual := results(function, *arrays), expected)
    return actual


def kinds(launches):
    return [step.kernel.name.rpartition("_")[0] for step in launches]


def test_dividing_by_multiplying_is_exact():
    rng = np.random.default_rng(0)
    for extent in [*range(1, 70), *(2**n + d for n in range(7, 31) for d in (-1, 0, 1)), *rng.integers(1, 2**30, 200)]:
        shift, multiplier = divmod(Extent.magic_of(int(extent)), 1 << 32)
        near = rng.integers(0, 2**31, 100) // extent * extent
        indices = np.concatenate([near, near + extent - 1, [0, 2**31 - 1]]).clip(0, 2**31 - 1)
        np.testing.assert_array_equal(((indices * multiplier >> 32) + indices) >> shift, indices // extent)


@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int64"])
def test_vectors_are_moved_whole_only_if_they_are_aligned(dtype, skip, planned):
    def both(x, y):
        x = x[skip:][: 64 * 1024].reshape([64, 1024])
        x.add_(y)
        return [paddle.where(x > y, x, y)]

    x, y = numbers((65 * 1024,), dtype), numbers((1024,), dtype)
    expected = np.maximum(x[skip:][: 64 * 1024].reshape(64, 1024) + y, y)
    np.testing.assert_array_equal(results(both, x, y)[0], expected)
    assert all("load <" in step.kernel.source and "store <" in step.kernel.source for step in planned[-1:])


def test_rows_that_start_between_vectors_are_read_by_element(planned):
    agrees(lambda x: x[:, 1:-2] * x[:, :-3], numbers((70, 1027)))
    agrees(lambda x: paddle.concat([x[:, :3], x], 1), numbers((70, 1024)))


@pytest.mark.parametrize(
    ("shape", "axes", "launches"),
    [
        ((300, 3), (1,), 1),  # several teams in a warp
        ((70, 200), (1,), 1),  # a warp each
        ((20, 4000), (1,), 1),  # a block each
        ((100_003,), (0,), 2),
        ((3, 5000), (0,), 1),  # a thread each
        ((600, 130), (0,), 1),
        ((2100, 32), (0,), 2),
        ((20, 4100), (0,), 1),  # the widest blocks
        ((9000, 3), (0,), 2),
        ((8, 5, 40, 44), (0, 2, 3), 1),
        ((30, 7, 50, 8), (0, 2), 2),
    ],
)
def test_reductions_of_every_shape_of_team(shape, axes, launches, planned, monkeypatch):
    def total(x):
        return reductions.reduce_sum(x, axes=axes)

    (forward,) = agrees(total, x := numbers(shape))
    assert kinds(planned) == ["reducing"] * launches
    monkeypatch.setattr(grid, "BACKWARD", True)
    assert results(total, x)[0].tobytes() == forward.tobytes()
    agrees(lambda x: reductions.reduce_max(x, axes=axes), numbers(shape, "int64"))


def test_a_long_sum_stays_exact_enough(planned):
    (total,) = results(paddle.sum, np.full(1 << 21, 0.1, np.float32))
    assert abs(total / (np.float32(0.1) * 2.0**21) - 1) < 1e-6


@pytest.mark.parametrize("shape", [(37, 10), (9, 100), (90, 768), (17, 4096), (9, 9000), (9, 1501)])
def test_softmax_and_layer_norm_are_one_kernel_each(shape, planned):
    x, weight = numbers(shape), numbers(shape[1:])
    agrees(F.softmax, x)
    agrees(lambda x, w: F.layer_norm(x, shape[1:], w, w), x, weight)
    assert kinds(planned) == ["reducing"] * 2


def test_rows_of_halves(planned):
    agrees(lambda x: [F.softmax(x[:, 8:]), F.softmax(x[:, 2:-6])], numbers((64, 1032), "bfloat16"))
    agrees(lambda x: x.sum(0), numbers((1024, 64), "float16"))


@pytest.mark.parametrize("dtype", ["float32", "int8", "float64"])
def test_transposes_go_through_shared_memory(dtype, planned):
    x = numbers((3, 45, 70), dtype)
    agrees(lambda x: ops.arranged(x, order=(0, 2, 1)), x)
    agrees(lambda x, y: x.transpose([2, 1, 0]) * y, numbers((70, 3, 45), dtype), numbers((45, 3, 70), dtype))
    assert kinds(planned) == ["transposing"] * 2


def test_warps_use_whole_sectors_and_separate_banks(on_grid):
    x, image = numbers((256, 512)), numbers((4, 64, 16, 16))
    with grid.traffic() as figures:
        results(lambda x: [x * x, x.sum(0), x.sum(1), F.softmax(x), ops.arranged(x, order=(1, 0)), x.cumsum(0)], x)
        results(lambda x: [x.cumsum(1), F.embedding(paddle.to_tensor([7, 3, 200]), x)], x)
        results(lambda x: [x.mean([0, 2, 3]), last := ops.arranged(x, order=(0, 2, 3, 1)), last.mean([0, 2, 3])], image)
        results(lambda x: F.max_pool2d(x.transpose([0, 3, 1, 2]), 2), numbers((4, 16, 16, 64)))
    assert len(figures) >= 12 and all(used > 0.9 and conflicts == 1 for used, conflicts in figures), figures


def test_64_bit_indices(monkeypatch, planned):
    monkeypatch.setattr(steps, "NARROW", 0)
    x = numbers((20, 33, 100))
    agrees(lambda x: [x[:, ::-2] + 1, x.sum([0, 2]), x.sum(1), F.softmax(x), ops.arranged(x, order=(2, 0, 1))], x)
    agrees(lambda x: [x.cumsum(2), x[0].argsort(), F.max_pool1d(x, 3), F.interpolate(x[None], size=[9, 7])], x)
    ids = np.random.default_rng(0).integers(0, 20, 90)
    agrees(lambda x, ids: ops.add_rows(ops.take_rows(x, ids), ids, x), x[:, 0], ids)
    assert not any("extents" in step.kernel.kinds for step in planned)


@pytest.mark.parametrize("shape", [(1 << 30,), (1 << 16, 1 << 16)])
def test_huge_loops_get_64_bit_indices_and_a_legal_grid(shape):
    x, b = allocate(shape, dtypes.float32), Builder()
    b.copy(allocate(shape[-1:], dtypes.float32), x)
    b.sum(x, [0])
    b.copy(x.strided((2,), (x.size - 1,)), allocate((2,), dtypes.float32))
    assert all("extents" not in step.kernel.kinds for step in (*b.steps[:2], b.steps[-1]))
    assert all(step.grid[0] < 1 << 31 and step.grid[1] < 1 << 16 for step in b.steps)


def test_random_streams_are_the_cpu_s(planned):
    def draws():
        paddle.seed(3)
        x = paddle.ones([300, 256])
        return [paddle.rand([70_000]), paddle.randint(0, 1000, [33, 5]), F.dropout(x.T), paddle.rand([9], "float64")]

    with running("reference"):
        expected = results(draws)
    for ours, theirs in zip(results(draws), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_widened_and_rounded_exactly(half, planned):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        between = every.astype(np.float32) * np.float32(1.0004883)
        np.testing.assert_array_equal(results(lambda x: x.astype("float32"), every)[0], every.astype(np.float32))
        (rounded,) = results(lambda x: x.astype(every.dtype.name), between)
        np.testing.assert_array_equal(rounded.astype(np.float32), between.astype(half).astype(np.float32))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "bfloat16", "float32", "float64"])
def test_host_numbers_travel_by_value(dtype, on_grid):
    agrees(
        paddle.equal,
        np.array([-3, 0, 1]).astype(dtypes.named(dtype).numpy),
        np.array(-3).astype(dtypes.named(dtype).numpy),
    )
    (step,) = on_grid
    assert len(step.reads) == 1 and sum(isinstance(word, steps.ByValue) for word in step.words) == 1


def test_no_input_is_written_after_a_failed_check():
    ids, weights = (Buffer(TensorType((4,), dtypes.int64).dense(), position).whole() for position in (0, 1))
    b = Builder()
    b.lowerings._own[ops.take_rows].function(b, weights, ids)
    b.fill(weights, 7)
    for bad, written in ((3, 7), (4, 0), (-1, 0), (1 << 32, 0)):
        arrays = [np.array([0, bad, 1, 2]), np.zeros(4, np.int64)]
        assert bool(hosted.run(b.steps, arrays).status[0]) == (not written)
        assert (arrays[1] == written).all()


def test_a_result_may_take_its_operand_s_place():
    x, y = (allocate((300, 256), dtypes.float32) for _ in range(2))
    (step,) = loops.lower(Loop(x.shape, x.order, (), [(Term(x.shape, x.dtype, ops.add, (load(x), load(x))), y)]))
    assert step.overwrites == [(y.buffer, x.buffer)]


@pytest.mark.parametrize(("shape", "launches"), [((4, 24, 5, 5), 3), ((16, 8, 40, 40), 5)])
def test_what_follows_from_a_reduction_s_results_joins_its_kernel(shape, launches, planned):
    def normalised(x):
        x = x.transpose([0, 3, 1, 2])
        mean = reductions.reduce_sum(x, axes=(0, 2, 3)) / x[:, 0].size
        return (x - mean) * (reductions.reduce_sum((x - mean) ** 2, axes=(0, 2, 3)) + 1).rsqrt()

    x = numbers((shape[0], *shape[2:], shape[1]))
    with running("reference"):
        expected = results(normalised, x)
    compiled = paddle.jit.to_static(normalised)
    for _ in range(3):
        assert_close(results(compiled, x), expected)
    assert kinds(planned[-launches:]) == ["reducing"] * (launches - 1) + ["elementwise"]
    assert all(step.writes.isdisjoint(planned[-1].reads) for step in planned[:-launches])


@pytest.mark.parametrize("seed", range(300 if EVERYTHING else 24))
def test_a_random_loop_as_if_it_were_large(seed, planned, monkeypatch):
    """Vectors, deep steps and splits on small tensors of any layout."""
    rng = np.random.default_rng(seed)
    for name, value in {"PACKED_FROM": 0, "_WORTH_A_LAUNCH": 0, "_BLOCKS": rng.choice([8, 1024])}.items():
        monkeypatch.setattr(loops, name, int(value))
    monkeypatch.setattr(grid, "BACKWARD", bool(seed % 2))
    shape = [1]
    while not 1 < np.prod(shape) < 40_000:
        shape = rng.choice([1, 2, 3, 4, 8, 17, 20, 64, 130, 1100], rng.integers(1, 5)).tolist()
    axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5) or (len(shape) - 1,)
    layouts = [(rng.permutation(len(shape)).tolist(), int(rng.choice([0, 0, 1, 4]))) for _ in range(2)]
    shapes = [shape, [extent if rng.random() < 0.7 else 1 for extent in shape]]
    arrays = [numbers((np.prod(each) + 4,), "float64" if seed % 5 == 0 else "float32") for each in shapes]

    def formula(*memories):
        x, y = (
            memory[skip:][: np.prod(own)].reshape([own[axis] for axis in order]).transpose(np.argsort(order).tolist())
            for memory, own, (order, skip) in zip(memories, shapes, layouts, strict=True)
        )
        peak = reductions.reduce_max(both := x * y, axes=axes)
        total = reductions.reduce_sum(abs(both - peak if seed % 3 else both), axes=axes) + 1
        return [both, total * 2, *[x / total] * (seed % 4 > 0)]

    compiled = paddle.jit.to_static(formula)
    with running("reference"):
        expected = results(compiled, *arrays)
        results(compiled, *arrays)
    assert_close(results(compiled, *arrays), expected)
    assert planned, "the reference ran again"
