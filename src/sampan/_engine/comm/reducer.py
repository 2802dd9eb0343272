"""Decides which backward passes average a model's gradients, and sends each bucket as soon as it is complete."""

from __future__ import annotations

import collections
import itertools
import math
import weakref
from bisect import bisect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import backward, leaves
from sampan._engine.autodiff.sparse import densified, summed
from sampan._engine.comm import buckets, exchange
from sampan._engine.comm.buckets import Bucket
from sampan._engine.comm.channel import Channel
from sampan._engine.comm.collectives import collective
from sampan._engine.comm.exchange import Exchange, Held
from sampan._engine.core import devices, dtypes, effects, tape
from sampan._engine.core.modes import mode
from sampan._engine.core.op import primitive
from sampan._engine.core.tensor import Tensor, ghost
from sampan._engine.core.types import Array, TensorType

_REMEMBERED = 64  # forward passes whose backward may still come

_reducers: weakref.WeakValueDictionary[int, Reducer] = weakref.WeakValueDictionary()  # by their channels' numbers


@dataclass(eq=False)
class _Forward:
    first: int  # the serials of the tape's nodes that it made lie between these
    last: int
    training: bool
    settled: bool = False  # an exchange has come since


def _gradient_type(parameter: Tensor) -> TensorType:
    return leaves.gradient_type(parameter).on(parameter._type.device)


def _dense(parameter: Tensor, gradient: Any) -> Any:
    """The gradient in the one form that all ranks can give it."""
    type_ = _gradient_type(parameter)
    dense = ghost(type_) if gradient is None else densified(gradient)
    return dense if dense.dtype is type_.dtype else ops.cast(dense, dtype=type_.dtype)


class Reducer:
    """`sparse` holds the ids of the parameters whose gradients are expected as rows. They get no place in a bucket."""

    def __init__(
        self, channel: Channel, parameters: Sequence[Tensor], sparse: Collection[int], limits: tuple[float, float]
    ) -> None:
        self.channel, self.parameters, self._limits = channel, list(parameters), limits
        self._bucketed = [at for at, x in enumerate(parameters) if not (x.stop_gradient or id(x) in sparse)]
        self._divided: tuple[list[TensorType], list[Bucket]] = [], []
        self._forwards: collections.deque[_Forward] = collections.deque(maxlen=_REMEMBERED)
        self._open: collections.deque[_Forward] = collections.deque(maxlen=_REMEMBERED)  # no backward has come yet
        self._skipped = 0
        self.walking = self._paused = False
        self.agreed: list[int] = []  # what the last exchange by an op settled
        _reducers[channel.number] = self
        backward.hooks.followers = _followers

    def buckets(self) -> list[Bucket]:
        """They follow the parameters, which amp may cast after the model was wrapped."""
        types = [_gradient_type(self.parameters[at]) for at in self._bucketed]
        if types != self._divided[0]:
            self._divided = types, buckets.divide(dict(zip(self._bucketed, types, strict=True)), *self._limits)
        return self._divided[1]

    # Which passes count

    def forward(self, run: Callable[[], Any], training: bool) -> Any:
        """Runs a forward pass whose backward is to be averaged."""
        first = tape.next_serial()
        result = run()
        made = self._arm(first, tape.next_serial(), training)
        if mode.tracer is not None:
            mode.tracer.spanning(lambda: None if made.settled else partial(self._arm, training=training))
        return result

    def _arm(self, first: int, last: int, training: bool) -> _Forward:
        self._forwards.append(made := _Forward(first, last, training))
        self._open.append(made)
        self._paused = False
        return made

    def pause(self) -> None:
        """A forward pass under no_sync has run. A backward that follows is its own, unless it reaches another."""
        self._paused = True
        if mode.tracer is not None:
            mode.tracer.spanning(lambda: lambda *_: self.pause())

    def claims(self, serials: Sequence[int], leaves: Collection[int]) -> bool:
        """Whether a backward pass over these nodes is one to average. A rank's loss need not come from the model."""
        reached = [each for each in self._forwards if bisect(serials, each.first) < bisect(serials, each.last)]
        if not reached and self._open and not self._paused:
            latest = self._open[-1]
            reached = [latest] if latest.training or any(id(x) in leaves for x in self.parameters) else []
        for each in set(reached).intersection(self._open):
            each.settled = True
            self._open.remove(each)
        return bool(reached)

    def skipped(self) -> int:
        """How many training passes so far got no backward. Ranks that differ in this are at different steps."""
        while self._open:
            each = self._open.pop()
            each.settled, self._skipped = True, self._skipped + each.training
        return self._skipped

    # Averaging

    def give_up(self, sending: Exchange) -> None:
        """Completes the exchange of a backward that raised. The ranks stay in step only if all of them do this."""
        self.walking = False
        if self.channel.job.failure is None:
            for bucket in self.buckets()[len(sending.sent) :]:
                types = [_gradient_type(self.parameters[at]) for at in bucket.members]
                flat = np.zeros(sum(type_.size for type_ in types), types[0].dtype.numpy)
                device = types[0].device
                sending.send(flat if device is None else devices.send(flat, device), ours=True, background=False)
            sending.close([Held.NOTHING] * len(self.parameters), self.skipped(), failed=True)

    def packed(self, bucket: Bucket, gradients: Sequence[Any]) -> Any:
        """Takes a gradient or None for each member."""
        return buckets.pack(*[_dense(self.parameters[at], x) for at, x in zip(bucket.members, gradients, strict=True)])

    def average_by_ops(self) -> None:
        """Averages the gradients as they stand, in a way that a recording can repeat."""
        gradients = [x._grad for x in self.parameters]
        flats = [self.packed(bucket, [gradients[at] for at in bucket.members]) for bucket in self.buckets()]
        held = bytes(map(Held.of, gradients))
        outcome, *flats = average_buckets(
            *flats, ghost(TensorType((), dtypes.int64)), reducer=self.channel.number, held=held
        )
        outcome._read()  # what follows depends on it, so a recording must check it
        self.store(self.agreed, flats, Bucket.unpack)

    def store(self, agreed: Sequence[int], flats: Sequence[Any], piece: Callable[[Bucket, Any, int], Any]) -> None:
        """Gives each parameter the gradient that the ranks agreed on. One that no rank reached stays as it was."""
        averaged = {
            position: piece(bucket, flat, at)
            for bucket, flat in zip(self.buckets(), flats, strict=True)
            for at, position in enumerate(bucket.members)
            if agreed[position] == Held.DENSE
        }
        for position, (parameter, held) in enumerate(zip(self.parameters, agreed, strict=True)):
            if position in averaged:
                parameter._grad = averaged[position]
            elif held == Held.ZEROS and parameter._grad is None:
                parameter._grad = ghost(parameter._type)
            elif held == Held.ROWS:
                parameter._grad = exchange.average_rows(self.channel, parameter._grad, parameter._type)
            elif held > Held.ROWS:  # it was frozen or sparse when the buckets were made, or its bucket left too soon
                own = _dense(parameter, parameter._grad)
                parameter._grad = collective(own, channel=self.channel.number, kind="all_reduce", root=0, how="avg")


@primitive(outputs=["*out"], differentiable=False)
def average_buckets(*flats: TensorType, reducer: int, held: bytes, **turn: int) -> Sequence[TensorType]:
    """Takes the buckets and one spare input. Gives a digest of what the ranks agreed, and then the buckets."""
    return flats[-1], *flats[:-1]


@average_buckets.reference
def _(*flats: Array, reducer: int, held: bytes, **turn: int) -> Sequence[Array]:
    owner = _reducers[reducer]

    def run() -> tuple[list[Array], list[int]]:
        sending = Exchange(owner.channel)
        for flat in flats[:-1]:
            sending.send(flat, ours=False, background=False)
        return sending.finish(held, owner.skipped())

    averaged, owner.agreed = effects.once((reducer, held), run)
    return np.array(exchange.digest(owner.agreed)), *averaged


average_buckets.fallible = average_buckets.effects = average_buckets.takes_device_arrays = True


class _AtTheEnd(backward.Follower):
    def __init__(self, reducer: Reducer) -> None:
        self._reducer, reducer.walking = reducer, True

    def finish(self) -> None:
        self._reducer.walking = False
        with tape.recording(False):
            self._reducer.average_by_ops()

    def abandon(self) -> None:
        self._reducer.give_up(Exchange(self._reducer.channel))


class _Overlapping(backward.Follower):
    """Backward runs the newest node first, so a leaf is complete once it has gone past the leaf's oldest user."""

    def __init__(self, reducer: Reducer, oldest_users: dict[int, int], oldest_python: float) -> None:
        self._reducer, self._exchange, reducer.walking = reducer, Exchange(reducer.channel), True
        self._buckets = reducer.buckets()
        self._before: dict[int, Any] = {}  # by position: the gradient that a parameter had when its bucket left
        self._stale: set[int] = set()

        def complete_below(bucket: Bucket) -> float:
            members = [reducer.parameters[at] for at in bucket.members]
            return min(-1 if x._hooks else oldest_users.get(id(x), math.inf) for x in members)

        # Python in a backward, such as a PyLayer's, may start a pass of its own that reaches any leaf.
        limits = itertools.accumulate(map(complete_below, self._buckets), min, initial=oldest_python)
        self._limits = [*itertools.islice(limits, 1, None), -1]

    def reaching(self, serial: int, arrived: backward.Arrived) -> None:
        while serial < self._limits[len(self._exchange.sent)]:
            bucket, totals = self._buckets[len(self._exchange.sent)], []
            with tape.recording(False):
                for position in bucket.members:
                    parameter = self._reducer.parameters[position]
                    held = self._before[position] = parameter._grad
                    fresh = arrived.get(id(parameter), (None, None))[1]
                    both = fresh is not None and Held.of(held) > Held.ZEROS
                    totals.append(summed(held, fresh) if both else held if fresh is None else fresh)
                self._exchange.send(self._reducer.packed(bucket, totals)._data, ours=True, background=True)

    def walked(self) -> None:
        self._stale = {at for at, held in self._before.items() if self._reducer.parameters[at]._grad is not held}

    def finish(self) -> None:
        reducer = self._reducer
        reducer.walking = False
        gradients = [x._grad for x in reducer.parameters]
        with tape.recording(False):
            for bucket in self._buckets[len(self._exchange.sent) :]:
                flat = reducer.packed(bucket, [gradients[at] for at in bucket.members])
                self._exchange.send(flat._data, ours=True, background=False)
            held = [Held.STALE if at in self._stale else Held.of(x) for at, x in enumerate(gradients)]
            flats, agreed = self._exchange.finish(held, reducer.skipped())
            reducer.store(agreed, flats, Bucket.lend)

    def abandon(self) -> None:
        self._reducer.give_up(self._exchange)


def _followers(roots: Sequence[Tensor]) -> list[backward.Follower]:
    if not (listening := [each for each in _reducers.values() if each._forwards and not each.walking]):
        return []
    nodes = backward.nodes_behind(roots)
    oldest_users = {id(x): -1 for x in roots}
    for node in reversed(nodes):
        oldest_users |= {id(edge[0]): node.serial for edge in node.edges if edge}
    serials = [node.serial for node in nodes]
    claimed = [each for each in listening if each.claims(serials, oldest_users)]
    if mode.tracer is not None or effects.are_owed():
        return [_AtTheEnd(each) for each in claimed]
    oldest_python = next((node.serial for node in nodes if node.runs_python), math.inf)
    return [_Overlapping(each, oldest_users, oldest_python) for each in claimed]
