"""Static graphs: build a Program after `paddle.enable_static()`, then run it with an Executor."""

from sampan import _missing
from sampan.base._program import Operator, Program, default_main_program, default_startup_program, program_guard
from sampan.base._scope import Scope, global_scope, scope_guard
from sampan.base._variable import Parameter, Variable
from sampan.base.backward import append_backward, gradients
from sampan.base.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from sampan.base.executor import Executor
from sampan.jit._spec import InputSpec
from sampan.metric import accuracy
from sampan.nn._param_attr import create_parameter
from sampan.static import amp as amp
from sampan.static import io as io
from sampan.static import nn
from sampan.static._callbacks import Print, py_func
from sampan.static._exporting import normalize_program, save_inference_model, serialize_persistables, serialize_program
from sampan.static._inputs import (
    cpu_places,
    create_global_var,
    cuda_places,
    data,
    device_guard,
    name_scope,
    setitem,
    xpu_places,
)
from sampan.static._loading import deserialize_program, load_inference_model
from sampan.static._metrics import auc, ctr_metric_bundle
from sampan.static._state import load, load_program_state, save, set_program_state
from sampan.static._variables import deserialize_persistables, load_from_file, save_to_file
from sampan.static._variables import is_persistable as is_persistable
from sampan.static._variables import load_vars as load_vars
from sampan.static._variables import save_vars as save_vars
from sampan.static._weights import ExponentialMovingAverage, WeightNormParamAttr

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "ExecutionStrategy",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Operator",
    "Parameter",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "WeightNormParamAttr",
    "accuracy",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "ctr_metric_bundle",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "device_guard",
    "global_scope",
    "gradients",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
    "setitem",
    "xpu_places",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)
