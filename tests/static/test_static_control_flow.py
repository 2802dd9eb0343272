"""cond, while_loop, case and switch_case, in Programs and in eager mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import static
from sampan.static.nn import case, cond, switch_case, while_loop

X = np.array([0.5, -1.5, 2.0])


def branches(x, n):
    results = cond(n > 1, lambda: {"a": x.sin() * x, "b": 1}, lambda: {"a": x[:2] ** 3, "b": 2})
    return results["a"] * results["b"]


def loop(x, n):
    def body(i, a, b):
        return i + 1, b, cond(i % 2 == 0, lambda: (a * x).tanh(), lambda: a + b * x.detach() * x[i])

    return while_loop(lambda i, a, b: i < n, body, [paddle.zeros([], "int64"), paddle.ones_like(x), x * x])[2]


def random_loop(x, n):
    def body(i, y):
        return i + 1, y * x * paddle.rand([3], x.dtype) + paddle.rand_like(y)

    return while_loop(lambda i, y: i < n, body, [paddle.zeros([], "int64"), x.exp()])[1] + paddle.rand([3], x.dtype)


def growing(x, n):
    return while_loop(lambda y: paddle.shape(y)[0] < 3 * n, lambda y: paddle.concat([y.sin(), x**3]), [x.exp()])[0]


def cases(x, n):
    y = case([(n == 1, lambda: x * x), (n > 0, lambda: x**3)], lambda: x.exp())
    return y * switch_case(n, {0: lambda: x, 3: lambda: -x, 2: lambda: x.cos()})


@pytest.mark.parametrize("function", [branches, loop, random_loop, growing, cases])
def test_values_and_two_derivatives_match_eager_mode(function, programs, run):
    x = static.data("x", [None], "float64")
    x.stop_gradient = False
    results = [function(x, static.data("n", [], "int64"))]
    for _ in range(2):
        results += static.gradients(results[-1], x)
    paddle.disable_static()
    for n in (0, 1, 3):
        paddle.seed(n)
        actual = run(results, x=X, n=n)
        paddle.seed(n)
        x = paddle.to_tensor(X, stop_gradient=False)
        expected = [function(x, paddle.to_tensor(n))]
        for _ in range(2):
            expected += paddle.grad(expected[-1], x, create_graph=True)
        for ours, theirs in zip(actual, expected):
            assert_allclose(ours, theirs.numpy(), rtol=1e-10)


def test_only_the_chosen_branch_runs_and_writes(programs, run):
    flag, ids = static.data("flag", [1], "bool"), static.data("ids", [1], "int64")
    count = static.create_global_var([1], 0, "int64", persistable=True)

    def look_up():
        paddle.increment(count)
        return static.nn.embedding(ids, [4, 2]).sum()

    y = cond(flag, look_up, lambda: paddle.zeros([]))
    assert run([y, count], flag=[False], ids=[99]) == [0, 0]
    assert run(count, flag=[True], ids=[1]) == [1]
    with pytest.raises(ValueError, match=r"(?s)static\.nn\.embedding\(ids.*99"):
        run(y, flag=[True], ids=[99])
    assert run(count, flag=[False], ids=[0]) == [1]


def test_a_loop_may_write_in_place(programs, run):
    i, squares = paddle.full([1], 0, "int64"), paddle.zeros([4], "int64")

    def body(i):
        squares[i] = i * i
        return paddle.increment(i)

    (last,) = while_loop(lambda i: i < 4, body, [i])
    actual = run([last, squares])
    assert actual[0] == 4
    assert_array_equal(actual[1], [0, 1, 4, 9])


def test_a_loop_variable_may_outgrow_its_shape(programs, run):
    (y,) = while_loop(lambda y: y.numel() < 7, lambda y: paddle.concat([y, paddle.zeros_like(y)]), [paddle.ones([1])])
    assert y.shape == (-1,)
    assert_array_equal(run(y)[0], [1] + [0] * 7)


def test_parameters_inside_control_flow_train(programs, run):
    x = static.data("x", [None, 3], "float64")
    y = while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, static.nn.fc(h, 3)), [0, x])[1]
    loss = ((y - 1) ** 2).mean()
    paddle.optimizer.Adam(0.05).minimize(loss)
    losses = [run(loss, x=X[None])[0] for _ in range(60)]
    assert losses[-1] < losses[0] / 20


def test_bad_control_flow_is_refused(programs):
    x = static.data("x", [3])
    with pytest.raises(ValueError, match="return alike"):
        cond(x.sum() > 0, lambda: (x, x), lambda: x)
    with pytest.raises(TypeError, match="one element"):
        cond(x > 0, lambda: x, lambda: x)
    with pytest.raises(TypeError, match="result of cond"):
        while_loop(lambda y: y.sum(), lambda y: y, [x])
    with pytest.raises(ValueError, match="body must return"):
        while_loop(lambda y: y.sum() > 0, lambda y: (y, y), [x])
    with pytest.raises(ValueError, match="distinct"):
        switch_case(x.argmax(), [(0, lambda: x), (0, lambda: x)])
    leaked = []
    cond(x.sum() > 0, lambda: leaked.append(x * 2))
    with pytest.raises(ValueError, match="branch or loop body that has ended"):
        leaked[0] + 1
    assert programs[0].current_block().idx == 0
