"""References that CuPy can run as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._engine.core.graph import Node


def function_for(node: Node) -> Callable[..., Any] | None:
    return None
