"""Makes `paddle` and `paddle.x.y` further names for the modules `sampan` and `sampan.x.y`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

ALIAS = "paddle"
PACKAGE = "sampan"
FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")


def install() -> None:
    """Bind `paddle` to Sampan in this process, and its submodules as they are imported."""
    if _AliasFinder not in sys.meta_path:
        # In front of the path finder, which would run each file a second time under its other name.
        sys.meta_path.insert(0, _AliasFinder)
    _bind(ALIAS)


def _real_name(alias: str) -> str:
    return PACKAGE + alias.removeprefix(ALIAS)


def _bind(alias: str) -> None:
    real_name = _real_name(alias)
    module = sys.modules[alias] = importlib.import_module(real_name)
    # A first import of `paddle.a.b` ends by setting `a.b` to the module. Where `a.b` is a function named after its
    # file, that would replace the function, so such modules are entered now and never see a first import.
    for name, value in list(vars(module).items()):
        child = sys.modules.get(f"{real_name}.{name}")
        if child is not None and child is not value:
            sys.modules[f"{alias}.{name}"] = child


class _AliasFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{ALIAS}."):
            return None
        real = importlib.util.find_spec(_real_name(name))
        if real is None:
            return None
        loader: Any = _AliasLoader(real)  # not an importlib.abc.Loader: that module takes 10 ms to import
        spec = ModuleSpec(name, loader, origin=real.origin)
        spec.submodule_search_locations = real.submodule_search_locations
        spec.has_location = real.has_location
        return spec


class _AliasLoader:
    """Swaps a blank module for the real one.

    Returning the real module from `create_module` would let the import system overwrite its `__spec__`.
    """

    def __init__(self, real: ModuleSpec) -> None:
        self._name = real.name
        self._loader: Any = real.loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _bind(module.__name__)

    def get_code(self, name: str) -> CodeType | None:
        """What `python -m paddle.x` runs."""
        return self._loader.get_code(self._name)

    def get_source(self, name: str) -> str | None:
        return self._loader.get_source(self._name)
