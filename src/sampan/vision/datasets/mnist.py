"""Handwritten digits, and pictures of clothes in the same format."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.dataset import common, mnist
from sampan.vision.datasets._base import Images, Transform

__all__: list[str] = []


class MNIST(Images):
    """Pairs of a 28 x 28 grey image and an int64 label [1]. Files that are not given are downloaded."""

    NAME, URL_PREFIX = "mnist", mnist.URL_PREFIX
    TEST_IMAGE_URL, TEST_IMAGE_MD5 = mnist.TEST_IMAGE_URL, mnist.TEST_IMAGE_MD5
    TEST_LABEL_URL, TEST_LABEL_MD5 = mnist.TEST_LABEL_URL, mnist.TEST_LABEL_MD5
    TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5 = mnist.TRAIN_IMAGE_URL, mnist.TRAIN_IMAGE_MD5
    TRAIN_LABEL_URL, TRAIN_LABEL_MD5 = mnist.TRAIN_LABEL_URL, mnist.TRAIN_LABEL_MD5

    def __init__(
        self,
        image_path: str | None = None,
        label_path: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)

        def located(kind: str, path: str | None) -> str:
            url, md5 = (getattr(self, f"{self.mode}_{kind}_{what}".upper()) for what in ("url", "md5"))
            return common._located(self, f"{kind}_path", path, download, url, self.NAME, md5)

        self.image_path, self.label_path = located("image", image_path), located("label", label_path)
        images, labels = mnist._read(self.image_path, self.label_path)
        # Programs slice, shuffle and replace these lists.
        self.images = list(images.astype(np.float32))
        self.labels = list(labels.astype(np.int64)[:, None])

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        return self._prepared(np.reshape(self.images[idx], (28, 28))), np.array(self.labels[idx], np.int64)

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothes, in the form of MNIST."""

    NAME, URL_PREFIX = "fashion-mnist", "https://dataset.bj.bcebos.com/fashion_mnist/"
    TEST_IMAGE_URL, TEST_IMAGE_MD5 = URL_PREFIX + "t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_URL, TEST_LABEL_MD5 = URL_PREFIX + "t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"
    TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5 = URL_PREFIX + "train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_URL, TRAIN_LABEL_MD5 = URL_PREFIX + "train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"
