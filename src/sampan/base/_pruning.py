"""Cutting a Program down: to what some results need, or to its test-time form."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from sampan import _op_names
from sampan._engine import ops
from sampan._engine.ops import activations, attention, channels, dropout, normalization
from sampan.base import _meaning
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.base._program import Block, Program

_TRACKING = normalization.track_statistics.name


def _needed(
    descs: Sequence[OpDesc], names: Iterable[str], given: Collection[str], is_root: Callable[[OpDesc], bool]
) -> list[OpDesc]:
    live, kept = set(names), []
    for desc in reversed(descs):
        written = [name for name in names_in(desc._outputs) if name not in given]
        # An update that was not asked for is left out, and its parameter keeps the value that it has.
        if is_root(desc) or not ("Param" in desc._inputs or live.isdisjoint(written)):
            kept.append(desc)
            live.difference_update(written)
            live.update(names_in(desc._inputs))
    return kept[::-1]


def pruned(
    descs: Sequence[OpDesc], fetches: Sequence[str], feeds: Collection[str], updates: Collection[OpDesc]
) -> list[OpDesc]:
    """The ops that the fetches and the chosen optimizer ops need. A batch norm that is kept still tracks statistics."""
    kept = _needed(descs, fetches, feeds, updates.__contains__)
    made = {name for desc in kept for name in names_in(desc._outputs)}
    return _needed(
        descs, fetches, feeds, lambda d: d in updates or (d._type == _TRACKING and d.input("Mean")[0] in made)
    )


def _freeze(norm: OpDesc, tracker: OpDesc) -> None:
    x, weight, bias = (norm._inputs.get(slot, [None])[0] for slot in ("X", "Scale", "Bias"))
    inputs = [x, *tracker.input("RunningMean"), *tracker.input("RunningVariance"), weight, bias]
    attrs = {name: norm.attr(name) for name in ("axis", "epsilon")}
    norm._take(_op_names.describe(normalization.frozen_batch_norm, attrs, inputs, norm.output("Y")))


def _stop_dropping(desc: OpDesc) -> None:
    inputs = [desc._inputs.get(name.title(), [None])[0] for name in attention.attention_with_dropout.inputs[:-1]]
    attrs = {name: desc.attr(name) for name in ("scale", "causal")}
    outputs = [*desc.output("Out"), *[None] * (len(attention.attention.outputs) - 1)]
    desc._take(_op_names.describe(attention.attention, attrs, inputs, outputs))


def _stop_training(block: Block) -> None:
    descs = [op.desc for op in block.ops]
    norms = {name: desc for desc in descs if desc._type == "batch_norm" for name in desc._outputs.get("SavedMean", ())}
    for desc in descs:
        if desc._type == _TRACKING:
            _freeze(norms[desc.input("Mean")[0]], desc)
        elif desc._type == dropout.alpha_dropout.name:
            desc._take(_op_names.describe(ops.copy, (), desc.input("X"), desc.output("Out")))
        elif desc._type == channels.rrelu.name:
            slope = {"slope": (desc.attr("lower") + desc.attr("upper")) / 2}
            desc._take(_op_names.describe(activations.leaky_relu, slope, desc.input("X"), desc.output("Out")))
        elif desc._type == attention.attention_with_dropout.name:
            _stop_dropping(desc)
        elif desc._type == _meaning.CALL:
            desc._set_attr("function", desc.attr("function").for_test())
        elif desc._type in ("dropout", "batch_norm") or desc.has_attr("is_test"):
            desc._attrs["is_test"] = True
            desc.remove_input("Key")

    def is_forward(desc: OpDesc) -> bool:
        return desc._role is OpRole.Forward and desc._type != _meaning.KEY

    kept = set(_needed([desc for desc in descs if desc._type != _TRACKING], (), (), is_forward))
    block.ops[:] = [op for op in block.ops if op.desc in kept]


def _touched(program: Program) -> set[str]:
    descs = [op.desc for block in program.blocks for op in block.ops]
    return {name for desc in descs for slots in (desc._inputs, desc._outputs) for name in names_in(slots)}


def stop_training(program: Program) -> None:
    """Gradient ops stay only where forward ops read their results, as in a physics-informed loss."""
    before = _touched(program)
    for block in program.blocks:
        _stop_training(block)
    unused = before - _touched(program)
    for variable in program.list_vars():
        if variable.name in unused and not (variable.is_parameter or variable.is_data):
            variable.block._remove_var(variable.name)
