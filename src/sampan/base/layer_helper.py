"""What a library's own static layers use to make parameters and variables, and to add ops by their legacy types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.base._program import Operator, Program, default_main_program, default_startup_program
from sampan.base._variable import Variable
from sampan.framework._mode import exporter
from sampan.nn import functional
from sampan.nn._param_attr import ParamAttr, make_parameter
from sampan.tensor import Tensor
from sampan.utils import unique_name

__all__ = ["LayerHelper"]


def _activated(call: str, x: Tensor, act: str | None) -> Tensor:
    if act is None:
        return x
    function = getattr(functional, act.replace("hard_", "hard"), None) or getattr(Tensor, act, None)
    Arguments(call).require(function, "the activation", act, "the name of a function, such as 'relu'")
    return function(x)  # type: ignore[misc]


class LayerHelper:
    """`kwargs` are the layer function's own arguments: `name`, `input`, `param_attr`, `bias_attr`, `act`."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs.get("name") or unique_name.generate(layer_type)

    @property
    def main_program(self) -> Program:
        return default_main_program()

    @property
    def startup_program(self) -> Program:
        return default_startup_program()

    @property
    def param_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def multiple_input(self, input_param_name: str = "input") -> list[Any]:
        given = self.kwargs.get(input_param_name, [])
        return list(given) if isinstance(given, list | tuple) else [given]

    def input_dtype(self, input_param_name: str = "input") -> Any:
        """The dtype that the inputs of that name share."""
        found = {each.dtype for each in self.multiple_input(input_param_name)}
        Arguments(self.layer_type).require(len(found) <= 1, input_param_name, found, "of one dtype")
        return next(iter(found), None)

    def create_parameter(
        self, attr: Any, shape: Sequence[int], dtype: Any = None, is_bias: bool = False,
        default_initializer: Any = None, stop_gradient: bool = False,
    ) -> Any:  # fmt: skip
        parameter = make_parameter(self.name, shape, dtype, attr, is_bias, default_initializer)
        if stop_gradient and parameter is not None:
            parameter.stop_gradient = True
        return parameter

    def create_variable(self, **kwargs: Any) -> Variable:
        if exporter():
            from sampan._export import programs

            return programs.blank(kwargs.get("dtype"))
        return self.main_program.current_block().create_var(**kwargs)

    def create_variable_for_type_inference(
        self, dtype: Any, stop_gradient: bool = False, shape: Any = None
    ) -> Variable:
        """A variable for an op to write, which gives it its shape."""
        name = unique_name.generate(f"{self.name}.tmp")
        return self.create_variable(name=name, dtype=dtype, shape=shape, stop_gradient=stop_gradient)

    def append_op(self, *args: Any, **kwargs: Any) -> Operator | None:
        if exporter():
            from sampan._export import programs

            programs.append_op(*args, **kwargs)
            return None
        return self.main_program.current_block().append_op(*args, **kwargs)

    def append_activation(self, input_var: Tensor) -> Tensor:
        return _activated(self.layer_type, input_var, self.kwargs.get("act"))
