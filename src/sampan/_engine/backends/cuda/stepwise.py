"""Runs a graph node by node, where it has complex numbers or results of unknown size, which kernels do not know.

Of the nodes that have those, some run their references on CuPy and the rest on the host. The others keep their kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sampan._engine import ops
from sampan._engine.backends import reference
from sampan._engine.backends.cuda import sharing
from sampan._engine.core import devices, dispatch, dtypes
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph, Node

# These references make no array of NumPy's own, read no value and raise nothing. cuFFT's inverse real transform is not
# among them, since it is undefined for a spectrum that is not exactly symmetric.
ON_CUPY = frozenset({
    "add", "arranged", "cast", "concat", "conj", "copy", "divide", "exp", "fft_c2c", "fft_r2c", "imag", "matmul",
    "modulus", "multiply", "negative", "real", "reduce_sum", "scale_paired", "subtract",
})  # fmt: skip
_CUPY_TYPES = dtypes.COMPLEX | {dtypes.float32, dtypes.float64}


def _on_cupy(node: Node) -> Callable[..., Any]:
    function, dtype = reference.bound(node.op, node.attrs), node.output.type.dtype.numpy

    def run(*arrays: Any) -> list[DeviceArray]:
        operands = [array and sharing.lend(array) for array in arrays]
        result = operands[0].copy() if node.op is ops.copy else function(*operands)
        return [sharing.borrow(result if node.op is ops.arranged else result.astype(dtype, order="C", copy=False))]

    return run


def _on_host(node: Node, device: int) -> Callable[..., Any]:
    function = reference.quieted(reference.evaluator(node))

    def run(*arrays: Any) -> list[Any]:
        results = function(*map(devices.on_host, arrays))
        return [None if x is None else devices.send(x, device) for x in ([results] if node.op.single else results)]

    return run if node.inputs else functools.cache(run)


def _runner(node: Node, device: int) -> Callable[..., Any]:
    op, attrs = node.op, node.attrs
    types = [value.type for value in node.inputs + node.outputs if value]
    if op.restride:
        return lambda array: [array.viewed(op, attrs)]
    if node.inputs and reference.is_plain(node):
        kernels = functools.partial(dispatch.run_on_arrays, op, attrs=attrs)
        return lambda *arrays: [kernels(arrays)] if op.single else kernels(arrays)
    if op.name in ON_CUPY and all(type_.size > 0 and type_.dtype in _CUPY_TYPES for type_ in types):
        return _on_cupy(node)
    return _on_host(node, device)


def _store(target: DeviceArray, value: DeviceArray) -> None:
    if target.type.dtype not in dtypes.COMPLEX:
        dispatch.run_on_arrays(ops.assign, (target, value), ())
    else:
        target.memory.session.status.settle()  # CuPy would write even after a failed check
        sharing.lend(target)[...] = sharing.lend(value)


def plan(graph: Graph, device: int, single: bool) -> Plan:
    """The inputs are all on the device, and no output shares their memory."""
    runners = {node: _runner(node, device) for node in graph.nodes}
    count = len(graph.writes)

    def run(*arrays: Any) -> Any:
        outputs = graph.evaluate(arrays, lambda node, operands: runners[node](*operands))
        for position, value in zip(graph.writes, outputs):
            if value is not None:
                _store(arrays[position], value)
        return outputs[count] if single and outputs[count:] else outputs[count:]

    return Plan(run, tuple(value and value.type for value in graph.outputs[count:]))
