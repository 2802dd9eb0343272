"""Collectives that combine the ranks' tensors."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.distributed.communication._task import Call, Task, nothing
from sampan.distributed.communication.group import Group
from sampan.tensor import Tensor

__all__ = ["ReduceOp", "all_reduce", "reduce", "reduce_scatter"]

_NAMES = ("sum", "max", "min", "prod", "avg")


class ReduceOp:
    SUM, MAX, MIN, PROD, AVG = range(5)


def _get_reduce_op(reduce_op: int) -> str:
    Arguments("ReduceOp").require(reduce_op in range(len(_NAMES)), "op", reduce_op, "a member of ReduceOp")
    return _NAMES[reduce_op]


def _how(call: Call, op: int, tensor: Any) -> str:
    how, kind = _get_reduce_op(op), call.tensor("tensor", tensor).dtype.kind
    call.check(kind != "c" or how not in ("max", "min"), "op", how.upper(), "SUM, PROD or AVG for complex numbers")
    call.check(kind != "b" or how != "avg", "op", "AVG", "another for booleans")
    return how


def all_reduce(tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True) -> Task | None:
    """Replaces the tensor, on every rank, by the combination of all ranks'."""
    if not (call := Call("all_reduce", group)).channel:
        return None
    how = _how(call, op, tensor)
    return call.run("all_reduce", tensor, call.writer(tensor), sync_op, how=how)


def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Like `all_reduce`, but only the tensor on rank `dst` changes."""
    if not (call := Call("reduce", group)).channel:
        return None
    how, root = _how(call, op, tensor), call.place("dst", dst)
    return call.run("reduce", tensor, call.writer(tensor) if root == call.group.rank else nothing, sync_op, root, how)


def reduce_scatter(
    tensor: Tensor, tensor_list: Any, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Gives the i-th rank the combination of all ranks' i-th tensors."""
    if not (call := Call("reduce_scatter", group)).channel:
        return None
    how = _how(call, op, tensor)
    return call.run(
        "reduce_scatter", call.stacked("tensor_list", tensor_list, tensor), call.writer(tensor), sync_op, how=how
    )
