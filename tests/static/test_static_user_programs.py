"""Less common things that users do with Programs: training inside a branch, editing attributes, seeds and loaders."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.base import core
from sampan.incubate.autograd import primapi
from sampan.nn import functional as F

X = np.array([1.0, 2.0], "float32")


def weight(value=1.0):
    return static.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Constant(value))


@pytest.mark.parametrize("loss_inside", [False, True])
def test_a_branch_trains_the_weights_of_ops_before_it(run, loss_inside):
    w, fast = weight(), static.data("fast", [1], "bool")
    hidden = w * static.data("x", [2])
    outside = hidden.square().sum()

    def train(rate):
        paddle.optimizer.SGD(rate).minimize(hidden.square().sum() if loss_inside else outside)

    static.nn.cond(fast, lambda: train(0.1), lambda: train(0.01))
    expected = np.ones(2)
    for chosen in (True, False, True):
        expected = expected - (0.1 if chosen else 0.01) * 2 * expected * X**2
        np.testing.assert_allclose(run([w], x=X, fast=[chosen])[0], expected, rtol=1e-5)


def test_a_gradient_in_a_branch_sees_values_that_were_overwritten_before_it(run):
    x = static.data("x", [2])
    x.stop_gradient = False
    h = x * 3
    y = h.square()
    h.add_(x)
    dx = static.nn.cond(x.sum() > 0, lambda: static.gradients(y + h, x)[0], lambda: x)
    np.testing.assert_allclose(run([dx], x=X)[0], 18 * X + 4)


def test_gradient_descent_inside_a_loop(run):
    x = static.data("x", [2])
    x.stop_gradient = False

    def body(i, y):
        assert static.gradients(y.square(), x) == [None]  # earlier turns are not unrolled
        return i + 1, y - 0.25 * static.gradients(y.square(), y)[0]

    _, y = static.nn.while_loop(lambda i, y: i < 3, body, [paddle.zeros([1], "int64"), x])
    np.testing.assert_allclose(run([y], x=X)[0], X / 8)


def test_append_backward_serves_a_constant_that_asks_for_a_gradient(run):
    x, kept = paddle.full([2], 3.0), static.create_global_var([2], 5.0, "float32", True)
    x.stop_gradient = kept.stop_gradient = False
    assert static.append_backward((x * x * kept).sum()) == []
    np.testing.assert_allclose(run([x.grad_name, kept.grad_name]), [[30, 30], [9, 9]])


def test_attributes_that_are_held_as_inputs_can_be_read_and_edited(run):
    x = static.data("x", [2])
    scaled, dropped, clipped = paddle.scale(x, 2.0, 1.0), F.dropout(x, 0.5), paddle.clip(x, 0.0, 5.0)
    run([scaled, dropped, clipped], x=X)
    assert (scaled.op.attr("scale"), dropped.op.attr("dropout_prob")) == (2, 0.5)
    scaled.op._set_attr("scale", 5.0)
    dropped.op._set_attr("dropout_prob", 0.0)
    clipped.op._set_attr("max", 1.5)
    np.testing.assert_allclose(run([scaled, dropped, clipped], x=X), [X * 5 + 1, X, [1, 1.5]])


def test_editing_is_test_of_a_batch_norm_is_refused(programs):
    y = static.nn.batch_norm(static.data("x", [4, 2]))
    with pytest.raises(NotImplementedError, match="for_test"):
        y.op._set_attr("is_test", True)


@pytest.mark.parametrize("layer", [F.dropout, static.nn.batch_norm])
def test_a_test_clone_of_a_lowered_program_is_refused(programs, layer):
    layer(static.data("x", [4, 2]))
    core._set_prim_forward_enabled(True)
    try:
        primapi.to_prim(programs[0].blocks)
    finally:
        core._set_prim_forward_enabled(False)
    with pytest.raises(NotImplementedError, match="lowered"):
        programs[0].clone().clone(for_test=True)


def test_a_programs_seed_fixes_initializers_and_dropout_but_not_noise(programs):
    main, startup = programs
    main.random_seed = startup.random_seed = 3
    x = static.data("x", [None])
    fetches = [static.create_parameter([8], "float32"), F.dropout(x), paddle.rand([8]), paddle.randn(paddle.shape(x))]
    executor, runs = static.Executor(), []
    for _ in range(2):
        executor.run(startup)
        runs.append(executor.run(main, {"x": np.ones(64, "float32")}, fetches))
    assert [np.array_equal(*pair) for pair in zip(*runs)] == [True, True, False, False]


def test_a_loader_makes_feeds(programs):
    x, y = static.data("x", [None, 2]), static.data("y", [None, 2])
    total = (x * y).sum(1)

    class Pairs(paddle.io.Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return X, X * index

    loader = paddle.io.DataLoader(Pairs(), feed_list=[x, y], return_list=False, batch_size=2)
    assert [static.Executor().run(feed=feed, fetch_list=total)[0].tolist() for feed in loader] == [[0, 5], [10]]
    with pytest.raises(ValueError, match="feed_list"):
        next(iter(paddle.io.DataLoader(Pairs(), feed_list=[x], return_list=False)))


def test_descs_of_variables_and_programs(programs, run):
    kinds = core.VarDesc.VarType
    x = static.data("x", [None], kinds.FP32)
    assert (x.desc.name(), x.desc.shape(), x.desc.dtype(), x.type) == ("x", [-1], paddle.float32, kinds.LOD_TENSOR)
    block = programs[0].desc.block(0)
    assert block.find_var(b"y") is None
    block.var(b"y").set_persistable(True)
    programs[0].global_block().append_op("square", {"X": x}, {"Out": "y"})
    block.var("x").set_shape([2])
    run(x=X)
    np.testing.assert_array_equal(static.global_scope().find_var("y").get_tensor(), X**2)
    with pytest.raises(ValueError, match="shape"):
        run(x=X[:1])
    with pytest.raises(NotImplementedError, match="dense"):
        programs[0].global_block().create_var(type=13)


def test_a_variable_in_eager_mode_gets_a_clear_error(programs):
    x, layer = static.data("x", [2]), paddle.nn.Linear(2, 2)
    paddle.disable_static()
    for use in (lambda: x * 2, lambda: layer(paddle.ones([1, 2]))):
        with pytest.raises(ValueError, match="was made in static mode"):
            use()


def test_a_constant_that_became_a_shape_cannot_be_fed(programs):
    count = paddle.full([1], 2, "int64")
    zeros = paddle.zeros(count)
    with pytest.raises(ValueError, match="taken for a constant"):
        static.Executor().run(feed={count.name: np.array([3])}, fetch_list=[zeros], use_prune=True)


def test_check_attrs(programs):
    desc = F.softmax(static.data("x", [2, 3])).op.desc
    desc._set_attr("axis", 0)
    desc.check_attrs()
    desc._set_attr("axis", 5)
    with pytest.raises((ValueError, IndexError), match="5"):
        desc.check_attrs()


@pytest.mark.parametrize("sparse", [False, True])
def test_lazy_adam_leaves_the_rows_that_a_batch_does_not_use(run, sparse):
    def built():
        attr = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(1.0))
        layer = paddle.nn.Embedding(4, 2, sparse=sparse, weight_attr=attr)
        return layer, paddle.optimizer.Adam(0.1, parameters=layer.parameters(), lazy_mode=True)

    layer, optimizer = built()
    optimizer.minimize(layer(static.data("ids", [None], "int64")).square().sum())
    batches = [[0, 0], [1], [0, 2]]
    tables = [run([layer.weight], ids=ids)[0] for ids in batches]
    assert (tables[1][0, 0] == tables[0][0, 0]) == sparse

    paddle.disable_static()
    layer, optimizer = built()
    for ids, table in zip(batches, tables):
        layer(paddle.to_tensor(ids)).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad(False)
        np.testing.assert_allclose(table, layer.weight.numpy(), rtol=1e-5)
