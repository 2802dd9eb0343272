"""The tensors that training changes."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.sparse import densified
from sampan._engine.core import devices, dtypes, errors, tape, types, views
from sampan._engine.core.tensor import from_array, storage_of
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor import Tensor, zeros
from sampan.tensor._arguments import as_dtype, check_tensor
from sampan.tensor._moving import rehouse
from sampan.utils import unique_name

_OPTIONS = ("regularizer", "do_model_average", "need_clip", "is_distributed", "optimize_attr")
_STARTERS = ("shape", "dtype", "data", "requires_grad", "trainable")


class EagerParamBase(Tensor):
    """A named leaf tensor, with the options that an optimizer reads.

    Make one from a tensor, whose memory it shares, as `Parameter(data, requires_grad=True)`, or full of zeros as
    `Parameter(shape, dtype, trainable=True)`.
    """

    regularizer: Any
    do_model_average: bool | None
    need_clip: bool
    is_distributed: bool
    optimize_attr: dict[str, Any]
    _init_func: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        by_shape = "shape" in kwargs or (args and isinstance(args[0], list | tuple))
        name = kwargs.pop("name", None)
        self._take_options(kwargs)
        if "_type" in kwargs:  # libraries pass `**vars(parameter)`, which in Paddle holds nothing of the tensor itself
            kwargs = {key: value for key, value in kwargs.items() if key in _STARTERS}
        (self._start_zeroed if by_shape else self._start_from)(*args, **kwargs)
        self.name = name or unique_name.generate("_eager_param_base")
        self.persistable = True

    def _take_options(self, kwargs: dict[str, Any]) -> None:
        for option, default in zip(_OPTIONS, (None, None, True, False, {"learning_rate": 1.0}), strict=True):
            setattr(self, option, kwargs.pop(option, default))

    def _start_zeroed(self, shape: Any, dtype: Any, trainable: bool = True) -> None:
        type_ = types.TensorType(tuple(map(int, shape)), as_dtype("Parameter", dtype))
        types.check_allocation("Parameter", type_)
        if devices.current.device is None or not in_dynamic_mode():
            self._share(from_array(np.zeros(type_.shape, type_.dtype.numpy)))  # takes no memory until it is written
        else:
            self._share(zeros(type_.shape, type_.dtype))
        self.stop_gradient = not trainable

    def _start_from(self, data: Any = None, requires_grad: bool = True, *, trainable: bool = True) -> None:
        if data is None:
            self._start_zeroed([0], dtypes.float32)
        else:
            check_tensor("Parameter", "data", data)
            super().__init__(data)
        self.stop_gradient = not (requires_grad and trainable)

    @classmethod
    def from_tensor(cls, tensor: Tensor, **kwargs: Any) -> EagerParamBase:
        return cls(tensor, **kwargs)

    def set_init_func(self, obj: Any) -> None:
        """Leaves `obj(self, None)` for `initialize` to call."""
        self._init_func, storage = obj, storage_of(self)
        self._released = storage, storage.version  # so it counts as uninitialized until it is written

    def initialize(self) -> None:
        """Gives a parameter that was made under `LazyGuard` its first values."""
        if self._init_func is None:
            raise AssertionError(f"initialize: {self.name} was not made under LazyGuard, or has been initialized.")
        with tape.recording(False), devices.at(self._type.device):
            self._init_func(self, None)
        self._init_func = None

    def _is_waiting(self) -> bool:
        return self._init_func is not None and self._type.size != 0 and not self._is_initialized()

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        Arguments("Parameter").flag("trainable", trainable, ValueError)
        self.stop_gradient = not trainable

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    __str__ = __repr__

    def __deepcopy__(self, memo: dict[int, Any]) -> EagerParamBase:
        with tape.recording(False):
            twin = memo[id(self)] = EagerParamBase(ops.copy(self), name=self.name)
        vars(twin).update(copy.deepcopy(self._public_state(), memo))
        twin.name, twin.stop_gradient = self.name + unique_name.generate("_deepcopy"), self.stop_gradient
        if self._is_waiting():
            twin.set_init_func(self._init_func)
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return EagerParamBase, (self.detach(),), self._public_state()


def move(tensor: Any, device: int | None) -> None:
    """Changes a leaf's device, and its gradient's, without changing which object it is."""
    waiting = isinstance(tensor, EagerParamBase) and tensor._is_waiting()
    rehouse(tensor, device)
    if waiting:
        tensor.set_init_func(tensor._init_func)


def retype(tensor: Any, dtype: dtypes.DType) -> None:
    """Changes a tensor's element type, and its gradient's, without changing which object it is."""
    if tensor.dtype is dtype:
        return
    if not tensor.stop_gradient and tensor._node is not None:
        raise errors.invalid_argument("Layer.to", f"{tensor.name} is not a leaf. Store a detach() of it instead.")
    waiting = isinstance(tensor, EagerParamBase) and tensor._is_waiting()
    with tape.recording(False):
        views.rebind(tensor, ops.cast(tensor, dtype=dtype))
        if waiting:
            tensor.set_init_func(tensor._init_func)
        if tensor._grad is not None:
            tensor._grad = ops.cast(densified(tensor._grad), dtype=dtype)
