"""What an op is, and the decorators that define one.

Inputs are positional and attributes are keywords. A call passes all of both: None for an absent optional input,
and hashable attribute values. An input named `like` lends only its shape and element type, never its data.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeVar

from sampan._engine.core import dispatch, graph, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import OPS, Tensor
from sampan._engine.core.types import TensorType

Attrs: TypeAlias = tuple[tuple[str, Any], ...]
Types: TypeAlias = tuple[TensorType | None, ...]
Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)


def parameters(function: Function) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A function's positional names (a variadic one starts with *) and its keyword-only names."""
    code = function.__code__
    count, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    variadic = ("*" + code.co_varnames[total],) if code.co_flags & inspect.CO_VARARGS else ()
    return code.co_varnames[:count] + variadic, code.co_varnames[count:total]


class Op:
    """A type rule, a meaning (a NumPy reference or a body of other ops) and a derivative."""

    def __init__(self, name: str, inputs: Sequence[str], outputs: Sequence[str] = ("out",)) -> None:
        self.name, self.inputs, self.outputs = name, tuple(inputs), tuple(outputs)
        self.single = len(outputs) == 1 and not outputs[0].startswith("*")
        self.infer_rule: Function | None = None
        self.evaluate: Function | None = None
        self.body: Function | None = None
        self.rule: Function | None = None
        self.differentiable = True
        self.broadcasts = False  # gradients are summed back to each input's shape for the rule
        self.updates: tuple[int, ...] = ()  # the inputs that the results are written into
        self.lends = False  # results may share memory with inputs, and are then marked as borrowed
        self.effects = False  # other processes see it run: see `core.effects`
        self.once = False  # it is skipped when code runs a second time, as under recompute
        self.lets_indices_change = False  # a write to indices or a mask that it saved makes the tape copy them first
        self.flushes = False  # on a CPU, the loops of its body and of its gradient count denormals as zero
        self.takes_device_arrays = False  # its reference runs on a GPU's arrays as they are
        self.gradient_of: tuple[Op, tuple[bool, ...], int] | None = None  # `<op>_grad`: what `gradient_op` was given
        # What the fuser needs to know.
        self.element: Function | None = None  # elementwise ops: the formula on the DSL's values
        self.fallible = False  # it refuses some values
        self.quick_reference = True  # on tiny tensors, the reference is about as fast as a kernel
        self.reduction: tuple[Op, Callable[[DType], Any]] | None = None  # the combining op and its identity
        self.restride: Function | None = None  # views: (type, **attrs) -> (strides, offset), or None for a copy
        self.may_copy = False  # views: in some layouts `restride` gives None
        self.viewer: Function | None = None  # views: (**attrs) -> the reference, with its attributes worked in
        self.pieces: Function | None = None  # multi-output views: (type, **attrs) -> an (op, attrs) per output

    def __call__(self, *inputs: Tensor | None, **attrs: Any) -> Any:
        return dispatch.apply(self, inputs, tuple(attrs.items()) if attrs else ())

    def __repr__(self) -> str:
        return self.name

    def type_rule(self, function: F) -> F:
        """Gives a composite a rule of its own, where tracing the body would be slow or needs known extents."""
        self.infer_rule = function
        return function

    def reference(self, function: F) -> F:
        """Gives a primitive its meaning on NumPy arrays."""
        self.evaluate = function
        return function

    def derivative(self, function: F) -> F:
        """Sets the rule that maps output gradients to a gradient (or None) per input.

        The rule takes the gradients of the leading outputs by position, and asks by keyword for whichever inputs,
        outputs and attributes it needs. A composite with no rule, or one whose later outputs receive a gradient,
        is differentiated through its body.
        """
        self.rule = function
        return function

    def infer(self, inputs: Types, attrs: Attrs) -> Types:
        """The outputs' types. They are wholly unknown while any input's rank or element type is."""
        if any(type_ is not None and None in (type_.shape, type_.dtype) for type_ in inputs):
            return (TensorType(None, None),) * len(self.outputs)
        inputs = tuple([type_ and type_.abstract() for type_ in inputs])
        if self.infer_rule is None:
            return tuple([value and value.type for value in self.open(inputs, attrs).outputs])
        result = self.infer_rule(*inputs, **dict(attrs))
        return (result,) if self.single else tuple(result)

    def checks_values(self, inputs: Types, attrs: Attrs) -> bool:
        return self.fallible if self.body is None else any(node.may_fail() for node in self.open(inputs, attrs).nodes)

    def open(self, inputs: Types, attrs: Attrs) -> graph.Graph:
        """A composite's body as a graph."""
        return _open(self, inputs, attrs, repr(attrs))


@functools.lru_cache(maxsize=2048)
def _open(op: Op, inputs: Types, attrs: Attrs, _spelling: str) -> graph.Graph:
    """`_spelling` keeps apart attributes that are equal as keys, such as 0.0 and -0.0."""
    assert op.body is not None
    return graph.trace(functools.partial(op.body, **dict(attrs)), inputs, op.updates)


def _define(function: Function, outputs: Sequence[str] = ("out",)) -> Op:
    op = Op(function.__name__.rstrip("_"), parameters(function)[0], outputs)
    op.__doc__ = function.__doc__
    if OPS.setdefault(op.name, op) is not op:
        raise ValueError(f"an op named {op.name} is already defined.")
    return op


def primitive(outputs: Sequence[str] = ("out",), *, differentiable: bool = True) -> Callable[[Function], Op]:
    """Defines an op by its type rule: a function from TensorTypes and attributes to the outputs' types."""

    def define(rule: Function) -> Op:
        op = _define(rule, outputs)
        op.infer_rule, op.differentiable = rule, differentiable
        return op

    return define


def composite(
    outputs: Sequence[str] = ("out",), *, updates: Sequence[str] = (), differentiable: bool = True
) -> Callable[[Function], Op]:
    """Defines an op by a body of other ops. With `updates`, the body returns new values for those inputs."""

    def define(body: Function) -> Op:
        op = _define(body, updates or outputs)
        op.body, op.updates = body, tuple(map(op.inputs.index, updates))
        op.differentiable = differentiable and not updates
        return op

    return define


def elementwise(
    allowed: Collection[DType], reference: Function, *, result: DType | None = None, differentiable: bool = True
) -> Callable[[Function], Op]:
    """Defines a broadcasting op on operands of one element type by its formula on the DSL's values."""

    def define(element: Function) -> Op:
        op = _define(element)

        def rule(*operands: TensorType, **_: Any) -> TensorType:
            dtype = types.common_dtype(op.name, allowed, *operands)
            return TensorType(types.broadcast_shapes(op.name, *[x.shape for x in operands]), result or dtype)

        op.infer_rule, op.evaluate, op.element = rule, reference, element
        op.broadcasts, op.differentiable = len(op.inputs) > 1, differentiable
        return op

    return define
