"""Every transform class, and those that change only an image's form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.vision.transforms import functional as F
from sampan.vision.transforms._base import BaseTransform as BaseTransform
from sampan.vision.transforms._base import Compose as Compose
from sampan.vision.transforms._base import Keys, _In, _Out
from sampan.vision.transforms._base import _get_image_size as _get_image_size
from sampan.vision.transforms._colours import BrightnessTransform as BrightnessTransform
from sampan.vision.transforms._colours import ColorJitter as ColorJitter
from sampan.vision.transforms._colours import ContrastTransform as ContrastTransform
from sampan.vision.transforms._colours import Grayscale as Grayscale
from sampan.vision.transforms._colours import HueTransform as HueTransform
from sampan.vision.transforms._colours import Normalize as Normalize
from sampan.vision.transforms._colours import SaturationTransform as SaturationTransform
from sampan.vision.transforms._colours import _check_input as _check_input
from sampan.vision.transforms._regions import CenterCrop as CenterCrop
from sampan.vision.transforms._regions import Pad as Pad
from sampan.vision.transforms._regions import RandomCrop as RandomCrop
from sampan.vision.transforms._regions import RandomErasing as RandomErasing
from sampan.vision.transforms._regions import RandomResizedCrop as RandomResizedCrop
from sampan.vision.transforms._warps import RandomAffine as RandomAffine
from sampan.vision.transforms._warps import RandomHorizontalFlip as RandomHorizontalFlip
from sampan.vision.transforms._warps import RandomPerspective as RandomPerspective
from sampan.vision.transforms._warps import RandomRotation as RandomRotation
from sampan.vision.transforms._warps import RandomVerticalFlip as RandomVerticalFlip
from sampan.vision.transforms._warps import Resize as Resize

__all__: list[str] = []


class ToTensor(BaseTransform[_In, Any]):
    """Makes a Tensor. Bytes become float32 from 0 to 1."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Any:
        return F.to_tensor(img, self.data_format)


class Transpose(BaseTransform[_In, _Out]):
    """Reorders the axes, by default from HWC to CHW. A PIL image gives an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return (img if F._is_tensor_image(img) else np.atleast_3d(img)).transpose(self.order)
