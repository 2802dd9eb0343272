"""How much arithmetic and memory traffic an op, a loop or a kernel stands for.

A multiply-add is two operations, and any elementwise op on floats is one. Bytes are those of each operand and result,
once: the least that must move, whatever the caches make of it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff.gradients import inputs_read
from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cpu import lower
from sampan._engine.backends.cpu.steps import Step
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.compiler.terms import Term
from sampan._engine.core.graph import Node
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.types import UNKNOWN

_MOVES = (ops.copy, ops.cast)


def _taps(weights: Any) -> int:
    return math.prod(weights.shape[1:])


def _attention(query: Any, key: Any, value: Any, causal: bool) -> float:
    """Operands are [batch, length, heads, size]. Under a causal mask half of the scores are never needed."""
    return math.prod(query.shape[:3]) * key.shape[1] * (query.shape[3] + value.shape[3]) / (2 if causal else 1)


# Multiply-adds as the textbook counts them, from the types of the inputs and of the first result, and the attributes.
_OF_OPS: dict[str, Callable[[Any, Any, dict[str, Any]], float]] = {
    "matmul": lambda x, y, _: y.size * x[0].shape[-1],
    "conv": lambda x, y, _: y.size * _taps(x[1]),
    "finished_conv": lambda x, y, _: y.size * _taps(x[1]),
    "finished_spread": lambda x, _, __: x[0].size * _taps(x[1]),
    "conv_input_grad": lambda x, _, __: x[0].size * _taps(x[1]),
    "conv_weight_grad": lambda x, y, _: x[0].size * _taps(y),
    "attention": lambda x, _, attrs: _attention(x[0], x[1], x[2], attrs["causal"]),
    "attention_backward": lambda x, _, attrs: 2.5 * _attention(x[1], x[2], x[3], attrs["causal"]),
    "lstm": lambda x, _, __: math.prod(x[0].shape[:2]) * (x[3].size + x[4].size),
    "lstm_backward": lambda x, _, __: math.prod(x[6].shape[:2]) * x[3].size,
}

# Multiply-adds that a kernel really does, from its arguments, where an op has several kernels or a cheaper method.
_OF_KERNELS: dict[str, Callable[[dict[str, Any]], float]] = {
    "multiply": lambda a: a["counts"][0] * a["counts"][-1] * math.prod(a["sizes"]),
    "winograd_blocks": lambda a: 36 * math.prod(a["sizes"][:3]),
    "sweep": lambda a: 4 * math.prod(a["sizes"]) * a["sizes"][2],
    "sweep_back": lambda a: 4 * math.prod(a["sizes"]) * a["sizes"][2],
}


def flops_of_node(node: Node) -> float:
    """Zero where nothing is known, as for sorting and linear algebra."""
    op, inputs = node.op, tuple([value and value.type for value in node.inputs])
    results = [value.type for value in node.outputs if value]
    if not results or any(type_ and type_.size == UNKNOWN for type_ in (*inputs, *results)):
        return 0
    if formula := _OF_OPS.get(op.name):
        return 2 * formula(inputs, results[0], dict(node.attrs))
    if op.body is not None:
        return 0 if lower.has_lowering(node) else sum(map(flops_of_node, op.open(inputs, node.attrs).nodes))
    if op in _MOVES or not (op.element or op.reduction) or not results[0].dtype.inexact:
        return 0
    return int((inputs[0] if op.reduction else results[0]).size)


def flops_of_term(term: Term) -> int:
    if term.op is None or term.op in _MOVES or not term.dtype.inexact:
        return 0
    return math.prod((term.operands[0] if term.reduces else term).shape)


def flops_of_kernel(step: Step) -> float | None:
    if isinstance(step, PythonStep):
        return None
    step = step.product or step
    formula = _OF_KERNELS.get(step.kernel.name)
    return None if formula is None else 2 * formula(step.arguments)


def nbytes(type_: Any) -> int:
    """A broadcast operand is read once."""
    if type_ is None or type_.size == UNKNOWN:
        return 0
    strides = type_.strides or (1,) * type_.ndim
    extents = [extent if stride else min(extent, 1) for extent, stride in zip(type_.shape, strides, strict=True)]
    return int(math.prod(extents) * type_.dtype.itemsize)


def traffic_of_op(op: Op, inputs: Types, attrs: Attrs, results: Types) -> int:
    if op.restride or op.pieces:
        return 0
    abstract = tuple([type_ and type_.abstract() for type_ in inputs])
    read = inputs_read(op, abstract, attrs, (True,) * len(results))
    sizes = [nbytes(type_) * reads for type_, reads in zip(inputs, read, strict=True)]
    if op is ops.take_rows:  # most of a table is left alone
        sizes[0] = nbytes(results[0])
    elif op.infer_rule is None:
        body = op.open(abstract, attrs)
        for node in body.nodes:
            if node.op is ops.take_rows and node.inputs[0] in body.inputs:
                sizes[body.inputs.index(node.inputs[0])] = nbytes(node.output.type)
    return sum(sizes) + sum(map(nbytes, results))


def traffic_of_steps(steps: Iterable[Step]) -> int:
    """What the steps hand on to one another is left out, as it is within an op."""
    read: dict[Buffer, int] = {}
    written: dict[Buffer, int] = {}
    for step in steps:
        sizes = {buffer: buffer.nbytes for buffer in step.reads | step.writes}
        if not isinstance(step, PythonStep):
            refs = [word for word in step.words if isinstance(word, Ref)]
            sizes = {b: min(n, sum(nbytes(ref.type) for ref in refs if ref.buffer is b)) for b, n in sizes.items()}
            if step.sources and getattr(step.sources[0], "op", None) is ops.take_rows:
                sizes = {b: min(n, nbytes(step.sources[0].output.type)) for b, n in sizes.items()}
        for buffer in step.reads:
            if buffer not in step.writes and buffer in written:
                written[buffer] = 0
            elif buffer.is_argument or buffer not in step.writes:
                read[buffer] = max(read.get(buffer, 0), sizes[buffer])
        written |= {buffer: sizes[buffer] for buffer in step.writes}
    return sum(read.values()) + sum(written.values())
