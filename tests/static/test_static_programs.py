"""Building Programs: variables, ops, names, writes, clones and gradients."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import nn, static

X = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")


def leaf(name="x", shape=(None, 3)):
    x = static.data(name, shape)
    x.stop_gradient = False
    return x


def types_in(program):
    return [op.type for op in program.global_block().ops]


def test_the_mode_switches():
    assert paddle.in_dynamic_mode()
    with pytest.raises(AssertionError, match="enable_static"):
        static.data("x", [1])
    paddle.enable_static()
    assert not paddle.in_dynamic_mode()
    paddle.disable_static()
    assert paddle.ones([1]).item() == 1


def test_a_variable_has_a_name_and_a_type_but_no_value(programs):
    x = static.data("x", [None, 3])
    y = static.nn.fc(x, 2)
    assert (x.shape, x.dtype, x.stop_gradient, y.shape) == ((-1, 3), paddle.float32, True, (-1, 2))
    assert [p.name for p in programs[0].all_parameters()] == ["fc_0.w_0", "fc_0.b_0"]
    assert paddle.is_tensor(y) and not isinstance(y, paddle.Tensor)
    assert y.op.type == "matmul_v2" and programs[0].block(0).var(y.name) is y
    assert "persist trainable param fc_0.w_0 : float32[3, 2]" in str(programs[0])
    for read in (bool, float, np.asarray, lambda v: v.numpy()):
        with pytest.raises(TypeError, match="no value yet"):
            read(y.sum())


def test_append_op_infers_types_and_accepts_variables_with_none(programs, run):
    block = programs[0].global_block()
    y, blank, after = (block.create_var(name=name) for name in ("y", "blank", "after"))
    op = block.append_op("scale", {"X": static.data("x", [None, 3])}, {"Out": y}, {"scale": 2.0})
    block.append_op("tanh", {"X": [blank]}, {"Out": "after"})
    assert (y.shape, y.dtype, after.dtype) == ((-1, 3), paddle.float32, None)
    assert (op.input("X"), op.output_arg_names, op.attr("scale"), op.desc.type()) == (["x"], ["y"], 2.0, "scale")
    assert_allclose(run([y, after], x=X, blank=X), [2 * X, np.tanh(X)], rtol=1e-6)
    with pytest.raises(ValueError, match="no_such_op"):
        block.append_op("no_such_op", {"X": y}, {"Out": after})


def test_a_variable_of_another_program_is_refused(programs):
    x = static.data("x", [2])
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="x belongs to another program"):
        x + 1


@pytest.mark.parametrize("kind", ["XavierUniform", "KaimingNormal", "TruncatedNormal", "Orthogonal"])
def test_parameters_start_as_in_eager_mode(kind, programs, run):
    def layers():
        return nn.Sequential(nn.Linear(3, 4, getattr(nn.initializer, kind)()), nn.Linear(4, 2))

    built = layers()
    twin = copy.deepcopy(built)
    paddle.seed(4)
    actual = run(built.parameters() + twin.parameters())
    paddle.disable_static()
    paddle.seed(4)
    for ours, theirs in zip(actual, layers().parameters() * 2, strict=True):
        assert_allclose(ours, theirs.numpy(), atol=1e-6)


def test_a_layer_made_in_eager_mode_brings_its_weights(programs, run):
    paddle.disable_static()
    layer = nn.Linear(3, 2)
    expected = layer(paddle.to_tensor(X)).numpy()
    paddle.enable_static()
    y = layer(static.data("x", [None, 3]))
    paddle.optimizer.SGD(0.1).minimize(y.mean())
    assert_allclose(run(y, x=X)[0], expected, atol=1e-6)
    assert run(y, x=X)[0].mean() < expected.mean()


def test_writes_change_a_name_and_gradients_see_the_older_values(programs, run):
    def compute(x, kept):
        y = x * 2
        before = kept(y) ** 2
        y[0] = x[1].sin()
        y[y > 1] = 0.5
        y[[1, 3], 2] = x[0, :2]
        y.add_(before)
        y *= y
        paddle.assign(y.tanh(), y)
        return y.unsqueeze_(0) * before

    x = leaf()
    y = compute(x, lambda y: y)
    actual = run([y, *static.gradients(y, x)], x=X)
    paddle.disable_static()
    x = paddle.to_tensor(X, stop_gradient=False)
    y = compute(x, paddle.clone)  # eager mode refuses a gradient through a value that has changed
    assert_allclose(actual[0], y.numpy(), rtol=1e-5)
    assert_allclose(actual[1], paddle.grad(y, x)[0].numpy(), rtol=1e-4, atol=1e-5)


def test_variables_can_be_shapes_and_bounds(programs, run):
    x, n = static.data("x", [None, None, 4]), static.data("n", [], "int64")
    rows, columns = paddle.shape(x)[0], paddle.shape(x)[1]
    results = [
        x.reshape([rows * columns, 2, 2]), x.reshape([0, 0, 2, 2]), paddle.zeros([rows, 7]), paddle.arange(columns),
        x[n], x[:, :n], x.flatten(1), paddle.ones([1, 4]).expand([rows, 4]), x.topk(n)[0],
    ]  # fmt: skip
    assert [y.shape for y in results] == [
        (-1, 2, 2), (-1, -1, 2, 2), (-1, 7), (-1,), (-1, 4), (-1, -1, 4), (-1, -1), (-1, 4), (-1, -1, -1),
    ]  # fmt: skip
    for a, b in [(3, 5), (7, 2)]:
        data = np.arange(a * b * 4, dtype="float32").reshape(a, b, 4)
        expected = [
            data.reshape(-1, 2, 2), data.reshape(a, b, 2, 2), np.zeros((a, 7)), np.arange(b), data[2], data[:, :2],
            data.reshape(a, -1), np.ones((a, 4)), data[..., :1:-1],
        ]  # fmt: skip
        for ours, theirs in zip(run(results, x=data, n=2), expected, strict=True):
            assert_array_equal(ours, theirs)


def test_a_deferred_call_has_unknown_extents_and_may_not_write(programs):
    ids = static.data("ids", [5], "int64")
    assert ids.unique().shape == (-1,)
    with pytest.raises(NotImplementedError, match="embedding: in a Program"):
        nn.functional.embedding(ids, static.create_parameter([9, 2], "float32"), max_norm=1.0)


def test_gradients_to_the_third_order(programs, run):
    x, unused = leaf(), leaf("unused")
    derivatives = [x.tanh() * x]
    for _ in range(3):
        derivatives += static.gradients(derivatives[-1], x)
    assert [d.name for d in derivatives[1:3]] == ["x@GRAD", "grad/x@GRAD"]
    assert static.gradients(derivatives[0], unused) == [None]
    t = np.tanh(X)
    s = 1 - t * t
    expected = [t + X * s, 2 * s - 2 * X * t * s, -6 * t * s - 2 * X * s * (s - 2 * t * t)]
    assert_allclose(run(derivatives[1:], x=X), expected, atol=1e-5)


def test_seeds_and_barriers(programs, run):
    x, weights = leaf(), static.data("w", [None, 3])
    a, b, c = x * 2, x * 3, x * 5
    c.stop_gradient = True
    (gradient,) = static.gradients(a + b + c + x.detach(), x, weights, no_grad_set={b.name})
    assert_allclose(run(gradient, x=X, w=X)[0], 2 * X)


def test_append_backward_pairs_the_trainable_parameters(programs, run):
    x = leaf()
    loss = static.nn.fc(x, 1, bias_attr=paddle.ParamAttr(trainable=False)).sum()
    ((weight, gradient),) = static.append_backward(loss)
    assert (weight.name, gradient.name) == ("fc_0.w_0", "fc_0.w_0@GRAD")
    assert "matmul_v2_grad" in types_in(programs[0])
    dw, dx, w = run([gradient, x.grad_name, weight], x=X)
    assert_allclose(dw[:, 0], X.sum(0), rtol=1e-5)
    assert_allclose(dx, np.tile(w.T, (5, 1)))


def test_a_test_clone_neither_trains_nor_drops_nor_tracks(programs, run):
    x = static.data("x", [None, 3])
    normed = static.nn.batch_norm(x, moving_mean_name="mean", moving_variance_name="variance", momentum=0.5)
    heads = normed.reshape([1, -1, 1, 3])
    attended = nn.functional.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.5)
    y = nn.functional.dropout(nn.functional.alpha_dropout(normed, 0.5), 0.5, mode="downscale_in_infer")
    paddle.optimizer.Adam(0.0).minimize(y.mean())
    test = programs[0].clone(for_test=True)
    assert not [kind for kind in types_in(test) if "grad" in kind or kind in ("adam", "seed")]
    assert "adam" in types_in(programs[0].clone())
    assert_allclose(run("mean", x=X)[0], X.mean(0) / 2, atol=1e-6)
    first, second = (run([y, "mean", "variance", attended], test, x=X) for _ in range(2))
    assert_allclose(first[0], (X - first[1]) / np.sqrt(first[2] + 1e-5) / 2, atol=1e-6)
    for a, b in zip(first, second):
        assert_array_equal(a, b)


def test_a_test_clone_keeps_the_gradients_that_the_forward_pass_uses(programs, run):
    x = leaf()
    residual = static.gradients(x * x, x)[0] - 1
    assert_allclose(run(residual, programs[0].clone(for_test=True), x=X)[0], 2 * X - 1)


IMAGE = np.random.default_rng(1).normal(size=(2, 4, 6, 6)).astype("float32")


@pytest.mark.parametrize(
    ("function", "layer"),
    [
        (lambda x: static.nn.fc(x, 5, activation="relu"), lambda: [nn.Flatten(), nn.Linear(144, 5), nn.ReLU()]),
        (lambda x: static.nn.fc(x, 5, -1), lambda: [nn.Linear(6, 5)]),
        (lambda x: static.nn.conv2d(x, 2, 3, 2, 1, groups=2), lambda: [nn.Conv2D(4, 2, 3, 2, 1, groups=2)]),
        (lambda x: static.nn.conv2d_transpose(x, 2, 13, stride=2), lambda: [nn.Conv2DTranspose(4, 2, 3, 2)]),
        (lambda x: static.nn.batch_norm(x, "tanh"), lambda: [nn.BatchNorm2D(4), nn.Tanh()]),
        (lambda x: static.nn.layer_norm(x, begin_norm_axis=2), lambda: [nn.LayerNorm([6, 6])]),
        (lambda x: static.nn.group_norm(x, 2), lambda: [nn.GroupNorm(2, 4)]),
        (static.nn.instance_norm, lambda: [nn.GroupNorm(4, 4)]),
        (lambda x: static.nn.prelu(x, "channel"), lambda: [nn.PReLU(4)]),
        (lambda x: static.nn.prelu(x, "element"), lambda: [nn.PReLU(1)]),
    ],
)
def test_a_layer_function_matches_the_layer(function, layer, programs, run):
    y = function(static.data("x", [None, 4, 6, 6]))
    paddle.seed(1)
    (actual,) = run(y, x=IMAGE)
    paddle.disable_static()
    paddle.seed(1)
    assert_allclose(actual, nn.Sequential(*layer())(paddle.to_tensor(IMAGE)).numpy(), atol=1e-5)


def test_a_sequence_model_with_unknown_batch_and_length(programs, run):
    def loss_of(ids, lengths):
        table, lstm, cell = nn.Embedding(9, 4, sparse=True), nn.LSTM(4, 4, direction="bidirect"), nn.LSTMCell(8, 3)
        return cell(lstm(table(ids), sequence_length=lengths)[0].mean(1))[0].sum(), table.weight

    ids, lengths = np.array([[1, 2, 3], [4, 5, 0]]), np.array([3, 2])
    loss, table = loss_of(static.data("ids", [None, None], "int64"), static.data("lengths", [None], "int64"))
    fetches = [loss, *static.gradients(loss, table)]
    paddle.seed(2)
    actual = run(fetches, ids=ids, lengths=lengths)
    paddle.disable_static()
    paddle.seed(2)
    loss, table = loss_of(paddle.to_tensor(ids), paddle.to_tensor(lengths))
    assert_allclose(actual[0], loss.numpy(), atol=1e-5)
    assert_allclose(actual[1], paddle.grad(loss, table)[0].numpy(), atol=1e-5)


def test_a_program_longer_than_the_recursion_limit(programs, run):
    y = x = leaf()
    for _ in range(sys.getrecursionlimit() + 100):
        y = -y
    assert_array_equal(np.abs(run(static.gradients(y, x), x=X)[0]), np.ones_like(X))


@pytest.mark.parametrize("reparametrize", [paddle.nn.utils.weight_norm, paddle.nn.utils.spectral_norm])
def test_a_reparametrized_weight_trains_as_it_does_eagerly(run, reparametrize):
    start, data = np.float32([[3, 0.1], [0.2, 1]]), np.float32([[1, 2]])
    options = {"n_power_iterations": 20} if reparametrize is paddle.nn.utils.spectral_norm else {}

    def made():
        layer = reparametrize(paddle.nn.Linear(2, 2, paddle.nn.initializer.Assign(start)), **options)
        return layer, paddle.optimizer.SGD(0.05, layer.parameters())

    layer, optimizer = made()
    loss = layer(static.data("x", [1, 2])).square().sum()
    optimizer.minimize(loss)
    found = [run([loss], x=data)[0] for _ in range(3)]
    paddle.disable_static()
    layer, optimizer = made()
    for value in found:
        (loss := layer(paddle.to_tensor(data)).square().sum()).backward()
        optimizer.step()
        optimizer.clear_grad()
        assert value == pytest.approx(loss.item(), rel=1e-4)


def test_edit_distances_come_first_in_a_program(run):
    guess, truth = static.data("guess", [None, None], "int64"), static.data("truth", [None, None], "int64")
    results = paddle.nn.functional.loss.edit_distance(guess, truth, normalized=False)
    distances, rows = run(results, guess=np.int64([list(b"kitten")]), truth=np.int64([list(b"sitting")]))
    assert (distances.tolist(), rows.tolist()) == ([[3]], [1])


def test_a_variable_is_no_tensor_after_static_mode_either(programs):
    x = static.data("x", [2])
    paddle.disable_static()
    assert not isinstance(x, paddle.Tensor)


def test_importing_static_leaves_isinstance_as_quick_as_pythons_own():
    check = "assert vars(type(paddle.Tensor))['__instancecheck__'] is type.__instancecheck__"
    subprocess.run([sys.executable, "-c", f"import paddle.static; {check}"], check=True)
