import gc
import random
import tracemalloc
import warnings

import numpy as np
import pytest

import paddle
from ops.harness import running
from paddle import nn
from sampan.autograd._recompute import recompute, recompute_sequential


@pytest.fixture(autouse=True)
def _reference():
    with running("reference"):
        yield


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def block():
    paddle.seed(3)
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Dropout(0.5), nn.Tanh(), nn.Linear(6, 4))


def trained(call, compiled=False):
    net, x = block(), paddle.rand([5, 4])
    optimizer = paddle.optimizer.SGD(0.1, net.parameters())

    def step(x):
        loss = (call(net, x) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    step = paddle.jit.to_static(step) if compiled else step
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        losses = [float(step(x)) for _ in range(6)]
    assert not compiled or step._compiled.replays >= 2
    return np.concatenate([losses, paddle.rand([2]).numpy(), *[x.numpy().ravel() for x in net.state_dict().values()]])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        recompute,
        lambda net, x: recompute(recompute, net, x, use_reentrant=False),
        lambda net, x: recompute_sequential({"segments": 2}, net, x),
        lambda net, x: recompute_sequential({"segments": 5}, list(net), x),
    ],
)
def test_training_has_the_same_draws_weights_and_statistics(call, compiled):
    np.testing.assert_allclose(trained(call, compiled), trained(plainly), rtol=1e-4, atol=1e-6)


def test_a_compiled_layer_can_be_recomputed():
    compiled = paddle.jit.to_static(lambda net, x: net(x))
    np.testing.assert_array_equal(trained(lambda net, x: recompute(compiled, net, x)), trained(plainly))


def test_nests_captured_tensors_python_draws_and_second_derivatives():
    def gradients(call):
        random.seed(0), np.random.seed(0)
        x, w = (paddle.to_tensor(values, stop_gradient=False) for values in ([1.0, 2.0], [0.3, 0.4]))
        captured = w * 2

        def function(nest, *, power):
            value = nest["a"].pop() * paddle.to_tensor(random.random() + np.random.rand(), "float32")
            return {"y": (value * captured).sin() ** power, "note": None}

        (slope,) = paddle.grad(call(function, {"a": [x.exp()]}, power=3)["y"], x, create_graph=True)
        (slope**2).sum().backward()
        return [*slope.tolist(), *x.grad.tolist(), *w.grad.tolist(), random.random(), np.random.rand()]

    assert gradients(recompute) == pytest.approx(gradients(plainly), rel=1e-5)


def test_activations_are_not_kept():
    def held(call):
        x = paddle.ones([4000]).requires_grad_()
        call(chain, x)
        gc.collect()
        tracemalloc.start()
        y = call(chain, x)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        y.backward()
        return size

    def chain(x):
        for _ in range(30):
            x = x.sin()
        return x

    assert held(recompute) < held(plainly) / 4


def test_changes_between_the_two_runs_are_refused():
    net, x = block(), paddle.rand([5, 4])
    y = recompute(net, x)
    net.eval()
    with pytest.raises(RuntimeError, match="did something else"):
        y.backward()
    y = recompute(net, x)
    x.add_(x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.backward()
    with pytest.raises(ValueError, match="segments"):
        recompute_sequential({"segments": 6}, net, x)


def test_saved_tensors_hooks_serve_ops_pylayers_and_second_derivatives():
    class Square(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, dy):
            return 2 * ctx.saved_tensor()[0] * dy

    x, packed = paddle.to_tensor([0.5], stop_gradient=False), []
    with paddle.autograd.saved_tensors_hooks(lambda t: packed.append(1) or t.numpy(), paddle.to_tensor):
        y = Square.apply(x).exp()
    (slope,) = paddle.grad(y, x, create_graph=True)
    slope.backward()
    assert len(packed) == 2
    assert [float(slope), float(x.grad)] == pytest.approx([np.exp(0.25), 3 * np.exp(0.25)])
    with paddle.autograd.saved_tensors_hooks(lambda t: t, lambda t: t.numpy()):
        y = x.sin()
    with pytest.raises(ValueError, match="unpack_hook returned a ndarray"):
        y.backward()
