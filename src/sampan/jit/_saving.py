"""`jit.save`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.jit.api import _StaticFunction
from sampan.nn._parameter import EagerParamBase
from sampan.nn.layer.layers import Layer

_CALL = "jit.save"
_PRUNING = ("output_spec", "input_names_after_prune")
# Hooks always run, no op has extra attributes, and ops that no output needs could change nothing.
_NO_EFFECT = ("with_hook", "clip_extra", "skip_prune_program")


def _compiled_methods(layer: Layer) -> list[str]:
    names = {*dir(type(layer)), *vars(layer)} - {"forward"}
    return sorted(name for name in names if isinstance(inspect.getattr_static(layer, name, None), _StaticFunction))


def _facts(owner: Layer | None, weights: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For `.pdiparams.info`."""
    paths = {id(tensor): path for path, tensor in (owner.to_static_state_dict() if owner is not None else {}).items()}
    return {
        name: ({"structured_name": paths[id(tensor)]} if id(tensor) in paths else {})
        | {"stop_gradient": tensor.stop_gradient}
        | ({"trainable": tensor.trainable} if isinstance(tensor, EagerParamBase) else {})
        for name, tensor in weights.items()
    }


def save(
    layer: Layer | Callable[..., Any], path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None,
    **configs: Any,
) -> None:  # fmt: skip
    """Exports a layer or a function for inference: `path` + ".pdmodel", ".json", ".pdiparams" and ".pdiparams.info".

    `input_spec` has an InputSpec, an example tensor or a plain value for each argument. Without it, that of
    `to_static` serves, or else the latest call. A layer's other `to_static` methods go to `path` + "." + their names.
    """
    from sampan._export import models
    from sampan.distributed import DataParallel

    check = Arguments(_CALL).require
    known = (*_PRUNING, *_NO_EFFECT, "combine_params", "skip_forward", "separate_parameters")
    check(configs.keys() <= set(known), "the options", sorted(configs), f"among {list(known)}")
    check(callable(layer), "layer", layer, "a Layer or a function", TypeError)
    for name in _PRUNING:
        check(isinstance(configs.get(name), list | tuple | None), name, configs.get(name), "a list", TypeError)
    prefix = models.checked_prefix(_CALL, path)
    if isinstance(layer, DataParallel) and not isinstance(layer.forward, _StaticFunction):  # else it has the specs
        layer = layer._layers
    targets: dict[str, Any] = {} if configs.get("skip_forward") and isinstance(layer, Layer) else {prefix: layer}
    if isinstance(layer, Layer) and (others := _compiled_methods(layer)):
        check(input_spec is None, "input_spec", input_spec, f"None, since {others[0]} is a to_static method too")
        targets |= {f"{prefix}.{name}": getattr(layer, name) for name in others}
    check(targets, "skip_forward", True, "False for a layer with no other to_static method")
    if configs.get("separate_parameters") or (configs.get("combine_params") and len(targets) > 1):
        option = "separate_parameters" if configs.get("separate_parameters") else "combine_params"
        raise errors.unimplemented(_CALL, f"{option} is not supported: each program has one file of weights.")
    pruning = {name: configs.get(name) for name in _PRUNING}
    made = {stem: models.of_function(_CALL, target, input_spec, **pruning) for stem, target in targets.items()}
    owner = models.owner_of(layer)
    owner = owner._layers if isinstance(owner, DataParallel) else owner
    for stem, (desc, weights) in made.items():
        arrays = [tensor._read() for tensor in weights.values()]
        models.write(_CALL, stem, desc, arrays, _facts(owner, weights))
