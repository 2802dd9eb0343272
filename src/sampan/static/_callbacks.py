"""Ops of a Program that call Python in each run.

The gradient of such an op runs it again on the tape (see `base._control`), which is how these tell a replay.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tape, types
from sampan.base._control import with_gradient
from sampan.base._deferred import Call
from sampan.base._meaning import CALL
from sampan.base._variable import Variable
from sampan.base.backward import _variables
from sampan.framework._mode import static_builder
from sampan.static._inputs import required_builder
from sampan.tensor import Tensor, to_tensor


def _returned(function: Callable[..., Any], returned: Any, variables: Sequence[Variable]) -> list[Any]:
    """A tensor, or None, for each variable. What is declared of it must hold, since kernels are chosen by that."""
    values = list(returned) if isinstance(returned, list | tuple) else [returned]
    label = getattr(function, "__name__", "the function")
    if len(values) != len(variables):
        raise errors.invalid_argument("py_func", f"{label} must return {len(variables)} arrays, not {len(values)}.")
    tensors = [None if value is None else to_tensor(np.asarray(value), x.dtype) for value, x in zip(values, variables)]
    for tensor, x in zip(tensors, variables):
        if not (tensor is None or x._type.shape is None or types.same_shape(x._type.shape, tensor._type.shape)):
            raise errors.invalid_argument("py_func", f"{x.name} is {x._type}, but {label} gave {tensor._type} for it.")
    return tensors


def py_func(
    func: Callable[..., Any], x: Any, out: Any, backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:  # fmt: skip
    """Fills the variables `out`, which were declared beforehand, with what `func` makes of the arrays of `x`.

    `backward_func` gets the arrays of `x` and `out`, but for the skipped ones, and then the gradients of `out`.
    """
    builder, check = required_builder("py_func"), Arguments("py_func").require
    check(callable(func), "func", func, "callable", TypeError)
    check(backward_func is None or callable(backward_func), "backward_func", backward_func, "callable", TypeError)
    given = {"x": x, "out": out, "skip_vars_in_backward_input": skip_vars_in_backward_input}
    inputs, outputs, skipped = ([] if v is None else _variables("py_func", name, v) for name, v in given.items())
    names, unwanted = [each.name for each in (*inputs, *outputs)], {each.name for each in skipped}
    check(unwanted <= set(names), "skip_vars_in_backward_input", sorted(unwanted), "among x and out")
    latest: list[Any] = []  # so that a replay gets the same results, with no second call

    def run(*tensors: Tensor) -> list[Any]:
        arrays = [tensor.numpy() for tensor in tensors]
        if not (tape.mode.recording and latest and all(map(np.array_equal, arrays, latest[0]))):
            returned = func(*[array.copy() for array in arrays])
            latest[:] = arrays, _returned(func, returned, outputs) if outputs else []
            check(all(result is not None for result in latest[1]), "each result of func", None, "an array")
        results = latest[1]
        if backward_func is None:
            return results

        def backward(*gradients: Tensor) -> list[Any]:
            seen = [tensor for name, tensor in zip(names, (*tensors, *results)) if name not in unwanted]
            return _returned(backward_func, backward_func(*[each.numpy() for each in (*seen, *gradients)]), inputs)

        return with_gradient(tensors, results, backward)

    run.__name__ = "py_func"
    call = Call(run, [builder.variable(each) for each in inputs], {})
    builder.add_control(CALL, names[: len(inputs)], names[len(inputs) :], {"function": call})
    for each in outputs:
        each._constant = None
    return out


def Print(
    input: Tensor, first_n: int = -1, message: str | None = None, summarize: int = 20, print_tensor_name: bool = True,
    print_tensor_type: bool = True, print_tensor_shape: bool = True, print_tensor_layout: bool = True,
    print_tensor_lod: bool = True, print_phase: str = "both",
) -> Tensor:  # fmt: skip
    """A copy of `input` that prints its first `summarize` values, and its gradient's, in the first `first_n` runs."""
    Arguments("Print").require(isinstance(input, Tensor), "input", input, "a Variable", TypeError)
    Arguments("Print").choice("print_phase", phase := print_phase.lower(), "forward", "backward", "both")
    builder, counts = static_builder(), {input.name: 0, f"{input.name}@GRAD": 0}

    def show(name: str, tensor: Tensor) -> None:
        counts[name] += 1
        if 0 < first_n < counts[name]:
            return
        values = (tensor.astype("float32") if tensor.dtype.label == "bfloat16" else tensor).numpy().ravel()
        lines = [
            (print_tensor_name, f"Variable: {name}"), (message, f"  - message: {message}"),
            (print_tensor_lod, "  - lod: {}"), (True, f"  - place: {tensor.place}"),
            (print_tensor_shape, f"  - shape: {list(tensor.shape)}"), (print_tensor_layout, "  - layout: NCHW"),
            (print_tensor_type, f"  - dtype: {tensor.dtype.label}"),
            (True, f"  - data: [{' '.join(map(str, values if summarize < 0 else values[:summarize]))}]"),
        ]  # fmt: skip
        print("\n".join(line for wanted, line in lines if wanted))

    def run(tensor: Tensor) -> Tensor:
        if phase != "backward" and not (builder and tape.mode.recording):
            show(input.name, tensor)
        copy = tensor.clone()
        if phase != "forward" and not copy.stop_gradient:
            copy.register_hook(lambda gradient: show(f"{input.name}@GRAD", gradient))
        return copy

    run.__name__ = "print"
    return builder.defer(Call(run, (input,), {}), [input._type])[0] if builder else run(input)
