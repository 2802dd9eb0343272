"""Sampan: PaddlePaddle's API on kernels generated at run time. `import paddle` gives this very module."""

import importlib as _importlib
import os as _os
import types as _types
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from sampan import _missing
from sampan import autograd as autograd
from sampan import device as device
from sampan import framework as framework
from sampan import linalg as linalg
from sampan import nn as nn
from sampan import tensor as tensor
from sampan import utils as utils
from sampan import version as version
from sampan.autograd import enable_grad as enable_grad
from sampan.autograd import grad as grad
from sampan.autograd import is_grad_enabled as is_grad_enabled
from sampan.autograd import no_grad as no_grad
from sampan.autograd import set_grad_enabled as set_grad_enabled
from sampan.device import Event as Event
from sampan.device import Stream as Stream
from sampan.device import device_guard as device_guard
from sampan.device import get_cudnn_version as get_cudnn_version
from sampan.device import get_default_device as get_default_device
from sampan.device import get_device as get_device
from sampan.device import is_compiled_with_cinn as is_compiled_with_cinn
from sampan.device import is_compiled_with_cuda as is_compiled_with_cuda
from sampan.device import is_compiled_with_custom_device as is_compiled_with_custom_device
from sampan.device import is_compiled_with_distribute as is_compiled_with_distribute
from sampan.device import is_compiled_with_ipu as is_compiled_with_ipu
from sampan.device import is_compiled_with_rocm as is_compiled_with_rocm
from sampan.device import is_compiled_with_xpu as is_compiled_with_xpu
from sampan.device import set_default_device as set_default_device
from sampan.device import set_device as set_device
from sampan.framework import CPUPlace as CPUPlace
from sampan.framework import CUDAPinnedPlace as CUDAPinnedPlace
from sampan.framework import CUDAPlace as CUDAPlace
from sampan.framework import CustomPlace as CustomPlace
from sampan.framework import IPUPlace as IPUPlace
from sampan.framework import XPUPinnedPlace as XPUPinnedPlace
from sampan.framework import XPUPlace as XPUPlace
from sampan.framework import disable_signal_handler as disable_signal_handler
from sampan.framework import get_default_dtype as get_default_dtype
from sampan.framework import set_default_dtype as set_default_dtype
from sampan.framework._flags import *
from sampan.framework._mode import *
from sampan.framework.dtype import *
from sampan.framework.io import load as load
from sampan.framework.io import save as save
from sampan.framework.random import *
from sampan.nn._param_attr import ParamAttr as ParamAttr
from sampan.nn._param_attr import create_parameter as create_parameter
from sampan.nn.functional import adaptive_avg_pool1d as adaptive_avg_pool1d
from sampan.nn.functional import conv1d as conv1d
from sampan.nn.functional import conv2d as conv2d
from sampan.nn.functional import conv3d as conv3d
from sampan.nn.functional import group_norm as group_norm
from sampan.nn.functional import layer_norm as layer_norm
from sampan.nn.functional import pdist as pdist
from sampan.nn.initializer.lazy_init import LazyGuard as LazyGuard
from sampan.tensor import *
from sampan.tensor._synonyms import *
from sampan.utils.dlpack import *

# Programs test `paddle.__version__` for features, so it names the release of Paddle whose behaviour they get.
__version__ = version.full_version
__git_commit__ = version.commit
__sampan_version__ = "0.1.0"

newaxis = None

# Loaded on first use, so that `import paddle` stays quick.
_LAZY_SUBMODULES = {
    "_C_ops",
    "_legacy_C_ops",
    "amp",
    "base",
    "callbacks",
    "common_ops_import",
    "compat",
    "cuda",
    "dataset",
    "decomposition",
    "distributed",
    "distribution",
    "fft",
    "fluid",
    "geometric",
    "hapi",
    "hub",
    "incubate",
    "inference",
    "io",
    "jit",
    "metric",
    "onnx",
    "optimizer",
    "pir",
    "pir_utils",
    "profiler",
    "reader",
    "regularizer",
    "signal",
    "special",
    "static",
    "sysconfig",
    "text",
    "vision",
}
_LAZY_NAMES: dict[str, str] = {  # name: the module that defines it
    "async_save": "framework.io",
    "clear_async_save_task_queue": "framework.io",
    "flops": "hapi",
    "summary": "hapi",
    "Model": "hapi",
    "get_autocast_gpu_dtype": "amp",
    "get_autocast_cpu_dtype": "amp",
    "get_autocast_dtype": "amp",
    "is_autocast_enabled": "amp",
    "autocast": "amp",
    "int": "framework.dtype",
    "long": "framework.dtype",
    "short": "framework.dtype",
    "batch": "reader._batch",
    "DataParallel": "distributed",
    "disable_compat": "compat.proxy",
    "enable_compat": "compat.proxy",
    "use_compat_guard": "compat.proxy",
}

if _typing.TYPE_CHECKING:
    from sampan import amp as amp
    from sampan import base as base
    from sampan import callbacks as callbacks
    from sampan import common_ops_import as common_ops_import
    from sampan import compat as compat
    from sampan import cuda as cuda
    from sampan import dataset as dataset
    from sampan import decomposition as decomposition
    from sampan import distributed as distributed
    from sampan import distribution as distribution
    from sampan import fft as fft
    from sampan import fluid as fluid
    from sampan import geometric as geometric
    from sampan import hapi as hapi
    from sampan import hub as hub
    from sampan import incubate as incubate
    from sampan import inference as inference
    from sampan import io as io
    from sampan import jit as jit
    from sampan import metric as metric
    from sampan import onnx as onnx
    from sampan import optimizer as optimizer
    from sampan import pir as pir
    from sampan import pir_utils as pir_utils
    from sampan import profiler as profiler
    from sampan import reader as reader
    from sampan import regularizer as regularizer
    from sampan import signal as signal
    from sampan import special as special
    from sampan import static as static
    from sampan import sysconfig as sysconfig
    from sampan import text as text
    from sampan import vision as vision
    from sampan.amp import autocast as autocast
    from sampan.amp import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from sampan.amp import get_autocast_dtype as get_autocast_dtype
    from sampan.amp import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from sampan.amp import is_autocast_enabled as is_autocast_enabled
    from sampan.distributed import DataParallel as DataParallel
    from sampan.framework.dtype import int as int
    from sampan.framework.dtype import long as long
    from sampan.framework.dtype import short as short
    from sampan.framework.io import async_save as async_save
    from sampan.framework.io import clear_async_save_task_queue as clear_async_save_task_queue
    from sampan.hapi import Model as Model
    from sampan.hapi import flops as flops
    from sampan.hapi import summary as summary
    from sampan.reader._batch import batch as batch
else:
    # A type checker follows the imports above, but not a computed list.
    __all__ = [name for name in dir() if name[0] != "_" and not isinstance(globals()[name], _types.ModuleType)]

    def __getattr__(name):
        if name in _LAZY_SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name in _LAZY_NAMES:
            return getattr(_importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        if name == "paddle":  # Paddle imports itself, and PaddleDetection says `paddle.paddle.zeros`
            return _importlib.import_module(__name__)
        return _missing.attribute(__name__, name)

    def __dir__():
        return sorted({*globals(), *_LAZY_SUBMODULES, *_LAZY_NAMES})


_importlib.import_module(f"{__name__}.framework._tracebacks").install()

if "_SAMPAN_PROFILE" in _os.environ:  # `sampan profile` started this process
    _importlib.import_module(f"{__name__}.profiler._job").record()

if _dialect := _os.environ.get("SAMPAN_PADDLE", "").strip():
    _importlib.import_module(f"{__name__}._dialects").install(_dialect)
    __version__ = version.full_version
