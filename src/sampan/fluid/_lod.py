"""Sequences in a Program. A variable's rows are divided by companions: an int64 vector of offsets for each level.

`base/_levels.py` finds the companions of any variable. Here they are declared, fed and fetched.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan._engine.core import errors
from sampan.base._levels import levels, lineage
from sampan.base._program import Block, Program
from sampan.base._variable import Variable
from sampan.fluid.lod_tensor import LoDTensor, _holding
from sampan.tensor._dense import DenseTensor

T = TypeVar("T")
MARK = "@LOD@"


def companion(block: Block, name: str, level: int) -> Variable:
    return block.create_var(name=f"{name}{MARK}{level}", shape=[-1], dtype="int64", stop_gradient=True)


def declare(variable: Variable, lod_level: int) -> None:
    """Gives a variable companions of its own, which are fed with it."""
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
        inputs = [each for each in lineage(variable) if each.is_data and each.op in (None, *_feeds(each))]
        if not inputs:
            raise errors.invalid_argument(
                call,
                f"{name} ({variable.name}) holds no sequences. Make it from data with lod_level=1, or see lod_reset.",
            )
        declare(inputs[0], 1)
    return offsets(variable)


def _feeds(variable: Variable) -> list[Any]:
    return [variable.op] if variable.op is not None and variable.op.type == "feed" else []


def _offsets_fed(variable: Variable, value: Any) -> dict[str, Any]:
    names, given = variable._levels or (), value._offsets if isinstance(value, LoDTensor) else []
    if given and not value.has_valid_recursive_sequence_lengths():
        raise errors.invalid_argument(
            "Executor.run", f"the feed for {variable.name} has shape {value.shape()}, which its LoD does not divide."
        )
    if given and len(given) < len(names):
        raise errors.invalid_argument(
            "Executor.run", f"{variable.name} has lod_level={len(names)}, but its feed has only {len(given)}."
        )
    return {name: np.array(level, np.int64) for name, level in zip(reversed(names), reversed(given))}


def _fetched(fetches: Any) -> list[str]:
    if isinstance(fetches, list | tuple):
        is_step = isinstance(fetches, tuple) and len(fetches) == 2 and isinstance(fetches[0], list)
        return [] if is_step else [name for item in fetches for name in _fetched(item)]
    return [fetches.name] if isinstance(fetches, Variable) else [fetches] if isinstance(fetches, str) else []


def run(
    execute: Callable[[dict[str, Any], list[Any]], Sequence[Any]], program: Program, feed: Mapping[str, Any],
    fetch_list: Any, return_numpy: bool,
) -> list[Any]:  # fmt: skip
    """One run of an executor. `execute(feed, fetch_list)` is base's, with the same `return_numpy`."""
    variables, feed = program.global_block().vars, dict(feed)
    for name, value in list(feed.items()):
        if name in variables:
            feed |= _offsets_fed(variables[name], value)
    fetch_list = [] if fetch_list is None else [fetch_list]
    if return_numpy:
        return list(execute(feed, fetch_list))
    wanted = [levels(variables[name]) if name in variables else () for name in _fetched(fetch_list)]
    extra = [n for names in wanted for n in names if n in feed or variables[n].op is not None]
    results = execute(feed, [*fetch_list, *extra])
    found = {name: np.asarray(x).tolist() for name, x in zip(extra, results[len(wanted) :])}
    return [_with_levels(x, [found[n] for n in names if n in found]) for x, names in zip(results, wanted)]


def _with_levels(result: Any, found: list[list[int]]) -> Any:
    if not isinstance(result, DenseTensor):
        return result
    return _holding(result._tensor, found if found and result.shape()[:1] == found[-1][-1:] else [])
