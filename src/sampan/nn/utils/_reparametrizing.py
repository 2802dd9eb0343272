"""What the hooks share that compute a layer's weight from other parameters before each call."""

from __future__ import annotations

from typing import Any

from sampan.nn.layer.layers import Layer


class WeightHook:
    name: str

    def compute_weight(self, layer: Layer) -> Any:
        raise NotImplementedError

    def __call__(self, layer: Layer, inputs: Any) -> None:
        setattr(layer, self.name, self.compute_weight(layer))

    @classmethod
    def _key_in(cls, layer: Layer, name: str) -> int | None:
        hooks = layer._forward_pre_hooks.items()
        return next((key for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    @classmethod
    def _weight_of(cls, call: str, layer: Layer, name: str) -> Any:
        """The parameter that is about to be replaced."""
        if cls._key_in(layer, name) is not None:
            raise RuntimeError(f"{call}: it has already been applied to {name!r} of this {type(layer).__name__}.")
        if layer._parameters.get(name) is None:
            raise KeyError(f"{call}: {type(layer).__name__} has no parameter {name!r}, only {list(layer._parameters)}.")
        return layer._parameters[name]
