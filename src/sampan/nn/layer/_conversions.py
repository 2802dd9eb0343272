"""The methods by which a layer changes its element type or its device."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, TypeVar

from sampan._checks import Arguments
from sampan._engine.core import dtypes, tape
from sampan.framework._places import as_device, as_place, current_place
from sampan.nn._parameter import move, retype
from sampan.tensor._arguments import as_dtype

_L = TypeVar("_L", bound=Any)


class Conversions:
    """A base of Layer."""

    def _apply(
        self: Any, func: Callable[..., Any], device: Any, dtype: Any, blocking: Any, include_sublayers: bool = True
    ) -> None:
        """Calls `func(tensor, device, dtype, blocking)` on every parameter and buffer. Its result replaces a buffer."""
        for layer in self.children() if include_sublayers else ():
            layer._apply(func, device, dtype, blocking)
        with tape.recording(False):
            for parameter in self._parameters.values():
                if parameter is not None:
                    func(parameter, device, dtype, blocking)
        for name, buffer in list(self._buffers.items()):
            if buffer is not None:
                self._buffers[name] = func(buffer, device, dtype, blocking)
        self._dtype = self._dtype if dtype is None else dtype

    def _transform(self, t: Any, device: Any, dtype: Any, blocking: Any) -> Any:
        if not t.is_leaf:  # such as the weight that weight_norm computes
            return t.to(device=device, dtype=dtype)
        if device is not None:
            move(t, as_device("Layer.to", device))
        if dtype is not None:
            retype(t, as_dtype("Layer.to", dtype))
        return t

    def _to_impl(
        self: _L,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
        include_sublayers: bool = True,
        floating_only: bool = False,
    ) -> _L:
        def convert(tensor: Any, device: Any, dtype: Any, blocking: Any) -> Any:
            keeps_dtype = floating_only and tensor.dtype not in dtypes.FLOATS
            return self._transform(tensor, device, None if keeps_dtype else dtype, blocking)

        place = None if device is None else as_place("Layer.to", device)
        if place is not None or dtype is not None:
            kind = None if dtype is None else as_dtype("Layer.to", dtype)
            self._apply(convert, place, kind, blocking, include_sublayers)
        return self

    def _retype(self: _L, dtype: Any, floats_only: bool = False, excluded: Any = None) -> _L:
        excluded = excluded if isinstance(excluded, list | tuple) else () if excluded is None else [excluded]
        classes = all(isinstance(kind, builtins.type) for kind in excluded)
        Arguments(self).require(classes, "excluded_layers", excluded, "layer classes", TypeError)
        for layer in self.sublayers(include_self=True):
            if type(layer) not in excluded:
                layer._to_impl(dtype=dtype, include_sublayers=False, floating_only=floats_only)
        return self

    def to(
        self: _L, device: Any = None, dtype: Any = None, blocking: bool | None = None, non_blocking: bool | None = None
    ) -> _L:
        """Converts every parameter and buffer in place, so optimizers that hold them go on working."""
        return self._to_impl(device, dtype, blocking, non_blocking)

    def astype(self: _L, dtype: Any = None) -> _L:
        known = dtype is not None and (not isinstance(dtype, str) or dtype in dtypes.BY_NAME)
        Arguments("Layer.astype").require(known, "dtype", dtype, f"one of {', '.join(dtypes.BY_NAME)}")
        return self._retype(dtype)

    def type(self: _L, dst_type: Any) -> _L:
        return self.astype(dst_type)

    def double(self: _L) -> _L:
        return self._retype(dtypes.float64, floats_only=True)

    def half(self: _L) -> _L:
        return self._retype(dtypes.float16, floats_only=True)

    def float(self: _L, excluded_layers: Any = None) -> _L:
        return self._retype(dtypes.float32, True, excluded_layers)

    def float16(self: _L, excluded_layers: Any = None) -> _L:
        return self._retype(dtypes.float16, True, _or_batch_norm(excluded_layers))

    def bfloat16(self: _L, excluded_layers: Any = None) -> _L:
        return self._retype(dtypes.bfloat16, True, _or_batch_norm(excluded_layers))

    def cpu(self: _L) -> _L:
        return self.to("cpu")

    def cuda(self: _L, device: Any = None) -> _L:
        return self.to(device if device is not None else current_place() if current_place().is_gpu_place() else "gpu")

    def xpu(self: _L, device: Any = None) -> _L:
        return self.to(f"xpu:{device or 0}" if isinstance(device, int | None) else device)


def _or_batch_norm(excluded_layers: Any) -> Any:
    from sampan.nn.layer.norm import BatchNorm

    return BatchNorm if excluded_layers is None else excluded_layers
