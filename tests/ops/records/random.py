import numpy as np

from ops.case import Call, Fixed, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import random

KEY = np.array([-(2**62) + 12345, 2**33 + 7])


def philox(position, seed, draw):
    """The published algorithm, on Python's integers."""
    a, b, c, d, k0, k1 = (word % 2**64 >> shift & 2**32 - 1 for word in (position, draw, seed) for shift in (0, 32))
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a + (b << 32)


def words(key, shape):
    positions = range(int(np.prod(shape)))
    return np.array([philox(position, *key.tolist()) for position in positions], np.uint64).reshape(shape)


def uniform(key, shape, dtype):
    bits = np.finfo(dtype.numpy).nmant + 1
    return words(key, shape) % np.uint64(2**bits) / 2**bits


def normal(key, shape, dtype):
    angle = (words(key, shape) >> np.uint64(32)) % np.uint64(2**24) / 2**24
    return np.sqrt(-2 * np.log(1 - uniform(key, shape, dtype))) * np.cos(2 * np.pi * angle)


def known_answers(*_):
    """From the test vectors of Random123, for inputs of all zeros and all ones."""
    return np.array([0xE169C58D6627E8D5, 0x41C83B0E408F276D], np.uint64).view(np.int64)


ONE = [dt.int64]
CASES = [
    OpCase(random.philox, [Call(*[np.array([0, -1])] * 3)], ONE, oracle=known_answers),
    OpCase(
        random.bit_field,
        [Call(Fixed((9,), 2**62, low=-(2**62)), start=3, count=8)],
        ONE,
        oracle=lambda x, **_: x // 8 % 256,
    ),
    OpCase(
        random.uniform,
        [
            Call(KEY, shape=shape, dtype=dtype)
            for shape, dtype in [((3, 7), dt.float64), ((), dt.float16), ((130, 131), dt.float32)]
        ],
        ONE,
        oracle=uniform,
    ),
    OpCase(
        random.uniform_like,
        [Call(KEY, (2, 3, 5), dtype=dt.float32)],
        oracle=lambda key, like, dtype: uniform(key, like.shape, dtype),
    ),
    OpCase(
        random.race,
        [Call(KEY, (3, 7))],
        [dt.float32],
        oracle=lambda key, rates: rates / -np.log1p(-uniform(key, rates.shape, dt.float64)),
    ),
    OpCase(random.normal, [Call(KEY, shape=(9, 11), dtype=dt.float32)], ONE, oracle=normal),
    OpCase(random.normal, [Call(KEY, shape=(9, 11), dtype=dt.float64)], ONE),
    OpCase(
        random.integers,
        [Call(KEY, shape=(9, 11), bound=1000)],
        ONE,
        oracle=lambda key, shape, bound: words(key, shape) % np.uint64(2**63) % np.uint64(bound),
    ),
]
