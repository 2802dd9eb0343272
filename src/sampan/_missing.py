"""What Sampan does not do. Libraries import these names at start-up, so each exists, and raises when it is used.

To add one, enter it in `_TABLE`. Everything beneath an entry is absent too. An import of it then works at once; for
attribute access the real module above it needs `__getattr__ = _missing.getter(__name__)`, and a class `methods`.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, TypeVar

_Class = TypeVar("_Class", bound=type)

# What is lacking: {the module, under `paddle`: its names}.
_TABLE: dict[str, dict[str, str]] = {
    "C++ extensions": {
        "utils": "cpp_extension",
        "base.core.eager": "_run_custom_op",
        "fluid": "load_op_library",
        "fluid.framework": "load_op_library",
        "sysconfig": "get_include get_lib",
    },
    "CUDA's runtime": {
        "cuda": "check_error cudart get_stream_from_external ipc_collect",
        "device": "get_stream_from_external ipc_collect",
        "device.cuda": "cuda_graphed_layer graphs",
        "fluid.profiler": "cuda_profiler",
        "incubate.tensor": "manipulation",
        "linalg": "fp8_fp8_half_gemm_fused",
    },
    "IPUs and XPUs": {
        "device.xpu": "set_debug_level",
        "static": "IpuCompiledProgram IpuStrategy ipu_shard_guard set_ipu_shard",
    },
    "passes over Paddle's own graphs": {"base.core": "Graph", "framework": "IrGraph", "incubate": "cc passes"},
    "tensors with LoD": {
        "static.nn": """sequence_conv sequence_expand sequence_first_step sequence_last_step sequence_pool
            sequence_softmax""",
    },
    "sampling several hops of a graph in one call": {"incubate": "graph_khop_sampler"},
    "changing the length of a variable that is a list": {"static.Variable": "append pop"},
    "TensorRT": {"": "tensorrt", "incubate": "inference", "incubate.jit": "inference"},
    "sparse tensors": {"": "sparse", "incubate": "asp"},
    "audio features and datasets": {"": "audio"},
    "quantisation": {
        "": "quantization",
        "_legacy_C_ops": "fake_channel_wise_quantize_dequantize_abs_max fake_quantize_dequantize_abs_max",
        "fluid.contrib": "QuantizeTranspiler quantize slim",
        "nn": "quant",
        "static": "quantization",
    },
    "parameter servers": {
        "distributed": """CountFilterEntry InMemoryDataset ProbabilityEntry QueueDataset ShowClickEntry communicator
            entry_attr ps transpiler""",
        "distributed.fleet": """InMemoryDataset MultiSlotDataGenerator MultiSlotStringDataGenerator QueueDataset
            UserDefinedRoleMaker data_generator dataset init_server init_worker load_one_table run_server runtime
            save_one_table server_endpoints server_index server_num stop_worker""",
        "fluid": """DataFeedDesc DistMultiTrainer DistributeTranspiler DistributeTranspilerConfig HashName MultiTrainer
            PipelineTrainer RoundRobin TrainerDesc communicator data_feed_desc device_worker distribute_lookup_table
            distributed trainer_desc trainer_factory transpiler""",
        "fluid.contrib": """HDFSClient convert_dist_to_sparse_program load_persistables_for_increment
            load_persistables_for_inference multi_download multi_upload utils""",
        "fluid.incubate.fleet": "parameter_server utils",
        "fluid.incubate.fleet.base.role_maker": """GeneralRoleMaker MPISymetricRoleMaker Role
            UserDefinedCollectiveRoleMaker UserDefinedRoleMaker""",
        "incubate": "distributed",
        "static.Executor": "flush infer_from_dataset split_program_by_device start_heter_trainer train_from_dataset",
        "static.nn": "sparse_embedding",
    },
    "the kernels that serve language models and mixtures of experts on GPUs": {
        "incubate.nn": "FusedMultiTransformer",
        "incubate.nn.attn_bias": """BlockDiagonalCausalMask BlockDiagonalCausalWithOffsetPaddedKeysMask
            BlockDiagonalMask""",
        "incubate.nn.functional": """blha_get_max_len block_multihead_attention build_src_rank_and_local_expert_id
            cross_entropy_with_softmax_bwd_w_downcast embedding_grad_add_to_ expand_modality_expert_id fast_ln
            fast_rms_norm fp8_gemm_blockwise fp8_quant_blockwise fused_act_dequant fused_multi_transformer
            fused_stack_transpose_quant fused_swiglu_weighted_bwd fused_transpose_split_quant
            fused_transpose_wlch_split_quant fused_weighted_swiglu_act_quant int_bincount masked_multihead_attention
            moe_combine moe_gate_dispatch moe_gate_dispatch_and_quant moe_gate_dispatch_partial_nosoftmaxtopk
            moe_gate_dispatch_permute""",
        "nn.functional": "moe_permute moe_unpermute",
    },
    "the internals and the rarest layers of Paddle 1.x": {
        "fluid": """ComplexVariable debugger default_scope_funcs evaluator graphviz learning_rate_decay net_drawer op
            proto""",
        "fluid.clip": "ErrorClipByValue",
        "fluid.contrib": """BeamSearchDecoder Compressor InitState StateCell TrainingDecoder decoder inferencer
            model_stat op_freq_statistic trainer""",
        "fluid.contrib.layers": """batch_fc ctr_metric_bundle fused_elemwise_activation fused_embedding_seq_pool
            match_matrix_tensor multiclass_nms2 partial_concat partial_sum rank_attention search_pyramid_hash
            sequence_topk_avg_pooling shuffle_batch tdm_child tdm_sampler tree_conv var_conv_2d""",
        "fluid.core": "save_op_compatible_info",
        "fluid.dataloader": "dataloader_iter",
        "fluid.framework": "ComplexVariable IrGraph OpProtoHolder",
    },
    "this rarely used layer of Paddle 1.x": {
        "fluid.dygraph": "StaticModelRunner TreeConv dygraph_to_static static_runner",
        "fluid.dygraph.nn": "RowConv SequenceConv TreeConv",
        "fluid.layers": """deformable_roi_pooling filter_by_instag generate_mask_labels hash load locality_aware_nms
            reorder_lod_tensor_by_rank retinanet_detection_output roi_perspective_transform similarity_focus""",
        "fluid.layers.control_flow": "reorder_lod_tensor_by_rank",
        "fluid.layers.io": "load",
        "fluid.layers.detection": """generate_mask_labels locality_aware_nms retinanet_detection_output
            roi_perspective_transform""",
        "fluid.layers.nn": "deformable_roi_pooling filter_by_instag hash similarity_focus",
    },
    "remote procedure calls": {"distributed": "rpc"},
    "tensor, pipeline or sharded parallelism": {
        "_legacy_C_ops": "coalesce_tensor",
        "distributed": "fsdp split",
        "distributed.collective": "_c_concat _c_identity _c_lookup_table _c_split _mp_allreduce",
        "distributed.fleet": "layers meta_optimizers meta_parallel",
        "distributed.fleet.model": "PipelineParallel TensorParallel",
        "distributed.fleet.utils": """mix_precision_utils sequence_parallel_utils tensor_fusion_helper
            tensor_parallel_utils timer_helper""",
        "fluid.optimizer": "DGCMomentumOptimizer PipelineOptimizer",
        "optimizer.AdamW": "sharded_state_dict",
        "optimizer.Optimizer": "need_refuse reset_need_refuse set_merged_model_params use_fusion_storage",
    },
    "automatic parallelism": {
        "distributed": """ColWiseParallel ContextParallel ConvParallel DistAttr DistModel LocalLayer Partial Placement
            PrepareContextParallel PrepareLayerInput PrepareLayerOutput ProcessMesh ReduceType Replicate RowWiseParallel
            SequenceParallelBegin SequenceParallelDisable SequenceParallelEnable SequenceParallelEnd Shard
            ShardedStateDict ShardedWeight ShardingStage1 ShardingStage2 ShardingStage3 SplitPoint Strategy
            auto_parallel auto_tuner build_sharded_state_dict checkpoint dtensor_from_fn flex_checkpoint get_mesh
            load_merged_state_dict load_state_dict local_map parallelize passes reshard save_state_dict set_mesh
            shard_dataloader shard_layer shard_optimizer shard_scaler shard_tensor shard_weight to_distributed to_static
            unshard_dtensor""",
        "distributed.fleet": "auto",
        "static.Variable": "attr",
    },
}

# Every entry by its dotted name under `paddle`, with what is lacking.
REASONS = {
    f"{module}.{name}".lstrip("."): reason
    for reason, modules in _TABLE.items()
    for module, names in modules.items()
    for name in names.split()
}
_PREFIX = "sampan."
# What is real beneath an entry, because libraries use it in any case: {name: the module that has it, or None for None}.
_EXCEPTIONS = {
    "utils.cpp_extension.cpp_extension.CUDA_HOME": None,
    "distributed.fleet.layers.mpu.random.get_rng_state_tracker": "distributed.fleet._streams",
    "distributed.fleet.layers.mpu.random.RNGStatesTracker": "distributed.fleet._streams",
    "distributed.fleet.meta_parallel.get_rng_state_tracker": "distributed.fleet._streams",
    "distributed.fleet.meta_parallel.RNGStatesTracker": "distributed.fleet._streams",
}


def reason_for(name: str) -> str | None:
    """What is lacking behind a dotted name under `paddle`, or None if it is not in the table."""
    while name and name not in REASONS:
        name = name.rpartition(".")[0]
    return REASONS.get(name)


class Absent(ModuleType):
    """Stands for a package, a function or a class alike, since only its use would tell which it is.

    It is no class itself: a class that answered for any attribute would need a metaclass, and that would clash with
    the metaclasses of libraries' own layers.
    """

    __bases__ = ()  # lets it be the first argument of `issubclass`

    def __init__(self, name: str) -> None:
        super().__init__(name, f"Not implemented: Sampan has no support for {reason_for(name.removeprefix(_PREFIX))}.")
        self.__path__ = []

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        name = self.__name__.removeprefix(_PREFIX)
        raise NotImplementedError(
            f"paddle.{name} is not implemented: Sampan has no support for {reason_for(name)}. "
            "docs/compatibility.md lists what is missing. (Unimplemented)"
        )

    __call__ = __iter__ = __getitem__ = __contains__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        if (dotted := f"{self.__name__}.{name}".removeprefix(_PREFIX)) not in _EXCEPTIONS:
            return _stand_in(_PREFIX + dotted)
        home = _EXCEPTIONS[dotted]
        return home and getattr(importlib.import_module(_PREFIX + home), name)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (type(self.__name__.rpartition(".")[2], (), {"__new__": staticmethod(self._refuse)}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __subclasscheck__(self, subclass: type) -> bool:
        return False

    def __or__(self, other: Any) -> Any:
        """`X | Y` in an annotation. Nothing is an X, so it is Y."""
        return type(None) if other is None else other

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<paddle.{self.__name__.removeprefix(_PREFIX)}, not implemented>"


_STAND_INS: dict[str, Absent] = {}


def _stand_in(name: str) -> Absent:
    return _STAND_INS.setdefault(name, Absent(name))


def attribute(module: str, name: str) -> Any:
    """The stand-in for `name` in the real module whose `__name__` is `module`; AttributeError if there is none."""
    if f"{module}.{name}".removeprefix(_PREFIX) not in REASONS:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _stand_in(f"{module}.{name}")


def methods(module: str) -> Callable[[_Class], _Class]:
    """Gives a class, which is public in that module under `paddle`, the methods that the table refuses for it."""

    def decorate(cls: _Class) -> _Class:
        for entry in REASONS:
            owner, _, name = entry.rpartition(".")
            if owner == f"{module}.{cls.__name__}":
                setattr(cls, name, _stand_in(_PREFIX + entry))
        return cls

    return decorate


def getter(module: str, lazy: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """A `__getattr__` for the real module whose `__name__` is `module`.

    `lazy` gives real names that are loaded on first use: for each, the module under `sampan` that has it or is it.
    """

    def get(name: str) -> Any:
        if lazy is None or name not in lazy:
            return attribute(module, name)
        home = importlib.import_module(_PREFIX + lazy[name])
        return home if lazy[name].rpartition(".")[2] == name else getattr(home, name)

    return get


class _Importer:
    """Finds and loads the table's entries as modules."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or name.endswith("__") or not reason_for(name.removeprefix(_PREFIX)):
            return None
        loader: Any = cls
        return ModuleSpec(name, loader, is_package=True)

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _stand_in(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """A stand-in has no code."""


sys.meta_path.append(_Importer)  # last, so that a real file wins
