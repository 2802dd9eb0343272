"""The permutation that NumPy's SFC64 stream gives for a key. Only starting that stream takes NumPy 10 microseconds."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import int64
from sampan._engine.dsl import V, select
from sampan._engine.ops import sampling
from sampan._engine.runtime.kernel import Kernel, kernel

_LOW = 0xFFFFFFFF
_MOST = 1 << 24  # it is one task, which Ctrl-C must wait for


def _folded(word: V) -> V:
    return (word ^ (word & _LOW) >> 16) & _LOW


def _hasher(constant: int, multiplier: int) -> Callable[[V], V]:
    def hashed(word: V) -> V:
        nonlocal constant
        before, constant = constant, constant * multiplier & _LOW
        return _folded((word ^ before) * constant)

    return hashed


def _seeds(words: list[V]) -> list[V]:
    """Three 64-bit words from four of 32 bits, by O'Neill's seed sequence."""
    inward, outward = _hasher(0x43B0D7E5, 0x931E8875), _hasher(0x8B51F9DD, 0x58F38DED)
    pool = list(map(inward, words))
    for source, target in itertools.permutations(range(4), 2):
        pool[target] = _folded(pool[target] * 0xCA01F9DD - inward(pool[source]) * 0x4973F715)
    return [outward(pool[at]) | outward(pool[at + 1]) << 32 for at in (0, 2, 0)]


@kernel()
def shuffle(k: Kernel) -> None:
    """Fisher and Yates's, from the end. A draw that is too large swaps nothing, so there is no branch to mispredict."""
    key, target = k.input("key", int64), k.output("target", int64)
    count, ones = k.integers("sizes", 2)
    words = [word for at in (0, 1) for word in (key[at] & _LOW, key[at].shift_in_zeros(32))]
    a, b, c, counter = map(k.variable, [*_seeds(words), k.index(1)])

    def draw() -> V:
        result, counter.value = a.value + b.value + counter.value, counter.value + 1
        a.value, b.value = b.value ^ b.value.shift_in_zeros(11), c.value * 9
        c.value = (c.value << 24 | c.value.shift_in_zeros(40)) + result
        return result

    with k.loop(0, 12):
        draw()
    with k.loop(0, count) as position:
        target[position] = position
    last, mask = k.variable(count - 1), k.variable(ones)
    with k.forever() as leave_if:
        bits = draw()
        for half in (bits, bits >> 32):
            leave_if((at := last.value) <= 0)
            mask.value = select(at <= mask.value >> 1, mask.value >> 1, mask.value)
            fits = (other := half & mask.value) <= at
            other = select(fits, other, at)
            target[at], target[other], last.value = target[other], target[at], at - fits.to(int64)


@lowering(sampling.permutation, when=lambda key, count: 0 < count <= _MOST)
def _permutation(b: Builder, key: Ref, *, count: int) -> Ref:
    result, ones = b.allocate((count,), int64), (1 << (count - 1).bit_length()) - 1
    b.launch(shuffle(), 1, key=b.dense(key), target=result, sizes=[count, ones])
    return result
