"""Photographs of 102 kinds of flower (Nilsback and Zisserman, 2008)."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from sampan._formats import archives
from sampan.dataset import common, flowers
from sampan.dataset.flowers import DATA_MD5, DATA_URL, LABEL_MD5, LABEL_URL, SETID_MD5, SETID_URL
from sampan.vision.datasets._base import Images, Transform
from sampan.vision.image import _opened

__all__: list[str] = []

MODE_FLAG_MAP = {"train": flowers.TRAIN_FLAG, "test": flowers.TEST_FLAG, "valid": flowers.VALID_FLAG}


class Flowers(Images):
    """Pairs of an image and an int64 label [1] that counts from 1. The archive is unpacked beside itself."""

    def __init__(
        self,
        data_file: str | None = None,
        label_file: str | None = None,
        setid_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, MODE_FLAG_MAP, transform, backend)
        data_file = common._located(self, "data_file", data_file, download, DATA_URL, "flowers", DATA_MD5)
        label_file = common._located(self, "label_file", label_file, download, LABEL_URL, "flowers", LABEL_MD5)
        setid_file = common._located(self, "setid_file", setid_file, download, SETID_URL, "flowers", SETID_MD5)
        self.labels, self.indexes = flowers._tables(label_file, setid_file, MODE_FLAG_MAP[self.mode])
        self.data_path = os.path.splitext(data_file)[0] + os.sep
        if not all(os.path.isfile(self.data_path + flowers._name(number)) for number in self.indexes):
            with archives.members(data_file) as members:
                archives.unpack(data_file, members, self.data_path)

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        number = int(self.indexes[idx])
        return self._prepared(_opened(self.data_path + flowers._name(number))), np.array(
            [self.labels[number - 1]], np.int64
        )

    def __len__(self) -> int:
        return len(self.indexes)
