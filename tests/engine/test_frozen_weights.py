"""Graphs that are specialised to their weights give what the plain graphs give."""

import gc
import weakref

import numpy as np
import pytest

import sampan
from ops import harness
from sampan._engine import ops
from sampan._engine.backends import freezing
from sampan._engine.backends.cpu import precomputing, winograd_blocks
from sampan._engine.backends.runner import Runner
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.core import dtypes, graph
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops.activations import hardswish, relu, silu
from sampan._engine.ops.convolution import conv, conv_transpose
from sampan._engine.ops.normalization import frozen_batch_norm
from sampan._engine.ops.products import matmul


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype("float32") for shape in shapes]


def frozen(function, x, weights):
    body = graph.trace(function, [TensorType(a.shape, dtypes.float32) for a in (x, *[w.array for w in weights])])
    return freezing.freeze(body, dict(zip(body.inputs[1:], weights)))


def check(function, x, *weights, **setting):
    """Returns the names of the ops that are left, and the result."""
    with harness.running("reference"):
        expected = function(*map(from_array, (x, *weights))).numpy()
    body = frozen(function, x, list(map(Frozen.of, weights)))
    with harness.running(setting.pop("kernels", "generated"), **setting):
        if "guard" in setting:
            x, source = harness.guarded(x.shape, x.dtype, TensorType.of(x).strides, setting["guard"]), x
            x[...] = source
        (actual,) = Runner(body, "test")([from_array(x)])
    np.testing.assert_allclose(
        actual.numpy(), expected, atol=2e-5 * np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max()
    )
    return [node.op.name for node in body.nodes if node.inputs], actual.numpy()


def convolved(x, w, bias=None, stride=1, pad=None, dilation=1):
    rank = x.ndim - 2
    pads = tuple((taps // 2, taps // 2) if pad is None else pad for taps in w.shape[2:])
    attrs = {"strides": (stride,) * rank, "pads": pads, "dilations": (dilation,) * rank}
    return conv(x, w, bias, groups=x.shape[1] // w.shape[1], **attrs)


def normalized(x, statistics):
    mean, spread, weight, bias = (ops.subscript(statistics, index=(row,)) for row in range(4))
    return frozen_batch_norm(x, mean, spread * spread + 0.5, weight, bias, axis=1, epsilon=1e-5)


def block(**geometry):
    return lambda x, w, bias, statistics: hardswish(normalized(convolved(x, w, bias, **geometry), statistics)) * 0.7 - 2


CONVOLUTIONS = {
    "pointwise": ((2, 5, 3, 7), (19, 5, 1, 1), {}),
    "several blocks deep": ((1, 700, 2, 3), (19, 700, 1, 1), {}),
    "strided": ((2, 3, 9, 8), (19, 3, 3, 3), {"stride": 2}),
    "grouped": ((1, 6, 5, 5), (38, 3, 3, 3), {"dilation": 2}),
    "depthwise": ((2, 19, 4, 27), (19, 1, 3, 3), {}),
    "depthwise on a narrow image": ((2, 19, 1, 2), (19, 1, 3, 3), {}),
    "depthwise with wide padding": ((1, 19, 2, 9), (19, 1, 3, 3), {"pad": (11, 4)}),
    "depthwise in one dimension": ((2, 19, 30), (19, 1, 3), {}),
    "depthwise on three channels": ((1, 3, 5, 37), (3, 1, 5, 5), {"stride": 2}),
    "depthwise and dilated": ((1, 8, 6, 6), (16, 1, 3, 3), {"dilation": 2}),
    "winograd in blocks": ((2, 121, 21, 18), (24, 121, 3, 3), {}),
    "winograd in stages": ((1, 72, 18, 21), (80, 72, 3, 3), {"pad": (0, 2)}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_takes_over_what_follows_it(name):
    x, w, geometry = CONVOLUTIONS[name]
    arrays = draw(x, w, w[:1], (4, w[0]))
    left, first = check(block(**geometry), *arrays, guard="end", threads=1)
    assert left == ["finished_conv"]
    np.testing.assert_array_equal(check(block(**geometry), *arrays, guard="start", threads=3)[1], first)
    check(block(**geometry), *arrays, kernels="reference")


@pytest.mark.parametrize("name", ["depthwise", "winograd in blocks"])
def test_other_instruction_sets(name, monkeypatch):
    x, w, geometry = CONVOLUTIONS[name]
    calls, convolve = [], winograd_blocks.convolve
    monkeypatch.setattr(winograd_blocks, "convolve", lambda *arguments: calls.append(convolve(*arguments)))
    for target in harness.instruction_sets():
        check(block(**geometry), *draw(x, w, w[:1], (4, w[0])), target=target, guard="end")
    assert bool(calls) == ("winograd" in name)


@pytest.mark.parametrize(
    ("taps", "filters", "left"), [(2, 9, "finished_spread"), (2, 1, "finished_spread"), (3, 9, "conv_transpose")]
)
def test_transposed_convolutions(taps, filters, left):
    def function(x, w, bias, statistics):
        attrs = {"strides": (2, 2), "pads": ((0, 0),) * 2, "dilations": (1, 1), "groups": 1, "extra": (0, 0)}
        return relu(normalized(conv_transpose(x, w, bias, **attrs), statistics))

    names, _ = check(function, *draw((2, 6, 3, 5), (6, filters, taps, taps), (filters,), (4, filters)), guard="end")
    assert names[0] == left


def test_a_product_takes_scales_and_biases():
    left, _ = check(lambda x, w, b: (matmul(x, w, None) + b) / 4 - b, *draw((2, 3, 5), (5, 7), (7,)))
    assert left == ["matmul"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, c: (y := convolved(x, w)) * relu(y),
        lambda x, w, c: 1 - convolved(x, w),
        lambda x, w, c: convolved(x, w) + c,  # along the width, which is as long as the channels
        lambda x, w, c: silu(relu(convolved(x, w))),
        lambda x, w, c: relu(convolved(x, w)) * ops.reshape(c, shape=(4, 1, 1)),
        lambda x, w, c: convolved(x, w) + convolved(x, w * 2),
        lambda x, w, c: convolved(x, w) / (c - c),
        lambda x, w, c: convolved(x, w * 0) * float("inf"),
        lambda x, w, c: ops.reshape(c * 2, shape=(2, 2)),
    ],
)
def test_what_cannot_be_folded_is_kept(function):
    check(function, *draw((1, 3, 4, 4), (4, 3, 1, 1), (4,)), kernels="reference")


def test_nan_passes_through_fused_activations():
    x, w = draw((1, 5, 3, 7), (19, 5, 1, 1))
    x[0, 0, 1, 2] = np.nan
    for activation in relu, hardswish:
        assert np.isnan(check(lambda x, w, f=activation: f(convolved(x, w)), x, w)[1]).sum() == 19


def test_weights_are_packed_once_for_all_shapes_and_freed_with_the_last_plan(monkeypatch):
    weights = list(map(Frozen.of, draw((19, 5, 1, 1), (19,), (4, 19))))
    packed, derive = [], precomputing._derived
    monkeypatch.setattr(precomputing, "_derived", lambda *a: packed.append(derive(*a)) or packed[-1])
    runners = []
    for width in range(1, 6):
        (x,) = draw((1, 5, 2, width))
        runners.append(Runner(frozen(block(), x, weights), "test"))
        runners[-1]([sampan.to_tensor(x)])
    assert len(packed) == 1
    watched = weakref.ref(packed.pop().buffer.frozen)
    runners.clear()
    gc.collect()
    assert watched() is None
