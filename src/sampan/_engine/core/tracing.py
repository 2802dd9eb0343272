"""The hook through which a Program is built, and through which `to_static` watches an eager run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sampan._engine.core.modes import mode

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op
    from sampan._engine.core.tensor import Tensor
    from sampan._engine.core.types import Array


class Tracer:
    """Hears of everything that one thread does with tensors."""

    exports = False  # whether it writes a model's file: see `sampan._export`
    runs = False  # whether ops run as it hears of them, so that tensors are made on the current device

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        """Stands in for `dispatch.apply`, which it may call: it is not the tracer meanwhile."""
        raise NotImplementedError

    def made(self, tensor: Tensor) -> Any:
        """A tensor was made from an array. Returns what the caller gets."""
        return tensor

    def live(self, produce: Callable[[], Tensor]) -> Any:
        """A tensor that must be produced anew for every run, such as a random key or a learning rate."""
        return produce()

    def repeated(self, owner: object, action: Callable[[], None]) -> None:
        """A change to the state behind live tensors, such as a scheduler's step, that every run must make."""
        action()

    def unwatched(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function that does the library's own bookkeeping, which no graph need repeat."""
        return function(*arguments)

    def spanning(self, ask: Callable[[], Callable[[int, int], Any] | None]) -> None:
        """When the run has ended, `ask` may give a function to call after every repetition of it.

        That gets two serials, between which lie those of the nodes that the repetition put on the tape.
        """

    def update(self, target: Tensor, value: Tensor) -> None:
        """`rebind`, where eager mode would write into the target's memory if the dtype allowed."""
        self.rebind(target, value)

    def rebind(self, target: Tensor, value: Tensor) -> None:
        """A symbolic tensor is to stand for a value of any shape and dtype from now on."""
        raise NotImplementedError

    def read(self, tensor: Tensor) -> None:
        """Python is about to look at a tensor's values."""

    def notice(self, tensor: Tensor) -> None:
        """A second handle on the tensor's memory is about to be made, by no op."""

    def rehoused(self, tensor: Tensor, source: Tensor) -> None:
        """A tensor with data is about to move onto the memory of `source`."""

    def walking(self, roots: Sequence[Tensor], targets: Sequence[Tensor | None] | None) -> None:
        """A backward pass is about to start, towards `targets` or else every leaf."""

    def moved(self, old: Array, new: Array) -> None:
        """A storage's root was rearranged."""

    def refuse(self, deed: str) -> None:
        """Something is being done that no graph can repeat."""


@contextmanager
def using(tracer: Tracer | None) -> Iterator[Tracer | None]:
    """Sets this thread's tracer for a while, and yields the one that it displaces."""
    previous, mode.tracer = mode.tracer, tracer
    try:
        yield previous
    finally:
        mode.tracer = previous


def divert(op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
    with using(None) as tracer:
        assert tracer is not None
        return tracer.apply(op, inputs, attrs)


def live(produce: Callable[[], Tensor]) -> Any:
    if mode.tracer is None:
        return produce()
    with using(None) as tracer:
        assert tracer is not None
        return tracer.live(produce)


def repeated(owner: object, action: Callable[[], None]) -> None:
    with using(None) as tracer:
        action() if tracer is None else tracer.repeated(owner, action)


def unwatched(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments) if mode.tracer is None else mode.tracer.unwatched(function, *arguments)


def notice(tensor: Tensor) -> None:
    if mode.tracer is not None:
        mode.tracer.notice(tensor)


def refuse(deed: str) -> None:
    if mode.tracer is not None:
        mode.tracer.refuse(deed)
