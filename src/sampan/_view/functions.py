"""Draws the graphs that `to_static` has recorded for a function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.runner import Runner
from sampan._engine.core import origins
from sampan._engine.core.graph import Graph, Node
from sampan._engine.ops import basic
from sampan._view import kernels
from sampan._view.sheets import Box, Marked, Page, Part, Port, facts


def _input_names(path: Any, captured: Sequence[Any]) -> list[tuple[str, bool]]:
    """Each with whether the caller passes it."""
    recording = path.recording
    names = [(f"constant {at}", False) for at in range(len(recording.graph.inputs))]
    for at, _ in recording._live:  # a learning rate, or a random key
        names[at] = f"per call {at}", False
    for at, number, gradient in recording._held:
        given = number < path.arguments
        holder = None if given else captured[number - path.arguments]
        name = f"argument {number}" if holder is None else holder.name if holder.persistable else f"captured {at}"
        names[at] = name + "@GRAD" * gradient, given
    return names


def _part(title: str, runner: Runner, names: Sequence[tuple[str, bool]], labels: Mapping[int, str]) -> Part:
    """`labels` name the results that are not simply the function's."""
    part, graph = Part(title), runner.graph
    inputs = [value and Port(value, name, str(value.type)) for value, (name, _) in zip(graph.inputs, names)]
    given = [port for port, (_, is_given) in zip(inputs, names) if port and is_given]
    ports = {port.key: port for port in inputs if port}
    ports |= {value: inputs[at]._replace(key=value) for value, at in zip(graph.outputs, graph.writes) if value.node}
    part.before.enter(given)
    part.after.enter(given)

    def visit(node: Node, operands: list[Any]) -> Sequence[Any]:
        origin, attrs, number = node.origin or origins.Origin("", "", 0), dict(node.attrs), len(part.before.boxes)
        if node.op is ops.constant or (node.op is ops.expand and node.inputs[0].op is ops.constant):
            text = repr(attrs["value"]) if node.op is ops.constant else ports[node.inputs[0]].name
            ports[node.output] = Port(node.output, text, str(node.output.type))
        elif node.op is basic.stop_gradient:  # the recorder's note of how the tape stood
            ports[node.output] = ports[node.inputs[0]]
        else:
            for at, value in enumerate(filter(None, node.outputs)):
                ports.setdefault(value, Port(value, f"%{number}" + f".{at}" * bool(at), str(value.type)))
            kind = "update" if node.op.updates else "gradient" if node.op.gradient_of else "op"
            ends = [[ports[value] for value in values if value] for values in (node.inputs, node.outputs)]
            part.before.add(Box(node.op.name, kind, ends[0], ends[1], facts(attrs, origin.file, origin.line)))
            origin = origin._replace(file=Marked.of(origin.file, number))
        with origins.at(origin):
            return Node(node.op, operands, node.attrs, [value and value.type for value in node.outputs]).outputs

    marked = Graph(graph.inputs, graph.evaluate(graph.inputs, visit), graph.writes)
    values = graph.outputs[len(graph.writes) :]
    results = [
        value and Port((at,), labels.get(at, f"result {at}"), str(value.type)) for at, value in enumerate(values)
    ]
    part.before.leave(port._replace(key=ports[value].key) for port, value in zip(results, values) if port)
    # The layouts that it last ran on, if that was on the CPU: they decide what can be a view.
    seen = [key[1:] for key in list(runner._plans) if not any(type_ and type_.device is not None for type_ in key[1:])]
    types = seen[-1] if seen else tuple(value and value.type.dense() for value in graph.inputs)
    kernels.draw(part, marked, types, inputs, results, runner._lends)
    part.after.leave(filter(None, results))
    return part


def _parts(number: int, path: Any, captured: Sequence[Any]) -> Iterator[Part]:
    run, names = path.recording._run, _input_names(path, captured)
    given = [str(value.type) for value, (_, is_given) in zip(path.recording.graph.inputs, names) if is_given]
    title = f"Graph {number} ({', '.join(given)})"
    if isinstance(run, Runner):
        yield _part(title, run, names, {})
        return
    extras = range(run._count, len(run._forward.graph.outputs) - len(run._forward.graph.writes))
    labels = {at: f"saved {at - run._count}" for at in extras}
    yield _part(f"{title}, forward", run._forward, names, labels)
    places = [name for name, _ in names] + [labels.get(at, f"result {at}") for at in range(extras.stop)]
    for piece, saved in zip(run._parts, run._saved_at):
        inputs = [(f"{places[at]}@GRAD", True) for at in piece.results] + [(places[at], False) for at in saved]
        gradients = dict(enumerate(f"{places[at]}@GRAD" for at in piece.sources))
        yield _part(f"{title}, backward", [*piece._backward.values()][-1], inputs, gradients)


def page(call: str, function: Any) -> Page:
    entries = list(function._compiled._entries.values())
    paths = [
        (path, state.guard.tensors)
        for entry in entries
        for state in entry.states
        for case in list(state.cases.values())
        for path in case.paths
    ]
    if not paths:
        why = "it runs eagerly, as its warning said" if function._compiled._warned else "call it a few times first"
        raise ValueError(f"{call}: {function._name} has no graph yet: {why}. A graph is recorded from a repeated call.")
    return Page(function._name, [part for at, each in enumerate(paths, 1) for part in _parts(at, *each)])
