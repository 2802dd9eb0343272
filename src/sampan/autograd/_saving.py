"""A say in how the tape keeps tensors until backward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors, modes, tape, tracing, views
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor


class saved_tensors_hooks:
    """In this context the tape keeps `pack_hook(tensor)`, and backward gets the tensor back from `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Any], Any], unpack_hook: Callable[[Any], Any]) -> None:
        for name, hook in (("pack_hook", pack_hook), ("unpack_hook", unpack_hook)):
            Arguments(self).require(callable(hook), name, hook, "callable", TypeError)
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        tracing.refuse("uses saved_tensors_hooks")
        self._outer.append(mode.packer)
        mode.packer = self._pack

    def __exit__(self, *args: object) -> None:
        mode.packer = self._outer.pop()

    def _pack(self, saved: tape.Saved) -> tape.Saved:
        tensor = saved[0]
        type_, edge = tensor._type.abstract(), tape.edge_to(tensor)
        with modes.setting(recording=False, packer=None, autocast=None):
            kept = self.pack_hook(views.detach(tensor))

        def unpack() -> tape.Saved:
            with modes.setting(recording=False, packer=None, autocast=None):
                value = self.unpack_hook(kept)
            if not isinstance(value, Tensor) or value._type.abstract() is not type_:
                got = value._type if isinstance(value, Tensor) else f"a {type(value).__name__}"
                raise errors.invalid_argument(
                    "saved_tensors_hooks", f"pack_hook was given a {type_} tensor, but unpack_hook returned {got}."
                )
            value = views.detach(value)
            if edge is not None and mode.recording:  # a higher derivative flows on to where the original came from
                relay = _Relay("unpack", (), (value,))
                relay.edges, relay.needs = [edge], (True,)
            return value, value._storage.version, -1

        return tape.packed(unpack, saved)


class _Relay(tape.GradNode):
    __slots__ = ()

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> list[Any]:
        return gradients
