"""Each way in which a product or a convolution can be computed, on shapes that are large enough to choose it."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pytest

import sampan as paddle
from ops.harness import assert_close, instruction_sets, laid_out, running
from sampan._engine.backends.cpu import builder, convolution, depthwise, dots, sliding, staging, tile, winograd_blocks
from sampan._engine.core.tensor import from_array
from sampan.nn import functional as F

WIDEST = max(instruction_sets(), key=lambda target: target.vector_bytes)


def values(shape, seed, dtype="float32"):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype("float32").astype(dtype)


@contextlib.contextmanager
def reaching(module, name, *wanted):
    with mock.patch.object(module, name, wraps=getattr(module, name)) as spy:
        yield
    assert any(all(word in call.args for word in wanted) for call in spy.call_args_list), f"{name} was not used"


# The rows, depth and columns, the operands that are stored transposed, and the code that such a product must reach.
PRODUCTS = {
    "crowded rows": ((131, 512, 141), "", (staging, "straight")),
    "turned rows": ((133, 347, 139), "x", (staging, "turned")),
    "a long sum down columns": ((37, 2203, 27), "x", (tile, "tile", tile.STRIDED)),
    "one streamed row": ((1, 301, 1203), "", (tile, "tile", tile.STREAM)),
    "two streamed rows": ((2, 141, 4133), "", (tile, "tile", tile.STREAM)),
    "some streamed rows": ((15, 301, 555), "", (tile, "tile", tile.STREAM)),
    "one column": ((1301, 77, 1), "", (dots, "multiply")),
    "two columns": ((301, 133, 2), "", (dots, "multiply")),
    "few rows against turned columns": ((5, 203, 151), "y", (dots, "multiply")),
    "few columns against turned rows": ((147, 301, 2), "x", (tile, "tile", tile.STREAM)),
    "shallow and large": ((1031, 3, 1030), "", (tile, "tile", tile.ROWS)),
    "shallow": ((203, 5, 1100), "", (tile, "tile", tile.ROWS)),
}


def product(name, side, dtype="float32", batch=()):
    (m, depth, n), turned, _ = PRODUCTS[name]
    arrays = values((*batch, m, depth), 0, dtype), values((*batch, depth, n), 1, dtype)
    stored = [array.swapaxes(-1, -2) if letter in turned else array for array, letter in zip(arrays, "xy")]
    result = paddle.matmul(*[from_array(laid_out(array, side)) for array in stored], "x" in turned, "y" in turned)
    return result.numpy(), arrays[0].astype("float64") @ arrays[1]


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_stays_in_bounds_and_has_the_same_bits_on_any_threads(name):
    results = []
    for side, threads in (("start", 1), ("end", 3)):
        with running("generated", guard=side, threads=threads), reaching(*PRODUCTS[name][2]):
            ours, exact = product(name, side)
        results.append(ours)
    assert_close(results[:1], [exact])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_batch_of_products_in_the_widest_vectors(name):
    with running("generated", guard="end", target=WIDEST):
        ours, exact = product(name, "end", batch=(2,))
    assert_close([ours], [exact])


@pytest.mark.parametrize("name", ["crowded rows", "turned rows", "one streamed row", "two columns"])
def test_a_product_in_float64(name):
    with running("generated", guard="end"):
        ours, exact = product(name, "end", "float64")
    assert_close([ours], [exact])


@pytest.mark.parametrize("name", ["one streamed row", "two columns", "few rows against turned columns"])
def test_a_bias_is_added_once(name):
    (m, depth, n), turned, _ = PRODUCTS[name]
    x, w, bias = values((m, depth), 0), values((depth, n), 1), values((n,), 2)
    weight = paddle.to_tensor(w.T.copy()).T if turned else paddle.to_tensor(w)
    assert_close([F.linear(paddle.to_tensor(x), weight, paddle.to_tensor(bias)).numpy()], [x @ w + bias])


# The image, the filters, the options, and the code that the convolution must reach.
CONVOLUTIONS = {
    "dilated": ((2, 10, 13, 9), (20, 10, 3, 3), {"dilation": 5, "padding": 5}, (convolution, "_bands")),
    "all padding": ((2, 6, 5, 6), (4, 3, 2, 3), {"dilation": 7, "padding": 9, "groups": 2}, (convolution, "_bands")),
    "few filters": ((2, 24, 19, 17), (2, 24, 3, 3), {"padding": 1}, (dots, "multiply")),
    "grouped": ((3, 96, 15, 14), (96, 12, 3, 3), {"padding": 1, "groups": 8}, (tile, "tile", 16)),
    "groups apart": ((2, 64, 7, 9), (24, 16, 3, 2), {"padding": 1, "groups": 4}, (tile, "tile")),
    "groups apart in dy": ((2, 20, 8, 9), (80, 4, 3, 3), {"stride": 2, "groups": 5}, (tile, "tile")),
    "short runs of rows": ((2, 25, 20, 21), (140, 25, 2, 3), {"stride": 3}, (staging, "turned")),
    "depthwise": ((2, 19, 9, 21), (19, 1, 3, 5), {"padding": [3, 1], "groups": 19}, (sliding, "convolve")),
    "few channels": ((8, 18, 30, 27), (21, 18, 3, 3), {"padding": 1}, (winograd_blocks, "convolve")),
    "a photograph": ((2, 3, 21, 37), (8, 3, 3, 3), {"padding": 1, "stride": 2}, (tile, "tile")),
}  # fmt: skip


def convolved(image, filters, options, dtype):
    """The result, and the gradients of the image, the filters and the bias."""
    shapes = image, filters, filters[:1]
    operands = [from_array(laid_out(values(shape, seed, dtype), "end")) for seed, shape in enumerate(shapes)]
    for operand in operands:
        operand.stop_gradient = False
    out = getattr(F, f"conv{len(image) - 2}d")(*operands, **options)
    return [each.numpy() for each in (out, *paddle.grad(out, operands, from_array(values(out.shape, 3, dtype))))]


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_its_gradients(name):
    image, filters, options, path = CONVOLUTIONS[name]

    results = functools.partial(convolved, image, filters, options)
    with running("reference"):
        exact = results("float64")
    avx2_or_best = next((each for each in instruction_sets() if each.vector_bytes == 32), WIDEST)
    checked = reaching(*path) if avx2_or_best.vector_bytes == 32 else contextlib.nullcontext()
    with running("generated", guard="end", target=avx2_or_best), checked:
        assert_close(results("float32"), exact, slack=3)


def test_a_large_loop_of_two_vectors_at_a_time():
    x = values((1031, 523), 0)
    exact = np.exp(x.astype("float64"))
    with running("generated", guard="end"):
        ours = F.softmax(from_array(laid_out(x, "end")) + 0).numpy()
    np.testing.assert_allclose(ours, exact / exact.sum(1, keepdims=True), rtol=2e-6)


def test_large_work_is_cut_finely_enough_for_many_cores():
    counts = []

    def launch(self, kernel, tasks, *rest, **arguments):
        counts.append((kernel.name, tasks))
        return original(self, kernel, tasks, *rest, **arguments)

    original = builder.Builder.launch
    many_cores = mock.patch.object(builder, "pool", mock.Mock(count=lambda: 64))
    with running("generated"), many_cores, mock.patch.object(builder.Builder, "launch", launch):
        x, w = paddle.ones([1024, 256]), paddle.ones([256, 256])
        paddle.matmul(x, w), paddle.matmul(x, x, transpose_x=True)
    assert [tasks >= 128 for name, tasks in counts if name == "multiply"] == [True, True]


# The image, a group's channels, the taps and the options.
NARROW = [
    ((2, 12, 7, 9), 2, (3, 3), {"padding": 1}),
    ((2, 44, 9, 11), 4, (3, 3), {"padding": 1, "stride": 2}),
    ((1, 8, 6, 13), 4, (2, 7), {"padding": [0, 4], "dilation": [1, 2], "stride": [1, 3]}),
    ((3, 40, 17), 8, (5,), {"padding": 2}),
    ((1, 20, 3, 4, 5), 4, (2, 3, 1), {"padding": 1}),
]


@pytest.mark.parametrize(("image", "group", "taps", "options"), NARROW)
def test_groups_that_share_a_vector(image, group, taps, options):
    results = functools.partial(convolved, image, (image[1], group, *taps), options | {"groups": image[1] // group})
    with running("reference"):
        exact = results("float64")
    for dtype in ("float32", "float64"):
        fits = 2 * group * np.dtype(dtype).itemsize <= WIDEST.vector_bytes
        checked = reaching(depthwise, "weight_gradient", group) if fits else contextlib.nullcontext()
        with running("generated", guard="end", target=WIDEST), checked:
            assert_close(results(dtype), exact, slack=3)


def test_an_infinity_stays_in_its_group():
    x = values((1, 16, 5, 9), 0)
    x[0, 6] = np.inf
    with running("generated"):
        out = F.conv2d(paddle.to_tensor(x), paddle.to_tensor(values((16, 2, 3, 3), 1)), groups=8).numpy()
    assert np.flatnonzero(~np.isfinite(out).all((0, 2, 3))).tolist() == [6, 7]
