"""Datasets of text files, for `Executor.train_from_dataset`.

Each line is a sample. For each variable in turn it has a count, and then that many numbers.
"""

from __future__ import annotations

import contextlib
import os
import random
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.base._variable import Variable
from sampan.fluid.data_feeder import DataFeeder
from sampan.reader._batch import batch

__all__ = ["DatasetFactory", "InMemoryDataset", "QueueDataset"]

_Sample = list[list[Any]]
_TEXT: Any = {"encoding": "utf-8-sig", "errors": "replace"}


def _signed(token: str) -> int:
    """Ids are hashes of 64 bits with no sign, which an int64 holds bit for bit."""
    if not -(1 << 63) <= (number := int(token)) < 1 << 64:
        raise ValueError(f"{number} does not fit in 64 bits")
    return number - (1 << 64) * (number >= 1 << 63)


def _hint(self: Any, *args: Any, **kwargs: Any) -> None:
    """A hint about threads or queues, which changes no result."""


class QueueDataset:
    """Reads its files anew, in order, in each pass."""

    def __init__(self) -> None:
        self.filelist: list[Any] = []
        self._variables: list[Variable] = []
        self._batch_size, self._command = 1, "cat"

    set_thread = set_queue_num = set_fleet_send_batch_size = set_fleet_send_sleep_seconds = _hint

    def set_filelist(self, filelist: Iterable[Any]) -> None:
        Arguments("set_filelist").require(not isinstance(filelist, str), "filelist", filelist, "a list", TypeError)
        self.filelist = list(filelist)

    def set_batch_size(self, batch_size: int) -> None:
        Arguments("set_batch_size").count("batch_size", batch_size)
        self._batch_size = batch_size

    def set_pipe_command(self, pipe_command: str) -> None:
        """A shell command that gets each file as its input, and prints the samples."""
        self._command = pipe_command

    def set_use_var(self, var_list: Sequence[Variable]) -> None:
        ok = all(isinstance(x, Variable) and x.dtype.label in ("float32", "int64") for x in var_list)
        Arguments("set_use_var").require(ok, "var_list", var_list, "a list of float32 or int64 variables")
        self._variables = list(var_list)

    def _lines(self, path: Any) -> Iterator[str]:
        with open(path, **_TEXT) as file:
            if self._command.strip() == "cat":
                yield from file
                return
            with subprocess.Popen(self._command, shell=True, stdin=file, stdout=subprocess.PIPE, **_TEXT) as process:
                yield from process.stdout or ()
        if process.returncode:
            raise RuntimeError(f"dataset: `{self._command}` ended with status {process.returncode} on {path}.")

    def _parsed(self, line: str, readers: Sequence[Any]) -> _Sample:
        tokens, at, sample = line.split(), 0, []
        for variable, read in zip(self._variables, readers):
            if at >= len(tokens) or not 0 < (count := int(tokens[at])) < len(tokens) - at:
                raise ValueError(f"{variable.name} needs a positive count, and then that many numbers")
            sample.append(list(map(read, tokens[at + 1 : at + 1 + count])))
            at += 1 + count
        return sample

    def _samples(self) -> Iterator[_Sample]:
        Arguments("dataset").require(self._variables, "its variables", None, "given, with set_use_var")
        readers = [float if variable.dtype.inexact else _signed for variable in self._variables]
        for path in self.filelist:
            with contextlib.closing(self._lines(path)) as lines:  # type: ignore[type-var]
                for number, line in enumerate(lines, 1):
                    try:
                        if line.strip():
                            yield self._parsed(line, readers)
                    except ValueError as error:
                        raise ValueError(
                            f"dataset: cannot read line {number} of {os.fsdecode(path)}: {error}."
                        ) from None

    def _batches(self) -> Iterator[dict[str, Any]]:
        return map(DataFeeder(self._variables, None).feed, batch(self._samples, self._batch_size)())


class InMemoryDataset(QueueDataset):
    """Holds its samples, so they can be shuffled. As in Paddle, the zeros of a sequence are left out."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[_Sample] = []

    def load_into_memory(self) -> None:
        """Adds the samples of the files."""
        sparse = [bool(variable.lod_level) for variable in self._variables]
        self._held += [
            [[x for x in field if abs(x) >= 1e-6] if thinned else field for field, thinned in zip(sample, sparse)]
            for sample in super()._samples()
        ]

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        self.load_into_memory()

    wait_preload_done = _hint

    def local_shuffle(self) -> None:
        """Draws from Python's `random`."""
        random.shuffle(self._held)

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        alone = fleet is None or fleet.worker_num() == 1
        Arguments("global_shuffle").require(alone, "fleet", fleet, "None, or of one worker", NotImplementedError)
        self.local_shuffle()

    def release_memory(self) -> None:
        self._held = []

    def get_memory_data_size(self, fleet: Any = None) -> int:
        """The number of samples that this process holds."""
        alone = fleet is None or fleet.worker_num() == 1
        Arguments("get_memory_data_size").require(alone, "fleet", fleet, "None, or of one worker", NotImplementedError)
        return len(self._held)

    get_shuffle_data_size = get_memory_data_size

    def _samples(self) -> Iterator[_Sample]:
        return iter(self._held)


class DatasetFactory:
    def create_dataset(self, datafeed_class: str = "QueueDataset") -> Any:
        """A "QueueDataset" or an "InMemoryDataset"."""
        kinds = {kind.__name__: kind for kind in (QueueDataset, InMemoryDataset)}
        Arguments("create_dataset").choice("datafeed_class", datafeed_class, *kinds)
        return kinds[datafeed_class]()
