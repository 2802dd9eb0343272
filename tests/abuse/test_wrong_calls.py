"""A seeded part of tools/wrong_calls.py and of tools/large_tensors.py, and the faults that they have found."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import fluid, nn
from sampan.nn import functional as F
from sampan.vision import transforms

TOOLS = Path(__file__).parents[2] / "tools"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs its limits and its lazy pages")


def tool(name, *arguments):
    done = subprocess.run([sys.executable, TOOLS / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@on_linux
def test_wrong_calls_neither_crash_nor_hang_nor_pass():
    summary = tool("wrong_calls.py", "--part", "0.02", "--share", "0.15", "--seconds", "20")
    assert int(re.search(r"'refused': (\d+)", summary)[1]) > 100


@on_linux
def test_the_sweep_may_write_only_inside_its_folder(tmp_path, monkeypatch):
    trespasses, folder = runpy.run_path(TOOLS / "wrong_calls.py")["trespasses"], tmp_path.resolve() / "inside"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path)
    monkeypatch.chdir(folder)
    assert not trespasses(folder, "open", ("a/b", "w", os.O_WRONLY))
    assert not trespasses(folder, "open", ("../a", "r", os.O_RDONLY))
    assert trespasses(folder, "open", ("../a", "w", os.O_WRONLY))
    assert trespasses(folder, "os.remove", ("link/a", -1))
    assert trespasses(folder, "os.rename", ("a", "../a", -1, -1))
    assert trespasses(folder, "socket.__new__", ())


@on_linux
def test_elements_past_two_to_the_31_are_reached():
    names = ["numel", "slice", "stride", "gather_nd", "index_select", "take", "setitem", "sum of rows", "to_static"]
    assert tool("large_tensors.py", *names).count(": right") == len(names)


@pytest.fixture
def x():
    with running("reference"):
        yield paddle.to_tensor(np.random.default_rng(0).uniform(size=(2, 3, 4, 4)).astype("float32"))


def in_a_program(layer):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            layer(paddle.static.data("x", [2, 3, 4, 4]))
    finally:
        paddle.disable_static()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: paddle.bincount(paddle.arange(3), weights=[1, 2, 3]), "'weights' must be Tensor"),
        (lambda x: paddle.round(x, 999), "decimals"),
        (lambda x: paddle.fft.fftfreq(-4), "n must be positive"),
        (lambda x: nn.initializer.TruncatedNormal(np.nan), "finite"),
        (lambda x: nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 2), -1), "num_layers"),
        (lambda x: paddle.amp.GradScaler(incr_every_n_steps=-1), "incr_every_n_steps"),
        (lambda x: transforms.to_tensor(x[0], "NCHW"), "data_format"),
        (lambda x: transforms.center_crop(x[0], -2), "size"),
        (lambda x: fluid.dygraph.Conv2D(0, 2, 3), "channels"),
        (lambda x: fluid.dygraph.CosineDecay(0.1, 0, 9), "step_each_epoch"),
        (lambda x: in_a_program(lambda x: paddle.static.nn.conv2d(x, 2, 0)), "filter_size"),
        (lambda x: in_a_program(lambda x: paddle.static.nn.fc(x, 2, -99)), "num_flatten_dims"),
        (lambda x: in_a_program(lambda x: paddle.static.nn.layer_norm(x, begin_norm_axis=9)), "begin_norm_axis"),
        (lambda x: in_a_program(lambda x: fluid.layers.im2sequence(x, 2, 0)), "stride"),
        (lambda x: in_a_program(lambda x: fluid.layers.linear_chain_crf(x[0, :, :, :0], x, length=x)), "some tags"),
        (lambda x: in_a_program(lambda x: fluid.data("y", [2], lod_level=2**31)), "lod_level"),
        (lambda x: in_a_program(lambda x: fluid.layers.smooth_l1(x, x, sigma=0.0)), "sigma"),
        (lambda x: in_a_program(lambda x: fluid.layers.spectral_norm(x[:, :0], 1)), "weight's shape"),
        (lambda x: in_a_program(lambda x: fluid.layers.expand_as(x[:0], x)), "no repeats"),
        (lambda x: in_a_program(lambda x: fluid.nets.scaled_dot_product_attention(*[x[0]] * 3, 0)), "num_heads"),
        (lambda x: fluid.dygraph.SpectralNorm([3, 0], 1), "weight_shape"),
        (lambda x: fluid.dygraph.PolynomialDecay(0.1, 0), "decay_steps"),
        (lambda x: fluid.dygraph.NoamDecay(0, 3), "d_model"),
        (lambda x: paddle.distributed.fleet.CommunicateTopology(["data"], [-1]), "dims"),
        (lambda x: nn.utils.weight_norm_hook.norm_except_dim(x, 9), "axis"),
        (lambda x: paddle.histogramdd(x[0, 0, :, :1], (paddle.to_tensor([0.0, 2, 1]),)), "edges"),
    ],
)
def test_the_wrong_argument_is_named(x, call, words):
    with pytest.raises(ValueError, match=words):
        call(x)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: F.softplus(x, None), "softplus: beta takes numbers, but is None"),
        (lambda x: nn.GRU(2, 3, num_layers="a"), "GRU: num_layers takes integers, but is 'a'"),
        (lambda x: transforms.rotate(x[0], "a"), "rotate: angle"),
        (lambda x: F.pad(x, [1, 1.5]), r"pad: pad takes integers, but is \[1, 1.5\]"),
        (lambda x: in_a_program(lambda x: fluid.layers.brelu(x, "a")), "brelu: t_min takes numbers"),
        (lambda x: paddle.reader.buffered(list, None), "buffered: size"),
        (lambda x: paddle.vision.models.LeNet("10"), "LeNet: num_classes"),
        (lambda x: paddle.vision.models.resnet18(num_classes=None), "ResNet: num_classes"),
        (lambda x: paddle.optimizer.lr.StepDecay(0.1, 2, last_epoch=None), "StepDecay: last_epoch"),
        (lambda x: fluid.dygraph.ExponentialDecay("1e-3", 2, 0.5), "ExponentialDecay: learning_rate"),
        (lambda x: paddle.batch([1, 2], 2), "batch: reader"),
        (lambda x: paddle.amp.GradScaler().set_incr_every_n_steps("a"), "incr_every_n_steps"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(x, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(x)


def test_an_unforeseen_error_gets_the_name_of_the_call():
    with pytest.raises(AttributeError, match=r"^weight_norm: 'int' object has no attribute"):
        nn.utils.weight_norm(3)


def test_an_error_of_the_users_own_code_is_left_as_it_is(x):
    with pytest.raises(ValueError, match=r"^could not convert"):
        F.pad(x, (float("a") for _ in range(2)))


def test_a_huge_count_costs_no_more_than_the_tensor_allows(x):
    huge = 2**40
    assert paddle.diff(x, huge).shape == [2, 3, 4, 0]
    assert paddle.diagonal(x, huge).shape == [4, 4, 0]
    expected = x.numpy() / (1 + (x.numpy() ** 2).sum(1, keepdims=True)) ** 0.75
    np.testing.assert_allclose(F.local_response_norm(x, huge, alpha=huge).numpy(), expected, rtol=1e-5)


def test_a_truncated_normal_far_from_its_mean_gives_the_nearer_bound(x):
    nn.init.trunc_normal_(x, mean=1e30)
    assert np.all(x.numpy() == 2)
