"""Layers that move values between an image's channels and its pixels."""

from __future__ import annotations

from sampan.nn.functional import vision
from sampan.nn.layer._settings import describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor

__all__ = ["ChannelShuffle", "PixelShuffle", "PixelUnshuffle"]


class _Shuffle(Layer):
    def __init__(self, option: str, factor: int, data_format: str, name: str | None) -> None:
        super().__init__()
        vision._check_factor(type(self).__name__, option, factor, data_format)
        self._option, self._data_format, self._name = option, data_format, name
        setattr(self, f"_{option}", factor)

    def extra_repr(self) -> str:
        layout = {} if self._data_format == "NCHW" else {"data_format": self._data_format}
        return describe(self._name, **{self._option: getattr(self, f"_{self._option}")}, **layout)


class PixelShuffle(_Shuffle):
    """[N, C * r * r, H, W] becomes [N, C, H * r, W * r]."""

    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("upscale_factor", upscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return vision.pixel_shuffle(x, self._upscale_factor, self._data_format)


class PixelUnshuffle(_Shuffle):
    """Undoes `PixelShuffle`."""

    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("downscale_factor", downscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return vision.pixel_unshuffle(x, self._downscale_factor, self._data_format)


class ChannelShuffle(_Shuffle):
    """Interleaves the channels of `groups` equal groups."""

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("groups", groups, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return vision.channel_shuffle(x, self._groups, self._data_format)
