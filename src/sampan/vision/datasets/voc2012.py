"""The segmentation task of PASCAL VOC 2012."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.dataset import common, voc2012
from sampan.dataset.voc2012 import CACHE_DIR, VOC_MD5, VOC_URL
from sampan.vision.datasets._base import Images, Transform

__all__: list[str] = []

MODE_FLAG_MAP = {"train": "trainval", "test": "train", "valid": "val"}


class VOC2012(Images):
    """Pairs of an image and its mask of classes. As in Paddle, "train" is VOC's trainval and "test" is its train."""

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, MODE_FLAG_MAP, transform, backend)
        self.data_file = common._located(self, "data_file", data_file, download, VOC_URL, CACHE_DIR, VOC_MD5)
        self.flag, self._archive = MODE_FLAG_MAP[self.mode], voc2012._Archive(self.data_file)
        self.data, self.labels = self._archive.names(self.flag)

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, mask = self._archive.images(self.data[idx], self.labels[idx])
        return self._prepared(image), np.array(mask, self.dtype) if self.backend == "cv2" else mask

    def __len__(self) -> int:
        return len(self.data)
