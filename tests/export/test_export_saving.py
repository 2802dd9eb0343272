"""The functions that write exports, and their options."""

import pickle

import numpy as np
import pytest

import paddle
from export.exported import checked_types, normal, run, spec
from paddle import nn, static
from sampan._formats import program_desc

X = normal(5, 3)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.offset = nn.Linear(3, 2), nn.BatchNorm1D(2), paddle.ones([2])

    def forward(self, x, extra=None, twice=False):
        y = self.norm(self.linear(x)) + self.offset
        return {"b": y * 2 if twice else y, "a": y.sum() if extra is None else extra["k"] + 1}


def feeds_of(prefix):
    return program_desc.decode(prefix.with_suffix(".pdmodel").read_bytes()).feed_names()


def test_the_files_of_a_layer(tmp_path):
    net = Net()
    net.register_forward_post_hook(lambda _, __, out: out | {"c": out["a"] + 1})
    paddle.jit.save(net, prefix := tmp_path / "new" / "model", [spec(None, 3), {"k": spec(2, name="k")}, True])
    assert {path.name for path in prefix.parent.iterdir()} == {
        f"model.{end}" for end in ("pdmodel", "json", "pdiparams", "pdiparams.info")
    }
    assert feeds_of(prefix) == ["x", "k"]
    assert net.training
    wanted = net.eval()(paddle.to_tensor(X), {"k": paddle.to_tensor(X[0, :2])}, True)
    for got, key in zip(run(prefix, X, X[0, :2]), "abc", strict=True):
        np.testing.assert_allclose(got, wanted[key].numpy(), atol=1e-5)
    info = pickle.loads(prefix.with_suffix(".pdiparams.info").read_bytes())
    assert info[net.linear.weight.name] == {
        "structured_name": "linear.weight",
        "stop_gradient": False,
        "trainable": True,
    }


def test_a_function_is_written_for_testing(tmp_path):
    net = Net()
    net(paddle.to_tensor(X))
    paddle.jit.save(lambda x: nn.functional.dropout(net.norm.forward(x)), tmp_path / "f", [paddle.ones([5, 2])])
    np.testing.assert_allclose(run(tmp_path / "f", X[:, :2])[0], net.norm.eval()(paddle.to_tensor(X[:, :2])), atol=1e-5)


def test_pruning(tmp_path):
    net, specs = Net(), [spec(None, 3), {"k": spec(7)}]
    for chosen in (1, paddle.ones([4, 2])):
        paddle.jit.save(net, tmp_path / "m", specs, output_spec=[chosen], input_names_after_prune=["x"])
        assert [out.shape for out in run(tmp_path / "m", X)] == [(5, 2)]
    with pytest.raises(ValueError, match="need the input 'extra_0'"):
        paddle.jit.save(net, tmp_path / "m", specs, input_names_after_prune=["x"])
    with pytest.raises(ValueError, match="does not single out"):
        paddle.jit.save(net, tmp_path / "m", specs, output_spec=[2])


def test_to_static_methods_bring_their_specs(tmp_path):
    class Two(nn.Layer):
        @paddle.jit.to_static(input_spec=[spec(None, 3)])
        def forward(self, x):
            return x + 1

        @paddle.jit.to_static
        def other(self, x, by):
            return x * by

    net = Two()
    net.other(paddle.to_tensor(X), by=3)
    paddle.jit.save(net, tmp_path / "m")
    np.testing.assert_allclose(run(tmp_path / "m", X[:2])[0], X[:2] + 1)
    np.testing.assert_allclose(run(tmp_path / "m.other", X)[0], X * 3)
    paddle.jit.save(net, tmp_path / "n", skip_forward=True)
    assert {path.name for path in tmp_path.glob("n*")} == {"n.other.pdmodel", "n.other.json"}


@pytest.mark.parametrize(
    ("path", "specs", "options", "error", "message"),
    [
        ("m", None, {}, ValueError, "missing a required argument: 'x'"),
        ("m", spec(3), {}, TypeError, "must be a list"),
        ("", [spec(1, 3)], {}, ValueError, "start of a file's name"),
        ("m", [spec(1, 3)], {"colour": 1}, ValueError, "colour"),
        ("m", [spec(1, 3)], {"separate_parameters": True}, NotImplementedError, "separate_parameters"),
        ("m", [spec(1, 3, name="a"), {"k": spec(1, name="a")}], {}, ValueError, "'a' is taken"),
        ("m", [spec(None, 4)], {}, ValueError, "last dimension"),
    ],
)
def test_bad_arguments_write_nothing(path, specs, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        paddle.jit.save(Net(), f"{tmp_path}/{path}", specs, **options)
    assert not list(tmp_path.iterdir())


def test_a_forward_cannot_change_its_weights(tmp_path):
    counter = paddle.zeros([1])
    with pytest.raises(NotImplementedError, match="a change to a parameter"):
        paddle.jit.save(lambda x: x + counter.add_(x.sum()), tmp_path / "m", [spec(3)])
    assert counter.item() == 0


def test_a_loaded_layer_is_saved_again(tmp_path):
    paddle.jit.save(Net(), tmp_path / "m", [spec(None, 3)])
    paddle.jit.save(paddle.jit.load(tmp_path / "m"), tmp_path / "n")
    np.testing.assert_allclose(run(tmp_path / "n", X)[1], run(tmp_path / "m", X)[1], atol=1e-6)


def test_a_model_exports_its_network(tmp_path):
    net = nn.Linear(3, 2)
    paddle.Model(net, [spec(None, 3, name="image")]).save(str(tmp_path / "m"), training=False)
    np.testing.assert_allclose(run(tmp_path / "m", X)[0], net(paddle.to_tensor(X)), atol=1e-5)


@pytest.fixture
def trained():
    """The executor, the input, a result, and that result's values in testing."""
    paddle.enable_static()
    try:
        with (
            static.program_guard(main := static.Program(), startup := static.Program()),
            static.scope_guard(static.Scope()),
        ):
            x, label = static.data("x", [None, 3]), static.data("label", [None, 2])
            y = nn.functional.dropout(static.nn.batch_norm(static.nn.fc(x, 2)))
            loss = nn.functional.mse_loss(y, label)
            z = y + paddle.arange(paddle.shape(x)[0], dtype="float32")[:, None]
            z = static.nn.cond(z.sum() > 0, lambda: z * 2, lambda: z)
            z = static.nn.while_loop(lambda z: z.abs().sum() < 99, lambda z: [z * 2], [z])[0]
            testing = main.clone(for_test=True)
            paddle.optimizer.SGD(0.1).minimize(loss)
            executor, feed = static.Executor(), {"x": X, "label": X[:, :2]}
            executor.run(startup)
            executor.run(feed=feed)
            yield executor, x, z, executor.run(testing, feed, [z])[0]
    finally:
        paddle.disable_static()


def test_a_program_is_cut_down_and_written(trained, tmp_path):
    executor, x, z, wanted = trained
    static.save_inference_model(tmp_path / "m", x, [z], executor)
    assert {"range", "conditional_block", "while", "batch_norm"} <= set(checked_types(tmp_path / "m"))
    np.testing.assert_allclose(run(tmp_path / "m", X)[0], wanted, rtol=1e-4)
    assert (tmp_path / "m.pdmodel").read_bytes().startswith(static.serialize_program(x, z))
    assert (tmp_path / "m.pdiparams").read_bytes() == static.serialize_persistables(x, z, executor)

    program, _, fetches = static.load_inference_model(tmp_path / "m", executor)
    static.save_inference_model(tmp_path / "again", program.global_block().var("x"), fetches, executor, program=program)
    np.testing.assert_allclose(run(tmp_path / "again", X)[0], wanted, rtol=1e-4)
    with pytest.raises(ValueError, match="need x, which is not among feed_vars"):
        static.save_inference_model(tmp_path / "m", [], z, executor)


def test_a_normalized_program_runs_and_serializes(trained):
    executor, x, z, wanted = trained
    program = static.normalize_program(static.default_main_program(), [x], [z])
    assert not program.global_block().has_var("label")
    for each in (program, static.Program.parse_from_string(program.desc.serialize_to_string())):
        np.testing.assert_allclose(executor.run(each, {"x": X}, [z.name])[0], wanted, rtol=1e-4)
    with pytest.raises(NotImplementedError, match="for_test"):
        static.default_main_program().desc.serialize_to_string()
    whole = static.Program.parse_from_string(static.default_main_program().clone(True).desc.serialize_to_string())
    np.testing.assert_allclose(executor.run(whole, {"x": X, "label": X[:, :2]}, [z.name])[0], wanted, rtol=1e-4)
