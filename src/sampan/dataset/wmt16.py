"""English and German captions of WMT 2016 (Multi30k). Samples have the form of those of `wmt14`."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from sampan._checks import Arguments
from sampan.dataset import common, wmt14

__all__: list[str] = []

DATA_URL, DATA_MD5 = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz", "0c38be43600334966403524a40dcd81e"
TOTAL_EN_WORDS, TOTAL_DE_WORDS = 11250, 19220
START_MARK, END_MARK, UNK_MARK = wmt14.START, wmt14.END, wmt14.UNK


def _column(lang: str) -> int:
    Arguments("wmt16").choice("the language", lang, "en", "de")
    return int(lang == "de")


def _dictionary(path: str, column: int, size: int, reverse: bool = False) -> dict[Any, Any]:
    counts = collections.Counter(word for pair in wmt14._pairs(path, "wmt16/train") for word in pair[column])
    size = min(size, (TOTAL_EN_WORDS, TOTAL_DE_WORDS)[column])
    words = [START_MARK, END_MARK, UNK_MARK, *[word for word, _ in counts.most_common(size - 3 if size >= 3 else None)]]
    return dict(enumerate(words)) if reverse else common._numbered(words)


def reader_creator(
    tar_file: str, file_name: str, src_dict_size: int, trg_dict_size: int, src_lang: str
) -> common._Reader:
    """A reader of one file of the archive."""
    first = _column(src_lang)

    def reader() -> Iterator[tuple[list[int], ...]]:
        ids = _dictionary(tar_file, first, src_dict_size), _dictionary(tar_file, 1 - first, trg_dict_size)
        return (wmt14._encoded(pair[::-1] if first else pair, ids) for pair in wmt14._pairs(tar_file, file_name))

    return reader


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> common._Reader:
    """The pairs for training, with the commonest words of each language."""
    return reader_creator(_file(), "wmt16/train", src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> common._Reader:
    """The pairs for testing, with the commonest words of each language."""
    return reader_creator(_file(), "wmt16/test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> common._Reader:
    """The pairs for validation, with the commonest words of each language."""
    return reader_creator(_file(), "wmt16/val", src_dict_size, trg_dict_size, src_lang)


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> dict[Any, Any]:
    """The ids of the three marks and the commonest words or, with `reverse`, those words by id."""
    column = _column(lang)
    return _dictionary(_file(), column, dict_size, reverse)


def _file() -> str:
    return common.download(DATA_URL, "wmt16", DATA_MD5)


def fetch() -> None:
    """Downloads the data."""
    _file()
