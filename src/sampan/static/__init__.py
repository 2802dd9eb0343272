"""Static graphs: build a Program after `paddle.enable_static()`, then run it with an Executor."""

from sampan.base._program import Program, default_main_program, default_startup_program, program_guard
from sampan.base._scope import Scope, global_scope, scope_guard
from sampan.base._variable import Variable
from sampan.base.backward import append_backward, gradients
from sampan.base.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from sampan.base.executor import Executor
from sampan.jit._spec import InputSpec
from sampan.metric import accuracy
from sampan.nn._param_attr import create_parameter
from sampan.static import nn
from sampan.static._inputs import cpu_places, create_global_var, data, device_guard, name_scope

__all__ = [
    "BuildStrategy", "CompiledProgram", "ExecutionStrategy", "Executor", "InputSpec", "Program", "Scope", "Variable",
    "accuracy", "append_backward", "cpu_places", "create_global_var", "create_parameter", "data",
    "default_main_program", "default_startup_program", "device_guard", "global_scope", "gradients", "name_scope", "nn",
    "program_guard", "scope_guard",
]  # fmt: skip
