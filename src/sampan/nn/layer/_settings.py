"""How layers keep, name, check and show their options."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor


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


class Alias(property):
    """A second name for an attribute."""

    def __init__(self, name: str) -> None:
        super().__init__(lambda layer: getattr(layer, name), lambda layer, value: setattr(layer, name, value))


class Ranked(Layer):
    """Takes inputs of certain ranks only."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def _check_input_dim(self, input: Tensor) -> None:
        if isinstance(input, Tensor) and input.ndim not in self._ranks:
            rule = " or ".join(f"{rank}-D" for rank in self._ranks)
            Arguments(self).require(False, "the input's shape", input.shape, rule)
