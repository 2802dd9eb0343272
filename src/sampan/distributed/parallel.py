"""Data-parallel training."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from sampan._checks import Arguments
from sampan._engine.comm import replicas
from sampan._engine.comm.channel import Channel
from sampan._engine.comm.reducer import Reducer
from sampan._engine.core import errors
from sampan._engine.core.modes import mode
from sampan.distributed import parallel_helper as parallel_helper
from sampan.distributed._environment import ParallelEnv
from sampan.distributed.communication.group import (
    Group,
    _checked,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_initialized,
)
from sampan.framework._mode import in_dynamic_mode
from sampan.nn.layer.layers import Layer

__all__ = ["DataParallel", "ParallelEnv", "get_rank", "get_world_size", "init_parallel_env", "sync_params_buffers"]

_MEBIBYTE = 1 << 20


def _shared(model: Layer) -> dict[str, Any]:
    """The parameters and persistable buffers, each once."""
    distinct = {id(x): (name, x) for name, x in reversed(model.state_dict(use_hook=False).items())}
    return {name: x for name, x in reversed(distinct.values()) if not getattr(x, "no_sync", False)}


def _replicate(channel: Channel, call: str, model: Layer, root: int, **settings: Any) -> None:
    tensors = _shared(model)
    facts = {name: replicas.fact_of(x, x.stop_gradient) for name, x in tensors.items()}
    replicas.check_alike(channel, call, facts | {name: repr(value) for name, value in settings.items()})
    replicas.broadcast(channel, list(tensors.values()), root)


def sync_params_buffers(
    model: Layer,
    comm_group: Group | None = None,
    src_rank: int = 0,
    is_model_parallel: bool = False,
    fuse_params: bool = True,
) -> None:
    """Gives every rank the parameters and persistable buffers of rank `src_rank`."""
    if is_model_parallel:
        raise errors.unimplemented("sync_params_buffers", "is_model_parallel=True needs tensor parallelism.")
    group = _checked("sync_params_buffers", comm_group)
    Arguments("sync_params_buffers").require(src_rank in group.ranks, "src_rank", src_rank, f"one of {group.ranks}")
    if group._channel is not None:
        _replicate(group._channel, "sync_params_buffers()", model, group.ranks.index(src_rank))


class DataParallel(Layer):
    """Starts every rank from the first one's weights, and makes `backward()` average the gradients over the ranks.

    Ranks may use different parameters in each step, whatever `find_unused_parameters` says. Buffer sizes are in MiB.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        check = Arguments("DataParallel")
        check.require(isinstance(layers, Layer), "layers", type(layers), "a Layer", TypeError)
        check.require(in_dynamic_mode(), "the mode", "static", "eager. In a Program, use fleet", AssertionError)
        check.non_negative("comm_buffer_size", comm_buffer_size)
        check.non_negative("last_comm_buffer_size", last_comm_buffer_size)
        size = get_world_size()
        check.require(getattr(strategy, "nranks", size) == size, "strategy.nranks", strategy, f"the job's size, {size}")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self.training = layers, layers.training
        self.find_unused_parameters, self.grad_need_sync, self.group = find_unused_parameters, True, group
        self.comm_buffer_size = int(comm_buffer_size * _MEBIBYTE)
        self.last_comm_buffer_size = int(last_comm_buffer_size * _MEBIBYTE)
        self._reducer: Reducer | None = None
        if size < 2:
            warnings.warn("DataParallel: this is the job's only process, so it trains alone.", stacklevel=2)
            return
        if not is_initialized():
            raise AssertionError("DataParallel: call paddle.distributed.init_parallel_env() first.")
        self.group = _checked("DataParallel", group)
        check.require(self.group.is_member(), "group", group, "one that this rank is in")
        self.init_reducer()

    def init_reducer(self) -> None:
        """Takes up the model's parameters as they now are. Every rank must call it after adding some."""
        if self.group is None or self.group._channel is None:
            return
        layers = self._layers
        parameters = [x for x in layers.parameters() if not getattr(x, "no_sync", False)]
        if all(x.stop_gradient for x in parameters):
            raise AssertionError("DataParallel: the model has no trainable parameter, so there is nothing to average.")
        tables = [layer for layer in layers.sublayers(include_self=True) if getattr(layer, "_sparse", False)]
        sparse = {id(layer.weight) for layer in tables if hasattr(layer, "weight")}
        limits = self.last_comm_buffer_size, self.comm_buffer_size
        rows = [at for at, x in enumerate(parameters) if id(x) in sparse]
        _replicate(self.group._channel, "DataParallel()", layers, 0, buffer_sizes=limits, sparse_parameters=rows)
        # The reducer has a channel to itself, since each rank's buckets leave at moments of their own.
        self._reducer = Reducer(
            self.group._channel.among(self.group.ranks, "DataParallel()"), parameters, sparse, limits
        )

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in here only accumulate. The next pass outside averages them too."""
        previous, self.grad_need_sync = self.grad_need_sync, False
        try:
            yield
        finally:
            self.grad_need_sync = previous

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        reducer, layers = self._reducer, self._layers
        if reducer is None or not mode.recording:
            return layers(*inputs, **kwargs)
        if not self.grad_need_sync:
            reducer.pause()
            return layers(*inputs, **kwargs)
        return reducer.forward(lambda: layers(*inputs, **kwargs), layers.training)

    def scale_loss(self, loss: Any) -> Any:
        """Returns the loss, since gradients are averaged, not summed."""
        return loss

    def apply_collective_grads(self) -> None:
        """`backward()` has done it."""

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The model's own, with no prefix on its keys."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, state_dict: Mapping[str, Any], use_structured_name: bool = True) -> Any:
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict

    def __getstate__(self) -> dict[str, Any]:
        """A copy is made by one rank alone, as for an average of weights, so it belongs to no job."""
        return copy.copy(super().__getstate__()) | {"_reducer": None, "group": None}
