"""Fourier transforms, on NumPy, and the cutting of signals into frames.

`norm` names the direction that divides by the length, or is "ortho". A real signal's spectrum is kept only up to its
middle, along the last of the axes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.complex import part_of
from sampan._engine.ops.matrices import resized

_OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_SPECTRUM = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


def _with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _forwards(function: Any, x: Array, axes: Shape, norm: str) -> Array:
    """NumPy widens single precision unless it has a factor to apply, which costs more than undoing one."""
    if norm != "backward" or x.real.dtype == np.float64:
        return function(x, axes=axes, norm=norm)
    result = function(x, axes=axes, norm="forward")
    result *= types.product(x.shape[axis] for axis in axes)
    return result


@primitive()
def fft_c2c(x: TensorType, *, axes: Shape, norm: str, forward: bool) -> TensorType:
    return TensorType(x.shape, types.common_dtype("fft", dtypes.COMPLEX, x))


@fft_c2c.reference
def _(x: Array, *, axes: Shape, norm: Any, forward: bool) -> Array:
    if not x.size:
        return x.copy()
    return _forwards(np.fft.fftn, x, axes, norm) if forward else np.fft.ifftn(x, axes=axes, norm=norm)


fft_c2c.derivative(lambda dy, *, axes, norm, forward: fft_c2c(dy, axes=axes, norm=_OPPOSITE[norm], forward=not forward))


@primitive()
def fft_r2c(x: TensorType, *, axes: Shape, norm: str, forward: bool) -> TensorType:
    length = x.shape[axes[-1]]
    shape = _with_extent(x.shape, axes[-1], UNKNOWN if length == UNKNOWN else length // 2 + 1)
    return TensorType(shape, _SPECTRUM[types.common_dtype("rfft", _SPECTRUM, x)])


@fft_r2c.reference
def _(x: Array, *, axes: Shape, norm: str, forward: bool) -> Array:
    if not x.size:
        return np.zeros(_with_extent(x.shape, axes[-1], x.shape[axes[-1]] // 2 + 1))
    spectrum = _forwards(np.fft.rfftn, x, axes, norm if forward else _OPPOSITE[norm])
    return spectrum if forward else np.conj(spectrum, out=spectrum)


@fft_r2c.derivative
def _(dy: Any, *, x: Any, axes: Shape, norm: str, forward: bool) -> Any:
    halved = scale_paired(dy, x, axis=axes[-1], factor=0.5)
    return fft_c2r(halved, x, axes=axes, norm=_OPPOSITE[norm], forward=not forward, length=None)


def _length(x: Any, like: Any, axis: int, length: int | None) -> int:
    if like is not None:
        return int(like.shape[axis])
    return length or (UNKNOWN if x.shape[axis] == UNKNOWN else max(2 * (x.shape[axis] - 1), 0))


@primitive()
def fft_c2r(
    x: TensorType, like: TensorType | None, *, axes: Shape, norm: str, forward: bool, length: int | None
) -> TensorType:
    """The signal is as long as `like`, or `length`, or else of even length."""
    shape = _with_extent(x.shape, axes[-1], _length(x, like, axes[-1], length))
    return TensorType(shape, part_of(types.common_dtype("irfft", dtypes.COMPLEX, x)))


@fft_c2r.reference
def _(x: Array, like: Array | None, *, axes: Shape, norm: str, forward: bool, length: int | None) -> Array:
    shape = _with_extent(x.shape, axes[-1], _length(x, like, axes[-1], length))
    if 0 in shape:
        return np.zeros(shape)
    scaling: Any = _OPPOSITE[norm] if forward else norm
    return np.fft.irfftn(np.conj(x) if forward else x, [shape[axis] for axis in axes], axes, scaling)


@fft_c2r.derivative
def _(dy: Any, *, axes: Shape, norm: str, forward: bool) -> Any:
    return scale_paired(fft_r2c(dy, axes=axes, norm=_OPPOSITE[norm], forward=not forward), dy, axis=axes[-1], factor=2)


@primitive()
def scale_paired(x: TensorType, like: TensorType, *, axis: int, factor: float) -> TensorType:
    """Scales those bins of a half spectrum that also stand for their mirror images. `like` is the signal."""
    return x


@scale_paired.reference
def _(x: Array, like: Array, *, axis: int, factor: float) -> Array:
    result = x.copy()
    np.moveaxis(result, axis, 0)[1 : (like.shape[axis] + 1) // 2] *= factor
    return result


scale_paired.derivative(lambda dy, *, like, axis, factor: scale_paired(dy, like, axis=axis, factor=factor))


@primitive()
def frame(x: TensorType, *, length: int, hop: int) -> TensorType:
    """[..., time] to [..., frames, length]."""
    time = x.shape[-1]
    if time != UNKNOWN and time < length:
        raise errors.invalid_argument("frame", f"a frame of {length} samples does not fit in a signal of {time}.")
    return TensorType((*x.shape[:-1], UNKNOWN if time == UNKNOWN else (time - length) // hop + 1, length), x.dtype)


@frame.reference
def _(x: Array, *, length: int, hop: int) -> Array:
    return np.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::hop, :].copy()


@primitive()
def overlap_add(x: TensorType, *, length: int, hop: int) -> TensorType:
    """[..., frames, length] to [..., time], summing where the frames overlap."""
    time = UNKNOWN if x.shape[-2] == UNKNOWN else (x.shape[-2] - 1) * hop + length
    return TensorType((*x.shape[:-2], time), types.common_dtype("overlap_add", dtypes.NUMBERS, x))


@overlap_add.reference
def _(x: Array, *, length: int, hop: int) -> Array:
    frames, parts = x.shape[-2], -(-length // hop)
    hops = np.zeros((*x.shape[:-2], frames + parts - 1, hop), x.dtype)
    for part in range(parts):
        piece = x[..., part * hop : (part + 1) * hop]
        hops[..., part : part + frames, : piece.shape[-1]] += piece
    return hops.reshape(*x.shape[:-2], (frames + parts - 1) * hop)[..., : (frames - 1) * hop + length]


overlap_add.derivative(lambda dy, *, length, hop: frame(dy, length=length, hop=hop))
frame.derivative(lambda dy, *, x, length, hop: resized(overlap_add(dy, length=length, hop=hop), x, axes=((-1, -1),)))
