"""The API of Paddle 1.x. Each part is loaded on first use."""

from sampan import _missing
from sampan.fluid import core, framework
from sampan.fluid.data import data

_MODULES = """average backward clip compiler contrib data_feeder dataloader dataset dygraph executor incubate
    initializer input install_check io layer_helper layers lod_tensor metrics nets optimizer parallel_executor
    param_attr profiler reader regularizer unique_name wrapped_decorator"""
_HOMES = {
    "_mode": "disable_dygraph enable_dygraph",
    "backward": "append_backward gradients",
    "compiler": "BuildStrategy CompiledProgram ExecutionStrategy",
    "core": """CPUPlace CUDAPinnedPlace CUDAPlace LoDTensor LoDTensorArray Scope Tensor VarBase XPUPlace
        is_compiled_with_xpu""",
    "data_feeder": "DataFeeder",
    "dataset": "DatasetFactory",
    "dygraph": "Layer load_dygraph save_dygraph",
    "executor": "Executor global_scope scope_guard",
    "framework": """Program Variable cpu_places cuda_pinned_places cuda_places default_main_program
        default_startup_program device_guard disable_imperative enable_imperative get_flags in_dygraph_mode
        is_compiled_with_cuda name_scope program_guard require_version set_flags""",
    "input": "embedding one_hot",
    "io": "load load_program_state save set_program_state",
    "lod_tensor": "create_lod_tensor create_random_int_lodtensor",
    "parallel_executor": "ParallelExecutor",
    "param_attr": "ParamAttr WeightNormParamAttr",
    "_hints": "memory_optimize release_memory",
}
_LAZY = {name: f"fluid.{name}" for name in _MODULES.split()}
_LAZY |= {name: f"fluid.{home}" for home, names in _HOMES.items() for name in names.split()}

__all__ = ["core", "data", "framework"]
__all__.extend(_LAZY)
__getattr__ = _missing.getter(__name__, _LAZY)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
