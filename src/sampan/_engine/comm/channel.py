"""Collectives on arrays, among some of a job's ranks. Each first checks that all of them made the same call."""

from __future__ import annotations

import collections
import functools
import hashlib
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.comm import membership, transport, waits
from sampan._engine.comm.job import Job
from sampan._engine.comm.progress import Disagreement, Lane, Progress, Steps, Task
from sampan._engine.core import dtypes
from sampan._engine.core.types import Array, TensorType
from sampan._engine.runtime import buffers

_TEXT_BYTES = 320
_TAGS = {"data": 0, "meeting": 3}  # each takes three: the sender's words, the receiver's, and the payload
_WIDENED = {dtype.numpy: np.dtype(np.float32) for dtype in dtypes.HALVES} | {np.dtype(bool): np.dtype(np.int32)}

CHANNELS: weakref.WeakValueDictionary[int, Channel] = weakref.WeakValueDictionary()  # by number, for ops to name
_numbers = itertools.count()
_unused: list[Any] = []  # communicators to free, at a moment when MPI may be called
_made: collections.Counter[tuple[int, ...]] = collections.Counter()


@functools.cache
def world() -> Channel:
    """Joins the job, and returns the channel of all its ranks."""
    job = Job(membership.current())
    everyone = Channel(Progress(job), job.world.Dup(), "world", range(job.size), job.timeout)
    everyone.run("init_parallel_env()", everyone.barrier())
    transport.remove_shared_memory()
    return everyone


def joined() -> Job | None:
    return world().job if world.cache_info().currsize else None


@functools.lru_cache(maxsize=1024)
def _digest(call: str) -> Array:
    """Its maximum over ranks is itself only if all have the same."""
    number = int.from_bytes(hashlib.blake2b(call.encode(), digest_size=7).digest(), "little")
    return np.array([number, -number])


def _padded(text: str) -> Array:
    return np.frombuffer(text.encode()[:_TEXT_BYTES].ljust(_TEXT_BYTES), np.uint8)


def _text(padded: Array) -> str:
    return padded.tobytes().decode(errors="replace").rstrip()


def empty(shape: Sequence[int], dtype: Any) -> Array:
    return buffers.allocator(TensorType(tuple(shape), dtypes.BY_NUMPY[np.dtype(dtype)]).dense())()


def as_bytes(array: Array) -> Array:
    """The array's own memory, if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Channel:
    """`ranks` are the job's numbers for its members, and `place` is this rank's position among them.

    The methods that return Steps do nothing until they are given to `start` or `run`.
    """

    def __init__(self, progress: Progress, comm: Any, name: str, ranks: Sequence[int], timeout: float) -> None:
        self.progress, self.job, self._comm, self._mpi = progress, progress.job, comm, transport.library()
        self.ranks, self.size, self.place = list(ranks), len(ranks), list(ranks).index(progress.job.rank)
        self._lane, self.timeout = Lane(name, ranks, timeout), timeout
        self._pairs: dict[str, Lane] = {}
        self.number = next(_numbers)
        CHANNELS[self.number] = self

    def among(self, ranks: Sequence[int], purpose: str, timeout: float | None = None) -> Channel:
        """A new channel, which those ranks alone must all ask for."""
        everyone, leader, nothing = world(), ranks[0], np.empty(0, np.uint8)
        call = f"{purpose} of {waits.named(ranks)}"
        # Making a communicator blocks, so first see that all are there.
        for towards_leader in (True, False):
            for peer in ranks[1:] if self.job.rank == leader else [leader]:
                sends = towards_leader != (self.job.rank == leader)
                self.progress.wait(everyone.transfer(call, call, peer, sends, nothing, traffic="meeting"))
        with self.progress.lock:
            while _unused:
                _unused.pop().Free()
            group = everyone._comm.Get_group().Incl(list(ranks))
            comm = everyone._comm.Create_group(group, max(_TAGS.values()) + 3)
            comm.Set_errhandler(self._mpi.ERRORS_RETURN)
        _made[key := tuple(ranks)] += 1
        made = Channel(self.progress, comm, f"{hash(key)}.{_made[key]}", ranks, timeout or self._lane.timeout)
        weakref.finalize(made, _unused.append, comm)
        return made

    def start(self, call: str, steps: Steps, *, background: bool = True, checked: bool = True) -> Task:
        """`call` must say all that the ranks have to agree on."""
        steps = self._checked(call, steps) if checked else steps
        return self.progress.start(self._lane, call, steps, background=background)

    def run(self, call: str, steps: Steps) -> Any:
        return self.progress.wait(self.start(call, steps, background=False))

    def _checked(self, call: str, steps: Steps) -> Steps:
        ours, largest = _digest(call), np.empty(2, np.int64)
        yield self._comm.Iallreduce(ours, largest, self._mpi.MAX), 0
        if largest[0] == -largest[1]:
            return (yield from steps)
        callers = collections.defaultdict(list)
        for rank, text in zip(self.ranks, (yield from self.all_gather(_padded(call))), strict=True):
            callers[_text(text)].append(rank)
        calls = [f"{waits.named(ranks)} called {text}" for text, ranks in list(callers.items())[:4]]
        raise Disagreement(f"the ranks disagree: {', but '.join(calls)}")

    def barrier(self) -> Steps:
        """The check has made the ranks meet."""
        yield from ()
        return np.zeros((), bool)

    def all_reduce(self, x: Array, how: str, *, root: int | None = None, in_place: bool = False) -> Steps:
        """`how` is sum, avg, max, min or prod. With a `root`, only that member's result means anything."""
        wide = _WIDENED.get(x.dtype)
        source = np.asarray(x, wide, "C")
        result = source if in_place or source is not x else empty(x.shape, x.dtype)
        flat, operation = result.reshape(-1), getattr(self._mpi, "SUM" if how == "avg" else how.upper())
        given = self._mpi.IN_PLACE if result is source else source.reshape(-1)
        if root is None:
            yield self._comm.Iallreduce(given, flat, operation), source.nbytes
        elif root == self.place:
            yield self._comm.Ireduce(given, flat, operation, root), source.nbytes
        else:
            yield self._comm.Ireduce(source.reshape(-1), None, operation, root), source.nbytes
            return np.array(x)
        return self._finished(result, x.dtype, how)

    def _finished(self, total: Array, dtype: Any, how: str) -> Array:
        with np.errstate(all="ignore"):
            if how == "avg":
                (np.floor_divide if total.dtype.kind in "iu" else np.divide)(total, self.size, out=total)
            return total.astype(dtype, copy=False)

    def reduce_scatter(self, x: Array, how: str) -> Steps:
        source = np.asarray(x, _WIDENED.get(x.dtype), "C")
        result, operation = empty(x.shape[1:], source.dtype), getattr(self._mpi, "SUM" if how == "avg" else how.upper())
        yield self._comm.Ireduce_scatter_block(source.reshape(-1), result.reshape(-1), operation), source.nbytes
        return self._finished(result, x.dtype, how)

    def broadcast(self, x: Array, root: int) -> Steps:
        result = empty(x.shape, x.dtype)
        if root == self.place:
            result[...] = x
        yield self._comm.Ibcast(as_bytes(result), root), result.nbytes
        return result

    def all_gather(self, x: Array) -> Steps:
        source, result = as_bytes(x), empty((self.size, *x.shape), x.dtype)
        yield self._comm.Iallgather(source, as_bytes(result)), result.nbytes
        return result

    def gather(self, x: Array, root: int) -> Steps:
        source, result = as_bytes(x), np.zeros((self.size, *x.shape), x.dtype)  # untouched pages cost nothing
        yield self._comm.Igather(source, as_bytes(result) if root == self.place else None, root), result.nbytes
        return result

    def scatter(self, x: Array, root: int) -> Steps:
        source, result = as_bytes(x) if root == self.place else None, empty(x.shape[1:], x.dtype)
        yield self._comm.Iscatter(source, as_bytes(result), root), x.nbytes
        return result

    def alltoall(self, x: Array) -> Steps:
        source, result = as_bytes(x), empty(x.shape, x.dtype)
        yield self._comm.Ialltoall(source, as_bytes(result)), x.nbytes
        return result

    def exchange(self, data: Array, spans: Sequence[tuple[int, int]]) -> Steps:
        """Sends each member the bytes at (start, length), and returns what each sent, whatever its length."""
        starts, lengths = np.array(spans, np.int64).T.copy()
        incoming = yield from self.alltoall(lengths)
        ends = np.cumsum(incoming)
        result = empty((int(ends[-1]),), np.uint8)
        sent = [data, (lengths.tolist(), starts.tolist()), self._mpi.BYTE]
        received = [result, (incoming.tolist(), (ends - incoming).tolist()), self._mpi.BYTE]
        yield self._comm.Ialltoallv(sent, received), result.nbytes + data.nbytes
        return np.split(result, ends[:-1])

    def share(self, data: Array) -> Steps:
        """Every member's bytes, whatever their lengths."""
        return self.exchange(data, [(0, len(data))] * self.size)

    def transfer(
        self, call: str, what: str, peer: int, sends: bool, x: Array, *, traffic: str = "data", background: bool = False
    ) -> Task:
        """Sends `x` to the member at `peer`, or receives its like. It ends only when both have come."""
        steps = self.message(what, peer, sends, x, traffic)
        return self.start_pair(call, peer, sends, steps, traffic=traffic, background=background)

    def start_pair(
        self, call: str, peer: int, sends: bool, steps: Steps, *, traffic: str = "data", background: bool = False
    ) -> Task:
        """`start`, for steps that begin with a `message`."""
        ends = [self.job.rank, self.ranks[peer]][:: 1 if sends else -1]
        name = f"{self._lane.name} {traffic} {ends}"
        lane = self._pairs.get(name + str(sends)) or Lane(name, ends, self._lane.timeout)
        self._pairs[name + str(sends)] = lane
        return self.progress.start(lane, call, steps, background=background)

    def message(self, what: str, peer: int, sends: bool, x: Array, traffic: str = "data") -> Steps:
        ours, theirs, tag = _padded(what), np.empty(_TEXT_BYTES, np.uint8), _TAGS[traffic]
        said = self._comm.Isend(ours, peer, tag + (not sends))
        yield self._comm.Irecv(theirs, peer, tag + sends), 0
        yield said, 0
        if _text(theirs) != _text(ours):
            sides = sorted([(not sends, self.job.rank, what), (sends, self.ranks[peer], _text(theirs))])
            raise Disagreement(
                "the ranks disagree: rank {1} sends {2}, but rank {4} expects {5}".format(*sides[0], *sides[1])
            )
        result = x if sends else empty(x.shape, x.dtype)
        payload = as_bytes(result)
        yield (self._comm.Isend if sends else self._comm.Irecv)(payload, peer, tag + 2), x.nbytes
        return np.zeros((), bool) if sends else result
