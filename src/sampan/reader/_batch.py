"""`paddle.batch`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def batch(
    reader: Callable[[], Iterable[_T]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[_T]]]:
    """Returns a reader of lists of `batch_size` samples. The last list may be shorter, unless it is dropped."""
    size = int(batch_size)
    if size <= 0:
        raise ValueError(f"batch: batch_size must be a positive integer, but it is {batch_size}.")

    def batch_reader() -> Iterator[list[_T]]:
        samples = iter(reader())
        while (taken := list(itertools.islice(samples, size))) and (len(taken) == size or not drop_last):
            yield taken

    return batch_reader
