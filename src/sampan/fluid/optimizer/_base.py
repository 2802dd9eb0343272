"""What fluid's optimizers share. In a Program the learning rate is a variable, and in dygraph a step advances it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tape
from sampan._engine.core.dtypes import DType
from sampan.base._builder import current_block
from sampan.base._program import Program, default_main_program, program_guard
from sampan.base._training import append_step
from sampan.base._variable import Variable
from sampan.fluid import _mode
from sampan.fluid.clip import append_gradient_clip_ops
from sampan.framework._mode import in_dynamic_mode
from sampan.optimizer import optimizer
from sampan.optimizer._state import working_dtype
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import _Group, _Pairs
from sampan.tensor import Tensor, to_tensor
from sampan.utils import unique_name


def _number(value: Any) -> float:
    return float(np.asarray(value).reshape(()))


class Optimizer(optimizer.Optimizer):
    """`parameter_list` is for dygraph. Without it, a Program is meant, and all its parameters are trained."""

    def __init__(
        self, learning_rate: Any, parameter_list: Iterable[Any] | None = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        if parameter_list is None:
            _mode.prefer_static()
        check = Arguments(self).require
        known = parameter_list is not None or not in_dynamic_mode()
        check(known, "parameter_list", None, "given in dygraph, as model.parameters()", AttributeError)
        super().__init__(0.0, parameter_list, regularization, grad_clip, name)
        self._learning_rate: Any = float(learning_rate) if isinstance(learning_rate, Real) else learning_rate
        ok = isinstance(self._learning_rate, float | Tensor) or callable(learning_rate)
        check(ok, "learning_rate", learning_rate, "a float, a Variable or a decay", TypeError)
        if not in_dynamic_mode() and not isinstance(self._learning_rate, float | Variable | LRScheduler):
            raise TypeError(f"{type(self).__name__}: learning_rate was made before any Program began. {_mode.SWITCH}")
        self._rates: weakref.WeakKeyDictionary[Program, str] = weakref.WeakKeyDictionary()
        self._latest: float | None = None  # what a decay gave for the last step
        self._own_rate: Any = None  # while a parameter whose rate is a variable is updated

    @property
    def _decays(self) -> bool:
        return callable(self._learning_rate) and not isinstance(self._learning_rate, LRScheduler)

    def get_lr(self) -> float:
        if not self._decays:
            return _number(super().get_lr())
        if self._latest is not None:
            return self._latest
        decay = self._learning_rate
        return _number(decay.step() if hasattr(decay, "step_num") else decay())

    def current_step_lr(self) -> float:
        """In dygraph, the rate of the last step, or of the first before it is taken."""
        optimizer._require_eager("current_step_lr", "a fetch of the learning rate's variable")
        return self.get_lr()

    def set_lr(self, value: Any) -> None:
        """In dygraph, changes a learning rate that does not decay."""
        optimizer._require_eager("set_lr", "a learning rate that is a variable")
        if self._decays:
            raise RuntimeError("set_lr: a decay sets this optimizer's rate.")
        super().set_lr(_number(value))

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the accumulators that exist so far."""
        return [name for name in super().get_opti_var_name_list() if name != "global_step"]

    def _global_learning_rate(self, program: Program | None = None) -> Any:
        """The variable that holds the rate. For a number, `minimize` makes it."""
        if isinstance(self._learning_rate, Tensor):
            return self._learning_rate
        if in_dynamic_mode():
            return to_tensor([self.get_lr()], "float32")
        program = program or default_main_program()
        return program.global_block().var(self._rates[program]) if program in self._rates else None

    def _create_global_learning_rate(self, dtype: Any = "float32") -> None:
        if isinstance(self._learning_rate, float) and self._global_learning_rate() is None:
            name = self._rates[default_main_program()] = unique_name.generate("learning_rate")
            _mode.building().state(name, [1], dtype, self._learning_rate)

    def _live_rate(self, factor: float, dtype: DType) -> Any:
        if in_dynamic_mode() or isinstance(self._learning_rate, LRScheduler):
            return super()._live_rate(factor, dtype)
        self._create_global_learning_rate(dtype)
        rate = (self._global_learning_rate() if self._own_rate is None else self._own_rate).reshape([]).astype(dtype)
        return rate if factor == 1 else rate * factor

    def _append_step(self, pairs: _Pairs, startup_program: Any) -> list[Any]:
        def step(pairs: _Pairs) -> None:
            with tape.recording(False):
                self._optimize(append_gradient_clip_ops(pairs) if self._grad_clip is None else pairs)

        return append_step(step, sorted(pairs, key=lambda pair: pair[0].name), startup_program)

    def _optimize(self, chosen: _Pairs | None) -> None:
        if self._decays:
            self._latest = _number(self._learning_rate())
        super()._optimize(chosen)

    def _update(self, pairs: _Pairs, group: _Group, regularize: bool) -> None:
        if in_dynamic_mode():
            return super()._update(pairs, group, regularize)
        for param, grad in pairs:
            if isinstance(rate := (options := param.optimize_attr).get("learning_rate"), Variable):
                self._own_rate, param.optimize_attr = rate, {}
            try:
                super()._update([(param, grad)], group, regularize)
            finally:
                self._own_rate, param.optimize_attr = None, options
        return None

    def _update_by_hooks(self, pairs: _Pairs, group: _Group) -> None:
        """A subclass that is written as fluid's own were adds its ops to the block."""
        if in_dynamic_mode():
            return super()._update_by_hooks(pairs, group)
        block, pairs = current_block(), [(param, self._regularized(param, grad)) for param, grad in pairs]
        self._create_accumulators(block, [param for param, _ in pairs])
        for pair in pairs:
            self._create_global_learning_rate(working_dtype(pair[0]))
            self._append_optimize_op(block, pair)
        return self._finish_update(block, pairs)

    def _create_param_lr(self, param_and_grad: Any) -> Any:
        rate = getattr(param_and_grad[0], "optimize_attr", {}).get("learning_rate")
        return rate if isinstance(rate, Variable) else super()._create_param_lr(param_and_grad).reshape([1])

    def backward(
        self, loss: Any, startup_program: Any = None, parameter_list: Sequence[Any] | None = None,
        no_grad_set: Any = None, callbacks: Any = None,
    ) -> _Pairs:  # fmt: skip
        """The (parameter, gradient) pairs that `loss.backward()` left or, in a Program, from `append_backward`."""
        if not in_dynamic_mode():
            names = _mode.symbolic("minimize", "loss", loss).block.program.global_block().vars
            if any(name.endswith(".batch_square_sum") for name in names):
                raise errors.unimplemented(
                    "minimize",
                    "data_norm cannot be trained, since nothing adds to its totals. Use batch_norm.",
                )
        return super().backward(loss, startup_program, parameter_list, no_grad_set, callbacks)

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Sequence[Any] | None = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], _Pairs]:  # fmt: skip
        """Adds the gradient ops and the updates or, in dygraph, takes a step after `loss.backward()`."""
        return super().minimize(loss, startup_program, parameter_list, no_grad_set)

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: _Pairs) -> list[Any]:
        """`apply_gradients`, in the loss's program."""
        with program_guard(loss.block.program if isinstance(loss, Variable) else Program(), startup_program):
            return self.apply_gradients(params_grads)

    def state_dict(self) -> dict[str, Any]:
        """In dygraph, the accumulators by name, and how far the rate has decayed."""
        state = super().state_dict()
        if self._decays:
            state["LR_Scheduler"] = self._learning_rate.state_dict()
            if hasattr(self._learning_rate, "step_num"):
                state["global_step"] = to_tensor([int(self._learning_rate.step_num)], "int32")
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from what `state_dict` gave, or `load_dygraph` read."""
        Arguments("set_dict").require(isinstance(state_dict, Mapping), "state_dict", state_dict, "a dict", TypeError)
        super().set_state_dict({name: value for name, value in state_dict.items() if name != "global_step"})
        if self._decays and "LR_Scheduler" in state_dict:
            self._learning_rate.set_dict(state_dict["LR_Scheduler"])
        if self._decays and "global_step" in state_dict:
            self._learning_rate.step_num = int(_number(state_dict["global_step"]))

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The older name of `set_state_dict`."""
        self.set_state_dict(state_dict)


class RecomputeOptimizer:
    """The optimizer itself. Checkpoints are a hint about memory, and change no result."""

    def __init__(self, optimizer: Optimizer) -> None:
        _mode.building("RecomputeOptimizer")
        self._optimizer = optimizer

    def _set_checkpoints(self, checkpoints: Sequence[Any]) -> None:
        self._checkpoints = checkpoints

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)
