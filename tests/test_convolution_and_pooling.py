"""The public convolution and pooling calls. Literal results are PaddlePaddle 3.3.1's unless a test says otherwise."""

from unittest import mock

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn
from sampan._engine.backends.cpu import winograd
from sampan.nn import functional as F

NAN, INF = float("nan"), float("inf")


def ramp(*shape):
    return paddle.to_tensor(np.arange(np.prod(shape), dtype="float32").reshape(shape))


def ones(*shape):
    return paddle.to_tensor(np.ones(shape, "float32"))


def noise(*shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).standard_normal(shape), stop_gradient=False)


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-5, atol=1e-6)


def test_conv2d_follows_its_definition():
    x, w, bias = noise(2, 4, 7, 6), noise(6, 2, 3, 2, seed=1), noise(6, seed=2)
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 2), (0, 1)])
    expected = np.empty((2, 6, 4, 5))
    for image, filter_, row, column in np.ndindex(*expected.shape):
        patch = padded[image, filter_ // 3 * 2 :][:2, 2 * row : 2 * row + 3, column : column + 3 : 2]
        expected[image, filter_, row, column] = (patch * w.numpy()[filter_]).sum() + bias.numpy()[filter_]
    close(F.conv2d(x, w, bias, stride=[2, 1], padding=[1, 2, 0, 1], dilation=[1, 2], groups=2), expected)


@pytest.mark.parametrize("shape", [(7, 40, 18, 21), (3, 96, 8, 8)], ids=["by images", "by filters"])
def test_winograd_in_stages_is_as_good_as_the_plain_sum(shape, monkeypatch):
    monkeypatch.setattr(winograd, "_STAGE", 1 << 14)
    monkeypatch.setattr(winograd, "_MOVE", 0)  # or wide vectors would make the plain sum the cheaper
    monkeypatch.setattr(winograd, "pack", pack := mock.Mock(wraps=winograd.pack))
    arrays = [
        noise(*shape),
        noise(83, shape[1], 3, 3, seed=1),
        noise(83, seed=2),
        noise(shape[0], 83, *shape[2:], seed=3),
    ]
    results = []
    for dtype in ("float64", "float32"):  # float64 always takes the plain sum
        x, w, bias, dy = (paddle.to_tensor(array.numpy().astype(dtype), stop_gradient=False) for array in arrays)
        with running("generated", guard="end"):
            out = F.conv2d(x, w, bias, padding=1)
            results.append([tensor.numpy() for tensor in (out, *paddle.grad(out, [x, w], dy))])
    assert pack.call_count > 3
    for exact, rounded in zip(*results):
        assert (rounded - exact).std() < 2e-6 * exact.std()


@pytest.mark.parametrize(
    "padding", [1, [1, 1], (1, 1, 1, 1), [[0, 0], [0, 0], [1, 1], [1, 1]], "same", "SAME", np.array([1, 1])]
)
def test_every_spelling_of_padding(padding):
    out = F.conv2d(ramp(1, 2, 5, 5), ones(1, 2, 3, 3), stride=2, padding=padding)
    close(out.reshape([-1])[:8], [124, 204, 148, 276, 441, 312, 244, 384])


def test_channels_last_is_the_same_computation():
    x, w = noise(2, 3, 6, 5), noise(3, 3, 2, 2, seed=1)
    for call in (
        lambda x, **layout: F.conv2d(x, w, padding=1, **layout),
        lambda x, **layout: F.conv2d_transpose(x, w, stride=2, **layout),
        lambda x, **layout: F.max_pool2d(x, 2, **layout),
        lambda x, **layout: F.avg_pool2d(x, 3, 2, 1, **layout),
        lambda x, **layout: F.adaptive_avg_pool2d(x, [4, None], **layout),
    ):
        close(call(x.transpose([0, 2, 3, 1]), data_format="NHWC"), call(x).numpy().transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("arguments", "extents"),
    [
        ({}, [11, 11]),
        ({"padding": "same"}, [9, 9]),
        ({"output_size": [12, 11]}, [12, 11]),
        ({"output_padding": 1}, [12, 12]),
    ],
)
def test_transposed_extents(arguments, extents):
    assert F.conv2d_transpose(ramp(1, 2, 5, 5), ones(2, 3, 3, 3), stride=2, **arguments).shape == [1, 3, *extents]


def test_transposed_values():
    close(F.conv1d_transpose(ones(1, 2, 3), ones(2, 1, 3), padding=[1, 0], stride=2), [[[2, 4, 2, 4, 2, 2]]])


@pytest.mark.parametrize(
    ("mode", "amount", "numpy"), [("reflect", 4, "reflect"), ("replicate", 2, "edge"), ("circular", 5, "wrap")]
)
def test_padding_modes(mode, amount, numpy):
    layer, x = nn.Conv2D(2, 3, 3, padding=amount, padding_mode=mode), ramp(1, 2, 5, 6)
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (amount, amount), (amount, amount)], numpy)
    close(layer(x), F.conv2d(paddle.to_tensor(padded), layer.weight, layer.bias).numpy())


def test_a_layer_starts_as_paddles_does():
    paddle.seed(0)
    layer = nn.Conv2D(32, 64, 3, stride=2, padding=1, groups=2)
    assert layer.weight.shape == [64, 16, 3, 3]
    assert layer.weight.numpy().std() == pytest.approx((2 / (32 * 9)) ** 0.5, rel=0.05)
    assert not layer.bias.numpy().any()
    assert repr(layer) == "Conv2D(32, 64, kernel_size=[3, 3], stride=[2, 2], padding=1, groups=2, data_format=NCHW)"
    assert nn.Conv3DTranspose(4, 6, 2, groups=2, bias_attr=False).parameters()[-1].shape == [4, 3, 2, 2, 2]


def test_the_weights_layout_stays_out_of_sight():
    layer = nn.Conv2D(3, 4, 2)
    before = layer.weight.numpy()
    layer(ramp(1, 3, 4, 4)).sum().backward()
    np.testing.assert_array_equal(layer.weight.numpy(), before)
    close(layer.weight.reshape([-1]), before.ravel())
    close(layer.weight.grad[0, 0], [[45, 54], [81, 90]])


@pytest.mark.parametrize(
    ("layer", "extent", "expected"),
    [
        (nn.AvgPool1D(3, 2, 1, exclusive=False, ceil_mode=True), 6, [1 / 3, 2, 4, 2.5]),
        (nn.AvgPool1D(3, 2, 1), 6, [0.5, 2, 4]),
        (nn.AvgPool1D(2, 2, "same", exclusive=False), 5, [0.5, 2.5, 4]),
        (nn.MaxPool1D(2, ceil_mode=True), 5, [1, 3, 4]),
        (nn.MaxPool1D(3, 2), 2, [1]),
        (nn.AdaptiveAvgPool1D(5), 3, [0, 0.5, 1, 1.5, 2]),
        (nn.AdaptiveAvgPool1D(1), 4, [1.5]),
        (nn.AdaptiveMaxPool1D(3), 5, [1, 3, 4]),
    ],
)
def test_pooling_at_the_edges(layer, extent, expected):
    close(layer(ramp(1, 1, extent)), [[expected]])


def test_divisor_override():
    close(F.avg_pool2d(ones(1, 1, 1, 5), [1, 3], 2, [0, 1], exclusive=False, divisor_override=2), [[[[1, 1.5, 1]]]])


def test_the_mask_numbers_positions_within_a_channel():
    out, mask = nn.MaxPool2D(2, return_mask=True)(ramp(1, 2, 5, 5))
    close(out.reshape([-1]), [6, 8, 16, 18, 31, 33, 41, 43])
    assert mask.dtype == paddle.int32
    assert mask.numpy().ravel().tolist() == [6, 8, 16, 18] * 2


def test_nan_and_then_the_first_maximum_wins():
    """Paddle drops some NaNs, and turns -inf into a finite number."""
    x = paddle.to_tensor([[[1, NAN, NAN, 2, -INF, -INF, 3, 3]]], stop_gradient=False)
    out, mask = F.max_pool1d(x, 2, return_mask=True)
    close(out, [[[NAN, NAN, -INF, 3]]])
    assert mask.numpy().ravel().tolist() == [1, 2, 4, 6]
    out.sum().backward()
    close(x.grad, [[[0, 1, 1, 0, 1, 0, 1, 0]]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, w: F.conv2d(x[0], w), ValueError, "must be 4-D"),
        (lambda x, w: F.conv2d(x.numpy(), w), ValueError, "to_tensor"),
        (lambda x, w: F.conv2d(x, w.astype("float64")), ValueError, "one dtype"),
        (lambda x, w: F.conv2d(x.astype("int64"), w.astype("int64")), RuntimeError, "not supported"),
        (lambda x, w: F.conv2d(x, w, ones(4)), ValueError, "bias must be"),
        (lambda x, w: F.conv2d(x, w, padding=-1), ValueError, "padding takes integers"),
        (lambda x, w: F.conv2d(x, w, padding=[1, 1, 1]), ValueError, "padding must be"),
        (lambda x, w: F.conv2d(x, w, padding=[[1, 1], [0, 0], [0, 0], [0, 0]]), ValueError, "batch and channel"),
        (lambda x, w: F.conv2d(x, w, padding=2**30), MemoryError, "needs"),
        (lambda x, w: F.conv2d(x, w, dilation=3), ValueError, "does not fit"),
        (lambda x, w: F.conv2d(x, w, groups=0), ValueError, "groups=0"),
        (lambda x, w: F.conv2d(x, w, data_format="NCL"), ValueError, "data_format"),
        (lambda x, w: F.conv2d_transpose(x, w, padding=4), ValueError, "leaves nothing"),
        (lambda x, w: F.conv2d_transpose(x, w, stride=2, output_size=13), ValueError, "output_size"),
        (lambda x, w: F.max_pool2d(x, 2.0), ValueError, "kernel_size takes integers"),
        (lambda x, w: F.max_pool2d(x, 2, 0), ValueError, "positive"),
        (lambda x, w: F.avg_pool2d(x, 2, padding="valid", ceil_mode=True), ValueError, "ceil_mode"),
        (lambda x, w: F.adaptive_avg_pool2d(x, -1), ValueError, "output_size"),
        (lambda x, w: nn.Conv2D(3, 4, 1, groups=2), ValueError, "must divide"),
        (lambda x, w: nn.Conv2D(2, 2, 1, padding=5, padding_mode="reflect")(x), ValueError, "too short"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(ramp(1, 2, 5, 5), ones(2, 2, 3, 3))


def test_unpooling_refuses_an_empty_window():
    pooled, mask = F.max_pool1d(paddle.ones([1, 2, 2]), 2, return_mask=True)
    with pytest.raises(ValueError, match="kernel_size"):
        F.max_unpool1d(pooled, mask, 0)
