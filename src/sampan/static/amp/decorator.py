"""An optimizer that first puts casts and loss scaling into its Program."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, modes
from sampan._engine.core.dtypes import DType
from sampan._engine.ops.basic import where
from sampan.amp._policy import Policy
from sampan.amp._scaling import LossScale, all_finite, unscale
from sampan.amp.auto_cast import _level, _low_dtype
from sampan.base._desc import OpRole
from sampan.base._program import Operator, Program, program_guard
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists
from sampan.static.amp.fp16_utils import _insert_casts

__all__ = ["OptimizerWithMixedPrecision", "decorate"]


def _step_if_finite(
    optimizer: Any, pairs: list[Any], state: LossScale, options: Sequence[Any] | None
) -> list[Operator]:
    """A Program takes every step, and then takes it back if a gradient was not finite."""
    gradients = [gradient for _, gradient in pairs if gradient is not None]
    block = state.scale.block
    with block.program._building(OpRole.Optimize, block), modes.setting(recording=False, autocast=None):
        unscale(gradients, state.scale)
        finite, start = all_finite(gradients), len(block.ops)
        steps: list[Operator] = optimizer.apply_gradients(pairs)
        written = dict.fromkeys(name for op in block.ops[start:] for name in op.output_arg_names)
        lasting = [variable for variable in map(block.var, written) if variable.persistable]
        middle = len(block.ops)
        before = [ops.copy(variable) for variable in lasting]
        block.ops[start:] = block.ops[middle:] + block.ops[start:middle]
        end = len(block.ops)
        for variable, old in zip(lasting, before):
            ops.assign(variable, where(finite, variable, old))
        if options is not None:
            state.update(finite, *options)
    return steps + [op for op in block.ops[end:] if block.var(op.output_arg_names[0]).persistable]


def _minimize_scaled(
    optimizer: Any, state: LossScale, options: Sequence[Any] | None, loss: Any, startup_program: Any = None,
    parameters: Any = None, no_grad_set: Any = None,
) -> tuple[list[Operator], list[Any]]:  # fmt: skip
    with program_guard(loss.block.program, startup_program):
        pairs = optimizer.backward(loss, startup_program, parameters, no_grad_set)
        return _step_if_finite(optimizer, pairs, state, options), pairs


def _check_masters(level: str, master_weight: bool | None) -> None:
    if level == "O2" and master_weight is False:
        raise errors.unimplemented("decorate", "master_weight=False is not supported in a Program. Leave it out.")


def _for_cast_program(
    optimizer: Any, level: str, dtype: DType, master_weight: bool | None, save_dtype: Any, excluded_layers: Any
) -> Any:
    """For `paddle.amp.decorate`. Under `auto_cast` the casts are in place, and parameters are their own masters."""
    _check_masters(level, master_weight)
    if level == "O2" and (excluded_layers or save_dtype not in (None, "float32")):
        raise errors.unimplemented("decorate", "excluded_layers and save_dtype are not supported in a Program.")
    return optimizer


class OptimizerWithMixedPrecision:
    """What `decorate` returns. Whatever it does not define is the optimizer's."""

    def __init__(
        self, optimizer: Any, policy: Policy | None, guarded: bool, wide_names: set[str], initial: float,
        options: Sequence[Any] | None,
    ) -> None:  # fmt: skip
        self._optimizer, self._policy, self._guarded, self._wide_names = optimizer, policy, guarded, wide_names
        self._initial, self._options = initial, options
        self._state: LossScale | None = None
        self._scaled_loss = None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)

    def _cast(self, program: Program) -> None:
        if self._policy is not None:
            _insert_casts(program, self._policy, self._guarded, self._wide_names)

    def _scaling(self, call: str) -> LossScale:
        if self._state is None:
            raise AssertionError(f"{call}: call minimize() or backward() first.")
        return self._state

    def get_loss_scaling(self) -> Any:
        """The variable that holds the current scale."""
        return self._scaling("get_loss_scaling").scale

    def get_scaled_loss(self) -> Any:
        return self._scaled_loss

    def backward(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None,
        callbacks: Any = None,
    ) -> Any:  # fmt: skip
        """Adds the casts and the gradient ops. The gradients are those of the scaled loss."""
        Arguments("minimize").require(hasattr(loss, "block"), "loss", loss, "a variable of a Program", AssertionError)
        with program_guard(loss.block.program, startup_program), modes.setting(autocast=None):
            self._cast(loss.block.program)
            self._state = LossScale("decorate", self._initial)
            self._scaled_loss = loss.astype("float32") * self._state.scale
            return self._optimizer.backward(self._scaled_loss, startup_program, parameter_list, no_grad_set, callbacks)

    def apply_gradients(self, params_grads: list[Any]) -> Any:
        state = self._scaling("apply_gradients")
        if self._options is None and self._initial == 1:
            return self._optimizer.apply_gradients(params_grads)
        return _step_if_finite(self._optimizer, params_grads, state, self._options)

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: list[Any]) -> Any:
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> tuple[Any, Any]:
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, pairs), pairs

    def amp_init(
        self, place: Any, scope: Any = None, test_program: Program | None = None, use_fp16_test: bool = False,
        rewrite_master_weight: bool = False,
    ) -> None:  # fmt: skip
        """Puts casts into a test program, at level O2 or with `use_fp16_test`. The parameters stay float32."""
        self._scaling("amp_init")
        if test_program is not None and (use_fp16_test or (self._policy and self._policy.level == "O2")):
            self._cast(test_program)


def _by_level(
    optimizer: Any, amp_lists: AutoMixedPrecisionLists | None = None, level: str = "O1", dtype: str = "float16",
    master_weight: bool | None = None, master_grad: bool = False, init_loss_scaling: float = 2**16,
    incr_every_n_steps: int = 2000, decr_every_n_nan_or_inf: int = 1, incr_ratio: float = 2.0, decr_ratio: float = 0.5,
    use_dynamic_loss_scaling: bool | None = None, use_amp_guard: bool = False, use_promote: bool = False,
) -> OptimizerWithMixedPrecision:  # fmt: skip
    level, low, lists = _level("decorate", level), _low_dtype("decorate", dtype), amp_lists or AutoMixedPrecisionLists()
    _check_masters(level, master_weight)
    policy = None if level == "O0" else dataclasses.replace(lists._policy, level=level, dtype=low, promote=use_promote)
    scales = low is dtypes.float16  # bfloat16 has the range of float32
    dynamic = scales and use_dynamic_loss_scaling is not False
    options = (incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf) if dynamic else None
    return OptimizerWithMixedPrecision(
        optimizer, policy, use_amp_guard and level == "O2", lists.black_varnames, init_loss_scaling if scales else 1,
        options,
    )  # fmt: skip


def _by_switches(
    optimizer: Any, amp_lists: AutoMixedPrecisionLists | None = None, init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000, decr_every_n_nan_or_inf: int = 2, incr_ratio: float = 2.0, decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True, use_pure_fp16: bool = False, use_fp16_guard: bool | None = None,
    use_bf16: bool = False, use_promote: bool = False,
) -> OptimizerWithMixedPrecision:  # fmt: skip
    return _by_level(
        optimizer, amp_lists, "O2" if use_pure_fp16 else "O1", "bfloat16" if use_bf16 else "float16", None, False,
        init_loss_scaling, incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio,
        use_dynamic_loss_scaling, use_fp16_guard is not False, use_promote,
    )  # fmt: skip


def decorate(*args: Any, **kwargs: Any) -> OptimizerWithMixedPrecision:
    """Wraps an optimizer so that its `minimize` makes the Program run in mixed precision, with loss scaling.

    After `optimizer` and `amp_lists` come either `level`, `dtype` and their like, or the older `init_loss_scaling`,
    `use_pure_fp16` and theirs. The two forms have different defaults for scaling.
    """
    older = inspect.signature(_by_switches).parameters
    by_level = (len(args) > 2 and isinstance(args[2], str)) or any(name not in older for name in kwargs)
    return _by_level(*args, **kwargs) if by_level else _by_switches(*args, **kwargs)
