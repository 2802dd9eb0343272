"""Collectives on a GPU's arrays. The ranks meet and compare their calls as on the CPU, and then NCCL moves the data.

So no kernel starts that another rank will never join. Each function takes its operands as the current stream leaves
them, and gives Steps whose result is a `Flight`.
"""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sampan._engine.backends.cuda import nccl
from sampan._engine.comm.channel import Channel
from sampan._engine.comm.links import Flight, Link
from sampan._engine.comm.progress import Disagreement, Steps
from sampan._engine.core import dtypes
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.types import Shape, TensorType

Launch = Callable[[int, int], None]  # takes a communicator and a stream
Parcel = tuple[int, int, int]  # an address, a number of bytes, and a peer

_OF_BOOLEANS = {"sum": "max", "max": "max", "prod": "min", "min": "min"}
_links: weakref.WeakKeyDictionary[Channel, dict[Any, Link]] = weakref.WeakKeyDictionary()


def can_reduce(x: DeviceArray, how: str) -> bool:
    """NCCL has no int16 and no complex numbers, and rounds a mean of integers the other way."""
    dtype = x.type.dtype
    return dtype is dtypes.bool_ or (dtype in nccl.TYPES and (how != "avg" or dtype.inexact))


def _reduction(x: DeviceArray, how: str) -> tuple[int, int]:
    if x.type.dtype is dtypes.bool_:
        return nccl.BYTE, nccl.REDUCTIONS[_OF_BOOLEANS[how]]
    return nccl.TYPES[x.type.dtype], nccl.REDUCTIONS[how]


def _dense(x: DeviceArray) -> tuple[DeviceArray, int]:
    x = x if x.type.contiguous else x.copy()
    return x, x.address


def _fresh(like: DeviceArray, shape: Shape) -> DeviceArray:
    (session := like.memory.session).activate()
    type_ = TensorType(shape, like.type.dtype).dense().on(session.device)
    return DeviceArray(session.allocate(type_.size * like.itemsize, f"a {type_} tensor"), type_)


def _swap(sent: Iterable[Parcel], received: Iterable[Parcel]) -> Launch:
    def launch(communicator: int, stream: int) -> None:
        with nccl.group():
            for function, parcels in ((nccl.library.Send, sent), (nccl.library.Recv, received)):
                for address, nbytes, peer in parcels:
                    if nbytes:
                        function(address, nbytes, nccl.BYTE, peer, communicator, stream)

    return launch


def _identity(channel: Channel, makes: bool) -> Any:
    """Every rank asks before its first call of NCCL, which would otherwise listen on whichever interface it liked."""
    if channel.job.interface is not None:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={channel.job.interface}")
    return np.frombuffer(nccl.unique_id() if makes else bytes(nccl.ID_BYTES), np.uint8)


def _open(channel: Channel, key: Any, flight: Flight, identity: Any, size: int, place: int) -> Steps:
    link = _links.setdefault(channel, {})[key] = Link(channel.job, flight.session, channel.timeout)
    weakref.finalize(channel, link.retire).atexit = False
    yield link.join(identity.tobytes(), size, place), 0


def _fly(channel: Channel, key: Any, call: str, flight: Flight, launch: Launch) -> Steps:
    if (link := _links[channel][key]).session is not flight.session:
        devices = f"gpu:{flight.session.device}, and earlier ones on gpu:{link.session.device}"
        raise Disagreement(f"rank {channel.job.rank} called {call} with a tensor on {devices}. A rank has one GPU")
    yield link.issue(call, flight, launch), 0
    return flight


def _together(channel: Channel, call: str, flight: Flight, launch: Launch) -> Steps:
    if None not in _links.get(channel, ()):
        identity = yield from channel.broadcast(_identity(channel, channel.place == 0), 0)
        yield from _open(channel, None, flight, identity, channel.size, channel.place)
    return (yield from _fly(channel, None, call, flight, launch))


def _as_is(function: str, *arguments: int) -> Launch:
    return lambda communicator, stream: getattr(nccl.library, function)(*arguments, communicator, stream)


def _plan(channel: Channel, x: DeviceArray, kind: str, root: int, how: str, in_place: bool) -> tuple[Any, Any, Launch]:
    """The result, the operand as NCCL reads it, and the launch."""
    places, is_root, session = range(channel.size), root == channel.place, x.memory.session
    shape = x.shape[1:] if kind in ("scatter", "reduce_scatter") else x.shape
    x, source = _dense(x) if is_root or kind not in ("broadcast", "scatter") else (x, 0)
    result = x if in_place else _fresh(x, (channel.size, *shape) if kind in ("all_gather", "gather") else shape)
    target = result.address
    if kind == "all_reduce":
        return result, x, _as_is("AllReduce", source, target, x.size, *_reduction(x, how))
    if kind == "reduce":
        session.copy(target, source, 0 if is_root else x.nbytes)  # the others keep their values
        return result, x, _as_is("Reduce", source, target, x.size, *_reduction(x, how), root)
    if kind == "reduce_scatter":
        return result, x, _as_is("ReduceScatter", source, target, result.size, *_reduction(x, how))
    if kind == "broadcast":
        return result, x, _as_is("Broadcast", source or target, target, x.nbytes, nccl.BYTE, root)
    if kind == "all_gather":
        return result, x, _as_is("AllGather", source, target, x.nbytes, nccl.BYTE)
    if kind == "gather" and not is_root and result.size:
        session.clear(target, result.nbytes)
    each = math.prod(x.shape if kind == "gather" else x.shape[1:]) * x.itemsize
    sent, received = ([(start + place * each, each, place) for place in places] for start in (source, target))
    sent = [(source, each, root)] if kind == "gather" else sent if is_root or kind == "alltoall" else []
    received = [(target, each, root)] if kind == "scatter" else received if is_root or kind == "alltoall" else []
    return result, x, _swap(sent, received)


def collective(
    channel: Channel, call: str, x: DeviceArray, kind: str, root: int, how: str, *, in_place: bool = False
) -> Steps:
    """The kinds and shapes are those of `collectives.start`."""
    x.memory.session.activate()
    result, operand, launch = _plan(channel, x, kind, root, how, in_place)
    return _together(channel, call, Flight(x.memory.session, result, operand), launch)


def exchange(
    channel: Channel, call: str, inputs: Sequence[DeviceArray], shapes: Sequence[Shape], check: Callable[[Any], None]
) -> Steps:
    """Sends each member its input, and gives what each sent. `check` takes their numbers of bytes, before any moves."""
    operands, results = list(map(_dense, inputs)), [_fresh(inputs[0], shape) for shape in shapes]
    flight = Flight(inputs[0].memory.session, results, operands)
    sent = [(address, x.nbytes, place) for place, (x, address) in enumerate(operands)]
    launch = _swap(sent, [(x.address, x.nbytes, place) for place, x in enumerate(results)])

    def steps() -> Steps:
        check((yield from channel.alltoall(np.array([nbytes for _, nbytes, _ in sent], np.int64))))
        return (yield from _together(channel, call, flight, launch))

    return steps()


def transfer(channel: Channel, call: str, what: str, x: DeviceArray, peer: int, sends: bool) -> Steps:
    """Each direction between two ranks has a link of its own, so that a send never waits behind a receive."""
    array, address = _dense(x) if sends else (fresh := _fresh(x, x.shape), fresh.address)
    flight = Flight(x.memory.session, np.zeros((), bool) if sends else array, array)
    launch = _as_is("Send" if sends else "Recv", address, x.nbytes, nccl.BYTE, int(sends))

    def steps() -> Steps:
        is_new = (peer, sends) not in _links.get(channel, ())
        ours = _identity(channel, sends and is_new)
        theirs = yield from channel.message(what, peer, sends, ours)
        if is_new:
            yield from _open(channel, (peer, sends), flight, ours if sends else theirs, 2, int(not sends))
        return (yield from _fly(channel, (peer, sends), call, flight, launch))

    return steps()
