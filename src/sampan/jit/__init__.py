"""Compiling functions, layers and whole training steps."""

from sampan.jit.api import enable_to_static, ignore_module, not_to_static, to_static

__all__ = ["enable_to_static", "ignore_module", "not_to_static", "to_static"]
