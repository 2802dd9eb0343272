"""`paddle.onnx.export`."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors

__all__ = ["export"]

_CALL = "onnx.export"
_PRUNING = ("output_spec", "input_names_after_prune")
# The model is always checked, and hooks always run.
_NO_EFFECT = ("enable_onnx_checker", "verbose", "with_hook", "clip_extra")


class _AtLeast(int):
    """The default opset, which unlike one that was asked for may give way to a later one."""


_DEFAULT_OPSET = _AtLeast(9)


def export(
    layer: Callable[..., Any], path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None,
    opset_version: int = _DEFAULT_OPSET, **configs: Any,
) -> None:  # fmt: skip
    """Writes a layer or a function, in evaluation mode, to `path` + ".onnx". `input_spec` is as for `jit.save`.

    A given `opset_version` is used or refused. Without one, or with `auto_update_opset=True`, the model gets the
    first opset from there on that can express it.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ImportError(f"{_CALL}: this function needs ONNX. Run `pip install onnx`.")
    from sampan._export import models
    from sampan.onnx import _model

    check, opsets = Arguments(_CALL).require, _model.OPSETS
    known = (*_PRUNING, *_NO_EFFECT, "auto_update_opset")
    check(configs.keys() <= set(known), "the options", sorted(configs), f"among {list(known)}")
    check(callable(layer), "layer", layer, "a Layer or a function", TypeError)
    for name in _PRUNING:
        check(isinstance(configs.get(name), list | tuple | None), name, configs.get(name), "a list", TypeError)
    allowed = isinstance(opset_version, int) and opset_version in opsets
    check(allowed, "opset_version", opset_version, f"from {opsets[0]} to {opsets[-1]}")
    prefix = models.checked_prefix(_CALL, path)
    desc, weights = models.of_function(_CALL, layer, input_spec, **{name: configs.get(name) for name in _PRUNING})
    or_later = bool(configs.get("auto_update_opset", isinstance(opset_version, _AtLeast)))
    arrays = {name: tensor._read() for name, tensor in weights.items()}
    try:
        model, large = _model.converted(desc, arrays, int(opset_version), or_later)
    except NotImplementedError as error:
        raise errors.unimplemented(_CALL, f"{error}.") from None
    except _model.OpsetTooOld as error:
        raise errors.invalid_argument(_CALL, f"{error}.") from None
    _model.write(prefix + ".onnx", model, large)
