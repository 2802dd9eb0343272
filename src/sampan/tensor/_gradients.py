"""A tensor's part in autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.core import errors, tape, views
from sampan._engine.core import tensor as engine
from sampan.autograd import _hooks, _passes
from sampan.tensor._arguments import check_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor


class Gradients(engine.Tensor):
    _sparse: RowSparse | None = None  # set where this tensor shows the rows of a row-sparse gradient

    def backward(
        self: Any, grad_tensor: Tensor | None = None, retain_graph: bool = False, *,
        dump_backward_graph_path: str | None = None,
    ) -> None:  # fmt: skip
        """Adds this tensor's gradient, weighted by `grad_tensor` or by ones, to `.grad` of each leaf behind it."""
        if grad_tensor is not None and hasattr(type(grad_tensor), "sort_sum_gradient"):
            grad_tensor = None  # in Paddle 1.x, a BackwardStrategy came first
        _passes.backward(self, grad_tensor, retain_graph, dump_backward_graph_path=dump_backward_graph_path)

    @property
    def grad(self) -> Tensor | None:
        """The gradient gathered so far, or None. Writing into it changes what the optimizer sees."""
        held = leaves.gradient_of(self)
        if held is None or getattr(held, "_node", None) is not None:
            return held
        shown = views.detach(held.values if isinstance(held, RowSparse) else held)
        if isinstance(held, RowSparse):
            shown._sparse = held
        # Paddle's gradients have stop_gradient=False and can be written in place, so this one must not be a leaf.
        tape.GradNode("grad", (), (shown,))
        return shown

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is None or getattr(value, "_sparse", None) is not None:
            self._grad = None if value is None else value._sparse
            return
        check_tensor("grad", "value", value)
        if value._type.shape != self._type.shape:
            raise errors.invalid_argument("grad", f"a {self._type} tensor cannot have a {value._type} gradient.")
        with tape.recording(False):
            self._grad = ops.copy(value) if value.dtype is self.dtype else ops.cast(value, dtype=self.dtype)

    def gradient(self) -> Any:
        """`.grad` as an array or, if it is row-sparse, as arrays of values and rows."""
        if (grad := self.grad) is None:
            return None
        return grad.numpy() if grad._sparse is None else (grad.numpy(), grad._sparse.rows.numpy())

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Sets `.grad` to zeros, or to None."""
        leaves.clear(self, set_to_zero)

    def clear_grad(self) -> None:
        """Sets `.grad` to zeros."""
        leaves.clear(self, True)

    def is_selected_rows(self) -> bool:
        """Whether this is a row-sparse gradient, which holds only the rows that `rows()` lists."""
        return self._sparse is not None

    def is_dense(self) -> bool:
        return self._sparse is None

    def rows(self) -> list[int]:
        """Which row of the table each row of a row-sparse gradient belongs to."""
        if self._sparse is None:
            raise errors.invalid_argument("rows", "only a row-sparse gradient has rows. See is_selected_rows().")
        return self._sparse.rows.tolist()

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self._node is None or not self._node.edges

    @property
    def grad_fn(self) -> tape.GradNode | None:
        """The step of the tape that made this tensor."""
        return self._node

    @property
    def requires_grad(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise errors.invalid_type("requires_grad", f"the value must be True or False, but is {value!r}.")
        self.stop_gradient = not value

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def inplace_version(self) -> int:
        """How often the tensor's memory has been written."""
        return self._storage.version

    def detach(self) -> Tensor:
        """A tensor on the same memory with no history."""
        return views.detach(self)

    def detach_(self: Any) -> Tensor:
        """Drops the tensor's own history."""
        for member in self._storage.living():
            if member._base is self:
                member._base = None
        self._node, self._slot, self._base, self.stop_gradient = None, 0, None, True
        return self

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> _hooks.TensorHookRemoveHelper:
        """Calls `hook` with this tensor's gradient in each backward pass. A result replaces the gradient."""
        return _hooks.register(self, hook)

    def retain_grads(self) -> None:
        """Makes backward fill in `.grad` of this tensor, though it is not a leaf."""
        _hooks.retain(self)
