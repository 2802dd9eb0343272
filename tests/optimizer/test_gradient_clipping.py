"""Clipping on its own. test_optimizers_against_paddle.py covers it inside a step."""

import math

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.nn.utils import clip_grad_norm_, clip_grad_value_


def with_gradients(*gradients, dtype="float32"):
    params = [paddle.to_tensor(np.zeros(np.shape(g)), dtype, stop_gradient=False) for g in gradients]
    for param, gradient in zip(params, gradients, strict=True):
        (param * paddle.to_tensor(np.asarray(gradient, "float32"), dtype)).sum().backward()
    return params


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (math.inf, 12), (0, 2)])
def test_clip_grad_norm(order, norm):
    a, b, *_ = params = with_gradients([3, -4], -12, [0], [])
    found = clip_grad_norm_(iter([*params, a, paddle.to_tensor(1.0)]), 1, order)
    assert (found.shape, float(found)) == ([], norm)
    np.testing.assert_allclose([*a.grad.numpy(), b.grad.numpy()], np.array([3, -4, -12]) / norm, rtol=1e-5)


def test_small_cleared_and_absent_gradients_are_left_alone():
    small, cleared = with_gradients([3, -4], [1])
    cleared.clear_gradient()
    assert float(clip_grad_norm_([small, cleared], 6)) == 5
    assert (small.grad.tolist(), cleared.grad.tolist()) == ([3, -4], [0])
    assert float(clip_grad_norm_([], 1)) == 0


def test_a_norm_that_is_not_finite():
    (w,) = with_gradients([1, math.nan])
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(w, 1, error_if_nonfinite=True)
    assert w.grad.tolist()[0] == 1
    assert math.isnan(clip_grad_norm_(w, 1)) and np.isnan(w.grad.numpy()).all()


def test_the_norm_of_halves_does_not_overflow():
    (w,) = with_gradients([3000, 4000], dtype="float16")
    ((_, clipped),) = nn.ClipGradByGlobalNorm(5)([(w, w.grad)])
    assert clipped.dtype == paddle.float16 and clipped.tolist() == [3, 4]


def test_clip_grad_value():
    (w,) = with_gradients([3, -4, 0.5])
    clip_grad_value_(w, 1)
    assert w.grad.tolist() == [1, -1, 0.5]


@pytest.mark.parametrize(("clip", "expected"), [(clip_grad_value_, [-1, 0, -1]), (clip_grad_norm_, [-0.8, 0, -0.6])])
def test_repeated_sparse_rows_are_summed_before_clipping(clip, expected):
    table = paddle.to_tensor(np.zeros((3, 1), "float32"), stop_gradient=False)
    nn.functional.embedding(paddle.to_tensor([0, 0, 0, 0, 2, 2, 2]), table, sparse=True).sum().backward()
    clip([table], 1)
    paddle.optimizer.SGD(1.0, [table]).step()
    np.testing.assert_allclose(table.numpy().ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("clip", "left"), [(nn.ClipGradByValue(1), 5), (nn.ClipGradByNorm(1), 5), (nn.ClipGradByGlobalNorm(1), 1)]
)
def test_as_in_paddle_only_the_global_norm_clips_in_place(clip, left):
    (w,) = with_gradients([5])
    ((param, clipped),) = clip([(w, w.grad), (w, None)])
    assert param is w and clipped.tolist() == [1] and w.grad.tolist() == [left]


@pytest.mark.parametrize("clip", [nn.ClipGradByNorm(1), nn.ClipGradByGlobalNorm(1)])
def test_a_sparse_gradient_keeps_its_rows_through_the_users_hands(clip):
    table = paddle.to_tensor(np.zeros((3, 1), "float32"), stop_gradient=False)
    loss = nn.functional.embedding(paddle.to_tensor([0, 0, 0, 0, 2, 2, 2]), table, sparse=True).sum()
    loss.backward()
    optimizer = paddle.optimizer.SGD(1.0, [table])
    optimizer.apply_gradients(clip(optimizer.backward(loss)))
    np.testing.assert_allclose(table.numpy().ravel(), [-0.8, 0, -0.6], rtol=1e-5)


def test_a_subclass_gets_gradients_that_it_can_write_to():
    class AddOne(nn.clip.ClipGradBase):
        def _dygraph_clip(self, params_grads):
            return [(p, g.add_(paddle.ones_like(g))) for p, g in params_grads]

    (w,) = with_gradients([5, 5])
    optimizer = paddle.optimizer.SGD(1.0, [w], grad_clip=AddOne())
    optimizer.clear_grad()
    optimizer.step()
    assert w.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: nn.ClipGradByValue(-1), AssertionError),
        (lambda: nn.ClipGradByValue(1, 2), ValueError),
        (lambda: nn.ClipGradByNorm(-1), ValueError),
        (lambda: clip_grad_norm_([], 1, 3), ValueError),
        (lambda: clip_grad_value_([1.0], 1), TypeError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match="must be"):
        call()
