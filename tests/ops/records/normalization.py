import numpy as np

from ops.case import Call, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import normalization as ops

WIDE = (dt.float32, dt.float64)


def affine(unit, weight, bias, shape):
    unit = unit if weight is None else unit * weight.reshape(shape)
    return unit if bias is None else unit + bias.reshape(shape)


def along(x, axis):
    return [-1] + [1] * (x.ndim - axis - 1)


def batch_norm(x, weight, bias, axis, epsilon):
    axes = tuple(at for at in range(x.ndim) if at != axis)
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return frozen(x, mean, variance, weight, bias, axis, epsilon), mean, variance


def frozen(x, mean, variance, weight, bias, axis, epsilon):
    shape = along(x, axis)
    return affine((x - mean.reshape(shape)) / np.sqrt(variance.reshape(shape) + epsilon), weight, bias, shape)


def standardized(x, axes, epsilon):
    mean, rstd = x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + epsilon) ** -0.5
    return (x - mean) * rstd, mean, rstd


def layer_norm(x, weight, bias, shape, epsilon):
    unit, mean, rstd = standardized(x, tuple(range(-len(shape), 0)), epsilon)
    return affine(unit, weight, bias, shape), mean, rstd


def in_groups(x, axis, groups):
    return np.stack(np.split(x, groups, axis), axis)


def group_norm(x, weight, bias, axis, groups, epsilon):
    axes = tuple(at for at in range(1, x.ndim + 1) if at != axis)
    unit, mean, rstd = standardized(in_groups(x, axis, groups), axes, epsilon)
    return affine(unit.reshape(x.shape), weight, bias, along(x, axis)), mean, rstd


def track(running_mean, running_variance, mean, variance, momentum):
    pairs = (running_mean, mean), (running_variance, variance)
    return tuple(old + (1 - momentum) * (new.ravel() - old) for old, new in pairs)


CASES = [
    OpCase(
        ops.batch_norm,
        [
            Call((4, 3, 2, 2), (3,), (3,), axis=1, epsilon=1e-2),
            Call((6, 23, 29, 19), (19,), (19,), axis=3, epsilon=1e-5),
            Call((37, 5), None, None, axis=1, epsilon=1e-5),
        ],
        oracle=batch_norm,
        slack=8,
    ),
    OpCase(
        ops.frozen_batch_norm,
        [
            Call((2, 3, 5), (3,), Numbers((3,), 0.5, 2), (3,), (3,), axis=1, epsilon=1e-5),
            Call((129, 515), (515,), Numbers((515,), 0.5, 2), None, None, axis=1, epsilon=1e-5),
        ],
        oracle=frozen,
        slack=4,
    ),
    OpCase(
        ops.track_statistics,
        [Call((19,), (19,), (1, 19, 1), (1, 19, 1), Numbers((), 0.1, 0.9))],
        WIDE,
        oracle=track,
        order=0,
    ),
    OpCase(
        ops.layer_norm,
        [
            Call((3, 7), (7,), (7,), shape=(7,), epsilon=1e-2),
            Call((3, 43, 515), (515,), (515,), shape=(515,), epsilon=1e-5),
            Call((2, 3, 5), (15,), None, shape=(3, 5), epsilon=1e-5),
        ],
        oracle=layer_norm,
        slack=8,
    ),
    OpCase(ops.in_groups, [Call((2, 6, 3), axis=1, groups=2)], oracle=in_groups),
    OpCase(
        ops.group_norm,
        [
            Call((2, 4, 3), (4,), (4,), axis=1, groups=2, epsilon=1e-2),
            Call((5, 23, 29, 21), None, (21,), axis=3, groups=3, epsilon=1e-5),
        ],
        oracle=group_norm,
        slack=8,
    ),
    OpCase(
        ops.normalize,
        [Call((3, 7), axes=(1,), p=2.0, epsilon=1e-12)]
        + [Call((5, 19), axes=(0,), p=p, epsilon=2.0) for p in (1.0, 3.0, np.inf)],
        oracle=lambda x, axes, p, epsilon: x / np.maximum(np.linalg.norm(x, p, axes[0], True), epsilon),
    ),
    OpCase(
        ops.limit_norms,
        [Call((9, 7), p=2.0, limit=3.0)],
        oracle=lambda rows, p, limit: rows * np.minimum(1, limit / (np.linalg.norm(rows, p, 1, True) + 1e-7)),
        order=0,
    ),
    # Its gradient is not that of its values, on purpose. The tests of embedding check it.
    OpCase(ops.divide_gradient, [Call((3, 7), Numbers((3, 1), 1, 4))], WIDE, oracle=lambda x, divisor: x, order=0),
]
