"""Rewriting a composite op, or a gradient rule, as primitives.

A body may read extents, which a program may not know. So it is opened twice, with two stand-ins for the unknown
extent, and is used only if both come out the same.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.types import TensorType
from sampan._op_names.forms import Names, TypeOf, describe, listed, needs_key, resolve
from sampan._op_names.rows import Description, is_blank, probed

# Composites that count as primitives.
_KEPT = frozenset({
    "pow",
    # Their derivatives are not those of their bodies, at least at ties and edges.
    "stop_gradient", "divide_gradient", "max", "min", "clip", "p_norm", "bce_terms", "add_to_norm", "clip_factor",
    "relu6", "hardtanh", "hardsigmoid", "hardswish",
    # They have kernels of their own.
    "attention", "attention_backward", "attention_mask_backward", "lstm", "lstm_backward",
    "recurrence", "recurrence_backward", "path_sum",
})  # fmt: skip
_WHOLE = ("attention", "lstm", "recurrence", "path_sum")  # whose gradients are kept whole too
# These compare extents, but an unknown one may be 1, or differ from another.
_COMPARING = frozenset({"sum_like", "expand_like", "reshape_like", "squeeze2"})


def is_primitive(op: Op) -> bool:
    return op.body is None or op.name in _KEPT or op.name.removesuffix("_grad") in _WHOLE


def opened(op: Op, probes: Sequence[Types], attrs: Attrs) -> list[Graph]:
    """The op's body for each probe, or nothing if it cannot be had until the types are known."""
    if len(probes) == 1 and not is_blank(probes[0]):
        return [op.open(probes[0], attrs)]
    try:
        return [op.open(types, attrs) for types in probes]
    except Exception:  # whatever is really wrong will show when the op runs
        return []


def _outline(body: Graph) -> list[Any]:
    numbers: dict[Value | None, int] = {}

    def numbered(values: Sequence[Value | None]) -> list[int]:
        return [numbers.setdefault(value, len(numbers)) for value in values]

    steps = [(node.op, repr(node.attrs), numbered(node.inputs + node.outputs)) for node in body.nodes]
    return [numbered(body.inputs), steps, numbered(body.outputs)]


def _agree(bodies: Sequence[Graph]) -> bool:
    return bool(bodies) and (len(bodies) == 1 or _outline(bodies[0]) == _outline(bodies[1]))


class _Step:
    """A primitive whose operands are variables' names, or (step, output number) pairs."""

    def __init__(self, node: Node, inputs: list[Any]) -> None:
        self.op, self.attrs, self.inputs = node.op, node.attrs, inputs
        self.outputs = [value and (self, number) for number, value in enumerate(node.outputs)]


def _flatten(bodies: Sequence[Graph], inputs: Sequence[Any], steps: list[_Step]) -> list[Any]:
    """Appends the primitives of a body, given for each probe, and returns what stands for its outputs."""
    known = dict(zip(bodies[0].inputs, inputs, strict=True))
    for nodes in zip(*[body.nodes for body in bodies]):
        node, operands = nodes[0], [value and known[value] for value in nodes[0].inputs]
        probes = list(dict.fromkeys(tuple(value and value.type for value in twin.inputs) for twin in nodes))
        whole = is_primitive(node.op) or is_blank(probes[0]) or (len(probes) > 1 and node.op.name in _COMPARING)
        if not whole and _agree(inner := opened(node.op, probes, node.attrs)):
            results = _flatten(inner, operands, steps)
        else:
            steps.append(_Step(node, operands))
            results = steps[-1].outputs
        known.update(zip(node.outputs, results, strict=True))
    return [value and known[value] for value in bodies[0].outputs]


def inlined(
    bodies: Sequence[Graph], inputs: Names, outputs: Names, fresh_name: Callable[[], str]
) -> list[Description] | None:
    """The primitives that compute the named outputs, or None if the body depends on what is not known."""
    if not _agree(bodies):
        return None
    steps: list[_Step] = []
    results = [(result, name) for result, name in zip(_flatten(bodies, inputs, steps), outputs) if result and name]
    uses = collections.Counter(result for result, _ in results)
    live = []
    for step in reversed(steps):
        if any(uses[output] for output in step.outputs if output):
            live.append(step)
            uses.update(step.inputs)
    # An output is written last and read by no step, so that its name may repeat or be that of an input.
    names = {
        result: name for result, name in results if uses[result] == 1 and result not in inputs and name not in inputs
    }
    copies = [(result, name) for result, name in results if result not in names]
    names.update({name: name for name in inputs if name})
    descriptions = []
    for step in reversed(live):
        names.update({output: fresh_name() for output in step.outputs if output and output not in names})
        spelt = [[value and names[value] for value in values] for values in (step.inputs, step.outputs)]
        descriptions.append(describe(step.op, step.attrs, *spelt))
    return descriptions + [describe(ops.copy, (), [names[result]], [name]) for result, name in copies]


def decomposed(description: Description, type_of: TypeOf, fresh_name: Callable[[], str]) -> list[Description] | None:
    """An op as primitives, or None if it is one already, updates state, or needs what only a run will give."""
    form, attrs = resolve(description, type_of)
    if is_primitive(form.op) or needs_key(description):
        return None
    inputs, outputs = listed(form.inputs, description.inputs), listed(form.outputs, description.outputs)
    probes = probed([name and (type_of(name) or TensorType(None, None)) for name in inputs])
    stateful = any(slot.endswith("Out") and slot != "Out" for slot in form.outputs) and not form.op.differentiable
    unsure = is_blank(probes[0]) or (len(probes) > 1 and form.op.name in _COMPARING)
    if stateful or unsure:
        return None
    return inlined(opened(form.op, probes, attrs), inputs, outputs, fresh_name)
