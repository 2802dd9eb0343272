"""Checks that the functions of this package share. They are on the path of every step, so they try the usual first."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor

_CHANNELS_FIRST = dict.fromkeys(["NC", "NCL", "NCHW", "NCDHW"], True) | dict.fromkeys(["NLC", "NHWC", "NDHWC"], False)


def check_optional(call: str, name: str, value: Any) -> None:
    if value is not None and not isinstance(value, Tensor):
        check_tensor(call, name, value)


def channel_axis(call: str, data_format: str, rank: int) -> int:
    if data_format not in _CHANNELS_FIRST:
        Arguments(call).choice("data_format", data_format, *_CHANNELS_FIRST)
    return 1 if _CHANNELS_FIRST[data_format] else rank - 1
