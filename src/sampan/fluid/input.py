"""`embedding` and `one_hot` for ids of any shape, to which they add an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.fluid.layers._calls import layer
from sampan.fluid.layers._dense import _looked_up, _marked
from sampan.tensor import Tensor

__all__ = ["embedding", "one_hot"]


@layer
def embedding(
    input: Tensor, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
    padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """The rows that the ids name of a new table of shape `size`."""
    return _looked_up(input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


@layer
def one_hot(input: Tensor, depth: Any, allow_out_of_range: bool = False) -> Tensor:
    """A row of `depth` with a 1 at each id."""
    return _marked(input, depth, allow_out_of_range)
