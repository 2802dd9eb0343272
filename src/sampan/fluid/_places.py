"""A step over several places, which take their turns: each runs the forward and gradient ops on its part of the batch,
and then the update runs once. The results are those of Paddle's replicas, and every kernel still uses all the threads.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.base._desc import OpRole, names_in
from sampan.base._program import Program
from sampan.base._pruning import _needed
from sampan.base._scope import Scope
from sampan.fluid.lod_tensor import LoDTensor, _holder

_Feed = Mapping[str, Any]
_Run = Callable[[Program, _Feed, list[str], Scope], list[Any]]


def _part(array: Any, offsets: list[list[int]], start: int, end: int) -> LoDTensor:
    lengths = []
    for level in offsets:
        bounds = level[start : end + 1]
        lengths.append(np.diff(bounds).tolist())
        start, end = bounds[0], bounds[-1]
    return _holder(array[start:end], lengths)


def split(program: Program, feed: _Feed, count: int) -> list[_Feed]:
    """Runs of samples, of which the last may be short. A batch that is too small leaves some places out."""
    variables, parts = program.global_block().vars, {}
    for name, value in feed.items():
        if name in variables and not variables[name].persistable:
            array = np.asarray(value, variables[name].dtype.numpy if isinstance(value, list | tuple) else None)
            offsets = value.lod() if isinstance(value, LoDTensor) else []
            size = len(offsets[0]) - 1 if offsets else len(array)
            width = max(-(-size // count), 1)
            parts[name] = [_part(array, offsets, at, at + width) for at in range(0, size, width)]
    if len(counts := {len(each) for each in parts.values()}) > 1:
        sizes = {name: len(each) for name, each in parts.items()}
        raise ValueError(f"Executor.run: the feeds must split alike over {count} places, but give the parts {sizes}.")
    return [{**feed, **{name: each[at] for name, each in parts.items()}} for at in range(min(counts, default=count))]


def merged(results: Sequence[Any]) -> LoDTensor:
    """The places' values of one variable, one after another."""
    levels = zip(*[result.recursive_sequence_lengths() for result in results])
    return _holder(np.concatenate(list(map(np.asarray, results))), [list(itertools.chain(*each)) for each in levels])


class Stages:
    """A program cut in two: what each place runs, and the update."""

    def __init__(self, program: Program) -> None:
        self.version, self._front, self._back = program._version, program.clone(), program.clone()
        first, second = self._front.global_block(), self._back.global_block()
        shared = set(_needed([op.desc for op in first.ops], (), (), lambda desc: desc._role is not OpRole.Optimize))
        second.ops[:] = [twin for op, twin in zip(first.ops, second.ops) if op.desc not in shared]
        first.ops[:] = [op for op in first.ops if op.desc in shared]
        roles = {name: op.desc._role for op in first.ops for name in names_in(op.desc._outputs)}
        self._state = [name for name in roles if name in first.vars and first.vars[name].persistable]
        self._updated = {name for op in second.ops for name in names_in(op.desc._outputs)}
        self._read = dict.fromkeys(name for op in second.ops for name in names_in(op.desc._inputs))
        self._gradients = [name for name in self._read if roles.get(name) is OpRole.Backward]
        self._others = [name for name in self._read if name in roles and roles[name] is not OpRole.Backward]

    def _apart(self, scope: Scope) -> Scope:
        """Only the first place's running statistics last."""
        own = scope.new_scope()
        for name in self._state:
            if (held := scope.find_var(name)) is not None and held._is_initialized():
                own.var(name).set(np.asarray(held))
        return own

    def run(self, run: _Run, feeds: Sequence[_Feed], fetches: list[str], scope: Scope, sums: bool) -> list[list[Any]]:
        """For each fetch, its value on each place."""
        late = [name for name in fetches if name in self._updated or name in self._gradients]
        early = [name for name in fetches if name not in late] + self._gradients + self._others
        scopes = [scope, *[self._apart(scope) for _ in feeds[1:]]]
        # The first place goes last, so that the scope stays as it was if another one fails.
        found = [run(self._front, feed, early, own) for feed, own in zip(feeds[::-1], scopes[::-1])][::-1]
        values = {name: list(column) for name, column in zip(early, zip(*found))}
        given = {name: value for name, value in feeds[0].items() if name in self._read}
        given |= {name: values[name][0] for name in self._others}
        for name in self._gradients:
            total: Any = sum(map(np.asarray, values[name]))
            given[name] = total if sums else (total / len(feeds)).astype(total.dtype)
        values |= {name: [value] * len(feeds) for name, value in zip(late, run(self._back, given, late, scope))}
        return [values[name] for name in fetches]
