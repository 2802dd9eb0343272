"""The base of the layers that only remember the options of a function."""

from __future__ import annotations

from typing import Any

from sampan.nn.layer.layers import Layer


class Configured(Layer):
    """Keeps each option as `_option`, where programs that reach into Paddle's layers look for it."""

    def __init__(self, name: str | None, **options: Any) -> None:
        super().__init__()
        self._name, self._options = name, tuple(options)
        for option, value in options.items():
            setattr(self, f"_{option}", value)

    def extra_repr(self) -> str:
        return describe(self._name, **{option: getattr(self, f"_{option}") for option in self._options})


def describe(name: str | None, **options: Any) -> str:
    """The text for `extra_repr`."""
    shown = options | {"name": name} if name else options
    return ", ".join(f"{option}={getattr(value, 'label', value)}" for option, value in shown.items())
