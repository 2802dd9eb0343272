"""Jacobians, Hessians and their products, in both modes."""

from unittest import mock

import numpy as np
import pytest

import sampan as paddle
from sampan.autograd import _jacobians, hessian, jacobian
from sampan.incubate import autograd

A = np.arange(12.0).reshape(3, 4) / 10
X = np.array([[0.1, -0.4, 0.7], [0.3, 0.2, -0.5]])
SLOPES = np.cos(X @ A)[:, :, None] * A.T  # of `wave`, for each sample
CURVES = np.einsum("bk,ik,jk->bij", -np.sin(X @ A), A, A)  # of its sum


def wave(x):
    return paddle.sin(paddle.matmul(x, paddle.to_tensor(A)))


def leaf(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def close(tensor, expected):
    assert list(tensor.shape) == list(np.shape(expected))
    np.testing.assert_allclose(np.asarray(tensor), expected, atol=1e-12)


@pytest.mark.parametrize("index", [np.s_[:], -1, np.s_[1, 2], np.s_[::-2, 1:], np.s_[..., 0], np.s_[2:2]], ids=str)
def test_a_jacobian_is_indexed_like_an_array(index):
    x, batch = leaf(X[0]), leaf(X)
    close(jacobian(wave(x), x)[index], SLOPES[0][index])
    close(jacobian(wave(batch), batch, batch_axis=0)[index], SLOPES[index])
    close(autograd.Jacobian(wave, batch, is_batched=True)[index], SLOPES[index])


def test_rows_are_computed_once_and_only_when_asked_for():
    x = leaf(X[0])
    with mock.patch.object(_jacobians, "pulled_back", wraps=_jacobians.pulled_back) as passes:
        lazy = jacobian(wave(x), x)
        assert (lazy.shape, passes.call_count) == ([4, 3], 0)
        lazy[1].detach().zero_()
        close(lazy[1:3], SLOPES[0, 1:3])
        assert passes.call_count == 2


def test_a_jacobian_acts_as_a_tensor_and_can_be_differentiated():
    x = leaf(X[0])
    lazy = jacobian(wave(x).sum(), x)
    close(1 + lazy * lazy, 1 + SLOPES[0].sum(0) ** 2)
    close(lazy.numpy(), SLOPES[0].sum(0))
    close(paddle.grad(lazy[0], x)[0], CURVES[0, 0])


def test_sequences_give_blocks_and_unused_inputs_give_zeros():
    x, z = leaf(X[0]), leaf(2.0)
    (by_x, by_z), (unrelated, own) = jacobian([wave(x) * z, z**3], [x, z])
    for block, expected in ((by_x, 2 * SLOPES[0]), (by_z, np.sin(X[0] @ A)), (unrelated, np.zeros(3)), (own, 12)):
        close(block[...], expected)
    (xx, xz), (_, zz) = hessian(wave(x).sum() * z, [x, z])
    for block, expected in ((xx, 2 * CURVES[0]), (xz, SLOPES[0].sum(0)), (zz, 0)):
        close(block[...], expected)


def test_hessians():
    batch = leaf(X)
    close(hessian(wave(batch).sum(1), batch, batch_axis=0)[:], CURVES)
    close(autograd.Hessian(lambda x: wave(x).sum(1, keepdim=True), batch, is_batched=True)[:], CURVES)
    joined = autograd.Hessian(lambda a, b: wave(paddle.concat([a, b])).sum(), [leaf(X[0, :1]), leaf(X[0, 1:])])
    assert joined.shape == (3, 3)
    close(joined[:], CURVES[0])


def test_products_need_no_watched_inputs_and_keep_repeated_ones_apart():
    x, u, v = (paddle.to_tensor(values) for values in (X[0], A[0], X[1]))
    with paddle.no_grad():
        y, pulled = autograd.vjp(wave, x, u)
    close(y, np.sin(X[0] @ A))
    close(pulled, A[0] @ SLOPES[0])
    close(autograd.jvp(wave, x, v)[1], SLOPES[0] @ X[1])
    for product in autograd.vjp(paddle.multiply, [x, x])[1]:
        close(product, X[0])
    _, (moving, still, counted) = autograd.jvp(lambda a, b: (a * b, paddle.ones([2]), a.argmax()), [x, v])
    close(moving, X[0] + X[1])
    assert (still.tolist(), counted.item()) == ([0, 0], 0)


def test_forward_mode_nests():
    v = paddle.to_tensor(X[1])
    _, second = autograd.jvp(lambda x: autograd.jvp(lambda z: wave(z).sum(), x, v)[1], leaf(X[0]), v)
    close(second, X[1] @ CURVES[0] @ X[1])


@pytest.mark.parametrize("prim", [False, True])
@pytest.mark.parametrize("batch", [2, -1])
def test_static_mode(block, prim, batch):
    x = paddle.static.data("x", [batch, 3], "float64")
    x.stop_gradient = False
    if prim:
        autograd.enable_prim()
    y = wave(x)
    pairs = [
        (autograd.grad(y, x), SLOPES.sum(1)),
        (autograd.vjp(wave, x)[1], SLOPES.sum(1)),
        (autograd.jvp(wave, x, x)[1], np.einsum("bki,bi->bk", SLOPES, X)),
        (autograd.Jacobian(wave, x, is_batched=True)[:], SLOPES),
        (autograd.Hessian(lambda z: wave(z).sum(1), x, is_batched=True)[:, 1], CURVES[:, 1]),
        (jacobian(y, x, batch_axis=0)[:, 2], SLOPES[:, 2]),
    ]
    if prim:
        pairs.append((autograd.forward_grad([y], [x])[0], SLOPES.sum(2)))
    else:
        with pytest.raises(RuntimeError, match="enable_prim"):
            autograd.forward_grad(y, x)
    assert any(op.type == "sin_grad" for op in block.ops) != prim
    results = paddle.static.Executor().run(feed={"x": X}, fetch_list=[variable for variable, _ in pairs])
    for result, (_, expected) in zip(results, pairs):
        close(result, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jacobian(wave(x), x), ValueError, "0-D or 1-D"),
        (lambda x: jacobian(wave(x), x, batch_axis=1), ValueError, "None or 0"),
        (lambda x: jacobian(wave(x)[:1], x, batch_axis=0), ValueError, "different sizes"),
        (lambda x: jacobian(X, x), TypeError, "must be tensors"),
        (lambda x: jacobian(wave(x), x, 0)[:, 4], IndexError, "row 4"),
        (lambda x: jacobian(wave(x), x, 0)[0, 0, 0, 0], IndexError, "too many"),
        (lambda x: hessian(wave(x), x, 0), ValueError, "one element per sample"),
        (lambda x: autograd.Hessian(wave, x), RuntimeError, "one element"),
        (lambda x: autograd.vjp(wave, x, x), RuntimeError, "shapes"),
        (lambda x: autograd.jvp(wave, x, [x, x]), RuntimeError, "shapes"),
        (lambda x: autograd.grad(x, x), AssertionError, "static mode"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(X))


def test_a_second_gradient_is_zero_for_an_input_that_only_lent_its_unknown_shape(block):
    x = paddle.static.data("x", [-1, 3], "float64")
    x.stop_gradient = False
    second = autograd.grad(autograd.grad(x.reshape([3, 2]).sin(), x), x)
    close(paddle.static.Executor().run(feed={"x": X}, fetch_list=[second])[0], -np.sin(X))
