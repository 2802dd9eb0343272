"""bfloat16 products on AMX or AVX512-BF16, summed in float32.

`tiles` holds the only code that uses those instructions. `packing` and `product` are plain vector code around it, and
`choice` says whether they are used.
"""

from sampan._engine.backends.cpu.halves.choice import contract, takes_halves, unit

__all__ = ["contract", "takes_halves", "unit"]
