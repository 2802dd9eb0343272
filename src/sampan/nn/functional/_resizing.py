"""Resizing images. The public names belong to `common`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Pending
from sampan._engine.ops import pooling, resampling
from sampan._engine.ops.basic import cast
from sampan.nn.functional._windows import channels_first, channels_last
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_number, known_extent
from sampan.tensor._calling import api, overloaded

Sizes: TypeAlias = "int | Sequence[int | Tensor] | Tensor | None"
Scales: TypeAlias = "float | Sequence[float] | Tensor | None"

_FORMATS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
# The op's mode, and the numbers of spatial axes.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "area": ("area", (1, 2, 3)),
}


def _numbers(name: str, given: Any, rank: int) -> list[Any]:
    """A number for each spatial axis."""
    values = given._numbers() if isinstance(given, Tensor) else given
    values = values.tolist() if isinstance(values, np.ndarray) else values
    values = [values] * rank if isinstance(values, Real | Pending) else values
    check = Arguments("interpolate")
    check.require(isinstance(values, list | tuple), name, given, "a number, a list or a Tensor", TypeError)
    check.require(len(values) == rank, name, values, f"{rank} numbers, one for each spatial axis")
    return [value if type(value) is int else as_number("interpolate", name, value) for value in values]


def _target(x: Tensor, size: Any, scale_factor: Any, recompute: bool) -> tuple[Any, Any]:
    """The sizes or the scales, and None for the other."""
    check, rank = Arguments("interpolate"), x.ndim - 2
    if (size is None) == (scale_factor is None):
        raise errors.invalid_argument("interpolate", "give either size or scale_factor, and not both.")
    if size is not None:
        check.require(not recompute, "recompute_scale_factor", recompute, "None when size is given")
        sizes = _numbers("size", size, rank)
        check.require(all(1 <= n < 1 << 31 for n in sizes), "size", sizes, "positive", AssertionError)
        return tuple(map(math.floor, sizes)), None
    scales = _numbers("scale_factor", scale_factor, rank)
    check.require(all(0 < scale < 1 << 31 for scale in scales), "scale_factor", scales, "positive")
    if recompute:
        return tuple(math.floor(known_extent(x, axis) * scale) for axis, scale in enumerate(scales, 2)), None
    return None, tuple(map(float, scales))


def _as_in_pytorch(*args: Any, **kwargs: Any) -> Tensor:
    names = ("x", "size", "scale_factor", "mode", "align_corners", "recompute_scale_factor", "antialias")
    given: dict[str, Any] = dict(zip(names[: len(args)], args, strict=True))
    return interpolate(**given, **kwargs)


@overloaded(_as_in_pytorch, lambda args, _: len(args) > 5 and type(args[5]) is not int)
@api
def interpolate(
    x: Tensor,
    size: Sizes = None,
    scale_factor: Scales = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes the spatial axes of x to `size`, or by `scale_factor`. Either may be a Tensor.

    The modes are "nearest", "linear", "bilinear", "trilinear", "bicubic" and "area". Pixels are aligned by their
    centres, unless `align_corners`, or by their first edges with `align_mode=1`.
    """
    check, rank, mode = Arguments("interpolate"), x._type.ndim - 2, str(mode).lower()
    check.choice("mode", mode, *_MODES)
    kind, ranks = _MODES[mode]
    if rank not in ranks:
        wanted = " or ".join(f"{n + 2}-D" for n in ranks)
        raise errors.invalid_argument("interpolate", f"mode {mode!r} needs a {wanted} x, but x is {x.shape}.")
    data_format = _FORMATS[rank][0] if data_format is None else str(data_format).upper()
    check.choice("data_format", data_format, *_FORMATS[rank])
    check.flag("align_corners", align_corners, TypeError)
    check.flag("antialias", antialias, TypeError)
    check.choice("align_mode", align_mode, 0, 1)
    check.require(not (align_corners and kind == "nearest"), "align_corners", True, "False in mode 'nearest'")
    check.require(not antialias or mode in ("bilinear", "bicubic"), "mode", mode, "bilinear or bicubic to antialias")
    last = data_format[-1] == "C"
    x = channels_first("interpolate", x, rank, last)
    sizes, scales = _target(x, size, scale_factor, bool(recompute_scale_factor) or (kind == "area" and size is None))
    if kind == "area":
        out = pooling.avg_pool(x, window=pooling.Adaptive(sizes))
    else:
        of_bytes = x.dtype is dtypes.uint8 and kind == "linear"
        out = resampling.interpolate(
            cast(x, dtype=dtypes.float32) if of_bytes else x,
            mode=kind,
            sizes=sizes,
            scales=scales,
            align_corners=align_corners,
            align_mode=int(align_mode),
            antialias=antialias,
        )
        out = cast(out + 1e-4, dtype=dtypes.uint8) if of_bytes else out  # a flat 255 must not round down to 254
    return channels_last(out) if last else out


def upsample(
    x: Tensor,
    size: Sizes = None,
    scale_factor: Scales = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
