"""What every tensor function does around its own work, so that its body need not.

`@api` gives a function PyTorch's spellings of its keywords, and honours `out`, `device`, `requires_grad` and
`pin_memory` where the signature has them. When the function fails, it first looks for an argument that is annotated
`Tensor` and is not one, which spares every successful call that check. The error is a ValueError or, for Tensor
imported as `TypedTensor`, a TypeError. Such a function is also `deferrable`.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import inplace as writes
from sampan._engine.core import devices, errors, modes, tape
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.framework._mode import exporter, static_builder
from sampan.framework._places import as_place
from sampan.tensor._arguments import check_tensor
from sampan.tensor._blaming import explain
from sampan.tensor._moving import pinned, to_place

F = TypeVar("F", bound=Callable[..., Any])

# Each spelling stands for the first of these parameters that a function has.
_SPELLINGS = {
    "input": ("x", "arr", "values"),
    "tensor": ("x",),
    "tensors": ("x",),
    "obj": ("x",),
    "other": ("y",),
    "mat2": ("y",),
    "A": ("x",),
    "B": ("y",),
    "ord": ("p",),
    "vec2": ("y",),
    "exponent": ("y",),
    "dim": (
        "axis",
        "axes",
    ),
    "axis0": ("dim0",),
    "axis1": ("dim1",),
    "dimension": ("axis",),
    "indices": ("num_or_indices",),
    "indices_or_sections": ("num_or_indices",),
    "sections": ("num_or_indices",),
    "dims": ("axis", "repeat_times"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "size": ("shape", "shape_or_dtype"),
    "sizes": ("shape",),
    "dtype": ("shape_or_dtype",),
    "steps": ("num",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "diagonal": ("offset",),
    "source": ("value",),
    "src": ("values",),
    "index": ("indices",),
    "values": ("value",),
    "mat1": ("x",),
    "x1": ("x",),
    "x2": ("y",),
    "end": ("stop", "y"),
    "from": ("min",),
    "to": ("max",),
    "return_indices": ("return_mask",),
    "boundaries": ("sorted_sequence",),
    "elements": ("x",),
    "test_elements": ("test_x",),
    "eps": ("epsilon",),
    "target": ("label",),
    "recurse": ("include_sublayers",),
    "persistent": ("persistable",),
    "module": ("layer", "sublayer"),
    "modules": ("sublayers",),
    "lambd": ("threshold", "lam"),
    "output_size": ("output_sizes",),
    "kernel_size": ("kernel_sizes",),
    "stride": ("strides",),
    "padding": ("paddings",),
    "dilation": ("dilations",),
}
_SPELLED = {
    name: [each for each in _SPELLINGS if name in _SPELLINGS[each]] for names in _SPELLINGS.values() for name in names
}
_CREATION = ("device", "requires_grad", "pin_memory")


def deferrable(function: F) -> F:
    """Lets a Program put the call off until it runs, if the function needs extents or values that it lacks so far."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        builder = None if mode.tracer is None else static_builder() or exporter()
        try:
            return builder.call(function, args, kwargs) if builder else function(*args, **kwargs)
        except Exception as error:
            explain(error, function, args, kwargs)
            raise

    return cast(F, wrapper)


@functools.cache
def _renames(names: tuple[str, ...]) -> dict[str, str]:
    """By spelling, the parameter that it stands for."""
    offered = {spelling for name in names for spelling in _SPELLED.get(name, ())}.difference(names)
    return {spelling: next(filter(names.__contains__, _SPELLINGS[spelling])) for spelling in offered}


def api(function: F) -> F:
    """Wraps a public function as the module's docstring describes."""
    code, call = function.__code__, function.__name__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    renames = _renames(names)
    special = {*renames, *[name for name in ("out", *_CREATION) if name in names]}
    out_at = names.index("out") if "out" in names[: code.co_argcount] else code.co_argcount + 1000

    patient = deferrable(function)

    def elaborate(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for spelling in renames.keys() & kwargs.keys():
            if renames[spelling] in kwargs:
                raise ValueError(f"{call}: '{renames[spelling]}' and its alias '{spelling}' were both given.")
            kwargs[renames[spelling]] = kwargs.pop(spelling)
        if kwargs.get("device") is None:
            result = patient(*args, **kwargs)
        else:
            with devices.at((place := as_place(call, kwargs["device"]))._gpu):
                result = to_place(call, patient(*args, **kwargs), place)
        if "pin_memory" in special and kwargs.get("pin_memory"):
            result = pinned(call, result)
        if (out := args[out_at] if len(args) > out_at else kwargs.get("out")) is not None:
            result = deliver(call, result, out)
        if kwargs.get("requires_grad"):
            result.stop_gradient = False
        return result

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if mode.tracer is None and len(args) <= out_at:
                if not kwargs:
                    return function(*args)
                if special.isdisjoint(kwargs):
                    return function(*args, **kwargs)
            return elaborate(args, kwargs)
        except errors.TwoDevices:  # perhaps between the arguments, and a tensor that the function made for itself
            if len(found := _devices_of((*args, *kwargs.values()))) != 1 or devices.current.device in found:
                raise
            with devices.using(found.pop()):
                return elaborate(args, kwargs)
        except Exception as error:
            _blame(function, {**dict(zip(names, args)), **kwargs})
            explain(error, function, args, kwargs)
            raise

    return cast(F, wrapper)


def _devices_of(arguments: Any) -> set[int | None]:
    items = [item for given in arguments for item in (given if isinstance(given, list | tuple) else [given])]
    return {item._type.device for item in items if isinstance(item, EngineTensor) and item._type.size > 1}


def _blame(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        annotation = function.__annotations__.get(name)
        # Some functions take an array for an optional tensor, so it is at fault only if it lacked an attribute.
        optional = annotation == "Tensor | None" and value is not None and sys.exc_info()[0] is AttributeError
        if optional or annotation in ("Tensor", "TypedTensor"):
            try:
                check_tensor(function.__name__, name, value)
            except ValueError as error:
                raise (TypeError(*error.args) if annotation == "TypedTensor" else error) from None


def unmixed(function: F) -> F:
    """Keeps `auto_cast` out of a function whose matrix products are steps of an algorithm that needs their digits."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if mode.autocast is None:
            return function(*args, **kwargs)
        with modes.setting(autocast=None):
            return function(*args, **kwargs)

    return cast(F, wrapper)


def spread(position: int) -> Callable[[F], F]:
    """Lets the list of integers at `position` be given as separate arguments, as in `x.reshape(3, 2)`."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position + 1 and isinstance(args[position + 1], (int, np.integer, EngineTensor)):
                return function(*args[:position], args[position:], **kwargs)
            return function(*args, **kwargs)

        return cast(F, wrapper)

    return decorate


def overloaded(
    other: Callable[..., Any], applies: Callable[[tuple[Any, ...], dict[str, Any]], Any]
) -> Callable[[F], F]:
    """Sends the calls that have PyTorch's arguments, where those mean something else, to `other`."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (other if applies(args, kwargs) else function)(*args, **kwargs)

        return cast(F, wrapper)

    return decorate


def deliver(call: str, result: Any, out: Any) -> Any:
    """Puts a result, or each of several, into `out`, which takes on its shape, dtype and history."""
    if isinstance(result, tuple):
        if not isinstance(out, tuple | list) or len(out) != len(result):
            raise errors.invalid_argument(call, f"out must be a tuple of {len(result)} Tensors.")
        filled = [deliver(call, *pair) for pair in zip(result, out)]
        return getattr(type(result), "_make", tuple)(filled)
    check_tensor(call, "out", out)
    with tape.recording(tape.mode.recording and (out.stop_gradient or out._node is not None)):  # a leaf stays one
        if out._type.abstract() is result._type.abstract():
            writes.overwrite(call, out, result)
        else:
            copy = ops.copy(result)  # the result may be an argument, or a view of one
            writes.retype(call, out, lambda _: copy)
    return out


def named(function: F, name: str, doc: str) -> F:
    """Gives one of a family of functions its own name, by which pickle also finds it."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def of_caller(function: F) -> F:
    """For a factory that other modules call: pickle must look for the function in theirs."""
    function.__module__ = sys._getframe(2).f_globals["__name__"]
    return function


def _named_after(function: F, variant: Callable[..., Any], doc: str) -> F:
    signature = inspect.signature(function)
    kept = [parameter for name, parameter in signature.parameters.items() if name != "out"]
    vars(functools.update_wrapper(variant, function))["__signature__"] = signature.replace(parameters=kept)
    return cast(F, named(variant, f"{function.__name__}_", doc))


def inplace(function: F, directly: Callable[..., bool] | None = None) -> F:
    """The form of `function` that writes its result into its first argument, and returns that.

    `directly` gets the first try at positional arguments, and tells whether it did the work.
    """
    call, first = f"{function.__name__}_", inspect.unwrap(function).__code__.co_varnames[0]

    def variant(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and args and isinstance(args[0], EngineTensor):
            if directly is None or not directly(*args):
                writes.update(call, args[0], function, *args[1:])
            return args[0]
        x, *others = args or [kwargs.pop(first, None)]
        check_tensor(call, first, x)
        if "out" in kwargs:
            raise TypeError(f"{call}: an in-place function takes no 'out'.")

        def compute(x: Any, *operands: Any) -> Any:
            return function(x, *operands[: len(others)], **dict(zip(kwargs, operands[len(others) :])))

        writes.update(call, x, compute, *others, *kwargs.values())
        return x

    return _named_after(function, variant, f"`{function.__name__}`, written into `{first}`.")


def reshaping(function: F) -> F:
    """The form of a view function that changes the shape of its first argument, and returns that."""
    call = f"{function.__name__}_"

    def variant(x: Any, *args: Any, **kwargs: Any) -> Any:
        check_tensor(call, "x", x)
        writes.retype(call, x, lambda former: function(former, *args, **kwargs))
        return x

    return _named_after(function, variant, f"`{function.__name__}`, applied to the tensor itself.")
