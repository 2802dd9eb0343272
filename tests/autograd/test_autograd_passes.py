"""backward, grad, modes and hooks."""

import gc
import threading
import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan._engine.autodiff import leaves


def leaf(*values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def test_gradients_accumulate_and_clear():
    x = leaf(1, 2)
    assert x.grad is None
    for _ in range(2):
        (x * x).backward()
    assert x.grad.tolist() == x.gradient().tolist() == [4, 8]
    x.grad.scale_(0.5)
    assert x.grad.tolist() == [2, 4]
    x.clear_grad()
    x.grad[0] = 1
    x.sum().backward()
    assert x.grad.tolist() == [2, 1]
    x.clear_gradient(False)
    assert x.grad is None


def test_gradients_share_no_memory():
    x, y, seed = leaf(1), leaf(2), paddle.ones([1], "float64")
    (x + y).backward(seed)
    x.grad.zero_()
    paddle.grad(x + y, x, seed)[0].zero_()
    paddle.grad(x, x)[0].zero_()
    assert (y.grad.item(), seed.item(), paddle.grad(x, x)[0].item()) == (1, 1, 1)
    x.grad = seed
    seed.zero_()
    assert x.grad.item() == 1


def test_second_backward():
    x = leaf(3)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()
    assert x.grad.item() == 12


@pytest.mark.parametrize(
    "write",
    [lambda y: y.add_(1), lambda y: y[:1].zero_(), lambda y: y.detach().__setitem__([0], 1), lambda y: y.unsqueeze_(0)],
)
def test_changing_a_saved_tensor_is_an_error(write):
    y = leaf(1, 2) * 2
    z = y * y
    write(y)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        z.backward()


def test_several_roots():
    x = leaf(1, 2)
    paddle.autograd.backward([x * 2, x * x], [None, paddle.to_tensor([1.0, 10.0])])
    assert x.grad.tolist() == [4, 42]


def test_grad_to_fourth_order():
    x = leaf(2)
    y, found = x**5, []
    for _ in range(4):
        (y,) = paddle.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [80, 160, 240, 240]
    assert x.grad is None


def test_grad_arguments():
    x, unused = leaf(2), leaf(1)
    middle = x * x
    y = middle * x
    assert [g.item() for g in paddle.grad(y, [x, middle], retain_graph=True)] == [12, 2]
    assert paddle.grad(y, x, no_grad_vars=[middle], retain_graph=True)[0].item() == 4
    assert paddle.grad(y, [unused], allow_unused=True, retain_graph=True) == [None]
    with pytest.raises(ValueError, match="allow_unused"):
        paddle.grad(y, unused)
    with pytest.raises(AssertionError, match="shape"):
        paddle.grad(y, x, paddle.ones([2]))


def test_modes():
    x, seen = leaf(1), []

    @paddle.no_grad()
    def generate():
        yield (x * 2).stop_gradient
        yield (x * 2).stop_gradient

    assert [(item, paddle.is_grad_enabled()) for item in generate()] == [(True, True)] * 2
    assert paddle.no_grad(lambda: x * 2)().stop_gradient
    assert paddle.set_grad_enabled(False)(lambda: x * 2)().stop_gradient
    with paddle.set_grad_enabled(False):
        with paddle.enable_grad():
            assert not (x * 2).stop_gradient
        thread = threading.Thread(target=lambda: seen.append(paddle.is_grad_enabled()))
        thread.start()
        thread.join()
        assert seen == [True]
        assert (x * 2).stop_gradient
    with pytest.raises(KeyError), paddle.no_grad():
        raise KeyError
    assert paddle.is_grad_enabled()


def test_hooks_run_in_order_on_the_whole_gradient():
    x = leaf(1)
    y = x * 2
    y.retain_grads()
    y.register_hook(lambda g: g + 1)
    y.register_hook(lambda g: g.scale_(10))
    removed = y.register_hook(lambda g: g * 0)
    x.register_hook(lambda g: -g.astype("float32"))
    assert (removed.remove(), removed.remove()) == (True, False)
    (y + y + x).backward()
    assert (y.grad.item(), x.grad.item(), x.grad.dtype) == (30, -61, paddle.float64)


def test_a_bad_hook_changes_no_gradient():
    x, y = leaf(1), leaf(2)
    y.register_hook(lambda g: g.tile([2]))
    with pytest.raises(ValueError, match="that shape"):
        (x * y).backward()
    assert (x.grad, y.grad) == (None, None)
    with pytest.raises(RuntimeError, match="stop_gradient"):
        x.detach().register_hook(print)


def test_row_sparse_gradient():
    table = paddle.nn.Embedding(5, 2, sparse=True)
    table(paddle.to_tensor([1, 1, 3])).sum().backward()
    grad = table.weight.grad
    assert (grad.is_selected_rows(), grad.rows(), grad.tolist()) == (True, [1, 1, 3], [[1, 1]] * 3)
    assert not table.weight.is_selected_rows()


def test_graphs_are_freed_without_the_collector():
    gc.disable()
    try:
        y = leaf(1, 2).exp()
        y.retain_grads()
        y[:1].add_(1)
        watched = weakref.ref(y._data)
        del y
        assert watched() is None
    finally:
        gc.enable()


def test_threads_that_share_a_leaf_lose_no_gradient(monkeypatch):
    x, summed = paddle.to_tensor([1.0], stop_gradient=False), leaves.summed
    x.sum().backward()
    other = threading.Thread(target=(x * 10).backward)

    def overtaken(a, b):
        monkeypatch.undo()
        other.start()
        other.join()
        return summed(a, b)

    monkeypatch.setattr(leaves, "summed", overtaken)
    (x * 100).backward()
    assert x.grad.item() == 111


def test_numpy_reads_a_jacobian():
    x = leaf(1, 2)
    assert np.array(paddle.autograd.jacobian(x * x, x)).tolist() == [[2, 0], [0, 4]]
