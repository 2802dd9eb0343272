"""Result dtypes, as PaddlePaddle 3.3.1 gives them."""

import operator

import numpy as np
import pytest

import sampan as paddle


def operand(spec):
    """A dtype's name stands for a vector, and with "0" before it for a 0-D tensor."""
    return paddle.ones([] if spec[0] == "0" else [2], spec.lstrip("0")) if isinstance(spec, str) else spec


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float32", "float64", "float64"), ("float16", "bfloat16", "float32"), ("float64", "complex64", "complex128"),
        ("int64", "complex64", "complex64"), ("float32", "0float64", "float32"), ("int8", "0int64", "int8"),
        ("int64", "0float64", "float64"), ("bool", "0int16", "int16"), ("0int32", "0int64", "int64"),
        ("bool", 1, "int64"), ("bool", True, "bool"), ("uint8", 1, "uint8"), ("int64", 1.5, "float32"),
        ("float16", 1.5, "float16"), ("float64", 1j, "complex128"), ("float32", np.float64(1), "float32"),
        ("int32", np.int64(1), "int32"), ("float32", np.ones(2), "float64"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("function", [operator.add, operator.mul])
def test_either_order(function, left, right, result):
    a, b = operand(left), operand(right)
    assert function(a, b).dtype is function(b, a).dtype is getattr(paddle, result)


@pytest.mark.parametrize("pair", [("int64", "float32"), ("int32", "int64"), ("bool", "float32")])
@pytest.mark.parametrize("function", [operator.add, operator.eq, operator.truediv])
def test_integers_do_not_promote(function, pair):
    with pytest.raises(TypeError, match="InvalidType"):
        function(*map(operand, pair))


def test_integer_results():
    n = paddle.to_tensor([7, -7], "int32")
    results = [n / 2, n // 2, n % 2, n**2, 2.0**n, n > 6.5, n.sum(), n.cumsum(), n.clip(0, 1 << 40), n.clip(0.5)]
    assert [(str(x.dtype)[7:], x.tolist()) for x in results] == [
        ("float32", [3.5, -3.5]), ("int32", [3, -4]), ("int32", [1, 1]), ("int32", [49, 49]),
        ("float32", [128, 1 / 128]), ("bool", [True, False]), ("int64", 0), ("int64", [7, 0]), ("int32", [7, 0]),
        ("float32", [7, 0.5]),
    ]  # fmt: skip
    assert paddle.divide(n, 2, rounding_mode="trunc").tolist() == [3, -3]


def test_gradients_keep_the_dtype_of_their_leaf():
    x = paddle.ones([2], "float32", requires_grad=True)
    (x * paddle.full([2], 3, "float64") + x.astype("int64").astype("float64")).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (paddle.float32, [3, 3])


def test_true_division_does_not_wrap_a_number_into_the_integer_dtype():
    pixels = paddle.to_tensor([64, 128], "uint8")
    assert (pixels / 256).tolist() == (pixels / paddle.to_tensor(256)).tolist() == [0.25, 0.5]
    assert (512 / pixels).tolist() == [8, 4]
    assert (pixels.astype("int32") / 2**33).tolist() == [2**-27, 2**-26]


def test_a_range_is_counted_in_its_own_dtype():
    assert [len(paddle.arange(1, 1.3, 0.1, dtype)) for dtype in (None, "float64")] == [3, 4]
