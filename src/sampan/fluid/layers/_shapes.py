"""Rearranging, cutting and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core.types import UNKNOWN
from sampan.base._variable import Variable
from sampan.fluid.layers._calls import activated, constant, declared, layer, legacy, numbers, operands, shaped, varies
from sampan.framework._mode import static_builder
from sampan.tensor import Tensor

__all__ = [
    "crop", "crop_tensor", "diag_embed", "expand", "expand_as", "flatten", "flip", "meshgrid", "pad", "pad2d",
    "pad_constant_like", "rank", "reshape", "roll", "shape", "size", "slice", "split", "squeeze", "stack",
    "strided_slice", "t", "transpose", "unsqueeze", "unstack",
]  # fmt: skip


@layer
def shape(input: Tensor) -> Tensor:
    """The extents, as an int32 vector."""
    return legacy("shape", {"Input": input})


def extent(x: Tensor, axis: int) -> Any:
    """A number if it is known before a run, and else a variable."""
    return x.shape[axis] if x.shape[axis] >= 0 else shape(x)[axis]


@layer
def size(input: Tensor) -> Tensor:
    """The number of elements."""
    return tensor.numel(input)


def rank(input: Tensor) -> Tensor:
    """The number of axes."""
    return tensor.full([], operands("rank", "input", input)[0].ndim, "int32")


def _listed(values: Any) -> Any:
    return values if isinstance(values, Variable) else numbers(values)


@layer
def reshape(
    x: Tensor, shape: Any, actual_shape: Any = None, act: str | None = None, inplace: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """-1 is whatever is left, and 0 is unchanged. In a run, `actual_shape` takes the place of `shape`."""
    wanted = _listed(shape if actual_shape is None or varies(shape) else actual_shape)
    if static_builder() is None:
        return activated("reshape", tensor.reshape(x, wanted), act)
    extents, check = declared(shape), Arguments("reshape").require
    given = [n for n in numbers(shape) if isinstance(n, int)] if not isinstance(shape, Variable) else []
    check(
        given.count(-1) <= 1 and min(given, default=0) >= -1, "shape", shape, "free of all but one -1", AssertionError
    )
    check(0 not in extents[x.ndim :], "shape", shape, f"free of 0 after the {x.ndim} axes of x", AssertionError)
    like = shaped([n or x.shape[at] for at, n in enumerate(extents)], x.dtype)
    return activated("reshape", legacy("reshape2", {"X": x}, like=like, shape=wanted), act)


@layer
def flatten(x: Tensor, axis: int = 1, name: str | None = None) -> Tensor:
    """A matrix whose rows are the axes before `axis`."""
    Arguments("flatten").require(isinstance(axis, int) and 0 <= axis <= x.ndim, "axis", axis, f"from 0 to {x.ndim}")
    return legacy("flatten2", {"X": x}, axis=axis)


@layer
def squeeze(input: Tensor, axes: Sequence[int], name: str | None = None) -> Tensor:
    """Removes those of the axes whose extent is 1. An empty list means all."""
    return tensor.squeeze(input, list(axes) or None)


@layer
def unsqueeze(input: Tensor, axes: Any, name: str | None = None) -> Tensor:
    """Inserts axes of one element, one after another."""
    return tensor.unsqueeze(input, axes)


@layer
def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """Puts the axes in the order of `perm`."""
    return tensor.transpose(x, perm)


@layer
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix."""
    return tensor.t(input)


@layer
def split(input: Tensor, num_or_sections: Any, dim: Any = -1, name: str | None = None) -> list[Tensor]:
    """So many equal parts, or parts of those sizes, where one may be -1."""
    return list(tensor.split(input, num_or_sections, dim))


@layer
def stack(x: Any, axis: int = 0, name: str | None = None) -> Tensor:
    """Joins variables of one shape along a new axis."""
    return tensor.stack(operands("stack", "x", x), axis)


@layer
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """Undoes `stack`. `num` is needed if the axis has no known extent."""
    return list(tensor.unstack(x, axis, num))


@layer
def expand(x: Tensor, expand_times: Any, name: str | None = None) -> Tensor:
    """x repeated so many times along each axis."""
    times = declared(expand_times, x.ndim)
    Arguments("expand").require(len(times) == x.ndim, "expand_times", expand_times, f"one for each of {x.ndim} axes")
    if not varies(expand_times):
        Arguments("expand").require(min(times) > 0, "expand_times", times, "positive", AssertionError)
    like = shaped([UNKNOWN if UNKNOWN in pair else pair[0] * pair[1] for pair in zip(x.shape, times)], x.dtype)
    return legacy("expand", {"X": x}, like=like, expand_times=_listed(expand_times))


@layer
def expand_as(x: Tensor, target_tensor: Tensor, name: str | None = None) -> Tensor:
    """x repeated until it has the shape of the other, whose extents are multiples of its own."""
    pairs = [pair for pair in zip(x.shape, target_tensor.shape) if min(pair) > 0]
    fits = x.ndim == target_tensor.ndim and not any(whole % part for part, whole in pairs)
    Arguments("expand_as").require(fits, "the target's shape", list(target_tensor.shape), f"a multiple of {x.shape}")
    return legacy("expand_as", {"X": x, "target_tensor": target_tensor.detach()})


def _sliced(call: str, input: Tensor, axes: Sequence[int], **bounds: Any) -> Tensor:
    if not varies(list(bounds.values())):
        return getattr(tensor, call)(input, axes, *map(numbers, bounds.values()))
    axes = [axis % input.ndim for axis in axes]
    like = shaped([UNKNOWN if axis in axes else n for axis, n in enumerate(input.shape)], input.dtype)
    return legacy(call, {"Input": input}, like=like, axes=axes, **{key: _listed(x) for key, x in bounds.items()})


@layer
def slice(input: Tensor, axes: Sequence[int], starts: Any, ends: Any) -> Tensor:
    """input[start:end] along each of the axes. The bounds may be, or hold, variables."""
    return _sliced("slice", input, axes, starts=starts, ends=ends)


@layer
def strided_slice(input: Tensor, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> Tensor:
    """`slice` with steps."""
    return _sliced("strided_slice", input, axes, starts=starts, ends=ends, strides=strides)


def _cropped(x: Tensor, extents: Any, known: Sequence[int], offsets: Any) -> Tensor:
    Arguments("crop").require(len(known) == x.ndim, "shape", known, f"one extent for each of {x.ndim} axes")
    starts = [0] * x.ndim if offsets is None else _listed(offsets)
    for whole, part, start in zip(x.shape, known, declared(starts, x.ndim)):
        fits = min(whole, part, start) < 0 or start + part <= whole
        Arguments("crop").require(fits, "shape and offsets", (known, offsets), f"within {list(x.shape)}")
    return legacy("crop_tensor", {"X": x}, like=shaped(known, x.dtype), shape=extents, offsets=starts)


@layer
def crop(x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None) -> Tensor:
    """The box at `offsets`. `shape` is its extents, or a variable that has them as its own shape."""
    Arguments("crop").require(
        isinstance(shape, Tensor | list | tuple), "shape", shape, "a list or a Variable", TypeError
    )
    if isinstance(shape, Tensor):
        return _cropped(x, legacy("shape", {"Input": shape}), list(shape.shape), offsets)
    return crop_tensor(x, shape, offsets)


@layer
def crop_tensor(x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None) -> Tensor:
    """The box at `offsets` with the extents in `shape`, where -1 is all that is left."""
    Arguments("crop_tensor").require(shape is not None, "shape", shape, "a list or a Variable", TypeError)
    return _cropped(x, _listed(shape), declared(shape, x.ndim), offsets)


@layer
def pad(x: Tensor, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None) -> Tensor:
    """`paddings` has the widths before and after each axis in turn."""
    Arguments("pad").require(len(paddings) == 2 * x.ndim, "paddings", paddings, f"two for each of {x.ndim} axes")
    return legacy("pad", {"X": x}, paddings=numbers(paddings), pad_value=float(pad_value))


@layer
def pad_constant_like(x: Tensor, y: Tensor, pad_value: float = 0.0, name: str | None = None) -> Tensor:
    """y padded at its ends to the shape of x."""
    Arguments("pad_constant_like").require(x.ndim == y.ndim, "y's shape", list(y.shape), f"of rank {x.ndim}")
    after = shape(x) - shape(y)
    widths = constant(tensor.stack([tensor.zeros_like(after), after], 1))
    return legacy("pad", {"X": y}, like=shaped(x.shape, y.dtype), paddings=widths, pad_value=float(pad_value))


@layer
def pad2d(
    input: Tensor, paddings: Any = [0, 0, 0, 0], mode: str = "constant", pad_value: float = 0.0,  # noqa: B006
    data_format: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Pads images at the top, the bottom, the left and the right."""
    check = Arguments("pad2d")
    check.require(mode in ("constant", "reflect", "edge"), "mode", mode, "constant, reflect or edge", AssertionError)
    check.choice("data_format", data_format, "NCHW", "NHWC")
    check.require(input.ndim == 4 == len(declared(paddings, 4)), "input and paddings", paddings, "4-D and four")
    like = shaped([UNKNOWN if axis in "HW" else n for axis, n in zip(data_format, input.shape)], input.dtype)
    attrs: dict[str, Any] = {"mode": mode, "pad_value": float(pad_value), "data_format": data_format}
    return legacy("pad2d", {"X": input}, like=like, paddings=_listed(paddings), **attrs)


@layer
def flip(input: Tensor, dims: Sequence[int], name: str | None = None) -> Tensor:
    """The input backwards along those axes."""
    return tensor.flip(input, dims)


@layer
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """Shifts along axes, or else along all the elements in a row. What falls off the end comes back at the start."""
    return tensor.roll(input, shifts, dims)


@layer
def meshgrid(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Each vector spread along the axes of all the others."""
    return list(tensor.meshgrid(*operands("meshgrid", "input", input)))


def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the input's last axis on a diagonal."""
    return tensor.diag_embed(input if isinstance(input, Tensor) else tensor.assign(input), offset, dim1, dim2)
