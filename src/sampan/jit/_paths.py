"""One call of a function: watched once, and then repeated from its recording."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sampan._engine.capture.recorder import Holder, Untraceable
from sampan._engine.capture.recording import Recording
from sampan._engine.core import devices
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor
from sampan.framework import get_default_dtype
from sampan.jit._guard import Guard, Slot
from sampan.jit._trees import Tree, rebuild
from sampan.jit._vocabulary import Vocabulary
from sampan.jit._watching import Watcher

_SCHEDULE = ("last_epoch", "last_lr")  # what a repeated `scheduler.step()` changes


class Call(Tree):
    """A call's arguments, taken apart. Once a guard holds, the tensors in its variables count as arguments too."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__()
        self.args, self.kwargs = args, kwargs
        outline = self.outline((args, kwargs) if kwargs else args)
        self.key = outline, bool(kwargs), mode.recording, get_default_dtype(), mode.autocast, devices.current.device
        self.explicit = len(self.tensors)

    def signature(self, guard: Guard) -> tuple[Any, ...]:
        """All that a recording assumes about the tensors that it starts from."""
        signature: list[Any] = [self.outline(slot.get()) for slot in guard.variables]
        holders, names = (*self.tensors, *guard.tensors), guard.tensor_attributes
        signature += [(x._type, x.stop_gradient, x._node and not x._node.hooks) for x in holders]
        signature += [
            (type(x), id(x) in guard.reached and id(x), not x._hooks, names.isdisjoint(vars(x)) or _extras(x, guard))
            for x in self.tensors
        ]
        if guard.uses_gradients:
            signature += [(g._type, g._literal) if isinstance(g := x._grad, Tensor) else type(g) for x in holders]
        return tuple(signature)


def _extras(tensor: Tensor, guard: Guard) -> Any:
    """The outline of the attributes that a program has put on a tensor."""
    return Tree().outline([pair for pair in vars(tensor).items() if pair[0] in guard.tensor_attributes])


def _trappings(tensor: Tensor, guard: Guard) -> Any:
    """What a run may change about a tensor and no recording repeats."""
    node = tensor._node
    hooks = [tensor._hooks or (), *(node.hooks.values() if node and node.hooks else ())]
    return node, sum(map(len, hooks)), _extras(tensor, guard)


@dataclass(eq=False)
class Path:
    """One way through the branches on tensors' values."""

    recording: Recording
    outline: Any  # of the result, followed by the new values of `stores`
    stores: list[Slot]
    made_leaves: list[int]  # the arguments whose stop_gradient the function clears
    arguments: int  # how many of the recording's holders the caller gives
    successor: Path | None = None  # what ran next, the last time

    def repeat(self, call: Call, guard: Guard) -> list[Any] | None:
        """A list of the result, or None, with nothing changed, if the values lead elsewhere."""
        for position in self.made_leaves:
            call.tensors[position].stop_gradient = False
        if (tensors := self.recording((*call.tensors, *guard.tensors))) is None:
            for position in self.made_leaves:
                call.tensors[position].stop_gradient = True
            return None
        values = [rebuild(part, tensors, call.containers) for part in self.outline]
        for slot in self.stores:
            slot.set(values.pop())
        return values


class WatchedRun:
    """Runs the function for real. With no guard to name the tensors that it captures, it only learns vocabulary."""

    def __init__(self, function: Callable[..., Any], call: Call, guard: Guard | None, vocabulary: Vocabulary) -> None:
        self._call, self._vocabulary = call, vocabulary
        self._holders = holders = [*call.tensors, *(guard.tensors if guard else ())]
        self._gradients, self._stops = [x._grad for x in holders], [x.stop_gradient for x in holders]
        self._trappings = [_trappings(x, guard) for x in holders] if guard else []
        self._variables = [slot.get() for slot in guard.variables] if guard else []
        known = {id(x._grad): Holder(at, True) for at, x in enumerate(holders) if isinstance(x._grad, Tensor)}
        known |= {id(holder): Holder(at) for at, holder in enumerate(holders)}
        self._watcher = Watcher(vocabulary, known, call.tensors[: call.explicit], None if guard else "has no guard")
        run = functools.partial(function, *call.args, **call.kwargs)
        self.result = self._watcher.run(run, guard.generators if guard else ())
        self.spoilt = self._watcher.spoilt

    def path(self, guard: Guard, name: str, sequential: bool) -> Path:
        """For a guard that held before the run and still does."""
        self._check(guard)
        flipped = [at for at, x in enumerate(self._holders) if x.stop_gradient != self._stops[at]]
        if any(at >= len(self._call.tensors) or self._holders[at].stop_gradient for at in flipped):
            raise Untraceable("changes stop_gradient of a tensor from outside")

        stores = [slot for slot, before in zip(guard.variables, self._variables) if slot.get() is not before]
        results = Tree(self._call.containers, guard.reached)
        outline = [results.outline(value) for value in (self.result, *[slot.get() for slot in reversed(stores)])]
        for value in results.objects:
            if id(value) not in guard.reached and not isinstance(value, type):
                raise Untraceable(f"returns a new {type(value).__name__}")
        old = set(map(id, self._holders))
        for x in results.tensors:
            if id(x) not in old and (x._grad is not None or not guard.tensor_attributes.isdisjoint(vars(x))):
                raise Untraceable("returns a tensor to which it gave a gradient or an attribute")
        recording = Recording(
            self._watcher, name, results.tensors, self._holders, self._gradients, sequential=sequential
        )
        return Path(recording, outline, stores, flipped, len(self._call.tensors))

    def _check(self, guard: Guard) -> None:
        call, watcher = self._call, self._watcher
        if watcher.problem:
            raise Untraceable(watcher.problem)
        after = Call(call.args, call.kwargs)
        if after.key[2:] != call.key[2:]:
            raise Untraceable("changes the gradient mode or the default dtype")
        held = [*after.tensors, *after.containers], [*call.tensors[: call.explicit], *call.containers]
        if after.key != call.key or list(map(id, held[0])) != list(map(id, held[1])):
            raise Untraceable("changes a container that it is given")
        if [_trappings(x, guard) for x in self._holders] != self._trappings:
            raise Untraceable("changes the history, hooks or attributes of a tensor from outside")
        if watcher.has_walked and any(x._hooks for x in call.tensors if id(x) not in guard.reached):
            raise Untraceable("runs backward to an argument that has a hook")
        mentioned = self._vocabulary.attributes["user"] | self._vocabulary.attributes["sampan"]
        for owner, _ in watcher.actions:
            if id(owner) not in guard.reached or not mentioned.isdisjoint(_SCHEDULE):
                raise Untraceable("steps a scheduler that it also makes or reads")
