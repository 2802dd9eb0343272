"""From a GPU's steps to a Plan. Planning touches no device: the first run loads the kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cuda import checks, sessions
from sampan._engine.backends.cuda.launching import Launcher, Layout, host_bytes
from sampan._engine.backends.cuda.lower import lower
from sampan._engine.backends.cuda.replay import Replay
from sampan._engine.core import devices, errors
from sampan._engine.core.devices import DeviceArray, Memory
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph
from sampan._engine.core.op import Types
from sampan._engine.core.types import TensorType
from sampan._engine.core.views import replay
from sampan._engine.ops.basic import expect

_GRAPH_FROM = 3  # steps; fewer are launched as quickly as a graph is


class Request(NamedTuple):
    """`explain` takes the inputs on the host after a kernel has failed, and raises the error."""

    name: str
    device: int
    single: bool
    whole: bool
    explain: Callable[..., Any]


def is_light(type_: TensorType) -> bool:
    """Whether it is one number or a random key, which go to wherever the other operands are."""
    return not any(type_.strides or ()) or (type_.shape == (2,) and type_.dtype.label == "int64")


class Program:
    """The steps for one choice of which inputs are passed by value."""

    def __init__(self, graph: Graph, inputs: Types, by_value: frozenset[int], request: Request) -> None:
        self.request, self.inputs, self.writes = request, inputs, graph.writes
        self.steps, outputs = lower(graph, tuple(type_ and type_.on(None) for type_ in inputs), by_value)
        self.origins = [output and output[0] for output in outputs]
        self.types = tuple(output and output[1].type.on(request.device) for output in outputs)
        self.layout = Layout(self.steps, len(inputs), self.origins)
        self.own = [buffer.type.on(request.device) for buffer in self.layout.own]
        self._sizes = [(buffer.nbytes, f"a {buffer.type} tensor") for buffer in self.layout.own]
        self._roots = [origin and self._root(origin[0]) for origin in self.origins]
        is_whole = request.single and [origin and origin[1] for origin in self.origins] == [()] and self.own
        self._only = self.own[0] if is_whole else None  # the usual case
        self.checks = any(step.checks for step in self.steps if not isinstance(step, PythonStep))
        self._guards = any(node.op is expect for node in graph.nodes)  # its caller must know at once
        references = [step.node.op for step in self.steps if isinstance(step, PythonStep)]
        replays = request.whole and len(self.steps) >= _GRAPH_FROM and all(op.effects for op in references)
        self._queue = Replay(self) if replays else self.queue

    def _root(self, buffer: Any) -> int:
        """Among the inputs, and then the results' own blocks."""
        return len(self.inputs) + self.layout.own.index(buffer) if buffer.argument is None else buffer.argument

    @functools.cached_property
    def session(self) -> sessions.Session:
        return sessions.of(self.request.device)

    @functools.cached_property
    def launch(self) -> Launcher:
        return Launcher(self.session, self.layout, self.steps)

    def allocate(self, number: int) -> Memory:
        return self.session.allocate(*self._sizes[number])

    def queue(self, arrays: Sequence[Any], mark: int) -> list[Memory]:
        """Launches each step, and gives the results' own blocks."""
        session, addresses, held = self.session, [0] * len(arrays), []
        for position in self.layout.addressed:
            if type(array := arrays[position]) is DeviceArray:
                addresses[position] = array.memory.address + array.offset
            else:
                type_: Any = self.inputs[position]
                values = host_bytes(array, type_)
                held.append(session.send(values) if any(type_.strides) else session.constant(values.tobytes()))
                addresses[position] = held[-1].address - devices.span(type_)[0]
        blocks = []
        for nbytes, what in self._sizes:
            blocks.append(block := session.allocate(nbytes, what))
            addresses.append(block.address)
        scratch = session.allocate(self.layout.scratch, self.request.name) if self.layout.scratch else None
        addresses += (scratch.address if scratch else 0, 0)
        self.launch(addresses, arrays, mark)
        return blocks

    def _checked(self, arrays: Sequence[Any]) -> list[Memory]:
        status, request = self.session.status, self.request
        mark, waits = checks.new_mark(request.name), self._guards or devices.current.prompt
        if not waits:
            if not request.whole:
                status.remember(mark, request.explain, arrays)
            blocks = self._queue(arrays, mark)
            status.is_unread = True
            return blocks
        status.settle()  # whatever is found after this is ours
        try:
            blocks = self._queue(arrays, mark)
            status.is_unread = True
            status.settle()
        except Exception as error:
            if not errors.is_late(error):
                raise
        else:
            return blocks
        return request.explain(*([] if request.whole else map(devices.on_host, arrays)))

    def run(self, *arrays: Any) -> Any:
        (session := self.session).activate()
        blocks = self._checked(arrays) if self.checks else self._queue(arrays, 0)
        if session.many_streams:
            session.keep((arrays, blocks))
        if self._only is not None:
            return DeviceArray(blocks[0], self._only)
        roots = (*arrays, *map(DeviceArray, blocks, self.own))
        results = [origin and replay(roots[root], origin[1]) for origin, root in zip(self.origins, self._roots)]  # type: ignore[index]
        return results[0] if self.request.single and results else results


def plan(graph: Graph, inputs: Types, borrowed: Sequence[int], request: Request) -> Plan:
    """Inputs may be on the host, unless they are written or lent back."""
    light = [at for at, type_ in enumerate(inputs) if type_ and is_light(type_) and at not in graph.writes]
    light = [] if request.whole else light  # a graph would keep the values of its first run
    hosted = frozenset(at for at in light if inputs[at].device is None)  # type: ignore[union-attr]
    unsent = [at for at in light if at not in hosted]
    usual = Program(graph, inputs, hosted, request)
    if borrowed or not unsent:
        return Plan(usual.run, usual.types, borrowed, usual)

    @functools.cache
    def variant(known: frozenset[int]) -> Program:
        """A number or a key that has not left the host yet need never leave it, unless a step takes its address."""
        program = Program(graph, inputs, hosted | known, request) if known else usual
        fits = program.types == usual.types and known.isdisjoint(program.layout.addressed)
        return program if fits else usual

    def run(*arrays: Any) -> Any:
        program = variant(known := frozenset([at for at in unsent if arrays[at].memory.known is not None]))
        if program is usual:
            return usual.run(*arrays)
        return program.run(*[array.read() if at in known else array for at, array in enumerate(arrays)])

    return Plan(run, usual.types, borrowed, usual)
