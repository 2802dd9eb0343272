"""`Layer._helper`, which model libraries ask for the default dtype and, now and then, for a parameter."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import devices
from sampan.framework import get_default_dtype, set_default_dtype
from sampan.framework._places import as_device
from sampan.nn._param_attr import make_parameter


class LayerObjectHelper:
    get_default_dtype, set_default_dtype = staticmethod(get_default_dtype), staticmethod(set_default_dtype)

    def __init__(self, name: str) -> None:
        self.name = self.layer_type = name

    def create_parameter(
        self,
        attr: Any,
        shape: Any,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
        device: Any = None,
    ) -> Any:
        with devices.at(as_device("create_parameter", device)):
            return make_parameter(self.name, shape, dtype, attr, is_bias, default_initializer)
