"""Running the control-flow ops and deferred calls, and their gradients.

Each is a function from the tensors in its slot X to those in its slot Out. For control flow the first is the
condition, and the attributes `reads` and `writes` give the names that the blocks know them by. The slot Scope gets the
state of the random stream on entry. The gradient op replays the forward one on the tape from that state, so one rule
serves every order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import backward
from sampan._engine.core import errors, tape, views
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import from_array
from sampan._op_names import GRAD, Description
from sampan.autograd import PyLayer
from sampan.base import _arrays, _nests
from sampan.base._desc import names_in
from sampan.base._meaning import CALL, CONTROLS, IF, ON_ARRAY, PYLAYER

if TYPE_CHECKING:
    from sampan.base._plan import Plan


def gradient_descriptions(forward: Description, absent: Collection[str]) -> list[Description]:
    if forward.type in _arrays.RUN:
        slots = {"X": names_in(forward.inputs)}, {"Out": forward.outputs["Out"]}
        forward = Description(ON_ARRAY, *slots, {"op": forward})
    inputs, outputs = forward.inputs["X"], forward.outputs["Out"]
    needs, seeded = ([at for at, name in enumerate(names) if name + GRAD not in absent] for names in (inputs, outputs))
    if not (needs and seeded):
        return []
    taken = [*inputs, *[outputs[at] + GRAD for at in seeded], *forward.outputs.get("Scope", ())]
    attrs = {"forward": forward.attrs, "count": len(inputs), "needs": needs, "seeded": seeded}
    return [Description(f"{forward.type}_grad", {"X": taken}, {"Out": [inputs[at] + GRAD for at in needs]}, attrs)]


def stream_state(keys: Generator) -> Any:
    return from_array(np.array(keys.state, np.uint64).view(np.int64))


def _holds(condition: Any) -> bool:
    if condition._type.size != 1:
        raise errors.invalid_argument("control flow", f"a condition has one element, but this is {condition._type}.")
    return bool(condition._read())


def _call(function: Any, tensors: Sequence[Any], keys: Generator) -> list[Any]:
    """API functions draw from the global stream, so that takes the place of `keys` meanwhile."""
    state, generator.state = generator.state, keys.state
    try:
        results = [leaf for leaf in _nests.leaves(function(tensors)) if leaf is not None]
    finally:
        if keys is not generator:
            keys.state, generator.state = generator.state, state
    return [ops.copy(result) for result in results]  # a view would be changed by an update of its base


class _WithGradient(PyLayer):
    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        _, results, ctx.rule = args
        return [ops.copy(result) for result in results()]

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        return [ctx.rule(*args)]


def with_gradient(inputs: Sequence[Any], results: Sequence[Any], rule: Callable[..., list[Any]]) -> list[Any]:
    """Copies of `results`, on the tape as made from `inputs` by an op whose derivative is `rule`."""
    return _WithGradient.apply(list(inputs), lambda: results, rule)


def _pylayer(plan: Plan, attrs: Mapping[str, Any], tensors: Sequence[Any], keys: Generator) -> list[Any]:
    """Takes the inputs, the results that other ops have computed, and whatever else the backward block reads."""
    seeds, gradients, count = attrs["seeds"], attrs["gradients"], len(attrs["gradients"])

    def rule(*given: Any) -> list[Any]:
        values = dict(zip((*attrs["reads"], *seeds), (*tensors, *given), strict=True))
        plan.section(attrs["backward_block"], list(filter(None, gradients))).run(values, keys)
        return [values.get(name) for name in gradients]

    return with_gradient(tensors[:count], tensors[count : count + len(seeds)], rule)


def run(plan: Plan, type_: str, attrs: Mapping[str, Any], tensors: Sequence[Any], keys: Generator) -> list[Any]:
    if type_ not in CONTROLS:
        return _gradients(plan, type_.removesuffix("_grad"), attrs, tensors, keys)
    if type_ == CALL:
        return _call(attrs["function"], tensors, keys)
    if type_ == ON_ARRAY:
        op = attrs["op"]
        return [_arrays.results_of(op, dict(zip(names_in(op.inputs), tensors)))[op.outputs["Out"][0]]]
    if type_ == PYLAYER:
        return _pylayer(plan, attrs, tensors, keys)
    reads, writes = attrs["reads"], attrs["writes"]
    values = dict(zip(reads, tensors, strict=True))
    if type_ == IF:
        plan.section(attrs["true_block" if _holds(tensors[0]) else "false_block"], writes).run(values, keys)
    else:
        body = plan.section(attrs["sub_block"], (*reads, *writes))
        while _holds(values[reads[0]]):
            body.run(values, keys)
    return [values[name] for name in writes]


def _watched(tensor: Any) -> Any:
    """The same values at a place of their own on the tape."""
    if type(tensor) is tuple:  # a tensor array
        return tuple(map(_watched, tensor))
    if tape.mode.recording and not tensor.stop_gradient:
        return ops.copy(tensor)
    leaf = views.detach(tensor)
    leaf.stop_gradient = False
    return leaf


def _gradients(plan: Plan, type_: str, attrs: Mapping[str, Any], tensors: Sequence[Any], keys: Generator) -> list[Any]:
    inputs, seeds = list(tensors[: attrs["count"]]), tensors[attrs["count"] :]
    if type_ in CONTROLS and type_ != ON_ARRAY:
        keys = Generator()
        keys.state = tuple(seeds[-1]._read().view(np.uint64).tolist())
    for at in attrs["needs"]:
        inputs[at] = _watched(inputs[at])
    with tape.recording(True):
        outputs = run(plan, type_, attrs["forward"], inputs, keys)
    wanted, nested = [inputs[at] for at in attrs["needs"]], tape.mode.recording
    roots = [pair for at, seed in zip(attrs["seeded"], seeds) for pair in zip(*map(_nests.leaves, (outputs[at], seed)))]
    sources = _nests.leaves(wanted)
    found = backward.gradients(roots, sources, retain_graph=nested, create_graph=nested)
    dense = (ops.copy(ops.full_like(x, value=0) if dx is None else dx) for x, dx in zip(sources, found))
    return _nests.rebuilt(wanted, dense)
