"""What the layer functions share: the checks around a call, activations by name, and ops by their legacy types."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from sampan import _op_names, tensor
from sampan._checks import Arguments
from sampan._engine.core import graph, tape, tracing
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Attrs
from sampan._engine.core.random import generator
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._op_names import Description
from sampan._op_names.forms import resolve
from sampan._op_names.rows import frozen
from sampan.base import _meaning
from sampan.base._builder import current_block
from sampan.base._variable import Variable
from sampan.fluid._mode import symbolic
from sampan.fluid.layer_helper import LayerHelper
from sampan.framework._mode import exporter, static_builder
from sampan.nn._parameter import EagerParamBase
from sampan.static.nn import common
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_int, as_ints, as_number
from sampan.tensor._blaming import explain

F = TypeVar("F", bound=Callable[..., Any])


def widened(value: Any) -> Any:
    """Paddle 1.x has no 0-D tensors: a single number has shape [1]."""
    if isinstance(value, Tensor):
        return value.reshape([1]) if value._type.shape == () else value
    return type(value)(map(widened, value)) if type(value) in (list, tuple) else value


def operand(call: str, name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{call}: {name} must be a Variable, but is {type(value).__name__}. An array becomes one through "
            "fluid.layers.assign or fluid.dygraph.to_variable."
        )
    # A Program takes an eager tensor for a constant, which would lose its gradient or its fresh random numbers.
    if static_builder() is not None and (value._node is not None or "_drawn" in vars(value)):
        symbolic(call, name, value)
    return value.reshape([1]) if value._type.shape == () else value


def operands(call: str, name: str, values: Any) -> list[Tensor]:
    """From a list of variables, or from a lone one."""
    listed = values if isinstance(values, list | tuple) else [values]
    Arguments(call).require(listed, name, values, "at least one Variable")
    return [operand(call, f"each of {name}", value) for value in listed]


def layer(function: F) -> F:
    """Checks the arguments that are annotated `Tensor`, names new variables after `name`, and widens 0-D results."""
    call, names = function.__name__, list(inspect.signature(function).parameters)
    tensors = [(at, name) for at, name in enumerate(names) if function.__annotations__.get(name) == "Tensor"]

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = list(args)
        for at, name in tensors:
            if at < len(given):
                given[at] = operand(call, name, given[at])
            elif name in kwargs:
                kwargs[name] = operand(call, name, kwargs[name])
        try:
            if isinstance(label := kwargs.get("name"), str) and (builder := static_builder()) is not None:
                with builder.layer(label, label):
                    return widened(function(*given, **kwargs))
            return widened(function(*given, **kwargs))
        except Exception as error:
            explain(error, function, args, kwargs)
            raise

    return cast(F, wrapper)


@contextlib.contextmanager
def in_any_mode() -> Iterator[None]:
    """Lets the functions of `static.nn` run in dygraph too."""
    token = common._in_any_mode.set(True)
    try:
        yield
    finally:
        common._in_any_mode.reset(token)


@contextlib.contextmanager
def weighted(call: str, name: str | None, x: Tensor) -> Iterator[common._Layer]:
    """What makes the parameters of a new layer, named after `name` or else numbered after `call`."""
    with in_any_mode(), common._layer(call, name, x) as made:
        yield made


def activated(call: str, x: Tensor, act: Any) -> Tensor:
    return x if act is None else LayerHelper(call, name=call, act=act).append_activation(x)


def into(call: str, value: Tensor, out: Tensor | None) -> Tensor:
    """`value`, or else `out` with that written into it."""
    if out is None:
        return value
    if static_builder() is not None and not isinstance(out, EagerParamBase):
        symbolic(call, "the output", out)
    return tensor.assign(widened(value), out)


def constant(x: Tensor) -> Tensor:
    x.stop_gradient = True
    return x


def varies(value: Any) -> bool:
    """Whether an argument is a variable of a Program, or a list with one."""
    return any(map(varies, value)) if isinstance(value, list | tuple) else isinstance(value, Variable)


def declared(values: Any, count: int | None = None) -> list[int]:
    """What a list of integers and variables, or one variable with `count` of them, tells before a run."""
    if isinstance(values, Variable):
        count = values._type.size if count is None else count
        Arguments("fluid.layers").require(count != UNKNOWN, "a Variable of extents", values, "of a known length")
        return [UNKNOWN] * count
    return [UNKNOWN if isinstance(value, Variable) else value for value in numbers(values)]


def numbers(values: Any) -> list[Any]:
    """A list of integers, from any sequence or tensor of them. Variables in it stay."""
    listed = values if isinstance(values, list | tuple) else as_ints("fluid.layers", "a list", values)
    return [x if isinstance(x, Variable) else as_int("fluid.layers", "each entry of a list", x) for x in listed]


def legacy(type_: str, inputs: Mapping[str, Any], outputs: str = "Out", like: Any = None, **attrs: Any) -> Any:
    """Applies an op of Paddle 1.x. In a Program it stays one op, which needs no extent before a run.

    An attribute may be, or hold, variables. Where they follow from shapes, the op still joins its neighbours' compiled
    graph. `like` must then give the result's type, or a list with that of each.
    """
    given = {slot: x for slot, x in inputs.items() if x is not None}
    attrs = {name: value for name, value in attrs.items() if value is not None}
    if (builder := static_builder()) is None:
        return _at_once(type_, given, outputs, attrs)

    reads = {slot: [builder.variable(x)] for slot, x in given.items()}
    for name, value in list(attrs.items()):
        if varies(value):
            parts = value if isinstance(value, list | tuple) else [value]
            parts = [x if isinstance(x, Variable) else tensor.full([1], x, "int64") for x in parts]
            reads[_op_names.NAMED + name] = [builder.variable(part) for part in parts]
            del attrs[name]
        else:
            attrs[name] = _plain(name, value)
    names = {slot: [x.name for x in group] for slot, group in reads.items()}
    description = Description(type_, names, {slot: [slot] for slot in outputs.split()}, attrs)
    if _op_names.needs_key(description):
        names["Key"] = [(key := builder.variable(generator.next_key())).name]
        reads["Key"] = [key]
    with tracing.using(None), tape.recording(False):
        standins = {x.name: graph.symbolic(graph.Value(x._type)) for group in reads.values() for x in group}
        types = _meaning.types_of(description, standins)
    literal = not any(x.dtype.inexact for x in given.values())
    literal = literal or not _op_names.is_known(f"{type_}_grad")
    likes = dict(zip(outputs.split(), like if isinstance(like, list) else [like]))
    results = [builder.temporary(type_, types.get(slot) or likes[slot], literal) for slot in outputs.split()]
    description.outputs = {slot: [result.name] for slot, result in zip(outputs.split(), results)}
    current_block()._add(description)
    return results[0] if len(results) == 1 else tuple(results)


def _described(type_: str, slots: Iterable[str], outputs: str, attrs: Any) -> Description:
    """Each variable is named after its slot."""
    return Description(type_, {slot: [slot] for slot in slots}, {slot: [slot] for slot in outputs.split()}, dict(attrs))


@functools.lru_cache(maxsize=1024)
def _resolved(type_: str, operands: tuple[tuple[str, TensorType], ...], outputs: str, attrs: Attrs) -> Any:
    """The op, the slot of each of its inputs, and its attributes. Finding them takes longer than most small ops."""
    form, settled = resolve(_described(type_, dict(operands), outputs, attrs), dict(operands).get)
    return form.op, form.inputs, settled


def _at_once(type_: str, given: dict[str, Any], outputs: str, attrs: dict[str, Any]) -> Any:
    plain = tuple([(name, frozen(_plain(name, value))) for name, value in attrs.items()])
    if exporter() is None and given:
        op, slots, settled = _resolved(type_, tuple([(slot, x._type) for slot, x in given.items()]), outputs, plain)
        return apply(op, [given.get(slot) for slot in slots], settled)
    results = tuple(_meaning.results_of(_described(type_, given, outputs, plain), given, symbolic=False).values())
    return results[0] if len(results) == 1 else results


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Tensor):
        found = value._numbers().reshape(-1).tolist()
        return found if name in _op_names.settling._LISTS else found[0]
    if isinstance(value, list | tuple):
        return [as_number(name, name, x) if isinstance(x, Tensor) else x for x in value]
    return value


def shaped(shape: Sequence[int], dtype: Any) -> TensorType:
    return TensorType(tuple(shape), dtype)
