"""Layers on rows: linear maps and tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan.fluid.layers._calls import activated, constant, in_any_mode, layer, legacy, operands, shaped, weighted
from sampan.static import nn as static_nn
from sampan.tensor import Tensor

__all__ = ["bilinear_tensor_product", "embedding", "fc", "one_hot"]


def fc(
    input: Any, size: int, num_flatten_dims: int = 1, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A linear map of all the axes after the first `num_flatten_dims`. Several inputs each get a weight, and add up."""
    inputs = operands("fc", "input", input)
    if isinstance(param_attr, list | tuple) and len(param_attr) == 1:
        param_attr = param_attr[0]
    with weighted("fc", name, inputs[0]) as made:
        return activated("fc", static_nn.fc(inputs, size, num_flatten_dims, param_attr, bias_attr, name=made.name), act)


def _without_last_axis(call: str, ids: Tensor) -> Tensor:
    if ids.shape[-1] != 1:
        raise errors.invalid_argument(
            f"fluid.layers.{call}", f"the ids' last extent must be 1, not as in {list(ids.shape)}. Use fluid.{call}."
        )
    return ids.squeeze(-1)


def _looked_up(
    ids: Tensor, size: Sequence[int], is_sparse: bool, is_distributed: bool, padding_idx: int | None, param_attr: Any,
    dtype: Any,
) -> Tensor:  # fmt: skip
    Arguments("embedding").require(ids.dtype.kind == "i", "the dtype of input", ids.dtype, "int64", TypeError)
    Arguments("embedding").require(len(size) == 2, "size", size, "[rows, columns]")
    with in_any_mode():
        return static_nn.embedding(ids, list(size), is_sparse, is_distributed, padding_idx, param_attr, dtype)


@layer
def embedding(
    input: Tensor, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
    padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """Rows of a new table of shape `size`. They take the place of the ids' last axis, whose extent is 1."""
    ids = _without_last_axis("embedding", input)
    return _looked_up(ids, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


def _marked(ids: Tensor, depth: Any, allow_out_of_range: bool) -> Tensor:
    like = shaped([*ids.shape, -1], dtypes.float32)
    return constant(legacy("one_hot_v2", {"X": ids}, like=like, depth=depth, allow_out_of_range=allow_out_of_range))


@layer
def one_hot(input: Tensor, depth: Any, allow_out_of_range: bool = False) -> Tensor:
    """Rows with a 1 at each id. They take the place of the ids' last axis, whose extent is 1."""
    return _marked(_without_last_axis("one_hot", input), depth, allow_out_of_range)


@layer
def bilinear_tensor_product(
    x: Tensor, y: Tensor, size: int, act: str | None = None, name: str | None = None, param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """x W y for each of `size` new matrices W, and each row of x and y."""
    with in_any_mode():
        out = static_nn.bilinear_tensor_product(x, y, size, None, name, param_attr, bias_attr)
    return activated("bilinear_tensor_product", out, act)
