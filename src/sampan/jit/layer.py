"""An exported model as plain functions, for inference alone."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import devices, tape
from sampan.framework._places import PlaceLike, as_device
from sampan.jit.translated_layer import TranslatedLayer, load

__all__ = ["Function", "FunctionInfo", "Layer"]


class FunctionInfo:
    def __init__(self, info: str) -> None:
        self.info = info

    def name(self) -> str:
        return self.info


class Function:
    """One saved method. It returns a list of tensors, with no gradients."""

    def __init__(self, function: TranslatedLayer, info: str) -> None:
        self.function, self.info = function, FunctionInfo(info)

    def __call__(self, *args: Any) -> list[Any]:
        with tape.recording(False):
            results = self.function._run(self.info.name(), *args)
        return results if isinstance(results, list) else [results]


class Layer:
    """Empty until `load`, and then it has an attribute for each saved method."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}

    def load(self, load_path: str, place: PlaceLike) -> None:
        with devices.at(as_device("load", place)):
            layer = load(load_path)
        self.functions = {name: Function(layer, name) for name in layer._methods}
        vars(self).update(self.functions)
