"""Options for running a Program. Every program is compiled, whether or not it is wrapped in these."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.base._program import Program

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]


class _Options:
    """Fields with defaults. Setting one that does not exist is an error, since it is most likely a misspelling."""

    def __init__(self, **defaults: Any) -> None:
        vars(self).update(defaults)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no field {name!r}.")
        vars(self)[name] = value


_ON = "enable_inplace fuse_all_reduce_ops fuse_bn_add_act_ops fuse_broadcast_ops enable_backward_optimizer_op_deps"
_OFF = """
    sequential_run build_cinn_pass enable_addto enable_auto_fusion fuse_adamw fuse_all_optimizer_ops fuse_bn_act_ops
    fuse_elewise_add_act_ops fuse_gemm_epilogue fuse_relu_depthwise_conv fused_attention fused_feedforward
    sync_batch_norm async_mode cache_runtime_context allow_cuda_graph_capture use_hierarchical_allreduce
    enable_sequential_execution fix_op_run_order is_distribution fuse_dot_product_attention fuse_resunit
"""


class BuildStrategy(_Options):
    """`sequential_run`, or `force_sequential_run`, runs kernels one after another.

    `debug_graphviz_path` names a file that gets the program's graph. The other fields are hints.
    """

    debug_graphviz_path: str
    sequential_run: bool
    num_trainers: int

    class ReduceStrategy(enum.IntEnum):
        AllReduce = 0
        Reduce = 1

    def __init__(self) -> None:
        super().__init__(
            **dict.fromkeys(_ON.split(), True), **dict.fromkeys(_OFF.split(), False), remove_unnecessary_lock=True,
            memory_optimize=None, reduce_strategy=self.ReduceStrategy.AllReduce, debug_graphviz_path="", num_trainers=1,
            trainer_id=0, trainers_endpoints=[], nccl_comm_num=1, bkcl_comm_num=1,
            hierarchical_allreduce_inter_nranks=0, mkldnn_enabled_op_types=set(), onednn_enabled_op_types=set(),
        )  # fmt: skip

    @property
    def force_sequential_run(self) -> bool:
        return self.sequential_run

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "num_trainers" and value != 1:
            raise errors.unimplemented("BuildStrategy", f"{name}={value!r} is not supported.")
        super().__setattr__("sequential_run" if name == "force_sequential_run" else name, value)


class ExecutionStrategy(_Options):
    """Tuning hints that older programs set."""

    def __init__(self) -> None:
        super().__init__(
            num_threads=0, num_iteration_per_drop_scope=100, num_iteration_per_run=1, use_thread_barrier=False,
            allow_op_delay=False, use_experimental_executor=True,
        )  # fmt: skip


def _graphviz(program: Program) -> Iterator[str]:
    def quoted(name: str) -> str:
        return json.dumps(name, ensure_ascii=False)

    yield "digraph program {"
    for number, op in enumerate(op for block in program.blocks for op in block.ops):
        yield f"  {number} [shape=box, label={quoted(op.type)}]"
        yield from (f"  {quoted(f'%{name}')} -> {number}" for name in op.input_arg_names)
        yield from (f"  {number} -> {quoted(f'%{name}')}" for name in op.output_arg_names)
    yield "}\n"


class CompiledProgram:
    """A Program together with a BuildStrategy, for `Executor.run`."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        check = Arguments(self).require
        check(isinstance(program_or_graph, Program), "program_or_graph", program_or_graph, "a Program", TypeError)
        known = isinstance(build_strategy, BuildStrategy | None)
        check(known, "build_strategy", build_strategy, "a BuildStrategy", TypeError)
        self._program, self._build_strategy = program_or_graph, build_strategy or BuildStrategy()
        if path := self._build_strategy.debug_graphviz_path:
            with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write("\n".join(_graphviz(program_or_graph)))
