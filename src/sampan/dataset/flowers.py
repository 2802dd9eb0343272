"""102 kinds of flower (Nilsback and Zisserman, 2008). A sample is a flat 3 x 224 x 224 image and a label from 0."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from sampan._engine.core.types import Array
from sampan.dataset import common, image
from sampan.reader import map_readers, xmap_readers

__all__: list[str] = []

_FOLDER = "http://paddlemodels.bj.bcebos.com/flowers/"
DATA_URL, DATA_MD5 = _FOLDER + "102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"
LABEL_URL, LABEL_MD5 = _FOLDER + "imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"
SETID_URL, SETID_MD5 = _FOLDER + "setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"
TRAIN_FLAG, TEST_FLAG, VALID_FLAG = "tstid", "trnid", "valid"  # Paddle trains on the test set, which is the largest

_Mapper = Callable[[tuple[bytes, int]], Any]


def _tables(label_file: str, setid_file: str, flag: str) -> tuple[Array, Array]:
    """Every image's label, and the numbers of the images in one set. Both count from 1."""
    from sampan.vision._libraries import scipy_io

    return scipy_io.loadmat(label_file)["labels"][0], scipy_io.loadmat(setid_file)[flag][0]


def _name(number: int) -> str:
    return f"jpg/image_{number:05}.jpg"


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Array, int]:
    """Decodes and crops an image, and subtracts ImageNet's mean."""
    pixels = image.simple_transform(
        image.load_image_bytes(sample[0]), 256, 224, is_train, mean=[103.94, 116.78, 123.68]
    )
    return pixels.ravel(), sample[1]


train_mapper, test_mapper = functools.partial(default_mapper, True), functools.partial(default_mapper, False)


def reader_creator(
    data_file: str,
    label_file: str,
    setid_file: str,
    dataset_name: str,
    mapper: _Mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> common._Reader:
    """A reader of `mapper` applied to each JPEG file's bytes and label, on threads if `use_xmap`."""

    def files() -> Iterator[tuple[bytes, int]]:
        labels, numbers = _tables(label_file, setid_file, dataset_name)
        wanted = {_name(number): int(labels[number - 1]) - 1 for number in numbers}
        for _ in itertools.count() if cycle else [0]:
            yield from ((data, wanted[name]) for name, data in common._members(data_file, wanted.__contains__))

    return xmap_readers(mapper, files, 4, buffered_size) if use_xmap else map_readers(mapper, files)


def _files() -> tuple[str, str, str]:
    data, labels = common.download(DATA_URL, "flowers", DATA_MD5), common.download(LABEL_URL, "flowers", LABEL_MD5)
    return data, labels, common.download(SETID_URL, "flowers", SETID_MD5)


def train(
    mapper: _Mapper = train_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> common._Reader:
    """The training samples."""
    return reader_creator(*_files(), TRAIN_FLAG, mapper, buffered_size, use_xmap, cycle)


def test(
    mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> common._Reader:
    """The test samples."""
    return reader_creator(*_files(), TEST_FLAG, mapper, buffered_size, use_xmap, cycle)


def valid(mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> common._Reader:
    """The validation samples."""
    return reader_creator(*_files(), VALID_FLAG, mapper, buffered_size, use_xmap)


def fetch() -> None:
    """Downloads the files."""
    _files()
