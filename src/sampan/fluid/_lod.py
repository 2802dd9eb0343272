"""Sequences in a Program. A variable's rows are divided by companions: an int64 vector of offsets for each level.

`base/_levels.py` finds the companions of any variable. Here they are declared, fed and fetched.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tracing
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import UNKNOWN
from sampan.base._levels import levels, lineage
from sampan.base._program import Block, Program
from sampan.base._variable import Variable
from sampan.base.executor import _flattened
from sampan.fluid import _slack
from sampan.fluid.lod_tensor import LoDTensor, _holding
from sampan.tensor._dense import DenseTensor

T = TypeVar("T")
_DEEPEST = 1024  # no data nests so far, and each level costs a variable
MARK = "@LOD@"


def companion(block: Block, name: str, level: int) -> Variable:
    return block.create_var(name=f"{name}{MARK}{level}", shape=[-1], dtype="int64", stop_gradient=True)


def declare(variable: Variable, lod_level: int) -> None:
    """Gives a variable companions of its own, which are fed with it."""
    Arguments("data").require(lod_level in range(_DEEPEST + 1), "lod_level", lod_level, f"from 0 to {_DEEPEST}")
    variable._levels = tuple(companion(variable.block, variable.name, level).name for level in range(lod_level))


def share(source: Any, result: T) -> T:
    """Gives `result` the LoD of `source`, or none if that is None. Only needed where `_levels.lineage` errs."""
    if isinstance(result, Variable):
        result._levels = levels(source) if isinstance(source, Variable) else ()
    return result


def offsets(variable: Any) -> list[Variable]:
    """The companions, outermost first. None in eager mode."""
    return list(map(variable.block._var_recursive, levels(variable))) if isinstance(variable, Variable) else []


def required(call: str, name: str, variable: Variable) -> list[Variable]:
    """At least one level. As in Paddle, an input that was declared with none may still be fed some."""
    if not levels(variable):
        inputs = [each for each in lineage(variable) if each.is_data or not (each.op or each.persistable)]
        if not inputs:
            raise errors.invalid_argument(
                call,
                f"{name} ({variable.name}) holds no sequences. Make it from data with lod_level=1, or see lod_reset.",
            )
        declare(inputs[0], 1)
    return offsets(variable)


def _offsets_fed(variable: Variable, value: Any) -> dict[str, Any]:
    """An array has no offsets, which only matters to an op that needs some."""
    names, given = variable._levels or (), value.lod() if isinstance(value, LoDTensor) else []
    if given and value.shape()[:1] != given[-1][-1:]:
        raise errors.invalid_argument(
            "Executor.run", f"the feed for {variable.name} has shape {value.shape()}, which its LoD does not divide."
        )
    given = [*[[]] * len(names), *given]
    return {name: np.array(level, np.int64) for name, level in zip(reversed(names), reversed(given))}


def _with_slack(value: LoDTensor) -> DenseTensor:
    array = np.asarray(value)
    return DenseTensor(from_array(array.take(np.arange(_slack.room_for(len(array))), 0, mode="clip")))


@tracing.using(None)
def run(
    execute: Callable[[Program, dict[str, Any], list[Any]], Sequence[Any]], program: Program, feed: Mapping[str, Any],
    fetch_list: Any, return_numpy: bool,
) -> list[Any]:  # fmt: skip
    """One run of an executor. `execute(program, feed, fetch_list)` is base's, with the same `return_numpy`."""
    variables, given, feed, inner = program.global_block().vars, feed, dict(feed), {}
    for name, value in given.items():
        if name in variables and (found := _offsets_fed(variable := variables[name], value)):
            feed, last = found | feed, next(iter(found))
            if found[last][-1:].any() and variable.shape[:1] == (UNKNOWN,):
                inner[name] = last
    fetch_list = [] if fetch_list is None else [fetch_list]
    names, roomy = list(_flattened(fetch_list)), {}
    fetched = [name for name in names if isinstance(name, str)]
    if len(fetched) == len(names):  # else they hold ops, which no twin has
        plan = _slack.roomy(program, inner)
        program, roomy = plan.twin or program, plan.offsets
        feed |= {name: _with_slack(given[name]) for name in inner if roomy}
    if return_numpy and roomy.keys().isdisjoint(fetched):
        return list(execute(program, feed, fetch_list))

    wanted = [() if return_numpy or name not in variables else levels(variables[name]) for name in fetched]
    needed = [*[name for each in wanted for name in each], *[roomy[name] for name in fetched if name in roomy]]
    made = [name for name in dict.fromkeys(needed) if name not in feed and getattr(variables.get(name), "op", None)]
    results = list(execute(program, feed, [*fetch_list, *made]))
    known = feed | dict(zip(made, results[len(fetched) :]))
    for at, name in enumerate(fetched):
        if name in roomy:
            real = np.asarray(results[at])[: np.asarray(known[roomy[name]])[-1]]
            results[at] = real if return_numpy else DenseTensor(from_array(real))
        if isinstance(result := results[at], DenseTensor):
            found_levels = [np.asarray(known[each]).tolist() for each in wanted[at] if each in known]
            found_levels = list(filter(None, found_levels)) or _undeclared(variables.get(name), given)
            fits = found_levels and result.shape()[:1] == found_levels[-1][-1:]
            results[at] = _holding(result._tensor, found_levels if fits else [])
    return results[: len(fetched)]


def _undeclared(variable: Variable | None, feed: Mapping[str, Any]) -> list[list[int]]:
    """The LoD that was fed to an input with no lod_level, if the variable's rows are that input's."""
    if variable is None or not any(getattr(value, "_offsets", None) for value in feed.values()):
        return []
    values: Any = (feed.get(each.name) for each in lineage(variable))
    return next((value.lod() for value in values if getattr(value, "_offsets", None)), [])
