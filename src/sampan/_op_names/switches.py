"""The process-wide prim switches and skip lists. `paddle.base.core` is their public face."""

from __future__ import annotations

from typing import Any


class prim:
    forward = False  # `to_prim` and `decompose` rewrite ops
    backward = False  # a gradient is its rule's primitives rather than one `<type>_grad`
    eager = False  # the same for backward passes along the tape


config: dict[str, Any] = {"forward_blacklist": set(), "backward_blacklist": set(), "composite_ops_record": set()}
