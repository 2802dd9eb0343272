"""The geometry that convolution and pooling share. Images are [batch, channels, spatial axes...]."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from sampan._engine.core import errors
from sampan._engine.core.types import UNKNOWN, Shape

# (before, after) for each spatial axis, or as much as makes each result extent ceil(extent / stride).
Pads: TypeAlias = tuple[tuple[int, int], ...] | Literal["same"]


class Slide(NamedTuple):
    """A window's walk along one axis: at step s, tap t lies on position s * stride + t * dilation - before."""

    extent: int
    steps: int
    taps: int
    stride: int
    dilation: int
    before: int

    @property
    def reach(self) -> int:
        """How many positions, padding included, lie from the first tap of the walk to its last."""
        return (self.steps - 1) * self.stride + (self.taps - 1) * self.dilation + 1 if self.steps else 0


def same_pads(extent: int, span: int, stride: int) -> tuple[int, int]:
    total = max((-(-extent // stride) - 1) * stride + span - extent, 0)
    return total // 2, total - total // 2


def slides(
    call: str, extents: Shape, taps: Shape, strides: Shape, pads: Pads, dilations: Shape, ceil_mode: bool = False
) -> list[Slide]:
    """A window that overhangs the padded input by less than a stride still takes one step, as in Paddle."""
    if min(*strides, *dilations) < 1 or 0 in taps:
        raise errors.invalid_argument(
            call,
            f"the window {list(taps)}, strides {list(strides)} and dilations {list(dilations)} must all be positive.",
        )
    walks = []
    for axis, (extent, size, stride, dilation) in enumerate(zip(extents, taps, strides, dilations, strict=True)):
        span = (size - 1) * dilation + 1
        before, after = same_pads(extent, span, stride) if isinstance(pads, str) else pads[axis]
        room = extent + before + after - span + (stride - 1 if ceil_mode else 0)
        steps = 1 + (room // stride if room >= 0 else -(-room // stride))
        if UNKNOWN in (extent, size):
            steps = UNKNOWN
        elif extent == 0:
            steps = 0
        elif steps < 0:
            raise too_large(call, extents, taps)
        walks.append(Slide(extent, steps, size, stride, dilation, before))
    return walks


def too_large(call: str, extents: Shape, taps: Shape) -> ValueError:
    return errors.invalid_argument(
        call,
        f"a window of {list(taps)} taps does not fit in an input of extents {list(extents)}. "
        "Use a larger input, more padding, or a smaller kernel or dilation.",
    )
