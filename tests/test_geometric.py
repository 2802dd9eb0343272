"""Sampling, and the checks that Paddle lacks. oracle/cases holds the rest of paddle.geometric to Paddle."""

import numpy as np
import pytest

import sampan as paddle
from sampan import geometric
from sampan import to_tensor as t

ROW, COLPTR = np.array([10, 11, 12, 13, 20]), np.array([0, 4, 5])


def test_samples_are_distinct_neighbours_drawn_evenly():
    paddle.seed(0)
    nodes = t([0] * 2000 + [1])
    found, counts, edges = geometric.sample_neighbors(t(ROW), t(COLPTR), nodes, 2, paddle.arange(5), True)
    assert counts.tolist() == [2] * 2000 + [1]
    np.testing.assert_array_equal(found.numpy(), ROW[edges.numpy()])
    pairs = edges.numpy()[:-1].reshape(-1, 2)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    np.testing.assert_allclose(np.bincount(pairs.ravel()) / 2000, 0.5, atol=0.05)


def test_weighted_samples_follow_the_weights_and_the_seed():
    def draw():
        paddle.seed(1)
        weights = t([1.0, 0.0, 3.0, 4.0, 1.0])
        return geometric.weighted_sample_neighbors(t(ROW), t(COLPTR), weights, t([0] * 4000), 1)[0].numpy()

    np.testing.assert_array_equal(draw(), draw())
    np.testing.assert_allclose(np.bincount(draw() - 10) / 4000, [1 / 8, 0, 3 / 8, 4 / 8], atol=0.03)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda x: geometric.send_u_recv(x, t([3]), t([0])), "send_u_recv.* less than 3, but one is 3"),
        (lambda x: geometric.send_u_recv(x, t([0]), t([2]), "max", 2), "less than 2, but one is 2"),
        (lambda x: geometric.send_uv(x, x, t([0]), t([-1])), "send_uv.* one is -1"),
        (lambda x: geometric.send_ue_recv(x, x, t([0]), t([0])), "equally many rows"),
        (lambda x: geometric.segment_sum(x, t([-1, 0, 0])), "segment_sum.* one is -1"),
        (lambda _: geometric.sample_neighbors(t(ROW), t(COLPTR), t([2])), "node 2"),
        (lambda _: geometric.sample_neighbors(t(ROW), t([0, 9]), t([0])), "colptr must rise"),
        (lambda _: geometric.reindex_graph(t([0, 1]), t([5, 6]), t([1, 2])), "share out the 2 neighbors"),
    ],
)
def test_ids_are_checked(call, problem):
    with pytest.raises(ValueError, match=problem):
        call(paddle.ones([3, 2]))
