import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import channels, normalization, random, spectral_scaling, unpooling
from sampan._engine.ops.pooling import Sliding

KEY, WIDE = np.array([5, 2], np.int64), (dt.float32, dt.float64)
PLACES = Fixed((2, 2, 3), 6, dt.int32)
DISTINCT = np.tile(np.array([4, 0, 3], np.int32), (2, 2, 1))


def drawn(key, x):
    return random.uniform(from_array(key), shape=x.shape, dtype=dt.float32)._read()


def local_response_norm(x, axis, size, alpha, beta, k):
    means = np.apply_along_axis(np.convolve, axis, x * x, np.ones(size) / size, "same")
    return x / (k + alpha * means) ** beta


def instance_norm(x, weight, bias, axis, epsilon):
    mean, rstd = x.mean(2, keepdims=True), 1 / np.sqrt(x.var(2, keepdims=True) + epsilon)
    return (x - mean) * rstd * weight[:, None] + bias[:, None], mean, rstd


def rms_norm(x, weight, shape, epsilon):
    rstd = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
    return x * rstd * weight, rstd


def spectral_norm(weight, u, v, **_):
    return weight / (u @ weight @ v), u, v


def vectors():
    return [Numbers((extent,), 0.5, 1, constant=True) for extent in (3, 4)]


CASES = [
    OpCase(
        channels.local_response_norm,
        [Call((2, 5, 3), axis=1, size=3, alpha=0.5, beta=0.75, k=1.0)],
        WIDE,
        local_response_norm,
    ),
    OpCase(channels.maxout, [Call((2, 6, 3), axis=1, groups=3)], WIDE, lambda x, **_: x.reshape(2, 2, 3, 3).max(2)),
    OpCase(channels.swiglu, [Call((3, 7), (3, 7))], oracle=lambda x, y: x * y / (1 + np.exp(-x))),
    OpCase(
        channels.rrelu,
        [Call((3, 7), KEY, lower=0.25, upper=0.5)],
        [dt.float32],
        lambda x, key, **_: np.where(x < 0, x * (0.25 + 0.25 * drawn(key, x)), x),
    ),
    OpCase(
        channels.gumbel_logits,
        [Call((3, 7), KEY, Numbers((), 0.5, 2))],
        [dt.float32],
        lambda x, key, temperature: (x - np.log(-np.log(drawn(key, x)))) / temperature,
        specials=False,
    ),
    OpCase(channels.hardened, [Call((3, 7), axis=1)], [dt.float32], lambda x, axis: np.eye(7)[x.argmax(1)], 0, False),
    OpCase(normalization.instance_norm, [Call((2, 3, 5), (3,), (3,), axis=1, epsilon=0.1)], WIDE, instance_norm),
    OpCase(normalization.rms_norm, [Call((3, 7), (7,), shape=(7,), epsilon=0.1)], WIDE, rms_norm),
    OpCase(
        spectral_scaling.spectral_norm,
        [Call(Numbers((3, 4), 0.5, 2), *vectors(), axis=0, iterations=0, epsilon=1e-12)],
        WIDE,
        spectral_norm,
        specials=False,
    ),
    OpCase(
        spectral_scaling.weight_norm,
        [Call((3, 4), (3,), axes=(1,))],
        WIDE,
        lambda v, g, axes: v * (g / np.linalg.norm(v, axis=1))[:, None],
    ),
    OpCase(
        unpooling.lp_pool,
        [Call((2, 3, 6), window=Sliding((2,), (2,), ((0, 0),)), p=2.0)],
        WIDE,
        lambda x, **_: np.hypot(x[..., ::2], x[..., 1::2]),
        specials=False,
    ),
    OpCase(
        unpooling.max_unpool,
        [Call((2, 2, 3), DISTINCT, extents=(6,))],
        rejects=[(Call((2, 2, 3), DISTINCT, extents=(4,)), ValueError, "one is 4")],
    ),
    OpCase(unpooling.max_repool, [Call((2, 2, 6), PLACES)]),
    OpCase(unpooling.max_repool_back, [Call((2, 2, 3), PLACES, (2, 2, 6))]),
]
