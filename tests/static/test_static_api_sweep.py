"""Calls every public function on variables, with known and with unknown extents, and compares it with eager mode."""

import inspect
import itertools

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from oracle.calls import areas, cases
from sampan import static
from sampan.base._nests import leaves
from sampan.nn import functional as F


def floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.1, 0.9, shape)


def integers(*shape, high=3):
    return np.random.default_rng(1).integers(0, high, shape)


# Tried in turn for the first tensor and for the others, until eager mode accepts them.
FIRSTS = [floats(5, 4), floats(5, 4, 6), floats(5, 4, 6, 8), floats(5, 4, 6, 4, 4), integers(5, 4) + 1, floats(5)]
OTHERS = [None, floats(4, 4), floats(4), integers(5), integers(5, 1), integers(5, 4), integers(5, 4) > 0]
GIVEN = {
    "axis": 1, "dim": 1, "shape": [20], "k": 2, "perm": [1, 0], "dims": [1, 0], "dtype": "float32", "kernel_size": 2,
    "output_size": 2, "num_classes": 5, "num_groups": 2, "normalized_shape": [4], "repeat_times": [2, 3], "repeats": 2,
    "shifts": 1, "num_or_sections": 5, "chunks": 5, "q": 0.3, "fill_value": 2, "source": 0, "destination": 1, "n": 4,
    "axes": [0], "starts": [1], "ends": [4], "strides": [2], "start": 1, "length": 2, "pad": [1, 1, 0, 2], "stop": 3,
    "padding": [1, 1, 0, 2], "num": 4, "num_rows": 3, "shape_or_dtype": [20], "size": [2, 3], "value": 0.5,
}  # fmt: skip
X, ROWS, SQUARE = floats(5, 4), integers(5), floats(4, 4) + np.eye(4)
SPECIAL = {
    "addmm": (X, X, SQUARE), "addmm_": (X, X, SQUARE), "add_n": ([X, X],), "concat": ([X, X],), "stack": ([X, X],),
    "cat": ([X, X],), "broadcast_tensors": ([X, floats(4)],), "meshgrid": (floats(3), floats(4)),
    "bmm": (floats(5, 2, 3), floats(5, 3, 2)), "inverse": (SQUARE,), "cross": (floats(5, 3), floats(5, 3) ** 2),
    "expand": (X, [2, -1, -1]), "broadcast_to": (X, [2, 5, 4]), "unflatten": (X, 1, [2, -1]), "assign": (X,),
    "scatter": (X, ROWS, X * 2), "scatter_": (X, ROWS, X * 2), "scatter_nd_add": (X, ROWS[:, None], X),
    "scatter_nd": (ROWS[:, None], X, [3, 4]), "index_add": (X, ROWS, 0, X), "index_add_": (X, ROWS, 0, X),
    "index_put": (X, (ROWS,), X * 2), "index_put_": (X, (ROWS,), X * 2), "where": (X > 0.5, X, -X),
    "put_along_axis": (X, integers(5, 1), floats(5, 1), 1), "put_along_axis_": (X, integers(5, 1), floats(5, 1), 1),
    "where_": (X > 0.5, X, -X), "as_complex": (floats(5, 2),), "real": (X + 1j,), "imag": (X + 1j,),
    "as_real": (X + 1j,), "embedding": (integers(5, 2), SQUARE), "randint": (0, 9, [3]), "randint_like": (X, 0, 9),
    "normal": (X, X), "arange": (5,), "to_tensor": (X,), "batch_norm": (X, *[floats(4)] * 4),
    "increment": (floats(1),), "broadcast_shape": ([2, 1], [3]), "fill_diagonal_": (X, 2.0),
    "scaled_dot_product_attention": (floats(5, 3, 2, 4),) * 3, "softmax_with_cross_entropy": (X, ROWS[:, None]),
    "flashmask_attention": (floats(5, 3, 2, 4),) * 3,
    "flash_attention_v3_varlen": (*[floats(5, 2, 4)] * 3, *[np.array([0, 2, 5])] * 2, 3, 3),
    "flash_attn_varlen_qkvpacked": (floats(6, 3, 2, 4), *[np.array([0, 2, 5])] * 2, 3, 3, 0.5),
    "sparse_attention": (*[floats(1, 1, 2, 4)] * 3, np.array([[[0, 2, 3]]]), np.array([[[0, 1, 1]]])),
    **{f"conv{n}d{t}": (floats(5, 2, *[6] * n), floats(2, 2, *[3] * n)) for n in (1, 2, 3) for t in ("", "_transpose")},
}  # fmt: skip
# These take no tensor, or belong to eager mode alone.
ASIDE = {
    "create_parameter", "disable_static", "enable_static", "enable_grad", "no_grad", "set_grad_enabled", "grad", "load",
    "manual_seed",
    "save", "seed", "in_dynamic_mode", "from_dlpack", "to_dlpack", "from_numpy", "tolist", "get_rng_state", "summary",
    "backward", "copy_", "cuda", "data_ptr", "item", "numpy", "register_hook", "rows", "set_value",
    "get_selected_rows", "reconstruct_from_", "resize_", "set_", "set_string_list", "set_vocab", "to_sparse_coo",
    "to_sparse_csr", "cols", "crows", "get_map_tensor", "indices", "nnz",
}  # fmt: skip
FUNCTIONS = {
    f"{module.__name__.rpartition('.')[2]}.{name}": getattr(module, name)
    for module in (paddle, F)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
    and name not in ASIDE
    and not name.startswith(("set_", "get_", "is_co"))
}
FUNCTIONS |= {
    f"Tensor.{name}": method
    for name, method in inspect.getmembers(paddle.Tensor, inspect.isfunction)
    if name[0] != "_" and name not in ASIDE and method not in FUNCTIONS.values()
}
IMAGES = floats(5, 2, 7, 9)
VARIANTS = {
    "pool_ceil": lambda x: F.avg_pool2d(x, 2, ceil_mode=True, exclusive=False),
    "pool_same": lambda x: F.max_pool2d(x, 3, 2, "SAME", return_mask=True),
    "pool_adaptive": lambda x: F.adaptive_avg_pool2d(x, [3, None]),
    "conv_same": lambda x: F.conv2d(x, x[:2, :, :3, :3].detach(), stride=2, padding="SAME"),
    "conv_size": lambda x: F.conv2d_transpose(x, paddle.ones([2, 2, 3, 3], x.dtype), stride=2, output_size=[16, 20]),
    "pad_reflect": lambda x: F.pad(x, [1, 2, 2, 1], "reflect") + F.pad(x, [1, 2, 2, 1], "circular"),
    "dropout_axis": lambda x: F.dropout(x, axis=[0, 2]),
    "soft_labels": lambda x: F.cross_entropy(x, x.flip(0).detach(), soft_label=True, axis=1, label_smoothing=0.1),
    "smoothing": lambda x: F.cross_entropy(x, x.argmax(1), axis=1, label_smoothing=0.1, reduction="none"),
    "label_smooth": lambda x: F.label_smooth(x),
    "take_wrap": lambda x: x.take(paddle.to_tensor([700, -3]), "wrap"),
    "roll": lambda x: x.roll([1, 2], [0, 2]),
    "flatten": lambda x: x.flatten(1, 2) + x.flatten(1, 2).sum([0, 1]),
    "squeeze": lambda x: x[:1].squeeze(0),
    "split": lambda x: x.split([2, -1]),
    "unstack": lambda x: x.unstack(0, 5),
    "sorted": lambda x: x.sort(0) + x.topk(2, 2)[0].sum(),
    "picks": lambda x: x[[0, 2], :, [1, 3]] + x[x > 0.5].sum() + x[-1, :, ::-2].sum(),
    "listed": lambda x: paddle.to_tensor([x.sum().detach(), 1.0]) * x.max(),
    "compared": lambda x: (x.equal_all(x[1:]), x[:0].is_empty(), x[5:].is_empty(), x.allclose(x)),
    "moments": lambda x: x.std(0) + x.mean(0) + x.norm(axis=0) + x.median(0),
    "transposed": lambda x: x.T + x.mT.sum(),
}
FUNCTIONS |= {f"variant.{name}_": function for name, function in VARIANTS.items()}


def candidates(name, function):
    if function in VARIANTS.values():
        yield (IMAGES,)
    if name in SPECIAL:
        yield SPECIAL[name]
    needed = [p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    needed += ["y"] * (needed == ["x", "args", "kwargs"])
    for first, other in itertools.product(FIRSTS, OTHERS):
        second = first[::-1].copy() if other is None else other
        yield tuple(GIVEN.get(label, second if at else first) for at, label in enumerate(needed))


def mapped(function, value):
    if isinstance(value, list | tuple):
        return type(value)(mapped(function, item) for item in value)
    return function(value) if isinstance(value, np.ndarray) else value


def differentiated(results, inputs, gradients):
    """The tensors among the results, followed by the gradient of their squares for the first input."""
    results = [leaf for leaf in leaves(results) if paddle.is_tensor(leaf)]
    targets = [(y * y).sum() for y in results if y.dtype in (paddle.float32, paddle.float64) and not y.stop_gradient]
    return results + (gradients(targets, inputs[:1]) if targets and inputs else [])


def in_eager_mode(function, arguments):
    inputs = []

    def tensor(array):
        inputs.append(paddle.to_tensor(array, stop_gradient=array.dtype.kind != "f"))
        return inputs[-1].clone()

    paddle.seed(3)
    results = function(*mapped(tensor, arguments))
    found = differentiated(results, inputs, lambda ys, xs: paddle.grad(ys, xs, allow_unused=True))
    return [None if tensor is None else tensor.numpy() for tensor in found]


def in_a_program(function, arguments, unknown):
    inputs, feed = [], {}

    def variable(array):
        shape = [None if axis < unknown else extent for axis, extent in enumerate(array.shape)]
        inputs.append(static.data(f"x{len(feed)}", shape, array.dtype))
        inputs[-1].stop_gradient, feed[inputs[-1].name] = array.dtype.kind != "f", array
        return inputs[-1].clone()

    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            found = differentiated(function(*mapped(variable, arguments)), inputs, static.gradients)
            paddle.seed(3)
            found = [variable for variable in found if variable is not None]
            return found, static.Executor().run(feed=feed, fetch_list=found)
    finally:
        paddle.disable_static()


# How many leading extents may be unknown, where not all may. docs/static-graphs.md lists these.
MOST_UNKNOWN = {"histogramdd": 1, "unbind": 0, "unstack": 0, "gather_nd": 1, "scatter_nd": 1, "scatter_nd_add": 1}
MOST_UNKNOWN |= {"fill_diagonal_": 0, "conv_size_": 2, "sparse_attention": 1}
ORACLE_CALLS = " ".join(case.source for area in areas() for case in cases(area))


@pytest.mark.parametrize("label", FUNCTIONS)
def test_a_function_gives_in_a_program_what_it_gives_eagerly(label):
    function, name = FUNCTIONS[label], label.partition(".")[2]
    with running("reference"):
        for arguments in candidates(name, function):
            try:
                expected = [array for array in in_eager_mode(function, arguments) if array is not None]
                break
            except (ValueError, TypeError, RuntimeError, AssertionError, IndexError, AttributeError):
                continue
        else:
            assert f".{name}(" in ORACLE_CALLS, "no arguments were found for it: give it a line in oracle/cases"
            return  # that line runs in a Program too
        for unknown in (0, 1, 9):
            variables, actual = in_a_program(function, arguments, min(unknown, MOST_UNKNOWN.get(name, 9)))
            assert len(actual) >= len(expected)
            for variable, ours, theirs in zip(variables, actual, expected):
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                assert len(variable.shape) == ours.ndim
                assert all(said in (-1, real) for said, real in zip(variable.shape, ours.shape)), variable
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9)
