"""Results that fit their dtype, though a step towards them would not, and bounds of another kind than the tensor."""

import math

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import distribution as D
from sampan import to_tensor as t
from sampan._engine.core import dispatch

INF, TOP = math.inf, 2**31 - 1


def mean_into_one(value, dtype):
    places, values = paddle.zeros([700], "int64"), paddle.full([700], value, dtype)
    return paddle.zeros([1], dtype).put_along_axis(places, values, 0, "mean", False)


KNOWN = {
    "clip to fractions in tensors": (lambda: t([1, 5]).clip(t(1.5), t([3.5])), [1.5, 3.5]),
    "clip to a NumPy integer beyond the dtype": (lambda: t([1, 200], "uint8").clip(2, np.int64(256)), [2, 200]),
    "clip to tensors beyond the dtype": (lambda: t([1, 200], "uint8").clip(t(-1), t(256)), [1, 200]),
    "round a huge number": (lambda: t([2.0**127, 0.254]).round(2), [2.0**127, 0.25]),
    "round beyond the range": (lambda: paddle.stack([t(1.5).round(40), t(1.5).round(-40)]), [1.5, 0]),
    "quantile between infinities": (lambda: t([-INF, -INF, 1, INF]).quantile([0.1, 0.6, 0.9]), [-INF, -INF, INF]),
    "nanmedian of large integers": (
        lambda: t([[TOP, TOP - 1], [-TOP, 1 - TOP], [-3, 2], [-2, 3]], "int32").nanmedian(1), [TOP - 1, 1 - TOP, 0, 0],
    ),
    "histogram of one huge value": (lambda: t([1e10, 1e10]).histogram(3), [0, 2, 0]),
    "histogram of a huge range": (lambda: t([0, 1.01e37, 2e37]).histogram(100).nonzero(), [[0], [50], [99]]),
    "a mean of bytes": (lambda: mean_into_one(200, "uint8"), [200]),
    "a mean of halves": (lambda: mean_into_one(200, "float16"), [200]),
    "a mean of a segment of halves": (
        lambda: paddle.geometric.segment_mean(paddle.full([700], 200, "float16"), paddle.zeros([700], "int64")), [200],
    ),
    "var of integers": (lambda: t([1, 2, 4, 8]).var(), 9),
    "std of integers": (lambda: t([0, 1]).std(unbiased=False), 0.5),
    "a fraction beside an integer parameter": (lambda: D.StudentT(t([3]), 0.5, 1.5).variance, [6.75]),
}  # fmt: skip


@pytest.mark.parametrize("name", KNOWN)
def test_the_true_value(name):
    call, expected = KNOWN[name]
    with running("reference"):
        assert call().tolist() == expected


@pytest.mark.parametrize(
    "draw",
    [
        lambda: paddle.randint(0, TOP + 2, [1], "int32"),
        lambda: paddle.randint_like(t([0], "uint8"), -1, 2),
        lambda: t([0], "int8").random_(0, 129),
        lambda: paddle.randperm(257, "uint8"),
    ],
)
def test_random_integers_that_would_wrap_round_are_refused(draw):
    with pytest.raises(IndexError, match="cannot hold"):
        draw()


def test_random_bytes_are_the_wide_draws_and_no_op_gives_a_wide_array():
    x, sizes = paddle.zeros([1000], "uint8"), []

    def note(call, run, *arrays):
        sizes.append(getattr(result := run(*arrays), "nbytes", 0))
        return result

    with running("reference"):
        paddle.seed(0)
        dispatch.observe(note, True)
        try:
            x.random_(3, 256)
        finally:
            dispatch.observe(note, False)
        paddle.seed(0)
        assert (max(sizes), x.tolist()) == (1000, paddle.randint(3, 256, [1000]).tolist())


@pytest.mark.parametrize(("function", "shape"), [(paddle.addmm, [2, 2]), (paddle.baddbmm, [1, 2, 2])])
def test_an_addend_with_a_beta_of_zero_is_checked_and_gets_a_gradient_of_zeros(function, shape):
    addend, x = paddle.full(shape, math.nan, requires_grad=True), paddle.ones(shape)
    (result := function(addend, x, x, beta=0)).sum().backward()
    assert (result.flatten().tolist(), addend.grad.flatten().tolist()) == ([2] * 4, [0] * 4)
    with pytest.raises(ValueError, match="broadcast"):
        function(paddle.ones([5, 5]), x, x, beta=0)


def test_a_long_tensor_of_counts_repeats_as_in_numpy_and_is_checked():
    counts = np.arange(100, dtype="int32") % 3
    with running("reference"):
        assert paddle.arange(100).repeat_interleave(t(counts)).tolist() == np.arange(100).repeat(counts).tolist()
        with pytest.raises(ValueError, match="negative"):
            paddle.arange(100).repeat_interleave(t(counts - 1))
