"""Options for running a Program, among them how many places share each batch."""

from __future__ import annotations

import enum
from typing import Any

from sampan._checks import Arguments
from sampan.base import compiler
from sampan.base._program import Program
from sampan.framework._places import as_place
from sampan.static import cpu_places

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]


class BuildStrategy(compiler.BuildStrategy):
    """`gradient_scale_strategy` says whether the places' gradients are averaged or summed."""

    gradient_scale_strategy: GradientScaleStrategy

    class GradientScaleStrategy(enum.IntEnum):
        CoeffNumDevice = 0
        One = 1
        Customized = 2

    def __init__(self) -> None:
        super().__init__()
        vars(self)["gradient_scale_strategy"] = self.GradientScaleStrategy.CoeffNumDevice


class ExecutionStrategy(compiler.ExecutionStrategy):
    """Tuning hints."""

    def __init__(self) -> None:
        super().__init__()
        vars(self)["use_cuda"] = False


class CompiledProgram(compiler.CompiledProgram):
    """A Program together with its options, for `Executor.run`."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        super().__init__(program_or_graph, build_strategy)
        self._place_count = 0  # until `with_data_parallel`
        self._sums_gradients = False

    def with_data_parallel(
        self, loss_name: str | None = None, build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None, share_vars_from: CompiledProgram | None = None,
        places: Any = None,
    ) -> CompiledProgram:  # fmt: skip
        """Gives each place, by default CPU_NUM of them, a part of every batch. Weights are shared by the scope."""
        check = Arguments("with_data_parallel").require
        check(not self._place_count, "the program", "parallel already", "made parallel once", AssertionError)
        known = isinstance(share_vars_from, compiler.CompiledProgram | None)
        check(known, "share_vars_from", share_vars_from, "a CompiledProgram", TypeError)
        check(isinstance(loss_name, str | None), "loss_name", loss_name, "a variable's name", TypeError)
        super().__init__(self._program, build_strategy or self._build_strategy)
        scaling = getattr(self._build_strategy, "gradient_scale_strategy", 0)
        ok = scaling != BuildStrategy.GradientScaleStrategy.Customized
        check(ok, "gradient_scale_strategy", scaling, "CoeffNumDevice or One", NotImplementedError)
        self._sums_gradients = scaling == BuildStrategy.GradientScaleStrategy.One
        self._place_count = _count_places("with_data_parallel", cpu_places() if places is None else places)
        return self


def _count_places(call: str, places: Any) -> int:
    listed = places if isinstance(places, list | tuple) else [places]
    Arguments(call).require(listed, "places", places, "a place, or a list that is not empty")
    return len([as_place(call, place) for place in listed])
