"""Compiling functions, layers and whole training steps."""

from typing import TYPE_CHECKING

from sampan import _missing
from sampan.jit._saving import save
from sampan.jit.api import enable_to_static, ignore_module, not_to_static, set_code_level, set_verbosity, to_static

if TYPE_CHECKING:
    from sampan.jit.translated_layer import TranslatedLayer, load

__all__ = [
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]

_LAZY = dict.fromkeys(["TranslatedLayer", "load", "translated_layer"], "jit.translated_layer") | {"layer": "jit.layer"}
__getattr__ = _missing.getter(__name__, _LAZY)
