"""From a prepared graph to the CPU's steps."""

from __future__ import annotations

from sampan._engine.backends import lowering
from sampan._engine.backends.building import Origin
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.steps import Step
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.op import Types


def has_lowering(node: Node) -> bool:
    return Builder.lowerings.find(node) is not None


def lower(graph: Graph, inputs: Types) -> tuple[list[Step], list[tuple[Origin, Ref] | None]]:
    return lowering.lower(graph, inputs, Builder)
