"""Groups of ranks."""

from __future__ import annotations

import collections
import datetime
import itertools
import os
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from sampan._checks import Arguments
from sampan._engine.comm import channel, membership
from sampan._engine.comm.channel import Channel
from sampan._engine.core import devices, errors
from sampan.distributed._environment import check_backend

__all__ = [
    "Group",
    "destroy_process_group",
    "get_backend",
    "get_group",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_available",
    "is_initialized",
    "new_group",
]

_groups: dict[int, Group] = {}
_ids = itertools.count(10)  # Paddle keeps the lower ones for itself


class Group:
    """Some of the job's ranks. For a process that is not among them, `rank` and `nranks` are -1."""

    def __init__(self, rank_in_group: int, id: int, ranks: Sequence[int], pg: Any = None, name: str | None = None):
        self.rank, self.id, self.ranks, self.name = rank_in_group, id, list(ranks), name
        self.nranks = self.world_size = len(self.ranks) if rank_in_group >= 0 else -1
        self._channel: Channel | None = pg
        self._unfinished: collections.deque[Any] = collections.deque()  # of `_task.Task`

    @property
    def backend(self) -> str:
        """Programs ask this to learn where their tensors should be. Any group takes both kinds."""
        return "GLOO" if devices.current.device is None else "NCCL"

    def is_member(self) -> bool:
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The position in the group of the job's rank `rank`, or -1."""
        return self.ranks.index(rank) if self.is_member() and rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The job's rank at position `rank`, or -1."""
        return self.ranks[rank] if self.is_member() else -1

    def __deepcopy__(self, memo: dict[int, Any]) -> Group:
        return self

    def __repr__(self) -> str:
        return f"rank: {self.rank}, nranks: {self.nranks}, id: {self.id}, ranks: {self.ranks}; name: {self.name}"


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Joins the job, and returns the group of all its ranks. A lone process gets a warning and None."""
    if 0 in _groups:
        return _groups[0]
    if membership.current().size < 2:
        warnings.warn("init_parallel_env: this is the job's only process, so there is nothing to join.", stacklevel=2)
        return None
    check_backend("init_parallel_env", os.environ.get("PADDLE_DISTRI_BACKEND"))
    world = channel.world()
    return _groups.setdefault(0, Group(world.place, 0, world.ranks, world, "_default_pg"))


def _get_global_group() -> Group:
    return _checked("get_group", None)


def _checked(call: str, group: Any) -> Group:
    if group is None and 0 not in _groups:
        raise errors.precondition_not_met(
            call, "there is no process group. Call paddle.distributed.init_parallel_env() first, on two or more ranks."
        )
    Arguments(call).require(isinstance(group, Group | None), "group", group, "a Group or None", TypeError)
    return _groups[0] if group is None else group


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta = datetime.timedelta(seconds=1800),
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """A group of these ranks, all of which must call this. The default `timeout` gives way to PADDLE_PG_TIMEOUT."""
    check, (_, rank, size) = Arguments("new_group").require, membership.current()
    check_backend("new_group", backend)
    check(isinstance(timeout, datetime.timedelta), "timeout", timeout, "a datetime.timedelta", TypeError)
    given = list(range(size) if ranks is None else ranks)
    fits = all(isinstance(each, Integral) and each in range(size) for each in given)
    check(
        given and fits and len(set(given)) == len(given), "ranks", ranks, f"distinct ranks below {size}", AssertionError
    )
    members, made = sorted(map(int, given)), None
    if rank in members and size > 1:
        _checked("new_group", None)
        seconds = None if timeout == datetime.timedelta(seconds=1800) else timeout.total_seconds()
        made = channel.world().among(members, "new_group()", seconds)
    number = next(_ids)
    _groups[number] = Group(
        members.index(rank) if rank in members else -1, number, members, made, f"_default_pg{number}"
    )
    return _groups[number]


def get_group(id: int = 0) -> Group | None:
    """The group with that id, or None with a warning."""
    if id not in _groups:
        warnings.warn(f"get_group: there is no group {id}.", stacklevel=2)
    return _groups.get(id)


def get_rank(group: Group | None = None) -> int:
    """This process's rank in the job, or in a group. It is known before `init_parallel_env`."""
    return membership.current().rank if group is None else _checked("get_rank", group).rank


def get_world_size(group: Group | None = None) -> int:
    """The number of ranks in the job, or in a group."""
    return membership.current().size if group is None else _checked("get_world_size", group).nranks


def get_backend(group: Group | None = None) -> str:
    return _checked("get_backend", group).backend


def is_initialized() -> bool:
    return 0 in _groups


def is_available() -> bool:
    return True


def destroy_process_group(group: Group | None = None) -> None:
    """Forgets a group or, by default, all of them. The process stays in its job until it exits."""
    chosen = _checked("destroy_process_group", group)
    for each in list(_groups.values()) if chosen.id == 0 else [chosen]:
        while each._unfinished:
            each._unfinished[0].wait()
        _groups.pop(each.id, None)
        each._channel = None
