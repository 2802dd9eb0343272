"""Moving tensors between places."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.gradients import record
from sampan._engine.autodiff.sparse import densified
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import devices, errors, graph, settings, tape, tracing, views
from sampan._engine.core.tensor import from_array, storage_of
from sampan.framework._places import Place, gpu_count, no_gpu, place_of


def pinned(call: str, x: Any) -> Any:
    """A copy in page-locked memory, unless the tensor is there already."""
    if not gpu_count():
        raise errors.permission_denied(call, f"pinned memory is for copies to a GPU: {no_gpu()}")
    if graph.is_symbolic(x) or place_of(x)._pinned:
        return x
    tracing.refuse("pins a tensor's memory")
    device = next(gpu for gpu in (x._type.device, devices.current.device, settings.own_gpu()) if gpu is not None)
    source = moved(x, None)
    values = source._read()
    array = np.ndarray(values.shape, values.dtype, devices.hooks.session(device).pinned(values.nbytes))
    array[...] = values
    storage_of(result := from_array(array, None)).pinned = True
    if tape.mode.recording and not source.stop_gradient:
        record(ops.copy, (), (source,), (result,), None)
    return result


def to_place(call: str, x: Any, place: Place) -> Any:
    """The tensor itself if it is there, or else a copy through which gradients flow."""
    if place._pinned:
        return pinned(call, x)
    if place._gpu is None and x._type.device is None and place_of(x)._pinned:
        return ops.copy(x)
    return moved(x, place._gpu)


def rehouse(x: Any, device: int | None) -> None:
    """Moves a tensor and its gradient without changing which object it is."""
    if x._type.device != device and not graph.is_symbolic(x):
        with tape.recording(False):
            views.rebind(x, moved(x, device))
            x._grad = None if x._grad is None else moved(densified(x._grad), device)
