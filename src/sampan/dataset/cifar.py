"""Small colour pictures (Krizhevsky, 2009). A sample is 3,072 floats from 0 to 1, in CHW order, and an int."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from sampan._engine.core.types import Array
from sampan.dataset import common

__all__: list[str] = []

URL_PREFIX = "https://dataset.bj.bcebos.com/cifar/"
CIFAR10_URL, CIFAR10_MD5 = URL_PREFIX + "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"
CIFAR100_URL, CIFAR100_MD5 = URL_PREFIX + "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"


def _batches(path: str, kind: str) -> Iterator[tuple[str, Array, Sequence[int]]]:
    """The name, images and labels of each file whose name begins with `kind`."""
    name = None
    for name, data in common._members(path, lambda name: os.path.basename(name).startswith(kind)):
        table = common._unpickled(f"{name} in {path}", io.BytesIO(data))
        fields = {os.fsdecode(key): value for key, value in table.items()} if isinstance(table, dict) else {}
        if "data" not in fields or (labels := fields.get("labels", fields.get("fine_labels"))) is None:
            raise ValueError(f"{name} in {path} is not a batch of CIFAR: it lacks images or labels.")
        yield name, fields["data"], labels
    if name is None:
        raise ValueError(f"{path} has no file named {kind}. Is it the archive of the other CIFAR?")


def reader_creator(filename: str, sub_name: str, cycle: bool = False) -> common._Reader:
    """A reader of the archive's files whose names begin with `sub_name`. With `cycle`, it never ends."""

    def reader() -> Iterator[tuple[Array, int]]:
        for _ in itertools.count() if cycle else [0]:
            for _name, images, labels in _batches(filename, sub_name):
                yield from zip(np.divide(images, 255, dtype=np.float32), map(int, labels))

    return reader


def train10(cycle: bool = False) -> common._Reader:
    """The training samples of CIFAR-10."""
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "data_batch", cycle)


def test10(cycle: bool = False) -> common._Reader:
    """The test samples of CIFAR-10."""
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "test_batch", cycle)


def train100() -> common._Reader:
    """The training samples of CIFAR-100."""
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "train")


def test100() -> common._Reader:
    """The test samples of CIFAR-100."""
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "test")


def fetch() -> None:
    """Downloads both archives."""
    train10()
    train100()
