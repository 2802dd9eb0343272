"""What the shortcuts that were made for speed must not change."""

import numpy as np
import pytest

import paddle
from jit.agreement import replays
from ops.harness import running
from sampan._engine.backends.cpu.steps import KernelStep


@pytest.mark.parametrize("kernels", ["reference", "generated"])
def test_a_seeded_permutation_is_that_of_numpys_stream(kernels):
    with running(kernels):
        for seed in (0, 5, 2**63 + 12345):
            paddle.seed(seed)
            for draw, count in enumerate([0, 1, 2, 3, 7, 256, 257, 5000]):
                stream = np.random.Generator(np.random.SFC64(np.array([seed, draw], np.uint64).view(np.uint32)))
                np.testing.assert_array_equal(paddle.randperm(count).numpy(), stream.permutation(count))


@pytest.mark.parametrize("size", [6, 40])
def test_a_float32_inverse_is_computed_in_float64(size):
    x = np.random.default_rng(0).standard_normal((size, size)).astype(np.float32)
    expected = np.linalg.inv(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(paddle.inverse(paddle.to_tensor(x)).numpy(), expected, rtol=1.2e-7)


@pytest.mark.parametrize("shape", [[0], [0, 4], [2, 0]])
def test_an_empty_result_takes_any_index_as_in_paddle(shape):
    """Only the reference, which is for debugging, still looks at it."""
    with running("generated"):
        x, row, index = paddle.zeros(shape), paddle.ones([1, *shape[1:]]), paddle.to_tensor([3])
        assert paddle.scatter(x, index, row).shape == paddle.index_add(x, index, 0, row).shape == shape


def test_bincount_refuses_the_largest_integer():
    with running("reference"), pytest.raises(MemoryError):
        paddle.bincount(paddle.to_tensor([2**63 - 1, 5]))


@pytest.mark.parametrize(
    "write", [lambda x: x.zero_(), lambda x: x.__setitem__(0, 0), lambda x: x.__setitem__(paddle.to_tensor([0, 1]), 0)]
)
@pytest.mark.parametrize(
    ("pick", "index"),
    [
        (paddle.gather, [2, 1]),
        (paddle.Tensor.__getitem__, [2, 1]),
        (paddle.Tensor.__getitem__, [False, True, True]),
        (lambda x, index: paddle.take_along_axis(x, index, 0), [2, 1]),
    ],
)
def test_indices_may_change_before_backward(pick, index, write):
    with running("reference"):
        x, index = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False), paddle.to_tensor(index)
        picked = pick(x, index)
        write(index)
        picked.sum().backward()
    assert x.grad.tolist() == [0, 1, 1]


@pytest.mark.parametrize("compiled", [False, True])
def test_normalization_and_updates_run_with_denormals_flushed(compiled, monkeypatch):
    paddle.seed(0)
    norm, x = paddle.nn.LayerNorm(40), paddle.randn([9, 40])
    optimizer = paddle.optimizer.Adam(parameters=norm.parameters())
    norm(x).backward()
    optimizer.step()
    made, make = [], KernelStep.__init__
    monkeypatch.setattr(KernelStep, "__init__", lambda self, *given: (made.append(given[0]), make(self, *given))[1])
    with running("generated"):
        function = paddle.jit.to_static(norm) if compiled else norm
        for _ in range(4):
            y = function(x)
        assert not compiled or replays(function)
        optimizer.step()
        assert made and all(kernel.flushes for kernel in made)
        assert (y * 1e-41).numpy().any()


def test_a_tiny_epsilon_is_not_flushed():
    with running("generated"):
        assert not paddle.nn.functional.layer_norm(paddle.ones([9, 40]), 40, epsilon=1e-40).numpy().any()
