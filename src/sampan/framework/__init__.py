"""Element types, places, modes, the random stream, saving and loading, and what libraries look for here."""

from sampan import _missing
from sampan.framework._dtypes import get_default_dtype, set_default_dtype
from sampan.framework._flags import get_flags, set_flags
from sampan.framework._mode import (
    disable_static,
    dygraph_only,
    enable_static,
    in_dynamic_mode,
    in_pir_mode,
    use_pir_api,
)
from sampan.framework._places import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    XPUPinnedPlace,
    XPUPlace,
)
from sampan.framework.io import async_save, clear_async_save_task_queue, load, save
from sampan.framework.random import seed

__all__ = [
    "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CustomPlace", "IPUPlace", "XPUPinnedPlace", "XPUPlace",
    "async_save", "clear_async_save_task_queue",
    "disable_signal_handler", "disable_static", "dygraph_only", "enable_static", "get_default_dtype", "get_flags",
    "in_dynamic_mode", "in_pir_mode", "load", "save", "seed", "set_default_dtype", "set_flags", "use_pir_api",
]  # fmt: skip

# Everything imports this package, so what stands above it is loaded on first use.
_FROM_BASE = """Block Parameter Program _create_tensor _current_expected_place _current_expected_place_ _dygraph_tracer
    _get_paddle_place _no_check_dy2st_diff _set_expected_place convert_np_dtype_to_dtype_ dygraph_not_support
    in_dynamic_or_pir_mode switch_main_program switch_startup_program"""
_LAZY = {
    "LayerHelper": "base.layer_helper", "ParamAttr": "nn._param_attr", "base": "base", "core": "base.core",
    "grad": "autograd", "no_grad": "autograd", **dict.fromkeys(_FROM_BASE.split(), "base.framework"),
}  # fmt: skip
__getattr__ = _missing.getter(__name__, _LAZY)


def disable_signal_handler() -> None:
    """Removes the framework's own signal handlers. Sampan installs none."""
