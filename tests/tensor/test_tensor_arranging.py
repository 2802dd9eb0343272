"""What cannot be held to Paddle's results, because it has none or a wrong one."""

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan._engine.ops.einsum import contraction_order


@pytest.fixture(autouse=True)
def _on_the_reference():
    with running("reference"):
        yield


def test_einsum_agrees_with_numpy_on_random_equations():
    rng = np.random.default_rng(0)
    for _ in range(150):
        extents = dict(zip("abcde", rng.integers(1, 4, 5)))
        terms = ["".join(rng.choice(list("abcde"), rng.integers(4))) for _ in range(rng.integers(1, 8))]
        output = [label for label in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.5]
        equation = f"{','.join(terms)}->{''.join(output)}"
        arrays = [rng.integers(-2, 3, [extents[label] for label in term]) for term in terms]
        ours = paddle.einsum(equation, *map(paddle.to_tensor, arrays))
        np.testing.assert_array_equal(ours.numpy(), np.einsum(equation, *arrays), equation, strict=True)


def test_einsum_starts_a_chain_of_matrices_at_its_thin_end():
    extents = {"i": 500, "j": 500, "k": 500, "l": 2}
    assert contraction_order(["ij", "jk", "kl"], "il", extents)[0] == (1, 2)
    assert contraction_order(["li", "ij", "jk"], "lk", extents)[0] == (0, 1)


def test_einsum_promotes_floats_and_never_aliases_its_operand():
    x = paddle.ones([2, 2])
    assert paddle.einsum("ij,jk", x, x.astype("float64")).dtype is paddle.float64
    paddle.einsum("ij->ji", x).zero_()
    assert x.sum().item() == 4


def assigned(key):
    def function(x):
        result = x * 2
        result[key] = (x * x)[key].flip(0) if isinstance(key, slice) else x[0, 0]
        return result

    return function


LINEAR_OR_SQUARE = {
    "overlapping windows": lambda x: x.unfold(1, 3, 1).unfold(0, 2, 1),
    "strides beyond a view": lambda x: x[1].as_strided([3, 2], [3, -1], 16),
    "diag_embed": lambda x: paddle.diag_embed(x, -1, 0, 2),
    "diagonal_scatter": lambda x: paddle.diagonal_scatter(x, x[:, 0] ** 2, 1),
    "slice_scatter": lambda x: paddle.slice_scatter(x, x[:1, :2] ** 2, [-1], [3], [0], [-2]),
    "masked_fill": lambda x: x.masked_fill(paddle.eye(3, 4) > 0, x[1, 0]),
    "a negative step": assigned(slice(None, None, -2)),
    "a mask of columns": assigned((slice(None), [True, False, True, True])),
}


@pytest.mark.parametrize("name", LINEAR_OR_SQUARE)
def test_gradients_against_differences(name):
    function, rng = LINEAR_OR_SQUARE[name], np.random.default_rng(0)
    point, direction = rng.standard_normal((2, 3, 4))
    x = paddle.to_tensor(point, stop_gradient=False)
    result = function(x)
    weights = rng.standard_normal(result.shape)
    result.backward(paddle.to_tensor(weights))
    change = function(paddle.to_tensor(point + direction)) - function(paddle.to_tensor(point - direction))
    np.testing.assert_allclose((x.grad.numpy() * direction).sum(), (change.numpy() * weights).sum() / 2)


def test_strides_count_in_the_layout_that_a_user_sees():
    image = paddle.nn.functional.conv2d(paddle.rand([1, 2, 3, 3]), paddle.rand([4, 2, 1, 1]))
    expected, plane = image.numpy().ravel(), image[0, 2]
    assert plane.offset == 18 * 4
    np.testing.assert_array_equal(plane.as_strided([4], [2], plane.offset).numpy(), expected[18:26:2])


def test_strides_of_a_view_that_is_a_leaf_of_its_own():
    row = paddle.arange(6.0).reshape([2, 3]).clone()[1]
    row.stop_gradient = False
    (window := row.as_strided([3], [1], 8)).backward()
    assert (window.tolist(), row.grad.tolist()) == ([2, 3, 4], [1, 1, 0])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (([2, 2], [1, 20]), "element 0 to 21"),
        (([2], [-1]), "element -1 to 0"),
        (([2], [1], 3), "multiple of 4"),
        (([2], [1, 1]), "a stride per axis"),
        (([3], [1 << 62]), "only 6"),
    ],
)
def test_strides_cannot_leave_the_memory(arguments, problem):
    for call in (paddle.as_strided, lambda x, *rest: paddle.zeros([1]).set_(x, *rest)):
        with pytest.raises(ValueError, match=problem):
            call(paddle.zeros([2, 3]), *arguments)


def test_overlapping_windows_cannot_be_written():
    with pytest.raises(ValueError, match="share memory"):
        paddle.zeros([5]).unfold(0, 2, 1).fill_(1)


def test_resize_adds_zeros():
    assert paddle.ones([2]).resize_([2, 2]).tolist() == [[1, 1], [0, 0]]


def test_assigning_through_a_mask_of_rows_keeps_a_step_compiled():
    @paddle.jit.to_static(full_graph=True)
    def step(x):
        y = x.clone()
        y[x[:, 0] > 0] = paddle.to_tensor([x[0, 1], x[1, 1]])
        return y

    for sign in (1.0, 1.0, 1.0, -1.0):
        result = step(paddle.to_tensor([[sign, 2.0], [-sign, 3.0]]))
    assert result.tolist() == [[-1, 2], [2, 3]]
