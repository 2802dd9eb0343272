"""Cutting a signal into frames, and adding frames back together."""

from __future__ import annotations

import math

from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.kernel import Kernel, kernel
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import maximum, minimum
from sampan._engine.ops import spectra


@lowering(spectra.frame)
def _frame(b: Builder, x: Ref, *, length: int, hop: int) -> Ref:
    *lead, step = x.strides
    return x.strided((*x.shape[:-1], (x.shape[-1] - length) // hop + 1, length), (*lead, hop * step, step))


@kernel
def add_frames(k: Kernel, dtype: DType) -> None:
    frames, result = k.view("frames", dtype, 3), k.view("result", dtype, 2, writes=True)
    (count, length), (hop,), (line, time) = k.integers("sizes", 2), k.extents("hop", 1), k.coordinates((0, 1))
    total = k.variable(k.constant(0, dtype))
    first, last = (hop.divide(at)[0] for at in (maximum(time - length + hop.value, 0), time))
    with k.loop(first, minimum(last + 1, count)) as frame:
        total.value += frames[line, frame, time - frame * hop.value]
    result[line, time] = total.value


@lowering(spectra.overlap_add)
def _overlap_add(b: Builder, x: Ref, *, length: int, hop: int) -> Ref:
    lines, count = math.prod(x.shape[:-2]), x.shape[-2]
    result = b.allocate((*x.shape[:-2], time := (count - 1) * hop + length), x.dtype)
    operands = {"frames": b.reshape(x, (lines, count, length)), "result": b.reshape(result, (lines, time))}
    b.cover(add_frames(x.dtype), (lines, time), sizes=[count, length], hop=[hop], **operands)
    return result
