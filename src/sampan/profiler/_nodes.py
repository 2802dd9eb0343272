"""A trace as a tree of ranges for each thread, and Paddle's protobuf encoding of those trees."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from sampan._engine.core import timing
from sampan._formats import messages
from sampan.profiler._trace import Trace
from sampan.profiler.utils import TracerEventType

_SCHEMA = {
    "Trees": "1 bytes version, 2 uint32 span, 3 Tree* trees",
    "Tree": "1 uint64 thread, 2 Node* nodes",
    "Node": "1 int64 id, 2 int64 parent, 3 Range range",
    "Range": "1 bytes name, 2 int32 type, 3 uint64 start, 4 uint64 end, 5 uint64 process, 6 uint64 thread",
}
_ROOT = "root node"
# Paddle has no word for some of our kinds, and keeps `Kernel` for those on a device.
_NEAREST = dict.fromkeys((timing.KERNEL, timing.PLANNING, timing.COMPILATION), "OperatorInner")
_NEAREST[timing.GRAPH] = "UserDefined"


@dataclass(eq=False)
class Node:
    name: str
    type: TracerEventType
    start_ns: int
    end_ns: int
    process_id: int
    thread_id: int
    children_node: list[Node] = field(default_factory=list)


def trees(trace: Trace) -> dict[int, Node]:
    paths: dict[int, list[Node]] = {}
    for event in sorted(trace.events, key=lambda event: (event.start, -event.duration)):
        place = trace.process, event.thread
        path = paths.setdefault(event.thread, [Node(_ROOT, TracerEventType.UserDefined, 0, 2**64 - 1, *place)])
        kind = TracerEventType[_NEAREST.get(event.kind, event.kind)]
        node = Node(event.name, kind, event.start, event.start + event.duration, *place)
        while node.end_ns > path[-1].end_ns:
            path.pop()
        path[-1].children_node.append(node)
        path.append(node)
    return {thread: path[0] for thread, path in paths.items()}


def _message() -> Any:
    return messages.message_class("Trees", tuple(_SCHEMA.items()))()


def encode(trace: Trace) -> bytes:
    message = _message()
    message.version, message.span = b"1.0.2", 0
    for thread, root in trees(trace).items():
        tree, numbers, pending = message.trees.add(thread=thread), itertools.count(), [(root, -1)]
        while pending:
            node, parent = pending.pop()
            span = {"start": node.start_ns, "end": node.end_ns, "process": node.process_id, "thread": thread}
            span |= {"name": node.name.encode(errors="backslashreplace"), "type": node.type.value}  # type: ignore[dict-item]
            tree.nodes.add(id=(number := next(numbers)), parent=parent, range=span)
            pending += [(child, number) for child in reversed(node.children_node)]
    return bytes(message.SerializeToString())


def decode(data: bytes) -> Trace | None:
    """None if the bytes are no such file."""
    from google.protobuf.message import DecodeError

    message, trace = _message(), Trace().close()
    try:
        message.ParseFromString(data)
    except DecodeError:
        return None
    kinds = {kind.value: kind.name for kind in TracerEventType}
    for tree in message.trees:
        for each in (node.range for node in tree.nodes if node.parent >= 0):
            kind, name = kinds.get(each.type, "UserDefined"), each.name.decode(errors="replace")
            duration, trace.process = max(each.end - each.start, 0), each.process
            trace.threads[tree.thread] = f"thread {tree.thread}"
            trace.hear(timing.Event(kind, name, each.start, duration, duration, thread=tree.thread))
    return trace if message.HasField("version") else None
