"""What the API adds to the ops: its options, edge cases and errors. The formulas are checked by the op records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import nn
from sampan import to_tensor as T
from sampan.nn import functional as F

INF = float("inf")
LOGITS = [[1.0, 2.0, 3.0], [0.0, 1.0, -1.0]]
LOGS = np.array(LOGITS) - np.log(np.exp(LOGITS).sum(1, keepdims=True))


def value_and_gradient(function, values):
    x = T(values, "float32", stop_gradient=False)
    y = function(x)
    y.sum().backward()
    return y.numpy(), x.grad.numpy()


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


@pytest.mark.parametrize(
    ("layer", "points", "slopes"),
    [
        (nn.ReLU(), [0], [0]),
        (nn.ReLU6(), [0, 6], [0, 0]),
        (nn.LeakyReLU(0.1), [0, -1], [1, 0.1]),
        (nn.PReLU(), [0], [0.25]),
        (nn.ELU(), [0, 200], [1, 1]),
        (nn.SELU(), [0], [1.7580993]),
        (nn.Hardswish(), [-3, 3], [0, 1]),
        (nn.Hardsigmoid(), [-3, 3], [0, 0]),
        (nn.Hardtanh(), [-1, 1], [0, 0]),
        (nn.Softplus(), [0, 200, -200], [0.5, 1, 0]),
        (nn.LogSigmoid(), [0, -200, 200], [0.5, 1, 0]),
        (nn.Mish(), [0, 200], [0.6, 1]),
        (nn.Silu(), [0, -200], [0.5, 0]),
    ],
    ids=lambda item: type(item).__name__,
)
def test_slopes_at_kinks_and_extremes(layer, points, slopes):
    assert_allclose(value_and_gradient(layer, points)[1], slopes, atol=1e-6)


def test_relu_passes_nan_on():
    assert np.isnan(F.relu(T([np.nan])).item())


def test_masked_and_huge_logits():
    assert F.log_softmax(T([0.0, -100.0, -INF])).tolist() == [0, -100, -INF]
    loss, gradient = value_and_gradient(lambda x: F.cross_entropy(x, T([0])), [[1e6, 1e6, -INF]])
    assert_allclose(loss, np.log(2), rtol=1e-6)
    assert_allclose(gradient, [[-0.5, 0.5, 0]], atol=1e-6)
    soft = T([[0.5, 0.5, 0.0]])
    loss, gradient = value_and_gradient(lambda x: F.cross_entropy(x, soft, soft_label=True), [[3, 3, -INF]])
    assert_allclose([loss, *gradient[0]], [np.log(2), 0, 0, 0], atol=1e-6)


def test_in_place_activations_keep_the_gradient():
    def twice(x):
        y = x * 2
        assert F.relu_(y) is y
        return F.softmax_(F.silu(y * 1, inplace=True)) * 0 + y

    assert_allclose(value_and_gradient(twice, [-1, 3]), [[0, 6], [0, 2]])


@pytest.mark.parametrize(
    ("label", "options", "expected"),
    [
        ([1, 2], {}, -(LOGS[0, 1] + LOGS[1, 2]) / 2),
        ([[1], [2]], {"reduction": "none"}, [[-LOGS[0, 1]], [-LOGS[1, 2]]]),
        ([1, 2], {"ignore_index": 2}, -LOGS[0, 1]),
        ([1, -100], {}, -LOGS[0, 1] / 2),  # Paddle counts labels that a negative ignore_index drops
        ([2, 2], {"ignore_index": 2}, 0),
        ([1, 2], {"weight": T([1.0, 2.0, 6.0])}, -(2 * LOGS[0, 1] + 6 * LOGS[1, 2]) / 8),
        ([1, 2], {"ignore_index": 2, "label_smoothing": 0.3}, -LOGS[0] @ [0.1, 0.8, 0.1]),
        (
            np.eye(3, dtype="float32")[:2],
            {"label_smoothing": 0.3, "reduction": "sum"},
            -0.7 * LOGS.trace() - LOGS.sum() / 10,
        ),
        (np.array([1, 255], "uint8"), {"ignore_index": 255}, -LOGS[0, 1]),
    ],
)
def test_cross_entropy_options(label, options, expected):
    assert_allclose(nn.CrossEntropyLoss(**options)(T(LOGITS), T(label)).numpy(), expected, rtol=1e-5)
    probabilities = T(np.exp(LOGS), "float32")
    assert_allclose(F.cross_entropy(probabilities, T(label), use_softmax=False, **options).numpy(), expected, rtol=1e-5)


def test_an_ignored_row_gets_no_gradient_whatever_it_holds():
    loss, gradient = value_and_gradient(lambda x: F.cross_entropy(x, T([0, 9]), ignore_index=9), [[0, 0], [-INF, -INF]])
    assert_allclose(loss, np.log(2), rtol=1e-6)
    assert gradient.tolist() == [[-0.5, 0.5], [0, 0]]


def test_other_losses():
    x, y = T([0.5, 3.0]), T([0.0, 1.0])
    assert nn.NLLLoss()(T(LOGITS), T([1, -100])).item() == -2
    assert nn.MSELoss()(x, y.astype("float64")).item() == 2.125
    assert nn.L1Loss("sum")(x, y).item() == 2.5
    assert nn.SmoothL1Loss("none", 0.5, is_huber=False)(x, y).tolist() == [0.25, 1.75]
    assert nn.KLDivLoss("batchmean")(T([-INF, -3.0]), y).item() == 1.5
    assert nn.BCELoss(reduction="none")(T([1.0, 1.0]), y).tolist() == [100, 0]
    loss, gradient = value_and_gradient(lambda z: nn.BCEWithLogitsLoss(None, "none")(z, T([0.25, 1.0])), [0, INF])
    assert_allclose([loss, gradient], [[np.log(2), 0], [0.25, 0]], atol=1e-6)


@pytest.mark.parametrize(("data_format", "axis"), [("NCHW", 1), ("NHWC", 3)])
def test_batch_norm_tracks_statistics(data_format, axis):
    x = normal(4, 3, 3, 3) + 1000  # a mean of squares would lose the variance
    rows = np.moveaxis(x, axis, -1).reshape(-1, 3).astype("float64")
    layer = nn.BatchNorm2D(3, momentum=0.25, data_format=data_format)

    def result():
        return np.moveaxis(layer(T(x)).numpy(), axis, -1).reshape(-1, 3)

    assert_allclose(result(), (rows - rows.mean(0)) / rows.std(0), atol=1e-3)
    mean, variance = 0.75 * rows.mean(0), 0.25 + 0.75 * rows.var(0)
    layer.eval()
    assert_allclose(result(), (rows - mean) / np.sqrt(variance), rtol=1e-4)
    assert_allclose([layer._mean.numpy(), layer._variance.numpy()], [mean, variance], rtol=1e-5)


def test_batch_norm_used_twice_before_backward():
    layer = nn.BatchNorm(2, act="relu")
    x = T([[1.0, 2.0], [3.0, 0.0]])
    (layer(x) + layer(x)).sum().backward()
    assert_allclose([layer.weight.grad.numpy(), layer.bias.grad.numpy()], np.full((2, 2), 2), rtol=1e-4)


@pytest.mark.parametrize("layer", [nn.BatchNorm1D(4), nn.LayerNorm(4), nn.GroupNorm(1, 4)], ids=repr)
def test_half_precision_data_with_float32_parameters(layer):
    x = T(normal(6, 4), "float16", stop_gradient=False)
    out = layer(x)
    (out * out).sum().backward()
    assert (out.dtype, x.grad.dtype, layer.weight.grad.dtype) == (paddle.float16, paddle.float16, paddle.float32)
    assert_allclose(out.numpy(), layer(x.astype("float32")).numpy(), atol=2e-3)


def test_normalize_at_the_origin():
    out, gradient = value_and_gradient(lambda x: F.normalize(x, epsilon=0.5), [[0, 0], [3, 4]])
    assert_allclose(out, [[0, 0], [0.6, 0.8]], rtol=1e-6)
    assert gradient[0].tolist() == [2, 2]


def test_linear_on_vectors_and_batches():
    layer = nn.Linear(3, 2, bias_attr=nn.initializer.Constant(1))
    for x in (normal(3), normal(2, 4, 3), normal(0, 3)):
        assert_allclose(layer(T(x)).numpy(), x @ layer.weight.numpy() + 1, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({}, [3, 0, 1]),
        ({"padding_idx": -1}, [3, 0, 0]),
        ({"scale_grad_by_freq": True}, [1, 0, 1]),
        ({"sparse": True}, [3, 0, 1]),
    ],
)
def test_embedding_gradient(options, column):
    layer = nn.Embedding(3, 2, **options)
    before = layer.weight.numpy()
    out = layer(T([[0, 2], [0, 0]]))
    out.sum().backward()
    paddle.optimizer.SGD(1.0, parameters=layer.parameters()).step()
    assert_allclose(out.numpy(), before[[[0, 2], [0, 0]]])
    assert_allclose((before - layer.weight.numpy())[:, 0], column, atol=1e-6)


def test_max_norm_shrinks_only_the_rows_used():
    table = T([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]])
    F.embedding(T([0, 1, 0]), table, max_norm=1.0)
    assert_allclose(table.numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)


def test_one_hot_counts_its_classes():
    assert F.one_hot(T([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_dropout_in_training():
    paddle.seed(1)
    out, gradient = value_and_gradient(nn.Dropout(0.2), np.ones(20000))
    assert set(out) == {0, 1.25}
    assert out.mean() == pytest.approx(1, abs=0.02)
    assert_allclose(gradient, out)
    x = paddle.ones([20000])
    assert (F.dropout(x, 0.2).numpy() != out).any()
    paddle.seed(1)
    assert F.dropout(x, T(0.2), inplace=True, mode="downscale_in_infer") is x
    assert_allclose(x.numpy(), out > 0)
    assert F.dropout(T([INF]), 1.0).item() == 0


def test_dropout_after_eval():
    x = T([2.0])
    layers = nn.Dropout(0.25), nn.Dropout(0.25, mode="downscale_in_infer"), nn.AlphaDropout()
    assert [layer.eval()(x).item() for layer in layers] == [2, 1.5, 2]


@pytest.mark.parametrize(
    ("layer", "shared"),
    [(nn.Dropout2D(), (2, 3)), (nn.Dropout2D(data_format="NHWC"), (1, 2)), (nn.FeatureAlphaDropout(), (2, 3))],
)
def test_whole_channels_are_dropped(layer, shared):
    paddle.seed(0)
    out = layer(paddle.ones([6, 6, 6, 6])).numpy()
    assert [axis for axis in range(4) if not np.ptp(out, axis).any()] == list(shared)


def test_alpha_dropout_keeps_the_moments():
    paddle.seed(0)
    out = F.alpha_dropout(T(normal(20000)), 0.3).numpy()
    assert_allclose([out.mean(), out.std()], [0, 1], atol=0.03)


@pytest.mark.parametrize(
    ("amounts", "options", "widths"),
    [
        ([1, 2, 3, 0], {}, [(0, 0), (0, 0), (3, 0), (1, 2)]),
        ([1, 2, 3, 0], {"data_format": "NHWC"}, [(0, 0), (3, 0), (1, 2), (0, 0)]),
        ([1, 2], {}, [(0, 0), (0, 0), (0, 0), (1, 2)]),
        ([1, 2, 0, 0, 0, 0, 0, 3], {}, [(1, 2), (0, 0), (0, 0), (0, 3)]),
        ([1, 2, 0, 0, 0, 0, 0, 3], {"pad_from_left_axis": False}, [(0, 3), (0, 0), (0, 0), (1, 2)]),
    ],
)
def test_pad_orders(amounts, options, widths):
    x = normal(1, 2, 3, 4)
    assert_allclose(F.pad(T(x), amounts, value=7, **options).numpy(), np.pad(x, widths, constant_values=7))


def test_accuracy():
    metric = paddle.metric.Accuracy((1, 2))
    assert metric.update(metric.compute(T(LOGITS), T([2, 0]))) == [0.5, 1]
    metric.update(metric.compute(T(LOGITS), T([[1.0, 0, 0], [0, 0, 1]])))
    assert (metric.name(), metric.accumulate()) == (["acc_top1", "acc_top2"], [0.25, 0.5])
    metric.reset()
    assert metric.accumulate() == [0, 0]
    correct = T([0])
    assert paddle.metric.accuracy(T(LOGITS), T([[2], [0]]), correct=correct).item() == 0.5
    assert correct.item() == 1


@pytest.mark.parametrize(
    ("call", "error", "pattern"),
    [
        (lambda x: F.relu([1.0]), ValueError, "must be Tensor"),
        (lambda x: F.relu(T([1])), RuntimeError, "relu: int64"),
        (lambda x: F.softmax(x, 2), ValueError, "axis"),
        (lambda x: nn.Linear(4, 2)(x), ValueError, r"\[2, 3\].*\[4, 2\]"),
        (lambda x: nn.Embedding(3, 2)(T([3])), ValueError, "3 rows"),
        (lambda x: nn.Embedding(3, 2, padding_idx=3), ValueError, "padding_idx"),
        (lambda x: F.cross_entropy(x, T([0, 3])), IndexError, "3 classes"),
        (lambda x: F.cross_entropy(x, T([0, 1 << 32])), IndexError, "4294967296"),
        (lambda x: F.cross_entropy(x, T([0, 1, 2])), ValueError, r"must be \[2, 1\] or \[2\]"),
        (lambda x: F.cross_entropy(x, F.softmax(x)), ValueError, "soft_label=True"),
        (lambda x: F.cross_entropy(x, T([0, 1]), T([1.0])), ValueError, r"weight must be \[3\]"),
        (lambda x: F.nll_loss(x, T([0, -1])), ValueError, "one is -1"),
        (lambda x: F.mse_loss(x, x, "avg"), ValueError, "reduction"),
        (lambda x: F.mse_loss(x, T([1, 2, 3])), TypeError, "astype"),
        (lambda x: F.binary_cross_entropy(x, x), ValueError, "with_logits"),
        (lambda x: nn.BatchNorm1D(4)(x), ValueError, "must hold 3 values"),
        (lambda x: nn.BatchNorm2D(3)(x), ValueError, "4-D"),
        (lambda x: nn.LayerNorm(2)(x), ValueError, "normalized_shape"),
        (lambda x: nn.LayerNorm(3)(x.astype("float64")), ValueError, "layer_norm.*float64 and float32"),
        (lambda x: F.group_norm(x, 2), ValueError, "do not divide"),
        (lambda x: F.dropout(x, 1.5), ValueError, "between 0 and 1"),
        (lambda x: F.pad(x[None], [3, 0], "reflect"), ValueError, "too short"),
    ],
)
def test_bad_input(call, error, pattern):
    with pytest.raises(error, match=pattern):
        call(T(LOGITS))
