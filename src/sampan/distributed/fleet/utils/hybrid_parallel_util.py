"""Averaging gradients by hand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan._engine.comm.reducer import Reducer
from sampan._engine.comm.replicas import BUCKET_BYTES, check_alike, fact_of
from sampan._engine.core import tape, tracing
from sampan.distributed.communication.group import _checked, get_world_size

__all__ = ["fused_allreduce_gradients", "obtain_optimizer_parameters_list"]


def fused_allreduce_gradients(parameter_list: Iterable[Any], hcg: Any) -> None:
    """Averages these parameters' gradients over the ranks, as after passes under `no_sync`."""
    if get_world_size() < 2:
        return
    tracing.refuse("calls fused_allreduce_gradients, which DataParallel does not need")
    call, parameters = "fused_allreduce_gradients()", [x for x in parameter_list if not getattr(x, "no_sync", False)]
    channel: Any = _checked(call, hcg and hcg.get_data_parallel_group())._channel
    check_alike(channel, call, {x.name: fact_of(x, x.stop_gradient) for x in parameters})
    with tape.recording(False):
        Reducer(channel, parameters, (), (BUCKET_BYTES, BUCKET_BYTES)).average_by_ops()


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Any]:
    """An optimizer's parameters, from all its groups."""
    return list(optimizer._all_parameters())
