"""Errors that kernels find. A kernel only leaves a mark in the device's status word, which is read when a value is."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sampan._engine.core import errors
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.tensor import ghost
from sampan._engine.core.types import TensorType

_REMEMBERED, _KEPT_UP_TO = 64, 1 << 20  # runs, and bytes of each of their index tensors
_names: dict[str, int] = {}
_serials = itertools.count()


class _Run(NamedTuple):
    mark: int
    explain: Callable[..., Any]
    inputs: list[Any]  # an array, None, or only the type of an array that is not kept


def new_mark(name: str) -> int:
    """The high half says which op or function it is, and the low half which run."""
    return (_names.get(name) or _names.setdefault(name, next(_serials) + 1)) << 32 | next(_serials) & 0xFFFFFFFF


def _kept(array: Any) -> Any:
    if array is None or (array.dtype.kind in "iu" and array.nbytes <= _KEPT_UP_TO):
        return array
    return TensorType.of(array)


def _restored(kept: Any) -> Any:
    if isinstance(kept, TensorType):
        return ghost(kept.abstract())._data
    return kept.read() if isinstance(kept, DeviceArray) else kept


class Status:
    """One device's word. While it is set, no kernel changes an existing tensor, so a bad batch spoils no weight."""

    def __init__(self, session: Any) -> None:
        self._session, self._memory = session, session.allocate(8)
        self.address: int = self._memory.address
        session.clear(self.address, 8)
        self.is_unread = False  # a kernel that checks something has been queued since the last look
        self.ruin: Exception | None = None  # why no value on the device can be trusted any more
        self._runs: collections.deque[_Run] = collections.deque(maxlen=_REMEMBERED)

    def remember(self, mark: int, explain: Callable[..., Any], inputs: Sequence[Any]) -> None:
        """Keeps a run's indices for a while, so that the reference can say which was at fault."""
        self._runs.append(_Run(mark, explain, list(map(_kept, inputs))))

    def settle(self, everywhere: bool = False) -> None:
        """Waits for the current stream, and raises what has been found. It is raised once."""
        if self.ruin is not None:
            raise self.ruin
        if not self.is_unread:
            return
        session, runs = self._session, list(self._runs)
        self.is_unread = session.many_streams and not everywhere
        self._runs.clear()
        if mark := int(session.peek(self.address, 8).view(np.int64)[0]):
            session.clear(self.address, 8)
            self._raise(mark, runs)

    def _raise(self, mark: int, runs: list[_Run]) -> NoReturn:
        name = next(name for name, number in _names.items() if number == mark >> 32)
        error: Exception = errors.invalid_argument(name, "an index or a label is out of range.")
        for run in runs:
            if run.mark == mark:
                try:
                    run.explain(*map(_restored, run.inputs))
                except (ValueError, IndexError, ZeroDivisionError) as found:
                    error = found
        text, space, tag = str(error).rpartition(" (")
        late = (
            f" It was found on gpu:{self._session.device} after the call had returned: results since then are wrong, "
            "and no tensor has been changed in place. CUDA_LAUNCH_BLOCKING=1 raises it at the line at fault."
        )
        error.args = (f"{text}{late}{space}{tag}" if space else f"{tag}{late}",)
        raise errors.late(error) from None
