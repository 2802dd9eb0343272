"""From a prepared graph to a GPU's steps. Importing a module here registers its lowerings."""

from __future__ import annotations

from collections.abc import Collection

from sampan._engine import ops
from sampan._engine.backends import lowering, moves
from sampan._engine.backends.building import Origin
from sampan._engine.backends.cuda import (
    attention,
    convolution,
    lattices,
    products,
    recurrent,
    regions,
    rows,
    scans,
    signals,
    sorting,
    windows,
)
from sampan._engine.backends.cuda.builder import Builder
from sampan._engine.backends.cuda.bundles import bundled
from sampan._engine.backends.cuda.steps import Step
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.op import Types
from sampan._engine.ops.shapes import unsubscript

__all__ = [
    "attention",
    "convolution",
    "has_lowering",
    "lattices",
    "lower",
    "moves",
    "recurrent",
    "regions",
    "rows",
    "scans",
    "signals",
    "sorting",
    "takes_halves",
]


def has_lowering(node: Node) -> bool:
    return Builder.lowerings.find(node) is not None


def takes_halves(node: Node) -> bool:
    """Whether a node's float16 and bfloat16 stay so, which saves a cast on each side of it."""
    return node.op in (*windows.OPS, ops.concat, unsubscript) or products.takes_halves(node)


def lower(
    graph: Graph, inputs: Types, host: Collection[int] = ()
) -> tuple[list[Step], list[tuple[Origin, Ref] | None]]:
    """The steps, and where each output that is not a write-back is found afterwards.

    A loop takes a single element of an input whose position is in `host` as a `ByValue` word. Such an input needs a
    copy on the device only if it is among some step's `reads`. So does every frozen buffer there.
    """
    steps, outputs = lowering.lower(convolution.without_biases(graph), inputs, lambda: Builder(host))
    return bundled(steps), outputs
