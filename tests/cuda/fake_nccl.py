"""A stand-in for NCCL between processes that each simulate a machine. They pass files through a folder in TMPDIR.

A call runs only when its own rank waits for it, or once another rank has begun its side.
"""

import collections
import contextlib
import ctypes
import os
import pickle
import tempfile
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np

from cuda import native
from cuda.machine import Busy, require
from cuda.native import state
from sampan.jit._watching import _unwatched

CONSTANTS = {
    "ncclInt8": 0, "ncclUint8": 1, "ncclInt32": 2, "ncclInt64": 4, "ncclFloat16": 6, "ncclFloat32": 7, "ncclFloat64": 8,
    "ncclBfloat16": 9, "ncclSum": 0, "ncclProd": 1, "ncclMax": 2, "ncclMin": 3, "ncclAvg": 4, "ncclInvalidArgument": 4,
    "ncclInvalidUsage": 5, "ncclRemoteError": 6,
}  # fmt: skip
_DTYPES = {
    0: np.int8, 1: np.uint8, 2: np.int32, 4: np.int64, 6: np.float16, 7: np.float32, 8: np.float64,
    9: ml_dtypes.bfloat16,
}  # fmt: skip
_REDUCTIONS = [np.sum, np.prod, np.max, np.min, np.mean]

library = native.Library(CONSTANTS["ncclInvalidArgument"])
communicators = []  # a test may set `error` or `stalled` on one
_waiting = []  # for each call that has not begun: the files that it is to receive, its queue and its place there
_group = threading.local()


def _post(path, message):
    path.with_suffix(".part").write_bytes(pickle.dumps(message))
    path.with_suffix(".part").rename(path)


def _serve():
    for entry in list(_waiting):
        paths, queue, place = entry
        if (
            queue.finished < place
            and not any(comm.stalled for comm in communicators)
            and any(path.exists() for path in paths)
        ):
            with state.machine.lock, contextlib.suppress(Busy):
                queue.run(place)
        if queue.finished >= place:
            with contextlib.suppress(ValueError):  # another thread was first
                _waiting.remove(entry)


def _serve_for_ever():
    while state.machine is not None:
        _serve()
        time.sleep(0.002)


def _fetch(comm, path):
    """None after an abort, which ends a kernel with its work undone."""
    while not comm.aborted and (comm.stalled or not path.exists()):
        _serve()
        time.sleep(0.001)
    return None if comm.aborted else pickle.loads(path.read_bytes())


def _queue(comm, stream, calls):
    """Each call has what its two sides must agree on, what to give each peer, and what to do with what they give."""
    require(stream, "the default stream would hold up the computation")
    require(comm.device == state.machine.device and not comm.aborted, "the communicator cannot be used")
    planned = []
    for label, peers, give, take, _ in calls:
        comm.turns.update(lanes := [(peer, label[0]) for peer in peers])
        mirrored = {"send": "recv", "recv": "send"}.get(label[0], label[0])
        ours = [comm.folder / f"{comm.rank}-{peer}-{kind}-{comm.turns[peer, kind]}" for peer, kind in lanes]
        theirs = [comm.folder / f"{peer}-{comm.rank}-{mirrored}-{comm.turns[peer, kind]}" for peer, kind in lanes]
        planned.append((label, ours, theirs, give, take))

    def run():
        for label, ours, _, give, _ in planned:
            for path in ours:
                _post(path, (label[1:], give()))
        for label, _, theirs, _, take in planned:
            if None not in (messages := [_fetch(comm, path) for path in theirs]):
                require(all(said == label[1:] for said, _ in messages), f"the ranks disagree about {label}")
                take([values for _, values in messages])

    with state.machine.lock:  # to_static must not take our files for the program's own
        state.machine.enqueue(stream, lambda: _unwatched(run), [address for call in calls for address in call[4]])
        queue = state.machine.queue(stream)
        _waiting.append(([path for each in planned for path in each[2]], queue, queue.issued))


def _call(comm, stream, *call):
    if (calls := getattr(_group, "calls", None)) is None:
        return _queue(comm, stream, [call])
    return calls.append((comm, stream, call))


def _vector(address, count, type_):
    return native.window(address, (count,), _DTYPES[type_], (1,)) if count else np.empty(0, _DTYPES[type_])


def _collective(handle, stream, label, source, target, combine):
    """The source and the target are (address, count, type), or None where a rank has none."""
    comm = library.find(handle, "communicator")
    given, result = (each and _vector(*each) for each in (source, target))

    def take(parts):
        if result is not None:
            result[...] = combine(parts)

    addresses = [each[0] for each in (source, target) if each]
    _call(comm, stream, label, range(comm.size), lambda: given if given is None else given.copy(), take, addresses)


def _reduced(parts, operation):
    values = np.stack(parts)
    total = _REDUCTIONS[operation](values if values.dtype.kind in "iu" else values.astype(np.float64), 0)
    return total.astype(values.dtype)


@library.function("int", text=True)
def ncclGetErrorString(status):
    return f"status {status}"


@library.function("*", text=True)
def ncclGetLastError(_):
    return library.last_error


@library.function("*")
def ncclGetUniqueId(where):
    name = Path(tempfile.mkdtemp(prefix="nccl")).name.encode()
    ctypes.memmove(where, (b"\0\xff" + name).ljust(128, b" "), 128)  # a real one is not text either


@library.function("* int ncclUniqueId int")
def ncclCommInitRank(where, size, identity, rank):
    folder = Path(tempfile.gettempdir(), os.fsdecode(bytes(identity)[2:].strip()))
    comm = library.create(
        where, "communicator", folder=folder, size=size, rank=rank, device=state.machine.device, error=0, aborted=False,
        stalled=False, turns=collections.Counter(),
    )  # fmt: skip
    _post(folder / f"hello-{rank}", comm.device)
    if len({_fetch(comm, folder / f"hello-{peer}") for peer in range(size)}) < size:
        raise native.Status(CONSTANTS["ncclInvalidUsage"], "Duplicate GPU detected")
    if not communicators:
        threading.Thread(target=_serve_for_ever, daemon=True).start()
    communicators.append(comm)


@library.function("* *")
def ncclCommGetAsyncError(handle, where):
    ctypes.c_int.from_address(where).value = library.find(handle, "communicator").error


@library.function("*")
def ncclCommAbort(handle):
    (comm := library.find(handle, "communicator")).aborted = True
    library.destroy(handle, "communicator")
    (comm.folder / f"aborted-{comm.rank}").touch()


@library.function("*")
def ncclCommDestroy(handle):
    library.destroy(handle, "communicator")


@library.function("")
def ncclGroupStart():
    _group.calls = []


@library.function("")
def ncclGroupEnd():
    calls, _group.calls = _group.calls, None
    if calls:
        require(len({(id(comm), stream) for comm, stream, _ in calls}) == 1, "only one stream's group is simulated")
        _queue(*calls[0][:2], [call for _, _, call in calls])


@library.function("* * size_t int int * *")
def ncclAllReduce(source, target, count, type_, operation, handle, stream):
    ends = (source, count, type_), (target, count, type_)
    _collective(handle, stream, ("all_reduce", count, type_, operation), *ends, lambda x: _reduced(x, operation))


@library.function("* * size_t int int int * *")
def ncclReduce(source, target, count, type_, operation, root, handle, stream):
    ends = (source, count, type_), (target, count, type_) if library.find(handle, "communicator").rank == root else None
    _collective(handle, stream, ("reduce", count, type_, operation, root), *ends, lambda x: _reduced(x, operation))


@library.function("* * size_t int int * *")
def ncclReduceScatter(source, target, count, type_, operation, handle, stream):
    comm, label = library.find(handle, "communicator"), ("reduce_scatter", count, type_, operation)
    ends = (source, count * comm.size, type_), (target, count, type_)
    _collective(handle, stream, label, *ends, lambda x: _reduced(x, operation).reshape(comm.size, count)[comm.rank])


@library.function("* * size_t int int * *")
def ncclBroadcast(source, target, count, type_, root, handle, stream):
    ends = (source, count, type_) if library.find(handle, "communicator").rank == root else None, (target, count, type_)
    _collective(handle, stream, ("broadcast", count, type_, root), *ends, lambda parts: parts[root])


@library.function("* * size_t int * *")
def ncclAllGather(source, target, count, type_, handle, stream):
    ends = (source, count, type_), (target, count * library.find(handle, "communicator").size, type_)
    _collective(handle, stream, ("all_gather", count, type_), *ends, np.concatenate)


def _peer(handle, peer):
    comm = library.find(handle, "communicator")
    require(0 <= peer < comm.size, f"there is no rank {peer}")
    require(peer != comm.rank or getattr(_group, "calls", None) is not None, "a rank would wait for itself")
    return comm


@library.function("* size_t int int * *")
def ncclSend(source, count, type_, peer, handle, stream):
    given = _vector(source, count, type_)
    _call(_peer(handle, peer), stream, ("send", count, type_), [peer], given.copy, lambda _: None, [source])


@library.function("* size_t int int * *")
def ncclRecv(target, count, type_, peer, handle, stream):
    result = _vector(target, count, type_)
    label = "recv", count, type_
    _call(_peer(handle, peer), stream, label, [peer], lambda: None, lambda x: np.copyto(result, x[0]), [target])
