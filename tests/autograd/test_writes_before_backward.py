"""What backward does when a tensor that it needs has been written since forward."""

import numpy as np
import pytest

import sampan as paddle


def leaf(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def test_columns_can_be_replaced_by_a_function_of_themselves():
    x = leaf([[1, 2, 3], [4, 5, 6]])
    y = x * 1
    y[:, :2] = y[:, :2] ** 3
    y[:, 2] *= y[:, 0]
    a, b, c = x.numpy().T
    (slope,) = paddle.grad(y.sum(), x, create_graph=True)
    np.testing.assert_allclose(slope.numpy().T, [3 * a**2 * (1 + c), 3 * b**2, a**3])
    (curvature,) = paddle.grad(slope.sum(), x)
    np.testing.assert_allclose(curvature.numpy().T, [6 * a * (1 + c) + 3 * a**2, 6 * b, 3 * a**2])


def test_a_strided_view_keeps_its_values_for_backward_and_still_aliases():
    weight, data = leaf([1, 1]), paddle.to_tensor([[1, 2], [3, 4]], "float64")
    column = data[:, 0]
    loss = (weight * column).sum()
    data[[0]] = 9
    loss.backward()
    assert (weight.grad.tolist(), column.tolist()) == ([1, 3], [9, 3])


@pytest.mark.parametrize("key", [0, [0]])
def test_a_contiguous_view_that_changed_is_refused(key):
    weight, data = leaf([1, 1]), paddle.ones([2, 2], "float64")
    loss = (weight * data[0]).sum()
    data[key] = 9
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("update", ["step", "set_value", "copy_"])
def test_after_an_update_backward_refuses_the_stale_graph(update):
    weight, x = leaf([3.0]), leaf([2.0])
    loss = (weight * x).sum()
    if update == "step":
        weight.grad = paddle.to_tensor([2.0], "float64")
        paddle.optimizer.SGD(1.0, [weight]).step()
    else:
        getattr(weight, update)(paddle.to_tensor([1.0], "float64"))
    with pytest.raises(RuntimeError, match="change it after backward"):
        loss.backward()
    assert x.grad is None


def test_a_write_to_the_base_leaves_a_stopped_view_stopped():
    x = leaf([1, 2, 3])
    base = x * 2
    view = base[:2]
    view.stop_gradient = True
    base.scale_(2)
    (view.sum() + base.sum()).backward()
    assert x.grad.tolist() == [4, 4, 4]


def test_an_empty_tensor_can_be_changed_in_place():
    x = leaf(np.zeros((0, 2)))
    (x * 1).square_().sum().backward()
    assert x.grad.shape == [0, 2]
