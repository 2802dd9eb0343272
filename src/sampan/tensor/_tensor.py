"""The public Tensor: its making, its attributes and its conversions. The mixins list the rest."""

from __future__ import annotations

import abc
import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import devices, dtypes, errors, views
from sampan._engine.core import tensor as engine
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.types import Array
from sampan._engine.ops import products
from sampan.framework._places import CPU, Device, Place, PlaceLike, as_place, place_of
from sampan.tensor import _constructors, _dlpack, _printing, _shapes, _single, _writing
from sampan.tensor._arguments import DTypeLike, as_axis, as_dtype, as_ints, check_tensor
from sampan.tensor._conversion import exported, to_tensor
from sampan.tensor._dense import DenseTensor
from sampan.tensor._gradients import Gradients
from sampan.tensor._internals import Internals
from sampan.tensor._methods import Methods
from sampan.tensor._moving import to_place
from sampan.tensor._operators import Operators
from sampan.tensor._promotion import converted
from sampan.tensor._size import ElementCount, Size

_serials = itertools.count()


class TensorClass(abc.ABCMeta):
    """Lets static mode keep its variables out of `isinstance(x, Tensor)`. Until then, the tests are the quick ones."""

    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__


class Tensor(Methods, Operators, Gradients, Internals, metaclass=TensorClass):
    """An array of one dtype that can record how it was made. `to_tensor` is the usual way to get one."""

    persistable = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Shares a tensor, copies an array, makes float32 from a list, or makes float32 zeros from extents."""
        source, options = _constructors.initial(args, kwargs)
        self._share(source)
        for option, value in options.items():
            setattr(self, option, value)

    @functools.cached_property
    def name(self) -> str:
        """A name that no other tensor has, unless one is assigned."""
        return f"generated_tensor_{next(_serials)}"

    @property
    def shape(self) -> Size:
        return Size(self._type.shape)

    @property
    def size(self) -> ElementCount:
        """The number of elements."""
        return ElementCount.of(self._type.shape)

    def dim(self) -> int:
        """The number of axes."""
        return len(self._type.shape)

    ndimension = dim

    def element_size(self) -> int:
        """The bytes in an element."""
        return self._type.dtype.itemsize

    itemsize = property(element_size)

    @property
    def place(self) -> Place:
        return place_of(self)

    @property
    def device(self) -> Device:
        return Device(self._type.device)

    @property
    def is_cuda(self) -> bool:
        return self._type.device is not None

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return _shapes.permuted(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """A view with each matrix transposed."""
        if self.ndim < 2:
            raise errors.invalid_argument("mT", f"shape {list(self.shape)} holds no matrix.")
        return products.swapped(self)

    @property
    def data(self) -> Tensor:
        """The same as `detach()`. Assigning a tensor moves this one onto that tensor's memory."""
        return views.detach(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        check_tensor("data", "value", value)
        _writing.share(self, value)

    def value(self) -> Tensor:
        """The tensor itself, for programs that go on to call `get_tensor()`."""
        return self

    def get_tensor(self) -> DenseTensor:
        return _writing.OwnValues(self)

    # Layout.

    @property
    def strides(self) -> list[int]:
        """The elements between neighbours along each axis."""
        type_ = views.logical_type(self)
        assert type_.strides is not None
        strides, span = [], 1
        for extent, stride in zip(type_.shape[::-1], type_.strides[::-1]):
            strides.append(span if extent == 1 or not type_.size else stride)  # the engine keeps none for these
            span = abs(strides[-1]) * max(extent, 1)
        return strides[::-1]

    def get_strides(self) -> list[int]:
        return self.strides

    def stride(self, dim: int | None = None) -> Any:
        return self.strides if dim is None else (self.strides or [1])[as_axis("stride", dim, self.ndim)]

    def is_contiguous(self) -> bool:
        return views.logical_type(self).contiguous

    def contiguous(self) -> Tensor:
        """The tensor itself if it is contiguous, or else a copy."""
        return self if self.is_contiguous() else ops.copy(self)

    def data_ptr(self) -> int:
        """The address of the first element. From now on the memory does not move."""
        return devices.address_of(views.pin(self))

    # Other dtypes and places.

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A copy in another dtype, or the tensor itself if it has that one."""
        return converted(self, as_dtype("astype", dtype))

    def type_as(self, other: Tensor) -> Tensor:
        check_tensor("type_as", "other", other)
        return converted(self, other.dtype)

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        """Takes a device, a dtype or a tensor to match, in any order. With `copy=True` the result is always new."""
        if unknown := kwargs.keys() - {"device", "dtype", "other", "tensor", "blocking", "non_blocking", "copy"}:
            raise TypeError(f"to: unexpected arguments {sorted(unknown)}.")
        dtype = as_dtype("to", kwargs.get("dtype"), self.dtype)
        place = None if kwargs.get("device") is None else as_place("to", kwargs["device"])
        for target in (*args, kwargs.get("other"), kwargs.get("tensor")):
            if isinstance(target, engine.Tensor):
                dtype, place = target.dtype, place_of(target)
            elif isinstance(target, DType | np.dtype | type) or (isinstance(target, str) and target in dtypes.BY_NAME):
                dtype = as_dtype("to", target)
            elif not isinstance(target, bool | None):  # blocking or not, later ops see the whole of a copy
                place = as_place("to", target)
        result = self.cast(dtype) if kwargs.get("copy") else converted(self, dtype)
        return result if place is None else to_place("to", result, place)

    def _to(
        self, device: PlaceLike | None = None, dtype: DTypeLike | None = None, blocking: bool | None = None,
        copy_tensor: bool | None = None,
    ) -> Tensor:  # fmt: skip
        """Private in Paddle too, but programs call it."""
        return self.to(device=device, dtype=dtype, copy=copy_tensor)

    def _slice(self, begin_idx: int, end_idx: int) -> Tensor:
        """Private in Paddle too: a view of some rows, with no history."""
        return self.detach().narrow(0, begin_idx, end_idx - begin_idx)

    def cpu(self) -> Tensor:
        return to_place("cpu", self, CPU)

    def cuda(self, device_id: int | None = None, blocking: bool = True) -> Tensor:
        """The tensor on a GPU, by default the current one."""
        device = devices.current.device if device_id is None else device_id
        return to_place("cuda", self, as_place("cuda", "gpu" if device is None else device))

    # Python and NumPy values.

    def numpy(self) -> Array:
        """A copy as an array. bfloat16 comes as its bits, in uint16."""
        array = exported(self._read().copy())
        return _single.for_caller(array) if _single.wanted.get() else array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self.is_cuda:
            raise ValueError(f"this tensor is on {self.place}, so an array of its values is a copy. Use numpy().")
        if copy is False:
            return np.asarray(exported(views.pin(self)).view(), dtype, copy=False)
        return self.numpy() if dtype is None else self._read().astype(dtype, order="C")

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if not self.stop_gradient:
            raise BufferError("__dlpack__: gradients cannot follow a tensor into another library. Use detach().")
        return _dlpack.capsule_of(self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _dlpack.array_interface(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._read().tolist()

    def item(self, *args: int) -> Any:
        """The only element, the one at a flat position, or the one at given coordinates, as a Python number."""
        values = self._read()
        try:
            return values.item(*as_ints("item", "the position", args)) if args else values.item()
        except (ValueError, IndexError, OverflowError):
            which = f"element at {list(args)}" if args else "single element"
            raise errors.invalid_argument("item", f"a tensor of shape {list(self.shape)} has no {which}.") from None

    def _only(self, call: str) -> Any:
        if self._type.size != 1:
            raise AssertionError(
                f"{call}: only a tensor of one element converts, but the shape is {list(self.shape)}. "
                "Reduce it first, as with any(), all() or sum()."
            )
        return self._read().item()

    def __bool__(self) -> bool:
        # A recording can depend on a boolean, though not on a float.
        compares = mode.tracer is not None and self._type.size == 1 and self._type.strides is not None
        return bool((self.astype(dtypes.bool_) if compares else self)._only("bool"))

    def __int__(self) -> int:
        return int(self._only("int"))

    __nonzero__, __long__ = __bool__, __int__

    def __float__(self) -> float:
        return float(self._only("float"))

    def __complex__(self) -> complex:
        return complex(self._only("complex"))

    def __index__(self) -> int:
        if self._type.size != 1:  # a TypeError tells NumPy to try this as an array of indices
            raise TypeError(f"only a tensor of one element can be an index, but the shape is {list(self.shape)}.")
        return int(self._read().item())

    def __len__(self) -> int:
        if not self._type.shape:
            raise _NoLength("len: a 0-D tensor has no length. Use item() for its value.")
        return self._type.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> bool:
        return (found := self == element) is not False and bool(found.any())

    def __repr__(self) -> str:
        return _printing.described(self)

    def __format__(self, format_spec: str) -> str:
        if self.ndim == 0 or (format_spec and self._type.size == 1):
            return format(self._read().item(), format_spec)
        return object.__format__(self, format_spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = memo[id(self)] = to_tensor(self, None, self.place, self.stop_gradient)
        vars(twin).update(copy.deepcopy(self._public_state(), memo), name=f"{self.name}_deepcopy_{next(_serials)}")
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return to_tensor, (self.numpy(),), self._public_state()

    def _public_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class _NoLength(TypeError, AssertionError):
    """Paddle raises AssertionError, while Python and NumPy expect TypeError from what has no length."""


engine.set_tensor_class(Tensor)
