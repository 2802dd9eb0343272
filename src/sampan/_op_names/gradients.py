"""The descriptions of an op's gradient."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.core import graph
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import TensorType
from sampan._op_names import decomposition, rows
from sampan._op_names.forms import TypeOf, is_known, listed, resolve, rows_for
from sampan._op_names.rows import EMPTY, GRAD, Description, Slots
from sampan._op_names.settling import attribute_slots
from sampan.framework._prim import config, switches


def is_inlined(forward_type: str) -> bool:
    """Whether a program's gradient of this type is made of primitives."""
    return (switches.backward or switches.incubate) and forward_type not in config["backward_blacklist"]


def gradient_descriptions(
    description: Description, no_grad_names: Collection[str], type_of: TypeOf, fresh_name: Callable[[], str]
) -> tuple[list[Description], dict[str, str]]:
    """The ops that lead from `<output>@GRAD` to `<input>@GRAD`, and the forward name behind each such name.

    `no_grad_names` holds gradient names: those of inputs that want none, and of outputs that have none. An input that
    is used twice has its gradient written twice, for the caller to sum. `fresh_name()` names a temporary.
    """
    if slots := attribute_slots(description):
        return _with_attribute_slots(description, slots, no_grad_names, type_of)
    form, attrs = resolve(description, type_of)
    inputs, outputs = listed(form.inputs, description.inputs), listed(form.outputs, description.outputs)

    def gradient(name: str | None) -> str | None:
        if name is None or name + GRAD in no_grad_names:
            return None
        dtype = (type_of(name) or TensorType(None, None)).dtype
        return name + GRAD if dtype is None or dtype.inexact else None

    given, wanted = list(map(gradient, outputs)), list(map(gradient, inputs))
    if not (form.op.differentiable and any(given) and any(wanted)):
        return [], {}
    grad = form.gradient(tuple(name is not None for name in wanted))
    saved = form.operands(inputs, outputs)
    sources = [name if seed else None for name, seed in zip(outputs, given)] + saved
    probes = rows.probed([name and (type_of(name) or TensorType(None, None)) for name in sources])
    bodies = decomposition.opened(grad.op, probes, attrs)
    if bodies:  # a rule gives some inputs no gradient
        wanted = [name if value else None for name, value in zip(wanted, bodies[0].outputs)]
    if not any(wanted):
        return [], {}
    forward_of = {name: name.removesuffix(GRAD) for name in (*given, *wanted) if name}
    if is_inlined(description.type):
        inlined = decomposition.inlined(bodies, given + saved, wanted, fresh_name)
        if inlined is not None:
            return inlined, forward_of

    whole = grad.described(description.attrs, given + saved, wanted)
    if not form.masks:
        forward = description.inputs | description.outputs
        whole.inputs |= {slot: list(forward[slot]) for slot in form.row.saves if forward.get(slot)}
    if not bodies:  # `perform` shapes the zeros of an input that gets no gradient after it
        whole.inputs |= {slot: list(description.inputs[slot]) for slot in form.described({}, inputs, outputs).inputs}
    for slot, name in zip(grad.outputs, inputs):
        if name is not None:
            whole.outputs.setdefault(slot.rstrip("*"), [])
    return [whole], forward_of


def _with_attribute_slots(
    description: Description, slots: Collection[str], no_grad_names: Collection[str], type_of: TypeOf
) -> tuple[list[Description], dict[str, str]]:
    """Only a run will tell the attributes, and with them the row. So the gradient op takes all that the op has."""

    def gradients(group: Slots) -> Slots:
        def flows(name: str) -> bool:
            dtype = (type_of(name) or TensorType(None, None)).dtype
            return name + GRAD not in no_grad_names and (dtype is None or dtype.inexact)

        return {
            slot + GRAD: [name + GRAD if flows(name) else EMPTY for name in names]
            for slot, names in group.items()
            if slot not in slots and any(map(flows, names))
        }

    given, wanted = gradients(description.outputs), gradients(description.inputs)
    if not (given and wanted and is_known(type_ := description.type + "_grad")):
        return [], {}
    names = [name for names in (given | wanted).values() for name in names if name != EMPTY]
    whole = Description(type_, description.inputs | description.outputs | given, wanted, dict(description.attrs))
    return [whole], {name: name.removesuffix(GRAD) for name in names}


def auxiliary_gradients(description: Description, type_of: TypeOf) -> set[str]:
    """The gradient names of outputs that exist only for the op's own gradient to read, such as saved statistics."""
    row = rows_for(description)[0][-1] if attribute_slots(description) else resolve(description, type_of)[0].row
    return {name + GRAD for slot in row.auxiliary for name in description.outputs.get(slot, ())}


def run_as_primitives(grad: Op, operands: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
    """Eager prim: what applying a gradient op gives, but by one op for each primitive."""
    skipped = rows.type_of(grad).removesuffix("_grad") in config["backward_blacklist"]
    if skipped or decomposition.is_primitive(grad) or any(map(graph.is_symbolic, operands)):
        return apply(grad, operands, attrs)
    return [None if result is None else leaves.lent(result) for result in _run(grad, operands, attrs)]


def _run(op: Op, operands: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
    if op is ops.constant:
        return [scalar(**dict(attrs))]
    if decomposition.is_primitive(op):
        return [apply(op, operands, attrs)] if op.single else apply(op, operands, attrs)
    body = op.open(tuple([None if tensor is None else tensor._type.abstract() for tensor in operands]), attrs)
    return body.evaluate(operands, lambda node, inputs: _run(node.op, inputs, node.attrs))
