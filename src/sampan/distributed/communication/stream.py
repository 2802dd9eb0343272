"""The collectives with a choice of stream, which is only a hint here. One tensor may stand for a list of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.distributed.communication import _moves
from sampan.distributed.communication import reduce as _reduce
from sampan.distributed.communication._task import Task
from sampan.distributed.communication.group import Group
from sampan.tensor import Tensor

__all__ = [
    "all_gather",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "broadcast",
    "gather",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send",
]

_Group = Group | None


def _sync(sync_op: bool, use_calc_stream: bool) -> bool:
    rule = "False when sync_op is"
    Arguments("stream").require(sync_op or not use_calc_stream, "use_calc_stream", True, rule, RuntimeError)
    return sync_op


def all_reduce(
    tensor: Tensor, op: int = 0, group: _Group = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task | None:
    return _reduce.all_reduce(tensor, op, group, _sync(sync_op, use_calc_stream))


def reduce(
    tensor: Tensor, dst: int = 0, op: int = 0, group: _Group = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task | None:
    return _reduce.reduce(tensor, dst, op, group, _sync(sync_op, use_calc_stream))


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Any,
    op: int = 0,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    return _reduce.reduce_scatter(tensor, tensor_or_tensor_list, op, group, _sync(sync_op, use_calc_stream))


def broadcast(
    tensor: Tensor, src: int, group: _Group = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task | None:
    return _moves.broadcast(tensor, src, group, _sync(sync_op, use_calc_stream))


def all_gather(
    tensor_or_tensor_list: Any,
    tensor: Tensor,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    return _moves.all_gather(tensor_or_tensor_list, tensor, group, _sync(sync_op, use_calc_stream))


def gather(
    tensor: Tensor,
    gather_list: Any = None,
    dst: int = 0,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    return _moves.gather(tensor, gather_list, dst, group, _sync(sync_op, use_calc_stream))


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Any = None,
    src: int = 0,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    return _moves.scatter(tensor, tensor_or_tensor_list, src, group, _sync(sync_op, use_calc_stream))


def alltoall(
    out_tensor_or_tensor_list: Any,
    in_tensor_or_tensor_list: Any,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    call: Any = _moves.alltoall_single if isinstance(in_tensor_or_tensor_list, Tensor) else _moves.alltoall
    return call(
        out_tensor_or_tensor_list, in_tensor_or_tensor_list, group=group, sync_op=_sync(sync_op, use_calc_stream)
    )


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: _Group = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    sync = _sync(sync_op, use_calc_stream)
    return _moves.alltoall_single(out_tensor, in_tensor, in_split_sizes, out_split_sizes, group, sync)


def send(
    tensor: Tensor, dst: int = 0, group: _Group = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task | None:
    return _moves.send(tensor, dst, group, _sync(sync_op, use_calc_stream))


def recv(
    tensor: Tensor, src: int = 0, group: _Group = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task | None:
    return _moves.recv(tensor, src, group, _sync(sync_op, use_calc_stream))
