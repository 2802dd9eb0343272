"""Parameters that a Program averages or reparameterizes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan.autograd import no_grad
from sampan.base._desc import OpRole
from sampan.base._program import Program, default_main_program, program_guard
from sampan.base.executor import Executor
from sampan.nn._param_attr import ParamAttr, make_parameter
from sampan.nn.initializer._fixed import Computed
from sampan.static._inputs import create_global_var, required_builder
from sampan.utils import unique_name


class Swapping:
    """What has a program that puts averages in the parameters' place, and one that undoes it."""

    apply_program: Program
    restore_program: Program

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Gives the parameters their averages inside the block."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Gives the parameters the values that they had before `apply`."""
        executor.run(self.restore_program)


class ExponentialMovingAverage(Swapping):
    """Averages of the parameters that exist so far. With `thres_steps` t, the decay is at most (1 + t) / (10 + t)."""

    def __init__(self, decay: float = 0.999, thres_steps: Any = None, name: str | None = None) -> None:
        required_builder("ExponentialMovingAverage")
        Arguments(self).require(0 <= decay < 1, "decay", decay, "at least 0 and less than 1")
        self._decay, self._thres_steps = decay, thres_steps

        def state(key: str, shape: Any, dtype: Any) -> Any:
            return create_global_var(shape, 0, dtype, True, name=unique_name.generate(f"{name or ''}{key}"))

        parameters = [each for each in default_main_program().all_parameters() if each.do_model_average]
        self._averages = [(each, state(f"{each.name}_ema", each.shape, each.dtype)) for each in parameters]
        # The same average of ones, which corrects for the start at zero however the decay has varied.
        self._mass = state("ema_mass", [], "float64")
        self.apply_program, self.restore_program = Program(), Program()
        for parameter, average in self._averages:
            kept = state(f"{parameter.name}.ema_tmp", parameter.shape, parameter.dtype)
            with program_guard(self.apply_program), no_grad():
                tensor.assign(parameter, kept)
                corrected = average / self._mass.astype(average.dtype)
                tensor.assign(tensor.where(self._mass > 0, corrected, parameter), parameter)
            with program_guard(self.restore_program), no_grad():
                tensor.assign(kept, parameter)

    def update(self) -> None:
        """Adds the ops that move the averages in each run. Call it after `minimize`."""
        program = default_main_program()
        with program._building(OpRole.Optimize, program.current_block()), no_grad():
            decay = tensor.full([], self._decay, "float64")
            if self._thres_steps is not None:
                steps = tensor.to_tensor(self._thres_steps).astype("float64").reshape([])
                decay = decay.minimum((steps + 1) / (steps + 10))
            for value, average in [*self._averages, (1.0, self._mass)]:
                tensor.assign(average + (value - average) * (1 - decay).astype(average.dtype), average)


class WeightNormParamAttr(ParamAttr):
    """Makes a weight as g v / |v| from two parameters. The norm is over all axes but `dim`."""

    def __init__(
        self, dim: int | None = None, name: str | None = None, initializer: Any = None, learning_rate: float = 1.0,
        regularizer: Any = None, trainable: bool = True, do_model_average: bool = False, need_clip: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip)
        self.dim = dim

    def _reparameterized(self, scope: str, shape: Sequence[int], dtype: Any, default_initializer: Any) -> Any:
        required_builder("WeightNormParamAttr")
        rank, name = len(shape), self.name or unique_name.generate(f"{scope}.w")
        Arguments(self).require(self.dim is None or -rank <= self.dim < rank, "dim", self.dim, f"an axis of {shape}")
        axes = [axis for axis in range(rank) if self.dim is None or axis != self.dim % rank]
        options = self.learning_rate, self.regularizer, self.trainable, self.do_model_average, self.need_clip

        def norm() -> Any:
            return (v * v).sum(axes, keepdim=True).sqrt() if axes else v.abs()

        direction = ParamAttr(f"{name}_v", self.initializer, *options)
        v = make_parameter(scope, shape, dtype, direction, False, default_initializer)
        length = ParamAttr(f"{name}_g", Computed(norm), *options)
        g = make_parameter(scope, [1 if at in axes else n for at, n in enumerate(shape)], dtype, length, False, None)
        return v * (g / norm())
