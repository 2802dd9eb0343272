"""Running Programs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import devices, errors, tape, tracing, types
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import from_array
from sampan.base._desc import OpDesc, OpRole
from sampan.base._plan import Plan
from sampan.base._program import Operator, Program, default_main_program
from sampan.base._pruning import pruned
from sampan.base._scope import DenseTensor, Scope, global_scope, scope_guard
from sampan.base._stretch import blamed
from sampan.base._variable import Variable
from sampan.base.compiler import CompiledProgram
from sampan.framework._places import PlaceLike, as_place
from sampan.tensor import Tensor, to_tensor
from sampan.tensor._conversion import _imported

__all__ = ["Executor", "global_scope", "scope_guard"]

_CALL = "Executor.run"
_MAX_PLANS = 16


def _flattened(fetches: Any) -> Iterator[str | OpDesc]:
    if isinstance(fetches, list | tuple):
        # What `minimize` returned stands for its ops alone.
        is_step = isinstance(fetches, tuple) and len(fetches) == 2 and isinstance(fetches[0], list)
        for item in fetches[0] if is_step and all(isinstance(op, Operator) for op in fetches[0]) else fetches:
            yield from _flattened(item)
    elif isinstance(fetches, Operator):
        if fetches.desc._role is not OpRole.Optimize:
            raise TypeError(f"{_CALL}: of ops, only an optimizer's can be fetched, but this is {fetches.type}.")
        yield fetches.desc
    else:
        Arguments(_CALL).require(
            isinstance(fetches, Variable | str), "a fetch", fetches, "a Variable or a name", TypeError
        )
        yield fetches if isinstance(fetches, str) else fetches.name


def _fed(variable: Variable, value: Any) -> Any:
    """Arrays must fit as they are. Lists and numbers are converted."""
    if variable._was_read:
        raise errors.invalid_argument(
            _CALL, f"{variable.name} was taken for a constant, so it cannot be fed. Make it with static.data."
        )
    if isinstance(value, DenseTensor):
        tensor = value._held()
    elif isinstance(value, np.ndarray):
        tensor = from_array(_imported(value))
    elif isinstance(value, Tensor) and not isinstance(value, Variable):
        tensor = value.detach()
    else:
        ok = isinstance(value, list | tuple | range | int | float | complex | np.generic)
        Arguments(_CALL).require(ok, f"the feed for {variable.name}", value, "an array, a list or a number", TypeError)
        tensor = to_tensor([value] if np.ndim(value) == 0 and variable.shape else value, variable.dtype)
    declared, given = variable._type, tensor._type
    if declared.dtype not in (None, given.dtype):
        raise errors.invalid_argument(
            _CALL, f"{variable.name} is {declared}, but its feed has dtype {given.dtype.label}. Use astype()."
        )
    if declared.shape is not None and not types.same_shape(declared.shape, given.shape):
        raise errors.invalid_argument(
            _CALL, f"{variable.name} has shape {list(declared.shape)}, but its feed has shape {list(given.shape)}."
        )
    return ops.copy(tensor) if variable.persistable else tensor


def _report_missing(plan: Plan, name: str) -> None:
    variable, reader = plan.program.global_block().vars.get(name), plan.needs[name]
    error: Exception
    if variable is not None and variable.is_data:
        error = errors.invalid_argument(_CALL, f"{name} is needed, but is not fed. Add it to feed, or see use_prune.")
    elif variable is not None and variable.persistable:
        error = errors.precondition_not_met(_CALL, f"the scope has no {name}. Run the startup program in it first.")
    elif reader is None:
        error = RuntimeError(f"{_CALL}: cannot fetch {name}, since no op of the global block makes it. (NotFound)")
    else:
        error = errors.precondition_not_met(_CALL, f"{name} is read, but it is not fed, and no op before makes it.")
    if reader is None:
        raise error
    with blamed(reader):
        raise error


@_missing.methods("static")
class Executor:
    """Compiles and runs Programs. It keeps its latest plans, and makes a new one when a program has been edited."""

    def __init__(self, place: PlaceLike | None = None) -> None:
        self.place = as_place("Executor", place)
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._closed = False

    def close(self) -> None:
        """Frees the plans. The executor cannot run again."""
        self._plans, self._closed = {}, True

    def run(
        self, program: Program | CompiledProgram | None = None, feed: Any = None, fetch_list: Any = None,
        feed_var_name: str = "feed", fetch_var_name: str = "fetch", scope: Scope | None = None,
        return_numpy: bool = True, use_program_cache: bool = False, use_prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Runs every op, and returns a value for each variable or name in `fetch_list`.

        With `use_prune`, or with an optimizer's ops in `fetch_list`, only what those and the fetches need is run. The
        scope changes only if the whole run succeeds. Plans are cached whatever `use_program_cache` says.
        """
        if self._closed:
            raise RuntimeError(f"{_CALL}: this executor has been closed.")
        program, sequential = default_main_program() if program is None else program, False
        if isinstance(program, CompiledProgram):
            sequential, program = bool(program._build_strategy.sequential_run), program._program
        feed = feed[0] if isinstance(feed, list | tuple) and len(feed) == 1 else {} if feed is None else feed
        scope = global_scope() if scope is None else scope
        check = Arguments(_CALL).require
        check(isinstance(program, Program), "program", program, "a Program or a CompiledProgram", TypeError)
        check(isinstance(feed, Mapping), "feed", feed, "a dict from names to arrays", TypeError)
        check(isinstance(scope, Scope), "scope", scope, "a Scope", TypeError)
        wanted = () if fetch_list is None else tuple(_flattened(fetch_list))

        device = self.place._gpu
        with tracing.using(None), tape.recording(False), devices.using(device, prompt=bool(return_numpy and wanted)):
            values, variables = {}, program.global_block().vars
            for name, value in feed.items():
                check(isinstance(name, str), "each key of feed", name, "a variable's name", TypeError)
                if name in variables:
                    values[name] = self._taken(variables[name], value)
                else:
                    warnings.warn(f"{_CALL}: the program has no variable {name}, so its feed is ignored.", stacklevel=2)
            plan = self._plan(program, tuple(values), wanted, use_prune, sequential)
            self._execute(plan, values, scope)
            return [self._given(values[name], return_numpy) for name in wanted if isinstance(name, str)]

    def _taken(self, variable: Variable, value: Any) -> Any:
        return moved(_fed(variable, value), self.place._gpu)

    def _given(self, tensor: Any, return_numpy: bool) -> Any:
        return tensor.numpy() if return_numpy else DenseTensor(ops.copy(tensor))

    def _plan(
        self, program: Program, feeds: tuple[str, ...], wanted: tuple[Any, ...], prune: bool, sequential: bool
    ) -> Plan:
        key = (program, feeds, wanted, prune, sequential)
        plan = self._plans.pop(key, None)
        if plan is None or not plan.is_current():
            descs = [op.desc for op in program.global_block().ops]
            fetches = [item for item in wanted if isinstance(item, str)]
            updates = {item for item in wanted if isinstance(item, OpDesc)}
            if not updates <= set(descs):
                raise errors.invalid_argument(_CALL, "fetch_list holds optimizer ops of another program.")
            if updates or prune:
                descs = pruned(descs, fetches, feeds, updates or {d for d in descs if d._role is OpRole.Optimize})
            plan = Plan(program, descs, feeds, fetches, sequential)
            if len(self._plans) >= _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
        self._plans[key] = plan
        return plan

    def _execute(self, plan: Plan, values: dict[str, Any], scope: Scope) -> None:
        for name in plan.needs:
            if (entry := scope.find_var(name)) is None or entry._tensor is None:
                _report_missing(plan, name)
            else:
                values[name] = entry._tensor = moved(entry._tensor, self.place._gpu)
        keys = generator
        if plan.program.random_seed:
            keys = Generator()
            keys.seed(plan.program.random_seed)
        plan.main.run(values, keys)
        for name in plan.lasting:
            (scope.find_var(name) or scope.var(name))._tensor = values[name]
