"""The base class of optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar, TypeAlias

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.autodiff.sparse import RowSparse, densified
from sampan._engine.core import tape, timing, tracing
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import Tensor, scalar
from sampan.framework._mode import in_dynamic_mode
from sampan.nn.clip import ClipGradBase, _unwrapped
from sampan.nn.clip import _Pairs as _Pairs
from sampan.optimizer import _checkpoints
from sampan.optimizer._rows import update_nonzero_rows, update_rows
from sampan.optimizer._state import State, working_dtype
from sampan.optimizer.lr import LRScheduler
from sampan.regularizer import L1Decay, L2Decay, WeightDecayRegularizer
from sampan.tensor._arguments import as_dtype
from sampan.utils import unique_name

__all__ = ["Optimizer"]

_Group: TypeAlias = Mapping[str, Any]
_Adjuster: TypeAlias = Callable[[Any, list[Any], DType], None]
_FUSED_NORMS: dict[type, Attrs] = {L1Decay: (("norm", 1),), L2Decay: (("norm", 2),)}
_NO_NORM: Attrs = (("norm", 0),)


def _with_gradients(params: Iterable[Any]) -> _Pairs:
    return [(param, param._grad) for param in params if param._grad is not None and not param.stop_gradient]


def _for_user(pairs: _Pairs) -> _Pairs:
    """Gradients as ordinary tensors, for code outside the library."""
    return [(param, leaves.owned(densified(grad))) for param, grad in pairs]


def _with_term(param: Any, grad: Any, shared: Any) -> Any:
    if (regularizer := getattr(param, "regularizer", None) or shared) is None:
        return grad
    with tape.recording(False):
        grad = leaves.owned(densified(grad))
        return grad + regularizer(param, grad, None)


def _rate_factor(param: Any) -> float:
    attributes = getattr(param, "optimize_attr", None)
    return float(attributes.get("learning_rate", 1.0)) if attributes else 1.0


def _require_eager(call: str, instead: str) -> None:
    if not in_dynamic_mode():
        raise AssertionError(f"{call}: in static mode, use {instead}.")


@_missing.methods("optimizer")
class Optimizer:
    """Updates parameters from their gradients: clips them, adds the regularizer's term and takes a step.

    `parameters` is an iterable of tensors, or of groups: dicts with "params" and any options that differ for them. A
    group's "learning_rate" multiplies the optimizer's. A subclass defines `step`, or else `_create_accumulators`
    and `_append_optimize_op`.
    """

    # A built-in optimizer names an op of ops/updates.py, and gives `_attrs` and `_operands` for it.
    _op: ClassVar[Op | None] = None
    _multi_precision = False
    _shard: Any = None  # set by group_sharded_parallel: says which parameters this rank updates
    # Accumulators that are one number here, and in a saved state that number in the parameter's shape, as in Paddle.
    _uniform: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        check = Arguments(self).require
        known = parameters is not None or not in_dynamic_mode()  # a Program knows its own
        check(known, "parameters", None, "given, as in parameters=model.parameters()", AttributeError)
        rule = "a list of tensors or of groups"
        check(not isinstance(parameters, Tensor | Mapping), "parameters", type(parameters), rule, TypeError)
        rule = "a float or an LRScheduler"
        check(isinstance(learning_rate, float | LRScheduler), "learning_rate", learning_rate, rule, TypeError)
        self._learning_rate, self._name = learning_rate, name
        self._grad_clip = self._checked_clip(grad_clip)
        self.regularization = self._as_regularizer(weight_decay)
        self._states: dict[Any, State] = {}
        self._already_create_accumulator: set[str] = set()  # for subclasses written as Paddle's own are

        self._parameter_list: list[Any] = list(parameters or ())
        self._grouped = bool(self._parameter_list) and isinstance(self._parameter_list[0], dict)
        self._param_groups = [] if self._grouped else self._parameter_list
        if self._grouped:
            for group in self._parameter_list:
                is_group = isinstance(group, dict) and "params" in group
                check(is_group, "a group", group, 'a dict with "params"', AssertionError)
                self._add_param_group(dict(group))
        else:
            self._check_tensors(self._parameter_list)

    def _check_tensors(self, params: Iterable[Any]) -> None:
        for param in params:
            Arguments(self).require(isinstance(param, Tensor), "each parameter", type(param), "a tensor", TypeError)

    def _require_given(self, error: type[Exception], **values: Any) -> None:
        for label, value in values.items():
            Arguments(self).require(value is not None, label, None, "given", error)

    def _checked_clip(self, clip: Any) -> Any:
        ok = clip is None or isinstance(clip, ClipGradBase)
        Arguments(self).require(ok, "grad_clip", clip, "a clipper such as nn.ClipGradByGlobalNorm(1.0)", TypeError)
        return clip

    def _as_regularizer(self, decay: Any) -> Any:
        ok = decay is None or isinstance(decay, Real) or callable(decay)
        Arguments(self).require(ok, "weight_decay", decay, "a number, an L1Decay or an L2Decay", TypeError)
        return L2Decay(float(decay)) if isinstance(decay, Real) else decay

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        params = param_group["params"]
        Arguments(self).require(
            not isinstance(params, set), '"params"', set, "in a fixed order, as in a list", TypeError
        )
        params = param_group["params"] = [params] if isinstance(params, Tensor) else list(params)
        self._check_tensors(params)
        taken = {id(param) for param in self._all_parameters()}
        if repeated := [param.name for param in params if id(param) in taken]:
            raise ValueError(f"{type(self).__name__}: {repeated} appear in more than one parameter group.")
        self._checked_clip(param_group.setdefault("grad_clip", self._grad_clip))
        self._adopt_decay(param_group)
        for param in params:
            factor = {"learning_rate": float(param_group.get("learning_rate", 1.0))}
            param.optimize_attr = (getattr(param, "optimize_attr", None) or {}) | factor
        self._param_groups.append(param_group)

    def _adopt_decay(self, group: dict[str, Any]) -> None:
        regularizer = self._as_regularizer(group.setdefault("weight_decay", self.regularization))
        for param in group["params"]:
            param.regularizer = regularizer

    def _all_parameters(self) -> list[Any]:
        return [p for group in self._param_groups for p in group["params"]] if self._grouped else self._param_groups

    def get_lr(self) -> float:
        """The current learning rate."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the accumulators that exist so far."""
        if not in_dynamic_mode():
            return [each.name for state in self._states.values() for each in state.accumulators.values()]
        return [name for name in self.state_dict() if name not in ("LR_Scheduler", "master_weights")]

    def set_lr(self, value: float) -> None:
        """Changes a learning rate that no scheduler governs."""
        Arguments("set_lr").number("value", value)
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a scheduler sets this optimizer's rate. Replace it with set_lr_scheduler().")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Takes the learning rate from `scheduler` from now on."""
        ok = isinstance(scheduler, LRScheduler)
        Arguments("set_lr_scheduler").require(ok, "scheduler", scheduler, "an LRScheduler", TypeError)
        self._learning_rate = scheduler

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets the gradients to zero or, if not `set_to_zero`, to None, so that `step` skips their parameters."""
        for param in self._all_parameters():
            if not param.stop_gradient:
                leaves.clear(param, set_to_zero)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """The older name of `clear_grad`."""
        self.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad` as PyTorch spells it."""
        self.clear_grad(not set_to_none)

    def step(self) -> None:
        """Updates every trainable parameter that has a gradient."""
        _require_eager("step", "minimize(loss)")
        self._optimize(None)

    def backward(
        self,
        loss: Any,
        startup_program: Any = None,
        parameters: Sequence[Any] | None = None,
        no_grad_set: Any = None,
        callbacks: Any = None,
    ) -> _Pairs:
        """The (parameter, gradient) pairs that `loss.backward()` left or, in static mode, from `append_backward`."""
        if not in_dynamic_mode():
            from sampan.base.backward import append_backward

            return append_backward(loss, parameters or self._all_parameters(), no_grad_set, callbacks)
        if startup_program is not None or callbacks is not None:
            raise NotImplementedError("startup_program and callbacks belong to static mode.")
        self._check_tensors(parameters or ())
        skipped = {entry if isinstance(entry, str) else id(entry) for entry in no_grad_set or ()}
        pairs = _with_gradients(parameters or self._all_parameters())
        return [(p, p.grad) for p, _ in pairs if not skipped or skipped.isdisjoint((p.name, id(p)))]

    def minimize(
        self, loss: Any, startup_program: Any = None, parameters: Sequence[Any] | None = None, no_grad_set: Any = None
    ) -> tuple[list[Any], _Pairs]:
        """Like `step`, after `loss.backward()`. Returns an empty list and the (parameter, gradient) pairs.

        In static mode it adds the gradient ops and the updates to the loss's program, and the list holds the updates.
        """
        Arguments("minimize").require(isinstance(loss, Tensor), "loss", loss, "a tensor", AssertionError)
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        if not in_dynamic_mode():
            return self._append_step(pairs, startup_program), pairs
        self._optimize(_with_gradients(param for param, _ in pairs))
        return [], pairs

    def apply_gradients(self, params_grads: _Pairs) -> list[Any]:
        """Takes a step with the given gradients in place of the parameters' own."""
        pairs = [(p, _unwrapped(g)) for p, g in params_grads if g is not None and not p.stop_gradient]
        if not in_dynamic_mode():
            return self._append_step(pairs, None)
        self._optimize(pairs)
        return []

    def append_regularization_ops(self, parameters_and_grads: _Pairs, regularization: Any = None) -> _Pairs:
        """The pairs, with the term of each parameter's regularizer, or else of the given one, added to its gradient."""
        return [(p, g if g is None else _with_term(p, _unwrapped(g), regularization)) for p, g in parameters_and_grads]

    def _append_step(self, pairs: _Pairs, startup_program: Any) -> list[Any]:
        from sampan.base._training import append_step

        updates = append_step(self._optimize, pairs, startup_program)
        if updates and self not in (known := updates[0].block.program._optimizers).values():
            known[unique_name.generate("learning_rate")] = self
        return updates

    def _optimize(self, chosen: _Pairs | None) -> None:
        with timing.span(timing.OPTIMIZATION, type(self).__name__):
            self._optimize_groups(chosen)

    def _optimize_groups(self, chosen: _Pairs | None) -> None:
        work: list[tuple[_Group, _Pairs]]
        if not self._grouped:
            work = [({}, _with_gradients(self._param_groups) if chosen is None else chosen)]
        elif chosen is None:
            work = [(group, _with_gradients(group["params"])) for group in self._param_groups]
        else:
            rest = dict(chosen)
            work = [(g, [(p, rest.pop(p)) for p in g["params"] if p in rest]) for g in self._param_groups]
            work.append(({}, list(rest.items())))

        customized = self._op is None or type(self)._append_optimize_op is not Optimizer._append_optimize_op
        for group, pairs in work:
            if (clip := group.get("grad_clip", self._grad_clip)) is not None:
                pairs = clip(pairs if clip._is_builtin() else _for_user(pairs))
            own = pairs if self._shard is None else [pair for pair in pairs if self._shard.owns(pair[0])]
            if customized:
                self._update_by_hooks(own, group)
            else:
                self._update(own, group, regularize=True)
            if self._shard is not None:
                self._shard.spread(param for param, _ in pairs)

    def _update(self, pairs: _Pairs, group: _Group, regularize: bool) -> None:
        """Runs the update op on each parameter. This loop is most of a tiny model's step, so it makes few calls."""
        op, states, shared = self._op, self._states, self.regularization
        if op is None:
            raise NotImplementedError(
                f"{type(self).__name__} has no update rule. Use a subclass such as Adam, or define step()."
            )
        options = self._attrs(group)
        plain, adjust = _NO_NORM + options, self._adjuster(group)
        last_factor = last_dtype = scaled_rate = None
        lazy_in_program = self._skips_absent_rows(group, penalized=True) and not in_dynamic_mode()
        for param, grad in pairs:
            state = states.get(param)
            if state is None or state.fitted is not param._type:
                state = self._prepared(param, group)
            attrs, penalty = plain, None
            if regularize and (regularizer := getattr(param, "regularizer", None) or shared) is not None:
                if (norm := _FUSED_NORMS.get(type(regularizer))) is None:
                    grad = self._regularized(param, grad)
                elif regularizer._coeff:
                    attrs, penalty = norm + options, scalar(regularizer._coeff, state.dtype)
            if (factor := _rate_factor(param)) != last_factor or state.dtype is not last_dtype:
                last_factor, last_dtype, scaled_rate = factor, state.dtype, self._live_rate(factor, state.dtype)
            inputs = [param, grad, scaled_rate, state.master, penalty, *state.operands]
            if adjust is not None:
                adjust(param, inputs, state.dtype)
            if type(grad) is RowSparse:
                self._update_sparse(op, inputs, attrs, group)
            elif lazy_in_program and getattr(param, "_is_sparse_table", False):
                update_nonzero_rows(op, inputs, attrs)
            else:
                self._run(inputs, attrs)

    def _run(self, inputs: list[Any], attrs: Attrs) -> None:
        apply(self._op, inputs, attrs)  # type: ignore[arg-type]

    def _live_rate(self, factor: float, dtype: DType) -> Any:
        """The learning rate as a tensor, which a compiled step asks for again at every run."""
        return tracing.live(lambda: scalar(float(self.get_lr()) * factor, dtype))

    def _adjuster(self, group: _Group) -> _Adjuster | None:
        """A function that changes the update op's inputs for each parameter, if one is needed."""
        return None

    def _update_sparse(self, op: Op, inputs: list[Any], attrs: Attrs, group: _Group) -> None:
        if self._skips_absent_rows(group, penalized=inputs[op.inputs.index("penalty")] is not None):
            update_rows(op, inputs, attrs)
        else:
            self._run([densified(x) for x in inputs], attrs)

    def _skips_absent_rows(self, group: _Group, penalized: bool) -> bool:
        """Whether the rows that a sparse gradient does not list stay as they are."""
        return False

    def _attrs(self, group: _Group) -> Attrs:
        """The update op's attributes after `norm`."""
        return ()

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        """The update op's inputs after `penalty`, made by `_add_accumulator`."""
        return ()

    def _keep_masters(self, wanted: bool) -> None:
        """For `amp.decorate`, which may come after a state was loaded."""
        self._multi_precision = wanted
        for param, state in self._states.items():
            if wanted and state.master is None:
                state.master, state.fitted = State(param, True).master, None

    def _state_of(self, param: Any) -> State:
        if param not in self._states:
            self._states[param] = State(param, self._multi_precision)
        return self._states[param]

    def _prepared(self, param: Any, group: _Group) -> State:
        state = self._state_of(param)
        state.fit(param, self._operands(param, group))
        return state

    def _regularized(self, param: Any, grad: Any) -> Any:
        return _with_term(param, grad, self.regularization)

    # The hooks that subclasses written for Paddle define and call. `block` belongs to static graphs, and is None.

    def _update_by_hooks(self, pairs: _Pairs, group: _Group) -> None:
        with tape.recording(False):
            pairs = [(param, self._regularized(param, grad)) for param, grad in _for_user(pairs)]
            params = [param for param, _ in pairs]
            self._create_accumulators(None, {**group, "params": params} if group else params)
            for pair in pairs:
                self._append_optimize_op(None, {**group, "params": pair} if group else pair)
            self._finish_update(None, pairs)

    def _create_accumulators(self, block: Any, parameters: Any) -> None:
        group = parameters if isinstance(parameters, dict) else {}
        for param in group.get("params", parameters):
            self._prepared(param, group)

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> Any:
        group = param_and_grad if isinstance(param_and_grad, dict) else {}
        self._update([group.get("params", param_and_grad)], group, regularize=False)

    def _finish_update(self, block: Any, parameters_and_grads: Any) -> None:
        """Runs after the last parameter's update."""

    def _create_param_lr(self, param_and_grad: Any) -> Any:
        param = param_and_grad[0]
        return ops.copy(self._live_rate(_rate_factor(param), working_dtype(param)))

    def _kind(self, name: str) -> str:
        return name if self._name is None else f"{self._name}_{name}"

    def _add_accumulator(
        self, name: str, param: Any, dtype: Any = None, fill_value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Any:
        """The parameter's accumulator of that name, which is made if need be. It is saved by `state_dict`."""
        state, kind = self._state_of(param), self._kind(name)
        if kind in state.accumulators:
            return state.accumulators[kind]
        dtype = (
            as_dtype("_add_accumulator", dtype)
            if dtype is not None
            else (param if state.master is None else state.master).dtype
        )
        return state.add(kind, param, dtype, fill_value, shape)

    def _get_accumulator(self, name: str, param: Any) -> Any:
        return self._states[param].accumulators[self._kind(name)]

    # Saving and loading

    def state_dict(self) -> dict[str, Any]:
        """The live accumulators, keyed by tensor name as in Paddle, the master weights and the scheduler's state."""
        _require_eager("state_dict", "Program.state_dict")
        return _checkpoints.gathered(self)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a copy of a saved state, also in a rebuilt model whose parameters have other automatic names.

        A state that does not fit raises an error and changes nothing.
        """
        _require_eager("set_state_dict", "Program.set_state_dict")
        is_dict = isinstance(state_dict, Mapping)
        Arguments("set_state_dict").require(is_dict, "state_dict", state_dict, "a dict", TypeError)
        _checkpoints.restore(self, state_dict)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """`set_state_dict` as PyTorch spells it."""
        self.set_state_dict(state_dict)

    def _drop_others_states(self) -> None:
        if self._shard is not None:
            self._states = {param: state for param, state in self._states.items() if self._shard.owns(param)}
