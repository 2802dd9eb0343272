"""Entering dygraph, and making its variables."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import sampan
from sampan import autograd, tensor
from sampan._checks import Arguments
from sampan.base.framework import Program, program_guard
from sampan.fluid._mode import disable_dygraph, eager_guard, enable_dygraph
from sampan.framework._mode import in_dynamic_mode, static_builder
from sampan.nn.layer.layers import latest_mode
from sampan.tensor import Tensor
from sampan.utils import unique_name

__all__ = [
    "disable_dygraph", "disable_imperative", "enable_dygraph", "enable_imperative", "enabled", "grad", "guard",
    "no_grad", "to_variable",
]  # fmt: skip

enable_imperative, disable_imperative = enable_dygraph, disable_dygraph


class _Seeding(Program):
    """Scripts seed dygraph by setting `random_seed` of the default programs."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "random_seed" and value:
            sampan.seed(value)


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Inside the block ops run as they are called, and layers are numbered from 0."""
    previous, latest_mode.training = latest_mode.training, True
    try:
        with eager_guard(place), program_guard(_Seeding(), _Seeding()), unique_name.guard():
            yield
    finally:
        latest_mode.training = previous


def enabled() -> bool:
    """Whether ops run as they are called."""
    return in_dynamic_mode()


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None) -> Tensor:
    """A variable with a copy of an array, in the array's own dtype. One that is a variable already is returned."""
    if isinstance(value, Tensor):
        return value if dtype is None else value.astype(dtype)
    if static_builder() is not None:
        raise AssertionError("to_variable: this works only in dygraph. Call it inside `with fluid.dygraph.guard():`.")
    known = isinstance(value, np.ndarray | list | tuple) or hasattr(value, "recursive_sequence_lengths")
    Arguments("to_variable").require(known, "value", type(value), "an array or a Variable", TypeError)
    made = tensor.to_tensor(np.asarray(value), dtype)
    if name:
        made.name = name
    return made


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """Records no gradients: inside a `with` block, or in the function that it decorates."""
    return autograd.no_grad() if func is None else autograd.no_grad()(func)


def grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None, create_graph: bool = False,
    only_inputs: bool = True, allow_unused: bool = False, no_grad_vars: Any = None, backward_strategy: Any = None,
) -> list[Any]:  # fmt: skip
    """The gradients of the outputs' sum by each input. `backward_strategy` is a hint."""
    options = retain_graph, create_graph, only_inputs, allow_unused, no_grad_vars
    return list(autograd.grad(outputs, inputs, grad_outputs, *options))
