"""What the downloadable image data sets share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import sampan
from sampan._checks import Arguments
from sampan.dataset import common
from sampan.io import Dataset
from sampan.vision._libraries import Image
from sampan.vision.image import get_image_backend

Transform = Callable[[Any], Any] | None


class Images(Dataset[Any]):
    """The transform gets a PIL image or, with the back end "cv2", an array, which then takes the default dtype."""

    def __init__(self, mode: str, modes: Collection[str], transform: Transform, backend: str | None) -> None:
        self.mode, self.transform = common._mode(self, mode, modes), transform
        self.backend, self.dtype = get_image_backend() if backend is None else backend, sampan.get_default_dtype()
        Arguments(self).choice("backend", self.backend, "pil", "cv2")

    def _prepared(self, image: Any) -> Any:
        if self.backend == "cv2":
            image = np.array(image)
        elif isinstance(image, np.ndarray):
            image = Image.fromarray(image.astype(np.uint8))
        image = image if self.transform is None else self.transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image
