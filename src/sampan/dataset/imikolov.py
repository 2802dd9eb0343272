"""Sentences of the Penn Treebank, as Mikolov prepared them for language models."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from sampan._checks import Arguments
from sampan.dataset import common

__all__: list[str] = []

URL, MD5 = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz", "30177ea32e27c525793142b6bf2c8e2d"


class DataType:
    """A sample is a tuple of n word ids, or a sentence's ids and the same one step on."""

    NGRAM = 1
    SEQ = 2


def _sentences(path: str, name: str) -> Iterator[list[Any]]:
    """Words are bytes, but the marks at each end are text."""
    return (["<s>", *line.split(), "<e>"] for line in common._member(path, name).splitlines())


def _dictionary(path: str, cutoff: int) -> dict[Any, int]:
    words = (word for part in ("train", "valid") for line in _sentences(path, f"/ptb.{part}.txt") for word in line)
    return common._vocabulary(collections.Counter(words), cutoff)


def _samples(path: str, name: str, ids: Mapping[Any, int], n: int, data_type: int) -> Iterator[Any]:
    check, unknown = Arguments("imikolov"), ids["<unk>"]
    check.require(data_type in (DataType.NGRAM, DataType.SEQ), "data_type", data_type, "NGRAM or SEQ", AssertionError)
    check.require(n >= 0 or data_type == DataType.SEQ, "an n-gram's length", n, "zero or more", AssertionError)
    for sentence in _sentences(path, name):
        line = [ids.get(word, unknown) for word in sentence]
        if data_type == DataType.NGRAM:
            yield from (tuple(line[start : start + n]) for start in range(len(line) - n + 1))
        elif not 0 < n < len(line) - 1:
            yield line[:-1], line[1:]


def build_dict(min_word_freq: int = 50) -> dict[Any, int]:
    """Ids for the words that occur more than `min_word_freq` times, and for "<unk>"."""
    return _dictionary(_file(), min_word_freq)


def train(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> common._Reader:
    """The training set: its n-grams, or its sentences of up to `n` words (or all, if that is not positive)."""
    return lambda: _samples(_file(), "/ptb.train.txt", word_idx, n, data_type)


def test(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> common._Reader:
    """The validation set: its n-grams, or its sentences of up to `n` words (or all, if that is not positive)."""
    return lambda: _samples(_file(), "/ptb.valid.txt", word_idx, n, data_type)


def _file() -> str:
    return common.download(URL, "imikolov", MD5)


def fetch() -> None:
    """Downloads the data."""
    _file()
