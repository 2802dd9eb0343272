"""State dicts in the files of Paddle 1.x."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import sampan
from sampan._checks import Arguments
from sampan.nn._parameter import EagerParamBase

__all__ = ["load_dygraph", "save_dygraph"]

_WEIGHTS, _OPTIMIZER = ".pdparams", ".pdopt"


def save_dygraph(state_dict: Mapping[str, Any], model_path: str | os.PathLike[str]) -> None:
    """Writes a layer's state to `model_path` + ".pdparams", or an optimizer's to `model_path` + ".pdopt"."""
    check, prefix = Arguments("save_dygraph").require, os.fsdecode(model_path)
    check(os.path.basename(prefix), "model_path", prefix, "a folder and the start of a file's name", AssertionError)
    check(isinstance(state_dict, Mapping) and state_dict, "state_dict", state_dict, "a full dict", AssertionError)
    of_a_layer = any(isinstance(value, EagerParamBase) for value in state_dict.values())
    sampan.save(dict(state_dict), prefix + (_WEIGHTS if of_a_layer else _OPTIMIZER), protocol=2)


def load_dygraph(model_path: str | os.PathLike[str], keep_name_table: bool = False) -> tuple[Any, Any]:
    """The layer's state and the optimizer's, as dicts of arrays. One that was not saved is None."""
    prefix = os.fsdecode(model_path).removesuffix(_WEIGHTS).removesuffix(_OPTIMIZER)
    weights, state = (
        sampan.load(prefix + suffix, return_numpy=True, keep_name_table=keep)
        if os.path.exists(prefix + suffix)
        else None
        for suffix, keep in ((_WEIGHTS, keep_name_table), (_OPTIMIZER, False))
    )
    if weights is None and state is None:
        raise RuntimeError(f"load_dygraph: there is neither {prefix}{_WEIGHTS} nor {prefix}{_OPTIMIZER}.")
    return weights, state
