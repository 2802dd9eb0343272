"""Copies between devices, through which gradients go back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine.core import devices, graph, tape, tracing
from sampan._engine.core.devices import Device
from sampan._engine.core.tensor import Tensor, wrap
from sampan._engine.core.types import TensorType


class _Transfer(tape.GradNode):
    __slots__ = ("source",)
    source: Device

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        return [moved(gradients[0], self.source)]


def moved(tensor: Tensor, device: Device) -> Any:
    """The tensor itself if it is on that device, or a variable of a Program, which runs where its Executor does."""
    if tensor._type.device == device or graph.is_symbolic(tensor):
        return tensor
    tracing.refuse(f"moves a tensor from {devices.label(tensor._type.device)} to {devices.label(device)}")
    result = wrap(data := devices.moved(tensor._data, device), TensorType.of(data))
    if tape.mode.recording and not tensor.stop_gradient:
        _Transfer("to", [tensor], [result]).source = tensor._type.device
    return result
