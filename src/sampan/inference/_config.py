"""Which model a predictor runs, and Paddle's switches. None of those changes a result."""

from __future__ import annotations

import copy
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.framework._places import CUDAPlace, gpu_count, no_gpu
from sampan.inference._kinds import PrecisionType


@dataclasses.dataclass
class XpuConfig:
    """Settings for a Kunlun card, which are only kept."""

    device_id: int = 0
    l3_size: int = 0
    l3_ptr: Any = None
    l3_autotune_size: int = 0
    context_gm_size: int = -1
    context: Any = None
    stream: Any = None
    conv_autotune_level: int = 0
    conv_autotune_file: str = ""
    conv_autotune_file_writeback: bool = False
    fc_autotune_level: int = 0
    fc_autotune_file: str = ""
    fc_autotune_file_writeback: bool = False
    gemm_compute_precision: int = 1
    transformer_softmax_optimize_level: int = 0
    transformer_encoder_adaptive_seqlen: bool = True
    quant_post_static_gelu_out_threshold: float = 10.0
    quant_post_dynamic_activation_method: int = 0
    quant_post_dynamic_weight_precision: int = 1
    quant_post_dynamic_op_types: list[str] = dataclasses.field(default_factory=list)


class PassBuilder:
    """A list of the names of Paddle's passes. It starts empty, since none of them runs here."""

    def __init__(self) -> None:
        self._passes: list[str] = []
        self._analysis: list[str] = []

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def analysis_passes(self) -> list[str]:
        return list(self._analysis)

    def set_passes(self, passes: Iterable[str]) -> None:
        self._passes = list(passes)

    def append_pass(self, name: str) -> None:
        self._passes.append(name)

    def append_analysis_pass(self, name: str) -> None:
        self._analysis.append(name)

    def insert_pass(self, index: int, name: str) -> None:
        self._passes.insert(index, name)

    def delete_pass(self, name: str) -> None:
        self._passes = [other for other in self._passes if other != name]

    def turn_on_debug(self) -> None:
        """A hint. SAMPAN_DUMP=graphs shows the passes that do run."""

    def debug_string(self) -> str:
        return "".join(["Passes to apply:\n", *[f"  - {name}\n" for name in self._passes]])


def _path(call: str, path: Any) -> str:
    Arguments(call).require(isinstance(path, str | os.PathLike), "a path", path, "a str or a Path", TypeError)
    return os.fsdecode(path)


def _buffer(name: str, data: Any, size: Any) -> bytes:
    check = Arguments("set_model_buffer").require
    check(isinstance(data, bytes | bytearray | memoryview), name, type(data), "bytes", TypeError)
    data = bytes(data)
    check(isinstance(size, int) and 0 <= size <= len(data), f"the size of {name}", size, f"from 0 to {len(data)}")
    return data[:size]


def _reports(setting: str, default: Any = False) -> Callable[[Config], Any]:
    def method(self: Config) -> Any:
        return self._settings.get(setting, default)

    method.__doc__ = f"The setting {setting}."
    return method


def _sets(setting: str, value: Any = True) -> Callable[[Config], None]:
    def method(self: Config) -> None:
        self._settings[setting] = value

    method.__doc__ = "A hint, which is only kept."
    return method


def _takes(setting: str, name: str = "x", default: Any = True) -> Callable[..., None]:
    def method(self: Config, value: Any = default, /, **named: Any) -> None:
        if named.keys() - {name}:
            raise TypeError(f"this switch takes one argument, {name}, but was given {', '.join(named)}.")
        self._settings[setting] = named.get(name, value)

    method.__doc__ = f"A hint, which is only kept. It takes {name}={default!r}."
    return method


def _hint(self: Config, *args: Any, **kwargs: Any) -> None:
    """A hint for a part of Paddle that has no counterpart here."""


def _needs(what: str, error: Callable[[str, str], Exception] = errors.precondition_not_met) -> Callable[..., None]:
    def method(self: Config, *args: Any, **kwargs: Any) -> None:
        raise error("Config", f"{what} is not available. Leave this call out.")

    method.__doc__ = f"Raises, as in Paddle's CPU build: there is no {what}."
    return method


def _unavailable(call: str, problem: str) -> Exception:
    return RuntimeError(f"{call}: {problem} (Unavailable)")


class Config:
    """`Config(program, params)`, `Config(folder, prefix)`, `Config(folder)`, `Config(other)`, or an empty one.

    Switches that tune Paddle are accepted and change nothing. The predictor runs on the CPU until `enable_use_gpu`.
    """

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, *model: Any) -> None:
        self._folder = self._program = self._params = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._settings: dict[str, Any] = {}
        self._passes = PassBuilder()
        if len(model) == 1 and isinstance(model[0], Config):
            vars(self).update(copy.deepcopy(vars(model[0])))
        elif model:
            self.set_model(*model)

    # The model

    def set_model(self, path: str, params: str | None = None, /) -> None:
        """A folder, a program and its weights, or a folder and the prefix of the files in it."""
        first = _path("Config", path)
        if params is None:
            self._folder, self._program, self._params, self._buffers = first, "", "", None
            return
        second = _path("Config", params)
        if os.path.isdir(first):
            prefix = os.path.join(first, second)
            found = [prefix + suffix for suffix in (".pdmodel", ".json") if os.path.isfile(prefix + suffix)]
            first, second = found[0] if found else f"{prefix}.pdmodel", f"{prefix}.pdiparams"
        if not os.path.exists(first):
            raise RuntimeError(f"Config: there is no file {first}. Give the path of a .pdmodel or .json. (NotFound)")
        self._folder, self._program, self._params, self._buffers = "", first, second, None

    def set_prog_file(self, path: str, /) -> None:
        self._program, self._buffers = _path("set_prog_file", path), None

    def set_params_file(self, path: str, /) -> None:
        self._params, self._buffers = _path("set_params_file", path), None

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int, /) -> None:
        """The contents of the two files."""
        self._buffers = _buffer("the program", program, program_size), _buffer("the weights", params, params_size)

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._params

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    # Other devices

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Where there is no GPU, it warns and stays on the CPU. The pool grows as needed, whatever size is given."""
        if not gpu_count():
            warnings.warn(f"enable_use_gpu: the predictor will run on the CPU: {no_gpu()}", stacklevel=2)
            return
        if precision_mode != PrecisionType.Float32:
            warnings.warn("enable_use_gpu: the model runs in the dtypes that it was saved with.", stacklevel=2)
        device = CUDAPlace(device_id).get_device_id()
        self._settings |= {"use_gpu": True, "gpu_device_id": device, "memory_pool_mb": memory_pool_init_size_mb}

    def disable_gpu(self) -> None:
        self._settings.pop("use_gpu", None)

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Warns and stays on the CPU."""
        warnings.warn(f"enable_custom_device: there is no {device_type}, so the CPU will be used.", stacklevel=2)

    enable_xpu = set_xpu_device_id = set_xpu_config = _needs("XPU")
    enable_tensorrt_engine = _needs("TensorRT")
    enable_tensorrt_memory_optim = _needs("TensorRT", errors.invalid_argument)
    enable_ipu = set_ipu_config = load_ipu_config = _needs("IPU", _unavailable)

    def enable_low_precision_io(self, x: bool = True) -> None:
        """Only for a GPU's mixed precision, so it cannot be turned on."""
        if x:
            raise errors.invalid_argument("enable_low_precision_io", "it needs a GPU's mixed precision. Leave it out.")

    def xpu_config(self) -> XpuConfig:
        return XpuConfig()

    def to_native_config(self) -> Any:
        """Not available: NativeConfig belongs to the predictor that Paddle 2 replaced."""
        raise NotImplementedError("to_native_config is not available. Pass the Config itself to create_predictor.")

    use_gpu, gpu_device_id = _reports("use_gpu"), _reports("gpu_device_id", 0)
    use_xpu = tensorrt_engine_enabled = onnxruntime_enabled = _reports("use_accelerator")
    xpu_device_id = _reports("device_id", 0)
    fraction_of_gpu_memory_for_pool = _reports("gpu_memory_fraction", 0.0)
    memory_pool_init_size_mb = _reports("memory_pool_mb", 100)
    tensorrt_precision_mode = _reports("tensorrt_precision", PrecisionType.Float32)

    # Hints that can be read back

    enable_mkldnn = enable_onednn = _sets("enable_mkldnn")
    disable_mkldnn = disable_onednn = _sets("enable_mkldnn", False)
    mkldnn_enabled = onednn_enabled = _reports("enable_mkldnn", True)
    mkldnn_int8_enabled = onednn_int8_enabled = _reports("mkldnn_int8")
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = _takes("mkldnn_cache_capacity", "capacity", 0)
    set_cpu_math_library_num_threads = _takes("cpu_math_thread", default=1)
    cpu_math_library_num_threads = _reports("cpu_math_thread", 1)
    disable_glog_info, glog_info_disabled = _sets("glog_disabled"), _reports("glog_disabled")
    switch_ir_optim, ir_optim = _takes("ir_optim"), _reports("ir_optim", True)
    enable_new_ir, new_ir_enabled = _takes("new_ir"), _reports("new_ir")
    switch_specify_input_names, specify_input_name = _takes("specify_input_name"), _reports("specify_input_name")
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _takes("feed_fetch_ops"), _reports("feed_fetch_ops")
    enable_memory_optim, enable_new_executor = _takes("memory_optim"), _takes("new_executor")
    set_optimization_level = _takes("optimization_level", "opt_level", 2)
    set_tensorrt_optimization_level = _takes("tensorrt_level", default=3)
    tensorrt_optimization_level = _reports("tensorrt_level", 3)
    enable_tensorrt_dla, tensorrt_dla_enabled = _takes("dla_core", "dla_core", 0), _reports("use_accelerator")
    tensorrt_dynamic_shape_enabled = tuned_tensorrt_dynamic_shape = trt_allow_build_at_runtime = use_xpu
    tensorrt_explicit_quantization_enabled = tensorrt_inspector_enabled = tensorrt_varseqlen_enabled = use_xpu
    openvino_engine_enabled = use_xpu
    collect_shape_range_info = _takes("shape_range_path", default="")
    shape_range_info_path = _reports("shape_range_path", "")

    def shape_range_info_collected(self) -> bool:
        return bool(self.shape_range_info_path())

    def enable_mkldnn_int8(self, mkldnn_int8_enabled_op_types: Iterable[str] = frozenset()) -> None:
        """A hint. The model runs in the types that it was saved with."""
        self._settings["mkldnn_int8"] = True

    def enable_onednn_int8(self, onednn_int8_enabled_op_types: Iterable[str] = frozenset()) -> None:
        """The newer name of `enable_mkldnn_int8`."""
        self.enable_mkldnn_int8()

    def pass_builder(self) -> PassBuilder:
        return self._passes

    def delete_pass(self, name: str, /) -> None:
        self._passes.delete_pass(name)

    def summary(self) -> str:
        """The model and the switches that were set, as a table."""
        model = {"model_dir": self._folder, "model_file": self._program, "params_file": self._params}
        rows = {"Option": "Value", **{name: path for name, path in model.items() if path}}
        rows |= {name: str(value) for name, value in ({"use_gpu": False} | self._settings).items()}
        left, right = (max(map(len, column)) for column in (rows, rows.values()))
        head, *lines = [f"| {name:{left}} | {value:{right}} |" for name, value in rows.items()]
        rule = f"+{'-' * (left + 2)}+{'-' * (right + 2)}+"
        return "\n".join(["", rule, head, rule, *lines, rule, ""])

    # Hints that leave no trace

    disable_mkldnn_fc_passes = disable_onednn_fc_passes = enable_cinn = enable_custom_passes = _hint
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16 = set_bfloat16_op = set_mkldnn_op = set_onednn_op = _hint
    enable_onnxruntime = disable_onnxruntime = enable_ort_optimization = enable_openvino_engine = _hint
    enable_profile = enable_save_optim_model = use_optimized_model = set_optim_cache_dir = switch_ir_debug = _hint
    enable_tensorrt_explicit_quantization = enable_tensorrt_inspector = enable_tensorrt_varseqlen = _hint
    enable_tuned_tensorrt_dynamic_shape = set_trt_dynamic_shape_info = mark_trt_engine_outputs = _hint
    exp_disable_tensorrt_dynamic_shape_ops = exp_disable_tensorrt_ops = exp_disable_tensorrt_subgraph = _hint
    exp_disable_mixed_precision_ops = exp_enable_mixed_precision_ops = exp_enable_use_cutlass = _hint
    exp_sparse_conv_using_buffer = exp_specify_tensorrt_subgraph_precision = set_ipu_custom_info = _hint
