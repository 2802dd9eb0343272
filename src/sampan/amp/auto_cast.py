"""Running ops, and holding weights, in float16 or bfloat16."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.core import dtypes, modes, tape
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor
from sampan.amp._policy import Policy
from sampan.framework._mode import in_dynamic_mode
from sampan.nn import Layer
from sampan.nn._parameter import retype
from sampan.tensor._arguments import as_dtype

__all__ = [
    "amp_decorate", "amp_guard", "amp_state", "auto_cast", "autocast", "decorate", "get_autocast_dtype",
    "is_autocast_enabled",
]  # fmt: skip


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.open: list[tuple[dict[str, Any], Any]] = []  # each with its arguments and its setting


_scopes = _Scopes()


class _Scope:
    """A context or decorator. It holds no state, so it can be entered again, and by several threads."""

    def __init__(self, policy: Policy | None, arguments: dict[str, Any]) -> None:
        self._policy, self._arguments = policy, arguments

    def __enter__(self) -> None:
        setting = modes.setting(autocast=self._policy)
        setting.__enter__()
        _scopes.open.append((self._arguments, setting))

    def __exit__(self, *_: object) -> None:
        _scopes.open.pop()[1].__exit__(None, None, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def mixed(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return mixed


def _low_dtype(call: str, dtype: Any) -> DType:
    label = dtype.label if isinstance(dtype, DType) else str(dtype).lower()
    Arguments(call).choice("dtype", label, "float16", "bfloat16")
    return as_dtype(call, label)


def _level(call: str, level: Any) -> str:
    Arguments(call).choice("level", str(level).upper(), "O0", "OD", "O1", "O2")
    return str(level).upper()


def auto_cast(
    enable: bool = True,
    custom_white_list: Collection[str] | None = None,
    custom_black_list: Collection[str] | None = None,
    level: str = "O1",
    dtype: Any = "float16",
    use_promote: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """A context in which ops on the white list run in `dtype`, and those on the black list in float32.

    Any other op runs in its widest input's dtype. But at level OD it runs in float32, and at O2 with
    `use_promote=False` in `dtype`.
    """
    arguments = dict(locals())
    level, policy = _level("auto_cast", level), None
    if enable:
        low = _low_dtype("auto_cast", dtype)
        policy = Policy.of("auto_cast", level, low, use_promote, custom_white_list, custom_black_list)
    return _Scope(None if level == "O0" else policy, arguments)


amp_guard = auto_cast


def autocast(
    device_type: str | None, dtype: Any = "float16", enabled: bool = True, cache_enabled: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`auto_cast` as PyTorch spells it. It acts on every device, and `cache_enabled` is a tuning hint."""
    return auto_cast(enabled, dtype=dtype)


def amp_state() -> dict[str, Any] | None:
    """The arguments of the innermost `auto_cast` that is open, or None."""
    return dict(_scopes.open[-1][0]) if _scopes.open else None


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether ops are being cast."""
    return mode.autocast is not None


def get_autocast_dtype(device_type: Any = None) -> str:
    """The name of the low dtype in force, or else "float16"."""
    return "float16" if mode.autocast is None else str(mode.autocast.dtype.label)


def _excluded(models: list[Layer], excluded: Any) -> set[int]:
    items = list(excluded) if isinstance(excluded, list | tuple) else [] if excluded is None else [excluded]
    kinds = tuple(item for item in items if isinstance(item, type) and issubclass(item, Layer))
    ok = all(isinstance(item, Layer) or item in kinds for item in items)
    Arguments("decorate").require(ok, "excluded_layers", excluded, "layers or layer classes", TypeError)
    layers = [layer for item in items if isinstance(item, Layer) for layer in item.sublayers(include_self=True)]
    layers += [layer for model in models for layer in model.sublayers(include_self=True) if isinstance(layer, kinds)]
    return set(map(id, layers))


def _stays_wide(layer: Layer, dtype: DType) -> bool:
    norms = ("BatchNorm", "SyncBatchNorm", *(("LayerNorm", "InstanceNorm") if dtype is dtypes.float16 else ()))
    ours = (kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith("sampan."))
    return not getattr(layer, "_cast_to_low_precision", True) or any(name.startswith(norms) for name in ours)


def _widened(gradient: Any) -> Any:
    return ops.cast(gradient, dtype=dtypes.float32) if gradient.dtype in dtypes.HALVES else None


def _saved_as(dtype: DType, state: dict[str, Any]) -> None:
    with tape.recording(False):
        for key, value in state.items():
            if isinstance(value, Tensor) and value.dtype in dtypes.FLOATS and value.dtype is not dtype:
                state[key] = ops.cast(value, dtype=dtype)
                state[key].name = value.name  # type: ignore[attr-defined]


def _checked_list(name: str, given: Any, rule: str, fits: Callable[[Any], bool]) -> list[Any]:
    Arguments("decorate").require(isinstance(given, list) or fits(given), name, given, f"{rule} or a list", TypeError)
    for item in given if isinstance(given, list) else ():
        Arguments("decorate").require(fits(item), f"each of {name}", item, rule, RuntimeError)
    return given if isinstance(given, list) else [given]


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: Any = "float16",
    master_weight: bool | None = None,
    save_dtype: Any = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level O2, turns the models' weights into `dtype` in place, but for those of normalization layers.

    The optimizers then keep float32 copies, unless `master_weight=False`. `master_grad` gathers gradients in float32,
    and `save_dtype` is the dtype of what `state_dict()` returns. Returns the models, and the optimizers if given.
    """
    low = _low_dtype("decorate", dtype)
    if not in_dynamic_mode():
        from sampan.static.amp.decorator import _for_cast_program

        options = _level("decorate", level), low, master_weight, save_dtype, excluded_layers
        return models if optimizers is None else (models, _for_cast_program(optimizers, *options))
    Arguments("decorate").choice("level", level, "O1", "O2")
    result = models if optimizers is None else (models, optimizers)
    if level == "O1":
        return result

    roots = _checked_list("models", models, "a Layer", lambda model: isinstance(model, Layer))
    steppers = _checked_list("optimizers", optimizers or [], "an Optimizer", lambda x: hasattr(x, "_parameter_list"))
    if save_dtype is not None:
        Arguments("decorate").choice("save_dtype", save_dtype, "float16", "bfloat16", "float32", "float64")
    excluded = _excluded(roots, excluded_layers)
    for model in roots:
        for layer in model.sublayers(include_self=True):
            if id(layer) not in excluded and not _stays_wide(layer, low):
                layer._dtype = low
                for tensor in (*layer._parameters.values(), *layer._buffers.values()):
                    if tensor is not None and tensor.dtype in dtypes.FLOATS:
                        retype(tensor, low)
            if save_dtype is not None:
                layer.register_state_dict_hook(functools.partial(_saved_as, as_dtype("decorate", save_dtype)))
        for param in model.parameters() if master_grad else ():
            param._hooks = param._hooks or {}
            param._hooks[leaves.WIDENING] = _widened
    for optimizer in steppers:
        optimizer._keep_masters(master_weight is not False)
    return result


amp_decorate = decorate
