"""First and second derivatives of the fluid layers with rules or maths of their own, against finite differences."""

import numpy as np
import pytest

import sampan as paddle
from fluid.snippets import fresh_programs
from ops.harness import running
from sampan import fluid
from sampan.fluid import layers as L

LENGTHS, WIDTH, STEP = [3, 1, 2], 12, 1e-6


@pytest.fixture(autouse=True)
def in_fresh_programs():
    paddle.seed(0)
    with running("reference"), fresh_programs():
        yield
    paddle.disable_static()


def ids(*values):
    return L.assign(np.array(values, "int64"))


def first(x, width):
    return L.sequence_first_step(x)[:, :width]


def padded(x):
    return L.sequence_pad(x, L.zeros([1], x.dtype), 3)


def images(x):
    return L.reshape(x, [1, 2, 6, 6])


def scattered(x):
    places = L.lod_reset(ids([0], [2], [2], [1], [0], [3]), x)
    return L.sequence_scatter(first(x, 4), places, x[:, 5:6])


def cell_by_steps(x):
    return L.rnn(L.LSTMCell(2, dtype="float64"), padded(x)[0], [first(x, 2), first(x, 2)], padded(x)[1])[0]


ANY_ORDER = {
    **{
        f"pool {kind}": lambda x, kind=kind: L.sequence_pool(x, kind)
        for kind in ("average", "sum", "sqrt", "max", "first", "last")
    },
    "softmax": lambda x: L.sequence_softmax(x[:, :1]),
    "conv": lambda x: L.sequence_conv(x, 2, padding_start=-2),
    "row_conv": lambda x: L.row_conv(x, 1),
    "reverse": L.sequence_reverse,
    "expand": lambda x: L.sequence_expand(x, x),
    "expand_as": lambda x: L.sequence_expand_as(first(x, 2), x),
    "scatter": scattered,
    "pad": lambda x: padded(x)[0],
    "unpad": lambda x: L.sequence_unpad(padded(x)[0], ids(2, 1, 1)),
    "slice": lambda x: L.sequence_slice(x, ids(1, 0, 0), ids(2, 1, 1)),
    "concat": lambda x: L.sequence_concat([x, x * x]),
    "reshape": lambda x: L.sequence_pool(L.sequence_reshape(x, 4), "max"),
    "lod_reset": lambda x: L.sequence_pool(L.lod_reset(x, target_lod=[0, 2, 2, 6]), "max"),
    "im2sequence": lambda x: L.im2sequence(images(x), 2, 2, 1),
    "position encoding": lambda x: L.add_position_encoding(x, 0.5, 2.0),
    "warpctc": lambda x: L.warpctc(x, L.lod_reset(ids([1], [2], [3], [4]), target_lod=[0, 2, 3, 4])),
    "gru_unit": lambda x: L.gru_unit(x[:, :9], x[:, 9:], 9, activation="identity", gate_activation="tanh")[0],
    "lstm_unit": lambda x: L.lstm_unit(x[:, :8], x[:, 8:10], x[:, 10:])[0],
    "rnn": cell_by_steps,
    "softmax with a floor": lambda x: L.softmax(x) * 9,
    "cos_sim": lambda x: L.cos_sim(x[:, :6], x[:, 6:]),
    "l2_normalize": lambda x: L.l2_normalize(x, 1),
    "clip_by_norm": lambda x: L.clip_by_norm(x, 1.0),
    "mish": lambda x: L.mish(x, 0.5),
    "smooth_l1": lambda x: L.smooth_l1(x[:, :6], x[:, 6:], sigma=0.8),
    "bpr_loss": lambda x: L.bpr_loss(x, ids(*[[at] for at in range(6)])),
    "fsp_matrix": lambda x: L.fsp_matrix(images(x), images(L.cos(x))),
    "prroi_pool": lambda x: L.prroi_pool(images(x), x[:1, :4] * 0.3 + L.cast(ids([1, 1, 4, 4]), x.dtype), 1.0, 2, 2),
    "lrn": lambda x: L.lrn(images(x), 3, alpha=0.5),
}
FIRST_ORDER = {
    # With a multiple of 8 units 1.8.5 loses most of this gradient, and it loses all that comes through the cells.
    "lstm": lambda x: L.dynamic_lstm(L.fc(x, 32), 32, first(x, 8), first(-x, 8), dtype="float64")[0],
    "lstm's cells": lambda x: L.dynamic_lstm(x, 12, is_reverse=True, dtype="float64")[1],
    "lstmp": lambda x: L.dynamic_lstmp(x, 12, 2, dtype="float64", cell_clip=0.4, proj_clip=0.1)[0],
    "gru": lambda x: L.dynamic_gru(x, 4, h_0=first(x, 4), origin_mode=True),
    "crf": lambda x: L.linear_chain_crf(x, ids([0], [5], [2], [2], [1], [7])),
    "padded crf": lambda x: L.linear_chain_crf(padded(x)[0], ids([0, 5, 2], [2, 0, 0], [1, 7, 0]), length=padded(x)[1]),
}


def objective(layer):
    """A number that is curved even in a linear layer, and all that it depends on."""
    x = fluid.data("x", [-1, WIDTH], "float64", 1)
    x.stop_gradient = False
    return L.reduce_sum(L.sin(layer(x))), [x, *fluid.default_main_program().all_parameters()]


def assert_slope(value, leaves):
    """Along one direction for all the leaves. Returns the gradients."""
    gradients, executor, numbers = fluid.gradients(value, leaves), fluid.Executor(), np.random.default_rng(0)
    executor.run(fluid.default_startup_program())
    shapes = [(sum(LENGTHS), WIDTH), *[leaf.shape for leaf in leaves[1:]]]
    points, ways = ([numbers.standard_normal(shape) / 2 for shape in shapes] for _ in range(2))

    def at(step):
        rows, *weights = (point + step * way for point, way in zip(points, ways))
        for leaf, weight in zip(leaves[1:], weights):
            fluid.global_scope().find_var(leaf.name).get_tensor().set(weight, None)
        feed = {"x": fluid.create_lod_tensor(rows, [LENGTHS], None)}
        return executor.run(feed=feed, fetch_list=[value, *gradients])

    slope = sum((gradient * way).sum() for gradient, way in zip(at(0)[1:], ways, strict=True))
    assert abs(slope) > 1e-4
    assert slope == pytest.approx((at(STEP)[0] - at(-STEP)[0]).item() / (2 * STEP), rel=1e-5)
    return gradients


def of_gradients(gradients):
    return L.sums([L.reduce_sum(L.sin(gradient + 1)) for gradient in gradients])


@pytest.mark.parametrize("label", ANY_ORDER)
def test_two_derivatives_are_slopes(label):
    value, leaves = objective(ANY_ORDER[label])
    assert_slope(of_gradients(assert_slope(value, leaves)), leaves)


@pytest.mark.parametrize("label", FIRST_ORDER)
def test_a_sweep_has_one_derivative_and_refuses_the_next(label):
    value, leaves = objective(FIRST_ORDER[label])
    gradients = assert_slope(value, leaves)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        assert_slope(of_gradients(gradients), leaves)


def test_a_dynamic_rnn():
    def layer(x):
        with (rnn := L.DynamicRNN()).block():
            row, old = rnn.step_input(x), rnn.memory(shape=[2], dtype="float64")
            rnn.update_memory(old, new := L.fc([row, old], 2, act="tanh"))
            rnn.output(new)
        return rnn()

    value, leaves = objective(layer)
    assert_slope(of_gradients(assert_slope(value, leaves)), leaves)
