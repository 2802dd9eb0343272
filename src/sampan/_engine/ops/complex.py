"""Complex numbers. They run on the reference back end."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import TensorType
from sampan._engine.ops import basic


@primitive()
def conj(x: TensorType) -> TensorType:
    return TensorType(x.shape, types.common_dtype("conj", dtypes.COMPLEX, x))


conj.reference(lambda x: np.conj(x))
conj.derivative(lambda dy: conj(dy))


def conjugate(x: Any) -> Any:
    """For rules: the gradient of a complex function is the conjugate of its derivative. Adds no op for real x."""
    return conj(x) if x.dtype in dtypes.COMPLEX else x


_PARTS = {dtypes.complex64: dtypes.float32, dtypes.complex128: dtypes.float64}


def part_of(dtype: dtypes.DType) -> dtypes.DType:
    """The dtype of the real part."""
    return _PARTS.get(dtype, dtype)


@primitive()
def real(x: TensorType) -> TensorType:
    return TensorType(x.shape, _PARTS[types.common_dtype("real", dtypes.COMPLEX, x)])


def real_part(x: Any) -> Any:
    """Adds no op for real x."""
    return real(x) if x.dtype in dtypes.COMPLEX else x


@primitive()
def imag(x: TensorType) -> TensorType:
    return TensorType(x.shape, _PARTS[types.common_dtype("imag", dtypes.COMPLEX, x)])


@primitive()
def complex_(x: TensorType, y: TensorType) -> TensorType:
    """x + iy."""
    single = types.common_dtype("complex", _PARTS.values(), x, y) is dtypes.float32
    shape = types.broadcast_shapes("complex", x.shape, y.shape)
    return TensorType(shape, dtypes.complex64 if single else dtypes.complex128)


@complex_.reference
def _(x: Any, y: Any) -> Any:
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x.dtype, np.complex64))
    result.real, result.imag = x, y
    return result


@primitive()
def modulus(x: TensorType) -> TensorType:
    return TensorType(x.shape, _PARTS[types.common_dtype("abs", dtypes.COMPLEX, x)])


@modulus.derivative
def _(dy: Any, *, x: Any, out: Any) -> Any:
    ratio = dy / basic.where(out > 0, out, 1)
    return complex_(real(x) * ratio, imag(x) * ratio)


modulus.reference(lambda x: np.abs(x))
real.reference(lambda x: x.real.copy())
imag.reference(lambda x: x.imag.copy())
real.derivative(lambda dy: complex_(dy, basic.scalar_like(dy, value=0)))
imag.derivative(lambda dy: complex_(basic.scalar_like(dy, value=0), dy))
complex_.derivative(lambda dy: (real(dy), imag(dy)))
complex_.broadcasts = True
