"""A tensor's type as values, casts, and the parts of complex numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan._engine import ops
from sampan._engine.autodiff import inplace
from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import UNKNOWN
from sampan._engine.ops import complex as parts
from sampan._engine.ops import shapes
from sampan._engine.ops.extents import shape_of
from sampan.tensor._arguments import DTypeLike, as_dtype
from sampan.tensor._calling import api
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import converted, promote

if TYPE_CHECKING:
    from sampan.tensor import Tensor


@api
def shape(input: Tensor) -> Tensor:
    """The shape, as an int64 tensor."""
    return shape_of(input) if input._type.size == UNKNOWN else to_tensor(input._type.shape, dtypes.int64)


@api
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-D int32 tensor."""
    return to_tensor(input._type.ndim, dtypes.int32)


@api
def is_floating_point(x: Tensor) -> bool:
    """Whether the elements are real floating-point numbers."""
    return x._type.dtype.kind == "f"


@api
def is_integer(x: Tensor) -> bool:
    """Whether the elements are integers. Booleans are not."""
    return x._type.dtype in dtypes.INTEGERS


@api
def is_complex(x: Tensor) -> bool:
    """Whether the elements are complex."""
    return x._type.dtype.kind == "c"


@api
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """A copy in another dtype, or in the same one."""
    kind = as_dtype("cast", dtype)
    return ops.copy(x) if kind is x._type.dtype else converted(x, kind)


@api
def cast_(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Changes the tensor's own dtype."""
    inplace.retype("cast_", x, lambda former: converted(former, as_dtype("cast_", dtype)))
    return x


@api
def real(x: Tensor, name: str | None = None) -> Tensor:
    """The real part of a complex tensor."""
    return parts.real(x)


@api
def imag(x: Tensor, name: str | None = None) -> Tensor:
    """The imaginary part of a complex tensor."""
    return parts.imag(x)


@api
def complex(real: Tensor, imag: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """real + i * imag."""
    return parts.complex_(*promote("complex", real, imag))


@api
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """Complex numbers from a last axis of real and imaginary parts."""
    if x._type.shape[-1:] != (2,):
        raise errors.invalid_argument("as_complex", f"the last extent must be 2, but the shape is {list(x.shape)}.")
    return parts.complex_(*shapes.unbind(x, axis=x.ndim - 1))


@api
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """Undoes `as_complex`."""
    return shapes.stack(parts.real(x), parts.imag(x), axis=x.ndim)
