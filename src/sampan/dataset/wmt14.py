"""English and French sentences of WMT 2014.

A sample is the source's ids between the marks of start and end, the target's after a start, and
the target's before an end.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan.dataset import common

__all__: list[str] = []

URL_TRAIN, MD5_TRAIN = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz", "0791583d57d5beb693b9414c5b36798c"
START, END, UNK = "<s>", "<e>", "<unk>"
UNK_IDX = 2
_LONGEST = 80


def _dictionaries(path: str, size: int, reverse: bool = False) -> tuple[dict[Any, Any], ...]:
    files = [common._lines(common._member(path, f"{side}.dict"))[: max(size, 0)] for side in ("src", "trg")]
    return tuple(dict(enumerate(words)) if reverse else common._numbered(words) for words in files)


def _pairs(path: str, name: str) -> Iterator[list[list[str]]]:
    """The words on each side of the tab. A line of any other form is passed over."""
    lines = (line.split("\t") for line in common._lines(common._member(path, name)))
    return ([side.split() for side in sides] for sides in lines if len(sides) == 2)


def _encoded(pair: Sequence[list[str]], dictionaries: Sequence[Mapping[str, int]]) -> tuple[list[int], ...]:
    source, target = (
        [ids.get(word, UNK_IDX) for word in (START, *words, END)] for words, ids in zip(pair, dictionaries)
    )
    return source, target[:-1], target[1:]


def reader_creator(tar_file: str, file_name: str, dict_size: int) -> common._Reader:
    """A reader of one file of the archive, without its pairs of more than 80 words."""

    def reader() -> Iterator[tuple[list[int], ...]]:
        dictionaries = _dictionaries(tar_file, dict_size)
        samples = (_encoded(pair, dictionaries) for pair in _pairs(tar_file, file_name))
        return (sample for sample in samples if max(len(sample[0]), len(sample[1]) - 1) <= _LONGEST)

    return reader


def train(dict_size: int) -> common._Reader:
    """The pairs for training, with the first `dict_size` words of each language."""
    return reader_creator(_file(), "train/train", dict_size)


def test(dict_size: int) -> common._Reader:
    """The pairs for testing, with the first `dict_size` words of each language."""
    return reader_creator(_file(), "test/test", dict_size)


def gen(dict_size: int) -> common._Reader:
    """The pairs for generation, with the first `dict_size` words of each language."""
    return reader_creator(_file(), "gen/gen", dict_size)


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], ...]:
    """For the source and the target: the words by id or, without `reverse`, the ids by word."""
    return _dictionaries(_file(), dict_size, reverse)


def _file() -> str:
    return common.download(URL_TRAIN, "wmt14", MD5_TRAIN)


def fetch() -> None:
    """Downloads the data."""
    _file()
