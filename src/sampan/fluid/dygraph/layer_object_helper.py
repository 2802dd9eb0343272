"""What a layer object uses to make parameters, and to apply an activation by name."""

from __future__ import annotations

from typing import Any

from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers._calls import activated
from sampan.tensor import Tensor

__all__ = ["LayerObjectHelper"]


class LayerObjectHelper(LayerHelper):
    """A `LayerHelper` that is given what it works on in each call, not when it is made."""

    def __init__(self, name: str) -> None:
        super().__init__(name, name=name)

    def input_dtype(self, inputs_in: Any = ()) -> Any:
        return LayerHelper(self.name, name=self.name, input=inputs_in).input_dtype()

    def append_bias_op(
        self, input_var: Tensor, dim_start: int = 1, dim_end: int | None = None, bias_attr: Any = None
    ) -> Tensor:
        helper = LayerHelper(self.name, name=self.name, bias_attr=bias_attr or False)
        return helper.append_bias_op(input_var, dim_start, dim_end)

    def append_activation(
        self, input_var: Tensor, act: Any = None, use_cudnn: bool | None = None, use_mkl_dnn: bool | None = None
    ) -> Tensor:
        return activated(self.name, input_var, act)
