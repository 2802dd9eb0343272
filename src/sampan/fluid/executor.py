"""Running Programs."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan._engine.core.types import UNKNOWN
from sampan.base import compiler, executor
from sampan.base._nests import leaves
from sampan.base._program import Program, default_main_program
from sampan.base._scope import DenseTensor, Scope, global_scope, scope_guard
from sampan.base._variable import Variable
from sampan.fluid import _lod, _mode, _places
from sampan.fluid.lod_tensor import LoDTensorArray
from sampan.tensor import Tensor, to_tensor
from sampan.tensor._single import lenient

__all__ = ["Executor", "global_scope", "scope_guard"]

_CALL = "Executor.run"
_readers: weakref.WeakKeyDictionary[Program, tuple[int, list[str]]] = weakref.WeakKeyDictionary()


def _read_ahead(program: Program, feeds: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The feeds, each with the next batch of every reader whose variables are not fed."""
    variables = program.global_block().vars
    if _readers.get(program, (None,))[0] != program._version:
        _readers[program] = program._version, [name for name, each in variables.items() if hasattr(each, "_reader")]
    due = {vars(variables[name])["_reader"]: None for name in _readers[program][1] if name not in feeds[0]}
    batches = [[reader._next_feed() for reader in due] for _ in feeds]
    return [
        {**{name: value for batch in own for name, value in batch.items() if name in variables}, **feed}
        for own, feed in zip(batches, feeds)
    ]


def as_numpy(tensor: Any) -> Any:
    """The values of a LoDTensor, or of each in a list."""
    return list(map(as_numpy, tensor)) if isinstance(tensor, list) else lenient(np.array(tensor))


def _fetch_var(name: str, scope: Scope | None = None, return_numpy: bool = True) -> Any:
    if (held := (scope or global_scope()).find_var(name)) is None:
        raise AssertionError(f"_fetch_var: the scope has no {name}. Only persistable variables stay there.")
    return as_numpy(held) if return_numpy else held


class Executor(executor.Executor):
    """Compiles and runs Programs. Making one outside `dygraph.guard` enters static mode."""

    def __init__(self, place: Any = None) -> None:
        super().__init__(place)
        _mode.prefer_static()
        self._stages: weakref.WeakKeyDictionary[Program, _places.Stages] = weakref.WeakKeyDictionary()

    def run(  # type: ignore[override]
        self, program: Any = None, feed: Any = None, fetch_list: Any = None, feed_var_name: str = "feed",
        fetch_var_name: str = "fetch", scope: Scope | None = None, return_numpy: bool = True,
        use_program_cache: bool = False, return_merged: bool = True, use_prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Runs every op, and returns a value for each variable or name in `fetch_list`.

        A data-parallel program splits a dict among its places, or takes a list with a dict for each. The places'
        results are joined along the first axis or, without `return_merged`, listed.
        """
        check, program = Arguments(_CALL).require, default_main_program() if program is None else program
        plain = program._program if isinstance(program, compiler.CompiledProgram) else program
        check(isinstance(plain, Program), "program", program, "a Program or a CompiledProgram", TypeError)
        for fetch in leaves(fetch_list):
            if isinstance(fetch, Tensor):
                _mode.symbolic(_CALL, "a fetch", fetch)
        count = getattr(program, "_place_count", 0)
        feeds = list(feed) if isinstance(feed, list | tuple) else [{} if feed is None else feed]
        ok = 0 < len(feeds) <= max(count, 1) and all(isinstance(each, Mapping) for each in feeds)
        check(ok, "feed", feed, "a dict from names to arrays, or a list with one for each place", TypeError)
        if count > 1 and not isinstance(feed, list | tuple):
            feeds = _places.split(plain, feeds[0], count)
        feeds = _read_ahead(plain, feeds)
        if len(feeds) == 1:
            results = self._run(program, feeds[0], fetch_list, scope, return_numpy, use_prune)
            return results if return_merged or not count else [[result] for result in results]

        wanted = [] if fetch_list is None else list(executor._flattened(fetch_list))
        if use_prune or len(names := [name for name in wanted if isinstance(name, str)]) < len(wanted):
            raise errors.unimplemented(_CALL, "a program on several places cannot be pruned. Use clone(for_test=True).")
        if plain not in self._stages or self._stages[plain].version != plain._version:
            self._stages[plain] = _places.Stages(plain)
        found = self._stages[plain].run(self._run, feeds, names, scope or global_scope(), program._sums_gradients)
        results = [_places.merged(each) if return_merged else each for each in found]
        return as_numpy(results) if return_numpy else results

    def _run(
        self, program: Any, feed: Mapping[str, Any], fetch_list: Any, scope: Scope | None, return_numpy: bool = False,
        prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        plain = getattr(program, "_program", program)

        def execute(chosen: Program, feed: Any, fetches: Any) -> list[Any]:
            chosen = program if chosen is plain else chosen
            options = {"scope": scope, "return_numpy": return_numpy, "use_prune": prune}
            return executor.Executor.run(self, chosen, feed, fetches, **options)  # type: ignore[arg-type]

        return _lod.run(execute, plain, feed, fetch_list, return_numpy)

    def _taken(self, variable: Variable, value: Any) -> Any:
        """What `layers.data` declares is not checked, so an array may have other extents, or come flat."""
        if variable.need_check_feed or not variable.is_data or not isinstance(value, np.ndarray | DenseTensor):
            return super()._taken(variable, value)
        tensor, shape = value._held() if isinstance(value, DenseTensor) else to_tensor(value), variable._type.shape
        if tensor.dtype is not variable.dtype and tensor.dtype.kind == variable.dtype.kind:
            tensor = tensor.astype(variable.dtype)
        if tensor.ndim != len(shape) and shape.count(UNKNOWN) <= 1:
            size, known = tensor._type.size, abs(math.prod(shape))
            tensor = tensor.reshape(shape) if known and size % known == 0 and UNKNOWN in shape else tensor
        fits = tensor.ndim == len(shape) and tensor.dtype is variable.dtype and not variable.persistable
        return tensor if fits else super()._taken(variable, tensor)

    def _given(self, tensor: Any, return_numpy: bool) -> Any:
        if isinstance(tensor, tuple):
            items = [self._given(item, return_numpy) for item in tensor]
            return items if return_numpy else LoDTensorArray(items)
        return lenient(super()._given(tensor if tensor.ndim else tensor.reshape([1]), return_numpy))

    def train_from_dataset(
        self, program: Any = None, dataset: Any = None, scope: Scope | None = None, thread: int = 0,
        debug: bool = False, fetch_list: Any = None, fetch_info: Any = None, print_period: int = 100,
        fetch_handler: Any = None,
    ) -> None:  # fmt: skip
        """Runs the program on each batch in turn, and prints the fetches once in `print_period` of them."""
        check, fetches = Arguments("train_from_dataset").require, fetch_list or []
        check(hasattr(dataset, "_batches"), "dataset", dataset, "one from DatasetFactory", RuntimeError)
        check(fetch_handler is None, "fetch_handler", fetch_handler, "None", NotImplementedError)
        check(len(fetch_info or ()) == len(fetches), "fetch_info", fetch_info, "a label for each fetch", AssertionError)
        for number, feed in enumerate(dataset._batches(), 1):
            results = self.run(program, feed, fetches, scope=scope)
            for label, value in zip(fetch_info or (), results) if number % print_period == 0 else ():
                print(f"{label}: {value}")

    def infer_from_dataset(
        self, program: Any = None, dataset: Any = None, scope: Scope | None = None, thread: int = 0,
        debug: bool = False, fetch_list: Any = None, fetch_info: Any = None, print_period: int = 100,
        fetch_handler: Any = None,
    ) -> None:  # fmt: skip
        """The same. As in Paddle on one machine, a program that has updates still makes them."""
        self.train_from_dataset(
            program, dataset, scope, thread, debug, fetch_list, fetch_info, print_period, fetch_handler
        )
