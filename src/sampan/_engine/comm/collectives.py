"""Collectives as one op, from a tensor to a tensor, so that Programs and compiled steps can hold them."""

from __future__ import annotations

from typing import Any

from sampan._engine.comm.channel import CHANNELS, Channel
from sampan._engine.comm.progress import Task
from sampan._engine.core import dtypes, effects, errors
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.op import primitive
from sampan._engine.core.types import TensorType

_ROOTS = {"broadcast": "src", "scatter": "src", "recv": "src", "reduce": "dst", "gather": "dst", "send": "dst"}


def channel_of(call: str, number: int) -> Channel:
    if (channel := CHANNELS.get(number)) is None:
        raise errors.precondition_not_met(call, "its group has been destroyed, or belongs to another run.")
    return channel


def landed(result: Any) -> Any:
    """A task's result. One that NCCL is still working on becomes safe for the current stream, with no wait."""
    return result.land() if hasattr(result, "land") else result


def start(channel: Channel, x: Any, kind: str, root: int, how: str, *, background: bool) -> Task:
    """`root` is a place in the channel. A scatter's input, and a gather's result, have an axis for the members."""
    shape = x.shape[1:] if kind in ("scatter", "reduce_scatter", "alltoall") else x.shape
    words = [] if kind == "barrier" else [f"{dtypes.BY_NUMPY[x.dtype].label}{list(shape)}"]
    if on_gpu := type(x) is DeviceArray and kind != "barrier":
        from sampan._engine.comm import gpu

        if on_gpu := not how or gpu.can_reduce(x, how):
            words[0] += " on a GPU"
        else:
            x = x.read()
    words += [f"op={how.upper()}"] if how else []
    words += [f"{_ROOTS[kind]}={channel.ranks[root]}"] if kind in _ROOTS else []
    call = f"{kind}({', '.join(words)})"
    if kind in ("send", "recv") and on_gpu:
        steps = gpu.transfer(channel, call, words[0], x, root, kind == "send")
        return channel.start_pair(call, root, kind == "send", steps, background=background)
    if kind in ("send", "recv"):
        return channel.transfer(call, words[0], root, kind == "send", x, background=background)
    if on_gpu:
        steps = gpu.collective(channel, call, x, kind, root, how)
    elif kind == "barrier":
        steps = channel.barrier()
    elif kind in ("all_reduce", "reduce"):
        steps = channel.all_reduce(x, how, root=root if kind == "reduce" else None)
    elif kind == "reduce_scatter":
        steps = channel.reduce_scatter(x, how)
    else:
        steps = getattr(channel, kind)(x, *[root] * (kind in _ROOTS))
    return channel.start(call, steps, background=background)


@primitive()
def collective(x: TensorType, *, channel: int, kind: str, root: int, how: str, **turn: int) -> TensorType:
    """A recording gives each a `turn` of its own, so that no pass merges two."""
    if kind in ("send", "barrier"):
        return TensorType((), dtypes.bool_)
    if kind in ("all_gather", "gather"):
        return TensorType((channel_of(kind, channel).size, *x.shape), x.dtype)
    return TensorType(x.shape[1:], x.dtype) if kind in ("scatter", "reduce_scatter") else x


@collective.reference
def _(x: Any, *, channel: int, kind: str, root: int, how: str, **turn: int) -> Any:
    def run() -> Any:
        found = channel_of(kind, channel)
        return landed(found.progress.wait(start(found, x, kind, root, how, background=False)))

    return effects.once((channel, kind, root, how, x.shape, x.dtype), run)


@collective.derivative
def _(dy: Any, *, channel: int, kind: str, how: str) -> Any:
    if kind != "all_reduce" or how not in ("sum", "avg"):
        raise errors.unimplemented(kind, "no gradient flows through it.")
    return collective(dy, channel=channel, kind=kind, root=0, how=how)


collective.fallible = collective.effects = collective.takes_device_arrays = True
