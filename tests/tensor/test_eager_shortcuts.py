"""Eager calls that take a shorter way than a recording does must give what the long way gives."""

import numpy as np
import pytest

import paddle
from sampan._engine.core import dispatch
from sampan._engine.core import dtypes as dt
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import random

F = paddle.nn.functional


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ops_run_by(call):
    names = []

    def observer(call, run, *arrays):
        names.append(call.op.name)
        return run(*arrays)

    dispatch.observe(observer, True)
    try:
        call()
    finally:
        dispatch.observe(observer, False)
    return names


def test_a_fused_helper_is_one_op_each_way():
    x, index = paddle.to_tensor(normal(4, 5), stop_gradient=False), paddle.to_tensor([3, -1, 0])
    seed = paddle.ones([4, 3])
    assert ops_run_by(lambda: paddle.gather(x, index, 1).backward(seed)) == ["gather", "gather_grad"]
    np.testing.assert_array_equal(x.grad.numpy(), np.tile([1, 0, 0, 1, 1], (4, 1)))


def test_a_fused_helper_has_second_derivatives_and_keeps_only_its_index():
    x = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
    source = x * 1
    picked = source[paddle.to_tensor([2, 2, 0])]
    source.add_(paddle.ones([3]))  # the gradient does not need it
    (first,) = paddle.grad((picked**3).sum(), x, create_graph=True)
    assert paddle.grad(first.sum(), x)[0].tolist() == [6, 0, 36]


def test_a_mask_needs_no_plan_for_each_number_that_it_picks():
    x = paddle.arange(12.0).reshape([6, 2])
    masks = [paddle.to_tensor(np.arange(6) < count) for count in range(7)]
    x[masks[0]]
    plans = len(dispatch._plans)
    assert [x[mask].shape for mask in masks] == [[count, 2] for count in range(7)]
    assert len(dispatch._plans) == plans


def test_an_update_in_one_pass_respects_overlap_and_history():
    x = paddle.arange(6000.0)
    x[1:].add_(x[:-1])
    np.testing.assert_array_equal(x.numpy()[1:], 2 * np.arange(1, 6000) - 1)

    weight, factor = paddle.to_tensor([2.0], stop_gradient=False), paddle.to_tensor([3.0])
    product = weight * factor
    assert ops_run_by(lambda: factor.scale_(2.0, 1.0)) == ["scale_"]
    assert factor.item() == 7
    with pytest.raises(Exception, match="modified by an inplace"):
        product.backward()
    with pytest.raises(ValueError, match="leaf"):
        weight.add_(factor)


@pytest.mark.parametrize("bound", [1, 3, 1000003, 2**30 - 1, 2**30, 2**62 + 1])
def test_random_integers_are_remainders_of_63_bits(bound):
    key = from_array(np.array([5, 9]))
    bits = random.philox(paddle.arange(3000), key[0], key[1]).numpy() & (2**63 - 1)
    np.testing.assert_array_equal(random.integers(key, shape=(3000,), bound=bound).numpy(), bits % bound)


@pytest.mark.parametrize("dtype", [dt.float32, dt.float64])
def test_a_long_linspace_is_numpys(dtype):
    expected = np.linspace(-0.3, 7.1, 5001).astype(dtype.numpy)
    np.testing.assert_array_equal(paddle.linspace(-0.3, 7.1, 5001, dtype).numpy(), expected)


def test_ldexp_by_integers_is_exact_over_the_whole_range():
    x = np.array([[1.5], [-3e38], [1e-45], [0], [np.inf]], np.float32)
    exponents = np.array([0, 1, -1, 127, -149, 277, -277, 600, -600, 2**31 - 1, -(2**31)], np.int32)
    with np.errstate(all="ignore"):
        expected = np.ldexp(x, exponents.clip(-999, 999))
    np.testing.assert_array_equal(paddle.ldexp(paddle.to_tensor(x), paddle.to_tensor(exponents)).numpy(), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_gradient_of_prod_is_the_product_of_the_others(axis):
    values = 1 + normal(19, 3, 37) / 10
    values[4, 1, 20] = 0
    x = paddle.to_tensor(values, stop_gradient=False)
    x.prod(axis).backward()
    others = [np.delete(values, at, axis).prod(axis) for at in range(values.shape[axis])]
    np.testing.assert_allclose(x.grad.numpy(), np.stack(others, axis), rtol=1e-5)


@pytest.mark.parametrize("size", [3, 40])
def test_inverse_refuses_one_singular_matrix_in_a_batch(size):
    batch = normal(2, size, size) + 10 * np.eye(size, dtype=np.float32)
    np.testing.assert_allclose(paddle.inverse(paddle.to_tensor(batch)).numpy(), np.linalg.inv(batch), atol=1e-5)
    batch[1, :, 1] = 0
    for singular in (batch, batch[1]):
        with pytest.raises(ValueError, match="singular"):
            paddle.inverse(paddle.to_tensor(singular))


def test_pooling_turns_images_of_awkward_sizes():
    x = normal(2, 11, 18, 22)
    expected = x.reshape(2, 11, 9, 2, 11, 2).max((3, 5))
    np.testing.assert_array_equal(F.max_pool2d(paddle.to_tensor(x), 2).numpy(), expected)
