"""Making, joining and converting variables."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import static
from sampan import tensor as _tensor
from sampan._checks import Arguments
from sampan._engine.core.types import same_shape
from sampan._op_names.rows import CODES
from sampan.base._program import default_main_program
from sampan.base._var_desc import VarDesc
from sampan.base._variable import Variable
from sampan.fluid._mode import prefer_static
from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers import _arrays
from sampan.fluid.layers._calls import (
    constant,
    declared,
    into,
    layer,
    legacy,
    numbers,
    operand,
    operands,
    shaped,
    varies,
    widened,
)
from sampan.fluid.layers.sequence_lod import sequence_first_step
from sampan.fluid.param_attr import ParamAttr
from sampan.framework._mode import static_builder
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_dtype
from sampan.utils import unique_name

__all__ = [
    "arange", "argmax", "argmin", "argsort", "assign", "cast", "concat", "create_global_var", "create_parameter",
    "create_tensor", "diag", "eye", "fill_constant", "fill_constant_batch_size_like", "full", "full_like", "has_inf",
    "has_nan", "isfinite", "kron", "linspace", "ones", "ones_like", "range", "reverse", "sums",
    "tensor_array_to_tensor", "trace", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A variable that has no value until it is assigned one."""
    prefer_static()
    dtype, name = as_dtype("create_tensor", dtype), name or unique_name.generate("create_tensor")
    if static_builder() is not None:
        return default_main_program().current_block().create_var(name=name, dtype=dtype, persistable=persistable)
    made = _tensor.zeros([0], dtype)
    made.name, made.persistable = name, persistable
    return made


def create_parameter(
    shape: Sequence[int], dtype: Any, name: str | None = None, attr: Any = None, is_bias: bool = False,
    default_initializer: Any = None,
) -> Tensor:  # fmt: skip
    """A parameter that belongs to no layer."""
    helper = LayerHelper("create_parameter", name=name)
    attr = ParamAttr(name) if attr is None else attr
    return helper.create_parameter(attr, shape, dtype, is_bias, default_initializer)


def create_global_var(
    shape: Sequence[int], value: float, dtype: Any, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """A variable that the startup program fills with `value`."""
    prefer_static()
    label = name or unique_name.generate("global_var")
    if static_builder() is not None:
        # Without a name, 1.x counts the layer and then names the variable as it does any other.
        variable = static.create_global_var(shape, value, dtype, name=name or unique_name.generate("_generated_var"))
        vars(variable)["_kept_unasked"] = not persistable
        return variable
    made = _tensor.full(shape, value, dtype)
    made.name, made.persistable = label, persistable
    return made


@layer
def cast(x: Tensor, dtype: Any) -> Tensor:
    """x with another element type."""
    out = _tensor.cast(x, dtype)
    return _tensor.assign(x) if out is x else out


@layer
def concat(input: Any, axis: Any = 0, name: str | None = None) -> Tensor:
    """Joins a list of variables, or a tensor array, along an axis."""
    if isinstance(input, Variable) and input.type != VarDesc.VarType.DENSE_TENSOR:
        return tensor_array_to_tensor(input, axis)[0]
    joined = _tensor.concat(listed := operands("concat", "input", input), axis)
    if getattr(listed[0], "lod_level", False) and (op := vars(joined)["op"]).type == "concat":
        from sampan.fluid._sequences import join_levels

        join_levels(op)
    return joined


def tensor_array_to_tensor(
    input: Any, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    """The tensors of an array joined or stacked, and the extent that each has along the axis."""
    return _arrays.joined(input, axis, use_stack)


@layer
def sums(input: Any, out: Tensor | None = None) -> Tensor:
    """Adds up variables of one shape."""
    first, *others = operands("sums", "input", input)
    return into("sums", builtins.sum(others, first) if others else _tensor.assign(first), out)


def _make_room(output: Any, value: Tensor) -> None:
    """As in 1.x, a block may give a variable from outside another shape, unless that is to last from run to run."""
    if not isinstance(output, Variable) or output._type.shape is None or output.dtype is not value.dtype:
        return
    outside = output.block is not default_main_program().current_block() and not output.persistable
    if (outside or vars(output).get("_kept_unasked")) and not same_shape(output._type.shape, value._type.shape):
        output._type, output.persistable = value._type.abstract(), False


def assign(input: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a variable or of an array, in `output` if that is given."""
    if getattr(input, "_is_array", False):
        return _arrays.assign(input, output)  # type: ignore[arg-type]
    known = isinstance(input, Tensor | np.ndarray | list | tuple | int | float)
    Arguments("assign").require(known, "input", type(input), "a Variable or an array", TypeError)
    value = (
        input if isinstance(input, Tensor) else _tensor.assign(np.atleast_1d(input) if np.isscalar(input) else input)
    )
    if output is not None:
        _make_room(output, value := widened(value))
    return _tensor.assign(value) if value is input and output is None else into("assign", value, output)


@layer
def fill_constant(
    shape: Any, dtype: Any, value: Any, force_cpu: bool = False, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Every element is `value`. The shape and the value may be, or hold, variables."""
    dtype = as_dtype("fill_constant", dtype if out is None or out._type.dtype is None else out.dtype)
    if not isinstance(value, Tensor):
        value = float(value) if dtype.inexact else int(value)
    if varies(shape) or varies(value):
        given = {"ValueTensor": value} if isinstance(value, Tensor) else {}
        like = shaped(declared(shape), dtype)
        made = legacy("fill_constant", given, like=like, shape=shape, dtype=CODES[dtype], value=0 if given else value)
    else:
        made = _tensor.full(numbers(shape) or [1], value, dtype)
    return constant(into("fill_constant", made, out))


@layer
def fill_constant_batch_size_like(
    input: Tensor, shape: Sequence[int], dtype: Any, value: float, input_dim_idx: int = 0, output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Tensor:  # fmt: skip
    """`fill_constant`, where one extent is taken from `input`."""
    call = "fill_constant_batch_size_like"
    check, dtype = Arguments(call).require, as_dtype(call, dtype)
    check(0 <= input_dim_idx < input.ndim, "input_dim_idx", input_dim_idx, f"an axis of {list(input.shape)}")
    check(0 <= output_dim_idx < len(shape), "output_dim_idx", output_dim_idx, f"an axis of {list(shape)}")
    if input_dim_idx == 0 and getattr(input, "lod_level", False):  # then the batch is one of sequences
        input = sequence_first_step(input)
    attrs: Any = {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx, "dtype": CODES[dtype]}
    value = float(value) if dtype.inexact else int(value)
    return constant(legacy(call, {"Input": input}, shape=numbers(shape), value=value, **attrs))


def ones(shape: Any, dtype: Any, force_cpu: bool = False) -> Tensor:
    """Every element is 1."""
    return fill_constant(shape, dtype, 1)


def zeros(shape: Any, dtype: Any, force_cpu: bool = False) -> Tensor:
    """Every element is 0."""
    return fill_constant(shape, dtype, 0)


def full(
    shape: Any, fill_value: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None,
    stop_gradient: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`fill_constant`, by default in float32."""
    made = fill_constant(shape, dtype or "float32", fill_value, out=out, name=name)
    made.stop_gradient = stop_gradient
    return made


@layer
def full_like(
    input: Tensor, fill_value: float, out: Tensor | None = None, dtype: Any = None, device: str | None = None,
    stop_gradient: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`full`, with the shape and by default the dtype of `input`."""
    made = into("full_like", _tensor.full_like(input, fill_value, dtype), out)
    made.stop_gradient = stop_gradient
    return made


@layer
def zeros_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Zeros with the shape and the dtype of x."""
    return full_like(x, 0, out)


@layer
def ones_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Ones with the shape and the dtype of x."""
    return full_like(x, 1, out)


def argmin(x: Tensor, axis: int = 0) -> Tensor:
    """Where the least element lies along an axis. For a vector, even 1.x gives a 0-D result."""
    return _tensor.argmin(operand("argmin", "x", x), axis)


def argmax(x: Tensor, axis: int = 0) -> Tensor:
    """Where the greatest element lies along an axis. For a vector, even 1.x gives a 0-D result."""
    return _tensor.argmax(operand("argmax", "x", x), axis)


@layer
def argsort(input: Tensor, axis: int = -1, descending: bool = False, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The sorted values, and where each came from."""
    return _tensor.sort(input, axis, descending), _tensor.argsort(input, axis, descending)


@layer
def reverse(x: Tensor, axis: Any) -> Tensor:
    """x backwards along one axis or several."""
    return _tensor.flip(x, axis)


@layer
def has_inf(x: Tensor) -> Tensor:
    """Whether any element is infinite."""
    return _tensor.isinf(x).any()


@layer
def has_nan(x: Tensor) -> Tensor:
    """Whether any element is NaN."""
    return _tensor.isnan(x).any()


@layer
def isfinite(x: Tensor) -> Tensor:
    """Whether every element is finite."""
    return _tensor.isfinite(x).all()


@layer
def range(start: Any, end: Any, step: Any, dtype: Any) -> Tensor:
    """The values from `start` up to but not including `end`, `step` apart."""
    if not varies([start, end, step]):
        return constant(_tensor.arange(start, end, step, dtype))
    bounds = [x.astype(dtype) if isinstance(x, Tensor) else _tensor.full([1], x, dtype) for x in (start, end, step)]
    return constant(legacy("range", dict(zip(("Start", "End", "Step"), bounds))))


def arange(start: Any, end: Any, step: Any = 1, dtype: Any = None, name: str | None = None) -> Tensor:
    """`range`, by default in float32."""
    return range(start, end, step, dtype or "float32")


@layer
def linspace(start: Any, stop: Any, num: Any, dtype: Any) -> Tensor:
    """`num` evenly spaced values, with both ends."""
    return _tensor.linspace(start, stop, num, dtype)


def diag(diagonal: Any) -> Tensor:
    """A square matrix with a vector, or an array, on its diagonal."""
    vector = diagonal if isinstance(diagonal, Tensor) else assign(diagonal)
    Arguments("diag").require(vector.ndim == 1, "the shape of diagonal", list(vector.shape), "that of a vector")
    return constant(_tensor.diag(vector))


@layer
def eye(
    num_rows: int, num_columns: int | None = None, batch_shape: Sequence[int] | None = None, dtype: Any = "float32"
) -> Tensor:
    """The identity matrix, or `batch_shape` of them."""
    Arguments("eye").require(isinstance(num_rows, int) and num_rows >= 0, "num_rows", num_rows, "a count", TypeError)
    out = _tensor.eye(num_rows, num_columns, dtype)
    return constant(out if batch_shape is None else _tensor.tile(out, [*batch_shape, 1, 1]))


@layer
def kron(x: Tensor, y: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """The Kronecker product."""
    return into("kron", _tensor.kron(x, y), out)


@layer
def tril(input: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return _tensor.tril(input, diagonal)


@layer
def triu(input: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return _tensor.triu(input, diagonal)


@layer
def trace(
    input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """The sum along a diagonal of two axes."""
    return into("trace", _tensor.trace(input, offset, dim1, dim2), out)
