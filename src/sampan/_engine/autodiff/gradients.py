"""`<op>_grad`: an op's derivative rule, kept whole as a composite op.

Being a composite, it is fused like any other, and is itself differentiated through its body. That gives every
higher derivative with no further rules.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from sampan._engine import ops
from sampan._engine.autodiff import backward
from sampan._engine.core import errors, graph, origins, tape
from sampan._engine.core.dispatch import Plan, apply, apply_node, observers
from sampan._engine.core.op import Attrs, Op, Types, parameters
from sampan._engine.core.tensor import Tensor, ghost

Mask = tuple[bool, ...]


def _positions(names: Sequence[str], count: int, start: int) -> dict[str, Any]:
    """Maps each name to its position, and a variadic one to a slice."""
    return {
        name.lstrip("*"): slice(start + at, start + count) if name.startswith("*") else start + at
        for at, name in enumerate(names)
    }


def _ruled_outputs(op: Op, count: int) -> int:
    """How many leading outputs the op's rule takes gradients for."""
    if op.rule is None:
        return 0
    names = parameters(op.rule)[0]
    return count if names[-1].startswith("*") else len(names)


@functools.cache
def operands_of(op: Op, inputs: int, outputs: int) -> tuple[int, ...]:
    """Which of the op's inputs and outputs, counted as one list, its gradient op takes."""
    everything = list(range(inputs + outputs))
    chosen = set(range(inputs)) if op.broadcasts or _ruled_outputs(op, outputs) < outputs else set()
    places = _positions(op.inputs, inputs, 0) | _positions(op.outputs, outputs, inputs)
    for name in parameters(op.rule)[1] if op.rule else ():
        if (place := places.get(name)) is not None:
            chosen.update(everything[place] if isinstance(place, slice) else [place])
    return tuple(sorted(chosen))


@functools.cache
def gradient_op(op: Op, needs: Mask, outputs: int) -> Op:
    """The op from (a gradient or None per output, `operands_of`) to a gradient or None per input."""
    count = len(needs)
    chosen = operands_of(op, count, outputs)
    places = _positions(op.inputs, count, 0) | _positions(op.outputs, outputs, count)
    ruled = _ruled_outputs(op, outputs)

    def body(*tensors: Any, **attrs: Any) -> list[Any]:
        gradients, known = tensors[:outputs], dict(zip(chosen, tensors[outputs:], strict=True))
        values = [known.get(position) for position in range(count + outputs)]
        if op.rule is None or any(gradient is not None for gradient in gradients[ruled:]):
            return _through_body(op, values[:count], attrs, gradients, needs)
        asked = {name: values[places[name]] if name in places else attrs[name] for name in parameters(op.rule)[1]}
        results = op.rule(*gradients[:ruled], **asked)
        results = list(results) if isinstance(results, tuple | list) else [results]
        results += [None] * (count - len(results))
        return [
            None if result is None or not needed else ops.sum_like(result, like) if op.broadcasts else result
            for result, needed, like in zip(results, needs, values, strict=False)
        ]

    grad = Op(f"{op.name}_grad", ["*tensors"], [f"d{position}" for position in range(count)])
    grad.body, grad.single, grad.lends = body, False, True
    grad.gradient_of = op, needs, outputs
    return grad


def _through_body(op: Op, inputs: list[Any], attrs: dict[str, Any], gradients: Sequence[Any], needs: Mask) -> list[Any]:
    if op.body is None:
        raise errors.unimplemented("backward", f"{op.name} has no derivative. Call detach() on its inputs.")
    leaves = [None if tensor is None else graph.symbolic(tensor._data) for tensor in inputs]
    for leaf, needed in zip(leaves, needs, strict=True):
        if needed:
            leaf.stop_gradient = False  # type: ignore[union-attr]
    # The body's graph is replayed rather than its Python, which may itself have taken a gradient.
    body = op.open(tuple([None if leaf is None else leaf._type for leaf in leaves]), tuple(attrs.items()))
    with tape.recording(True):
        pairs = zip(body.evaluate(leaves, apply_node), gradients, strict=True)
    roots = [(result, gradient) for result, gradient in pairs if result is not None and gradient is not None]
    return backward.gradients(roots, leaves)


@functools.lru_cache(maxsize=2048)
def inputs_read(op: Op, inputs: Types, attrs: Attrs, wanted: Mask) -> Mask:
    """Which inputs' data the wanted outputs depend on."""
    if op.infer_rule is not None:
        return tuple(op.inputs[min(at, len(op.inputs) - 1)] not in ("like", "*likes") for at in range(len(inputs)))
    body = op.open(inputs, attrs)
    read = {value for value, want in zip(body.outputs, wanted, strict=True) if want and value}
    for node in reversed(body.nodes):
        if any(used := tuple(value in read for value in node.outputs)):
            mask = inputs_read(node.op, tuple(value and value.type for value in node.inputs), node.attrs, used)
            read.update(value for value, reads in zip(node.inputs, mask, strict=True) if reads and value)
    return tuple(value in read for value in body.inputs)


def _worth_saving(op: Op, attrs: Attrs, tensors: Sequence[Any], needs: Mask) -> list[tuple[int, bool]]:
    """For each operand of the gradient op: its position, and whether more than its type is needed."""
    count = len(needs)
    outputs = len(tensors) - count
    chosen = operands_of(op, count, outputs)
    if op.rule is None and op.body is None:
        return [(position, False) for position in chosen]
    types = [None if tensor is None else tensor._type.abstract() for tensor in tensors]
    ruled = _ruled_outputs(op, outputs) or outputs
    seeds = [type_ if type_ and type_.dtype.inexact else None for type_ in types[count:]]
    operands = (*seeds[:ruled], *[None] * (outputs - ruled), *[types[position] for position in chosen])
    read = inputs_read(gradient_op(op, needs, outputs), operands, attrs, needs)[outputs:]
    through_body = any(seeds[ruled:])  # a higher derivative may come back through the later outputs
    return [(at, reads or (through_body and at < count)) for at, reads in zip(chosen, read, strict=True)]


class OpNode(tape.GradNode):
    __slots__ = ("attrs", "op", "origin")
    op: Op
    attrs: Attrs
    origin: origins.Origin | None  # known while something watches the ops
    run: ClassVar[Any] = None  # while eager prim is on, it stands in for `apply`

    def backward(self, gradients: list[Any], needs: Mask) -> Sequence[Any]:
        grad = gradient_op(self.op, needs, len(gradients))
        if self.origin is None:
            return (self.run or apply)(grad, gradients + self.restore(), self.attrs)
        with origins.at(self.origin._replace(op=f"{self.origin.op}_grad")):
            return (self.run or apply)(grad, gradients + self.restore(), self.attrs)

    def release(self) -> None:
        # Views and arithmetic with Python numbers hold no data, and programs do reuse them across passes.
        reusable = self.op.element or self.op.restride
        for tensor, _, _ in self.saved or ():
            if not (reusable and tensor._literal):
                self.saved = None
                break


def record(op: Op, attrs: Attrs, inputs: Sequence[Any], outputs: Sequence[Any], plan: Plan | None) -> None:
    """Puts an op that has just run on the tape, saving only the data that its gradient will read."""
    if op is ops.cast and outputs[0]._type.dtype and not outputs[0]._type.dtype.inexact:
        return
    node = OpNode(op.name, inputs, outputs)
    node.op, node.attrs = op, attrs
    node.origin = origins.here(op.name) if observers and plan else tape.mode.origin
    tensors: Sequence[Tensor | None] = [*inputs, *outputs]
    if plan is None and any(map(graph.is_symbolic, inputs)):
        for position in operands_of(op, len(inputs), len(outputs)):
            node.save(tensors[position])
        return
    needs = node.needs
    saves = None if plan is None else plan.saves.get(needs)
    if saves is None:
        saves = _worth_saving(op, attrs, tensors, needs) if any(needs) else []
        if plan is not None:
            plan.saves[needs] = saves
    for position, whole in saves:
        tensor = tensors[position]
        if whole and op.lets_indices_change and tensor is not None and not tensor._type.dtype.inexact:
            node.save(tensor, on_loan=True)
        else:
            node.save(tensor if whole or tensor is None else ghost(tensor._type))
