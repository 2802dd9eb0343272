"""Small colour pictures in 10 or 100 classes (Krizhevsky, 2009)."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.dataset import cifar, common
from sampan.dataset.cifar import CIFAR10_MD5, CIFAR10_URL, CIFAR100_MD5, CIFAR100_URL
from sampan.vision.datasets._base import Images, Transform

__all__: list[str] = []


class Cifar10(Images):
    """Pairs of a 32 x 32 RGB image and a 0-D int64 label. The archive is downloaded unless it is given."""

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)
        self.data_url, self.data_md5, self.flag = self._source()
        self.data_file = common._located(self, "data_file", data_file, download, self.data_url, "cifar", self.data_md5)
        batches = sorted(cifar._batches(self.data_file, self.flag), key=lambda batch: batch[0])
        self.data = [sample for _, images, labels in batches for sample in zip(images, labels)]

    def _source(self) -> tuple[str, str, str]:
        return CIFAR10_URL, CIFAR10_MD5, "data_batch" if self.mode == "train" else "test_batch"

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, label = self.data[idx]
        return self._prepared(np.reshape(image, (3, 32, 32)).transpose(1, 2, 0)), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """As Cifar10, with the 100 fine labels."""

    def _source(self) -> tuple[str, str, str]:
        return CIFAR100_URL, CIFAR100_MD5, self.mode
