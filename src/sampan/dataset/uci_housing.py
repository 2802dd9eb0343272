"""Boston house prices (Harrison and Rubinfeld, 1978). A sample is 13 scaled features and a price [1]."""

from __future__ import annotations

import numpy as np

from sampan._engine.core.types import Array
from sampan.dataset import common

__all__: list[str] = []

URL, MD5 = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data", "d4accdce7a25600298819f8e28e8d593"
feature_names = ["CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"]


def _rows(path: str, mode: str) -> Array:
    """The first four fifths, for "train", or the rest. Each feature is centred and divided by its range."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            table = np.array(file.read().split(), float).reshape(-1, 14)
        features = table[:, :-1]
        spread = np.ptp(features, axis=0)
    except ValueError as error:
        raise ValueError(f"{path} must hold rows of 14 numbers with spaces between them, but: {error}.") from error
    table[:, :-1] = (features - features.mean(0)) / np.where(spread, spread, 1)
    return np.split(table, [len(table) * 4 // 5])[mode != "train"]


def _reader(mode: str) -> common._Reader:
    rows = _rows(_file(), mode)
    return lambda: zip(rows[:, :-1], rows[:, -1:])


def train() -> common._Reader:
    """The first 404 samples."""
    return _reader("train")


def test() -> common._Reader:
    """The last 102 samples."""
    return _reader("test")


def predict_reader() -> tuple[Array]:
    """The features of the first test sample."""
    return next(test()())[:1]


def _file() -> str:
    return common.download(URL, "uci_housing", MD5)


def fetch() -> None:
    """Downloads the data."""
    _file()
