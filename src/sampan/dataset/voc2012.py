"""The segmentation task of PASCAL VOC 2012. A sample is an RGB array and its mask of classes."""

from __future__ import annotations

import tarfile
from typing import Any

import numpy as np

from sampan.dataset import common

__all__: list[str] = []

VOC_URL, VOC_MD5 = "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd"
SET_FILE = "VOCdevkit/VOC2012/ImageSets/Segmentation/{}.txt"
DATA_FILE = "VOCdevkit/VOC2012/JPEGImages/{}.jpg"
LABEL_FILE = "VOCdevkit/VOC2012/SegmentationClass/{}.png"
CACHE_DIR = "voc2012"


class _Archive:
    """Holds no open file, so that it can be pickled, and forked workers share no position."""

    def __init__(self, path: str) -> None:
        with tarfile.open(path) as tar:
            self._path, self._spans = path, {entry.name: (entry.offset_data, entry.size) for entry in tar}

    def _read(self, name: str) -> bytes:
        if name not in self._spans:
            raise ValueError(f"{self._path} is not the archive of VOC 2012: it has no file {name}.")
        with tarfile.open(self._path) as tar:
            file: Any = tar.fileobj
            file.seek(self._spans[name][0])
            return file.read(self._spans[name][1])

    def names(self, flag: str) -> tuple[list[str], list[str]]:
        stems = list(filter(None, common._lines(self._read(SET_FILE.format(flag)))))
        return list(map(DATA_FILE.format, stems)), list(map(LABEL_FILE.format, stems))

    def images(self, *names: str) -> list[Any]:
        from sampan.vision.image import _opened

        return [_opened(f"{name} in {self._path}", self._read(name)) for name in names]


def reader_creator(filename: str, sub_name: str) -> common._Reader:
    """A reader of one of the archive's sets."""
    archive = _Archive(filename)
    return lambda: (tuple(map(np.array, archive.images(*names))) for names in zip(*archive.names(sub_name)))


def train() -> common._Reader:
    """VOC's set "trainval"."""
    return reader_creator(common.download(VOC_URL, CACHE_DIR, VOC_MD5), "trainval")


def test() -> common._Reader:
    """VOC's set "train"."""
    return reader_creator(common.download(VOC_URL, CACHE_DIR, VOC_MD5), "train")


def val() -> common._Reader:
    """VOC's set "val"."""
    return reader_creator(common.download(VOC_URL, CACHE_DIR, VOC_MD5), "val")
