"""Helpers that work on a model's parameters."""

from sampan.nn.utils._clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]
