"""Sorts, scatters and scans at the sizes that take several launches, and with indices that must be refused."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from cuda import grid
from cuda.test_grid_loops import agrees, kinds, numbers, results
from sampan._engine import ops
from sampan._engine.ops import lattices, ordering, points, scans, segments, unpooling

pytestmark = pytest.mark.usefixtures("planned")


@pytest.mark.parametrize(("shape", "count"), [((700, 1), None), ((90, 13), None), ((2, 3100), None), ((3, 5000), 7)])
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable(shape, count, descending):
    x = numbers(shape).round(1)
    x.flat[::17], x.flat[5::31], x.flat[3::41], x.flat[1::43] = np.nan, -0.0, -np.inf, -np.nan
    agrees(lambda x: ordering.ranking(x, count=count, descending=descending), x)


def test_sorting_the_ends_of_each_range():
    for dtype in (np.int64, np.int32, np.uint8):
        ends = np.iinfo(dtype)
        x = np.array([ends.max, 0, ends.min, 1, ends.max, ends.min] * 200, dtype)
        agrees(lambda x: [ordering.ranking(x, count=1100, descending=True), points.is_last(x)], x)


@pytest.mark.parametrize("combine", ["assign", "add", "multiply", "max"])
def test_many_rows_with_one_id(combine, planned, monkeypatch):
    ids = np.random.default_rng(0).choice(50, 2500, p=[0.6, 0.2, *[0.2 / 40] * 40, *[0] * 8])
    operands = numbers((50, 3)), ids, 1 + numbers((2500, 3)) / 100

    def put(*tensors):
        return points.put_rows(*tensors, combine=combine)

    (forward,) = agrees(put, *operands)
    assert kinds(planned).count("combine_rows") == 3
    monkeypatch.setattr(grid, "BACKWARD", True)
    assert results(put, *operands)[0].tobytes() == forward.tobytes()


def test_segments_longer_than_a_piece():
    ids = np.repeat(np.array([4, 0, 2], np.int32), [32, 64, 33])
    agrees(lambda *tensors: segments.extreme_rows(*tensors, combine="min"), numbers((129, 2)) + 3, ids, numbers((6, 2)))


@pytest.mark.parametrize("bad", [-1, 10, 1 << 32, -(1 << 40)])
def test_a_bad_index_is_reported_and_never_becomes_an_address(bad):
    table, ids = paddle.ones([10, 4]), paddle.to_tensor([3] * 40 + [bad] * 40)
    with pytest.raises(ValueError, match=f"one is {bad}"):
        F.embedding(ids, table)
    with pytest.raises(ValueError, match=f"one is {bad}"):
        ops.add_rows(paddle.ones([80, 4]), ids, table)
    with pytest.raises(ValueError, match=f"one is {bad}"):
        unpooling.max_unpool(paddle.ones([1, 2, 40]), ids.reshape([1, 2, 40]), extents=(10,))
    with pytest.raises(ValueError, match=f"one is {bad}"):
        lattices.gather_tree(ids.reshape([4, 2, 10]), ids.reshape([4, 2, 10]))
    with pytest.raises(IndexError, match=f"one is {bad}"):
        F.cross_entropy(paddle.ones([80, 10]), ids)


@pytest.mark.parametrize(
    ("shape", "launches"), [((2, 9001, 1), 3), ((1, 700, 9), 3), ((1, 4200, 8), 5), ((3, 70, 2), 1)]
)
def test_long_scans(shape, launches, planned):
    x, near_one = numbers(shape), 1 + numbers(shape, "float64") / 100
    agrees(lambda x: ordering.cumsum(x, axis=1, reverse=True), numbers(shape, "int64"))
    assert kinds(planned) == ["scan"] * launches
    agrees(lambda x: [scans.logcumsumexp(x, axis=1), scans.leaders(x.round(), axis=1, largest=False)], x)
    agrees(lambda x: [scans.carried_sum(x, x, axis=1, reverse=reverse) for reverse in (False, True)], near_one)


def test_a_lattice_with_more_states_than_a_block_has_threads(monkeypatch):
    arcs, ends = -abs(numbers((2, 150, 3, 290), "float64")), np.array([289, 100])
    for backward in (False, True):
        monkeypatch.setattr(grid, "BACKWARD", backward)
        agrees(lattices.path_sum, arcs, ends)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_pools_and_joins_take_halves_as_they_are(dtype, planned):
    x = numbers((2, 8, 9, 9), dtype)
    agrees(lambda x: [F.max_pool2d(x, 3, 2, 1), F.interpolate(x, size=[5, 12], mode="bilinear")], x)
    agrees(lambda x: [paddle.concat([x, x], 1), F.avg_pool2d(x, 9)], x)
    assert kinds(planned) == ["take_largest", "weigh_taps", "elementwise", "reducing", "elementwise"]


@pytest.mark.parametrize("dense", [False, True])
def test_writing_through_a_reshape(dense):
    rows = ((ops.transpose, (("perm", (0, 1) if dense else (1, 0)),)), (ops.reshape, (("shape", (8, 30)),)))
    chain = (*rows, (ops.subscript, (("index", ((1, 7, 2),)),)))
    agrees(lambda x, value: ops.replace_view(x, value, chain=chain), numbers((12, 20)), numbers((3, 30)))


def test_more_regions_and_channels_than_a_warp_has_lanes():
    corners = np.random.default_rng(0).uniform(-2, 9, (75, 2, 2)).astype(np.float32)
    boxes, counts = np.sort(corners, 1).reshape(75, 4), np.array([40, 35], np.int32)

    def pooled(x, boxes, counts):
        x.stop_gradient = False
        both = [pool(x, boxes, counts, (3, 2)) for pool in (paddle.vision.ops.roi_align, paddle.vision.ops.roi_pool)]
        return [*both, *[paddle.grad(each.square().sum(), x)[0] for each in both]]

    agrees(pooled, numbers((2, 35, 7, 8)), boxes, counts)
