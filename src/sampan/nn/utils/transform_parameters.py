"""All of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from sampan._checks import Arguments
from sampan.tensor import Tensor, concat
from sampan.tensor._arguments import as_tensors, check_tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of their values, end to end. It is a leaf that needs a gradient."""
    tensors = as_tensors("parameters_to_vector", "parameters", list(parameters))
    vector = concat([tensor.detach().reshape([-1]) for tensor in tensors])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Copies the values back, from the start of `vec`."""
    check_tensor("vector_to_parameters", "vec", vec)
    check, tensors = Arguments("vector_to_parameters"), as_tensors("vector_to_parameters", "parameters", [*parameters])
    check.require(vec.ndim == 1, "vec's shape", vec.shape, "1-D", AssertionError)
    total, start = sum(tensor._type.size for tensor in tensors), 0
    check.require(vec.shape[0] >= total, "vec's length", vec.shape[0], f"at least the parameters' {total}")
    for tensor in tensors:
        stop = start + tensor._type.size
        tensor.set_value(vec.detach()[start:stop].reshape(tensor.shape).astype(tensor.dtype))
        start = stop
