"""Dividing the optimizer's state among the ranks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.comm import replicas
from sampan._engine.comm.channel import Channel
from sampan._engine.core import errors
from sampan.distributed.communication._objects import all_gather_object
from sampan.distributed.communication.group import Group, _checked, get_world_size
from sampan.distributed.parallel import DataParallel
from sampan.framework.io import save
from sampan.nn.layer.layers import Layer
from sampan.optimizer import Optimizer

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]

_CALL = "group_sharded_parallel"


class _Shard:
    """Each parameter is updated by one rank, which then sends it to the others."""

    def __init__(self, group: Group, channel: Channel, parameters: Sequence[Any]) -> None:
        self.group, self._channel = group, channel
        self._shares: list[list[Any]] = [[] for _ in range(channel.size)]
        loads = [0] * channel.size
        for parameter in sorted(parameters, key=lambda x: (x.stop_gradient, -x._type.size)):
            owner = loads.index(min(loads))
            self._shares[owner].append(parameter)
            loads[owner] += parameter._type.size
        self._others = frozenset(id(x) for x in parameters) - {id(x) for x in self._shares[channel.place]}

    def owns(self, parameter: Any) -> bool:
        """One that joined the optimizer later is updated by every rank."""
        return id(parameter) not in self._others

    def spread(self, updated: Iterable[Any]) -> None:
        changed = set(map(id, updated))
        for owner, share in enumerate(self._shares):
            replicas.broadcast(self._channel, [x for x in share if id(x) in changed], owner)


def group_sharded_parallel(
    model: Layer,
    optimizer: Optimizer,
    level: str,
    scaler: Any = None,
    group: Group | None = None,
    offload: bool = False,
    sync_buffers: bool = False,
    buffer_max_size: int = 8388608,
    segment_size: int = 1048576,
    sync_comm: bool = False,
    dp_group: Group | None = None,
    exclude_layer: Any = None,
) -> tuple[Layer, Optimizer, Any]:
    """Data-parallel training in which each rank keeps a share of the optimizer's state. Only `level="os"` exists.

    The results are those of `DataParallel`. Buffers are always sent once, and the sizes are tuning hints.
    """
    check = Arguments(_CALL)
    check.require(isinstance(model, Layer), "model", type(model), "a Layer", AssertionError)
    check.require(isinstance(optimizer, Optimizer), "optimizer", type(optimizer), "an Optimizer", AssertionError)
    check.require(level in ("os", "os_g", "p_g_os"), "level", level, '"os", "os_g" or "p_g_os"', AssertionError)
    asked = {
        f"level={level!r}": level != "os",
        "offload": offload,
        "dp_group": dp_group,
        "exclude_layer": exclude_layer,
    }
    for name in filter(asked.get, asked):
        raise errors.unimplemented(_CALL, f'{name} is refused: Sampan shards only the optimizer\'s state, level="os".')
    if type(optimizer).step is not Optimizer.step:
        raise errors.unimplemented(
            _CALL, f"{type(optimizer).__name__} has a step() of its own, which cannot be divided."
        )
    if get_world_size() < 2:
        return model, optimizer, scaler
    chosen: Any = _checked(_CALL, group)
    wrapped = model if isinstance(model, DataParallel) else DataParallel(model, group=chosen)
    optimizer._shard = _Shard(chosen, chosen._channel, optimizer._all_parameters())
    optimizer._drop_others_states()
    return wrapped, optimizer, scaler


def save_group_sharded_model(model: Layer, output: str, optimizer: Optimizer | None = None) -> None:
    """Writes model.pdmodel and model.pdopt into a folder. Every rank must call it.

    Both are whole state dicts, which load on any number of ranks.
    """
    Arguments("save_group_sharded_model").require(
        not os.path.isfile(output), "output", output, "a folder", AssertionError
    )
    save(model.state_dict(), os.path.join(output, "model.pdmodel"))
    if optimizer is None:
        return
    shares = [optimizer.state_dict()]
    if optimizer._shard is not None:
        all_gather_object(shares, shares[0], optimizer._shard.group)
    masters = {name: weight for share in shares for name, weight in share.pop("master_weights", {}).items()}
    whole = {name: value for share in shares for name, value in share.items()}
    save(whole | ({"master_weights": masters} if masters else {}), os.path.join(output, "model.pdopt"))
