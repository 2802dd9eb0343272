"""The test set of CoNLL 2005, for labelling semantic roles.

A sample is nine lists as long as the sentence: its words, the five words around the predicate (each repeated), the
predicate, a mark on those five places, and the labels.
"""

from __future__ import annotations

import functools
import gzip
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from sampan.dataset import common

__all__: list[str] = []

_FOLDER = "http://paddlemodels.bj.bcebos.com/conll05st"
DATA_URL, DATA_MD5 = _FOLDER + "/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc"
WORDDICT_URL, WORDDICT_MD5 = _FOLDER + "%2FwordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL, VERBDICT_MD5 = _FOLDER + "%2FverbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL, TRGDICT_MD5 = _FOLDER + "%2FtargetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL, EMB_MD5 = _FOLDER + "%2Femb", "bf436eb0faa1f6f9103017f8be57cdb7"
UNK_IDX = 0

_Ids = dict[str, int]


def load_dict(filename: str) -> _Ids:
    """Numbers the lines of a file."""
    with open(filename, "rb") as file:
        return common._numbered(common._lines(file.read()))


def load_label_dict(filename: str) -> _Ids:
    """Numbers B- and I- of each role in the file, in sorted order, and then O."""
    roles = sorted({line[2:] for line in load_dict(filename) if line.startswith(("B-", "I-"))})
    return common._numbered([*[prefix + role for role in roles for prefix in ("B-", "I-")], "O"])


def _tags(column: Iterable[str]) -> Iterator[str]:
    """From brackets, such as "(A0*", "*" and "*)", to B-A0, I-A0 and I-A0."""
    role = None
    for cell in column:
        if cell.startswith("("):
            role = cell[1:].partition("*")[0]
        yield "O" if role is None else ("B-" if cell.startswith("(") else "I-") + role
        if cell.endswith(")"):
            role = None


def _samples(path: str, word_ids: _Ids, verb_ids: _Ids, label_ids: _Ids) -> Iterator[tuple[list[Any], ...]]:
    files = [
        common._lines(gzip.decompress(common._member(path, f"/test.wsj.{kind}.gz"))) for kind in ("words", "props")
    ]
    for is_sentence, lines in itertools.groupby(zip(*files), key=lambda line: bool(line[1])):
        if not is_sentence:
            continue
        words, lemmas, *columns = zip(*[[word, *cells.split()] for word, cells in lines])
        ids, length = [word_ids.get(word, UNK_IDX) for word in ("bos", "bos", *words, "eos", "eos")], len(words)
        for verb, column in zip([lemma for lemma in lemmas if lemma != "-"], columns):
            tags = list(_tags(column))
            at = tags.index("B-V")
            repeated = [[each] * length for each in (*ids[at : at + 5], verb_ids.get(verb))]
            marks = [int(abs(place - at) <= 2) for place in range(length)]
            yield ids[2:-2], *repeated, marks, [label_ids.get(tag) for tag in tags]


def get_dict() -> tuple[_Ids, _Ids, _Ids]:
    """Ids for the words, the predicates and the labels."""
    words = load_dict(common.download(WORDDICT_URL, "conll05st", WORDDICT_MD5))
    verbs = load_dict(common.download(VERBDICT_URL, "conll05st", VERBDICT_MD5))
    return words, verbs, load_label_dict(common.download(TRGDICT_URL, "conll05st", TRGDICT_MD5))


def get_embedding() -> str:
    """The path of a file of trained word vectors."""
    return common.download(EMB_URL, "conll05st", EMB_MD5)


def test() -> common._Reader:
    """A sample for each predicate of each sentence."""
    return functools.partial(_samples, common.download(DATA_URL, "conll05st", DATA_MD5), *get_dict())


def fetch() -> None:
    """Downloads the files."""
    test()
    get_embedding()
