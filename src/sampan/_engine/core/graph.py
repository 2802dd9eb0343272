"""Immutable SSA graphs, and tracing a function into one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, final

from sampan._engine.core import origins, tracing
from sampan._engine.core.modes import mode, setting
from sampan._engine.core.tensor import OPS, Tensor
from sampan._engine.core.types import TensorType

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op

_serials = itertools.count()


@final
class Value:
    """An input of a graph (with no node), or an output of one of its nodes."""

    __slots__ = ("node", "type")

    def __init__(self, type_: TensorType, node: Node | None = None) -> None:
        self.type = type_
        self.node = node

    @property
    def op(self) -> Op | None:
        return None if self.node is None else self.node.op


class Node:
    """One use of an op. An absent optional input or output is None."""

    __slots__ = ("attrs", "flushes", "inputs", "op", "origin", "outputs", "serial")

    def __init__(self, op: Op, inputs: Sequence[Value | None], attrs: Attrs = (), types: Any = None) -> None:
        """`types` are those of the outputs, where they are known already."""
        self.op, self.attrs, self.serial, self.origin = op, attrs, next(_serials), mode.origin
        self.flushes = mode.flushes
        self.inputs: tuple[Any, ...] = tuple(inputs)
        types = types or op.infer(tuple([value and value.type for value in inputs]), attrs)
        self.outputs: tuple[Any, ...] = tuple([type_ and Value(type_, self) for type_ in types])

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def may_fail(self) -> bool:
        """Whether it checks its inputs' values. If so, it must run even when nothing uses its result."""
        return self.op.checks_values(tuple([value and value.type for value in self.inputs]), self.attrs)


class Graph:
    """The nodes that `outputs` depend on, in the order in which they were made.

    The leading outputs may be write-backs: `writes` holds, for each, the position of the input that it replaces.
    """

    def __init__(self, inputs: Iterable[Value | None], outputs: Iterable[Value | None], writes: Sequence[int] = ()):
        self.inputs: tuple[Any, ...] = tuple(inputs)
        self.outputs: tuple[Any, ...] = tuple(outputs)
        self.writes = tuple(writes)
        found: set[Node] = set()
        pending = list(self.outputs)
        while pending:
            if (value := pending.pop()) is not None and value.node is not None and value.node not in found:
                found.add(value.node)
                pending += value.node.inputs
        self.nodes = sorted(found, key=lambda node: node.serial)

    def evaluate(self, arguments: Sequence[Any], visit: Callable[[Node, list[Any]], Sequence[Any]]) -> list[Any]:
        """Walks the graph, where `visit` maps a node and what stands for its inputs to the same for its outputs."""
        known = dict(zip(self.inputs, arguments, strict=True))
        outer, flushes = mode.origin, mode.flushes
        try:
            for node in self.nodes:
                mode.origin, mode.flushes = node.origin or outer, node.flushes or flushes
                results = visit(node, [value and known[value] for value in node.inputs])
                known.update(zip(node.outputs, results, strict=True))
        finally:
            mode.origin, mode.flushes = outer, flushes
        return [value and known[value] for value in self.outputs]

    def __str__(self) -> str:
        names: dict[Value, str] = {}

        def listed(values: Iterable[Value | None], typed: bool = False) -> list[str]:
            return [
                names.setdefault(v, f"%{len(names)}") + (f": {v.type}" if typed else "") if v else "_" for v in values
            ]

        lines = [f"graph({', '.join(listed(self.inputs, typed=True))}):"]
        for node in self.nodes:
            operands = listed(node.inputs) + [f"{name}={value!r}" for name, value in node.attrs]
            lines.append(f"  {', '.join(listed(node.outputs, typed=True))} = {node.op.name}({', '.join(operands)})")
        ending = f" into inputs {list(self.writes)}" if self.writes else ""
        return "\n".join([*lines, f"  return {', '.join(listed(self.outputs))}{ending}"])


def symbolic(value: Value | None) -> Any:
    """The tensor that stands for a value while tracing."""
    if value is None:
        return None
    tensor = Tensor()
    tensor._data, tensor._type = value, value.type
    return tensor


def is_symbolic(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor._type.strides is None


def value_of(tensor: Tensor | None) -> Value | None:
    """The value behind a symbolic tensor. A 0-D tensor with data becomes a constant."""
    if tensor is None:
        return None
    if is_symbolic(tensor):
        return tensor._data
    if tensor.ndim:
        raise TypeError(f"a traced function used a {tensor._type} tensor that is not one of its inputs.")
    return Node(OPS["constant"], (), (("value", tensor._data.item()), ("dtype", tensor.dtype))).output


def emit(op: Op, **attrs: Any) -> Any:
    """Adds an op that has no inputs to the graph being traced."""
    return symbolic(Node(op, (), tuple(attrs.items())).output)


def trace(function: Callable[..., Any], types: Iterable[TensorType | None], writes: Sequence[int] = ()) -> Graph:
    """Calls `function` on symbolic tensors. It returns a tensor, or a sequence of tensors and Nones."""
    inputs = [type_ and Value(type_.abstract()) for type_ in types]
    # A body is cached, and serves every line and every other body that calls its op.
    with tracing.using(None), origins.at(None), setting(flushes=False):
        results = function(*map(symbolic, inputs))
        return Graph(inputs, map(value_of, results if isinstance(results, tuple | list) else [results]), writes)
