"""Runs a compiled step as one CUDA graph.

A graph holds addresses. So inputs that stay where they are, such as weights, are used in place, and those that have
been seen to move are copied in. A result is lent from the graph's own memory if its last value was gone by the next
run, as activations are, and copied out otherwise. Whatever breaks its habit changes sides, and the graph is made anew.
"""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cuda.launching import host_bytes
from sampan._engine.core import devices
from sampan._engine.core.devices import DeviceArray, Memory

if TYPE_CHECKING:
    from sampan._engine.backends.cuda.assemble import Program

_ALIGNMENT = 256
_CAPTURES = 8  # after that many, a step is too irregular to be worth a graph
_PACKED_UP_TO = 4096  # bytes; an input from the host that is no larger shares one upload with the others


class _Graph:
    """A capture, and all the memory that it addresses but for the inputs that stay."""

    def __init__(self, program: Program, arrays: Sequence[Any], moving: set[int], mark: int) -> None:
        session = self.session = program.session
        self.stream, self.program = session.stream, program
        self.staying = [(at, arrays[at].address) for at in program.layout.addressed if at not in moving]
        spans = {at: devices.span(program.inputs[at]) for at in moving}  # type: ignore[arg-type]
        self.rooms: list[tuple[int, int, int, int]] = []  # an input, its room's offset, and its own span
        size = self.packed = 0
        for at in sorted(moving, key=lambda at: spans[at][1] - spans[at][0]):
            low, high = spans[at]
            self.rooms.append((at, size, low, high - low))
            size += -(-(high - low) // _ALIGNMENT) * _ALIGNMENT
            self.packed = size if high - low <= _PACKED_UP_TO else self.packed
        self.inputs = session.allocate(size, program.request.name)
        # Between two stretches another thread may launch its graph, which would overwrite shared temporaries.
        is_split = any(isinstance(step, PythonStep) for step in program.steps)
        take = session.allocate if is_split else session.graph_scratch
        self.scratch = take(program.layout.scratch, program.request.name)
        self.blocks = list(map(program.allocate, range(len(program.own))))

        addresses = [0] * len(arrays)
        for at, address in self.staying:
            addresses[at] = address
        for at, offset, low, _ in self.rooms:
            addresses[at] = self.inputs.address + offset - low
        addresses += [*[block.address for block in self.blocks], self.scratch.address, 0]
        self.stretches: list[Callable[[], None]] = []
        self.workspaces, start = list[Memory](), 0
        # A collective meets the other ranks on the host, so it runs between two graphs.
        for on_host, steps in itertools.groupby(program.steps, lambda step: isinstance(step, PythonStep)):
            part = slice(start, start := start + len(list(steps)))
            launch = functools.partial(program.launch, addresses, (), mark, part)
            graph, workspaces = (None, []) if on_host else session.capture(launch)
            self.stretches.append(launch if graph is None else graph.launch)
            self.workspaces += workspaces

    def run(self, arrays: Sequence[Any]) -> None:
        session, start, types = self.session, self.inputs.address, self.program.inputs
        packed, later = None, []
        for at, offset, low, size in self.rooms:
            array = arrays[at]
            if type(array) is DeviceArray and array.memory.known is None:
                later.append((start + offset, array.address + low, size))
            elif offset < self.packed:
                packed = np.zeros(self.packed, np.uint8) if packed is None else packed
                packed[offset : offset + size] = host_bytes(array, types[at])  # type: ignore[arg-type]
            else:
                session.upload(start + offset, host_bytes(array, types[at]))  # type: ignore[arg-type]
        if packed is not None:
            session.upload(start, packed)
        for copy in later:
            session.copy(*copy)
        for launch in self.stretches:
            launch()
        for at, offset, low, size in self.rooms:
            if at in self.program.writes:
                session.copy(arrays[at].address + low, start + offset, size)


def _has_moved(array: DeviceArray, address: int) -> bool:
    memory = array.memory
    return (memory.known is not None and not memory.constant) or memory.address + array.offset != address


class Replay:
    """Stands in for `Program.queue`. The first run is an ordinary one, which lets the libraries set themselves up."""

    def __init__(self, program: Program) -> None:
        self._program, self._lock = weakref.proxy(program), threading.Lock()
        self._graph: _Graph | None = None
        self._seen: list[tuple[int, int]] | None = None  # the inputs that have stayed, with their addresses
        self._moving: set[int] = set()
        self._lent: dict[int, weakref.ref[Memory]] = {}
        self._kept: set[int] = set()  # the results that outlive the next run's start
        self._captures = 0

    def __call__(self, arrays: Sequence[Any], mark: int) -> list[Memory]:
        if self._captures > _CAPTURES or not self._lock.acquire(blocking=False):
            return self._program.queue(arrays, mark)
        try:
            return self._first(arrays, mark) if self._seen is None else self._again(self._seen, arrays, mark)
        finally:
            self._lock.release()

    def forget(self) -> None:
        """Frees the graph and its memory, unless it is being run."""
        if self._lock.acquire(blocking=False):
            self._graph = None
            self._lock.release()

    def _first(self, arrays: Sequence[Any], mark: int) -> list[Memory]:
        program = self._program
        self._moving = {at for at in program.layout.addressed if type(arrays[at]) is not DeviceArray}
        blocks = program.queue(arrays, mark)
        program.session.replays.add(self)
        self._seen = [(at, arrays[at].address) for at in program.layout.addressed if at not in self._moving]
        self._lent = dict(enumerate(map(weakref.ref, blocks)))
        return blocks

    def _learn(self, seen: list[tuple[int, int]], arrays: Sequence[Any]) -> None:
        if moved := [at for at, address in seen if _has_moved(arrays[at], address)]:
            self._moving.update(moved)
            self._seen, self._graph = [pair for pair in seen if pair[0] not in self._moving], None
        if alive := [number for number, memory in self._lent.items() if memory() is not None]:
            self._kept.update(alive)
            self._lent, self._graph = {}, None

    def _again(self, seen: list[tuple[int, int]], arrays: Sequence[Any], mark: int) -> list[Memory]:
        program, session = self._program, self._program.session
        self._learn(seen, arrays)
        if self._graph is None and not self._capture(arrays, mark):
            return program.queue(arrays, mark)
        graph: Any = self._graph
        if graph.stream != session.stream:  # its memory is safe only in the order of one stream
            return program.queue(arrays, mark)
        copies = {number: program.allocate(number) for number in self._kept}  # this may fail, so it comes first
        graph.run(arrays)
        results = []
        for number, block in enumerate(graph.blocks):
            if number in copies:
                session.copy(copies[number].address, block.address, devices.span(program.own[number])[1])
                results.append(copies[number])
            else:
                results.append(Memory(session, block, block.address))
                self._lent[number] = weakref.ref(results[-1])
        return results

    def _capture(self, arrays: Sequence[Any], mark: int) -> bool:
        program = self._program
        self._captures += 1
        # Copying a written window back would also undo what has been written between its elements.
        gaps = any(at in self._moving and not devices.is_gapless(program.inputs[at]) for at in program.writes)
        if self._captures <= _CAPTURES and not gaps:
            try:
                self._graph = _Graph(program, arrays, self._moving, mark)
                return True
            except (MemoryError, OSError, RuntimeError):  # an ordinary run needs less, or raises what is really wrong
                pass
        self._captures = _CAPTURES + 1
        return False
