"""NCCL's calls. Each may block while it connects to the other ranks, and then only queues work on a stream."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

from sampan._engine.backends.cuda.libraries import Library
from sampan._engine.core import dtypes

ID_BYTES = 128
TYPES = {
    dtypes.int8: 0, dtypes.uint8: 1, dtypes.int32: 2, dtypes.int64: 4, dtypes.float16: 6, dtypes.float32: 7,
    dtypes.float64: 8, dtypes.bfloat16: 9,
}  # fmt: skip
REDUCTIONS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
BYTE = TYPES[dtypes.uint8]


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * ID_BYTES),)


def _explain(status: int) -> str:
    detail = (library.GetLastError(None) or b"").decode(errors="replace").strip()
    return library.GetErrorString(status).decode() + (f" ({detail})" if detail else "")


library: Library = Library(
    "NCCL",
    ("nccl", "libnccl.so.2"),
    "nccl",
    {
        "GetErrorString": "i>s", "GetLastError": "p>s", "GetUniqueId": "p", "CommInitRank": "piUi",
        "CommGetAsyncError": "pp", "CommDestroy": "p", "CommAbort": "p", "GroupStart": "", "GroupEnd": "",
        "AllReduce": "ppziipp", "Reduce": "ppziiipp", "ReduceScatter": "ppziipp", "Broadcast": "ppziipp",
        "AllGather": "ppzipp", "Send": "pziipp", "Recv": "pziipp",
    },
    _explain,
    U=UniqueId,
)  # fmt: skip


def unique_id() -> bytes:
    """One rank makes it, and all give it to `join`."""
    library.GetUniqueId(ctypes.byref(made := UniqueId()))
    return bytes(made)


def join(identity: bytes, size: int, place: int) -> int:
    """A communicator on this thread's device. It returns once all have called it."""
    return library.made("CommInitRank", size, UniqueId.from_buffer_copy(identity), place)


def check(communicator: int) -> None:
    """Raises what has gone wrong since the calls returned, such as a broken connection."""
    library.CommGetAsyncError(communicator, ctypes.byref(status := ctypes.c_int()))
    if status.value:
        raise library.failure("CommGetAsyncError", status.value)


@contextlib.contextmanager
def group() -> Iterator[None]:
    """The sends and receives in here go on together, so none waits for another."""
    library.GroupStart()
    try:
        yield
    finally:
        library.GroupEnd()
