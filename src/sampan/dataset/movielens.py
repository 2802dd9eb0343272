"""A million ratings of films (Harper and Konstan, 2015).

A sample is a user's id, sex, age and job, a film's id, genres and title words, and a rating [1] from -3 to 5.
"""

from __future__ import annotations

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.dataset import common

__all__: list[str] = []

URL, MD5 = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip", "c4d9eecfca2ab87c1945afe126590906"
age_table = [1, 18, 25, 35, 45, 50, 56]


class MovieInfo:
    """A film's id, genres and title."""

    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index, self.categories, self.title = int(index), categories, title

    def value(self) -> list[Any]:
        """The same, as ids."""
        return _catalogue().encoded(self)

    def __repr__(self) -> str:
        return f"<MovieInfo id({self.index}), title({self.title}), categories({self.categories})>"


class UserInfo:
    """A user's id, sex, place in `age_table` and job."""

    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        self.index, self.is_male, self.age, self.job_id = (
            int(index),
            gender == "M",
            age_table.index(int(age)),
            int(job_id),
        )

    def value(self) -> list[int]:
        """The same, as ids."""
        return [self.index, int(not self.is_male), self.age, self.job_id]

    def __repr__(self) -> str:
        sex = "FM"[self.is_male]
        return f"<UserInfo id({self.index}), gender({sex}), age({age_table[self.age]}), job({self.job_id})>"


class _Catalogue:
    """Words and genres are numbered in sorted order, so that every process gives them the same ids."""

    def __init__(self, path: str) -> None:
        self._path = path
        films = [
            MovieInfo(n, genres.split("|"), re.sub(r"\(\d+\)$", "", title)) for n, title, genres in self._rows("movies")
        ]
        self.films = {film.index: film for film in films}
        self.users = {int(row[0]): UserInfo(*row[:4]) for row in self._rows("users")}
        self.words = common._numbered(sorted({word for film in films for word in film.title.lower().split()}))
        self.genres = common._numbered(sorted({genre for film in films for genre in film.categories}))

    def _rows(self, name: str) -> Iterator[list[str]]:
        with zipfile.ZipFile(self._path) as archive, archive.open(f"ml-1m/{name}.dat") as file:
            yield from (line.decode("latin1").strip().split("::") for line in file if line.strip())

    def encoded(self, film: MovieInfo) -> list[Any]:
        return [
            film.index,
            [self.genres[genre] for genre in film.categories],
            [self.words[word] for word in film.title.lower().split()],
        ]

    def samples(self, is_test: bool, rand_seed: int = 0, test_ratio: float = 0.1) -> Iterator[list[Any]]:
        draws = np.random.RandomState(rand_seed)
        for user, film, stars, _ in self._rows("ratings"):
            if (draws.random() < test_ratio) == is_test:
                yield [*self.users[int(user)].value(), *self.encoded(self.films[int(film)]), [float(stars) * 2 - 5]]


@functools.lru_cache(maxsize=1)
def _catalogue_of(*_source: str) -> _Catalogue:
    return _Catalogue(_file())


def _catalogue() -> _Catalogue:
    return _catalogue_of(common.DATA_HOME, URL, MD5)


def train(**kwargs: Any) -> common._Reader:
    """The ratings that `test` leaves out, given the same `rand_seed` and `test_ratio`."""
    return lambda: _catalogue().samples(False, **kwargs)


def test(**kwargs: Any) -> common._Reader:
    """A random `test_ratio` of the ratings, by default a tenth, chosen by `rand_seed`."""
    return lambda: _catalogue().samples(True, **kwargs)


def get_movie_title_dict() -> dict[str, int]:
    """Ids for the words of titles."""
    return _catalogue().words


def movie_categories() -> dict[str, int]:
    """Ids for the genres."""
    return _catalogue().genres


def movie_info() -> dict[int, MovieInfo]:
    """The films, by id."""
    return _catalogue().films


def user_info() -> dict[int, UserInfo]:
    """The users, by id."""
    return _catalogue().users


def max_movie_id() -> int:
    """The largest id of a film."""
    return max(movie_info())


def max_user_id() -> int:
    """The largest id of a user."""
    return max(user_info())


def max_job_id() -> int:
    """The largest id of a job."""
    return max(user.job_id for user in user_info().values())


def _file() -> str:
    return common.download(URL, "movielens", MD5)


def fetch() -> None:
    """Downloads the data."""
    _file()
