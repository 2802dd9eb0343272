"""Layers that add borders. The public names belong to `common`."""

from __future__ import annotations

from typing import Any

from sampan.nn.functional.common import pad
from sampan.nn.layer._settings import describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._calling import api


class _PadnD(Layer):
    """See `paddle.nn.functional.pad`. One integer pads every side alike."""

    _n_dim: int

    def __init__(self, padding: Any, mode: str, value: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.padding = padding if isinstance(padding, list | tuple | Tensor) else [padding] * (2 * self._n_dim)
        self._mode, self.value, self._data_format, self._name = mode, value, data_format, name

    @api
    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self.padding, self._mode, self.value, self._data_format)

    def extra_repr(self) -> str:
        return describe(
            self._name, padding=self.padding, mode=self._mode, value=self.value, data_format=self._data_format
        )


class Pad1D(_PadnD):
    """Pads sequences."""

    _n_dim = 1

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ConstantPad1D(Pad1D):
    def __init__(self, padding: Any, value: float, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _ModePad1D(Pad1D):
    def __init__(self, padding: Any, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


class ZeroPad1D(_ModePad1D):
    _mode = "constant"


class ReflectionPad1D(_ModePad1D):
    _mode = "reflect"


class ReplicationPad1D(_ModePad1D):
    _mode = "replicate"


class CircularPad1D(_ModePad1D):
    _mode = "circular"


class Pad2D(_PadnD):
    """Pads images."""

    _n_dim = 2

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ConstantPad2D(Pad2D):
    def __init__(self, padding: Any, value: float, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _ModePad2D(Pad2D):
    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


class ZeroPad2D(_ModePad2D):
    _mode = "constant"


class ReflectionPad2D(_ModePad2D):
    _mode = "reflect"


class ReplicationPad2D(_ModePad2D):
    _mode = "replicate"


class CircularPad2D(_ModePad2D):
    _mode = "circular"


class Pad3D(_PadnD):
    """Pads volumes."""

    _n_dim = 3

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ConstantPad3D(Pad3D):
    def __init__(self, padding: Any, value: float, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _ModePad3D(Pad3D):
    def __init__(self, padding: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


class ZeroPad3D(_ModePad3D):
    _mode = "constant"


class ReflectionPad3D(_ModePad3D):
    _mode = "reflect"


class ReplicationPad3D(_ModePad3D):
    _mode = "replicate"


class CircularPad3D(_ModePad3D):
    _mode = "circular"
