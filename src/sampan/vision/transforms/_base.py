"""What a transform is."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import sampan
from sampan._checks import Arguments
from sampan.vision.transforms import functional as F

_In = TypeVar("_In")
_Out = TypeVar("_Out")
Keys = Sequence[str] | None


class Compose(Generic[_In, _Out]):
    """Applies each transform in turn."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "".join([f"{type(self).__name__}(\n", *[f"    {transform}\n" for transform in self.transforms], ")"])


class BaseTransform(Generic[_In, _Out]):
    """Takes one input or a tuple, and passes each to the method `_apply_<key>` for its entry of `keys`.

    Inputs beyond the keys pass unchanged. What `_get_params(inputs)` returns is in `params` during the call.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        Arguments(self).require(isinstance(self.keys, Sequence), "keys", keys, "a sequence")
        for key in self.keys:
            Arguments(self).require(
                self._get_apply(key), "each key", key, "the end of a method's name _apply_<key>", NotImplementedError
            )
        self.params: Any = None

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        outputs = (*[self._get_apply(key)(item) for key, item in zip(self.keys, items)], *items[len(self.keys) :])
        return outputs[0] if len(outputs) == 1 else outputs

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _get_apply(self, key: str) -> Any:
        return getattr(self, f"_apply_{key}", None)

    def _apply_image(self, img: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} lacks an _apply_ method for one of its keys {self.keys}.")

    _apply_boxes = _apply_mask = _apply_coords = _apply_image


def _get_image_size(img: Any) -> tuple[int, int]:
    """The width and the height."""
    F._backend(img)
    if F._is_pil_image(img):
        return img.size
    if F._is_numpy_image(img):
        return img.shape[1], img.shape[0]
    Arguments("transforms").require(img.ndim in (3, 4), "an image's shape", list(img.shape), "CHW or NCHW")
    return img.shape[-1], img.shape[-2]


def check_probability(transform: object, name: str, value: float) -> float:
    Arguments(transform).require(0 <= value <= 1, name, value, "from 0 to 1", AssertionError)
    return value


def perhaps(prob: float, change: Callable[[Any], Any], img: Any) -> Any:
    """A Program draws on each run, and so cannot use Python's `random`."""
    if F._is_tensor_image(img) and not sampan.in_dynamic_mode():
        return sampan.where(sampan.rand([]) < prob, change(img), img)
    return change(img) if random.random() < prob else img


def refuse_in_program(transform: object, img: Any) -> None:
    """One draw would otherwise serve every run."""
    if F._is_tensor_image(img) and not sampan.in_dynamic_mode():
        raise NotImplementedError(
            f"{type(transform).__name__} cannot be part of a Program. Apply it to the images before they are fed."
        )
