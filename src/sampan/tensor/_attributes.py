"""A tensor's type as values, casts, and the parts of complex numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.autodiff import inplace
from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import UNKNOWN
from sampan._engine.ops import complex as parts
from sampan._engine.ops import shapes
from sampan._engine.ops.extents import shape_of
from sampan.framework._mode import static_builder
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


def _dtype_of(call: str, x: Any) -> dtypes.DType:
    if not isinstance(x, EngineTensor):
        raise errors.invalid_type(call, f"x must be a Tensor, but is {type(x).__name__}.")
    return x._type.dtype


@api
def is_floating_point(x: Any) -> bool:
    """Whether the elements are real floating-point numbers."""
    return _dtype_of("is_floating_point", x).kind == "f"


@api
def is_integer(x: Any) -> bool:
    """Whether the elements are integers. Booleans are not."""
    return _dtype_of("is_integer", x) in dtypes.INTEGERS


@api
def is_complex(x: Any) -> bool:
    """Whether the elements are complex."""
    return _dtype_of("is_complex", x).kind == "c"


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
def polar(abs: Tensor, angle: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers from their magnitudes and angles."""
    if odd := [x.dtype.label for x in (abs, angle) if x.dtype not in (dtypes.float32, dtypes.float64)]:
        raise errors.no_kernel("polar", f"{odd[0]} is not supported. Use astype() to get float32 or float64.")
    return complex(abs * angle.cos(), abs * angle.sin())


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


@api
def view_as_complex(input: Tensor) -> Tensor:
    """PyTorch's name for `as_complex`."""
    return as_complex(input)


@api
def view_as_real(input: Tensor) -> Tensor:
    """PyTorch's name for `as_real`."""
    return as_real(input)


@api
def tolist(x: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return x._read().tolist()


def check_shape(
    shape: Any, op_name: str, expected_shape_type: Any = (list, tuple, EngineTensor),
    expected_element_type: Any = (int, EngineTensor), expected_tensor_dtype: Any = ("int32", "int64"),
) -> None:  # fmt: skip
    """While a Program is built, refuses a shape that is not made of the expected types. Otherwise it does nothing."""
    if static_builder() is None:
        return
    fits = isinstance(shape, expected_shape_type)
    for entry in [shape] if isinstance(shape, EngineTensor) or not fits else shape:
        fits &= entry is shape or expected_element_type is None or isinstance(entry, expected_element_type)
        if isinstance(entry, EngineTensor) and expected_tensor_dtype is not None:
            fits &= entry.dtype.label in expected_tensor_dtype
    if not fits:
        raise errors.invalid_type(op_name, f"a shape must hold integers or integer Tensors, but is {shape!r:.80}.")
