import concurrent.futures
import shutil

import numpy as np
import pytest

import sampan as paddle
from ops import harness
from sampan import inference, nn
from sampan._engine.runtime import jit
from sampan.base import _stretch
from sampan.static import InputSpec


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2D(3, 8, 3, padding=1), nn.BatchNorm2D(8), nn.Dropout(0.5)
        self.norm._mean.set_value(paddle.randn([8]))

    def forward(self, x):
        features = self.drop(nn.functional.relu(self.norm(self.conv(x))))
        return features, features * 2 + 1


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    paddle.seed(0)
    net, prefix = Net().eval(), str(tmp_path_factory.mktemp("model") / "net")
    paddle.jit.save(net, prefix, [InputSpec([None, 3, None, None], "float32", "image")])
    return net, prefix


def config_of(saved, suffix=".pdmodel"):
    return inference.Config(saved[1] + suffix, saved[1] + ".pdiparams")


def image(height=4, width=5):
    return np.random.default_rng(height * width).standard_normal((2, 3, height, width)).astype("float32")


def predict(predictor, x):
    predictor.get_input_handle("image").copy_from_cpu(x)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def assert_agrees(net, x, outputs):
    with harness.running("reference"):
        for actual, expected in zip(outputs, net(paddle.to_tensor(x)), strict=True):
            np.testing.assert_allclose(actual, expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("way", ["pdmodel", "json", "prefix", "folder", "buffers", "setters", "copy"])
def test_each_way_to_name_a_model(saved, way):
    net, prefix = saved
    config, folder = inference.Config(), prefix.removesuffix("/net")
    if way in ("pdmodel", "json"):
        config = config_of(saved, f".{way}")
    elif way == "prefix":
        config = inference.Config(folder, "net")
    elif way == "folder":
        config = inference.Config(folder)
    elif way == "copy":
        config = inference.Config(config_of(saved))
    elif way == "setters":
        config.set_prog_file(prefix + ".pdmodel")
        config.set_params_file(prefix + ".pdiparams")
    else:
        with open(prefix + ".pdmodel", "rb") as first, open(prefix + ".pdiparams", "rb") as second:
            program, weights = first.read(), second.read()
        config.set_model_buffer(program, len(program), weights, len(weights))
    assert config.model_from_memory() == (way == "buffers")
    assert_agrees(net, image(), predict(inference.create_predictor(config), image()))


def test_handles_are_kept_between_runs_and_hold_copies(saved):
    predictor = inference.create_predictor(config_of(saved))
    feed, fetch = predictor.get_input_handle("image"), predictor.get_output_handle(predictor.get_output_names()[0])
    assert (predictor.get_input_names(), fetch.shape(), fetch.lod()) == (["image"], [0], [])
    feed.reshape([2, 3, 4, 5])
    feed.copy_from_cpu(x := image()[..., ::-1])
    expected = predict(predictor.clone(), x)[0]
    x[...] = 0
    predictor.run()
    fetch.copy_to_cpu()[...] = 0
    np.testing.assert_array_equal(first := fetch.copy_to_cpu(), expected)
    assert (first.flags.c_contiguous, fetch.shape(), fetch.type()) == (True, [2, 8, 4, 5], inference.DataType.FLOAT32)
    feed.share_external_data(shared := paddle.zeros([2, 3, 4, 5]))
    shared[:] = paddle.to_tensor(image())
    predictor.run()
    np.testing.assert_array_equal(fetch.copy_to_cpu(), predict(predictor, image())[0])


def test_run_takes_and_gives_tensors_even_in_static_mode(saved):
    x = paddle.to_tensor(image(), stop_gradient=False)
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            outputs = inference.create_predictor(config_of(saved)).run([x])
    finally:
        paddle.disable_static()
    assert not program.global_block().ops
    assert all(output.stop_gradient for output in outputs)
    assert_agrees(saved[0], image(), [output.numpy() for output in outputs])


def test_tuning_switches_change_nothing(saved):
    config = config_of(saved)
    expected = predict(inference.create_predictor(config), image())
    for switch in ("disable_gpu", "enable_mkldnn", "enable_mkldnn_bfloat16", "enable_memory_optim", "enable_new_ir"):
        getattr(config, switch)()
    config.set_mkldnn_cache_capacity(capacity=10)
    config.set_cpu_math_library_num_threads(7)
    config.switch_ir_optim(False)
    config.pass_builder().append_pass("fc_fuse_pass")
    config.delete_pass("fc_fuse_pass")
    with pytest.warns(UserWarning, match="on the CPU"):
        config.enable_use_gpu(100, 0)
    read_back = config.use_gpu(), config.ir_optim(), config.new_ir_enabled(), config.cpu_math_library_num_threads()
    assert read_back == (False, False, True, 7)
    assert "| cpu_math_thread " in config.summary()
    np.testing.assert_array_equal(predict(inference.create_predictor(config), image()), expected)


def test_clones_run_side_by_side_through_evictions(saved, monkeypatch):
    monkeypatch.setattr(_stretch, "MAX_SHAPES", 3)
    pool = inference.PredictorPool(config_of(saved), 3)
    sizes = [(2, width) for width in range(2, 8)] * 2
    expected = [predict(pool.retrieve(0), image(*size)) for size in sizes]
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda n: [predict(pool.retrieve(n), image(*size)) for size in sizes], range(3))
        for outputs in results:
            np.testing.assert_equal(outputs, expected)


def test_new_sizes_compile_nothing(saved):
    predictor = inference.create_predictor(config_of(saved))
    for width in range(2, 10):
        predict(predictor, image(3, width))
    loaded = len(jit._addresses)
    for size in range(10, 30):
        predict(predictor, image(size, 40 - size))
    assert len(jit._addresses) == loaded


def test_hooks_see_each_op(saved):
    predictor, before, after = inference.create_predictor(config_of(saved)), [], {}
    predictor.register_input_hook(lambda op, name, tensor: before.append((op, name)))
    predictor.register_output_hook(lambda op, name, tensor: after.update({name: tensor.numpy()}))
    with harness.running("reference"):
        outputs = predict(predictor, image())
    assert ("conv2d", "image") in before
    assert_agrees(saved[0], image(), outputs)
    np.testing.assert_array_equal(after[predictor.get_output_names()[1]], outputs[1])


def test_mistakes_are_named_and_leave_the_predictor_usable(saved, tmp_path):
    predictor = inference.create_predictor(config_of(saved))
    feed = predictor.get_input_handle("image")
    shutil.copy(saved[1] + ".pdmodel", tmp_path / "alone.pdmodel")
    for error, words, mistake in [
        (ValueError, "image has no value", predictor.run),
        (RuntimeError, "no value yet", feed.copy_to_cpu),
        (RuntimeError, r"'x' is not among \['image'\]", lambda: predictor.get_input_handle("x")),
        (TypeError, "an array", lambda: feed.copy_from_cpu([1.0])),
        (NotImplementedError, "astype", lambda: feed.copy_from_cpu(np.array([None]))),
        (NotImplementedError, "levels of detail", lambda: feed.set_lod([[0, 1]])),
        (TypeError, "copy_from_cpu", lambda: predictor.run([image()])),
        (ValueError, "but 0 came", lambda: predictor.run([])),
        (ValueError, r"image as float32.*given float64", lambda: predict(predictor, image().astype("float64"))),
        (ValueError, r"given float32\[3, 4, 5\]", lambda: predict(predictor, image()[0])),
        (RuntimeError, "no file absent.pdmodel", lambda: inference.Config("absent.pdmodel", "absent.pdiparams")),
        (ValueError, "names no model", lambda: inference.create_predictor(inference.Config())),
        (Exception, "alone.pdiparams", lambda: inference.create_predictor(inference.Config(tmp_path, "alone"))),
        (ValueError, "from 0 to 1", lambda: inference.Config().set_model_buffer(b"a", 2, b"", 0)),
        (RuntimeError, "TensorRT", inference.Config().enable_tensorrt_engine),
        (RuntimeError, "XPU", inference.Config().enable_xpu),
        (ValueError, "size", lambda: inference.PredictorPool(config_of(saved), 0)),
        (ValueError, "none is 1", lambda: inference.PredictorPool(config_of(saved), 1).retrieve(1)),
        (NotImplementedError, "convert_to_mixed_precision", lambda: inference.convert_to_mixed_precision(*"abcdef")),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    assert_agrees(saved[0], image(), predict(predictor, image()))


def test_small_functions():
    assert [inference.get_num_bytes_of_data_type(kind) for kind in inference.DataType] == [4, 8, 4, 1, 1, 2, 1, 8, 2]
    assert inference.get_version().startswith(f"version: {paddle.version.full_version}\n")
    assert list(map(inference._get_phi_kernel_name, ["elementwise_add", "matmul_v2"])) == ["add", "matmul"]
