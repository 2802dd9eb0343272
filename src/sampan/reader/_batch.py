"""`paddle.batch`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sampan._checks import Arguments

_T = TypeVar("_T")


def check_readers(call: str, *readers: object) -> None:
    """Passing `reader()` for `reader` is a common slip, which would otherwise show only when the samples are read."""
    for reader in readers:
        Arguments(call).require(callable(reader), "reader", reader, "a function that gives the samples", TypeError)


def batch(
    reader: Callable[[], Iterable[_T]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[_T]]]:
    """Returns a reader of lists of `batch_size` samples. The last list may be shorter, unless it is dropped."""
    check_readers("batch", reader)
    size = int(batch_size)
    if size <= 0:
        raise ValueError(f"batch: batch_size must be a positive integer, but it is {batch_size}.")

    def batch_reader() -> Iterator[list[_T]]:
        samples = iter(reader())
        while (taken := list(itertools.islice(samples, size))) and (len(taken) == size or not drop_last):
            yield taken

    return batch_reader
