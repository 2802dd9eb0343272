"""Paddle's older kernels as libraries call them: tensors, and then each attribute's name followed by its value."""

from __future__ import annotations

from typing import Any

from sampan import _C_ops, _missing
from sampan._checks import Arguments
from sampan.tensor import Tensor

_DETECTION = """anchor_generator box_coder distribute_fpn_proposals generate_proposals_v2 matrix_nms multiclass_nms3
    prior_box"""
__getattr__ = _missing.getter(__name__, dict.fromkeys(_DETECTION.split(), "vision._legacy_kernels"))


def _attributes(call: str, given: tuple[Any, ...], **defaults: Any) -> list[Any]:
    """The values, in the order of `defaults`."""
    chosen = dict(zip(given[::2], given[1::2]))
    known = len(given) % 2 == 0 and chosen.keys() <= defaults.keys()
    Arguments(call).require(known, "the attributes", given, f"names among {list(defaults)}, each with a value")
    return list((defaults | chosen).values())


def argsort(x: Tensor, /, *attributes: Any) -> tuple[Tensor, Tensor]:
    """The sorted values, and where they were."""
    return _C_ops.argsort(x, *_attributes("argsort", attributes, axis=-1, descending=False))
