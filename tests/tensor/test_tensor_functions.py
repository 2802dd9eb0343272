"""Each function against NumPy, and its gradient against a central difference."""

import numpy as np
import pytest

import sampan as paddle

ROWS = np.array([2, 0, -1])
ALONG = np.array([[1, 0], [3, 3], [0, 2]])
MASK = np.array([True, False, False, True])
T = paddle.to_tensor


def changed(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added(x, key, value):
    x = x.copy()
    np.add.at(x, key, value)
    return x


EACH = np.arange(3)[:, None]
# Both take a 3 x 4 matrix.
PAIRS = {
    "arithmetic": (lambda x: (1 - x) / (x**2 + 2) * x[0] + 2**x, lambda x: (1 - x) / (x**2 + 2) * x[0] + 2**x),
    "alpha": (lambda x: x.add(x[0], alpha=3).subtract(x, alpha=2), lambda x: 3 * x[0] - x),
    "scale": (lambda x: x.scale(2, 1, False, "tanh"), lambda x: np.tanh(2 * (x + 1))),
    "round": (lambda x: x.round(2), lambda x: x.round(2)),
    "frac": (lambda x: x.frac(), lambda x: np.modf(x)[0]),
    "nan_to_num": (lambda x: paddle.where(x > 0, x, np.nan).nan_to_num(3), lambda x: np.where(x > 0, x, 3)),
    "add_n": (lambda x: paddle.add_n([x, x * x, x]), lambda x: 2 * x + x * x),
    "where": (lambda x: paddle.where(x > 0, x, 0.5), lambda x: np.where(x > 0, x, 0.5)),
    "std": (lambda x: x.std(-1, keepdim=True), lambda x: x.std(-1, ddof=1, keepdims=True)),
    "biased var": (lambda x: x.var(unbiased=False), np.var),
    "median": (lambda x: x.median(1), lambda x: np.median(x, 1)),
    "quantile": (lambda x: x.quantile([0.3, 1.0], 0), lambda x: np.quantile(x, [0.3, 1], 0)),
    "norm": (lambda x: x.norm(), np.linalg.norm),
    "vector norm": (lambda x: x.norm(-np.inf, 1), lambda x: np.linalg.norm(x, -np.inf, 1)),
    "matrix norm": (lambda x: x.norm(1, [0, 1]), lambda x: np.linalg.norm(x, 1)),
    "spectral norm": (lambda x: x.norm(axis=[1, 0], keepdim=True), lambda x: np.linalg.norm(x, 2, keepdims=True)),
    "nuclear norm": (lambda x: x.norm("nuc"), lambda x: np.linalg.norm(x, "nuc")),
    "cumsum": (lambda x: x.cumsum(), np.cumsum),
    "cumprod": (lambda x: x.cumprod(-1), lambda x: x.cumprod(-1)),
    "trace": (lambda x: x.trace(1), lambda x: x.trace(1)),
    "sort": (lambda x: x.sort(0, descending=True), lambda x: -np.sort(-x, 0)),
    "topk": (lambda x: x.topk(2, largest=False).values, lambda x: np.sort(x)[:, :2]),
    "argsort": (lambda x: x.argsort(0), lambda x: x.argsort(0)),
    "argmax": (lambda x: x.argmax(), np.argmax),
    "unique": (lambda x: x.long().unique(return_counts=True)[1], lambda x: np.unique(x.astype(int), 0, 0, 1)[1]),
    "nonzero": (lambda x: (x > 0).nonzero(), lambda x: np.argwhere(x > 0)),
    "isclose": (lambda x: x.isclose(x.round(), 0.0, 0.2), lambda x: np.isclose(x, x.round(), 0, 0.2)),
    "transposed product": (lambda x: paddle.matmul(x, x, transpose_x=True), lambda x: x.T @ x),
    "vector products": (lambda x: x[:, 0] @ (x @ x[0]) * (x[:, 1] @ x), lambda x: x[:, 0] @ (x @ x[0]) * (x[:, 1] @ x)),
    "addmm": (lambda x: paddle.addmm(x[:, 0], x, x.T, 2, 3), lambda x: 2 * x[:, 0] + 3 * x @ x.T),
    "kron": (lambda x: x.kron(x[0]), lambda x: np.kron(x, x[0])),
    "cross": (lambda x: x.cross(x * x), lambda x: np.cross(x, x * x, axis=0)),
    "inverse": (lambda x: x[:, :3].inverse(), lambda x: np.linalg.inv(x[:, :3])),
    "complex": (
        lambda x: (x.reshape([6, 2]).as_complex() * 1j).as_real(),
        lambda x: x.reshape(6, 2)[:, ::-1] * [-1, 1],
    ),
    "reshape": (lambda x: x.reshape([0, 2, -1]).flatten(0, 1), lambda x: x.reshape(6, 2)),
    "unsqueeze": (lambda x: x.unsqueeze([0, -1]).squeeze([0, 1]), lambda x: x[..., None]),
    "moveaxis": (lambda x: x[None].moveaxis([0, 1], [2, 0]), lambda x: np.moveaxis(x[None], [0, 1], [2, 0])),
    "slice": (lambda x: x.slice([1], [-3], [99]).strided_slice([0], [2], [0], [-1]), lambda x: x[2:0:-1, -3:]),
    "split": (lambda x: paddle.concat(x.split([1, -1], 1)[::-1], -1), lambda x: np.roll(x, -1, 1)),
    "stack": (lambda x: paddle.stack(x.unstack(), -1), np.transpose),
    "tile": (lambda x: x.tile([2, 1, 2]), lambda x: np.tile(x, [2, 1, 2])),
    "expand": (lambda x: x[:, :1].expand([2, -1, 2]), lambda x: np.broadcast_to(x[:, :1], (2, 3, 2))),
    "repeat": (lambda x: x.repeat_interleave(T([1, 0, 2, 1]), 1), lambda x: x.repeat([1, 0, 2, 1], 1)),
    "roll": (lambda x: x.roll([1, -5], [0, 1]).roll(2), lambda x: np.roll(np.roll(x, [1, -5], [0, 1]), 2)),
    "flip": (lambda x: x.flip(-1), np.fliplr),
    "diag": (lambda x: paddle.diag(paddle.diag(x, 1), -1), lambda x: np.diag(np.diag(x, 1), -1)),
    "meshgrid": (lambda x: paddle.meshgrid(x[0], x[:, 0], indexing="xy")[1], lambda x: np.meshgrid(x[0], x[:, 0])[1]),
    "gather": (lambda x: x.gather(T(ROWS[:, None]), 1), lambda x: x[:, ROWS]),
    "gather elements": (lambda x: x.gather(1, T(ALONG[:2])), lambda x: x[EACH[:2], ALONG[:2]]),
    "gather_nd": (lambda x: x.T.gather_nd(T(ALONG[::2])), lambda x: x.T[ALONG[::2, 0], ALONG[::2, 1]]),
    "take_along_axis": (lambda x: x.take_along_axis(T(ALONG[:1]), 1), lambda x: x[:, ALONG[0]]),
    "index_sample": (lambda x: x.index_sample(T(ALONG)), lambda x: x[EACH, ALONG]),
    "take": (lambda x: x.take(T(ALONG * 5), "wrap"), lambda x: x.take(ALONG * 5, mode="wrap")),
    "masked_select": (lambda x: x.masked_select(T(MASK)), lambda x: x[:, MASK].ravel()),
    "masked_fill": (lambda x: x.masked_fill(T(MASK), x[0, 1]), lambda x: np.where(MASK, x[0, 1], x)),
    "scatter": (lambda x: x.scatter(T(ROWS), x * x), lambda x: changed(x, ROWS, x * x)),
    "summing scatter": (lambda x: x.scatter(T(ROWS), x, False), lambda x: added(changed(x, ROWS, 0), ROWS, x)),
    "scatter_nd": (lambda x: paddle.scatter_nd(T(ROWS[:, None]), x, [3, 4]), lambda x: added(0 * x, ROWS, x)),
    "put_along_axis": (
        lambda x: x.put_along_axis(T(ALONG), x[:, :2], 1, "add"),
        lambda x: added(x, (EACH, ALONG), x[:, :2]),
    ),
    "index_add": (lambda x: x.index_add(T(ROWS), 1, x[:, 1:]), lambda x: added(x, (..., ROWS), x[:, 1:])),
    "index_fill": (lambda x: x.index_fill(T(ROWS), 1, 7), lambda x: changed(x, (..., ROWS), 7)),
    "index_put": (lambda x: x.index_put((T(ROWS),), x[0], True), lambda x: added(x, ROWS, np.tile(x[0], (3, 1)))),
    "fill_diagonal_": (lambda x: (x * 1).fill_diagonal_(7, 1), lambda x: changed(x, ([0, 1, 2], [1, 2, 3]), 7)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_value_and_gradient(name):
    ours, theirs = PAIRS[name]
    rng = np.random.default_rng(0)
    point, direction = rng.uniform(-2, 2, (2, 3, 4))
    x = T(point, stop_gradient=False)
    result, expected = ours(x), np.asarray(theirs(point))
    assert result.shape == expected.shape
    np.testing.assert_allclose(result.numpy(), expected, 1e-10, 1e-12)
    if expected.dtype.kind == "f":
        weights = rng.uniform(-1, 1, expected.shape)
        result.backward(T(weights))
        slope = np.sum(weights * (theirs(point + 1e-6 * direction) - theirs(point - 1e-6 * direction))) / 2e-6
        assert np.sum(x.grad.numpy() * direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)
    np.testing.assert_array_equal(x.numpy(), point)


@pytest.mark.parametrize(
    ("function", "point", "gradient"),
    [
        (paddle.max, [2, 2, 1], [0.5, 0.5, 0]),
        (paddle.amin, [1, 2, 1], [0.5, 0, 0.5]),
        (lambda x: x[0].maximum(x[1]), [1, 1], [0.5, 0.5]),
        (lambda x: x.clip(1, 2), [0, 1, 2, 3], [0, 1, 1, 0]),
        (paddle.norm, [0, 0], [0, 0]),
        (paddle.prod, [2, 0, 7], [0, 14, 0]),
        (paddle.cumprod, [2, 0, 7], [1, 16, 0]),
    ],
)
def test_gradients_at_ties_and_zeros(function, point, gradient):
    x = T(point, "float32", stop_gradient=False)
    function(x).backward()
    assert x.grad.tolist() == gradient


VIEWS = "x.reshape([-1]) x.flatten() x.squeeze() x.unsqueeze(0) x.T x.unbind()[0] x[0] x.diagonal() x.detach() x.data"
COPIES = "x.expand([2,2]) x.split(2)[0] x.unstack()[0] x.cast(x.dtype) x.flip([]) x.tile([1]) x[[0]] x.T.flatten()"


@pytest.mark.parametrize("source", (VIEWS + " " + COPIES + " paddle.concat([x]) x.clip() x.roll(0) x**1").split())
def test_what_shares_memory(source):
    x = paddle.ones([2, 2])
    eval(source).zero_()
    assert (x[0, 0].item() == 0) is (source in VIEWS.split())


def test_empty_and_0d():
    empty, lone = paddle.zeros([0, 3]), T(2.0)
    assert (empty.sum().item(), empty.prod(0).tolist(), empty.all().item()) == (0, [1, 1, 1], True)
    assert (empty.T @ empty).tolist() == [[0] * 3] * 3
    assert paddle.concat([empty, paddle.ones([1, 3])]).shape == [1, 3]
    assert empty.nonzero().shape == [0, 2]
    for result in (lone.sum(0), lone.max(-1), lone.cumsum(0), lone.sort(), lone.topk(1)[0], lone.squeeze(), lone.T):
        assert result.tolist() == 2


def test_concat_takes_0d_tensors_as_vectors_of_one():
    extent = paddle.to_tensor(7.0, stop_gradient=False)
    joined = paddle.concat([extent // 2, extent * 3, paddle.ones([2])])
    assert joined.tolist() == [3, 21, 1, 1]
    assert paddle.grad(joined[1], extent)[0].tolist() == 3
