"""Specialises a graph to weights that will never change.

Whatever follows from the weights alone is computed here. Batch norm and other maps of each channel by constants are
folded into the product before them, and a convolution takes over its activation. Results change by rounding.
"""

from __future__ import annotations

import collections
import dataclasses
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan._engine import ops
from sampan._engine.backends import reference
from sampan._engine.backends.cpu import lower
from sampan._engine.compiler import passes
from sampan._engine.compiler.frozen import Finish, Frozen, finished_conv, finished_spread, frozen
from sampan._engine.core import dtypes, origins
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Attrs
from sampan._engine.core.types import UNKNOWN, Array, TensorType, dense_strides
from sampan._engine.ops import activations, transcendental
from sampan._engine.ops.convolution import conv, conv_transpose
from sampan._engine.ops.normalization import frozen_batch_norm
from sampan._engine.ops.products import matmul
from sampan._engine.runtime import buffers

ACTIVATIONS = frozenset(
    [getattr(activations, name) for name in ("relu", "relu6", "leaky_relu", "hardswish", "hardsigmoid", "silu", "gelu")]
    + [transcendental.sigmoid, transcendental.tanh]
)
_ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide)
_WHOLE = ACTIVATIONS | {frozen_batch_norm, conv_transpose}
_SMALL = 1 << 12  # elements

# What was made from which weights, for as long as some plan uses it. Plans for other shapes find it here.
_made: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


def _remembered(key: Any, make: Callable[[], Any]) -> Any:
    return _made.get(key) or _made.setdefault(key, make())


def _constant(value: Value | None) -> Any:
    """A Frozen, a number, or None for a value that is not known."""
    return dict(value.node.attrs)["value"] if value and value.node and value.node.op in (frozen, ops.constant) else None


def _wide(constant: Any) -> Array:
    return np.asarray(constant.borrow() if isinstance(constant, Frozen) else constant, np.float64).ravel()


def _value(constant: Frozen | None) -> Value | None:
    return None if constant is None else constant.value


class _Step(NamedTuple):
    """A map of each channel by constants."""

    kind: Any
    constants: tuple[Any, ...]

    def then(self, factor: Array, offset: Array) -> tuple[Array, Array]:
        """The map x * factor + offset, followed by this one."""
        first, *rest = [None if constant is None else _wide(constant) for constant in self.constants]
        if self.kind is frozen_batch_norm:
            variance, weight, bias, epsilon = rest
            gain = (1 if weight is None else weight) / np.sqrt(variance + epsilon)  # type: ignore[operator]
            return factor * gain, (offset - first) * gain + (0 if bias is None else bias)
        if self.kind in (ops.add, ops.subtract):
            return factor, self.kind.evaluate(offset, first)
        return self.kind.evaluate(factor, first), self.kind.evaluate(offset, first)


def _affine(steps: Sequence[_Step]) -> tuple[Array, Array]:
    factor, offset = np.ones(1), np.zeros(1)
    with np.errstate(all="ignore"):
        for step in steps:
            factor, offset = step.then(factor, offset)
    return factor, offset


class _Folded:
    """A product's weights and bias with maps folded in. The filters come last in memory, as kernels read them."""

    def __init__(self, w: Frozen, axis: int, steps: Sequence[_Step]) -> None:
        factor, offset = _affine(steps)
        shape, dtype = w.type.shape, w.type.dtype
        order = (0, 1) if len(shape) == 2 else (*range(2, len(shape)), 1 - axis, axis)
        type_ = TensorType(shape, dtype, dense_strides(shape, order))
        along = factor.reshape([-1 if at == axis else 1 for at in range(len(shape))])

        def scaled() -> Array:
            with np.errstate(all="ignore"):
                return np.multiply(w.borrow(), along.astype(dtype.numpy), out=buffers.aligned(type_))

        # An infinite factor would turn a weight of 0 into NaN.
        self.sound = bool(abs(factor).max() < 1e30 and abs(offset).max() < 1e30)
        self.w = Frozen(type_, scaled)
        self.bias = Frozen.of((offset + np.zeros(shape[axis])).astype(dtype.numpy)) if steps and self.sound else None
        self.w.derived[_Folded] = self  # so that it is remembered while the weights are in use


@dataclasses.dataclass(frozen=True)
class _Product:
    """A product with frozen weights, which may yet take over the ops that follow it."""

    op: Any
    x: Value
    w: Frozen
    attrs: Attrs
    type: TensorType
    steps: tuple[_Step, ...]
    finish: Finish | None = None
    origin: origins.Origin | None = dataclasses.field(default_factory=lambda: mode.origin)

    @property
    def axis(self) -> int:
        return self.type.ndim - 1 if self.op is matmul else 1

    def folded(self) -> _Folded:
        axis = 0 if self.op is finished_conv else 1
        return _remembered((self.w, axis, self.steps), lambda: _Folded(self.w, axis, self.steps))

    def followed_by(self, step: _Step) -> _Product | None:
        if self.finish is None:
            return dataclasses.replace(self, steps=(*self.steps, step))
        factor, offset = step.then(np.array([self.finish.scale]), np.array([self.finish.shift]))
        if factor.size != 1 or offset.size != 1 or not np.isfinite([factor, offset]).all():
            return None
        return dataclasses.replace(self, finish=Finish(self.finish.activation, factor.item(), offset.item()))

    def value(self) -> Value:
        folded = self.folded()
        if not folded.sound:
            raise _Unsound
        attrs = self.attrs if self.op is matmul else (*self.attrs, ("finish", self.finish))
        with origins.at(self.origin):  # by now the walk has reached whatever uses it
            return Node(self.op, [self.x, _value(folded.w), _value(folded.bias)], attrs, [self.type]).output


class _Unsound(Exception):
    """Folding would not give what the ops give one by one."""


def _product(node: Node, inputs: list[Any]) -> _Product | None:
    if node.op not in (conv, conv_transpose, matmul):
        return None
    (x, w, bias), type_, attrs = inputs, node.output.type, dict(node.attrs)
    if not (isinstance(_constant(w), Frozen) and type_.dtype is dtypes.float32 and type_.size and w.type.size):
        return None
    if bias is not None and _constant(bias) is None:
        return None
    start = x, _constant(w)
    steps = () if bias is None else (_Step(ops.add, (_constant(bias),)),)
    if node.op is matmul:
        return _Product(matmul, *start, (), type_, steps) if w.type.ndim == 2 else None
    if node.op is conv:
        return _Product(finished_conv, *start, node.attrs, type_, steps)
    tiled = tuple(extent * taps for extent, taps in zip(x.type.shape[2:], w.type.shape[2:]))
    plain = attrs["groups"] == 1 == max(attrs["dilations"]) and attrs["pads"] == ((0, 0),) * len(tiled)
    if plain and tuple(attrs["strides"]) == w.type.shape[2:] and tiled == type_.shape[2:]:
        return _Product(finished_spread, *start, (), type_, steps)
    return None


def _absorbed(product: _Product, node: Node, inputs: list[Any]) -> _Product | None:
    """The product followed by the node, if it can take that over."""
    op, attrs = node.op, dict(node.attrs)
    if node.output.type is not product.type:
        return None
    if op in ACTIVATIONS:
        # A single filter leaves most lanes idle, so its activation is quicker as a loop of its own.
        free = product.finish is None and product.op is not matmul and product.type.shape[1] > 1
        return dataclasses.replace(product, finish=Finish.by(op, node.attrs)) if free else None
    others = [value for value in inputs if value is not product]
    if len(others) != len(inputs) - 1 or any(
        isinstance(value, _Product) or (value is not None and _constant(value) is None) for value in others
    ):
        return None
    if op is frozen_batch_norm and inputs[0] is product and attrs["axis"] == product.axis:
        return product.followed_by(_Step(op, (*map(_constant, others), attrs["epsilon"])))
    if op in _ARITHMETIC and (inputs[0] is product or op in (ops.add, ops.multiply)):
        shape = others[0].type.shape
        if all(n == 1 or at == product.axis for at, n in enumerate(shape, product.type.ndim - len(shape))):
            return product.followed_by(_Step(op, (_constant(others[0]),)))
    return None


def _computed(node: Node, inputs: list[Any]) -> list[Any] | None:
    """The results of a node on constants. Numbers alone are left to the simplifier, and so are large repeats."""
    given = [value for value in inputs if value is not None]
    constants = [_constant(value) for value in given]
    if None in constants or node.op.effects or not any(isinstance(constant, Frozen) for constant in constants):
        return None
    room = max(2 * sum(value.type.size for value in given), _SMALL)
    if any(value and not 0 < value.type.size <= room for value in node.outputs):
        return None

    def compute(position: int) -> Frozen:
        stand_ins = [value and (value if value.op is ops.constant else Value(value.type)) for value in inputs]
        arrays = [constant.borrow() for constant in constants if isinstance(constant, Frozen)]
        output = Node(node.op, stand_ins, node.attrs).outputs[position]
        body = passes.widen(
            passes.decompose(Graph([v for v in stand_ins if v and not v.op], [output]), lambda _: False)
        )
        return Frozen.of(np.asarray(reference.plan(body, list(map(TensorType.of, arrays)), False, ()).run(*arrays)[0]))

    # The spelling tells 0.0 from -0.0, and 1 from 1.0.
    operands = tuple([value and (_constant(value), value.type) for value in inputs])
    key = node.op, node.attrs, operands, repr((node.attrs, constants))
    return [
        value and _value(_remembered((*key, at), lambda at=at: compute(at)))  # type: ignore[misc]
        for at, value in enumerate(node.outputs)
    ]


def _fold(graph: Graph, constants: Mapping[Value, Frozen], products: bool, absorbed: list[Any]) -> Graph:
    uses = collections.Counter([*graph.outputs, *[value for node in graph.nodes for value in node.inputs]])

    def settled(value: Any) -> Any:
        return value.value() if isinstance(value, _Product) else value

    def replaced(node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.op is ops.copy:
            return inputs
        for value in inputs:
            if isinstance(value, _Product) and (longer := _absorbed(value, node, inputs)):
                absorbed.append((value.origin, node.origin))
                return [longer]
        inputs = list(map(settled, inputs))
        if results := _computed(node, inputs):
            return results
        if products and (product := _product(node, inputs)):
            return [product]
        return Node(node.op, inputs, node.attrs, [value and value.type for value in node.outputs]).outputs

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        results = zip(replaced(node, inputs), node.outputs, strict=True)
        return [settled(new) if uses[old] > 1 else new for new, old in results]

    arguments = [_value(constants[value]) if value in constants else value for value in graph.inputs]
    outputs = map(settled, graph.evaluate(arguments, visit))
    return Graph([value for value in graph.inputs if value not in constants], outputs)


def freeze(graph: Graph, constants: Mapping[Value, Frozen], absorbed: list[Any] | None = None) -> Graph:
    """The graph without those of its inputs that are given as constants. It must have no write-backs.

    For each op that a product takes over, `absorbed` gets the origins of the product and of that op.
    """
    absorbed = [] if absorbed is None else absorbed
    graph = passes.decompose(graph, lambda node: node.op in _WHOLE or lower.has_lowering(node))
    known = not any(value and value.type.size == UNKNOWN for node in graph.nodes for value in node.outputs)
    try:
        return _fold(graph, constants, known, absorbed)
    except _Unsound:
        absorbed.clear()
        return _fold(graph, constants, False, absorbed)
