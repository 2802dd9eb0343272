"""What a page shows: sheets of boxes, joined by the values that they hand on."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sampan._engine.core.origins import source_line

_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = 12
_BRIEF.maxstring = _BRIEF.maxother = 200


class Port(NamedTuple):
    """A value. Ports with equal keys are the same variable, which holds what its latest writer gave it."""

    key: Any
    name: str
    type: str


@dataclass
class Box:
    """`kind` picks the colour. `ops` are the boxes of the unfused sheet that a kernel works for."""

    title: str
    kind: str
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    ops: list[int] = field(default_factory=list)
    parts: list[int] = field(default_factory=list)  # the blocks that it runs
    sources: list[int | None] = field(default_factory=list)  # the box that gives each input


class Sheet:
    """Boxes in an order in which they can run. Weights and numbers have no box: their readers list them."""

    def __init__(self) -> None:
        self.boxes: list[Box] = []
        self._writers: dict[Any, int] = {}

    def add(self, box: Box) -> int:
        box.sources = [self._writers.get(port.key) for port in box.inputs]
        self._writers |= {port.key: len(self.boxes) for port in box.outputs}
        self.boxes.append(box)
        return len(self.boxes) - 1

    def alias(self, key: Any, existing: Any) -> None:
        """From here on, `key` is another name for a value."""
        if existing in self._writers:
            self._writers[key] = self._writers[existing]
        else:
            self._writers.pop(key, None)

    def enter(self, ports: Iterable[Port]) -> None:
        for port in ports:
            self.add(Box(port.name, "input", outputs=[port]))

    def leave(self, ports: Iterable[Port]) -> None:
        for port in ports:
            self.add(Box(port.name, "output", inputs=[port]))


@dataclass
class Part:
    """A block of a Program, or one graph of a compiled function."""

    title: str
    before: Sheet = field(default_factory=Sheet)
    after: Sheet = field(default_factory=Sheet)


@dataclass
class Page:
    title: str
    parts: list[Part]
    notes: list[str] = field(default_factory=list)


class Marked(str):
    """An op's file, which also knows the op's box. Every pass hands an origin on, so a kernel can name its ops."""

    boxes: list[int]  # its own, and those of the ops that it has taken over

    @staticmethod
    def of(file: str, box: int) -> Marked:
        marked = Marked(file)
        marked.boxes = [box]
        return marked


def block_title(index: int) -> str:
    return f"Block {index}" if index else "Main block"


def facts(attrs: Mapping[str, Any], file: str = "", line: int = 0) -> dict[str, str]:
    """An op's attributes, after the line that made it. A stored program has no lines."""
    made = {"made at": f"{file}:{line}", "source": source_line(file, line)} if line else {}
    return {name: text for name, text in made.items() if text} | {k: _BRIEF.repr(v) for k, v in attrs.items()}
