"""Operators for detection, and for reading images."""

from __future__ import annotations

import io

import numpy as np

import sampan
from sampan import Tensor
from sampan._engine.core import errors
from sampan.tensor._arguments import check_choice, check_tensor
from sampan.vision._boxes import (
    box_coder,
    distribute_fpn_proposals,
    generate_proposals,
    matrix_nms,
    nms,
    prior_box,
    yolo_box,
    yolo_loss,
)
from sampan.vision._layers import ConvNormActivation as ConvNormActivation
from sampan.vision._layers import DeformConv2D, PSRoIPool, RoIAlign, RoIPool
from sampan.vision._libraries import Image
from sampan.vision._sampling import deform_conv2d, psroi_pool, roi_align, roi_pool

__all__ = [
    "DeformConv2D",
    "PSRoIPool",
    "RoIAlign",
    "RoIPool",
    "box_coder",
    "decode_jpeg",
    "deform_conv2d",
    "distribute_fpn_proposals",
    "generate_proposals",
    "matrix_nms",
    "nms",
    "prior_box",
    "psroi_pool",
    "read_file",
    "roi_align",
    "roi_pool",
    "yolo_box",
    "yolo_loss",
]


def read_file(filename: str, name: str | None = None) -> Tensor:
    """The file's bytes, as a uint8 vector. A Program holds those that it had when the Program was built."""
    return sampan.assign(np.fromfile(filename, np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """A uint8 image [C, H, W] from a file's bytes. The mode is "unchanged", "gray" or "rgb"."""
    check_tensor("decode_jpeg", "x", x)
    check_choice("decode_jpeg", "mode", mode, "unchanged", "gray", "rgb")
    try:
        image = Image.open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"])
        pixels = np.atleast_3d(
            image.convert("L" if mode == "gray" or (mode, image.mode) == ("unchanged", "L") else "RGB")
        )
    except OSError as error:
        raise errors.invalid_argument(
            "decode_jpeg", f"x must hold the bytes of a whole JPEG file, but: {error}."
        ) from error
    return sampan.to_tensor(pixels.transpose(2, 0, 1))
