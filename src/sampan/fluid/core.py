"""All of `paddle.base.core`, and what the native library of Paddle 1.x had besides."""

import importlib as _importlib
import typing as _typing

from sampan import _missing
from sampan.base import core as _core
from sampan.base.core import *  # noqa: F403
from sampan.tensor import Tensor as VarBase

_LAZY = dict.fromkeys(["LoDTensor", "LoDTensorArray", "Tensor"], "fluid.lod_tensor")
_LAZY |= dict.fromkeys(
    ["AnalysisConfig", "NativeConfig", "PaddleBuf", "PaddleDType", "PaddleTensor", "create_paddle_predictor"],
    "fluid._predictor",
)
del globals()["LoDTensor"]  # fluid's own carries sequence lengths

__all__ = ["EOFException", "EnforceNotMet", "VarBase"]
__all__.extend(sorted({*_core.__all__, *_LAZY}))

_own = _missing.getter(__name__, _LAZY)


class EOFException(Exception):
    """What `Executor.run` raises when a reader that was started has no more batches."""


# Paddle 1.x raised this one class for every failure of an op. Here each has the built-in type that fits it.
EnforceNotMet = Exception


def __getattr__(name: str) -> _typing.Any:
    if name == "ops":
        return _importlib.import_module("sampan._legacy_C_ops")
    return getattr(_core, name) if name not in _LAZY and hasattr(_core, name) else _own(name)
