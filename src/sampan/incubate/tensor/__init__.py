"""Experimental functions on tensors."""

from sampan import _missing

__all__: list[str] = []

_SEGMENTS = ("segment_max", "segment_mean", "segment_min", "segment_sum")
__getattr__ = _missing.getter(__name__, dict.fromkeys(_SEGMENTS, "geometric"))
