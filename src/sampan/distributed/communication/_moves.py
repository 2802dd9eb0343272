"""Collectives that move tensors between ranks. `src` and `dst` are ranks of the whole job."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.comm.channel import as_bytes
from sampan._engine.comm.progress import Disagreement, Steps
from sampan._engine.core import dtypes
from sampan._engine.core.devices import array_of
from sampan._engine.core.tensor import ghost, scalar
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops import shapes
from sampan.distributed.communication._task import Call, Task, arrived, lengths, nothing, snapshot
from sampan.distributed.communication.group import Group
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor import Tensor

__all__ = [
    "P2POp",
    "all_gather",
    "alltoall",
    "alltoall_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "gather",
    "irecv",
    "isend",
    "recv",
    "scatter",
    "send",
    "wait",
]


def barrier(group: Group | None = None) -> None:
    """Returns once every rank has called it, and its GPU has finished the collectives before it."""
    if (call := Call("barrier", group)).channel:
        for link in list(call.channel.job.gpu_links) if in_dynamic_mode() else ():
            link.drain()
        call.run("barrier", scalar(False, dtypes.bool_), nothing, True)


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Waits for the group's unfinished tasks, so that the tensor holds its result."""
    call = Call("wait", group)
    call.tensor("tensor", tensor)
    while call.group._unfinished:
        call.group._unfinished[0].wait()


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task | None:
    """Copies the tensor of rank `src` into every rank's."""
    if not (call := Call("broadcast", group)).channel:
        return None
    root, write = call.place("src", src), call.writer(call.tensor("tensor", tensor))
    return call.run("broadcast", tensor, nothing if root == call.group.rank else write, sync_op, root)


def all_gather(tensor_list: Any, tensor: Tensor, group: Group | None = None, sync_op: bool = True) -> Task | None:
    """Fills the list, which may be empty, with every rank's tensor."""
    if not (call := Call("all_gather", group)).channel:
        return None
    return call.run(
        "all_gather", tensor, call.spreader("tensor_list", tensor_list, call.tensor("tensor", tensor)), sync_op
    )


def gather(
    tensor: Tensor, gather_list: Any = None, dst: int = 0, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Like `all_gather`, but only rank `dst` has a list."""
    if not (call := Call("gather", group)).channel:
        return None
    root, _ = call.place("dst", dst), call.tensor("tensor", tensor)
    deliver = call.spreader("gather_list", gather_list, tensor) if root == call.group.rank else nothing
    return call.run("gather", tensor, deliver, sync_op, root)


def scatter(
    tensor: Tensor, tensor_list: Any = None, src: int = 0, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Copies the i-th tensor that rank `src` lists into the i-th rank's `tensor`."""
    if not (call := Call("scatter", group)).channel:
        return None
    root, count = call.place("src", src), call.group.nranks
    write = call.writer(call.tensor("tensor", tensor))
    if root == call.group.rank or not in_dynamic_mode():
        given = call.stacked("tensor_list", tensor_list if root == call.group.rank else [tensor] * count, tensor)
    else:
        given = ghost(TensorType((count, *tensor._type.shape), tensor.dtype).on(tensor._type.device))
    return call.run("scatter", given, write, sync_op, root)


def alltoall(
    out_tensor_list: Any, in_tensor_list: Any, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Sends the i-th input to the i-th rank, and takes the i-th output from it. Given outputs may differ in shape."""
    if not (call := Call("alltoall", group)).channel:
        return None
    if isinstance(in_tensor_list, list) and not in_tensor_list:  # up to Paddle 2.6, the inputs came first
        out_tensor_list, in_tensor_list = in_tensor_list, out_tensor_list
    inputs = call.one_each("in_tensor_list", in_tensor_list)
    if in_dynamic_mode() and out_tensor_list:
        outputs = call.one_each("out_tensor_list", out_tensor_list)
        return _exchange(call, inputs, outputs, sync_op)
    given = call.stacked("in_tensor_list", inputs, inputs[0])
    if not in_dynamic_mode():
        return call.run("alltoall", given, call.spreader("out_tensor_list", out_tensor_list, inputs[0]), sync_op)
    call.spreader("out_tensor_list", out_tensor_list, inputs[0])  # makes the outputs
    return _exchange(call, inputs, out_tensor_list, sync_op)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """`alltoall` on runs of rows, which are of equal length by default."""
    if not (call := Call("alltoall_single", group)).channel:
        return None
    sent = lengths(call, "in_split_sizes", in_split_sizes, call.tensor("in_tensor", in_tensor))
    taken = lengths(call, "out_split_sizes", out_split_sizes, call.tensor("out_tensor", out_tensor))
    if not in_dynamic_mode():
        call.check(len({*sent, *taken}) == 1, "the split sizes", (sent, taken), "all equal in a Program")
        given = call.stacked("in_tensor", in_tensor, ops.subscript(in_tensor, index=((0, sent[0], 1),)))
        return call.run("alltoall", given, call.writer(out_tensor), sync_op)
    outputs = shapes.split(out_tensor.detach(), sizes=tuple(taken), axis=0)
    return _exchange(call, shapes.split(in_tensor.detach(), sizes=tuple(sent), axis=0), outputs, sync_op)


def _exchange(call: Call, inputs: Sequence[Any], outputs: Sequence[Any], sync: bool) -> Task:
    dtype, channel, writers = outputs[0].dtype, call.channel, list(map(call.writer, outputs))
    kinds = {x.dtype.label for x in (*inputs, *outputs)}
    call.check(len(kinds) == 1, "the dtypes of the inputs and outputs", sorted(kinds), "the same")

    def check(incoming: Iterable[int]) -> None:
        for source, nbytes, output in zip(channel.ranks, incoming, outputs, strict=True):
            if (count := nbytes // dtype.itemsize) != output._type.size:
                raise Disagreement(
                    f"the ranks disagree: in {call.name}, rank {source} sends {count} elements to rank "
                    f"{channel.job.rank}, which expects {output._type}"
                )

    def deliver(parts: Sequence[Any]) -> None:
        for part, output, write in zip(parts, outputs, writers, strict=True):
            write(arrived(part, output))

    def on_host(data: Array, sizes: Sequence[int]) -> Steps:
        parts = yield from channel.exchange(data, list(zip(itertools.accumulate(sizes, initial=0), sizes)))
        check(map(len, parts))
        return [part.view(dtype.numpy).reshape(x._type.shape) for part, x in zip(parts, outputs, strict=True)]

    if len(places := {x._type.device for x in (*inputs, *outputs)}) > 1 or None in places:
        parts = [as_bytes(x._read()) for x in inputs]
        steps, label = on_host(np.concatenate(parts), list(map(len, parts))), f"alltoall({dtype.label})"
    else:
        from sampan._engine.comm import gpu

        given, label = [array_of(x) if sync else snapshot(x) for x in inputs], f"alltoall({dtype.label} on a GPU)"
        steps = gpu.exchange(channel, label, given, [x._type.shape for x in outputs], check)
    return call.run_steps(label, steps, deliver, sync)


def _transfer(kind: str, tensor: Tensor, label: str, peer: Any, group: Group | None, sync: bool) -> Task | None:
    if not (call := Call(kind, group)).channel:
        return None
    place, _ = call.place(label, peer), call.tensor("tensor", tensor)
    call.check(place != call.group.rank, label, peer, "another rank than this one")
    return call.run(kind, tensor, call.writer(tensor) if kind == "recv" else nothing, sync, place)


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task | None:
    """Sends the tensor to rank `dst`, and waits until that receives it."""
    return _transfer("send", tensor, "dst", dst, group, sync_op)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task | None:
    """Copies into the tensor the next one that rank `src` sends."""
    return _transfer("recv", tensor, "src", src, group, sync_op)


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task | None:
    """`send` in the background."""
    return send(tensor, dst, group, False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task | None:
    """`recv` in the background. `src` must be given."""
    return _transfer("recv", tensor, "src", src, group, False)


class P2POp:
    """An `isend` or an `irecv`, for `batch_isend_irecv`."""

    def __init__(self, op: Callable[..., Any], tensor: Tensor, peer: int, group: Group | None = None) -> None:
        Arguments(self).require(op in (isend, irecv), "op", op, "isend or irecv", RuntimeError)
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Starts them all, and returns their tasks."""
    ok = isinstance(p2p_op_list, list) and all(isinstance(each, P2POp) for each in p2p_op_list)
    Arguments("batch_isend_irecv").require(ok, "p2p_op_list", p2p_op_list, "a list of P2POp", RuntimeError)
    return [task for each in p2p_op_list if (task := each.op(each.tensor, each.peer, each.group)) is not None]
