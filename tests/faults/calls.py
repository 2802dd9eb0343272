"""Real calls of every public function, overheard while the lines of oracle/cases run, to be tried at other values.

SAMPAN_ALL_CALLS=1 takes a call for each setting of the other arguments, instead of each function's first.
"""

import contextlib
import functools
import importlib
import inspect
import os
import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from unittest import mock

import numpy as np

import sampan as paddle
from oracle.calls import Case, areas, cases, flattened
from sampan.nn import functional as F

EVERY_CALL = bool(os.environ.get("SAMPAN_ALL_CALLS"))
MODULES = [
    "", ".nn.functional", ".linalg", ".fft", ".signal", ".special", ".geometric", ".vision.ops", ".incubate",
    ".incubate.nn.functional", ".compat", ".compat.nn.functional",
]  # fmt: skip
# For the functions that have no line in oracle/cases, or none that is differentiable.
LINES = """
paddle.mv(x(2, 3), x(3)), paddle.masked_fill_(x(2, 3), b(2, 3), x()), paddle.cast_(x(3), "float64")
[paddle.equal_(b(3), b(3)), paddle.not_equal_(b(3), b(3)), paddle.less_(b(3), b(3)), paddle.less_equal_(b(3), b(3))]
paddle.greater_than_(b(3), b(3)), paddle.greater_equal_(b(3), b(3)), x(2, 3).copy_(x(2, 3))
F.celu(x(5), 0.7), F.hardsigmoid(x(5)), F.hardtanh(x(5)), F.mish(x(5)), F.selu(x(5)), F.tanhshrink(x(5))
F.elu_(x(5)), F.hardtanh_(x(5)), F.leaky_relu_(x(5)), F.relu_(x(5)), F.softmax_(x(5))
F.thresholded_relu(x(5)), F.thresholded_relu_(x(5)), F.smooth_l1_loss(x(5), x(5)), F.feature_alpha_dropout(x(2, 3, 2))
F.conv3d_transpose(x(1, 2, 2, 2, 2), x(2, 1, 2, 2, 2), x(1)), F.rms_norm(x(2, 3), [3], x(3))
F.margin_cross_entropy(u(3, 4), i(3), scale=2.0), F.flashmask_attention(x(1, 3, 2, 4), x(1, 3, 2, 4), x(1, 3, 2, 4))
s = t([0, 2, 5]); F.flash_attention_v3_varlen(x(5, 2, 4), x(5, 2, 4), x(5, 2, 4), s, s, 3, 3)
s = t([0, 2, 5]); F.flash_attn_varlen_qkvpacked(x(6, 3, 2, 4), s, s, 3, 3, 0.5)
paddle.block_diag([x(2, 2), x(3)]), paddle.bmm(x(2, 2, 3), x(2, 3, 2)), F.mse_loss(x(3), x(3)), paddle.sign(x(3))
x(3).astype("float64"), x(3).type_as(x(3)), x(3).split_with_sizes([1, 2]), paddle.compat.nanmedian(x(2, 3), 1)
paddle.geometric.segment_sum(x(3, 2), t([0, 0, 1])), paddle.compat.nn.functional.pad(x(2, 3), [1, 1])
paddle.vision.ops.psroi_pool(x(1, 4, 4, 4), t([[0.2, 0.2, 3.2, 3.2]]), t([1], "int32"), 2)
paddle.incubate.nn.functional.cal_aux_loss(u(3, 2), t([1, 2]), None, None, 2, False, 1, 1e-6)
F.gaussian_nll_loss(x(3), x(3), u(3)), paddle.sqrt(u(3)), paddle.atan(x(3)), paddle.mode(x(2, 3)), F.rrelu(x(5))
paddle.ldexp(x(3), i(3))
F.sparse_attention(x(1, 1, 2, 4), x(1, 1, 2, 4), x(1, 1, 2, 4), t([[[0, 2, 3]]]), t([[[0, 1, 1]]]))
paddle.geometric.segment_mean(x(3, 2), t([0, 0, 1])), paddle.geometric.segment_min(x(3, 2), t([0, 0, 1]))
paddle.incubate.segment_mean(x(3, 2), t([0, 0, 1])), paddle.incubate.segment_min(x(3, 2), t([0, 0, 1]))
paddle.incubate.softmax_mask_fuse_upper_triangle(x(1, 1, 3, 3))
f = paddle.incubate.nn.functional; f.fused_linear(x(2, 3), x(3, 2), x(2)), f.fused_matmul_bias(x(2, 3), x(3, 2), x(2))
f = paddle.incubate.nn.functional; f.fused_linear_activation(x(2, 3), x(3, 2), x(2), activation="gelu")
f = paddle.incubate.nn.functional; f.fused_bias_act(x(2, 4), x(4)), f.fused_rms_norm_ext(x(2, 4), x(4))
f = paddle.incubate.nn.functional; f.fused_bias_dropout_residual_layer_norm(x(1, 2, 4), x(1, 2, 4), x(4), x(4), x(4))
f = paddle.incubate.nn.functional; f.fused_feedforward(x(1, 2, 4), x(4, 3), x(3, 4), activation="gelu")
f = paddle.incubate.nn.functional; f.fused_layer_norm(x(2, 4), x(4), x(4), 1e-5, begin_norm_axis=1)
f = paddle.incubate.nn.functional; f.fused_rms_norm(x(2, 4), x(4), x(4), 1e-5, 1)
f = paddle.incubate.nn.functional; f.fused_multi_head_attention(x(1, 2, 4), x(3, 2, 2, 4), x(4, 4))
f = paddle.incubate.nn.functional; f.fused_rotary_position_embedding(x(1, 3, 2, 4), x(1, 3, 2, 4))
f, n = paddle.incubate.nn.functional, t([3]); f.variable_length_memory_efficient_attention(*x(3, 1, 2, 3, 4), n, n)
"""


def _public():
    found = {}
    for path in MODULES:
        module = importlib.import_module(f"sampan{path}")
        found |= {f"{path}.{name}"[1:]: (module, name) for name in module.__all__}
    found |= {f"Tensor.{name}": (paddle.Tensor, name) for name in dir(paddle.Tensor) if name[0] != "_"}
    labels, places = {}, defaultdict(list)
    for label, (owner, name) in found.items():
        if inspect.isfunction(function := inspect.getattr_static(owner, name, None) or getattr(owner, name)):
            places[labels.setdefault(function, label)].append((owner, name))
    return dict(places)


FUNCTIONS = _public()  # the first name of each function -> every (owner, name) that it goes by


@dataclass
class Values:
    """Stands for a tensor among a call's arguments."""

    array: np.ndarray


def _mapped(function, value):
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, item) for item in value)
    return {key: _mapped(function, item) for key, item in value.items()} if type(value) is dict else function(value)


def _widened(value):
    if isinstance(value, paddle.Tensor):
        wide = "complex128" if value.is_complex() else "float64" if value.is_floating_point() else value.dtype
        return Values(value.detach().astype(wide).numpy())
    return value


def is_inexact(value):
    return isinstance(value, paddle.Tensor) and (value.is_floating_point() or value.is_complex())


class Call:
    """A function of the float and complex tensors among its arguments, in double precision."""

    def __init__(self, function, arguments, keywords, source):
        self.function, self.source = function, source
        self.arguments = _mapped(_widened, (arguments, keywords))
        self.tensors = []
        _mapped(lambda value: isinstance(value, Values) and self.tensors.append(value.array), self.arguments)
        self.arrays = [array for array in self.tensors if array.dtype.kind in "fc"]

    @property
    def kind(self):
        """Calls of one kind differ only in the shapes and values of their tensors."""
        return repr(_mapped(lambda v: v.array.dtype.kind if isinstance(v, Values) else v, self.arguments))

    def filled(self, tensors):
        """The arguments and keywords, with a tensor for each of `self.tensors`."""
        pending = iter(tensors)
        return _mapped(lambda value: next(pending) if isinstance(value, Values) else value, self.arguments)

    def __call__(self, inexact):
        pending = (tensor.clone() for tensor in inexact)
        tensors = [next(pending) if array.dtype.kind in "fc" else paddle.to_tensor(array) for array in self.tensors]
        arguments, keywords = self.filled(tensors)
        paddle.seed(0)
        return list(filter(is_inexact, flattened(self.function(*arguments, **keywords))))

    def values(self, arrays):
        return [result.numpy() for result in self(map(paddle.to_tensor, arrays))]


@functools.cache
def _lines():
    """The lines in which each name is called."""
    found = defaultdict(list)
    recorded = [case for area in areas() if area != "edges" for case in cases(area)]
    for case in [*(Case(line, ()) for line in LINES.strip().splitlines()), *recorded]:
        for name in dict.fromkeys(re.findall(r"\.(\w+)\(", case.source)):
            found[name].append(case)
    return found


def heard(label, lines=None):
    """Yields the calls of a function that succeed, from at most so many lines."""
    places, calls = FUNCTIONS[label], []
    function = getattr(*places[0])

    @functools.wraps(function)
    def listener(*arguments, **keywords):
        with mock.patch.object(*places[0], function):  # noting a call may itself take `astype` or `numpy`
            call = Call(function, arguments, keywords, case.source)
        result = function(*arguments, **keywords)
        calls.append(call)
        return result

    for case in [*dict.fromkeys(case for _, name in places for case in _lines()[name])][:lines]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            stack.enter_context(contextlib.suppress(Exception))  # some lines are there to be refused
            for owner, name in places:
                stack.enter_context(mock.patch.object(owner, name, listener))
            case(paddle.to_tensor, lambda layer: layer)
        yield from calls
        calls.clear()


def _symmetric(a):
    return (a + a.mT.conj()) / 2


def _without_phases(results):
    return [abs(result) for result in results]


# These read one triangle of a symmetric matrix, or give vectors whose signs or phases are arbitrary.
WELL_POSED = {
    "cholesky": lambda f, a, *rest, **named: f(_symmetric(a), *rest, **named),
    "eigvalsh": lambda f, a, *rest, **named: f(_symmetric(a), *rest, **named),
    "linalg.eigh": lambda f, a, *rest, **named: _without_phases(f(_symmetric(a), *rest, **named)),
    "linalg.eig": lambda f, a: _without_phases(f(a)),
    "linalg.svd": lambda f, a, *_, **__: _without_phases(f(a)),
    "linalg.qr": lambda f, a, mode="reduced": f(a, mode.replace("complete", "reduced")),
    "linalg.pinv": lambda f, a, *rest, **named: f(_symmetric(a) if named.get("hermitian") else a, *rest, **named),
    "nn.functional.rnnt_loss": lambda f, *rest, **named: f(*rest, **named | {"fastemit_lambda": 0.0}),
}


def leaves_of(arrays):
    return [paddle.to_tensor(array, stop_gradient=False) for array in arrays]


def is_differentiable(call):
    if not call.arrays or not all(0 < array.size <= 600 and np.isfinite(array).all() for array in call.arrays):
        return False
    try:
        results = [result for result in call(leaves_of(call.arrays)) if not result.stop_gradient]
    except (ValueError, TypeError, AssertionError, RuntimeError):  # such as a `dtype` or an array that asks for float32
        return False
    wide = (paddle.float64, paddle.complex128)
    return bool(results) and all(y.dtype in wide and y.size and np.isfinite(y.numpy()).all() for y in results)


_D = paddle.distribution
# What is not a plain function: indexing, recurrent layers, and distributions. Each is a formula in x and y, both 2 x 3.
COMPOUNDS = {
    "getitem": lambda x, y: x[::-1, [0, 0, 2]] * y[paddle.to_tensor([True, False])],
    "setitem": lambda x, y: (x.__setitem__((slice(None), [2, 0]), y[:, 1:] * y[:, :2]), x * x)[1],
    **{
        name: lambda x, y, name=name: _recurrent(name, x, y)
        for name in ("SimpleRNN", "GRU", "LSTM")
    },
    **{
        name: lambda x, y, name=name: _measures(getattr(_D, name), (x * x + 0.5, y * y + 0.5), F.sigmoid(x * y))
        for name in ("Normal", "Laplace", "Gumbel", "Cauchy", "LogNormal", "Beta", "Gamma")
    },
    **{
        name: lambda x, y, name=name: _measures(getattr(_D, name), (F.sigmoid(x),), F.sigmoid(y))
        for name in ("Bernoulli", "Exponential", "ContinuousBernoulli")
    },
    "Dirichlet": lambda x, y: _measures(_D.Dirichlet, (x * x + 0.5,), F.softmax(y)),
    "Categorical": lambda x, y: [_D.Categorical(x).entropy(), _D.Categorical(x).kl_divergence(_D.Categorical(y))],
}  # fmt: skip


@functools.cache
def _recurrent_layer(name):
    paddle.seed(0)
    return getattr(paddle.nn, name)(1, 3).astype("float64")


def _recurrent(name, x, y):
    return _recurrent_layer(name)(x[..., None], (y[None], x[None]) if name == "LSTM" else y[None])


def _measures(family, parameters, value):
    made = family(*parameters)
    return [made.log_prob(value), made.entropy()]


def _compound(label):
    operands = np.random.default_rng(0).normal(size=(2, 2, 3))
    return Call(COMPOUNDS[label], [*map(paddle.to_tensor, operands)], {}, label)


@functools.cache
def differentiable_calls(label):
    found = {}
    if label in COMPOUNDS:
        return [_compound(label)]
    for call in heard(label):
        if label in WELL_POSED:
            call.function = functools.partial(WELL_POSED[label], call.function)
        if call.kind not in found and is_differentiable(call):
            found[call.kind] = call
            if not EVERY_CALL:
                break
    return list(found.values())


def weights_like(shape, phase):
    return np.cos(1.7 * np.arange(int(np.prod(shape))) + phase).reshape(shape)
