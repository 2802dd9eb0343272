"""`apply()`: the one way to run an op, on tensors with data or on symbolic ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan._engine.core import devices, graph, timing, tracing, types, views
from sampan._engine.core.modes import mode, overrides
from sampan._engine.core.tensor import OPS, Tensor, storage_of, wrap
from sampan._engine.core.types import TensorType

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op, Types

MAX_PLANS = 8192


class Plan:
    """How to run one op on inputs of given types.

    `run` maps the inputs' arrays to an array (for an op with a single output) or to a sequence of them. `types`
    describes the results exactly, except that a type with no strides means "look at the array".
    """

    def __init__(self, run: Callable[..., Any], types: Types, borrowed: Sequence[int] = (), held: Any = ()) -> None:
        self.run, self.types = run, types
        self.held = held  # whatever owns memory that the kernels know only by its address
        self.unobserved: Callable[..., Any] | None = None  # `run` itself, once observers have been put round it
        self.borrowed = borrowed  # the results that share memory with an input or an earlier result
        self.only: TensorType | None = None  # set where there is one result, fresh and of known type
        self.aliases = False  # a view op that needs no copy
        self.saves: dict[tuple[bool, ...], Any] = {}  # autodiff's notes, by which inputs need a gradient


class Call(NamedTuple):
    """What an observer is told of a plan."""

    op: Op
    attrs: Attrs
    inputs: Types
    borrowed: tuple[int, ...]


class hooks:
    """The layers above, which `sampan._engine` plugs in."""

    plan: Callable[[Op, Types, Attrs], Plan]
    record: Callable[[Op, Attrs, Sequence[Any], Sequence[Any], Plan | None], None]


_plans: dict[tuple[Any, ...], Plan] = {}
observers: list[Callable[..., Any]] = []


def observe(observer: Callable[..., Any], on: bool) -> None:
    """Starts or stops running each eager op as `observer(call, run, *arrays)`. Only plans change, not `apply`."""
    observers[:] = [other for other in observers if other != observer] + [observer] * on
    for key, plan in list(_plans.items()):
        _attach_observers(key, plan)


def _attach_observers(key: tuple[Any, ...], plan: Plan) -> None:
    run = plan.unobserved = plan.unobserved or plan.run
    for observer in observers:
        run = functools.partial(observer, Call(key[0], key[1], key[2:], tuple(plan.borrowed)), run)
    plan.run = run


def apply(op: Op, inputs: Sequence[Tensor | None], attrs: Attrs = ()) -> Any:
    """Returns a tensor, a tuple for an op with several outputs, or None for one that updates its inputs."""
    if overrides:
        if mode.autocast is not None:
            return _apply_mixed(op, inputs, attrs)
        if mode.repeating and op.once:
            return None
    if mode.tracer is not None:
        return tracing.divert(op, inputs, attrs)
    key: Any
    arrays: Any
    if len(inputs) == 1 and (tensor := inputs[0]) is not None:  # most calls, which the loop would slow by a sixth
        key, arrays, tracked = (op, attrs, tensor._type), (tensor._data,), not tensor.stop_gradient
    else:
        key, arrays, tracked = [op, attrs], [], False
        for tensor in inputs:
            if tensor is None:
                key.append(None)
                arrays.append(None)
            else:
                key.append(tensor._type)
                arrays.append(tensor._data)
                tracked = tracked or not tensor.stop_gradient
        key = tuple(key)
    plan = _plans.get(key)
    if plan is None and not any(map(graph.is_symbolic, inputs)):
        plan = _make_plan(op, attrs, key)

    outputs: Sequence[Any]
    if plan is None:
        node = graph.Node(op, [graph.value_of(tensor) for tensor in inputs], attrs)
        outputs = tuple(map(graph.symbolic, node.outputs))
    elif plan.only is not None:
        result = wrap(plan.run(*arrays), plan.only)
        if not tracked:
            return result
        outputs = (result,)
    elif op.restride:
        source: Any = inputs[0]
        aliases = plan.aliases
        if op.may_copy and views.is_hidden(source):
            plan, aliases = _as_a_user_sees_it(op, attrs, plan, source)
        view = wrap(plan.run(source._data), plan.types[0])  # type: ignore[arg-type]
        if aliases:
            views.link(view, source, ((op, attrs),))
        elif plan.aliases:
            view = OPS["copy"](view)
        outputs = (view,)
    elif op.pieces:
        outputs = _pieces(op, attrs, plan, inputs[0])
    elif op.updates:
        plan.run(*arrays)
        for position in op.updates:
            if (target := inputs[position]) is not None:
                storage_of(target).version += 1
        return None
    else:
        outputs = wrap_results(plan, (plan.run(*arrays),) if op.single else plan.run(*arrays))

    if tracked and op.differentiable and mode.recording:
        hooks.record(op, attrs, inputs, outputs, plan)
    return outputs[0] if op.single else outputs


def _apply_mixed(op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
    """Only the op's own inputs are cast, and nothing in its body or its derivative."""
    policy, mode.autocast = mode.autocast, None
    try:
        return policy.apply(op, inputs, attrs)
    finally:
        mode.autocast = policy


def run_on_arrays(op: Op, arrays: Sequence[Any], attrs: Attrs) -> Any:
    """Lends a reference another op's kernels. Neither the tape nor a tracer hears of it."""
    key = (op, attrs, *[None if array is None else TensorType.of(array) for array in arrays])
    return (_plans.get(key) or _make_plan(op, attrs, key)).run(*arrays)


def apply_node(node: graph.Node, inputs: Sequence[Tensor | None]) -> Sequence[Any]:
    """For `Graph.evaluate` on symbolic tensors: it replays a graph into another, and the tape sees each op."""
    if all(tensor is None for tensor in inputs):
        return list(map(graph.symbolic, graph.Node(node.op, node.inputs, node.attrs).outputs))
    results = apply(node.op, inputs, node.attrs)
    return [results] if node.op.single else results


def _make_plan(op: Op, attrs: Attrs, key: tuple[Any, ...]) -> Plan:
    inputs = key[2:]
    for result in op.infer(inputs, attrs):
        if result is not None and result.size != types.UNKNOWN:
            types.check_allocation(op.name, result)
            if not (op.restride or op.pieces or op.updates):
                devices.check_room(op.name, result, inputs)
    for position in op.updates:
        if inputs[position] is not None:
            views.check_writable(op.name, inputs[position])
    with timing.span(timing.PLANNING, op.name):
        plan = hooks.plan(op, inputs, attrs)
    if op.single and not (op.restride or op.updates or plan.borrowed):
        result = plan.types[0]
        plan.only = result if result is not None and result.strides is not None else None
    if len(_plans) >= MAX_PLANS:
        for old in list(_plans)[: MAX_PLANS // 2]:
            _plans.pop(old, None)
    if observers:
        _attach_observers(key, plan)
    _plans[key] = plan
    return plan


def wrap_results(plan: Plan, arrays: Sequence[Any]) -> tuple[Any, ...]:
    assert len(arrays) == len(plan.types)  # a strict zip would cost more than the rest of the loop
    outputs: list[Any] = []
    for type_ in plan.types:
        array = arrays[len(outputs)]
        outputs.append(type_ and wrap(array, TensorType.of(array) if type_.strides is None else type_))
    for position in plan.borrowed:
        outputs[position]._borrowed = True
    return tuple(outputs)


def _pieces(op: Op, attrs: Attrs, plan: Plan, source: Any) -> tuple[Any, ...]:
    pieces = wrap_results(plan, plan.run(source._data))
    for piece, step in zip(pieces, op.pieces(source._type, **dict(attrs)), strict=True):  # type: ignore[misc]
        views.link(piece, source, (step,))
    return pieces


def _as_a_user_sees_it(op: Op, attrs: Attrs, plan: Plan, source: Tensor) -> tuple[Plan, bool]:
    """The plan, and whether the result must alias. If it must and the physical layout forbids it, the source moves."""
    aliases = views.may_view(source, op, attrs)
    if aliases and not plan.aliases:
        views.rearrange(source)
        plan = _plans.get(key := (op, attrs, source._type)) or _make_plan(op, attrs, key)
    return plan, aliases
