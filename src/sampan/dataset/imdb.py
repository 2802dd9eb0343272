"""Film reviews (Maas et al., 2011). A sample is a list of word ids, and 0 for praise or 1 for blame."""

from __future__ import annotations

import collections
import itertools
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sampan.dataset import common

__all__: list[str] = []

URL, MD5 = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz", "7c2ac02c03563afcf9b574c7e56c153a"

_Pattern = re.Pattern[str]
_PUNCTUATION = string.punctuation.encode()


def _pattern(modes: str = "train|test", kinds: str = "pos|neg") -> _Pattern:
    return re.compile(rf"aclImdb/({modes})/({kinds})/.*\.txt$")


def _reviews(path: str, pattern: _Pattern) -> Iterator[list[bytes]]:
    return (text.translate(None, _PUNCTUATION).lower().split() for _, text in common._members(path, pattern.match))


def _dictionary(path: str, pattern: _Pattern, cutoff: int) -> dict[Any, int]:
    return common._vocabulary(collections.Counter(itertools.chain.from_iterable(_reviews(path, pattern))), cutoff)


def _samples(path: str, patterns: Iterable[_Pattern], ids: Mapping[Any, int]) -> list[tuple[list[int], int]]:
    unknown = ids["<unk>"]
    labelled = ((words, label) for label, pattern in enumerate(patterns) for words in _reviews(path, pattern))
    return [([ids.get(word, unknown) for word in words], label) for words, label in labelled]


def tokenize(pattern: _Pattern) -> Iterator[list[bytes]]:
    """The words, as lower-case bytes, of each review whose name matches."""
    return _reviews(_file(), pattern)


def build_dict(pattern: _Pattern, cutoff: int) -> dict[Any, int]:
    """Ids for the words that occur more than `cutoff` times in the matching reviews, and for "<unk>"."""
    return _dictionary(_file(), pattern, cutoff)


def word_dict() -> dict[Any, int]:
    """Ids for the words that occur more than 150 times, and for "<unk>"."""
    return build_dict(_pattern(), 150)


def reader_creator(pos_pattern: _Pattern, neg_pattern: _Pattern, word_idx: Mapping[Any, int]) -> common._Reader:
    """A reader of the reviews that match the first pattern, and then of those that match the second."""
    return _samples(_file(), (pos_pattern, neg_pattern), word_idx).__iter__


def train(word_idx: Mapping[Any, int]) -> common._Reader:
    """The training reviews."""
    return reader_creator(_pattern("train", "pos"), _pattern("train", "neg"), word_idx)


def test(word_idx: Mapping[Any, int]) -> common._Reader:
    """The test reviews."""
    return reader_creator(_pattern("test", "pos"), _pattern("test", "neg"), word_idx)


def _file() -> str:
    return common.download(URL, "imdb", MD5)


def fetch() -> None:
    """Downloads the data."""
    _file()
