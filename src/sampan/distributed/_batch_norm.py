"""What SyncBatchNorm does in training."""

from __future__ import annotations

from typing import Any

from sampan._engine.comm.collectives import collective
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import normalization
from sampan.distributed.communication.group import _checked
from sampan.nn.functional.norm import _channels


def over_all_ranks(layer: Any, x: Any) -> Any:
    """The sum of the moments is differentiable, so each rank's input also gets the gradient of the others' losses."""
    channel: Any = _checked("SyncBatchNorm", None)._channel
    axis, _ = _channels("SyncBatchNorm", x, layer._data_format, layer._mean, layer._variance)
    own = normalization.channel_moments(x, axis=axis)
    moments = collective(own, channel=channel.number, kind="all_reduce", root=0, how="sum")
    out, mean, variance = normalization.pooled_batch_norm(
        x, moments, layer.weight, layer.bias, axis=axis, epsilon=layer._epsilon
    )
    normalization.track_statistics(layer._mean, layer._variance, mean, variance, scalar(layer._momentum, mean.dtype))
    return out
