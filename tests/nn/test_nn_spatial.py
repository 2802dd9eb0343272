"""What one-line comparisons with Paddle cannot show: layouts, randomness, Layer's protocol and the differences."""

import copy
import importlib
import pickle

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn, static
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def _seeded_and_on_numpy():
    paddle.seed(0)
    with running("reference"):
        yield


def close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "function", [lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), lambda x: F.channel_shuffle(x, 2)]
)
def test_images_stay_channels_last(function):
    with running("generated"):
        assert function(paddle.ones([2, 4, 4, 16]).transpose([0, 3, 1, 2]))._type.strides[1] == 1


def test_resizing_to_a_fed_size_in_a_program_with_no_known_extent():
    image = np.random.default_rng(0).random((2, 3, 4, 5), np.float32)
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            x, size = static.data("x", [None, 3, None, None]), static.data("size", [2], "int32")
            x.stop_gradient = False
            out = F.interpolate(F.interpolate(x, scale_factor=2), size, mode="bilinear")
            feed = {"x": image, "size": np.int32([3, 7])}
            found, gradient = static.Executor().run(feed=feed, fetch_list=[out, *static.gradients(out, x)])
    finally:
        paddle.disable_static()
    close(found, F.interpolate(F.interpolate(paddle.to_tensor(image), scale_factor=2), [3, 7], mode="bilinear"))
    close(gradient.sum(), found.size)


def test_resizing_where_paddle_refuses_or_errs():
    x = paddle.to_tensor([[[1.0, 3.0]]], stop_gradient=False)
    assert F.interpolate(x, 4).tolist() == [[[1, 1, 3, 3]]]
    assert F.interpolate(x, scale_factor=0.5, mode="area").tolist() == [[[2]]]
    assert paddle.grad(F.interpolate(x, [1], mode="linear"), x)[0].tolist() == [[[0.5, 0.5]]]
    white = paddle.full([1, 1, 3, 3], 255, "uint8")
    assert (F.interpolate(white, [7, 11], mode="bilinear") == 255).all()


def test_a_grid_that_is_not_finite_reads_nothing():
    grid = paddle.to_tensor([[[[np.nan, 0], [np.inf, 0], [1e30, -1e30], [0, 0]]]], "float32")
    assert F.grid_sample(paddle.ones([1, 1, 3, 3]), grid).flatten().tolist() == [0, 0, 0, 1]


def test_fold_undoes_unfold_with_uneven_padding():
    x, window = paddle.randn([1, 2, 5, 5]), (2, 2, [1, 0, 2, 1])
    close(F.fold(F.unfold(x, *window), 5, *window), x)


def test_instance_norm_honours_channels_last():
    x = paddle.randn([2, 3, 4, 5])
    close(F.instance_norm(x.transpose([0, 2, 3, 1]), data_format="NHWC").transpose([0, 3, 1, 2]), F.instance_norm(x))
    with pytest.warns(UserWarning, match="use_input_stats"):
        assert F.instance_norm(x, use_input_stats=False).equal_all(F.instance_norm(x))


def test_rms_norm_gives_the_reciprocal_root_too():
    x, weight = paddle.randn([2, 3, 4]), paddle.randn([3, 4])
    out, rstd = F.rms_norm(x, [3, 4], weight)
    close(rstd, (x.square().mean([1, 2]) + 1e-5).rsqrt())
    close(out, x * rstd[:, None, None] * weight)


def test_fractional_windows_must_fit_and_are_drawn_afresh():
    x = paddle.randn([1, 1, 25, 25])
    assert len({F.fractional_max_pool2d(x, 18).numpy().tobytes() for _ in range(6)}) > 1
    with pytest.raises(ValueError, match="do not fit"):
        F.fractional_max_pool2d(x, 26)


def test_gumbel_softmax_draws_classes_by_their_probabilities():
    logits = paddle.to_tensor([0.1, 0.3, 0.6]).log().tile([20000, 1])
    logits.stop_gradient = False
    draws = F.gumbel_softmax(logits, hard=True)
    assert set(np.unique(draws.numpy())) == {0, 1}
    np.testing.assert_allclose(draws.mean(0).numpy(), [0.1, 0.3, 0.6], atol=0.015)
    assert (paddle.grad(draws[:, 0].sum(), logits)[0][:, 0] >= 0).all()


def test_dropout1d_drops_each_samples_channels_by_themselves():
    kept = F.dropout1d(paddle.ones([30, 4, 5])).numpy()
    assert (kept == kept[..., :1]).all()
    assert len(np.unique(kept, axis=0)) > 1
    assert (F.dropout1d(paddle.ones([3, 4, 5]), training=False) == 1).all()


def test_a_test_program_fixes_rrelus_slope():
    paddle.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            out = F.rrelu(static.data("x", [None]), 0.25, 0.75)
        feed = {"x": -np.ones(50, np.float32)}
        trained, tested = (static.Executor().run(each, feed, [out])[0] for each in (program, program.clone(True)))
    finally:
        paddle.disable_static()
    assert -0.75 <= trained.min() < -0.6 < -0.4 < trained.max() <= -0.25
    close(tested, -0.5)


def test_spectral_norm_converges_to_a_largest_singular_value_of_one():
    layer = nn.utils.spectral_norm(nn.Linear(4, 3))
    for _ in range(60):
        layer(paddle.ones([1, 4]))
    close(np.linalg.norm(layer.weight.numpy(), 2), 1)


@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.spectral_norm])
@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_reparametrized_layer_can_be_copied_and_converted(wrap, twin_of):
    layer, x = wrap(nn.Conv1D(2, 3, 2)).eval(), paddle.randn([1, 2, 4])
    expected, twin = layer(x), twin_of(layer).to(dtype="float64")
    close(twin(x.astype("float64")), expected)
    twin(x.astype("float64")).sum().backward()
    assert all(each.grad is not None for each in twin.parameters())
    assert all(each.grad is None for each in layer.parameters())
    close(layer.to(dtype="float64")(x.astype("float64")), expected)


@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_reparametrized_layer_trains_alike_under_to_static(wrap):
    def train(layer):
        optimizer, x = paddle.optimizer.SGD(0.1, layer.parameters()), paddle.ones([2, 3])
        for _ in range(5):
            (loss := layer(x).square().mean()).backward()
            optimizer.step()
            optimizer.clear_grad()
        return loss

    model = nn.Sequential(wrap(nn.Linear(3, 2)), nn.Tanh())
    close(train(paddle.jit.to_static(copy.deepcopy(model))), train(model))


def test_lazy_parameters_wait_to_be_initialized_or_loaded():
    with paddle.LazyGuard():
        linear, table = nn.Linear(2, 3), nn.Embedding(4, 2, padding_idx=1)
    twin = copy.deepcopy(linear).to(dtype="float64")
    assert not any(each._is_initialized() for each in (*linear.parameters(), *twin.parameters(), table.weight))
    with pytest.raises(ValueError, match="LazyGuard"):
        linear(paddle.ones([1, 2]))
    linear.set_state_dict((source := nn.Linear(2, 3)).state_dict())
    close(linear(paddle.ones([1, 2])), source(paddle.ones([1, 2])))
    table.weight.initialize()
    assert (table.weight != 0).all(1).tolist() == [True, False, True, True]
    with pytest.raises(AssertionError, match="initialize"):
        table.weight.initialize()


def test_legacy_initializers_honour_their_seed_and_diagonal():
    first, second = paddle.zeros([3, 3]), paddle.zeros([3, 3])
    for tensor in (first, second):
        nn.initializer.UniformInitializer(seed=7, diag_num=2, diag_step=3, diag_val=5.0)(tensor)
    close(first, second)
    assert (first == 5).nonzero().tolist() == [[0, 0], [1, 1]]
    assert isinstance(
        nn.initializer.KaimingNormal(), importlib.import_module("paddle.nn.initializer.kaiming").MSRAInitializer
    )


@pytest.mark.parametrize(
    ("name", "arguments", "mean", "std"),
    [
        ("normal_", (1, 2), 1, 2),
        ("uniform_", (), 0.5, 12**-0.5),
        ("trunc_normal_", (0, 0.1), 0, 0.1),
        ("kaiming_uniform_", (1, "fan_out"), 0, 100**-0.5),
        ("kaiming_normal_", (), 0, 0.1),
        ("xavier_uniform_", (3,), 0, 3 * 150**-0.5),
        ("xavier_normal_", (1, 8, 10), 0, 1 / 3),
        ("orthogonal_", (2,), 0, 2 * 200**-0.5),
        ("ones_", (), 1, 0),
        ("zeros_", (), 0, 0),
    ],
)
def test_init_fills_in_place(name, arguments, mean, std):
    getattr(nn.init, name)(weight := nn.Linear(200, 100).weight, *arguments)
    np.testing.assert_allclose([weight.numpy().mean(), weight.numpy().std()], [mean, std], atol=0.03 * std)


def test_a_subclass_may_build_itself_on_its_first_call():
    class Scale(nn.Layer):
        def _build_once(self, x):
            self.weight = self._helper.create_parameter(None, x.shape[-1:], self._helper.get_default_dtype())

        def forward(self, x):
            return x * self.weight

    layer = Scale()
    close(layer(paddle.ones([3])), layer(paddle.ones([3])))
    assert [each.name for each in layer.parameters()] == [f"{layer.full_name()}.w_0"]


def test_patches_of_layer_and_of_an_instance_take_effect(monkeypatch):
    seen, model, call = [], nn.Sequential(nn.Linear(2, 2), nn.ReLU()), nn.Layer.__call__
    monkeypatch.setattr(nn.Layer, "__call__", lambda self, x: seen.append(self._get_name()) or call(self, x))
    monkeypatch.setattr(nn.Layer, "_transform", lambda self, tensor, *_: seen.append(tensor.ndim))
    model[1].forward = lambda x: "patched"
    assert model.to(dtype="float64")(paddle.ones([2])) == "patched"
    assert seen == [2, 1, "Sequential", "Linear", "ReLU"]


def test_a_subclass_of_the_convolution_base_takes_paddles_arguments():
    layer = nn.layer.conv._ConvNd(4, 6, 3, True, 2, padding="same", groups=2)
    assert (layer.weight.shape, layer._padding_algorithm) == ([4, 3, 3, 3], "SAME")


def test_weight_norm_keeps_the_weight_of_a_layer_that_fills_its_own_parameters():
    class Filling(nn.Linear):
        def create_parameter(self, *args, **kwargs):
            nn.initializer.Normal()(parameter := super().create_parameter(*args, **kwargs))
            return parameter

    before = (layer := Filling(3, 2)).weight.numpy()
    close(nn.utils.remove_weight_norm(nn.utils.weight_norm(layer)).weight.numpy(), before)
