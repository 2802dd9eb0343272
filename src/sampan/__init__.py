"""Sampan: PaddlePaddle's API on kernels generated at run time. `import paddle` gives this very module."""

import importlib as _importlib
import typing as _typing

from sampan import framework as framework
from sampan import autograd as autograd
from sampan import device as device
from sampan import framework as framework
from sampan import nn as nn
from sampan import tensor as tensor
from sampan import utils as utils
from sampan import version as version
from sampan.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.device import get_device, is_compiled_with_cuda, is_compiled_with_rocm, is_compiled_with_xpu, set_device
from sampan.framework import CPUPlace, CUDAPinnedPlace, CUDAPlace, get_default_dtype, set_default_dtype
from sampan.framework.dtype import *
from sampan.framework.random import *
from sampan.nn._param_attr import ParamAttr, create_parameter
from sampan.tensor import *
from sampan.framework.io import load, save

# Programs test `paddle.__version__` for features, so it names the release of Paddle whose behaviour they get.
__version__ = version.full_version
__sampan_version__ = "0.1.0"

__all__ = ["ParamAttr", "create_parameter", "load", "save"]

# Loaded on first use, so that `import paddle` stays quick.
_LAZY_SUBMODULES = frozenset({"io", "metric", "optimizer", "regularizer"})

if _typing.TYPE_CHECKING:
    from sampan import io as io
    from sampan import metric as metric
    from sampan import optimizer as optimizer
    from sampan import regularizer as regularizer
else:

    def __getattr__(name):
        if name in _LAZY_SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *_LAZY_SUBMODULES})
