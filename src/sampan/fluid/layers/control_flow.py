"""Loops, branches, tensor arrays and comparisons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import _missing, static, tensor
from sampan._checks import Arguments
from sampan.base._nests import leaves, rebuilt
from sampan.fluid import _lod
from sampan.fluid.layers import _arrays
from sampan.fluid.layers._arrays import array_length, array_read, array_write, create_array
from sampan.fluid.layers._blocks import IfElse, Switch, While
from sampan.fluid.layers._calls import constant, into, layer
from sampan.fluid.layers._dynamic_rnn import DynamicRNN
from sampan.fluid.layers._static_rnn import StaticRNN
from sampan.static.nn import case, switch_case
from sampan.tensor import Tensor
from sampan.tensor._calling import named

__all__ = [
    "DynamicRNN", "IfElse", "Print", "StaticRNN", "Switch", "While", "array_length", "array_read", "array_write",
    "case", "cond", "create_array", "equal", "greater_equal", "greater_than", "increment", "is_empty", "less_equal",
    "less_than", "not_equal", "switch_case", "while_loop",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)


def _comparison(call: str, sign: str) -> Callable[..., Tensor]:
    def function(x: Tensor, y: Tensor, cond: Tensor | None = None) -> Tensor:
        return into(call, getattr(tensor, call)(x, y if y.dtype is x.dtype else y.astype(x.dtype)), cond)

    return layer(named(function, call, f"x {sign} y, in `cond` if that is given."))


less_equal, greater_equal = _comparison("less_equal", "<="), _comparison("greater_equal", ">=")
equal, not_equal = _comparison("equal", "=="), _comparison("not_equal", "!=")
greater_than, _less_than = _comparison("greater_than", ">"), _comparison("less_than", "<")


def less_than(x: Tensor, y: Tensor, force_cpu: bool | None = None, cond: Tensor | None = None) -> Tensor:
    """x < y, in `cond` if that is given."""
    return _less_than(x, y, cond)


@layer
def increment(x: Tensor, value: float = 1.0, in_place: bool = True) -> Tensor:
    """Adds a number to a variable of one element."""
    Arguments("increment").require(x._type.size in (1, -1), "x", list(x.shape), "of one element")
    return into("increment", x + (float(value) if x.dtype.inexact else int(value)), x if in_place else None)


@layer
def is_empty(x: Tensor, cond: Tensor | None = None) -> Tensor:
    """Whether x has no elements."""
    return constant(into("is_empty", (tensor.numel(x) == 0).reshape([1]), cond))


def Print(
    input: Tensor, first_n: int = -1, message: str | None = None, summarize: int = 20, print_tensor_name: bool = True,
    print_tensor_type: bool = True, print_tensor_shape: bool = True, print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:  # fmt: skip
    """A copy of `input` that prints its first `summarize` values, and its gradient's, in the first `first_n` runs."""
    shown = (
        print_tensor_name,
        print_tensor_type,
        print_tensor_shape,
        False,
        print_tensor_lod and not _lod.offsets(input),
    )
    return static.Print(input, first_n, message, summarize, *shown, print_phase)


def cond(pred: Tensor, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """The result of `true_fn()` if `pred` holds, and else that of `false_fn()`. Only the chosen branch runs."""
    return static.nn.cond(pred, true_fn, false_fn)


def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any], is_test: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """Replaces `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds, and returns the last ones."""
    given = leaves(loop_vars)
    is_array = [getattr(leaf, "_is_array", False) for leaf in given]
    if not any(is_array):
        return static.nn.while_loop(cond, body, loop_vars)

    def whole(tensors: Sequence[Any]) -> Any:
        """An array is written in place, so it is no variable of the loop underneath."""
        others = iter(tensors)
        return rebuilt(loop_vars, (leaf if kept else next(others) for leaf, kept in zip(given, is_array)))

    def step(*tensors: Any) -> list[Any]:
        results = leaves(body(*whole(tensors)))
        Arguments("while_loop").require(len(results) == len(given), "the body's results", results, "as loop_vars")
        for old, new, kept in zip(given, results, is_array):
            if kept and new.name != old.name:
                _arrays.assign(new, old)
        return [leaf for leaf, kept in zip(results, is_array) if not kept]

    start = [leaf for leaf, kept in zip(given, is_array) if not kept]
    return whole(static.nn.while_loop(lambda *tensors: cond(*whole(tensors)), step, start))
