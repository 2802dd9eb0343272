"""Plans for operands of which some are on a GPU: where the op runs, and what has to travel for that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sampan._engine.backends.cuda.assemble import is_light
from sampan._engine.core import devices, errors
from sampan._engine.core.devices import Device, DeviceArray
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.types import TensorType
from sampan._engine.core.views import replay


def device_for(name: str, inputs: Types, writes: Sequence[int], strict: bool, usual: Device = None) -> Device:
    """Where the written operands are, or else the floats, or else the indices and masks, or else the single numbers.

    A GPU goes before the host, and `usual` serves if only single numbers on the host are left. Between two of the first
    ranks, a `strict` choice raises, since it would copy a large tensor at every call.
    """
    written = [type_ for at in writes if (type_ := inputs[at])]
    if name == "assign" and written:  # copying is what it is for
        return written[0].device
    heavy = [type_ for type_ in inputs if type_ and not is_light(type_)]
    floats = [type_ for type_ in heavy if type_.dtype.inexact]
    deciding = [type_ for type_ in written if not is_light(type_)] + floats or heavy
    found = {type_.device: type_ for type_ in reversed(deciding)}
    if len(found.keys() - {None}) > 1 or (strict and floats and len(found) > 1):
        listed = " and ".join(f"a {type_} on {devices.label(device)}" for device, type_ in list(found.items())[::-1])
        way_out = "Move them with Tensor.to() or Layer.to(), or make them all in one place after paddle.set_device()."
        problem = f"the operands must be on one device, but there is {listed}. {way_out}"
        raise errors.TwoDevices(*errors.invalid_argument(name, problem).args)
    gpus = [type_.device for type_ in deciding or written or filter(None, inputs) if type_.device is not None]
    return gpus[0] if gpus else None if deciding or written else usual


def view(op: Op, source: TensorType, attrs: Attrs) -> Plan:
    if op.pieces:
        steps = op.pieces(source, **dict(attrs))
        types = tuple(devices.placement(source, *step)[0] for step in steps)  # type: ignore[index]
        return Plan(lambda array: [replay(array, (step,)) for step in steps], types)
    if (placed := devices.placement(source, op, attrs)) is None:
        type_, _ = devices.placement(source.dense(), op, attrs)  # type: ignore[misc]
        return Plan(lambda array: array.viewed(op, attrs), (type_,))
    type_, distance = placed
    plan = Plan(lambda array: DeviceArray(array.memory, type_, array.offset + distance), (type_,))
    plan.aliases = True
    return plan


def relocated(
    make: Callable[[Types], Plan], inputs: Types, writes: Sequence[int], moving: Collection[int], device: Device
) -> Plan:
    """A plan that copies some inputs to `device` first, and afterwards copies back those that it has written."""
    if not moving:
        return make(inputs)
    plan = make(tuple(devices.arriving(t, device) if t and at in moving else t for at, t in enumerate(inputs)))

    def run(*arrays: Any) -> Any:
        moved = [devices.moved(array, device) if at in moving else array for at, array in enumerate(arrays)]
        results = plan.run(*moved)
        for at in writes:
            if at in moving and type(arrays[at]) is DeviceArray:
                arrays[at].write(devices.on_host(moved[at]))
            elif at in moving:
                arrays[at][...] = moved[at].read()
        return results

    return Plan(run, plan.types, plan.borrowed, plan)


def returning(plan: Plan, device: int, single: bool) -> Plan:
    """A plan of the host's, whose results go to a device."""

    def run(*arrays: Any) -> Any:
        results = plan.run(*arrays)
        if single and plan.types:
            return devices.send(results, device)
        return [None if result is None else devices.send(result, device) for result in results]

    types = tuple(t and (t if t.strides is None else devices.arriving(t, device)) for t in plan.types)
    return Plan(run, types, (), plan)
