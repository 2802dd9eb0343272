"""PyTorch's methods that no function of Paddle's stands behind: `x.float()`, `x.new_ones()` and `x.softmax()`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine.core import devices, dtypes
from sampan._engine.ops import activations
from sampan.framework._places import PlaceLike
from sampan.tensor import _creation
from sampan.tensor._arguments import DTypeLike, Ints, as_axis, as_dtype
from sampan.tensor._calling import api, named, spread
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def caster(name: str, dtype: dtypes.DType) -> Callable[[Any], Tensor]:
    return named(lambda self: converted(self, dtype), name, f"`astype('{dtype.label}')`.")


def maker(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(
        var: Tensor, size: Ints, *, dtype: DTypeLike | None = None, device: PlaceLike | None = None,
        requires_grad: bool = False, pin_memory: bool = False,
    ) -> Tensor:  # fmt: skip
        with devices.at(var._type.device):
            return function(size, dtype or var.dtype)

    return spread(1)(api(named(method, name, f"`{function.__name__}`, by default with this tensor's dtype.")))


@api
def new_full(
    var: Tensor, size: Ints, fill_value: float | Tensor, *, dtype: DTypeLike | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """`full`, by default with this tensor's dtype."""
    with devices.at(var._type.device):
        return _creation.full(size, fill_value, dtype or var.dtype)


@api
def softmax(
    input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, *, out: Tensor | None = None
) -> Tensor:
    """exp(x) over its sum along an axis. As in PyTorch, the default axis is 0 for ranks 0, 1 and 3, or else 1."""
    axis = as_axis("softmax", int(input.ndim not in (0, 1, 3)) if dim is None else dim, input.ndim)
    return activations.softmax(converted(input, as_dtype("softmax", dtype, input.dtype)), axis=axis)
