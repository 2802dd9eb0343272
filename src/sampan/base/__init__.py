"""The machinery of static graphs, under the names that Paddle programs import it by."""

from sampan import _missing
from sampan.base import core, framework

__all__ = ["core", "framework"]

# Most stand on this package, so they are loaded on first use.
_HOMES = {
    "base.backward": "backward",
    "base.compiler": "compiler",
    "base.core": "CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace DenseTensor IPUPlace XPUPinnedPlace XPUPlace",
    "base.data_feeder": "data_feeder",
    "base.layer_helper": "layer_helper",
    "base.dygraph": "dygraph disable_dygraph enable_dygraph",
    "base.executor": "executor",
    "base.framework": "get_flags in_dygraph_mode in_dynamic_or_pir_mode in_pir_mode set_flags",
    "device": "is_compiled_with_cinn is_compiled_with_cuda is_compiled_with_rocm is_compiled_with_xpu",
    "nn._param_attr": "ParamAttr",
    "static": """BuildStrategy CompiledProgram Executor Program Scope Variable WeightNormParamAttr append_backward
        cpu_places cuda_places default_main_program default_startup_program device_guard global_scope gradients
        name_scope program_guard scope_guard xpu_places""",
    "utils": "require_version",
    "utils.unique_name": "unique_name",
}
__getattr__ = _missing.getter(__name__, {name: home for home, names in _HOMES.items() for name in names.split()})
