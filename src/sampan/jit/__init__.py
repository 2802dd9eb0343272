"""Compiling functions, layers and whole training steps."""

from sampan import _missing
from sampan.jit._saving import save
from sampan.jit.api import enable_to_static, ignore_module, not_to_static, set_code_level, set_verbosity, to_static

__all__ = ["enable_to_static", "ignore_module", "not_to_static", "save", "set_code_level", "set_verbosity", "to_static"]

__getattr__ = _missing.getter(__name__)
