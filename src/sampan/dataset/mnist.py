"""Handwritten digits (LeCun, Cortes and Burges). A sample is 784 floats from -1 to 1, and an int."""

from __future__ import annotations

import gzip
import math
import zlib
from collections.abc import Iterator

import numpy as np

from sampan._engine.core.types import Array
from sampan.dataset import common

__all__: list[str] = []

URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
TEST_IMAGE_URL, TEST_IMAGE_MD5 = URL_PREFIX + "t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"
TEST_LABEL_URL, TEST_LABEL_MD5 = URL_PREFIX + "t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"
TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5 = URL_PREFIX + "train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"
TRAIN_LABEL_URL, TRAIN_LABEL_MD5 = URL_PREFIX + "train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"


def _idx(path: str, rank: int) -> Array:
    """An IDX file of bytes, which may be gzipped."""
    with open(path, "rb") as file:
        data = file.read()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        magic, *shape = np.frombuffer(data, ">u4", 1 + rank).tolist()
        if magic != 0x800 + rank:
            raise ValueError("it begins wrongly")
        return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not a whole MNIST file of {'images' if rank > 1 else 'labels'}: {error}."
        ) from error


def _read(image_path: str, label_path: str) -> tuple[Array, Array]:
    images, labels = _idx(image_path, 3), _idx(label_path, 1)
    if len(images) != len(labels):
        raise ValueError(f"{image_path} has {len(images)} images, but {label_path} has {len(labels)} labels.")
    return images.reshape(len(images), math.prod(images.shape[1:])), labels


def reader_creator(image_filename: str, label_filename: str, buffer_size: int) -> common._Reader:
    """A reader of a pair of files, which converts `buffer_size` images at a time."""

    def reader() -> Iterator[tuple[Array, int]]:
        images, labels = _read(image_filename, label_filename)
        for start in range(0, len(labels), buffer_size):
            run = slice(start, start + buffer_size)
            yield from zip(images[run].astype(np.float32) / 255 * 2 - 1, labels[run].tolist())

    return reader


def train() -> common._Reader:
    """The 60,000 training samples."""
    images = common.download(TRAIN_IMAGE_URL, "mnist", TRAIN_IMAGE_MD5)
    return reader_creator(images, common.download(TRAIN_LABEL_URL, "mnist", TRAIN_LABEL_MD5), 100)


def test() -> common._Reader:
    """The 10,000 test samples."""
    images = common.download(TEST_IMAGE_URL, "mnist", TEST_IMAGE_MD5)
    return reader_creator(images, common.download(TEST_LABEL_URL, "mnist", TEST_LABEL_MD5), 100)


def fetch() -> None:
    """Downloads the files."""
    train()
    test()
