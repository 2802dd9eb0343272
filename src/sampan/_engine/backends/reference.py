"""Runs graphs on NumPy: the meaning that kernels are tested against, and the quickest way with tiny tensors."""

from __future__ import annotations

import contextvars
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.types import UNKNOWN, Array, TensorType, dense_strides
from sampan._engine.runtime import aside

_LONG_IF_CUBIC = 1 << 17  # elements
_CUBIC = ("matrices", "products", "convolution")  # every call of LAPACK is wrapped in the first


def quieted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Overflow and NaN are ordinary results here, not warnings."""
    if np.__version__.startswith("1."):

        def guarded(*arrays: Any) -> Any:
            with np.errstate(all="ignore"):
                return function(*arrays)

        return guarded
    # NumPy 2 keeps this state in a context variable, and switching contexts costs a tenth of errstate.
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return lambda *arrays: context.copy().run(function, *arrays)


def is_plain(node: Node) -> bool:
    """Whether kernels could run it: they know neither complex numbers nor results of unknown size."""
    return not any(x and (x.type.size == UNKNOWN or x.type.dtype.kind == "c") for x in node.inputs + node.outputs)


def bound(op: Op, attrs: Attrs) -> Callable[..., Any]:
    assert op.evaluate is not None, f"{op.name} has no reference"
    if op.viewer is not None:
        return op.viewer(**dict(attrs))
    return functools.partial(op.evaluate, **dict(attrs)) if attrs else op.evaluate


def _may_take_long(node: Node) -> bool:
    """Whether one call of NumPy could keep Ctrl-C waiting. Only the engine's own references are known to be pure."""
    if (size := max([value.type.size for value in node.inputs + node.outputs if value], default=0)) < _LONG_IF_CUBIC:
        return False
    package, _, family = (getattr(node.op.evaluate, "__module__", None) or "").rpartition(".")
    if package != ops.__name__ and node.op.element is None:
        return False
    return size >= aside.LARGE or family in _CUBIC


def evaluator(node: Node) -> Callable[..., Any]:
    """The node's reference, held to its type rule and giving C-contiguous arrays, since kernels trust types."""
    function = bound(node.op, node.attrs)
    if node.op.restride or node.op is ops.arranged:
        return function
    if _may_take_long(node):
        function = functools.partial(aside.call, quieted(function))
    if not node.op.single:
        return lambda *arrays: [
            value and _conformed(node, array, value.type) for array, value in zip(function(*arrays), node.outputs)
        ]
    type_ = node.output.type
    dtype, shape, asarray = type_.dtype.numpy, type_.shape, np.asarray

    if type_.size == UNKNOWN:
        return lambda *arrays: asarray(function(*arrays), dtype, "C")

    def run(*arrays: Any) -> Array:
        result = asarray(function(*arrays), dtype, "C")
        return result if result.shape == shape else _conformed(node, result, type_)

    return run


def _conformed(node: Node, result: Any, type_: TensorType) -> Array:
    array = np.asarray(result, type_.dtype.numpy, "C")
    assert type_.size == UNKNOWN or array.shape == type_.shape, f"{node.op} gave {array.shape}, not {type_}"
    return array


def placed(node: Node, inputs: Sequence[Any]) -> list[Any]:
    """The exact types of the arrays that `evaluator` gives, where they can be known beforehand."""
    results = [value and value.type for value in node.outputs]
    if node.op is ops.arranged:
        return [TensorType(results[0].shape, results[0].dtype, dense_strides(results[0].shape, **dict(node.attrs)))]
    if node.op.restride and inputs[0].strides is None:
        return results
    if node.op.restride and (placement := node.op.restride(inputs[0], **dict(node.attrs))):
        return [TensorType(results[0].shape, results[0].dtype, placement[0])]
    return [type_ and (type_ if type_.size == UNKNOWN else type_.dense()) for type_ in results]


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Gives a sequence of those items of a sequence, however many they are."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _as_it_is(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _one_call(graph: Graph, node: Node, single: bool) -> Callable[..., Any]:
    """Runs a graph whose one node gives its one result."""
    function, at = evaluator(node), graph.outputs.index(node.output)
    before, after = [None] * at, [None] * (len(graph.outputs) - at - 1)
    if single and node.inputs == graph.inputs:
        return function
    operands = _picker([(*graph.inputs, None).index(value) for value in node.inputs])
    if single:
        return lambda *arrays: function(*operands((*arrays, None)))
    return lambda *arrays: [*before, function(*operands((*arrays, None))), *after]


def plan(graph: Graph, inputs: Sequence[TensorType | None], single: bool, borrowed: Sequence[int]) -> Plan:
    types = tuple(graph.evaluate(inputs, placed)[len(graph.writes) :])
    # Views and copies do no arithmetic, so they have nothing to warn of.
    guard: Any = quieted if any(not node.op.restride and node.op is not ops.copy for node in graph.nodes) else _as_it_is
    made = [(node.op.single, node.outputs) for node in graph.nodes]
    if not graph.writes and made == [(True, tuple(filter(None, graph.outputs)))]:
        return Plan(guard(_one_call(graph, graph.nodes[0], single)), types, borrowed)

    if not (graph.nodes or graph.writes or single):  # a gradient that passes straight through
        picks = [value and graph.inputs.index(value) for value in graph.outputs]
        return Plan(lambda *arrays: [None if pick is None else arrays[pick] for pick in picks], types, borrowed)

    slots: dict[Any, int] = {value: position for position, value in enumerate(graph.inputs)}
    slots[None] = len(graph.inputs)
    known: list[Any] = [None]
    steps = []
    for node in graph.nodes:
        first = len(graph.inputs) + len(known)
        slots |= {value: first + position for position, value in enumerate(node.outputs) if value}
        known += [None] * len(node.outputs)
        if node.op is ops.constant:
            known[-1] = evaluator(node)()
        else:
            target = first if node.op.single else slice(first, first + len(node.outputs))
            steps.append((evaluator(node), _picker([slots[value] for value in node.inputs]), target))
    writes = [(position, slots[value]) for position, value in zip(graph.writes, graph.outputs) if value]
    results = [slots[value] for value in graph.outputs[len(graph.writes) :]]
    pick_results = operator.itemgetter(results[0]) if single and results else _picker(results)

    def run(*arrays: Any) -> Any:
        values: Any = [*arrays, *known]
        for function, operands, target in steps:
            values[target] = function(*operands(values))
        for position, result in writes:
            arrays[position][...] = values[result]
        return pick_results(values)

    return Plan((quieted if writes else guard)(run), types, borrowed)
