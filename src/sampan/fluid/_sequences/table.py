"""How a sequence op is defined, and how it is joined to its operands' offsets.

Its type in a Program is Paddle's after `PREFIX`, and so are its slots and attributes. Beside a slot X it may have XLoD,
for the last level of X's offsets, and it may give new offsets in OuterLoD and NewLoD. Files have none of these.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sampan._engine.core.op import Function, Op, parameters
from sampan._op_names import Description
from sampan._op_names.rows import STORED, Slots, stored
from sampan.base._desc import names_in
from sampan.base._levels import levels
from sampan.base._program import Block, Operator
from sampan.fluid import _lod
from sampan.fluid._mode import symbolic
from sampan.fluid.layers._calls import legacy
from sampan.framework._mode import in_dynamic_mode

PREFIX, SUFFIX = "lod_", "LoD"
Names = tuple[str, ...]


@dataclass(frozen=True)
class Kind:
    """`gives` takes the names of the levels of input slots, and of the new offsets, by keyword: it gives the result's.

    `roomy` reads "X Y -> Out": those inputs may end in rows past their last offset, and then those outputs do too.
    """

    gives: Callable[..., Names]
    roomy: str
    picks: Callable[..., dict[str, Sequence[str]]] | None  # chooses offsets itself, from the attributes and the levels
    spare: Names  # outputs that Paddle's op must have, and only its gradient reads
    offsets_needed: Names  # the slots of offsets that are not optional


KINDS: dict[str, Kind] = {}


def sequence_op(
    type_: str, signature: str, gives: Callable[..., Names] = lambda: (), *, roomy: str = "->",
    picks: Callable[..., dict[str, Sequence[str]]] | None = None, spare: str = "", differentiable: bool = True,
) -> Callable[[Function], Op]:  # fmt: skip
    needed = [slot.rstrip("*") for slot in signature.split("->")[0].split() if slot.rstrip("*").endswith(SUFFIX)]
    KINDS[PREFIX + type_] = Kind(gives, roomy, picks, tuple(spare.split()), tuple(needed))
    return stored(PREFIX + type_, signature, differentiable=differentiable)


def on_numpy(rule: Function, outputs: str = "out") -> Callable[[Function], Op]:
    """An op with no gradient that a NumPy function computes, and that may refuse its values. `rule` gives its types."""

    def define(function: Function) -> Op:
        op = Op(function.__name__.strip("_"), parameters(function)[0], outputs.split())
        op.infer_rule, op.evaluate, op.differentiable, op.fallible = rule, function, False, True
        return op

    return define


def with_rule(outputs: str) -> Callable[[Function], Op]:
    """A composite that the engine's own table does not list."""

    def define(body: Function) -> Op:
        op = Op(body.__name__.strip("_"), parameters(body)[0], outputs.split())
        op.body = body
        return op

    return define


def _asked(function: Function, known: dict[str, Any]) -> Any:
    return function(**{name: known.get(name, ()) for name in parameters(function)[0]})


def thread(op: Operator, call: str | None = None) -> None:
    """Adds the slots of offsets to an op that is spelt as in a file, and gives its results their levels."""
    block, desc = op.block, op.desc
    kind, row, call = KINDS[desc._type], STORED[desc._type][0], call or desc._type.removeprefix(PREFIX)
    padded = any(slot.endswith("Length") and slot in row.optional for slot in desc._inputs)
    for slot in [slot for slot in row.inputs if slot.rstrip("*").endswith(SUFFIX) and not padded]:
        sources = desc._inputs.get(slot.rstrip("*").removesuffix(SUFFIX), ())
        variables = [block._var_recursive(name) for name in sources]
        if variables and not (kind.picks and slot in row.optional):
            desc.set_input(slot.rstrip("*"), [_lod.required(call, "its input", x)[-1].name for x in variables])
    known: dict[str, Any] = {slot: levels(block._var_recursive(names[0])) for slot, names in desc._inputs.items()}
    known |= {"attrs": desc._attrs, "call": call, "padded": padded}
    for slot, names in _asked(kind.picks, known).items() if kind.picks else ():
        if names:
            desc.set_input(slot, names)
    results = [block._var_recursive(name) for slot in row.outputs for name in desc._outputs.get(slot, ())]
    for level, slot in enumerate(slot for slot in row.outputs if slot.endswith(SUFFIX)):
        new = _lod.companion(block, f"{results[0].name}@{len(block.ops)}", level)
        desc.set_output(slot, [new.name])
        new.op, known["new"] = op, (*known.get("new", ()), new.name)
    for slot in [slot for slot in row.auxiliary if slot not in desc._outputs]:
        name = f"{results[0].name}@{len(block.ops)}@{slot}"
        desc.set_output(slot, [block.create_var(name=name, dtype="int64", stop_gradient=True).name])
    given = () if padded else _asked(kind.gives, known)
    plain = [name for slot in ("Length", "OutputLength", "parent_idx") for name in desc._outputs.get(slot, ())]
    for result in results:
        result._levels = () if result.name in plain else given


def join_levels(op: Operator) -> None:
    """Gives what a `concat` makes along the rows all its inputs' sequences, if they have equally many levels."""
    block, found = op.block, [levels(op.block._var_recursive(name)) for name in op.input("X")]
    joined = block._var_recursive(op.output("Out")[0])
    if op.desc._attrs.get("axis") in (0, -joined.ndim) and len(set(map(len, found))) == 1 and found[0]:
        _lod.declare(joined, len(found[0]))
        for name, parts in zip(joined._levels or (), zip(*found)):
            block._add(Description(PREFIX + "joined_offsets", {"X": list(parts)}, {"Out": [name]}), op.idx + 1)


def append(block: Block, type_: str, inputs: Slots, outputs: Slots, attrs: dict[str, Any], call: str) -> Operator:
    """Adds an op that is given in Paddle's spelling."""
    spare = KINDS[type_ := PREFIX + type_].spare
    op = block._add(Description(type_, inputs, {slot: x for slot, x in outputs.items() if slot not in spare}, attrs))
    try:
        thread(op, call)
        block._infer(op.desc)
    except Exception:
        block._remove_op(op.idx)
        raise
    for result in map(block._var_recursive, names_in(op.desc._outputs)):
        result.stop_gradient |= not (STORED[type_][0].op.differentiable and result.dtype and result.dtype.inexact)
    return op


def add(helper: Any, type_: str, inputs: dict[str, Any], outputs: str, /, **attrs: Any) -> Any:
    """Applies an op for a layer, and returns a variable for each of the `outputs`. An input may be None, or a list."""
    call = helper.layer_type
    if in_dynamic_mode():  # only for padded sequences
        found = legacy(PREFIX + type_, inputs, outputs, **attrs)
        return found[: len(outputs.split())] if isinstance(found, tuple) else found  # without any new offsets
    slots = {
        slot: [symbolic(call, slot, x).name for x in (given if isinstance(given, list | tuple) else [given])]
        for slot, given in inputs.items()
        if given is not None
    }
    results = {slot: helper.create_variable_for_type_inference(None) for slot in outputs.split()}
    append(
        helper.main_program.current_block(), type_, slots, {slot: [x.name] for slot, x in results.items()}, attrs, call
    )
    return tuple(results.values()) if len(results) > 1 else results[outputs]
