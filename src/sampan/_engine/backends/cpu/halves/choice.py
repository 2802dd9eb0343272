"""Which unit multiplies bfloat16, if any, and which products it gets."""

from __future__ import annotations

import ctypes
import functools
import sys
import warnings

import numpy as np

from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.halves.product import multiply
from sampan._engine.backends.cpu.halves.tiles import AMX, AVX512_BF16, DEPTH, LANES, SIDE, Unit
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core import settings
from sampan._engine.core.dtypes import bfloat16, float32
from sampan._engine.core.graph import Node
from sampan._engine.ops.convolution import conv, conv_input_grad, conv_weight_grad
from sampan._engine.ops.products import matmul, matmul_arrays
from sampan._engine.runtime import isa

_ALLOWED = {None: (AMX, AVX512_BF16), AMX.name: (AMX, AVX512_BF16), AVX512_BF16.name: (AVX512_BF16,)}
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def tiles_permitted() -> bool:
    """Linux kills a process that uses tile registers without asking. Its yes holds for all threads, and across fork."""
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(*request) == 0


def _is_right(unit: Unit) -> bool:
    """Tries a product with ragged edges and two blocks of depth. Small integers make float32's sums exact."""
    rows, columns, depth = SIDE + 3, SIDE + 5, DEPTH + SIDE + 1
    numbers = np.random.default_rng(0).integers(-8, 9, (rows + columns, depth)).astype(np.float32)

    def product(b: Builder, both: Ref) -> Ref:
        out = b.allocate((rows, columns), bfloat16)
        multiply(b, unit, out, both[:rows], both[rows:].transposed((1, 0)), None)
        return out

    given = Frozen.of(numbers.astype(bfloat16.numpy))
    result = once(Builder(), product, Buffer(given.type, frozen=given).whole()).buffer.frozen  # runs it now
    expected = matmul_arrays(numbers[:rows], numbers[rows:].T).astype(bfloat16.numpy)
    return result is not None and np.array_equal(result.array, expected)


@functools.cache
def _works(unit: Unit) -> bool:
    if not isa.features().issuperset(unit.needs) or (unit is AMX and not tiles_permitted()):
        return False
    if not (right := _is_right(unit)):
        warnings.warn(
            f"A trial product of bfloat16 on {unit.name.upper()} differed from float32's, so Sampan does without those "
            "instructions. Results are not affected, but please report this. SAMPAN_ISA=avx512 skips the trial.",
            RuntimeWarning,
            stacklevel=1,
        )
    return right


def unit() -> Unit | None:
    """The first that this machine has, SAMPAN_ISA allows and a trial finds right. The code around it needs AVX-512."""
    allowed = _ALLOWED.get(settings.isa, ()) if isa.current().lanes(float32) == LANES else ()
    return next(filter(_works, allowed), None)


def takes_halves(node: Node) -> bool:
    """Whether a node's operands stay bfloat16. A product that would be mostly padding is better widened."""
    if node.op not in (matmul, conv, conv_input_grad, conv_weight_grad) or node.output.type.dtype is not bfloat16:
        return False
    if node.op is matmul:
        depth, columns = node.inputs[1].type.shape[-2:]
    else:
        filters, depth = node.inputs[2 if node.op is conv_weight_grad else 1].type.shape[:2]
        columns = filters // dict(node.attrs)["groups"]
    return min(depth, columns) >= LANES and unit() is not None


def contract(b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None) -> None:
    chosen = unit()
    assert chosen is not None
    multiply(b, chosen, out, left, right, bias)
