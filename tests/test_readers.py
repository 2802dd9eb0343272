"""`paddle.batch` and `paddle.reader`."""

import os
import random

import numpy as np
import pytest

import sampan as paddle
from sampan import reader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def numbers():
    yield from range(5)


def failing():
    yield 1
    raise KeyError("broken")


def test_batch():
    assert list(paddle.batch(numbers, 2)()) == [[0, 1], [2, 3], [4]]
    assert list(paddle.batch(numbers, 2, drop_last=True)()) == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="positive"):
        paddle.batch(numbers, 0)


def test_shuffle_draws_as_paddle_does():
    expected = [[0, 1, 2], [3, 4]]
    random.seed(1)
    for run in expected:
        random.shuffle(run)
    random.seed(1)
    assert list(reader.shuffle(numbers, 3)()) == expected[0] + expected[1] != list(numbers())


def test_combining():
    pairs = reader.cache(reader.map_readers(lambda n: (n, None), reader.firstn(numbers, 2)))
    assert list(reader.chain(pairs, pairs)()) == [(0, None), (1, None)] * 2
    assert list(reader.compose(pairs, numbers, check_alignment=False)()) == [(0, None, 0), (1, None, 1)]
    with pytest.raises(reader.ComposeNotAligned, match="reader 0"):
        list(reader.compose(pairs, numbers)())


@pytest.mark.parametrize("ahead", [lambda r: reader.buffered(r, 1), lambda r: reader.xmap_readers(np.copy, r, 3, 2)])
def test_threads_pass_on_samples_and_errors(ahead):
    np.testing.assert_array_equal(list(ahead(lambda: np.eye(9))()), np.eye(9))
    with pytest.raises(KeyError, match="broken"):
        list(ahead(failing)())


@pytest.mark.parametrize("use_pipe", [True, False])
def test_processes_pass_on_samples_and_errors(use_pipe):
    def read(*readers):
        return list(reader.multiprocess_reader(readers, use_pipe)())

    assert read(numbers, lambda: [(7, 8)]) == [0, [7, 8] if use_pipe else (7, 8), 1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"(?s)reader 1 failed.*broken"):
        read(numbers, failing)
    with pytest.raises(ValueError, match="exit code 3"):
        read(lambda: os._exit(3))
