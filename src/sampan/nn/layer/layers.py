"""The base class of every layer and model."""

from __future__ import annotations

import builtins
import functools
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

from sampan._checks import Arguments
from sampan._engine.core import devices, timing
from sampan.framework._mode import in_to_static_mode as in_to_static_mode
from sampan.framework._places import as_device
from sampan.nn._param_attr import make_parameter
from sampan.nn._parameter import EagerParamBase
from sampan.nn.layer import _hooks
from sampan.nn.layer._conversions import Conversions
from sampan.nn.layer._helper import LayerObjectHelper
from sampan.nn.layer._hooks import HookRemoveHelper
from sampan.nn.layer._members import TABLES, Members, install
from sampan.nn.layer._state_dicts import StateDicts
from sampan.nn.layer._state_dicts import _IncompatibleKeys as _IncompatibleKeys
from sampan.tensor import Tensor, to_tensor
from sampan.tensor._arguments import as_dtype
from sampan.tensor._calling import api
from sampan.utils import unique_name

__all__ = ["HookRemoveHelper", "Layer", "LayerObjectHelper", "in_declarative_mode"]

in_declarative_mode = in_to_static_mode  # libraries import both from here
_L = TypeVar("_L", bound="Layer")
_KINDS = dict(zip(TABLES, ("parameter", "sublayer", "buffer"), strict=True))
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


# What any layer was last set to. The dropout function of Paddle 1.x, which belongs to no layer, goes by this.
latest_mode = SimpleNamespace(training=True)


class Layer(Conversions, StateDicts):
    """A function with state. Assigning a parameter, a layer or a tensor to an attribute registers it."""

    training: bool
    _full_name: str
    _parameters: Members
    _sub_layers: Members
    _buffers: Members
    _non_persistable_buffer_names_set: set[str]
    _forward_pre_hooks: _hooks.Hooks
    _forward_post_hooks: _hooks.Hooks
    _state_dict_hooks: _hooks.Hooks
    _dtype: Any
    _built = True  # False while the next call has something to do before forward
    _cast_to_low_precision = True  # whether amp.decorate converts this layer

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        if name_scope is None:
            name_scope = _WORD_START.sub("_", type(self).__name__).lower()
        self.training = True
        self._full_name = unique_name.generate(name_scope)
        self._dtype = dtype
        self._non_persistable_buffer_names_set = set()
        self._forward_pre_hooks, self._forward_post_hooks = OrderedDict(), OrderedDict()
        self._state_dict_hooks = OrderedDict()
        for table in TABLES:
            install(self, table, {})
        if type(self)._build_once is not Layer._build_once:
            self._built = False

    @functools.cached_property
    def _helper(self) -> LayerObjectHelper:
        return LayerObjectHelper(self._full_name)

    def _get_name(self) -> str:
        return type(self).__name__

    def full_name(self) -> str:
        return self._full_name

    # Calling

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if timing.listeners:
            with timing.span(timing.FORWARD, type(self).__name__):
                return _hooks.call_with_hooks(self, inputs, kwargs)
        if self._forward_pre_hooks or self._forward_post_hooks or not self._built:
            return _hooks.call_with_hooks(self, inputs, kwargs)
        return self.forward(*inputs, **kwargs)

    def _dygraph_call_func(self, *inputs: Any, **kwargs: Any) -> Any:
        return _hooks.call_with_hooks(self, inputs, kwargs)

    def _build_once(self, *args: Any, **kwargs: Any) -> None:
        """A subclass may make its parameters here, from the arguments of its first call."""

    def _forward_is_missing(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no forward().")

    forward: Callable[..., Any] = _forward_is_missing  # typed so that subclasses may take what they like

    def backward(self, *inputs: Any) -> Any:
        raise ValueError("a Layer has no backward(). Call it on the loss, or write a paddle.autograd.PyLayer.")

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """`hook(layer, inputs)` runs before forward, and may return other inputs."""
        return _hooks.register(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """`hook(layer, inputs, outputs)` runs after forward, and may return other outputs."""
        return _hooks.register(self._forward_post_hooks, hook, prepend, with_kwargs, always_call)

    register_forward_hook = register_forward_post_hook

    def train(self: _L, mode: bool = True) -> _L:
        Arguments("Layer.train").flag("mode", mode, ValueError)
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        latest_mode.training = mode
        return self

    def eval(self: _L) -> _L:
        return Layer.train(self, False)  # not self.train: subclasses override that with no `mode`

    # Attributes

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        for table in TABLES:
            if name in state.get(table, ()):
                return state[table].fetch(self, name)
        if "_parameters" not in state:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. Call super().__init__() first.")
        return object.__getattribute__(self, name)  # raises, with a failing property's own message

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if name in TABLES:
            install(self, name, value)
            return
        holder = next((table for table in TABLES if name in state.get(table, ())), None)
        table = holder
        if isinstance(value, Layer | EagerParamBase):
            table = "_sub_layers" if isinstance(value, Layer) else "_parameters"
        elif isinstance(value, Tensor):
            table = "_buffers"
        if table is None or isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
            if table is None:
                return
        if table not in state:
            raise ValueError(f"{type(self).__name__}: call super().__init__() before assigning {name!r}.")
        # A member gives way to one of a higher kind, or to None, but not to a lower kind or a plain value.
        plain = value is not None and not isinstance(value, Layer | Tensor)
        if holder is not None and (plain or TABLES.index(table) > TABLES.index(holder)):
            raise TypeError(
                f"{type(self).__name__}: {name!r} is a {_KINDS[holder]}, so it takes another or None, not a "
                f"{type(value).__name__}." + (" To change its values, use set_value()." * (holder == "_parameters"))
            )
        if holder != table:
            if holder is not None:
                del state[holder][name]
            state.pop(name, None)
            if table == "_buffers":
                self._non_persistable_buffer_names_set.add(name)
        state[table][name] = value

    def __delattr__(self, name: str) -> None:
        for table in TABLES:
            if name in self.__dict__[table]:
                del self.__dict__[table][name]
                self._non_persistable_buffer_names_set.discard(name)
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self._parameters, *self._sub_layers, *self._buffers})

    def __getstate__(self) -> dict[str, Any]:
        shortcuts = {name for table in TABLES for name in self.__dict__[table].shortcuts}
        return {name: value for name, value in self.__dict__.items() if name not in shortcuts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for table in TABLES:
            self.__dict__[table] = Members(state[table], self)

    @property
    def _modules(self) -> Members:
        return self._sub_layers

    @_modules.setter
    def _modules(self, value: Mapping[str, Layer]) -> None:
        Arguments(self).require(isinstance(value, Mapping), "_modules", value, "a dict", TypeError)
        install(self, "_sub_layers", value)

    @property
    def _non_persistent_buffers_set(self) -> set[str]:
        return self._non_persistable_buffer_names_set

    @_non_persistent_buffers_set.setter
    def _non_persistent_buffers_set(self, value: set[str]) -> None:
        self._non_persistable_buffer_names_set = set(value)

    def extra_repr(self) -> str:
        """What a subclass wants shown between the brackets of its repr."""
        return ""

    def __repr__(self) -> str:
        def block(lines: list[str]) -> str:
            return "".join("\n  " + line.replace("\n", "\n  ") for line in lines) + "\n" if lines else ""

        extra = self.extra_repr()
        children = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        return f"{type(self).__name__}({block([extra]) if chr(10) in extra else extra}{block(children)})"

    # Making and registering members

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
        device: Any = None,
    ) -> Any:
        """A parameter named after this layer, or None if `attr` is False. Assign it to register it."""
        with devices.at(as_device("create_parameter", device)):
            parameter = make_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)
        if getattr(parameter, "_init_func", None):
            self._built = False
        return parameter

    def create_tensor(self, name: str | None = None, persistable: bool | None = None, dtype: Any = None) -> Tensor:
        """An empty tensor named after this layer."""
        tensor = to_tensor([], as_dtype("create_tensor", dtype))
        tensor.name = f"{self._full_name}.{name}" if name else unique_name.generate(f"{self._full_name}._generated_var")
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def _register(self, call: str, table: str, name: str, member: Any, kind: builtins.type) -> None:
        if table not in self.__dict__:
            error = RuntimeError if table == "_parameters" else ValueError
            raise error(f"{type(self).__name__}: call super().__init__() before {call}().")
        check, members = Arguments(call), self.__dict__[table]
        check.require(isinstance(name, str), "name", name, "a string", TypeError)
        check.require(name and "." not in name, "name", name, "free of dots, and not empty", KeyError)
        check.require(name in members or not hasattr(self, name), "name", name, "that of no other attribute", KeyError)
        fits = member is None or isinstance(member, kind)
        check.require(fits, name, type(member), f"None or a {kind.__name__}", TypeError)
        members[name] = member

    def add_parameter(self, name: str, parameter: Any) -> Any:
        self._register("add_parameter", "_parameters", name, parameter, EagerParamBase)
        return parameter

    def register_parameter(self, name: str, param: Any) -> None:
        self.add_parameter(name, param)

    @api
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keeps a tensor that is not trained. A persistable one is part of `state_dict`."""
        self._register("register_buffer", "_buffers", name, tensor, Tensor)
        transient = self._non_persistable_buffer_names_set
        (transient.discard if persistable else transient.add)(name)

    def add_sublayer(self, name: str, sublayer: _L) -> _L:
        fits = sublayer is None or isinstance(sublayer, Layer)
        Arguments(self).require(fits, f"sublayer {name!r}", sublayer, "a Layer or None", AssertionError)
        self._sub_layers[name] = sublayer
        return sublayer

    def add_module(self, name: str, module: Layer) -> None:
        self.add_sublayer(name, module)

    register_module = add_module

    # Finding members

    def _member_at(self, target: str, kind: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if not isinstance(member := getattr(parent, name, None), kind):
            raise AttributeError(f"{type(parent).__name__} has no {kind.__name__} named {name!r}.")
        return member

    def get_sublayer(self, target: str) -> Layer:
        """The layer at a dotted path, such as "encoder.0.linear"."""
        return self._member_at(target, Layer) if target else self

    def get_parameter(self, target: str) -> Any:
        return self._member_at(target, Tensor)

    def get_buffer(self, target: str) -> Any:
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if name not in parent._buffers:
            raise AttributeError(f"{type(parent).__name__} has no buffer named {name!r}.")
        return parent._buffers[name]

    @api
    def set_sublayer(self, target: str, layer: Layer, strict: bool = False) -> None:
        """Puts a layer at a dotted path. With `strict`, one must be there already."""
        check = Arguments("set_sublayer")
        check.require(target, "target", target, "a dotted path")
        check.require(isinstance(layer, Layer), "layer", layer, "a Layer")
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            parent.get_sublayer(name)
        setattr(parent, name, layer)

    get_submodule, set_submodule = get_sublayer, set_sublayer

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """Every layer below this one, parents first."""
        seen = set() if layers_set is None else layers_set
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                yield from layer.named_sublayers(_dotted(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Layer] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_modules())

    def _named_tensors(self, table: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, layer in self.named_sublayers(prefix, True, None, once) if deep else [(prefix, self)]:
            for name, tensor in list(layer.__dict__[table].items()):
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _dotted(path, name), tensor

    @api
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, EagerParamBase]]:
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @api
    def parameters(self, include_sublayers: bool = True) -> list[EagerParamBase]:
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @api
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @api
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def apply(self: _L, fn: Callable[[Layer], Any]) -> _L:
        """Calls `fn` on every layer, children first."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    # Gradients

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient(not set_to_none)

    def requires_grad_(self: _L, requires_grad: bool = True) -> _L:
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self
