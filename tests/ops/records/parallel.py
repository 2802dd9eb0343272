import numpy as np

from ops.case import Call, OpCase
from sampan._engine.comm import buckets
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import normalization


def packed(*gradients):
    return np.concatenate([(np.moveaxis(x, (0, 1), (-1, -2)) if x.ndim > 2 else x).ravel() for x in gradients])


def moments(x, axis):
    axes, x = tuple(at for at in range(x.ndim) if at != axis), x.astype(np.float64)
    return np.stack([np.sum(x**power, axes, keepdims=True) for power in range(3)])


def pooled(x, moments, weight, bias, axis, epsilon):
    mean = moments[1] / moments[0]
    variance = moments[2] / moments[0] - mean**2
    unit = (x - mean) / np.sqrt(variance + epsilon)
    return unit * weight.reshape(mean.shape) + bias.reshape(mean.shape), mean, variance


MOMENTS = moments(np.random.default_rng(0).normal(size=(9, 3, 2)), 1)
CASES = [
    OpCase(buckets.pack, [Call((3, 2), (), (4, 2, 3, 3))], [dt.float32, dt.bfloat16], oracle=packed, order=0),
    OpCase(
        normalization.channel_moments,
        [Call((4, 3, 2), axis=1), Call((0, 3), axis=1)],
        [dt.float64],  # from float32, its float64 results are only as exact as float32 sums
        oracle=moments,
        specials=False,
    ),
    OpCase(
        normalization.pooled_batch_norm,
        [Call((4, 3, 2), MOMENTS, (3,), (3,), axis=1, epsilon=1e-3)],
        [dt.float32, dt.float64],
        oracle=pooled,
        specials=False,
    ),
]
