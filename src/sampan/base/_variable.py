"""The named values of a Program. Being tensors, they go through every API function unchanged."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan import _missing
from sampan._engine.core import errors, tracing
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._op_names import GRAD
from sampan.base._levels import levels
from sampan.base._scope import Scope, global_scope
from sampan.base._var_desc import VarDesc, declared_shape
from sampan.nn._parameter import EagerParamBase
from sampan.tensor import Tensor, _indexing
from sampan.tensor._arguments import as_dtype
from sampan.tensor._conversion import _imported
from sampan.tensor._tensor import TensorClass
from sampan.utils import unique_name

if TYPE_CHECKING:
    from sampan.base._program import Block, Operator


@_missing.methods("static")
class Variable(Tensor):
    """A name in a block, with a shape and a dtype but no value. -1 is an extent that only a run will tell."""

    _constant: Array | None = None  # the value, while it is one that was given when the program was built
    _was_read = False  # whether that value has gone into other ops' attributes
    _began_as_constant = False
    _is_sparse_table = False  # whether an embedding with sparse=True reads it
    _levels: tuple[str, ...] | None = None  # see `_levels`
    _is_array = False  # whether a run gives it a tuple of tensors, each of the declared type
    op: Operator | None = None  # the last to write it

    def __init__(
        self, block: Block, type: Any = None, name: str | None = None, shape: Any = None, dtype: Any = None,
        lod_level: int | None = None, capacity: int | None = None, persistable: bool | None = None,
        error_clip: Any = None, stop_gradient: bool = False, is_data: bool = False, need_check_feed: bool = False,
        belong_to_optimizer: bool = False, **kwargs: Any,
    ) -> None:  # fmt: skip
        # In a program of fluid's, the levels follow from the op that writes the variable, or from its feed.
        if (lod_level and block.program._operators is None) or capacity is not None or error_clip is not None:
            raise errors.unimplemented("create_var", "lod_level, capacity and error_clip are not supported.")
        if type not in (None, VarDesc.VarType.DENSE_TENSOR):
            raise errors.unimplemented("create_var", f"type must be that of a dense tensor, not {type!r}.")
        self._type = TensorType(declared_shape(shape), None if dtype is None else as_dtype("create_var", dtype))
        self.block, self.name = block, name or unique_name.generate("_generated_var")
        self._persistable, self.stop_gradient = bool(persistable), stop_gradient
        self.is_data, self.need_check_feed, self.belong_to_optimizer = is_data, need_check_feed, belong_to_optimizer
        block.vars[self.name] = self
        block.program._edited()

    @property
    def persistable(self) -> bool:
        """Whether the value stays in the scope from one run to the next."""
        return self._persistable

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self._persistable = bool(value)
        self.block.program._edited()

    @property
    def shape(self) -> Any:
        return self._type.shape or ()

    def size(self) -> Tensor:  # type: ignore[override]
        """The number of elements, as a variable. Unlike a tensor's, this is a method."""
        return self.numel()

    @property
    def desc(self) -> VarDesc:
        return VarDesc(self)

    @property
    def type(self) -> Any:
        return VarDesc.VarType.LOD_TENSOR_ARRAY if self._is_array else VarDesc.VarType.DENSE_TENSOR

    @property
    def lod_level(self) -> int:
        return len(levels(self))

    @property
    def is_parameter(self) -> bool:
        return isinstance(self, Parameter)

    @property
    def grad_name(self) -> str:
        return self.name + GRAD

    def _twin(self, block: Block) -> Any:
        """The same variable, declared in another block."""
        twin = block.vars[self.name] = object.__new__(type(self))
        vars(twin).update(vars(self), block=block, op=None, _constant=None)
        return twin

    @property
    def _data(self) -> Any:
        """Only an op that runs at once asks for this."""
        raise errors.invalid_argument(
            "eager mode",
            f"variable {self.name} was made in static mode, so it has no value here. Call paddle.enable_static(), or "
            "make the layer or the tensor again.",
        )

    def _read(self) -> Array:
        # In another block the code may run again, after a write that has not been built yet.
        if self._constant is not None and self.block is self.block.program.current_block():
            self._was_read = True
            return self._constant
        raise errors.NotKnownYet(
            f"variable {self.name} belongs to a Program, so it has no value yet. Fetch it with Executor.run, or branch "
            "on it with paddle.static.nn.cond."
        )

    def register_hook(self, hook: Any) -> Any:
        raise errors.unimplemented("register_hook", "the variables of a Program take no hooks.")

    def is_contiguous(self) -> bool:
        return True

    def get_value(self, scope: Scope | None = None) -> Any:
        """The value that a scope, by default the global one, holds under this name."""
        held = (scope or global_scope()).find_var(self.name)
        if held is None:
            raise ValueError(f"get_value: the scope has no {self.name}. Run the startup program first.")
        return held.get_tensor()

    def set_value(self, value: Any, scope: Scope | None = None) -> None:
        """Replaces the value in a scope by an array of the same shape."""
        self.get_value(scope).set(self._fitted(value, scope))

    def _fitted(self, value: Any, scope: Scope | None) -> Array:
        held = self.get_value(scope)
        with tracing.using(None):
            array = np.asarray(value)
        if list(array.shape) != held.shape():
            raise ValueError(f"set_value: {self.name} has shape {held.shape()}, but the value has {list(array.shape)}.")
        return _imported(array).astype(self.dtype.numpy)

    def __len__(self) -> int:
        if self.shape[:1] == (UNKNOWN,):
            raise errors.NotKnownYet(f"len: the first extent of {self.name} is not known yet. Use paddle.shape(x)[0].")
        return super().__len__()

    def __getitem__(self, key: Any) -> Any:
        from sampan.base._builder import builder

        return builder.call(_indexing.get, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        from sampan.base._builder import builder

        builder.rebind(self, builder.call(_indexing.replaced, (self, key, value), {}))

    def __format__(self, format_spec: str) -> str:
        return format(str(self), format_spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if not self.is_parameter:
            return self
        # A copied layer gets weights of its own, which start as the original's do.
        from sampan.base._builder import builder

        name = self.name + unique_name.generate("_deepcopy")
        twin = memo[id(self)] = builder.copy_of(self, name)
        return twin

    def __repr__(self) -> str:
        kind = ("param" if self.stop_gradient else "trainable param") if self.is_parameter else "var"
        lasting = "persist " if self.persistable else ""
        return f"{lasting}{kind} {self.name} : {self._type}, stop_gradient={self.stop_gradient}"

    __str__ = __repr__

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        return str(self)


class Parameter(Variable, EagerParamBase):
    """A persistable variable that an optimizer trains. Its first value comes from the startup program."""

    def __init__(self, block: Block, shape: Any, dtype: Any, type: Any = None, **kwargs: Any) -> None:
        options = {name: kwargs[name] for name in kwargs.keys() & {"name", "error_clip"}}
        Variable.__init__(self, block, shape=shape, dtype=dtype, persistable=True, **options)
        if shape is None or dtype is None or UNKNOWN in self.shape:
            del block.vars[self.name]
            raise ValueError(f"Parameter: it needs a dtype and a known shape, but was given {dtype} and {shape}.")
        self.stop_gradient = not kwargs.get("trainable", True)
        self._take_options(kwargs)


class _Operator:
    """A tensor's operator, unless the variable's program has others. It adds no frame, since dialects look at those."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, variable: Variable | None, owner: type) -> Any:
        usual = getattr(super(Variable, owner if variable is None else variable), f"__{self._name}__")
        rule = None if variable is None else variable.block.program._operators
        return usual if rule is None else functools.partial(rule, self._name, usual, variable)


for _name in "bool add sub mul truediv floordiv mod pow lt le gt ge eq ne".split():  # noqa: SIM905
    setattr(Variable, f"__{_name}__", _Operator(_name))


def _is_instance(cls: type, value: object) -> bool:
    """Programs take a `paddle.Tensor` to have a value, so a variable counts as one only in Sampan's own code."""
    if cls is Tensor and issubclass(type(value), Variable):
        return sys._getframe(1).f_globals.get("__name__", "").startswith("sampan.")
    return type.__instancecheck__(cls, value)


def tell_apart_from_tensors() -> None:
    """Called as static mode begins, since the test is ten times as slow as Python's own. Variables outlive the mode."""
    TensorClass.__instancecheck__ = _is_instance  # type: ignore[assignment]
