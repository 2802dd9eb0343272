"""Gradients at zeros, ties and infinities where Paddle's are NaN or wrong. oracle/cases/edges.txt has the others."""

import math

import numpy as np
import pytest

import sampan as paddle
from faults.calls import leaves_of
from ops.harness import running
from sampan.nn import functional as F

INF, IDS = math.inf, paddle.to_tensor([0, 0, 0])
# The function, its operands, and the gradients of its sum.
KNOWN = {
    "std of a constant row": (lambda x: x.std(1), [[[2, 2, 2], [0, 1, 2]]], [[[0, 0, 0], [-0.5, 0, 0.5]]]),
    "atan2 at the origin and at infinity": (paddle.atan2, [[0, INF, 1], [0, 1, -INF]], [[0, 0, 0], [0, 0, 0]]),
    "atan2 where squares leave the range": (paddle.atan2, [[1e-25, 1e25]] * 2, [[5e24, 5e-26], [-5e24, -5e-26]]),
    "hypot at the origin": (paddle.hypot, [[0], [0]], [[0], [0]]),
    "a power that has vanished": (paddle.pow, [[0.5, 2, INF], [INF, -INF, -1]], [[0, 0, 0], [0, 0, 0]]),
    "logsumexp of a masked row": (
        lambda x: x.logsumexp(1).logsumexp(), [[[-INF, -INF], [0, -INF]]], [[[0, 0], [1, 0]]],
    ),
    "logaddexp of equal infinities": (paddle.logaddexp, [[-INF, INF]] * 2, [[0.5, 0.5]] * 2),
    "gelu where the square overflows": (lambda x: F.gelu(x, True), [[1e25, -1e25]], [[1, 0]]),
    "gammainc at infinity": (lambda x: paddle.gammainc(paddle.full([1], 2.0), x), [[INF]], [[0]]),
    "sinc at zero and infinity": (paddle.sinc, [[0, INF]], [[0, 0]]),
    "median beside infinities": (lambda x: x.median(1), [[[INF, 1, 1], [INF, INF, 0]]], [[[0, 0.5, 0.5], [1, 0, 0]]]),
    "a harmonic pool with a zero": (lambda x: F.lp_pool1d(x, -1, 2), [[[[0, 3, 1, 1]]]], [[[[1, 0, 0.25, 0.25]]]]),
    "pinv of equal singular values": (paddle.linalg.pinv, [np.eye(2)], [-np.ones((2, 2))]),
    "lu with a last pivot of zero": (lambda x: paddle.linalg.lu(x)[0], [[[2, 2], [1, 1]]], [[[1.25, 0.5], [-0.5, 1]]]),
    "the infinity norm of a tie": (lambda x: x.norm(INF), [[1, -1, 0]], [[0.5, -0.5, 0]]),
    "a maximum that leaves out the equal old value": (
        lambda x, v: x.scatter_reduce(0, IDS, v, "amax", include_self=False), [[3], [1, 3, 2]], [[0], [0, 1, 0]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("kernels", ["reference", "generated"])
@pytest.mark.parametrize("name", KNOWN)
def test_a_gradient_has_its_known_value(name, kernels):
    function, operands, expected = KNOWN[name]
    leaves = leaves_of([np.array(operand, "float32") for operand in operands])
    with running(kernels):
        function(*leaves).sum().backward()
    for leaf, gradient in zip(leaves, expected):
        np.testing.assert_allclose(leaf.grad.numpy(), gradient, rtol=1e-6)


def hessian(function, point):
    (x,) = leaves_of([np.array(point, "float64")])
    (first,) = paddle.grad(function(x).sum(), x, create_graph=True)
    return np.array([paddle.grad(each, x, retain_graph=True)[0].numpy().ravel() for each in first.flatten()])


@pytest.mark.parametrize("point", [[2, 0, 5], [0, 0, 5], [0, 0, 0]], ids=str)
@pytest.mark.parametrize(
    "product",
    [
        paddle.prod,
        lambda x: x.cumprod(0)[-1],
        lambda x: paddle.linalg.det(x.diag()),
        lambda x: paddle.ones([1], x.dtype).scatter_reduce(0, IDS, x, "prod"),
    ],
    ids=["prod", "cumprod", "det", "scatter"],
)
def test_a_products_second_derivatives_are_the_remaining_factors(product, point):
    a, b, c = point
    np.testing.assert_allclose(hessian(product, point), [[0, c, b], [c, 0, a], [b, a, 0]], atol=1e-14)


def test_a_median_that_needs_a_gradient_keeps_its_value():
    rows = np.array([[-0.0, -0.0, -0.0], [np.nan, 1, 2], [-INF, -INF, 1]])
    assert str(leaves_of([rows])[0].median(1).tolist()) == "[-0.0, nan, -inf]"
