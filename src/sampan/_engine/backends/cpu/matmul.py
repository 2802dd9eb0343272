"""matmul as a contraction."""

from __future__ import annotations

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.backends.cpu.contraction import contract
from sampan._engine.compiler.layout import Ref
from sampan._engine.core import dtypes, types
from sampan._engine.ops.products import matmul


def _has_tiles(x: types.TensorType, *_: object) -> bool:
    return x.dtype in dtypes.FLOATS | dtypes.INDICES


@lowering(matmul, when=_has_tiles)
def _matmul(b: Builder, x: Ref, y: Ref, bias: Ref | None) -> Ref:
    batch = types.broadcast_shapes("matmul", x.shape[:-2], y.shape[:-2])
    out = b.allocate((*batch, x.shape[-2], y.shape[-1]), x.dtype)
    # With one y for the whole batch, the batch is just more rows.
    contract(b, out, x.expanded(batch + x.shape[-2:]), y if y.ndim == 2 else y.expanded(batch + y.shape[-2:]), bias)
    return out
