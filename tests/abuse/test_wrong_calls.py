"""A seeded part of tools/wrong_calls.py and of tools/large_tensors.py, and the faults that they have found."""

import re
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
    summary = tool("wrong_calls.py", "--part", "0.04", "--share", "0.15", "--seconds", "20")
    assert int(re.search(r"'refused': (\d+)", summary)[1]) > 100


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
        (lambda x: paddle.histogramdd(x[0, 0, :, :1], (paddle.to_tensor([0.0, 2, 1]),)), "edges"),
    ],
)
def test_the_wrong_argument_is_named(x, call, words):
    with pytest.raises(ValueError, match=words):
        call(x)


def test_a_huge_count_costs_no_more_than_the_tensor_allows(x):
    huge = 2**40
    assert paddle.diff(x, huge).shape == [2, 3, 4, 0]
    assert paddle.diagonal(x, huge).shape == [4, 4, 0]
    expected = x.numpy() / (1 + (x.numpy() ** 2).sum(1, keepdims=True)) ** 0.75
    np.testing.assert_allclose(F.local_response_norm(x, huge, alpha=huge).numpy(), expected, rtol=1e-5)


def test_a_truncated_normal_far_from_its_mean_gives_the_nearer_bound(x):
    nn.init.trunc_normal_(x, mean=1e30)
    assert np.all(x.numpy() == 2)
