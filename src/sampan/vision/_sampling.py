"""The functions of `vision.ops` that read feature maps at places given by other tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import Tensor
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.ops import deformable, regions
from sampan._engine.ops.activations import per_channel
from sampan._engine.ops.basic import cast_like
from sampan.nn.functional._windows import per_axis
from sampan.tensor._arguments import check_tensor

Size = int | Sequence[int]


def tensors(call: str, **arguments: Any) -> list[Any]:
    for name, value in arguments.items():
        check_tensor(call, name, value)
    return list(arguments.values())


def _widened(tensor: Any, like: Tensor) -> Any:
    """Under auto_cast, the layer that gave it may have run in half precision."""
    return cast_like(tensor, like) if tensor is not None and tensor.dtype in dtypes.HALVES else tensor


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution whose taps move by `offset` (down, across for each) and are scaled by `mask`, at each output."""
    call = "deform_conv2d"
    given = {key: value for key, value in {"bias": bias, "mask": mask}.items() if value is not None}
    tensors(call, x=x, offset=offset, weight=weight, **given)
    offset, weight, mask, bias = (_widened(each, x) for each in (offset, weight, mask, bias))
    sizes = {"stride": stride, "padding": padding, "dilation": dilation}
    window = {f"{key}s": per_axis(call, key, value, 2) for key, value in sizes.items()}
    out = deformable.deformable_conv(
        x, offset, weight, mask, **window, deformable_groups=int(deformable_groups), groups=int(groups)
    )
    return out if bias is None else out + per_channel(bias, 4, 1)


def _bins(call: str, x: Any, boxes: Any, boxes_num: Any, output_size: Any) -> dict[str, int]:
    check = Arguments(call)
    check.require(
        isinstance(output_size, int | tuple | list), "output_size", output_size, "one or two integers", TypeError
    )
    check.require(
        boxes_num is not None, "boxes_num", boxes_num, "a Tensor of each image's number of boxes", AssertionError
    )
    tensors(call, x=x, boxes=boxes, boxes_num=boxes_num)
    return dict(zip(("pooled_height", "pooled_width"), per_axis(call, "output_size", output_size, 2)))


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cuts each box (x1, y1, x2, y2) into bins, and averages bilinear samples in each: `sampling_ratio` along each
    axis or, by default, about one for each pixel. With `aligned`, pixels have their centres at halves.
    """
    bins = _bins("roi_align", x, boxes, boxes_num, output_size)
    return regions.roi_align(
        x,
        boxes,
        boxes_num,
        **bins,
        spatial_scale=float(spatial_scale),
        sampling_ratio=int(sampling_ratio),
        aligned=bool(aligned),
    )


def roi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Size, spatial_scale: float = 1.0, name: str | None = None
) -> Tensor:
    """Cuts each box (x1, y1, x2, y2) into bins of whole pixels, and takes the largest value of each."""
    bins = _bins("roi_pool", x, boxes, boxes_num, output_size)
    return regions.roi_pool(x, boxes, boxes_num, **bins, spatial_scale=float(spatial_scale))


def psroi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Size, spatial_scale: float = 1.0, name: str | None = None
) -> Tensor:
    """Cuts each box into bins, and averages in each the channels that belong to that bin (R-FCN)."""
    bins = _bins("psroi_pool", x, boxes, boxes_num, output_size)
    Arguments("psroi_pool").require(x.ndim == 4, "x's shape", x.shape, "[N, C, H, W]", AssertionError)
    channels = x.shape[1] // max(bins["pooled_height"] * bins["pooled_width"], 1)
    return regions.psroi_pool(x, boxes, boxes_num, **bins, output_channels=channels, spatial_scale=float(spatial_scale))
