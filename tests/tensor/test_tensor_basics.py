"""Making tensors, their attributes, printing, copying and exchange."""

import inspect
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan._engine.core import views


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, "bool"), (1, "int64"), (1.5, "float32"), (1j, "complex64"), ([], "float32"), ([np.int32(1)], "int64"),
        (np.float64(1), "float64"), (np.ones(2), "float64"), ([np.ones(2)], "float32"),
        (np.ones(2, ">i4"), "int32"), (np.ones(2, np.uint16), "bfloat16"), ([paddle.ones([2], "int32")], "int32"),
    ],
)  # fmt: skip
def test_to_tensor_infers_the_dtype(data, dtype):
    assert paddle.to_tensor(data).dtype is getattr(paddle, dtype)


def test_to_tensor_and_numpy_copy():
    array = np.zeros(2)
    x = paddle.to_tensor(array)
    array[0] = x.numpy()[1] = np.asarray(x)[1] = 1
    assert x.tolist() == [0, 0]


def test_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        made = [paddle.to_tensor(1.5), paddle.zeros([1]), paddle.rand([1]), paddle.arange(2.0), paddle.eye(1)]
    finally:
        paddle.set_default_dtype(np.float32)
    assert {x.dtype for x in made} == {paddle.float64}
    assert paddle.get_default_dtype() == "float32"


def test_constants_are_not_shared():
    paddle.full([], 2.0).add_(1)
    paddle.zeros([2]).fill_(7)
    assert (paddle.ones([]) * 2.0).item() == 2
    assert paddle.zeros([2]).tolist() == [0, 0]


def test_shape_and_size():
    x = paddle.zeros(2, 3)
    assert x.shape == [2, 3]
    assert x.shape == (2, 3)
    assert repr((1,) + x.shape[:1] + [4]) == "paddle.Size([1, 2, 4])"
    assert (x.size, x.size(), x.size(-1), x.numel().item(), x.dim(), len(x)) == (6, [2, 3], 3, 6, 2, 2)
    assert x.name != x.clone().name


def test_python_conversions():
    x = paddle.to_tensor([[1.5, 2.5]])
    assert (x.item(1), x.item(0, 0), float(x[0, 0]), int(x[0, 1]), bool(x[0, :1])) == (2.5, 1.5, 1.5, 2, True)
    assert f"{x[0, 0]:.2f} {x[0, 1]}" == "1.50 2.5"
    assert [row.tolist() for row in x] == [[1.5, 2.5]]
    assert 2.5 in x
    assert {x: 1}[x] == 1
    assert x not in (None, "x")
    assert "abc"[paddle.to_tensor(1)] == "b"


HEAD = "Tensor(shape={}, dtype={}, place=Place(cpu), stop_gradient=True,\n       {})"


@pytest.mark.parametrize(
    ("data", "body"),
    [
        (1.0, "1."),
        ([1.5, -20, 0], "[1.50000000, -20.      ,  0.       ]"),
        ([[True, False]], "[[True , False]]"),
        ([1 + 2j], "[(1.00000000+2.00000000j)]"),
        ([[], []], "[[],\n        []]"),
        ([[[1, 2]], [[3, 40]]], "[[[1 , 2 ]],\n\n        [[3 , 40]]]"),
        (list(range(1001)), "[0   , 1   , 2   , ..., 998 , 999 , 1000]"),
        ([0.25] * 7, "[" + "0.25000000, " * 5 + "0.25000000,\n        0.25000000]"),
    ],
)
def test_printing(data, body):
    x = paddle.to_tensor(data)
    assert str(x) == HEAD.format(list(x.shape), str(x.dtype)[7:], body)


def test_print_options():
    paddle.set_printoptions(precision=2, sci_mode=True, threshold=3, edgeitems=1)
    try:
        assert str(paddle.arange(4.0) / 3).endswith("[0.00e+00, ..., 1.00e+00])")
    finally:
        paddle.set_printoptions(8, 1000, 3, False)


@pytest.mark.parametrize("module", [paddle, paddle.linalg, paddle.fft, paddle.geometric, paddle.nn.functional])
def test_every_function_can_be_pickled_for_a_worker(module):
    functions = list(filter(inspect.isfunction, [getattr(module, name) for name in module.__all__]))
    assert pickle.loads(pickle.dumps(functions)) == functions != []


def test_memory_is_shared_with_numpy():
    array = np.zeros((2, 3), np.float32)
    tensors = [paddle.from_numpy(array), paddle.from_dlpack(array), paddle.from_dlpack(array.__dlpack__())]
    for x in tensors:
        x[0] += 1
    assert array[:, 0].tolist() == [3, 0]
    assert np.from_dlpack(tensors[0].T).T.ctypes.data == array.ctypes.data
    assert paddle.from_dlpack(array, copy=True).data_ptr() != array.ctypes.data
    assert paddle.from_dlpack(paddle.to_dlpack(tensors[0])).data_ptr() == array.ctypes.data


def test_read_only_memory_is_never_written():
    array = np.frombuffer(bytes(8), np.float32)
    paddle.from_numpy(array).fill_(1)
    assert not array.any()


def test_physical_layout_never_shows():
    values = np.arange(24.0).reshape(2, 3, 4)
    for look in (
        lambda x: (x.strides, x[:, 1].strides, x.is_contiguous(), x[1].is_contiguous(), x[:, 1].is_contiguous()),
        lambda x: (x.view([6, 4])[1].zero_().shape, x.tolist()),
        lambda x: (x.flatten()[5:].zero_().shape, x.tolist()),
        lambda x: (np.from_dlpack(x).strides, x[1].data_ptr() - x.data_ptr()),
        lambda x: x.view("int32").tolist(),
    ):
        plain, moved = paddle.to_tensor(values), paddle.to_tensor(values)
        views.rearrange(moved, (2, 0, 1))
        assert look(moved) == look(plain)


def test_keyword_spellings_and_out():
    x, out = paddle.arange(6.0).reshape(2, 3), paddle.empty([0])
    assert paddle.sum(input=x, dim=1, out=out) is out
    assert out.tolist() == [3, 12]
    assert x.transpose(0, 1).shape == x.permute(1, 0).shape == x.view(3, 2).shape == [3, 2]
    assert not paddle.ones(size=[1], device="cpu", requires_grad=True).stop_gradient
    assert "out" not in inspect.signature(paddle.abs_).parameters


def test_assigning_to_a_parameter_leaves_it_a_leaf():
    weight = paddle.ones([2], requires_grad=True)
    paddle.assign(weight * 3, weight)
    assert (weight.tolist(), weight.is_leaf, weight.stop_gradient) == ([3, 3], True, False)


X = paddle.ones([2, 3])


@pytest.mark.parametrize(
    ("call", "error", "pattern"),
    [
        (lambda: paddle.zeros([1 << 30, 1 << 30]), MemoryError, "ResourceExhausted"),
        (lambda: paddle.arange(1 << 60), MemoryError, "ResourceExhausted"),
        (lambda: X.tile([1 << 30, 1 << 30]), MemoryError, "ResourceExhausted"),
        (lambda: paddle.zeros([-1]), ValueError, "negative"),
        (lambda: paddle.to_tensor(None), TypeError, "NoneType"),
        (lambda: paddle.to_tensor(["a"]), ValueError, "numbers"),
        (lambda: paddle.exp(np.ones(2)), ValueError, "exp: argument 'x' must be Tensor, but got ndarray"),
        (lambda: paddle.concat([X, None]), ValueError, r"'x\[1\]' must be Tensor"),
        (lambda: X.astype("real"), TypeError, "'real' not understood"),
        (lambda: X + X.T, ValueError, r"\[2, 3\] and \[3, 2\] cannot be broadcast"),
        (lambda: X + X.astype("int64"), TypeError, "float32 and int64"),
        (lambda: X @ X, ValueError, "transpose"),
        (lambda: X.sum(2), ValueError, r"range \[-2, 2\)"),
        (lambda: X.sum(axis=0, dim=1), ValueError, "alias"),
        (lambda: X.reshape([4]), ValueError, "6 elements"),
        (lambda: X.T.view([6]), ValueError, "reshape"),
        (lambda: X.split(2, 1), ValueError, "equal parts"),
        (lambda: X.set_value(np.ones((2, 3))), AssertionError, "float64"),
        (lambda: X[0].add_(X), ValueError, "out-of-place"),
        (lambda: bool(X), AssertionError, "one element"),
        (lambda: X.item(), ValueError, "single element"),
        (lambda: X.long() // 0, ValueError, "division by zero"),
        (lambda: X.cuda(), ValueError, "CUDA"),
        (lambda: paddle.set_device("gpu"), ValueError, "'cpu'"),
        (lambda: paddle.multinomial(X, 4), ValueError, "cannot draw 4"),
    ],
)
def test_bad_input(call, error, pattern):
    with pytest.raises(error, match=pattern):
        call()
    assert X.sum().item() == 6


def test_seed_and_state_repeat_the_stream():
    paddle.seed(3)
    first, state, second = paddle.rand([5]).tolist(), paddle.get_rng_state(), paddle.rand([5]).tolist()
    paddle.set_rng_state(state)
    assert paddle.rand([5]).tolist() == second != first
    paddle.seed(3)
    paddle.uniform([5], seed=9)
    assert paddle.rand([5]).tolist() == first


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda n: paddle.uniform([n], min=-1, max=3), 1, 4 / 3),
        (lambda n: paddle.normal(2, 0.5, [n]), 2, 0.25),
        (lambda n: paddle.normal(paddle.ones([n]), 2.0), 1, 4),
        (lambda n: paddle.randint(-1, 3, [n]), 0.5, 1.25),
        (lambda n: paddle.bernoulli(paddle.full([n], 0.2)), 0.2, 0.16),
        (lambda n: paddle.empty([n]).exponential_(2), 0.5, 0.25),
        (lambda n: paddle.multinomial(paddle.to_tensor([1.0, 0, 3]), n, True), 1.5, 0.75),
        (lambda n: paddle.multinomial(paddle.to_tensor([1.0, 0, 3]).expand([n, 3]), 2)[:, 0], 1.5, 0.75),
    ],
)
def test_distributions(draw, mean, variance):
    paddle.seed(0)
    sample = draw(20000).numpy()
    assert sample.mean() == pytest.approx(mean, abs=4 * (variance / 20000) ** 0.5)
    assert sample.var() == pytest.approx(variance, rel=0.06)


def test_randperm():
    paddle.seed(0)
    order = paddle.randperm(50).tolist()
    assert order != sorted(order) == list(range(50))


def test_the_constants_work_in_expressions():
    assert paddle.ones([2])[paddle.newaxis].shape == [1, 2]
    values = paddle.to_tensor([paddle.pi, paddle.e, paddle.inf, paddle.nan], "float64")
    np.testing.assert_array_equal(values.numpy(), [np.pi, np.e, np.inf, np.nan])
