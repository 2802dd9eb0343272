"""The members of Tensor that libraries reach for beyond its documented ones, and those of other kinds of tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.autodiff import inplace
from sampan._engine.core import tape, views
from sampan._engine.core import tensor as engine
from sampan.framework._places import PlaceLike
from sampan.tensor import _moving, _strides, _writing
from sampan.tensor._arguments import as_ints, check_tensor
from sampan.tensor._calling import named
from sampan.tensor._conversion import to_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor


class _MainBlock:
    """Unlike a property, this gives way to the block that a variable of a Program is assigned."""

    def __get__(self, tensor: Any, owner: type | None = None) -> Any:
        from sampan.base.framework import default_main_program

        return self if tensor is None else default_main_program().global_block()


def _only_for(name: str, kind: str, error: type[Exception]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        raise error(f"{name}: this is for {kind} tensors, which Sampan does not have.")

    return named(method, name, f"An error: only {kind} tensors have this.")


class Internals(engine.Tensor):
    _released: tuple[engine.Storage, int] | None = None  # the memory, and its version, that `_clear_data` left

    block = _MainBlock()
    layout = "NCHW"
    num_shard = placements = process_mesh = _local_shape = _placements_str = None
    _place_str = property(lambda self: repr(self.place))

    cols = _only_for("cols", "sparse", SystemError)
    crows = _only_for("crows", "sparse", SystemError)
    indices = _only_for("indices", "sparse", SystemError)
    nnz = _only_for("nnz", "sparse", SystemError)
    is_coalesced = _only_for("is_coalesced", "sparse", TypeError)
    coalesce = _only_for("coalesce", "sparse", NotImplementedError)
    to_dense = _only_for("to_dense", "sparse", NotImplementedError)
    to_sparse_coo = _only_for("to_sparse_coo", "making sparse", NotImplementedError)
    to_sparse_csr = _only_for("to_sparse_csr", "making sparse", NotImplementedError)
    values = _only_for("values", "sparse", NotImplementedError)
    get_selected_rows = _only_for("get_selected_rows", "SelectedRows", NotImplementedError)
    get_map_tensor = _only_for("get_map_tensor", "vocabulary", SystemError)
    set_vocab = _only_for("set_vocab", "vocabulary", NotImplementedError)
    set_string_list = _only_for("set_string_list", "string", NotImplementedError)

    def is_sparse(self) -> bool:
        """False: a tensor is dense, and lies wholly in this process."""
        return False

    is_sparse_coo = is_sparse_csr = is_dist = is_sparse

    def dense_dim(self) -> int:
        return self.ndim

    def sparse_dim(self) -> int:
        return 0

    @property
    def type(self) -> Any:
        from sampan.base.core import VarDesc

        return VarDesc.VarType.DENSE_TENSOR

    def is_same_shape(self, y: Tensor) -> bool:
        check_tensor("is_same_shape", "y", y)
        return self._type.shape == y._type.shape

    def create_parameter(shape: Any, *args: Any, **kwargs: Any) -> Tensor:
        """`paddle.create_parameter`, with this tensor as the shape."""
        from sampan.nn._param_attr import create_parameter

        return create_parameter(shape.tolist(), *args, **kwargs)

    def get_device(self) -> int:
        """The number of the tensor's GPU, or -1 for the CPU."""
        return -1 if self._type.device is None else self._type.device

    def pin_memory(self, blocking: bool = True) -> Tensor:
        """The tensor in page-locked memory on the host."""
        return _moving.pinned("pin_memory", self)

    def apply(self: Any, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`func(self)`, for a tensor that needs no gradient."""
        if not self.stop_gradient:
            raise RuntimeError("apply: the tensor needs a gradient. Call the function itself, or use detach().")
        check_tensor("apply", "the function's result", result := func(self))
        return result

    def apply_(self: Any, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`apply`, written into the tensor."""
        _writing.replace("apply_", self, self.apply(func))
        return self

    def _numel(self) -> int:
        return self._type.size

    def _md5sum(self: Any) -> str:
        import hashlib  # it takes a few milliseconds to load

        return hashlib.md5(self.numpy().tobytes(), usedforsecurity=False).hexdigest()

    def _getitem_from_offset(self: Any, *args: int) -> Any:
        return np.asarray(self.item(*as_ints("item", "the position", args)), self.dtype.numpy)

    def _copy_to(self, place: PlaceLike, blocking: bool = True) -> Tensor:
        return to_tensor(self, place=place)

    def _use_gpudnn(self: Any, use_gpudnn: bool = True) -> Tensor:
        """A hint for GPUs."""
        return self

    # Memory.

    @property
    def offset(self) -> int:
        """The bytes between the start of the tensor's memory and its first element."""
        return _strides.byte_offset(self)

    def _offset(self) -> int:
        return self.offset

    def _holder_size(self) -> int:
        return engine.storage_of(self).root.nbytes

    def _is_initialized(self) -> bool:
        return self._type.size != 0 and self._released != (self._storage, self._storage.version)

    _is_dense_tensor_hold_allocation = _is_initialized

    def _clear_data(self: Any) -> None:
        """Lets go of the memory, and keeps the shape. The system lends pages of zeros only once they are written."""
        views.rebind(self, engine.from_array(np.zeros(self._type.shape, self.dtype.numpy), None))
        self._released = (self._storage, self._storage.version)

    _clear = _clear_dataptr = _clear_to_zero_allocation = _clear_data

    def set_tensor(self: Any, value: Tensor) -> None:
        """Moves this tensor onto the memory of another."""
        self.data = value

    _set_impl = set_tensor

    def reconstruct_from_(self: Any, other: Tensor) -> None:
        """Turns this tensor into an alias of another, history included."""
        check_tensor("reconstruct_from_", "other", other)
        with tape.recording(False):
            self.data = other
        self._node, self._slot, self.stop_gradient = other._node, other._slot, other.stop_gradient

    def _inplace_assign(self: Any, other: Tensor) -> None:
        inplace.retype("_inplace_assign", self, lambda _: other)

    def _share_underline_tensor_to(self: Any, other: Tensor) -> None:
        other.data = self

    def _share_buffer_to(self: Any, other: Tensor) -> None:
        """Moves `other` onto this tensor's memory. It keeps its shape, unless it is empty."""
        size = other._type.size
        other.data = self.detach().flatten()[:size].reshape(other.shape) if size else self

    _unsafe_share_buffer_to = _share_buffer_to

    def _new_shared_tensor(self, retain_holder: bool = True) -> Tensor:
        return views.detach(self)

    def _is_shared_buffer_with(self, other: Tensor) -> bool:
        return engine.storage_of(self) is engine.storage_of(other)

    def _is_shared_underline_tensor_with(self, other: Tensor) -> bool:
        return self._is_shared_buffer_with(other) and self._chain == other._chain

    def _inplace_version(self) -> int:
        return self._storage.version

    def _bump_inplace_version(self) -> None:
        engine.storage_of(self).version += 1

    # Gradients.

    def _grad_ivar(self: Any) -> Tensor | None:
        return self.grad

    def _set_grad_ivar(self: Any, value: Tensor | None) -> None:
        self.grad = value

    grad_ = property(_grad_ivar, _set_grad_ivar)

    def _grad_value(self: Any) -> Any:
        return None if self.grad is None else self.grad.get_tensor()

    def _grad_name(self: Any) -> str:
        return f"{self.name}@GRAD"

    def _register_grad_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> Any:
        return self.register_hook(hook)

    def _remove_grad_hook(self, handle: Any) -> bool:
        return handle.remove()

    def _zero_grads(self: Any) -> None:
        self.clear_gradient(True)

    def _copy_gradient_from(self: Any, other: Tensor) -> None:
        """Makes `other` this tensor's gradient."""
        self.grad = other
