"""What a layer function uses to make its parameters and variables, in either mode."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.base import layer_helper
from sampan.base._program import _slots
from sampan.base._variable import Parameter, Variable
from sampan.fluid._mode import building
from sampan.fluid.initializer import Constant
from sampan.framework._dtypes import as_dtype
from sampan.tensor import Tensor

__all__ = ["LayerHelper"]


class LayerHelper(layer_helper.LayerHelper):
    """`kwargs` are the layer function's own arguments: `name`, `input`, `param_attr`, `bias_attr`, `act`."""

    def input(self, input_param_name: str = "input") -> Any:
        """The one input of that name."""
        inputs = self.multiple_input(input_param_name)
        Arguments(self.layer_type).require(len(inputs) == 1, input_param_name, inputs, "one variable")
        return inputs[0]

    def multiple_param_attr(self, length: int) -> list[Any]:
        """An attribute for each of so many weights. A single one serves them all."""
        given = self.param_attr if isinstance(self.param_attr, list) else [self.param_attr]
        Arguments(self.layer_type).require(len(given) in (1, length), "param_attr", given, f"one, or {length} of them")
        return given if len(given) == length else [copy.copy(given[0]) for _ in range(length)]

    def iter_inputs_and_params(self, input_param_name: str = "input") -> Iterator[tuple[Any, Any]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)))

    def create_parameter(
        self, attr: Any, shape: Sequence[int], dtype: Any = None, is_bias: bool = False,
        default_initializer: Any = None, stop_gradient: bool = False, type: Any = None,
    ) -> Any:  # fmt: skip
        """A parameter named after the layer, or None if `attr` is False. One of integers starts as zeros."""
        dtype = as_dtype(self.layer_type, dtype or "float32")
        if default_initializer is None and not dtype.inexact:
            default_initializer = Constant(0)
        return super().create_parameter(attr, shape, dtype, is_bias, default_initializer, stop_gradient)

    def get_parameter(self, name: str) -> Parameter:
        found = self.main_program.global_block().var(name)
        if not isinstance(found, Parameter):
            raise ValueError(f"{self.layer_type}: {name} is not a parameter.")
        return found

    def create_global_variable(self, persistable: bool = False, *args: Any, **kwargs: Any) -> Variable:
        return self.main_program.global_block().create_var(*args, persistable=persistable, **kwargs)

    def create_or_get_global_variable(self, name: str, *args: Any, **kwargs: Any) -> tuple[Variable, bool]:
        """The variable, and whether it is new."""
        block = self.main_program.global_block()
        if block.has_var(name):
            return block.var(name), False
        return self.create_global_variable(*args, name=name, **kwargs), True

    def set_variable_initializer(self, var: Variable, initializer: Any) -> None:
        """Has the startup program give the variable its first value, which then stays in the scope."""
        var.persistable = True
        building(self.layer_type)._initialized(var, initializer)

    def append_op(self, type: str, inputs: Any = None, outputs: Any = None, attrs: Any = None, **options: Any) -> Any:
        """Adds an op by its type in Paddle 1.x, which may be one on sequences."""
        from sampan.fluid import _sequences

        if _sequences.PREFIX + type not in _sequences.KINDS:
            return super().append_op(type, inputs, outputs, attrs, **options)
        building(self.layer_type)
        block, given = self.main_program.current_block(), {k: v for k, v in (attrs or {}).items() if v is not None}
        slots = [{slot: names for slot, names in _slots(group).items() if names} for group in (inputs, outputs)]
        return _sequences.append(block, type, slots[0], slots[1], given, self.layer_type)

    def append_bias_op(self, input_var: Tensor, dim_start: int = 1, dim_end: int | None = None) -> Tensor:
        """Adds a new bias, which spans the axes from `dim_start` up to `dim_end`."""
        shape = list(input_var.shape[dim_start:dim_end])
        bias = self.create_parameter(self.bias_attr, shape, input_var.dtype, is_bias=True)
        if bias is None:
            return input_var
        after = input_var.ndim - dim_start % (input_var.ndim or 1) - len(shape)
        return input_var + (bias.reshape([*shape, *[1] * after]) if after else bias)

    def append_activation(self, input_var: Tensor) -> Tensor:
        """Applies `act`: the name of a function of `fluid.layers`, or a dict with that as "type" and its options."""
        from sampan.fluid import layers

        if (act := self.kwargs.get("act")) is None:
            return input_var
        check = Arguments(self.layer_type).require
        check(isinstance(act, str | Mapping), "act", act, "the name of a function, such as 'relu'", TypeError)
        options = {"type": act} if isinstance(act, str) else dict(act)
        function = getattr(layers, options.pop("type"), None)
        if function is None:
            return super().append_activation(input_var)
        return function(input_var, **options)

    def is_instance(self, param_name: str, cls: type) -> None:
        value = self.kwargs.get(param_name)
        Arguments(self.layer_type).require(isinstance(value, cls), param_name, value, f"a {cls.__name__}", TypeError)
