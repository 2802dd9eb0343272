import math

import numpy as np

from ops.case import Call, Numbers, OpCase
from sampan._engine.ops import activations as ops


def calls(**attrs):
    return [Call(Numbers((3, 7), -7, 7), **attrs), Call(Numbers((129, 515), -25, 25), **attrs)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x, approximate):
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2


def log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True) if x.ndim else x * 0


def prelu(x, weight, axis):
    return np.where(x > 0, x, np.moveaxis(np.moveaxis(x, axis, -1) * weight, -1, axis))


ROWS = [Call((3, 7), axis=1), Call((129, 515), axis=1), Call((2, 19, 5, 3), axis=1), Call((), axis=0)]

CASES = [
    OpCase(ops.relu, [*calls(), Call(()), Call((0, 3))], oracle=lambda x: np.clip(x, 0, None)),
    OpCase(ops.relu6, calls(), oracle=lambda x: np.clip(x, 0, 6)),
    OpCase(ops.hardtanh, calls(low=-2.0, high=3.0), oracle=lambda x, low, high: np.clip(x, low, high)),
    OpCase(
        ops.hardsigmoid, calls(slope=0.2, offset=0.4), oracle=lambda x, slope, offset: np.clip(x * slope + offset, 0, 1)
    ),
    OpCase(ops.hardswish, calls(), oracle=lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    OpCase(ops.leaky_relu, calls(slope=0.1), oracle=lambda x, slope: np.maximum(x, x * slope)),
    OpCase(ops.prelu, [Call((2, 3, 5), (3,), axis=1), Call((129, 515), (1,), axis=0)], oracle=prelu),
    OpCase(
        ops.thresholded_relu,
        calls(threshold=1.0, value=-1.0),
        oracle=lambda x, threshold, value: np.where(x <= threshold, value, x),
    ),
    OpCase(ops.hardshrink, calls(threshold=2.0), oracle=lambda x, threshold: x * (abs(x) >= threshold)),
    OpCase(ops.softshrink, calls(threshold=2.0), oracle=lambda x, threshold: x - np.clip(x, -threshold, threshold)),
    OpCase(ops.tanhshrink, calls(), oracle=lambda x: x - np.tanh(x)),
    OpCase(ops.softsign, calls(), oracle=lambda x: x / (1 + abs(x))),
    OpCase(ops.elu, calls(alpha=0.7), oracle=lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x))),
    OpCase(
        ops.selu,
        calls(scale=1.1, alpha=1.7),
        oracle=lambda x, scale, alpha: scale * np.where(x > 0, x, alpha * np.expm1(x)),
    ),
    OpCase(ops.celu, calls(alpha=2.0), oracle=lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha))),
    OpCase(ops.gelu, [*calls(approximate=False), Call((3, 7), approximate=True)], oracle=gelu),
    OpCase(ops.silu, calls(), oracle=lambda x: x * sigmoid(x)),
    OpCase(ops.log_sigmoid, calls(), oracle=lambda x: -np.logaddexp(0, -x)),
    OpCase(
        ops.softplus,
        calls(beta=2.0, threshold=8.0),
        oracle=lambda x, beta, threshold: np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta),
    ),
    OpCase(ops.mish, calls(), oracle=lambda x: x * np.tanh(np.logaddexp(0, x))),
    OpCase(ops.softmax, ROWS, oracle=lambda x, axis: np.exp(log_softmax(x, axis))),
    OpCase(ops.floored_softmax, ROWS, oracle=lambda x, axis: np.exp(log_softmax(x, axis))),
    OpCase(ops.log_softmax, ROWS, oracle=log_softmax),
]
