"""`paddle.onnx.export`, judged by ONNX Runtime."""

import importlib.util
import inspect

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
import pir_programs
from ops.harness import running
from paddle import nn
from paddle.static import InputSpec
from sampan._op_names import pir
from sampan.static._loading import read_arrays

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(autouse=True)
def _on_numpy():
    paddle.seed(0)
    with running("reference"):
        yield


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(str(path), options)


def noise(*shape):
    return np.random.RandomState(0).uniform(-1, 1, shape).astype("float32")


def exported(tmp_path, layer, shapes, cases, **options):
    """Checks each case, an array or several, against the layer itself. Returns the model."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    spec = [InputSpec(shape, array.dtype.name) for shape, array in zip(shapes, cases[0])]
    paddle.onnx.export(layer, tmp_path / "model", spec, **options)
    runner = session(tmp_path / "model.onnx")
    getattr(layer, "eval", list)()
    for case in cases:
        got = runner.run(None, {given.name: array for given, array in zip(runner.get_inputs(), case)})
        for actual, wanted in zip(got, paddle.utils.flatten(layer(*map(paddle.to_tensor, case))), strict=True):
            assert (actual.shape, actual.dtype) == (wanted.numpy().shape, wanted.numpy().dtype)
            np.testing.assert_allclose(actual, wanted.numpy(), rtol=1e-3, atol=2e-5)
    onnx.checker.check_model(str(tmp_path / "model.onnx"), full_check=True)
    return onnx.load(tmp_path / "model.onnx")


@pytest.mark.parametrize("opset", [9, 21])
@pytest.mark.parametrize("name", pir_programs.NAMES)
def test_paddles_programs_give_its_outputs(tmp_path, name, opset):
    from sampan.onnx import _model

    desc = pir.decode(pir_programs.program(name))
    weights = read_arrays("test", desc, pir_programs.weights(name))
    _model.write(str(tmp_path / "model.onnx"), *_model.converted(desc, weights, opset, or_later=True))
    if name == "detection":
        pytest.importorskip("onnxruntime", minversion="1.32")  # Python 3.10's last, 1.23, has no DeformConv
    pir_programs.assert_outputs(
        name, session(tmp_path / "model.onnx").run(None, pir_programs.inputs(desc.feed_names()))
    )


def cnn():
    return nn.Sequential(
        nn.Conv2D(3, 12, 3, padding=1), nn.BatchNorm2D(12), nn.Hardswish(), nn.MaxPool2D(2), nn.Conv2D(12, 4, 1),
        nn.ReLU6(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 5), nn.Softmax(),
    )  # fmt: skip


@pytest.mark.parametrize("opset", [9, 11, 13, 18, 21])
def test_the_opset_is_honoured_and_extents_stay_dynamic(tmp_path, opset):
    cases = [noise(1, 3, 8, 8), noise(3, 3, 6, 10)]
    model = exported(tmp_path, cnn(), [[None, 3, None, None]], cases, opset_version=opset)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]
    assert len(model.graph.input) == 1


def test_an_opset_that_is_too_old_is_refused_unless_it_is_the_default(tmp_path):
    layer, spec = nn.Upsample(scale_factor=2), [InputSpec([1, 1, None, None])]
    with pytest.raises(ValueError, match=r"opset 9 cannot express .* nearest_interp. Use opset_version=11"):
        paddle.onnx.export(layer, tmp_path / "model", spec, opset_version=9)
    assert not list(tmp_path.iterdir())
    assert inspect.signature(paddle.onnx.export).parameters["opset_version"].default == 9
    for options in ({}, {"opset_version": 10, "auto_update_opset": True}):
        assert exported(tmp_path, layer, [spec[0].shape], [noise(1, 1, 2, 3)], **options).opset_import[0].version == 11


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.SimpleRNN])
def test_recurrent_layers(tmp_path, kind):
    class Masked(nn.Layer):
        def __init__(self):
            super().__init__()
            self.rnn = kind(4, 3, num_layers=2, direction="bidirect")

        def forward(self, x, lengths):
            return self.rnn(x), self.rnn(x, sequence_length=lengths)

    cases = [(noise(2, 5, 4), np.array([5, 2])), (noise(3, 2, 4), np.array([1, 2, 2]))]
    exported(tmp_path, Masked(), [[None, None, 4], [None]], cases)


@pytest.mark.parametrize("options", [{}, {"opset_version": 20}])
def test_a_transformer(tmp_path, options):
    layer = nn.Sequential(nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"))
    cases = [np.array([[1, 5, 2]]), np.arange(10).reshape(2, 5)]
    exported(tmp_path, layer, [[None, None]], cases, **options)


def flow(x):
    y = x * 2 if x.mean() > 0 else x - 1
    rows = []
    while y.abs().sum() < 50:
        y = y * 2
        if y.max() > 3:
            y = y + 1
        rows.append(y.sum(0))
    return y, paddle.stack(rows)


def test_control_flow_becomes_if_and_loop(tmp_path):
    model = exported(tmp_path, flow, [[None, 4]], [abs(noise(2, 4)), -abs(noise(3, 4))])
    assert {"If", "Loop"} <= {node.op_type for node in model.graph.node}


def test_every_op_that_onnx_lacks_is_named(tmp_path):
    def function(x):
        return F.relu(paddle.lgamma(x)), paddle.linalg.inv(x), paddle.erfinv(x)

    with pytest.raises(NotImplementedError, match=r"cannot be written in ONNX: erfinv, inverse, lgamma\."):
        paddle.onnx.export(function, tmp_path / "model", [InputSpec([3, 3])])
    assert not list(tmp_path.iterdir())


def test_weights_beyond_protobufs_limit_go_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr("sampan.onnx._model._MOST_BYTES", 2000)
    exported(tmp_path, nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 20)), [[None, 20]], [noise(2, 20)])
    assert (tmp_path / "model.onnx.data").stat().st_size == 2 * 600 * 4


def test_names_and_pruning(tmp_path):
    spec = [InputSpec([None], name="used"), InputSpec([None], name="spare")]
    pruning = {"output_spec": [1], "input_names_after_prune": ["used"]}
    paddle.onnx.export(lambda a, b: (b + 1, a * 3), str(tmp_path / "new" / "model"), spec, **pruning)
    (out,) = session(tmp_path / "new" / "model.onnx").run(None, {"used": noise(4)})
    np.testing.assert_allclose(out, noise(4) * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"opset_version": 8}, "from 9 to 21"), ({"opset_version": "11"}, "from 9 to 21"), ({"speed": 1}, "speed")],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        paddle.onnx.export(nn.ReLU(), tmp_path / "model", [InputSpec([2])], **options)


def test_the_extra_is_named_if_onnx_is_absent(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install onnx"):
        paddle.onnx.export(nn.ReLU(), tmp_path / "model", [InputSpec([2])])


def test_branches_may_resize_and_differ_in_shape(tmp_path):
    def early(x):
        if x.shape[2] == 4:
            return x * 2
        return x

    def resized(x):
        y = F.avg_pool2d(x, 2)
        return F.interpolate(y, size=x.shape[2:]) if x.shape[2] == 4 else y

    for function in (early, resized):
        exported(tmp_path, function, [[None, 3, None, None]], [noise(1, 3, 4, 4), noise(2, 3, 6, 8)])


def test_edges_where_onnx_has_other_habits(tmp_path):
    def edges(x):
        return F.interpolate(x, [1, 3], mode="bilinear"), F.hardshrink(x.sign() / 2), paddle.log1p(x * 1e-9) * 1e9

    exported(tmp_path, edges, [[None, 2, None, 5]], [noise(1, 2, 4, 5)])
    with pytest.raises(NotImplementedError, match="bicubic_interp to a size of 1"):
        exported(tmp_path, lambda x: F.interpolate(x, [1, 3], mode="bicubic"), [[1, 2, 4, 5]], [noise(1, 2, 4, 5)])
