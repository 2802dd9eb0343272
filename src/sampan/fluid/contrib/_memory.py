"""An estimate of the memory that a Program needs."""

from __future__ import annotations

import math

from sampan._checks import Arguments
from sampan.base._program import Program


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """Two bounds and their unit, from the sizes of all that the ops write. Fused kernels need far less."""
    check = Arguments("memory_usage").require
    check(isinstance(program, Program), "program", program, "a Program", TypeError)
    check(batch_size > 0, "batch_size", batch_size, "positive")
    block = program.global_block()
    written = block.vars.keys() & {name for op in block.ops for name in op.output_arg_names}
    total = sum(
        math.prod(batch_size if extent < 0 else extent for extent in variable.shape) * variable.dtype.itemsize
        for variable in map(block.var, written)
        if variable._type.dtype is not None
    )
    power = (total > 1024) + (total > 1024**2)
    return total * 1.05 / 1024**power, total * 1.1 / 1024**power, ("B", "KB", "MB")[power]
