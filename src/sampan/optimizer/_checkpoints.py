"""An optimizer's state as a dict with Paddle's keys, and back."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import tape
from sampan._engine.core.tensor import Tensor
from sampan.optimizer import _saved
from sampan.optimizer._state import MASTER_SUFFIX, State
from sampan.optimizer.lr import LambdaDecay, LRScheduler
from sampan.tensor import to_tensor

if TYPE_CHECKING:
    from sampan.optimizer.optimizer import Optimizer


def as_tensor(value: Any) -> Any:
    is_named_array = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    return value if isinstance(value, Tensor) else to_tensor(value[1] if is_named_array else value)


def _by_name(call: str, params: Iterable[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for param in params:
        if named.setdefault(param.name, param) is not param:
            raise ValueError(f"{call}: two parameters are named {param.name}, so their states would mix. Rename one.")
    return named


def _stateful(states: Mapping[Any, State]) -> list[Any]:
    return [param for param, state in states.items() if state.accumulators or state.master is not None]


def gathered(optimizer: Optimizer) -> dict[str, Any]:
    result: dict[str, Any] = {}
    masters, uniform = {}, set(map(optimizer._kind, optimizer._uniform))
    for owner, param in _by_name("state_dict", _stateful(optimizer._states)).items():
        state = optimizer._states[param]
        if state.master is not None:
            masters[owner] = state.master
            owner = state.master.name = owner + MASTER_SUFFIX
        for kind, tensor in state.accumulators.items():
            if kind in uniform:
                tensor = ops.copy(ops.expand(ops.reshape(tensor, shape=()), shape=param._type.shape))
            tensor.name = f"{owner}_{kind}_0"
            result[tensor.name] = tensor
    if masters:
        result["master_weights"] = masters
    if isinstance(optimizer._learning_rate, LRScheduler):
        result["LR_Scheduler"] = optimizer._learning_rate.state_dict()
    return result


def restore(optimizer: Optimizer, state_dict: Mapping[str, Any]) -> None:
    """Loads into new accumulators, so that the old ones can be put back if anything fails."""
    scheduler, schedule = optimizer._learning_rate, state_dict.get("LR_Scheduler")
    if isinstance(scheduler, LRScheduler) and schedule is None and not isinstance(scheduler, LambdaDecay):
        raise _saved.MisfitError('the optimizer has a scheduler, but the state has no "LR_Scheduler".')
    before = optimizer._states, optimizer._already_create_accumulator
    try:
        with tape.recording(False):
            _load(optimizer, state_dict)
        if isinstance(scheduler, LRScheduler) and schedule:
            scheduler.set_state_dict(schedule)
    except BaseException:
        optimizer._states, optimizer._already_create_accumulator = before
        raise


def _start_afresh(optimizer: Optimizer, params: Iterable[Any]) -> None:
    """Leaves the optimizer with new accumulators for these parameters, and none for any other."""
    optimizer._states, optimizer._already_create_accumulator = {}, set()
    wanted = dict.fromkeys(params)
    if not optimizer._grouped:
        optimizer._create_accumulators(None, list(wanted))
        return
    for group in optimizer._param_groups:
        optimizer._create_accumulators(None, {**group, "params": [p for p in group["params"] if p in wanted]})


def _load(optimizer: Optimizer, state_dict: Mapping[str, Any]) -> None:
    params, updated = optimizer._all_parameters(), _stateful(optimizer._states)
    _start_afresh(optimizer, params[:1])  # only by making some accumulators can a subclass say which it keeps
    kinds = [kind for state in optimizer._states.values() for kind in state.accumulators]
    saved = {
        owner: {kind: as_tensor(value) for kind, value in entries.items()}
        for owner, entries in _saved.by_owner(state_dict, kinds).items()
    }

    def fits(owner: str, param: Any) -> bool:
        return any(tensor._type.shape == param._type.shape for tensor in saved[owner].values())

    own = params if optimizer._shard is None else list(filter(optimizer._shard.owns, params))
    candidates = own if len(saved) <= sum(not param.stop_gradient for param in own) else params  # a shard, or all
    pairs = _saved.match(saved, _by_name("set_state_dict", candidates), fits) if saved else {}
    _start_afresh(optimizer, pairs.values())
    for owner, param in pairs.items():
        entries = saved[owner]
        for kind in entries.keys() & map(optimizer._kind, optimizer._uniform):
            entries[kind] = entries[kind].flatten()[:1] if param._type.size else to_tensor([1.0])
        _fill(optimizer._state_of(param), entries, owner, param.name)
    for param in updated:
        if param not in optimizer._states:
            raise _saved.MisfitError(f"the state has nothing for {param.name}, which this optimizer has updated.")
    if unused := [owner for owner in saved if owner not in pairs]:
        warnings.warn(f"set_state_dict: the optimizer has no parameters {unused!s:.200}.", stacklevel=4)
    optimizer._drop_others_states()
    fresh = [param.name for param in own if not param.stop_gradient and param not in optimizer._states]
    if kinds and fresh:
        warnings.warn(f"set_state_dict: the state has nothing for {fresh!s:.200}, which start anew.", stacklevel=4)


def _fill(state: State, entries: Mapping[str, Any], owner: str, name: str) -> None:
    targets = state.accumulators if state.master is None else state.accumulators | {"master": state.master}
    if targets.keys() != entries.keys():
        raise _saved.MisfitError(
            f"the state holds {sorted(entries)} for {owner}, but this optimizer needs {sorted(targets)}. Make it with "
            "the options that it had when it was saved."
        )
    for kind, target in targets.items():
        value = entries[kind]
        if value._type.shape != target._type.shape and not (value.ndim == 0 and target._type.size == 1):
            raise _saved.MisfitError(
                f"{kind} of {owner} has shape {list(value.shape)}, but {name} needs {list(target.shape)}. Was the "
                "state saved with another model?"
            )
        ops.assign(target, value if value.dtype is target.dtype else ops.cast(value, dtype=target.dtype))
