"""The methods by which a layer hands out its tensors to be saved, and takes their values back."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sampan._checks import Arguments
from sampan.nn.layer import _hooks
from sampan.nn.layer._hooks import HookRemoveHelper
from sampan.nn.layer._members import Members
from sampan.tensor._arguments import as_dtype


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class StateDicts:
    """A base of Layer."""

    _parameters: Members
    _sub_layers: Members
    _buffers: Members
    _non_persistable_buffer_names_set: set[str]
    _state_dict_hooks: _hooks.Hooks

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """`hook(state)` runs once this layer has added its entries, and may return another dict."""
        return _hooks.register(self._state_dict_hooks, hook)

    def _state_dict_impl(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        include_non_persistable_buffer: bool = False,
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        state = OrderedDict() if destination is None else destination
        skipped = () if include_non_persistable_buffer else self._non_persistable_buffer_names_set
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and (name in self._parameters or name not in skipped):
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                prefix = f"{structured_name_prefix}{name}."
                layer._state_dict_impl(state, True, prefix, include_non_persistable_buffer, use_hook, keep_vars)
        for hook in list(self._state_dict_hooks.values()) if use_hook else ():
            state = state if (result := hook(state)) is None else result
        return state

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The parameters and persistable buffers by dotted path: the tensors themselves, not copies.

        It takes (destination, include_sublayers, structured_name_prefix, use_hook, keep_vars), or PyTorch's
        (destination, prefix, keep_vars).
        """

        def by_prefix(destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
            return self._state_dict_impl(destination, True, prefix, False, True, keep_vars)

        def by_structure(
            destination: Any = None,
            include_sublayers: bool = True,
            structured_name_prefix: str = "",
            use_hook: bool = True,
            keep_vars: bool = True,
        ) -> dict[str, Any]:
            return self._state_dict_impl(
                destination, include_sublayers, structured_name_prefix, False, use_hook, keep_vars
            )

        prefixed = "prefix" in kwargs or (len(args) > 1 and isinstance(args[1], str))
        return by_prefix(*args, **kwargs) if prefixed else by_structure(*args, **kwargs)

    def to_static_state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """`state_dict` with the buffers that are not persistable too."""
        return self._state_dict_impl(destination, include_sublayers, structured_name_prefix, True, use_hook, keep_vars)

    def _obtain_parameters_buffers(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Any]:
        return self._state_dict_impl(destination, include_sublayers, structured_name_prefix, use_hook=False)

    def get_extra_state(self) -> Any:
        raise RuntimeError(f"{type(self).__name__} defines no get_extra_state().")

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copies values in. Returns the keys that were skipped, each with a warning, and those that were not used.

        If any value is unfit for its tensor, nothing is changed.
        """
        check = Arguments("set_state_dict")
        check.require(isinstance(state_dict, Mapping), "state_dict", type(state_dict), "a dict", TypeError)
        missing, used, writes = [], set(), []
        for path, tensor in self._state_dict_impl(use_hook=False).items():
            key = path if use_structured_name else tensor.name
            value: Any = state_dict.get(key)
            if value is None:
                problem = f"{key} is not found in the provided dict."
            else:
                check.require(hasattr(value, "shape"), key, type(value), "a tensor or an array", TypeError)
                shape, wanted = list(value.shape), list(tensor.shape)
                problem = "" if shape == wanted else f"{key} has shape {shape}, but the expected shape is {wanted}."
            if problem:
                missing.append(key)
                warnings.warn(f"Skip loading for {path}. {problem}", stacklevel=2)
            else:
                dtype = as_dtype("set_state_dict", value.dtype)
                check.require(dtype is tensor.dtype, f"{key}'s dtype", dtype, repr(tensor.dtype), AssertionError)
                used.add(key)
                writes.append((tensor, value))
        for tensor, value in writes:
            tensor.set_value(value)
        return missing, [key for key in state_dict if key not in used]

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """`set_state_dict` that, with `strict`, raises if any key is missing or left over."""
        if assign:
            raise NotImplementedError("load_state_dict: assign=True is not supported. Values are always copied.")
        keys = _IncompatibleKeys(*self.set_state_dict(state_dict))
        problems = [f"{kind} key(s): {found}." for kind, found in zip(("Missing", "Unexpected"), keys) if found]
        if strict and problems:
            raise RuntimeError(f"load_state_dict: the dict does not fit {type(self).__name__}. {' '.join(problems)}")
        return keys

    def sharded_state_dict(self, structured_name_prefix: str = "") -> Any:
        raise NotImplementedError("Layer.sharded_state_dict: sharded checkpoints are not supported. Use state_dict().")

    def full(self, aoa_config: Any = None, **kwargs: Any) -> Any:
        raise NotImplementedError("Layer.full: sharded checkpoints are not supported. Use state_dict().")
