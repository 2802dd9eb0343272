"""The programs that a dataset's pipe command runs: they turn raw lines into the samples that `fluid.dataset` reads."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

from sampan._checks import Arguments
from sampan.reader._batch import batch

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]

_Reader = Callable[[], Iterable[Any]]


class DataGenerator:
    """A subclass defines `generate_sample`, and perhaps `generate_batch`."""

    batch_size_ = 32

    def set_batch(self, batch_size: int) -> None:
        """How many samples `generate_batch` gets at once."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> _Reader:
        """A reader of the samples in one line. Each is a list of (name, numbers) pairs."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample(line).")

    def generate_batch(self, samples: Sequence[Any]) -> _Reader:
        return lambda: iter(samples)

    def _gen_str(self, line: Any) -> str:
        raise NotImplementedError("DataGenerator: derive from MultiSlotDataGenerator instead.")

    def _print(self, lines: Iterable[str | None]) -> None:
        samples = (sample for line in lines for sample in self.generate_sample(line)() if sample is not None)
        for group in batch(lambda: samples, self.batch_size_)():
            sys.stdout.writelines(map(self._gen_str, self.generate_batch(group)()))

    def run_from_stdin(self) -> None:
        """Prints the samples of every line of the standard input."""
        self._print(sys.stdin)

    def run_from_memory(self) -> None:
        """Prints the samples of `generate_sample(None)`."""
        self._print([None])


class MultiSlotStringDataGenerator(DataGenerator):
    """For samples whose numbers are text already."""

    def _gen_str(self, line: Any) -> str:
        Arguments(self).require(isinstance(line, list | tuple), "a sample", line, "a list of (name, numbers) pairs")
        return " ".join(str(token) for _, values in line for token in (len(values), *values)) + "\n"


class MultiSlotDataGenerator(MultiSlotStringDataGenerator):
    """For samples of numbers, which must all have the same slots."""

    _slots: list[str] | None = None

    def _gen_str(self, line: Any) -> str:
        text, check = super()._gen_str(line), Arguments(self).require
        for name, values in line:
            ok = isinstance(values, list) and values and all(isinstance(value, Real) for value in values)
            check(ok, f"the slot {name}", values, "a list of numbers that is not empty")
        names = [name for name, _ in line]
        self._slots = self._slots or names
        check(names == self._slots, "the slots of a sample", names, f"those of the first, {self._slots}")
        return text
