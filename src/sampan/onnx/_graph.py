"""Builds ONNX graphs for one opset, so that a conversion need not know how each opset spells an op."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sampan._op_names.pir.rows import Unsupported
from sampan._op_names.rows import dtype_of

CONVERSIONS: dict[str, Callable[..., Any]] = {}
END = 2**63 - 1  # of any axis


def converts(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers how PIR ops are said in ONNX.

    A conversion takes the Graph, the operands, and the attributes that it names. A list operand is a list of Names. It
    may also name `op` for the op's name, and `attrs` for them all. It returns the result, or a tuple of the first few.
    """

    def register(conversion: Callable[..., Any]) -> Callable[..., Any]:
        CONVERSIONS.update(dict.fromkeys(names.split(), conversion))
        return conversion

    return register


class TooOld(Exception):
    """The opset cannot say something that a later one may."""


class Name(str):
    """A value of the graph. Operands of a conversion have their types; `known` is the array of a constant."""

    dtype: Any = None
    shape: tuple[int, ...] = ()
    known: Any = None

    @classmethod
    def typed(cls, name: str, dtype: Any, shape: Sequence[int]) -> Name:
        made = cls(name)
        made.dtype, made.shape, made.known = np.dtype(dtype), tuple(shape), getattr(name, "known", None)
        return made

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, axis: int) -> int:
        """Counted from the front, as older opsets need it."""
        return axis % max(self.rank, 1)

    def fixed(self) -> list[Any]:
        """The numbers of an operand that ONNX takes only as an attribute."""
        if self.known is None:
            raise Unsupported("with a size, an axis or a weight that is known only at run time")
        return self.known.reshape(-1).tolist()


@dataclass
class Node:
    type: str
    inputs: list[str]
    outputs: list[Name]
    attrs: dict[str, Any]


@dataclass
class Body:
    """A graph in the making. Its ends are ValueInfoProtos."""

    inputs: list[Any] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)

    def finished(self, name: str, used: set[str]) -> Any:
        """The GraphProto, without the nodes that nothing reads. `used` gains the names that it reads."""
        used.update(output.name for output in self.outputs)
        nodes = []
        for node in reversed(self.nodes):
            if not used.isdisjoint(node.outputs):
                label = node.outputs[0]
                attrs = {
                    k: v.finished(f"{label}.{k}", used) if isinstance(v, Body) else v for k, v in node.attrs.items()
                }
                nodes.append(helper.make_node(node.type, node.inputs, node.outputs, label, **attrs))
                used.update(node.inputs)
        return helper.make_graph(nodes[::-1], name, self.inputs, self.outputs)


def numpy_type(code: int) -> Any:
    """From Paddle's number for an element type."""
    return np.dtype(dtype_of(code).numpy)


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@functools.cache
def _schema(type_: str, opset: int) -> tuple[list[str], set[str]]:
    """The names of an op's inputs and attributes."""
    try:
        schema = onnx.defs.get_schema(type_, opset)
    except onnx.defs.SchemaError:
        raise TooOld(type_) from None
    return [slot.name for slot in schema.inputs], set(schema.attributes)


# What is worked out at once if the operands are constant, so that weights and shapes stay initializers.
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": lambda x, y: x + y if x.shape == y.shape else None,
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "Gather": lambda x, index, axis=0: np.take(x, index, axis),
    "Reshape": lambda x, shape: x.reshape([n or x.shape[axis] for axis, n in enumerate(shape)]),
    "Shape": lambda x: np.array(x.shape, np.int64),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


class Graph:
    """`g.Add(x, 1)` adds a node. A Python number has the type of the op's first operand, and a list is of int64.

    A keyword becomes an attribute or an input, whichever the opset has. One that is None is left out.
    """

    def __init__(self, opset: int, taken: set[str]) -> None:
        self.opset, self.body = opset, Body()
        self._main = self.body
        self.arrays: dict[str, Any] = {}  # the initializers
        self.dtype: Any = np.dtype(np.float32)
        self.results: list[Name] = []  # the types of the results of the op in hand
        self._taken, self._numbers = taken, itertools.count()
        self._small: dict[Any, Name] = {}

    def __getattr__(self, type_: str) -> Callable[..., Any]:
        return functools.partial(self._add, type_)

    def _add(self, type_: str, *operands: Any, results: int | None = None, **named: Any) -> Any:
        slots, attributes = _schema(type_, self.opset)
        foldable = type_ in _FOLDS and all(array is not None for array in map(self._array, operands))
        if foldable and (folded := _FOLDS[type_](*map(self._array, operands), **named)) is not None:
            return self.value(folded)
        inputs, attrs = list(operands), {}
        for key, value in named.items():
            if value is None:
                continue
            if key in slots:
                inputs += [None] * (slots.index(key) + 1 - len(inputs))
                inputs[slots.index(key)] = value
            elif key not in attributes or (isinstance(value, Name) and value.known is None):
                raise TooOld(type_)
            else:
                value = value.known if isinstance(value, Name) else value
                attrs[key] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        names = ["" if x is None else self._in_sight(self.value(x)) for x in inputs]
        outputs = [self.fresh(type_) for _ in range(results or 1)]
        self.body.nodes.append(Node(type_, names, outputs, attrs))
        return outputs[0] if results is None else outputs

    def _in_sight(self, x: Name) -> Name:
        """ONNX infers the shapes in a branch or a loop without the values of outer constants, so it gets its own."""
        if self.body is self._main or x.known is None or x.known.size > 8:
            return x
        own = self.fresh("constant")
        self.body.nodes.append(Node("Constant", [], [own], {"value": numpy_helper.from_array(x.known)}))
        return own

    def fresh(self, stem: str) -> Name:
        return next(Name(name) for n in self._numbers if (name := f"{stem}_{n}") not in self._taken)

    def _array(self, given: Any) -> Any:
        if isinstance(given, Name | np.ndarray | np.generic):
            return given.known if isinstance(given, Name) else np.asarray(given)
        return np.array(given, np.int64 if isinstance(given, list) else self.dtype)

    def value(self, given: Any, name: str | None = None) -> Name:
        """A Name as it is, and anything else as a constant."""
        if isinstance(given, Name):
            return given
        array = self._array(given)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 8 and name is None else object()
        if key not in self._small:
            self._small[key] = made = Name.typed(name or self.fresh("constant"), array.dtype, array.shape)
            self.arrays[made] = made.known = array
        return self._small[key]

    @contextlib.contextmanager
    def nested(self) -> Iterator[Body]:
        outer, self.body = self.body, Body()
        try:
            yield self.body
        finally:
            self.body = outer

    def cast(self, x: Name, dtype: Any) -> Name:
        if x.dtype is not None and x.dtype == dtype:
            return x
        if x.known is not None:
            with np.errstate(all="ignore"):
                return self.value(x.known.astype(dtype))
        return Name.typed(self.Cast(x, to=element_type(dtype)), dtype, x.shape)

    def scalar(self, x: Name, dtype: Any = None) -> Name:
        """A tensor of one element as a 0-D one, by default of the op's type."""
        x = self.cast(x, self.dtype if dtype is None else dtype)
        return self.value(x.known.reshape(())) if x.known is not None else self.Reshape(x, []) if x.rank else x

    def ints(self, x: Name | list[Name]) -> Name:
        """A tensor, or a list of them, as a vector of int64."""
        if isinstance(x, list):
            parts = list(map(self.ints, x))
            constant = all(part.known is not None for part in parts)
            return self.value([n for part in parts for n in part.fixed()]) if constant else self.Concat(*parts, axis=0)
        x = self.cast(x, np.int64)
        return self.value(x.known.reshape(-1)) if x.known is not None else x if x.rank == 1 else self.Reshape(x, [-1])

    def extents(self, x: Name, *axes: int) -> Name:
        """Those of some axes, as a vector."""
        stated = [x.shape[axis] for axis in axes] if x.dtype is not None else [-1]
        return self.value(stated) if min(stated, default=0) >= 0 else self.Gather(self.Shape(x), list(axes))

    def positions(self, count: Name) -> Name:
        """From 0 up to a count, which is a vector of one element."""
        if count.known is not None:
            return self.value(np.arange(count.fixed()[0], dtype=np.int64))
        return self.Range(np.int64(0), self.Reshape(count, []), np.int64(1))

    def part(self, x: Name, axis: int, start: Any, end: Any) -> Name:
        """A slice of one axis. Each bound is a number or a vector of one element."""
        start, end = ([bound] if isinstance(bound, int) else bound for bound in (start, end))
        return self.Slice(x, starts=start, ends=end, axes=[axis])

    def moved(self, x: Name, rank: int, source: int, target: int) -> Name:
        perm = [axis for axis in range(rank) if axis != source]
        perm.insert(target, source)
        if source == target:
            return x
        out = self.Transpose(x, perm=perm)
        return out if x.dtype is None else Name.typed(out, x.dtype, [x.shape[axis] for axis in perm])

    def squeezed(self, x: Name, axes: Sequence[int]) -> Name:
        return self.Squeeze(x, axes=sorted(axes)) if axes else x

    def unsqueezed(self, x: Name, axes: Sequence[int]) -> Name:
        return self.Unsqueeze(x, axes=sorted(axes)) if axes else x
