"""Collectives on Python objects. They are pickled, so a job's ranks must trust each other."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core import tracing
from sampan._engine.core.types import Array
from sampan.distributed.communication._task import Call
from sampan.distributed.communication.group import Group

__all__ = ["all_gather_object", "broadcast_object_list", "recv_object_list", "scatter_object_list", "send_object_list"]


def _dumped(value: Any) -> Array:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def _call(name: str, group: Group | None, label: str, objects: Any) -> Call:
    tracing.refuse(f"calls {name}")
    call = Call(name, group)
    call.check(isinstance(objects, list), label, type(objects), "a list", TypeError)
    return call


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Makes the list hold every rank's object."""
    if channel := _call("all_gather_object", group, "object_list", object_list).channel:
        object_list[:] = map(pickle.loads, channel.run("all_gather_object()", channel.share(_dumped(obj))))


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Makes the list hold what it holds on rank `src`."""
    if channel := (call := _call("broadcast_object_list", group, "object_list", object_list)).channel:
        root = call.place("src", src)
        data = _dumped(object_list) if root == channel.place else np.empty(0, np.uint8)
        parts = channel.run(f"broadcast_object_list(src={src})", channel.share(data))
        if root != channel.place:
            object_list[:] = pickle.loads(parts[root])


def scatter_object_list(
    out_object_list: list[Any], in_object_list: Sequence[Any] | None = None, src: int = 0, group: Group | None = None
) -> None:
    """Makes the i-th rank's list hold the i-th object that rank `src` lists."""
    if channel := (call := _call("scatter_object_list", group, "out_object_list", out_object_list)).channel:
        root, parts = call.place("src", src), [np.empty(0, np.uint8)] * channel.size
        if root == channel.place:
            fits = isinstance(in_object_list, list | tuple) and len(in_object_list) == channel.size
            call.check(fits, "in_object_list", in_object_list, f"a list of {channel.size} objects")
            parts = list(map(_dumped, in_object_list or ()))
        sizes = list(map(len, parts))
        steps = channel.exchange(np.concatenate(parts), list(zip(itertools.accumulate(sizes, initial=0), sizes)))
        out_object_list[:] = [pickle.loads(channel.run(f"scatter_object_list(src={src})", steps)[root])]


def _transfer(call: Call, label: str, rank: int | None, place: int | None, data: Array | None) -> Array:
    call.check((rank is None) != (place is None), label, rank, f"given, or else {label}_in_group")
    call.check(place is None or place in range(call.group.nranks), f"{label}_in_group", place, "a place in the group")
    peer, channel = call.place(label, rank) if place is None else place, call.channel
    call.check(peer != channel.place, label, channel.ranks[peer], "another rank than this one")

    def move(x: Array) -> Array:
        text = f"{call.name}({label}={channel.ranks[peer]})"
        return channel.progress.wait(channel.transfer(text, "a list of objects", peer, data is not None, x))

    size = move(np.array(0 if data is None else len(data)))
    return move(np.empty(int(size), np.uint8) if data is None else data)


def send_object_list(
    object_list: list[Any], dst: int | None = None, group: Group | None = None, dst_in_group: int | None = None
) -> None:
    if (call := _call("send_object_list", group, "object_list", object_list)).channel:
        _transfer(call, "dst", dst, dst_in_group, _dumped(object_list))


def recv_object_list(
    object_list: list[Any], src: int | None = None, group: Group | None = None, src_in_group: int | None = None
) -> None:
    if (call := _call("recv_object_list", group, "object_list", object_list)).channel:
        object_list[:] = pickle.loads(_transfer(call, "src", src, src_in_group, None).data)
