"""From images to columns of patches, and back. The public names belong to `common`."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan._engine.ops import rearranging
from sampan.nn.functional._windows import Size, per_axis
from sampan.tensor import Tensor
from sampan.tensor._calling import api


def _pair(call: str, name: str, value: Any) -> tuple[int, ...]:
    fits = not isinstance(value, list | tuple) or len(value) == 2
    Arguments(call).require(fits, name, value, "one integer or two", AssertionError if call == "fold" else TypeError)
    return per_axis(call, name, value, 2)


def _patches(call: str, x: Tensor, rank: int, sizes: Any, strides: Any, pads: Any, dilations: Any) -> Any:
    check = Arguments(call)
    check.require(x._type.ndim == rank, "x's shape", x.shape, f"{rank}-D", AssertionError)
    count = len(pads) if isinstance(pads, list | tuple) else 2
    check.require(count in (2, 4), "paddings", pads, "one integer, two, or [top, left, bottom, right]")
    pads = per_axis(call, "paddings", pads, count)
    sizes, strides = _pair(call, "kernel_sizes", sizes), _pair(call, "strides", strides)
    return rearranging.Patches(sizes, strides, tuple(zip(pads[:2], pads[-2:])), _pair(call, "dilations", dilations))


@api
def unfold(
    x: Tensor, kernel_sizes: Size, strides: Size = 1, paddings: Size = 0, dilations: Size = 1, name: str | None = None
) -> Tensor:
    """[N, C, H, W] becomes [N, C * kernel height * kernel width, windows], with a column for each window."""
    return rearranging.unfold(x, patches=_patches("unfold", x, 4, kernel_sizes, strides, paddings, dilations))


@api
def fold(
    x: Tensor,
    output_sizes: Size,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> Tensor:
    """Puts the columns of `unfold` back into images, adding them up where they overlap."""
    patches = _patches("fold", x, 3, kernel_sizes, strides, paddings, dilations)
    return rearranging.fold(x, extents=_pair("fold", "output_sizes", output_sizes), patches=patches)
