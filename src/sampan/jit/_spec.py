"""The shape and dtype that an argument must have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core.types import UNKNOWN, same_shape
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_dtype


class InputSpec:
    """None or -1 in the shape stands for any extent."""

    def __init__(
        self, shape: Sequence[int | None], dtype: Any = "float32", name: str | None = None, stop_gradient: bool = False
    ) -> None:
        check = Arguments(self).require
        check(isinstance(shape, list | tuple), "shape", shape, "a list or tuple", TypeError)
        check(all(n is None or isinstance(n, int) for n in shape), "shape", shape, "made of integers and None")
        self.shape = tuple(UNKNOWN if extent is None or extent < 0 else extent for extent in shape)
        self.dtype, self.name, self.stop_gradient = as_dtype("InputSpec", dtype), name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        Arguments("InputSpec.from_tensor").require(isinstance(tensor, Tensor), "tensor", tensor, "a Tensor")
        return cls(list(tensor.shape), tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: Any, name: str | None = None) -> InputSpec:
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Puts an extent in front, in place."""
        sizes = tuple(batch_size) if isinstance(batch_size, list | tuple) else (batch_size,)
        ok = len(sizes) == 1 and isinstance(sizes[0], int)
        Arguments("InputSpec.batch").require(ok, "batch_size", batch_size, "one integer")
        self.shape = InputSpec([*sizes, *self.shape]).shape
        return self

    def unbatch(self) -> InputSpec:
        """Removes the first extent, in place."""
        Arguments("InputSpec.unbatch").require(self.shape, "shape", self.shape, "of rank 1 or more")
        self.shape = self.shape[1:]
        return self

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype}, name={self.name}, stop_gradient={self.stop_gradient}"
        return f"{type(self).__name__}({facts})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))


def check_arguments(name: str, spec: Any, value: Any) -> None:
    """Holds the tensors in `value` to the InputSpecs at the same places in `spec`."""
    if isinstance(spec, list | tuple) and isinstance(value, list | tuple):
        for part, item in zip(spec, value):
            check_arguments(name, part, item)
    elif isinstance(spec, dict) and isinstance(value, dict):
        for key in spec.keys() & value.keys():
            check_arguments(name, spec[key], value[key])
    elif isinstance(spec, InputSpec) and isinstance(value, Tensor):
        fits = same_shape(spec.shape, value._type.shape) and spec.dtype is value.dtype
        if not fits:
            raise ValueError(f"{name}: input_spec asks for {spec}, but got {value._type}. (InvalidArgument)")
