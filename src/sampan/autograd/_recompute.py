"""Trading time for memory: what a function saves for backward is dropped, and made again by running it once more.

The first run stays on the tape like any other, so `grad`, hooks, captured tensors and higher derivatives all work.
"""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors, modes, tape, tracing
from sampan._engine.core.modes import mode
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import Tensor
from sampan._engine.core.types import TensorType
from sampan.framework._mode import in_dynamic_mode


def _frozen(value: Any, tensors: list[Tensor]) -> Any:
    """A copy of a nest's lists and dicts, which the caller or the function may go on to change. Lists its tensors."""
    if isinstance(value, Tensor):
        tensors.append(value)
    elif type(value) is dict:
        return {key: _frozen(item, tensors) for key, item in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(_frozen(item, tensors) for item in value)
    return value


def _random_states() -> list[tuple[Callable[[Any], None], Any]]:
    """The states of Python's and NumPy's generators, each with the function that sets it."""
    states: list[Any] = [(random.setstate, random.getstate())]
    if (numpy_random := sys.modules.get("numpy.random")) is not None:
        states.append((numpy_random.set_state, numpy_random.get_state()))
    return states


def _set_states(states: Iterable[tuple[Callable[[Any], None], Any]]) -> None:
    for restore, state in states:
        restore(state)


def _is_activation(tensor: Tensor) -> bool:
    """A parameter lives on anyway. Left on the tape, it is checked for changes as usual."""
    return tensor.stop_gradient or tensor._node is not None


class _Segment:
    def __init__(self, function: Callable[..., Any], arguments: Any, same_draws: bool) -> None:
        tensors: list[Tensor] = []
        self._function, self._arguments = function, _frozen(arguments, tensors)
        self._versions = [(tensor, tensor._storage.version) for tensor in tensors]
        self._autocast, self._outer_keys = mode.autocast, mode.keys
        self._states = tracing.unwatched(_random_states) if same_draws else None
        self._keys: list[Tensor] = []
        self._types: list[TensorType] = []  # of what was dropped, in the order of saving
        self._made: dict[int, tape.Saved] = {}

    def first_run(self, args: Any, kwargs: Any) -> Any:
        with modes.setting(packer=self._drop, keys=self._note_key):
            return self._function(*args, **kwargs)

    def _note_key(self, draw: Callable[[], Tensor]) -> Tensor:
        self._keys.append(draw() if self._outer_keys is None else self._outer_keys(draw))
        return self._keys[-1]

    def _drop(self, saved: tape.Saved) -> tape.Saved:
        if not _is_activation(saved[0]):
            return saved
        self._types.append(saved[0]._type.abstract())
        return tape.packed(functools.partial(self._fetch, len(self._types) - 1), saved)

    def _fetch(self, number: int) -> tape.Saved:
        if number not in self._made:
            self._made = dict(enumerate(self._second_run()))
        return self._made.pop(number)

    def _second_run(self) -> list[tape.Saved]:
        for tensor, version in self._versions:
            if tensor._storage.version != version:
                raise errors.permission_denied(
                    "recompute",
                    f"a {tensor._type} argument has been modified by an inplace operation, so the function cannot run "
                    "again on it. Change a clone() of it.",
                )
        made: list[tape.Saved] = []

        def keep(saved: tape.Saved) -> tape.Saved:
            if _is_activation(saved[0]):
                made.append(saved)
            return saved

        args, kwargs = _frozen(self._arguments, [])
        keys = None if self._states is None else functools.partial(_next_key, iter(self._keys))
        states, draws = tracing.unwatched(_random_states), generator.state
        try:
            tracing.unwatched(_set_states, self._states or ())
            with modes.setting(recording=True, repeating=True, autocast=self._autocast, packer=keep, keys=keys):
                self._function(*args, **kwargs)
        finally:
            if self._states is not None:
                tracing.unwatched(_set_states, states)
                generator.state = draws
        if [saved[0]._type.abstract() for saved in made[: len(self._types)]] != self._types:
            raise errors.precondition_not_met(
                "recompute",
                "the function did something else when it ran again in backward. Leave what it depends on, such as "
                "train() or eval(), as it is until backward has passed.",
            )
        return made


def _next_key(keys: Iterator[Tensor], draw: Callable[[], Tensor]) -> Tensor:
    key = next(keys, None)
    return draw() if key is None else key


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Returns `function(*args, **kwargs)`, but keeps only the arguments for backward, which calls it again.

    That call has the same mixed precision, leaves running statistics alone and, unless `preserve_rng_state=False`, gets
    the same random numbers. The keywords `use_reentrant` and `offload_indices` are tuning hints.
    """
    Arguments("recompute").require(callable(function), "function", function, "callable", TypeError)
    same_draws = bool(kwargs.pop("preserve_rng_state", True))
    for hint in ("use_reentrant", "offload_indices"):
        kwargs.pop(hint, None)
    if not (mode.recording and in_dynamic_mode()):
        return function(*args, **kwargs)
    return _Segment(function, (args, kwargs), same_draws).first_run(args, kwargs)


def _in_turn(functions: Iterable[Callable[..., Any]], *args: Any, **kwargs: Any) -> Any:
    for function in functions:
        args, kwargs = (function(*args, **kwargs),), {}
    return args[0]


def recompute_sequential(ctx: Mapping[str, Any], functions: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs a Sequential, or a list of functions, in `ctx["segments"]` pieces, and recomputes all but the last."""
    functions, segments = list(functions), ctx.get("segments", 1)
    ok = isinstance(segments, int) and 1 <= segments <= len(functions)
    Arguments("recompute_sequential").require(ok, "segments", segments, f"from 1 to {len(functions)}")
    hints: dict[str, Any] = {name: kwargs.pop(name) for name in ("use_reentrant", "offload_indices") if name in kwargs}
    hints["preserve_rng_state"] = ctx.get("preserve_rng_state", True)
    size = len(functions) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        args, kwargs = (recompute(_in_turn, functions[start : start + size], *args, **kwargs, **hints),), {}
    return _in_turn(functions[last:], *args, **kwargs)
