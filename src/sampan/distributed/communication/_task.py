"""Runs one collective for the API: now, in the background, or as an op of a graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff import inplace
from sampan._engine.comm import collectives, progress
from sampan._engine.comm.channel import Channel
from sampan._engine.core import errors, graph, tape, tracing, types, views
from sampan._engine.core.devices import DeviceArray, array_of
from sampan._engine.core.tensor import Tensor, from_array, wrap
from sampan._engine.ops import shapes
from sampan.distributed.communication.group import _checked
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor._arguments import check_tensor


class Task:
    """A collective that has been issued. Its results are in place after `wait()`, or any later wait in its group."""

    def __init__(self, call: Call, running: progress.Task | None, deliver: Callable[[Any], None]) -> None:
        self._group, self._running, self._deliver = call.group, running, deliver
        self._targets = [] if call.name == "recv" else call.targets  # its message may come only after a later send
        self._is_sync = running is None
        if running is not None:
            call.group._unfinished.append(self)

    def _settle(self, wait: bool) -> bool:
        if (running := self._running) is not None and (channel := self._group._channel) is not None:
            channel.progress.wait(running) if wait else channel.progress.poll(running)
            channel.job.check(running.call)
            if running.done:
                self._running = None
                self._group._unfinished.remove(self)
                with tape.recording(False):
                    self._deliver(collectives.landed(running.result))
        return self._running is None

    def wait(self, timeout: Any = None) -> bool:
        """The group's own timeout applies, so `timeout` must be None or zero."""
        if timeout:
            raise errors.unimplemented("wait", "a task has no timeout of its own. Give one to new_group().")
        for earlier in list(self._group._unfinished) if self._running is not None else ():
            if earlier is self:
                break
            earlier.is_completed()
        return self._settle(True)

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._settle(False)

    def is_sync(self) -> bool:
        return self._is_sync


class Call:
    """One call of the API, with its group. A rank outside the group has no `channel`, and does nothing."""

    def __init__(self, name: str, group: Any) -> None:
        self.name, self.group, self.check = name, _checked(name, group), Arguments(name).require
        self.channel: Any = self.group._channel
        self.targets: list[Tensor] = []  # what the call will write to
        if not self.group.is_member():
            warnings.warn(f"{name}: this rank is not in the group of {self.group.ranks}.", stacklevel=3)
        elif self.channel is None:
            raise errors.precondition_not_met(name, "its group has been destroyed, or the job has only one process.")

    def place(self, label: str, rank: Any) -> int:
        ranks = self.group.ranks
        self.check(isinstance(rank, Integral) and rank in ranks, label, rank, f"one of the group's ranks, {ranks}")
        return ranks.index(rank)

    def tensor(self, label: str, value: Any) -> Any:
        """Checks for a tensor, and lets earlier collectives of the group put their results in it first."""
        check_tensor(self.name, label, value)
        for earlier in list(self.group._unfinished):
            if any(_overlap(x, value) for x in earlier._targets):
                earlier.wait()
        return value

    def one_each(self, label: str, tensors: Any, like: Tensor | None = None) -> list[Any]:
        """Checks for a list with a tensor per member."""
        count = self.group.nranks
        self.check(isinstance(tensors, list | tuple), label, type(tensors), "a list of tensors", TypeError)
        self.check(len(tensors) == count, f"the length of {label}", len(tensors), f"{count}, the size of the group")
        for each in tensors:
            self.alike(f"each of {label}", self.tensor(f"each of {label}", each), each if like is None else like)
        return list(tensors)

    def alike(self, label: str, tensor: Tensor, like: Tensor) -> None:
        fits = tensor.dtype is like.dtype and types.same_shape(tensor._type.shape, like._type.shape)
        self.check(fits, label, str(tensor._type), f"a {like._type} tensor")

    def stacked(self, label: str, given: Any, like: Tensor) -> Any:
        """A tensor per member, or one that joins them along its first axis, as one with an axis for the members."""
        with tape.recording(False):
            if not isinstance(given, Tensor):
                return shapes.stack(*self.one_each(label, given, like), axis=0)
            self.joins(label, self.tensor(label, given), like)
            return ops.reshape(given, shape=(self.group.nranks, *like._type.shape))

    def joins(self, label: str, whole: Tensor, part: Tensor) -> None:
        count, size = self.group.nranks, part._type.size
        fits = whole.dtype is part.dtype and (
            types.UNKNOWN in (size, whole._type.size) or whole._type.size == size * count
        )
        self.check(fits, label, str(whole._type), f"{count} times a {part._type} tensor")

    def writer(self, target: Tensor) -> Callable[[Any], None]:
        if not graph.is_symbolic(target):
            views.check_writable(self.name, target._type)
        self.targets.append(target)

        def write(result: Any) -> None:
            same = result.ndim == target.ndim
            inplace.overwrite(self.name, target, result if same else shapes.reshape_like(result, target))

        return write

    def spreader(self, label: str, targets: Any, like: Tensor) -> Callable[[Any], None]:
        """What puts a result with an axis for the members into a list, which may be empty, or into one tensor."""
        if isinstance(targets, Tensor):
            self.joins(label, targets, like)
            return self.writer(targets)
        self.check(isinstance(targets, list), label, type(targets), "a list", TypeError)
        if not targets:
            targets += [ops.copy(views.detach(like)) for _ in range(self.group.nranks)]
        writers = list(map(self.writer, self.one_each(label, targets, like)))

        def spread(result: Any) -> None:
            for at, write in enumerate(writers):
                write(ops.subscript(result, index=(at,)))

        return spread

    def run(self, kind: str, x: Any, deliver: Callable[[Any], None], sync: bool, root: int = 0, how: str = "") -> Task:
        channel: Channel = self.channel
        if not sync and in_dynamic_mode():
            tracing.refuse(f"calls {self.name} with sync_op=False")
            running = collectives.start(channel, snapshot(x), kind, root, how, background=True)
            return Task(self, running, lambda result: deliver(arrived(result, x)))
        with tape.recording(False):
            result = collectives.collective(x, channel=channel.number, kind=kind, root=root, how=how)
            self.deliver_earlier()
            deliver(result)
        return Task(self, None, deliver)

    def run_steps(self, label: str, steps: progress.Steps, deliver: Callable[[Any], None], sync: bool) -> Task:
        """For what no graph can hold."""
        tracing.refuse(f"calls {self.name}")
        task = Task(self, self.channel.start(label, steps, background=not sync), deliver)
        if sync:
            task.wait()
        return task

    def deliver_earlier(self) -> None:
        for earlier in list(self.group._unfinished):
            earlier.is_completed()


def _overlap(a: Tensor, b: Tensor) -> bool:
    return not graph.is_symbolic(b) and views.may_overlap(a, b)


def snapshot(x: Tensor) -> Any:
    """The values as they are now, on the tensor's own device."""
    return np.array(x._read()) if x._type.device is None else array_of(x).copy()


def arrived(result: Any, like: Tensor) -> Any:
    return wrap(result, result.type) if type(result) is DeviceArray else from_array(result, like._type.device)


def nothing(_: Any) -> None:
    """Delivers no result."""


def lengths(call: Call, label: str, sizes: Sequence[int] | None, tensor: Tensor) -> list[int]:
    """The rows of a tensor that belong to each member."""
    count, rows = call.group.nranks, tensor.shape[0] if tensor.ndim else -1
    given = [rows // count] * count if sizes is None or not len(sizes) else list(map(int, sizes))
    rule = f"{count} sizes that add up to the {rows} rows of its tensor"
    call.check(len(given) == count and sum(given) == rows and min(given) >= 0, label, sizes or given, rule)
    return given
