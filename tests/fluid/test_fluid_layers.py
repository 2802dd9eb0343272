"""What the snippets cannot hold to 1.8.5: where that is wrong or random, and how layers fit the rest of Sampan."""

import numpy as np
import pytest

import paddle
from fluid.snippets import fresh_programs
from ops.harness import running
from paddle import fluid
from paddle.fluid import dygraph, layers
from paddle.fluid.dygraph import to_variable


@pytest.fixture(autouse=True)
def eager_on_the_reference():
    paddle.seed(0)
    with running("reference"):
        yield
    paddle.disable_static()


@pytest.fixture
def guarded():
    with dygraph.guard():
        yield


def gradient(function, values):
    x = paddle.to_tensor(values, stop_gradient=False)
    function(x).sum().backward()
    return x.grad.numpy()


def test_layers_that_compute_with_shapes_leave_one_compiled_graph():
    with fresh_programs() as (main, startup):
        x = fluid.data("x", [-1, -1, 8])
        batch, steps = layers.shape(x)[0], layers.shape(x)[1]
        heads = layers.reshape(fluid.nets.scaled_dot_product_attention(x, x, x, 2), [0, 0, 2, 4])
        noise = layers.expand(layers.uniform_random([1, steps, 2, 4]), [batch, 1, 1, 1])
        rows = layers.flatten(layers.slice(heads + noise, [1], [0], [steps]), 2)
        loss = layers.mean(rows + layers.fill_constant_batch_size_like(rows, [-1, 8], "float32", 1))
        fluid.optimizer.SGD(0.1).minimize(loss)
        assert "py_call" not in {op.type for op in main.global_block().ops}
        (executor := fluid.Executor()).run(startup)
        for shape in ((2, 3), (1, 5)):
            [found] = executor.run(feed={"x": np.ones((*shape, 8), "float32")}, fetch_list=[rows])
            assert found.shape == (shape[0] * shape[1], 8)


@pytest.mark.parametrize(
    "early", [lambda: layers.uniform_random([2]), lambda: layers.square(layers.create_parameter([2], "float32"))]
)
def test_a_value_that_a_program_would_freeze_names_the_switch(early):
    value = early()
    with fresh_programs(), pytest.raises(ValueError, match=r"--paddle 1\.8"):
        layers.elementwise_add(fluid.data("x", [2]), value)


def test_assigning_to_an_early_constant_names_the_switch():
    counter = layers.zeros([1], "float32")
    with fresh_programs(), pytest.raises(ValueError, match=r"--paddle 1\.8"):
        layers.assign(fluid.data("x", [1]), counter)


def test_stored_detections_keep_their_lod(tmp_path):
    boxes = np.array([[[0, 0, 1, 1], [2, 2, 3, 3]]] * 3, "float32")
    scores = np.array([[[0.9, 0.8]], [[0.1, 0.1]], [[0.1, 0.7]]], "float32")
    with fresh_programs():
        inputs = fluid.data("boxes", [-1, 2, 4]), fluid.data("scores", [-1, 1, 2])
        found, executor = layers.multiclass_nms(*inputs, 0.5, -1, -1, background_label=-1), fluid.Executor()
        fluid.io.save_inference_model(tmp_path, ["boxes", "scores"], [found], executor)
        program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
        [some] = executor.run(program, {"boxes": boxes, "scores": scores}, fetches, return_numpy=False)
        [none] = executor.run(program, {"boxes": boxes, "scores": scores * 0}, fetches, return_numpy=False)
    assert some.lod() == [[0, 2, 2, 3]]
    np.testing.assert_allclose(np.array(some)[:, 1], [0.9, 0.8, 0.7])
    assert (none.lod(), none.shape()) == ([[0, 0, 0, 0]], [0, 6])


def test_spectral_norm_finds_the_largest_singular_value(guarded):
    weight = np.random.default_rng(0).standard_normal((3, 4)).astype("float32")
    found = layers.spectral_norm(to_variable(weight), power_iters=30)
    np.testing.assert_allclose(found.numpy(), weight / np.linalg.norm(weight, 2), 1e-4)


def test_results_that_1_8_gets_wrong(guarded):
    x = to_variable(np.array([-1.0, 2.0], "float32"))
    np.testing.assert_allclose(layers.swish(x, 2.0).numpy(), x.numpy() / (1 + np.exp(-2 * x.numpy())), 1e-6)
    assert layers.reduce_sum(layers.ones([2, 3, 4], "float32"), [0, 1, 2]).tolist() == [24]
    rate = dygraph.LinearLrWarmup(9.0, 4, 1.0, 3.0)
    assert [float(rate()) for _ in range(4)] == [1.5, 2, 2.5, 9]
    plain, original = dygraph.GRUUnit(3, "w"), dygraph.GRUUnit(3, origin_mode=True)
    original.set_dict(plain.state_dict())
    state, gates = layers.ones([1, 1], "float32"), layers.fill_constant([1, 3], "float32", -30)
    assert [round(float(cell(gates, state)[0])) for cell in (plain, original)] == [1, -1]


def test_a_warm_up_resumes_the_decay_that_follows_it(guarded, tmp_path):
    def trained(steps, state=None):
        rate = dygraph.LinearLrWarmup(dygraph.ExponentialDecay(1.0, 1, 0.5), 2, 0.0, 1.0)
        weight = layers.create_parameter([1], "float32")
        optimizer = fluid.optimizer.SGD(rate, [weight])
        optimizer.set_dict(state or {})
        for _ in range(steps):
            (loss := weight * 2).backward()
            optimizer.minimize(loss)
        return optimizer

    fluid.save_dygraph(trained(3).state_dict(), tmp_path / "state")
    assert trained(1, fluid.load_dygraph(tmp_path / "state")[1]).current_step_lr() == trained(4).current_step_lr()


def test_gradients_that_1_8_gets_wrong(guarded):
    np.testing.assert_allclose(gradient(lambda x: layers.soft_relu(x, 1.0), [0.0, 2.0]), [0.5, 0])
    assert gradient(lambda x: layers.reduce_sum(x, keep_dim=True), [[1.0, 2.0]]).tolist() == [[1, 1]]
    assert gradient(layers.reduce_max, [1.0, 1.0, 0.0]).tolist() == [0.5, 0.5, 0]
    assert gradient(lambda x: layers.gather(x, paddle.to_tensor([1, 1])), [1.0, 2.0]).tolist() == [0, 2]


def test_metrics_that_1_8_cannot_reset():
    both, scores, labels = fluid.metrics.CompositeMetric(), np.array([[0.2, 0.8], [0.7, 0.3]]), np.array([[1], [0]])
    both.add_metric(fluid.metrics.Auc("area"))
    both.update(scores, labels)
    both.reset()
    both.update(scores, 1 - labels)
    assert both.eval() == [0]


def test_random_layers_follow_their_distributions(guarded):
    ids = layers.sampling_id(to_variable(np.tile(np.float32([0.2, 0.0, 0.8]), (4000, 1)))).numpy()
    np.testing.assert_allclose(np.bincount(ids) / 4000, [0.2, 0, 0.8], atol=0.03)
    for draws, mean, deviation in (
        (layers.gaussian_random([4000], 1.0, 2.0), 1, 2),
        (layers.uniform_random([4000], min=1.0, max=4.0), 2.5, 0.866),
        (layers.Normal(3.0, 0.5).sample([4000]), 3, 0.5),
        (layers.dropout(layers.ones([4000], "float32"), 0.25), 0.75, 0.433),
    ):
        np.testing.assert_allclose([draws.numpy().mean(), draws.numpy().std()], [mean, deviation], 0.08)
    crops = layers.random_crop(to_variable(np.tile(np.arange(9.0).reshape(3, 3), (60, 1, 1))), [2, 2]).numpy()
    assert set(crops[:, 0, 0]) == {0, 1, 3, 4}
    assert (crops - crops[:, :1, :1] == [[0, 1], [3, 4]]).all()
    assert layers.uniform_random([3], seed=5).tolist() == layers.uniform_random([3], seed=5).tolist()


def test_anchors_are_sampled_at_random_also_for_an_image_with_no_box(guarded):
    anchors = to_variable(np.float32([[at, 0, at + 3, 3] for at in range(40)]))
    numbers = to_variable(np.arange(40, dtype="float32").reshape(1, 40, 1))
    nothing = layers.zeros([0, 4], "float32"), layers.zeros([0], "int32"), to_variable(np.float32([[50, 50, 1]]))
    first, second = (
        layers.rpn_target_assign(numbers.tile([1, 1, 4]), numbers, anchors, anchors, *nothing, 8) for _ in range(2)
    )
    assert first[2].tolist() == [[0]] * 8
    assert first[0].tolist() != second[0].tolist()


class Net(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = dygraph.Conv2D(1, 2, 3), dygraph.BatchNorm(2, act="relu")
        self.pool, self.top = dygraph.Pool2D(2, "max", 2), dygraph.Linear(8, 3, act="softmax")

    def forward(self, x):
        return self.top(layers.dropout(layers.flatten(self.pool(self.norm(self.conv(x)))), 0.5))


def images(count):
    return to_variable(np.random.default_rng(count).standard_normal((count, 1, 6, 6)).astype("float32"))


def test_the_default_programs_seed_dygraph():
    def weights(seed):
        with dygraph.guard():
            fluid.default_startup_program().random_seed = seed
            return dygraph.Linear(2, 2).weight.tolist()

    assert weights(3) == weights(3) != weights(4)


@pytest.mark.filterwarnings("error:to_static")
def test_a_model_compiles_and_follows_eval(guarded):
    net = Net()
    compiled = dygraph.declarative(lambda x: net(x))
    results = [compiled(images(4)).tolist() for _ in range(4)]
    assert results[-1] != results[-2]
    net.eval()
    for _ in range(3):
        np.testing.assert_allclose(compiled(images(4)).numpy(), net(images(4)).numpy(), 1e-5)


def test_a_model_exports_in_both_ways(tmp_path):
    with dygraph.guard():
        (net := Net()).eval()
        batch, expected = images(3).numpy(), net(images(3)).numpy()
        paddle.jit.save(net, str(tmp_path / "new"), [paddle.static.InputSpec([None, 1, 6, 6])])
        np.testing.assert_allclose(paddle.jit.load(str(tmp_path / "new"))(images(3)).numpy(), expected, 1e-5)
        dygraph.TracedLayer.trace(net, [images(1)])[1].save_inference_model(tmp_path / "old")
        assert paddle.in_dynamic_mode()
    with fresh_programs():
        program, [name], fetches = fluid.io.load_inference_model(tmp_path / "old", executor := fluid.Executor())
        np.testing.assert_allclose(executor.run(program, {name: batch}, fetches)[0], expected, 1e-5)


@pytest.mark.parametrize("function", [lambda x: layers.reshape(x, [x.shape[0], -1]), lambda x: x / x.shape[0]])
def test_a_traced_layer_may_compute_with_its_batch_size(function, guarded):
    class Counting(dygraph.Layer):
        def forward(self, x):
            return function(x)

    result, traced = dygraph.TracedLayer.trace(Counting(), [images(2)])
    np.testing.assert_allclose(traced([images(2)])[0], result.numpy(), 1e-5)


def test_a_single_number_is_an_array_of_one_only_inside_the_guard():
    with dygraph.guard():
        x = to_variable(np.array([1.0, 4.0], "float32"))
        assert (float(layers.mean(x).numpy()), x[1].numpy()[0]) == (2.5, 4)
        assert to_variable(x[1].numpy()).shape == [1]
    assert (x[1].numpy().shape, type(x[:1].numpy())) == ((), np.ndarray)


def test_a_layer_that_is_not_built_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="similarity_focus"):
        layers.similarity_focus(None, 1, [0])
