"""The samples of `paddle.dataset`'s readers, held in memory and given as tuples of arrays."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

import sampan
from sampan._checks import Arguments
from sampan.dataset import common, conll05, imdb, imikolov, movielens, uci_housing, wmt14, wmt16
from sampan.io import Dataset

_MODES = ("train", "test")


class _Samples(Dataset[Any]):
    data: Any

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(map(np.array, self.data[idx]))

    def __len__(self) -> int:
        return len(self.data)


class UCIHousing(_Samples):
    """Boston house prices: 13 scaled features and a price [1]."""

    def __init__(self, data_file: str | None = None, mode: str = "train", download: bool = True) -> None:
        self.mode, self.dtype = common._mode(self, mode, _MODES), sampan.get_default_dtype()
        self.data_file = common._located(
            self, "data_file", data_file, download, uci_housing.URL, "uci_housing", uci_housing.MD5
        )
        self.data = uci_housing._rows(self.data_file, self.mode)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(np.split(self.data[idx].astype(self.dtype), [-1]))


class Imdb(Dataset[Any]):
    """Film reviews: word ids, and [0] for praise or [1] for blame. Words of `cutoff` uses or fewer are "<unk>"."""

    def __init__(
        self, data_file: str | None = None, mode: str = "train", cutoff: int = 150, download: bool = True
    ) -> None:
        self.mode = common._mode(self, mode, _MODES)
        self.data_file = common._located(self, "data_file", data_file, download, imdb.URL, "imdb", imdb.MD5)
        self.word_idx = imdb._dictionary(self.data_file, imdb._pattern(), cutoff)
        samples = imdb._samples(
            self.data_file, [imdb._pattern(self.mode, kind) for kind in ("pos", "neg")], self.word_idx
        )
        self.docs, self.labels = [words for words, _ in samples], [label for _, label in samples]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        return np.array(self.docs[idx], np.int64), np.array([self.labels[idx]], np.int64)

    def __len__(self) -> int:
        return len(self.docs)


class Imikolov(_Samples):
    """The Penn Treebank: "NGRAM" gives `window_size` word ids, and "SEQ" a sentence and the same one step on."""

    def __init__(
        self,
        data_file: str | None = None,
        data_type: str = "NGRAM",
        window_size: int = -1,
        mode: str = "train",
        min_word_freq: int = 50,
        download: bool = True,
    ) -> None:
        self.mode, self.window_size, self.min_word_freq = common._mode(self, mode, _MODES), window_size, min_word_freq
        self.data_type = common._mode(self, data_type, ("ngram", "seq"), "data_type").upper()
        self.data_file = common._located(self, "data_file", data_file, download, imikolov.URL, "imikolov", imikolov.MD5)
        self.word_idx, kind = (
            imikolov._dictionary(self.data_file, min_word_freq),
            getattr(imikolov.DataType, self.data_type),
        )
        self.data = list(imikolov._samples(self.data_file, f"/ptb.{self.mode}.txt", self.word_idx, window_size, kind))

    def word_count(self, f: Any, word_freq: Any = None) -> Any:
        """Adds the words of a file's lines to the counts, with a mark for each end of a line."""
        counts = collections.defaultdict(int) if word_freq is None else word_freq
        for word in (word for line in f for word in (*line.split(), "<s>", "<e>")):
            counts[word] += 1
        return counts


class Movielens(_Samples):
    """Ratings: a user's id, sex, age and job, a film's id, genres and title words, and a rating from -3 to 5."""

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        test_ratio: float = 0.1,
        rand_seed: int = 0,
        download: bool = True,
    ) -> None:
        self.mode, self.test_ratio, self.rand_seed = common._mode(self, mode, _MODES), test_ratio, rand_seed
        self.data_file = common._located(
            self, "data_file", data_file, download, movielens.URL, "sentiment", movielens.MD5
        )
        catalogue = movielens._Catalogue(self.data_file)
        self.movie_info, self.user_info = catalogue.films, catalogue.users
        self.movie_title_dict, self.categories_dict = catalogue.words, catalogue.genres
        samples = catalogue.samples(self.mode == "test", rand_seed, test_ratio)
        self.data = [[*[[number] for number in sample[:5]], *sample[5:]] for sample in samples]


class Conll05st(_Samples):
    """The test set of CoNLL 2005, in the form that `paddle.dataset.conll05` describes."""

    def __init__(
        self,
        data_file: str | None = None,
        word_dict_file: str | None = None,
        verb_dict_file: str | None = None,
        target_dict_file: str | None = None,
        emb_file: str | None = None,
        download: bool = True,
    ) -> None:
        def located(name: str, path: str | None, source: str) -> str:
            url, md5 = getattr(conll05, f"{source}_URL"), getattr(conll05, f"{source}_MD5")
            return common._located(self, name, path, download, url, "conll05st", md5)

        self.data_file, self.emb_file = located("data_file", data_file, "DATA"), located("emb_file", emb_file, "EMB")
        self.word_dict = conll05.load_dict(located("word_dict_file", word_dict_file, "WORDDICT"))
        self.predicate_dict = conll05.load_dict(located("verb_dict_file", verb_dict_file, "VERBDICT"))
        self.label_dict = conll05.load_label_dict(located("target_dict_file", target_dict_file, "TRGDICT"))
        self.data = list(conll05._samples(self.data_file, *self.get_dict()))

    def get_dict(self) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """Ids for the words, the predicates and the labels."""
        return self.word_dict, self.predicate_dict, self.label_dict

    def get_embedding(self) -> str:
        """The path of a file of trained word vectors."""
        return self.emb_file


class WMT14(_Samples):
    """English to French: the source's ids, the target's after a start mark, and the target's before an end mark."""

    def __init__(
        self, data_file: str | None = None, mode: str = "train", dict_size: int = -1, download: bool = True
    ) -> None:
        self.mode, self.dict_size = common._mode(self, mode, (*_MODES, "gen")), dict_size
        Arguments(self).count("dict_size", dict_size, AssertionError)
        self.data_file = common._located(
            self, "data_file", data_file, download, wmt14.URL_TRAIN, "wmt14", wmt14.MD5_TRAIN
        )
        self.src_dict, self.trg_dict = self.get_dict()
        self.data = list(wmt14.reader_creator(self.data_file, f"{self.mode}/{self.mode}", dict_size)())

    def get_dict(self, reverse: bool = False) -> tuple[dict[Any, Any], ...]:
        """For the source and the target: the ids by word or, with `reverse`, the words by id."""
        return wmt14._dictionaries(self.data_file, self.dict_size, reverse)


class WMT16(_Samples):
    """From `lang`, "en" or "de", to the other, in the form of WMT14."""

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        src_dict_size: int = -1,
        trg_dict_size: int = -1,
        lang: str = "en",
        download: bool = True,
    ) -> None:
        self.mode, self.lang = common._mode(self, mode, (*_MODES, "val")), lang
        Arguments(self).count("src_dict_size", src_dict_size, AssertionError)
        Arguments(self).count("trg_dict_size", trg_dict_size, AssertionError)
        self.src_dict_size, self.trg_dict_size = src_dict_size, trg_dict_size
        self.data_file = common._located(
            self, "data_file", data_file, download, wmt16.DATA_URL, "wmt16", wmt16.DATA_MD5
        )
        self.src_dict, self.trg_dict = self.get_dict(lang), self.get_dict("de" if lang == "en" else "en")
        self.data = list(
            wmt16.reader_creator(self.data_file, f"wmt16/{self.mode}", src_dict_size, trg_dict_size, lang)()
        )

    def get_dict(self, lang: str, reverse: bool = False) -> dict[Any, Any]:
        """One language's ids by word or, with `reverse`, its words by id."""
        size = self.src_dict_size if lang == self.lang else self.trg_dict_size
        return wmt16._dictionary(self.data_file, wmt16._column(lang), size, reverse)
