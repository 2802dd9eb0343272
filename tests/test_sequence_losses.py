"""The losses where PaddlePaddle is no oracle: it has no CPU kernel, or is wrong."""

import itertools
import math

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn
from sampan.nn import functional as F

T = paddle.to_tensor


@pytest.fixture(autouse=True)
def _reference():
    paddle.seed(0)
    with running("reference"):
        yield


def leaf(*shape):
    return T(np.random.default_rng(0).standard_normal(shape), stop_gradient=False)


def test_ctc_is_the_sum_over_every_alignment():
    x = leaf(4, 1, 3)
    probabilities = F.softmax(x).numpy()[:, 0]
    for label in ([], [1], [2, 2], [1, 2, 1]):
        paths = itertools.product(range(3), repeat=4)
        fitting = [path for path in paths if [symbol for symbol, _ in itertools.groupby(path) if symbol] == label]
        expected = -math.log(sum(probabilities[range(4), path].prod() for path in fitting))
        found = F.ctc_loss(x, T([label], "int64"), T([4]), T([len(label)]))
        assert float(found) == pytest.approx(expected / max(len(label), 1))


ALIGNED = [
    (lambda x: F.ctc_loss(x, T([[1, 1], [2, -1]]), T([4, 2]), T([2, 1])), (4, 2, 3), np.s_[2:, 1]),
    (lambda x: F.rnnt_loss(x, T([[1, 1], [2, -1]]), T([3, 2]), T([2, 1]), 0, 0), (2, 3, 3, 3), np.s_[1, 2:]),
]


@pytest.mark.parametrize(("loss", "shape", "padding"), ALIGNED)
def test_alignment_losses_have_second_derivatives_and_ignore_padding(loss, shape, padding):
    def gradient(values):
        x = T(values, stop_gradient=False)
        return x, paddle.grad(loss(x), x, create_graph=True)[0]

    values, move = np.random.default_rng(1).standard_normal((2, *shape))
    x, first = gradient(values)
    ahead, behind = (gradient(values + step * move)[1].numpy() for step in (1e-6, -1e-6))
    np.testing.assert_allclose(paddle.grad(first, x, T(move))[0].numpy(), (ahead - behind) / 2e-6, atol=1e-7)
    values[padding] = np.nan
    np.testing.assert_allclose(gradient(values)[1].numpy(), first.numpy())


def test_only_zero_infinity_hides_a_label_that_the_logits_rule_out():
    x = T([[[0.0, -math.inf]]] * 2, stop_gradient=False)
    assert float(F.ctc_loss(x, T([[1]]), T([2]), T([1]))) == math.inf
    (loss := F.ctc_loss(x, T([[1]]), T([2]), T([1]), zero_infinity=True)).backward()
    assert float(loss) == 0
    assert not x.grad.numpy().any()


@pytest.mark.parametrize(
    ("labels", "steps", "count", "message"),
    [([3], 2, 1, "each label .* is 3"), ([1], 3, 1, "input length .* is 3"), ([1], 2, 2, "label length .* is 2")],
)
def test_ctc_refuses_what_would_read_out_of_bounds(labels, steps, count, message):
    with pytest.raises(ValueError, match=message):
        F.ctc_loss(leaf(2, 1, 3), T([labels]), T([steps]), T([count]))


def test_the_variance_of_a_gaussian_is_trained():
    variance = T([2.0, 0.0], stop_gradient=False)
    F.gaussian_nll_loss(T([1.0, 1.0]), T([0.0, 0.0]), variance, epsilon=0.5, reduction="sum").backward()
    np.testing.assert_allclose(variance.grad.numpy(), [0.125, -1])


def test_the_triplet_layer_uses_its_distance():
    loss = nn.TripletMarginWithDistanceLoss(lambda x, y: (x - y).abs().sum(1))
    assert float(loss(T([[0.0, 0.0]]), T([[3.0, 4.0]]), T([[1.0, 1.0]]))) == 6


def test_soft_margins_stay_finite():
    assert float(F.soft_margin_loss(T([200.0]), T([-1]))) == 200


def test_adaptive_softmax_trains_and_saves_its_tails():
    layer, x, label = nn.AdaptiveLogSoftmaxWithLoss(8, 7, [2, 4], div_value=2.0), paddle.randn([7, 8]), paddle.arange(7)
    (out, loss), full = layer(x, label), layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(full).sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(out.numpy(), full.diagonal(), rtol=1e-5)
    assert layer.predict(x).tolist() == full.argmax(1).tolist()
    loss.backward()
    assert len(layer.state_dict()) == 5
    assert all(parameter.grad.numpy().any() for parameter in layer.parameters())


def test_margin_cross_entropy_widens_the_right_angle():
    cosines, label = np.random.default_rng(0).uniform(-0.9, 0.9, (3, 4)), [2, 0, 3]
    loss, weights = F.margin_cross_entropy(T(cosines), T(label), 1.2, 0.3, 0.1, 8.0, None, True, None)
    cosines[range(3), label] = np.cos(1.2 * np.arccos(cosines[range(3), label]) + 0.3) - 0.1
    expected = np.exp(8 * cosines) / np.exp(8 * cosines).sum(1, keepdims=True)
    np.testing.assert_allclose(weights.numpy(), expected)
    np.testing.assert_allclose(loss.numpy(), -np.log(expected[range(3), label])[:, None])


def test_sampled_class_centres_begin_with_those_that_occur():
    places, sample = F.class_center_sample(T([70, 2, 70, 5]), 100, 6)
    assert (places.tolist(), sample.tolist()[:3], len(set(sample.tolist()))) == ([2, 0, 2, 1], [2, 5, 70], 6)
    assert sample.tolist() != F.class_center_sample(T([70, 2, 70, 5]), 100, 6)[1].tolist()


def test_adaptive_softmax_needs_weights_for_each_cluster():
    x, label, head = paddle.ones([2, 3]), paddle.to_tensor([0, 3]), paddle.ones([3, 3])
    with pytest.raises(ValueError, match="a pair for each cluster"):
        paddle.nn.functional.adaptive_log_softmax_with_loss(x, label, head, [], [2, 4])
