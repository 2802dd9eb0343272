"""The settings of fleet."""

from __future__ import annotations

import copy
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors

__all__ = ["DistributedStrategy"]

# Strategies other than plain data parallelism. Switching one on is refused when the strategy is used.
_OTHERS = (
    "adam_d2sum", "adaptive_localsgd", "amp", "asp", "auto", "auto_search", "dgc", "elastic", "fp16_allreduce",
    "gradient_merge", "heter_ccl_mode", "is_fl_ps_mode", "is_with_coordinator", "lamb", "lars", "localsgd", "pipeline",
    "qat", "recompute", "semi_auto", "sharding", "sync_batch_norm", "tensor_parallel",
)  # fmt: skip
_INSTEAD = {
    "amp": "paddle.amp",
    "gradient_merge": "DataParallel.no_sync",
    "lamb": "paddle.optimizer.Lamb",
    "recompute": "fleet.utils.recompute",
    "sharding": 'group_sharded_parallel(level="os")',
    "sharding_degree": 'group_sharded_parallel(level="os")',
    "sync_batch_norm": "SyncBatchNorm.convert_sync_batchnorm",
}
_DEGREES = ("mp", "pp", "sharding", "sep", "ep", "moe_sharding", "cp", "cp_sharding")
_CONFIGURED = (
    "a_sync", "adaptive_localsgd", "amp", "dgc", "lamb", "lars", "localsgd", "pipeline", "qat", "recompute", "sharding",
    "tensor_parallel",
)  # fmt: skip
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(_OTHERS, False),
    **{f"{name}_configs": {} for name in _CONFIGURED},
    "gradient_merge_configs": {"k_steps": 1, "avg": True},
    "gradient_scale_configs": {"scale_strategy": "avg", "scale_gradient": False},
    "hybrid_configs": {"dp_degree": -1, **{f"{name}_degree": 1 for name in _DEGREES}},
    "hybrid_parallel_order": ["dp", "pp", "sharding", "sep", "cp", "mp"],
    "find_unused_parameters": False,
    "fuse_all_reduce_ops": True,
    "fuse_grad_size_in_MB": 32,
    "last_comm_group_size_MB": 1.0,
    # The rest are tuning hints, or concern parameter servers and GPUs.
    "a_sync": True,
    "build_strategy": None,
    "conv_workspace_size_limit": 512,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_exhaustive_search": False,
    "execution_strategy": None,
    "fuse_grad_merge": False,
    "fuse_grad_size_in_num": 8,
    "hierarchical_allreduce_inter_nranks": 1,
    "nccl_comm_num": 1,
    "split_data": True,
    "sync_nccl_allreduce": True,
    "use_hierarchical_allreduce": False,
    "without_graph_optimization": True,
}


class DistributedStrategy:
    """Has Paddle's fields. Setting one of the `_configs` changes only the keys that are given."""

    def __init__(self) -> None:
        vars(self).update(copy.deepcopy(_DEFAULTS))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"DistributedStrategy has no field {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _DEFAULTS:
            raise TypeError(f"DistributedStrategy has no field {name!r}.")
        kind = type(_DEFAULTS[name])
        accepted: Any = {bool: int, int: int | float, float: int | float, type(None): object}.get(kind, kind)
        Arguments(self).require(isinstance(value, accepted), name, value, f"of type {kind.__name__}", TypeError)
        vars(self)[name] = vars(self)[name] | value if kind is dict else bool(value) if kind is bool else value

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in vars(self).items() if value != _DEFAULTS[name]]
        return f"DistributedStrategy({', '.join(changed)})"

    def _check(self, call: str, ranks: int) -> None:
        degrees = self.hybrid_configs
        asked = [name for name in _OTHERS if getattr(self, name)]
        asked += [f"{name}_degree" for name in _DEGREES if degrees[f"{name}_degree"] > 1]
        asked += ["gradient_scale_configs"] * (self.gradient_scale_configs["scale_strategy"] != "avg")
        if asked:
            instead = "".join(f" For {name}, use {_INSTEAD[name]}." for name in asked if name in _INSTEAD)
            problem = f"the strategy asks for {', '.join(asked)}, but Sampan's fleet has only data parallelism."
            raise errors.unimplemented(call, problem + instead)
        degree = degrees["dp_degree"]
        Arguments(call).require(degree < 0 or degree == ranks, "dp_degree", degree, f"-1 or {ranks}", AssertionError)
