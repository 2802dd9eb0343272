"""From lists of samples to feeds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan.base._program import Program, default_main_program
from sampan.base._variable import Variable
from sampan.base.data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from sampan.fluid.lod_tensor import LoDTensor, _holder
from sampan.framework._places import as_place
from sampan.reader._batch import batch
from sampan.static import cpu_places

__all__ = ["DataFeeder", "check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]

_Feed = dict[str, LoDTensor]


def _stacked(variable: Variable, lod_level: int, items: Sequence[Any]) -> LoDTensor:
    lengths, shape = [], variable.shape
    try:
        for _ in range(lod_level):
            lengths.append([len(sequence) for sequence in items])
            items = [item for sequence in items for item in sequence]
        array = np.array(items, variable.dtype.numpy)
        if array.ndim != len(shape) and shape.count(-1) <= 1:
            array = array.reshape(shape)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"DataFeeder: the samples do not fit {variable.name}, which is {variable._type} with "
            f"lod_level={lod_level}: {error}"
        ) from None
    return _holder(array, lengths)


class DataFeeder:
    """Each sample has a field for each variable of `feed_list`. With a lod_level, a field is a sequence."""

    def __init__(self, feed_list: Sequence[Variable | str], place: Any, program: Program | None = None) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(each) if isinstance(each, str) else each for each in feed_list]
        ok = all(isinstance(each, Variable) for each in self._variables)
        Arguments(self).require(ok, "feed_list", feed_list, "a list of Variables or of their names", TypeError)
        as_place("DataFeeder", place)
        self.place, self.feed_names = place, [each.name for each in self._variables]
        self.feed_lod_level = [each.lod_level for each in self._variables]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> _Feed:
        """The samples as one batch, by the names of the variables."""
        samples, count = list(iterable), len(self._variables)
        if sizes := {len(sample) for sample in samples} - {count}:
            raise AssertionError(f"DataFeeder: a sample has {min(sizes)} fields, but there are {self.feed_names}.")
        return {
            variable.name: _stacked(variable, levels, [sample[at] for sample in samples])
            for at, (variable, levels) in enumerate(zip(self._variables, self.feed_lod_level))
        }

    def feed_parallel(self, iterable: Sequence[Any], num_places: int | None = None) -> Iterator[_Feed]:
        """A feed for each place, from a list of samples for each."""
        count = len(cpu_places(num_places))
        Arguments("feed_parallel").require(len(iterable) == count, "the number of batches", len(iterable), str(count))
        return map(self.feed, iterable)

    def decorate_reader(
        self, reader: Callable[[], Iterable[Any]], multi_devices: bool, num_places: int | None = None,
        drop_last: bool = True,
    ) -> Callable[[], Iterator[Any]]:  # fmt: skip
        """A reader of feeds or, with `multi_devices`, of lists with a feed for each place."""

        def feeds() -> Iterator[_Feed]:
            return map(self.feed, reader())

        return batch(feeds, len(cpu_places(num_places)), drop_last) if multi_devices else feeds
