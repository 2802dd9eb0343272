"""Flags, devices, the hub, and the helpers that libraries import."""

import collections
import math
import pickle
import sys

import numpy as np
import pytest

import paddle
from paddle import common_ops_import, static, utils
from test_alias_and_command import python


@pytest.fixture
def set_flags():
    before = paddle.get_flags(["FLAGS_check_nan_inf", "FLAGS_check_nan_inf_level", "FLAGS_eager_delete_tensor_gb"])
    yield lambda **flags: paddle.set_flags({f"FLAGS_{name}": value for name, value in flags.items()})
    paddle.set_flags(before)


def test_flags_are_set_together_or_not_at_all(set_flags):
    set_flags(eager_delete_tensor_gb=2)
    for error, message, flags in [
        (ValueError, "Did you mean FLAGS_check_nan_inf", {"check_nan_if": 1}),
        (TypeError, "true or false", {"check_nan_inf": "x"}),
        (NotImplementedError, "--paddle 2.4", {"set_to_1d": True}),
    ]:
        with pytest.raises(error, match=message):
            set_flags(eager_delete_tensor_gb=3, **flags)
    assert paddle.get_flags("FLAGS_eager_delete_tensor_gb") == {"FLAGS_eager_delete_tensor_gb": 2.0}


def test_flags_start_from_the_environment():
    program = "import paddle; print(paddle.get_flags('FLAGS_call_stack_level')); paddle.zeros([1]).log()"
    result = python("-c", program, status=1, FLAGS_call_stack_level="2", FLAGS_check_nan_inf="1", FLAGS_other="x")
    assert result.stdout == "{'FLAGS_call_stack_level': 2}\n"
    assert "log: There are NAN or INF (num_nan=0, num_inf=1)" in result.stderr


def test_the_check_for_nan_stops_at_the_first_op(set_flags):
    x, compiled = paddle.to_tensor([0.0, 1.0], stop_gradient=False), paddle.jit.to_static(lambda x: (x - 1).log())
    for _ in range(3):
        compiled(x)
    set_flags(check_nan_inf=True)
    assert x.masked_fill(x > 0, -math.inf).softmax().tolist() == [1, 0]
    with pytest.raises(RuntimeError, match=r"^log: .*num_nan=1"):
        compiled(x)
    with pytest.raises(RuntimeError, match="sqrt_grad"):
        x.sqrt().sum().backward()
    set_flags(check_nan_inf_level=1)
    with pytest.warns(RuntimeWarning, match="log"):
        x.log()
    set_flags(check_nan_inf=False)
    assert x.log()[0] == -math.inf


def test_streams_and_events_on_the_cpu():
    first, other = paddle.device.current_stream(), paddle.device.Stream()
    with paddle.device.stream_guard(other):
        assert paddle.device.current_stream() is other
        start = other.record_event()
    assert paddle.device.current_stream() is first
    with pytest.raises(RuntimeError, match="record"):
        start.elapsed_time(paddle.Event())
    assert start.elapsed_time(first.record_event()) >= 0


def test_a_device_is_its_name():
    assert paddle.ones([1]).device.type == "cpu"
    assert pickle.loads(pickle.dumps(paddle.device("cuda", 1))).index == 1
    with pytest.raises(ValueError, match="no device 'cuda:0'"), paddle.device("cuda"):
        pass


def test_the_hub_reads_a_local_folder(tmp_path):
    (tmp_path / "hub_sizes.py").write_text("WIDTH = 3")
    source = "import paddle, hub_sizes\ndef net(out=1):\n 'A net.'\n return paddle.nn.Linear(hub_sizes.WIDTH, out)\n"
    (tmp_path / "hubconf.py").write_text(source)
    path = list(sys.path)
    assert paddle.hub.list(tmp_path, "local") == ["net"]
    assert paddle.hub.help(tmp_path, "net", "local") == "A net."
    assert paddle.hub.load(tmp_path, "net", "local", out=2).weight.shape == [3, 2]
    with pytest.raises(RuntimeError, match=r"It has \['net'\]"):
        paddle.hub.load(tmp_path, "other", "local")
    (tmp_path / "hubconf.py").write_text(source + "dependencies = ['absent_package']")
    with pytest.raises(RuntimeError, match="needs absent_package"):
        paddle.hub.load(tmp_path, "net", "local")
    with pytest.raises(NotImplementedError, match="github"):
        paddle.hub.list("owner/name")
    assert sys.path == path


def test_nests_keep_their_containers():
    Pair = collections.namedtuple("Pair", "k v")
    nest = {"b": Pair(1, [2]), "a": (3,)}
    doubled = utils.map_structure(lambda a, b: a + b, nest, nest)
    assert repr(doubled) == "{'b': Pair(k=2, v=[4]), 'a': (6,)}"
    utils.assert_same_structure(nest, doubled)


def test_deprecated_by_level():
    def old():
        """Text."""
        return 1

    with pytest.warns(UserWarning, match=r'since 2\.0\. Use "paddle\.new"'):
        assert utils.deprecated("paddle.new", "2.0", level=1)(old)() == 1
    with pytest.raises(RuntimeError, match="deprecated"):
        utils.deprecated(level=2)(old)()
    assert old.__doc__.startswith("Warning")


def test_run_check(capsys):
    utils.run_check()
    assert "successfully" in capsys.readouterr().out


def test_a_librarys_own_static_layer():
    def layer(input, size, param_attr=None, act=None):
        helper = common_ops_import.LayerHelper("mine", **locals())
        common_ops_import.check_variable_and_dtype(input, "input", ["float32"], "mine")
        weight = helper.create_parameter(helper.param_attr, [2, size], helper.input_dtype())
        out = helper.create_variable_for_type_inference(input.dtype)
        helper.append_op(type="matmul_v2", inputs={"X": input, "Y": weight}, outputs={"Out": out})
        return helper.append_activation(out)

    with paddle.pir_utils.OldIrGuard(), static.program_guard(static.Program(), static.Program()):
        y = layer(static.data("x", [None, 2]), 1, paddle.nn.initializer.Constant(1.0), "relu")
        assert isinstance(y, paddle.pir.Value)
        with paddle.base.dygraph.guard():
            assert paddle.framework._dygraph_tracer()._has_grad
        executor = static.Executor()
        executor.run(static.default_startup_program())
        assert executor.run(feed={"x": np.float32([[1, 2], [-1, 0]])}, fetch_list=[y])[0].tolist() == [[3], [0]]
        with pytest.raises(TypeError, match="dtype of input"):
            layer(static.data("i", [1, 2], "int64"), 1)
    assert paddle.in_dynamic_mode()


def test_hooks_on_saved_tensors_through_core():
    x, eager = paddle.to_tensor([3.0], stop_gradient=False), paddle.base.core.eager
    eager.register_saved_tensors_hooks(lambda saved: saved.numpy(), lambda kept: paddle.to_tensor(kept + 1))
    try:
        y = x * x
    finally:
        eager.reset_saved_tensors_hooks()
    assert [paddle.grad(each, x)[0].item() for each in (y, x * x)] == [8, 6]


def test_fused_kernels_that_paddle_has_only_on_a_gpu():
    x, functional = paddle.linspace(-1, 1, 24).reshape([1, 3, 2, 4]), paddle.nn.functional
    gated = paddle._C_ops.fused_bias_act(x, x[0, 0, 0], None, None, None, "swiglu", "default", -1, 0, 0, 0)
    total = x + x[0, 0, 0]
    np.testing.assert_allclose(gated, functional.silu(total[..., :2]) * total[..., 2:], 1e-6)
    out = paddle._C_ops.flash_attn(x, x, x, None, None, 0.5, True, False, True, "")[0]
    np.testing.assert_allclose(out[:, 0], x[:, 0], 1e-6)  # the first position sees only itself
    rows = paddle.incubate.softmax_mask_fuse_upper_triangle(paddle.ones([1, 1, 2, 2]))
    assert rows.tolist() == paddle.incubate.softmax_mask_fuse(rows * 0, rows.log()).tolist() == [[[[1, 0], [0.5, 0.5]]]]


def test_the_hub_loads_a_checkpoint_that_it_already_has(tmp_path):
    paddle.save({"w": paddle.ones([2])}, tmp_path / "net.pdparams")
    load, url = paddle.hub.load_state_dict_from_url, "http://127.0.0.1:0/net.pdparams"
    assert load(url, str(tmp_path))["w"].sum() == 2
    for _ in range(2):
        assert isinstance(load(url, str(tmp_path), file_name="mine", map_location="np")["w"], np.ndarray)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_an_epoch_is_known_by_paddles_name():
    from paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase

    epoch = iter(paddle.io.DataLoader([1, 2, 3], batch_size=2))
    assert isinstance(epoch, _DataLoaderIterBase)
    assert epoch._batch_sampler.batch_size == 2


def test_recompute_has_all_its_import_paths():
    from paddle.distributed import fleet
    from paddle.distributed.fleet.recompute import recompute_sequential
    from paddle.distributed.fleet.recompute.recompute import recompute

    assert fleet.recompute is recompute is fleet.utils.recompute
    assert recompute_sequential is fleet.utils.recompute_sequential
