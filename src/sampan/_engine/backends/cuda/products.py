"""matmul, as few calls of cuBLAS as the operands' strides allow."""

from __future__ import annotations

import itertools
import math
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.cuda.blas import Matrix, Product
from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.formulas import compute
from sampan._engine.compiler.layout import Ref, collapse
from sampan._engine.core import dtypes, types
from sampan._engine.core.graph import Node
from sampan._engine.ops.attention import attention, attention_backward, rough_matmul
from sampan._engine.ops.convolution import conv, conv_input_grad, conv_weight_grad
from sampan._engine.ops.products import matmul
from sampan._engine.ops.reductions import reduce_sum

_MOST_CALLS = 4  # for a batch whose axes do not merge; beyond it, copying the operands is cheaper
_ON_TENSOR_CORES = (matmul, conv, conv_input_grad, conv_weight_grad, attention, attention_backward)


def takes_halves(node: Node) -> bool:
    """Whether a node's halves go to a library as they are. The libraries sum in float32."""
    return node.op in _ON_TENSOR_CORES and node.inputs[0].type.dtype in dtypes.HALVES


def _stored(x: Ref, step: int = 0) -> Matrix | None:
    """How cuBLAS sees the transpose of x's matrices, unless it cannot address them."""
    (rows, columns), (down, across) = x.shape[-2:], x.strides[-2:]
    if (across == 1 or columns == 1) and (rows == 1 or down >= columns):
        return Matrix(columns, rows, max(down, columns), step)
    if (down == 1 or rows == 1) and (columns == 1 or across >= rows):
        return Matrix(rows, columns, max(across, rows), step, transposed=True)
    return None


def _gapless(b: Builder, x: Ref) -> Ref:
    """A copy with the same matrices, which stay transposed if they are."""
    batch = range(x.ndim - 2)
    return b.dense(x, (*batch, x.ndim - 1, x.ndim - 2) if x.strides[-2] == 1 and x.strides[-1] > 1 else None)


def addressable(b: Builder, x: Ref) -> Ref:
    return x if _stored(x) and min(x.strides) >= 0 else _gapless(b, x)


def multiply(
    b: Builder,
    out: Ref,
    x: Ref,
    y: Ref,
    bias: Ref | None = None,
    *,
    accumulates: bool = False,
    precision: str = "cublas",
) -> None:
    """Stores x y + bias in `out`, whose rows must be gapless, or adds it. The leading axes are broadcast."""
    if not x.shape[-1]:
        if not accumulates:
            b.fill(out, 0) if bias is None else b.copy(bias, out)
        return
    shares_y = out.ndim > 2 and not any(y.strides[:-2]) and x.shape[:-1] == out.shape[:-1]
    if shares_y and (tall := out.reshaped((math.prod(out.shape[:-1]), out.shape[-1]))):  # the batch is just more rows
        out, x, y = tall, b.reshape(x, (tall.shape[0], x.shape[-1])), y.strided(y.shape[-2:], y.strides[-2:])
    x, y, batch = addressable(b, x), addressable(b, y), out.shape[:-2]

    def runs(*operands: Ref) -> list[tuple[int, ...]]:
        steps = [each.expanded(batch + each.shape[-2:]).strides[:-2] for each in operands]
        return sorted(collapse(batch, *steps)) or [(1, 0, 0, 0)]

    *outer, inner = runs(y, x, out)
    if math.prod(run[0] for run in outer) > _MOST_CALLS:
        x, y = (_gapless(b, each.expanded(batch + each.shape[-2:])) for each in (x, y))
        *outer, inner = runs(y, x, out)
    # With a bias, cuBLASLt's heuristics are known to refuse a y of one row or column. One bias for a batch is untried.
    inside = bias is not None and math.prod(batch) == 1 and min(y.shape[-2:]) > 1
    added = b.dense(bias) if bias is not None and inside else None
    matrices: list[Any] = [_stored(each, step) for each, step in zip((y, x, out), inner[1:], strict=True)]
    product = Product(out.dtype, matrices[0], matrices[1], matrices[2], inner[0], accumulates, precision)

    def call(session: Any, left: int, right: int, offsets: int, _: int, result: int) -> None:
        product.run(session, left, right, result, offsets)

    for position in itertools.product(*[range(run[0]) for run in outer]):
        starts = [sum(at * run[1 + which] for at, run in zip(position, outer, strict=True)) for which in range(3)]
        left, right, result = (
            each.strided((inner[0], *each.shape[-2:]), (step, *each.strides[-2:]), start)
            for each, step, start in zip((y, x, out), inner[1:], starts, strict=True)
        )
        b.call(call, [left, right, added, result if accumulates else None], [result])
    if bias is not None and not inside:
        compute(b, ops.add, [out, bias], [out])


def _result(b: Builder, x: Ref, y: Ref) -> Ref:
    batch = types.broadcast_shapes("matmul", x.shape[:-2], y.shape[:-2])
    return b.allocate((*batch, x.shape[-2], y.shape[-1]), x.dtype)


@lowering(rough_matmul, when=lambda x, y: x.dtype is dtypes.float32)
def _rough_matmul(b: Builder, x: Ref, y: Ref) -> Ref:
    multiply(b, out := _result(b, x, y), x, y, precision="rough")
    return out


def _summed_products(x: Any, y: Any) -> Any:
    return reduce_sum(x * y, axes=(max(x.ndim, y.ndim) - 2,))


def _is_real(x: types.TensorType, *_: object) -> bool:
    return x.dtype in dtypes.FLOATS | dtypes.INDICES


@lowering(matmul, when=_is_real)
def _matmul(b: Builder, x: Ref, y: Ref, bias: Ref | None) -> Ref:
    out = _result(b, x, y)
    if x.dtype not in dtypes.INDICES or not x.shape[-1]:
        multiply(b, out, x, y, bias)
        return out
    compute(b, _summed_products, [x[..., None], y[..., None, :, :]], [out[..., None, :]])  # cuBLAS has no wide integers
    if bias is not None:
        compute(b, ops.add, [out, bias], [out])
    return out
