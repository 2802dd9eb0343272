"""Products, convolution, attention and recurrent layers through the libraries, against the CPU in float64.

Each test runs on the simulated machine, and with `-m gpu` on a real one.
"""

from unittest import mock

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from cuda import fake_blas
from cuda.simulation import REAL, gpus, simulated
from ops.harness import running
from sampan._engine.backends.cuda import blas, convolution, dnn_attention, sessions

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


@pytest.fixture(params=["simulated", REAL])
def counts(request):
    """The calls that the simulated machine has seen, or None on a real one."""
    with gpus(request.param) as machine:
        yield machine and machine.counts


@pytest.fixture
def machine():
    with simulated() as found:
        yield found


def draw(*shape, dtype="float32"):
    """Values that the dtype holds exactly."""
    values = np.random.default_rng([len(shape), *shape]).standard_normal(shape)
    with running("reference"):
        return paddle.to_tensor(values).astype(dtype).astype("float64").numpy()


def outcome(function, arrays, dtype, place, gradients):
    with running("reference"):
        made = [paddle.to_tensor(x).astype(dtype if x.dtype == np.float64 else x.dtype.name) for x in arrays]
    inputs = [x.to(place) for x in made]
    wanted = [x for x in inputs[:gradients] if x.is_floating_point()]
    for x in wanted:
        x.stop_gradient = False
    results = function(*inputs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if wanted:
        with running("reference"):
            seeds = [paddle.to_tensor(np.round(4 * draw(*y.shape)) / 4).astype(dtype).to(place) for y in results]
        results += paddle.grad(results, wanted, seeds)
    assert all(y.place.is_gpu_place() == (place != "cpu") for y in results)
    with running("reference"):
        return [y.cpu().astype("float64").numpy() for y in results]


def check(function, *arrays, dtype="float32", gradients=9):
    """Compares the results, and the gradients of the leading inputs."""
    with running("reference"):
        expected = outcome(function, arrays, "float64", "cpu", gradients)
    for found, wanted in zip(outcome(function, arrays, dtype, "gpu", gradients), expected, strict=True):
        scale = max(np.abs(wanted).max(initial=0), 1)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=TOLERANCES[dtype] * scale)


def called(counts, **expected):
    assert counts is None or {name: counts[name] for name in expected} == expected


# Products


def test_a_batch_longer_than_an_axis_of_a_grid(counts):
    check(paddle.matmul, draw(70_000, 2, 3), draw(70_000, 3, 2), gradients=0)
    called(counts, cublasLtMatmul=3)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_linear_layer_is_three_calls_in_its_own_dtype(counts, dtype):
    x, w, bias = (draw(*shape, dtype=dtype) for shape in [(2, 3, 5), (5, 7), (7,)])
    check(F.linear, x, w, bias, dtype=dtype, gradients=0)
    called(counts, cublasLtMatmul=1, launch=0)
    check(F.linear, x, w, bias, dtype=dtype)
    called(counts, cublasLtMatmul=4)


@pytest.mark.parametrize(
    ("left", "right", "view", "calls"),
    [
        ((5, 3), (7, 5), lambda x, y: (x.T, y.T), 1),
        ((3, 9), (9, 7), lambda x, y: (x[:, 1:6], y[3:8, 1:]), 1),
        ((4, 3, 5), (4, 7, 5), lambda x, y: (x, y.mT), 1),
        ((3, 5), (4, 5, 7), lambda x, y: (x, y), 1),
        ((2, 1, 3, 5), (6, 5, 7), lambda x, y: (x, y), 2),
        ((3, 4, 2, 5), (3, 6, 2, 5), lambda x, y: (x.transpose([0, 2, 1, 3]), y.transpose([0, 2, 3, 1])), 2),
        ((1, 5), (5, 1), lambda x, y: (x, y), 1),
        ((4, 3), (3, 4), lambda x, y: (x[:, 1:2], y[1:2]), 1),
        ((4, 3), (4, 3), lambda x, y: (x[:, 1], y[:, 2]), 1),
    ],
)
def test_cublas_takes_strided_operands_as_they_lie(counts, left, right, view, calls):
    check(lambda x, y: paddle.matmul(*view(x, y)), draw(*left), draw(*right), gradients=0)
    called(counts, cublasLtMatmul=calls, launch=0)


@pytest.mark.parametrize(
    ("left", "right", "view"),
    [
        ((3, 10), (5, 7), lambda x, y: (x[:, ::2], y[::-1])),
        ((1, 5), (4, 5, 7), lambda x, y: (x.expand([4, 3, 5]), y[::-1])),
        ((5, 1, 2, 3), (6, 3, 2), lambda x, y: (x, y)),
        ((3, 4, 5), (5, 2), lambda x, y: (x.transpose([1, 0, 2]), y)),
        ((3, 0), (0, 2), lambda x, y: (x, y)),
    ],
)
def test_other_operands_are_copied(counts, left, right, view):
    check(lambda x, y: paddle.matmul(*view(x, y)), draw(*left), draw(*right), gradients=0)
    called(counts, cublasLtMatmul=int(0 not in left))


@pytest.mark.parametrize(("depth", "width"), [(4, 1), (1, 4), (0, 4)])
def test_a_bias_that_the_library_is_not_given(counts, depth, width):
    check(F.linear, draw(3, depth), draw(depth, width), draw(width), gradients=0)


def test_integers_are_multiplied_on_the_device(counts):
    x, y = np.arange(24).reshape(2, 3, 4) << 31, np.arange(20).reshape(4, 5) - 7
    product = paddle.matmul(paddle.to_tensor(x, place="gpu"), paddle.to_tensor(y, place="gpu"))
    called(counts, download=0, cublasLtMatmul=0)
    np.testing.assert_array_equal(product.numpy(), x @ y)


def test_tf32_follows_paddles_flags(machine):
    names = ["FLAGS_cublas_allow_tf32", "FLAGS_cudnn_allow_tf32"]
    usual = paddle.get_flags(names)
    assert list(usual.values()) == [False, True]
    x, one = (paddle.to_tensor(np.full((1, 1, 1, 1), value, "f"), place="gpu") for value in (1 + 2**-20, 1))

    def rounded():
        return [paddle.matmul(x, one).item() == 1, F.conv2d(x, one).item() == 1]

    assert rounded() == [False, True]
    paddle.set_flags({name: not on for name, on in usual.items()})
    try:
        assert rounded() == [True, False]
    finally:
        paddle.set_flags(usual)


# Convolution


@pytest.mark.parametrize(
    ("function", "x", "w", "options"),
    [
        (F.conv1d, (2, 4, 9), (6, 2, 3), {"stride": 2, "padding": 1, "groups": 2}),
        (F.conv2d, (2, 3, 7, 6), (3, 1, 3, 2), {"dilation": (1, 2), "padding": 1, "groups": 3}),
        (F.conv2d, (2, 6, 6, 3), (4, 3, 3, 3), {"stride": 2, "padding": "SAME", "data_format": "NHWC"}),
        (F.conv2d, (1, 2, 8, 5), (3, 2, 2, 1), {"stride": (3, 1), "padding": [1, 0, 2, 2]}),
        (F.conv3d, (1, 2, 4, 3, 5), (3, 2, 2, 3, 1), {"padding": (0, 1, 0), "stride": (1, 1, 2)}),
        (F.conv2d_transpose, (2, 4, 3, 3), (4, 2, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}),
        (F.conv1d_transpose, (2, 2, 4), (2, 3, 2), {"stride": 3, "padding": [2, 0], "output_padding": 2}),
    ],
)
def test_convolution_and_its_gradients(counts, function, x, w, options):
    check(lambda x, w: function(x, w, **options), draw(*x), draw(*w))
    called(counts, cudnnConvolutionForward=1, cudnnConvolutionBackwardData=1, cudnnConvolutionBackwardFilter=1)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_convolution_with_a_bias(counts, dtype):
    arrays = (draw(*shape, dtype=dtype) for shape in [(2, 3, 5, 5), (4, 3, 3, 3), (4,)])
    check(lambda x, w, bias: F.conv2d(x, w, bias, padding=1), *arrays, dtype=dtype)


def test_a_bias_fuses_with_the_activation(machine):
    x, w, bias = (paddle.to_tensor(draw(*shape), "float32", place="gpu") for shape in [(1, 1, 4), (1, 1, 2), (1,)])
    compiled = paddle.jit.to_static(lambda x: F.relu(F.conv1d(x, w, bias)))
    while not compiled._compiled.replays:
        machine.counts.clear()
        compiled(x)
    called(machine.counts, launch=1, cudnnConvolutionForward=1)


def test_channels_last_images_are_not_copied_unless_they_are_misaligned(counts):
    def twice(x, w):
        return [F.conv2d(part, w.transpose([0, 3, 1, 2]), data_format="NHWC") for part in (x[:1], x[1:])]

    check(twice, draw(2, 3, 3, 3), draw(2, 2, 2, 3), gradients=0)
    called(counts, launch=0, copy=1)


def test_a_batch_beyond_cudnns_indices_is_divided(counts, monkeypatch):
    monkeypatch.setattr(convolution, "MOST_ELEMENTS", 9 * 2 * 11)
    check(F.conv1d, draw(19, 2, 11), draw(1, 2, 3))
    called(counts, cudnnConvolutionForward=3, cudnnConvolutionBackwardFilter=3)


def test_an_empty_batch_gives_the_weight_a_zero_gradient(counts):
    check(F.conv2d, draw(0, 2, 4, 4), draw(3, 2, 3, 3))


# Attention


def attend(causal):
    return lambda q, k, v, mask=None: F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)


def heads(dtype, keys=10, shared=2):
    return draw(2, 9, 2, 8, dtype=dtype), draw(2, keys, shared, 8, dtype=dtype), draw(2, keys, shared, 16, dtype=dtype)


@pytest.mark.parametrize(("dtype", "causal", "shared"), [("float16", True, 2), ("bfloat16", False, 1)])
def test_halves_attend_through_cudnn(counts, dtype, causal, shared):
    check(attend(causal), *heads(dtype, shared=shared), dtype=dtype)
    called(counts, sdpa=1, sdpa_backward=1, cublasLtMatmul=0)


def test_slices_of_one_projection_are_not_copied(counts):
    check(lambda x: attend(True)(*x.unbind(2)), draw(1, 8, 3, 2, 8, dtype="float16"), dtype="float16", gradients=0)
    called(counts, sdpa=1, launch=1)  # it fills the totals


@pytest.mark.parametrize("causal", [False, True])
def test_a_query_that_sees_no_key_gives_zeros(counts, causal):
    mask = np.ones((2, 1, 1, 10), bool)
    mask[0, ..., :3] = mask[1] = False
    check(attend(causal), *heads("float16"), mask, dtype="float16")
    called(counts, sdpa=1, sdpa_backward=1)


def test_a_row_that_is_masked_with_a_huge_number_keeps_its_gradient(counts):
    mask = draw(9, 10, dtype="bfloat16")
    mask[2], mask[:, 7] = -(2.0**30), -np.inf
    shifted = np.where(mask == -(2.0**30), 0, mask)

    def function(q, k, v, huge, small):  # even float64 would lose digits to it
        return attend(False)(q, k, v, small if q.place.is_cpu_place() else huge)

    check(function, *heads("bfloat16"), mask, shifted, dtype="bfloat16", gradients=3)


def test_attention_with_dropout_keeps_halves_on_the_tensor_cores(machine, monkeypatch):
    computes, create = [], blas.library.MatmulDescCreate
    monkeypatch.setattr(blas.library, "MatmulDescCreate", lambda *given: (computes.append(given[1]), create(*given)))

    def function(q, k, v):
        paddle.seed(1)
        return F.scaled_dot_product_attention(q, k, v, dropout_p=0.5)

    check(function, *heads("float16"), dtype="float16")
    assert set(computes) == {fake_blas.CONSTANTS["CUBLAS_COMPUTE_32F_FAST_TF32"]}


def test_attention_falls_back_to_products(machine, monkeypatch):
    machine.lacks = ["sdpa_backward"]
    check(attend(True), *heads("float16", keys=11), dtype="float16")
    called(machine.counts, sdpa=1, sdpa_backward=0)
    monkeypatch.setattr(dnn_attention.frontend(), "pygraph", mock.Mock(side_effect=RuntimeError("two runtimes")))
    with pytest.warns(UserWarning, match="without cuDNN, and slower: two runtimes"):
        check(attend(True), *heads("float16", keys=12), dtype="float16", gradients=0)
    monkeypatch.setattr(sessions.of(0), "architecture", 75)
    check(attend(False), *heads("float16", keys=11), dtype="float16", gradients=0)
    called(machine.counts, sdpa=1)


# Recurrent layers


@pytest.mark.parametrize(
    ("kind", "options", "lengths"),
    [
        ("LSTM", {}, None),
        ("LSTM", {"direction": "bidirect", "time_major": True}, [3, 1, 0]),
        ("GRU", {"direction": "bidirect"}, [2, 3, 1]),
        ("SimpleRNN", {"activation": "relu"}, None),
    ],
)
def test_recurrent_layers(counts, kind, options, lengths):
    with running("reference"):
        layer = getattr(paddle.nn, kind)(4, 5, **options)
    states = [draw(1 + ("direction" in options), 3, 5) / (1 + at) for at in range(1 + (kind == "LSTM"))]
    weights = [draw(*x.shape) / (2 + at) for at, x in enumerate(layer.parameters())]

    def function(x, *rest):
        given, own = rest[: len(states)], iter(rest[len(states) :])
        for cell in layer.sublayers():
            cell._parameters.update({name: next(own) for name in cell._parameters})
        out, last = layer(
            x, given if kind == "LSTM" else given[0], lengths and paddle.to_tensor(lengths, place=x.place)
        )
        return out, *(last if kind == "LSTM" else [last])

    check(function, draw(3, 3, 4), *states, *weights, gradients=99)
    directions = len(states[0])
    called(counts, cublasLtMatmul=directions * (1 + 3 + 3 + 3))
