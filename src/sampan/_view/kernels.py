"""Draws what the CPU back end makes of a graph. Nothing runs."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from sampan._engine.backends import costs, planner
from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cpu import halves, lower
from sampan._engine.compiler import passes
from sampan._engine.compiler.layout import Buffer
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.op import Types
from sampan._view.sheets import Box, Marked, Part, Port


def _counted(names: Sequence[str]) -> str:
    return ", ".join(name + f" ({count})" * (count > 1) for name, count in collections.Counter(names).items())


def _box(part: Part, pieces: Sequence[Any], kind: str) -> Box:
    """A piece is a node or a term. The box is named after the ops that the user would know."""
    files = [piece.origin.file for piece in pieces if piece.origin]
    ops = sorted({box for file in files if isinstance(file, Marked) for box in file.boxes})
    primitives = [piece.op.name for piece in pieces]
    titles = [part.before.boxes[at].title for at in ops] or primitives or ["copy"]
    facts = {"computes": _counted(primitives)} if primitives else {}
    return Box(" + ".join(dict.fromkeys(titles)), kind, facts=facts, ops=ops)


def _sources(step: Any) -> Sequence[Any]:
    return [step.node] if isinstance(step, PythonStep) else step.sources


def _stage(part: Part, steps: Sequence[Any]) -> Box:
    sources = _sources(steps[-1])
    nodes = [source for source in sources if isinstance(source, Node)]
    terms = [term for source in sources if source not in nodes for term in source.terms() if term.op is not None]
    if isinstance(steps[0], PythonStep):
        return _box(part, nodes, "python")
    box = _box(part, [*nodes, *terms], "kernel" if nodes else "loop")
    box.facts["kernels"] = _counted([(s.product or s).kernel.name + ", then a loop" * bool(s.product) for s in steps])
    if flops := sum(map(costs.flops_of_node, nodes)) + sum(map(costs.flops_of_term, terms)):
        box.facts["float operations"] = f"{flops:,.0f}"
    box.facts["bytes moved"] = f"{costs.traffic_of_steps(steps):,}"
    return box


def _on_numpy(part: Part, graph: Graph, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    """A graph with no kernels at all is one call from the outside."""
    box = _box(part, graph.nodes, "python")
    box.inputs = list(filter(None, inputs))
    box.outputs = [*[inputs[at] for at in graph.writes], *filter(None, results)]
    part.after.add(box)


def draw(part: Part, graph: Graph, types: Types, inputs: Sequence[Any], results: Sequence[Any], lends: bool) -> None:
    """Adds the graph's kernels to the fused sheet. `results` has a Port or None for the leading outputs that are not
    write-backs."""
    prepared, _ = passes.prepare(graph, lower.has_lowering, lends, True, halves.takes_halves)
    if not planner._suits_kernels(prepared):
        return _on_numpy(part, prepared, inputs, results)
    steps, outputs = lower.lower(prepared, types)
    named = [(port, output[0][0]) for port, output in zip(results, outputs) if port and output]
    names: Mapping[Buffer, str] = {buffer: port.name for port, buffer in reversed(named)}
    grouped = itertools.groupby(steps, lambda step: next(iter(_sources(step)), step))
    stages = [list(group) for _, group in grouped]
    reads = [{buffer for step in stage for buffer in step.reads} for stage in stages]
    readers = collections.Counter(buffer for buffers in reads for buffer in buffers)
    ports: dict[Buffer, Port] = {}

    def port(buffer: Buffer, name: str = "constant") -> Port:
        if buffer.argument is not None:
            return inputs[buffer.argument]
        return ports.setdefault(buffer, Port(buffer, names.get(buffer, name), str(buffer.type)))

    def order(buffer: Buffer) -> tuple[Any, ...]:
        """Sets have none of their own, and the same model should give the same page."""
        known = buffer.is_argument or buffer in ports
        return -buffer.nbytes, port(buffer).name if known else names.get(buffer, ""), str(buffer.type)

    for stage, read in zip(stages, reads):
        box, written = _stage(part, stage), {buffer for step in stage for buffer in step.writes}
        box.inputs = [port(b) for b in sorted(read, key=order) if b not in written or b.argument is not None]
        kept = [b for b in written if b.argument is not None or b in names or readers[b] > (b in read)]
        number = len(part.after.boxes)
        box.outputs = [port(b, f"%{number}" + f".{at}" * bool(at)) for at, b in enumerate(sorted(kept, key=order))]
        part.after.add(box)
    for result, buffer in named:
        part.after.alias(result.key, port(buffer).key)
    return None
