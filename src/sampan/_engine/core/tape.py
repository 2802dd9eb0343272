"""What forward leaves behind for backward."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from sampan._engine.core import errors
from sampan._engine.core.modes import mode as mode
from sampan._engine.core.tensor import Tensor, storage_of
from sampan._engine.core.types import TensorType

Edge: TypeAlias = "tuple[GradNode | Tensor, int] | None"  # where an input's gradient goes: an output, or a leaf
Saved: TypeAlias = tuple[Any, int, int]  # a tensor, its version, and its output slot or -1

_serials = itertools.count()


def next_serial() -> int:
    """A number between those of the nodes made so far and of those to come."""
    return next(_serials)


class recording:
    """Turns the tape on or off for a while. It is a class since a generator costs three times as much."""

    __slots__ = ("enabled", "previous")

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        self.previous, mode.recording = mode.recording, self.enabled

    def __exit__(self, *_: object) -> None:
        mode.recording = self.previous


def edge_to(tensor: Tensor | None) -> Edge:
    if tensor is None or tensor.stop_gradient or (tensor._type.dtype and not tensor._type.dtype.inexact):
        return None
    return (tensor, 0) if tensor._node is None else (tensor._node, tensor._slot)


class GradNode:
    """One step of the tape. Backward runs nodes newest first, which is always an order that works."""

    __slots__ = ("edges", "hooks", "name", "needs", "saved", "serial", "types")
    runs_python = False  # its backward is a user's code

    def __init__(self, name: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None]) -> None:
        """Becomes the history of those `outputs` that can have a gradient."""
        self.name, self.serial = name, next(_serials)
        self.edges: list[Edge] = []
        for tensor in inputs:
            self.edges.append(edge := edge_to(tensor))
        self.needs = (edge is not None,) if len(inputs) == 1 else tuple(map(bool, self.edges))  # which have an edge
        self.hooks: dict[int, dict[int, Callable[[Any], Any]]] | None = None  # by output, then by handle
        self.saved: list[Saved] | None = []
        self.types: list[TensorType | None] = []
        for tensor in outputs:
            if tensor is not None and ((dtype := tensor._type.dtype) is None or dtype.inexact):
                tensor._node, tensor._slot, tensor.stop_gradient = self, len(self.types), False
            self.types.append(None if tensor is None else tensor._type)

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        """Maps a gradient (or None) per output to the same per input; those that `needs` omits are ignored."""
        raise NotImplementedError

    def save(self, tensor: Tensor | None, on_loan: bool = False) -> None:
        """Keeps a tensor for `restore`. One that is `on_loan` is copied if it is written meanwhile."""
        assert self.saved is not None
        if tensor is None or tensor._literal:
            self.saved.append((tensor, 0 if tensor is None else tensor._storage.version, -1))
            return
        if tensor._node is self:  # holding our own output would make a cycle, so hold a twin with no history
            storage_of(tensor)
            self.saved.append((_twin(tensor), tensor._storage.version, tensor._slot))
        else:
            # Paddle copies a strided view before it uses one, and `y[:, :2] = y[:, :2] ** 2` relies on that.
            strided = tensor._chain and not tensor._type.contiguous
            if on_loan or (strided and (tensor.stop_gradient or tensor._node is not None)):
                tensor = _loan(tensor)
            self.saved.append((tensor, tensor._storage.version, -1))
        if mode.packer is not None and tensor._type.strides is not None:
            self.saved[-1] = mode.packer(self.saved[-1])

    def restore(self) -> list[Any]:
        """The saved tensors, checked to be as they were."""
        if self.saved is None:
            raise errors.precondition_not_met(
                "backward",
                f"the graph through {self.name} was freed by an earlier backward pass. To go through it a second "
                "time, pass retain_graph=True to the first.",
            )
        tensors = []
        for tensor, version, slot in self.saved:
            if version < 0:
                tensor, version, _ = tensor.unpack()
            if tensor is not None and tensor._storage.version != version:
                raise errors.permission_denied(
                    "backward",
                    f"the gradient of {self.name} needs a {tensor._type} tensor that has since been modified by an "
                    f"inplace operation or an optimizer (version {version}, now {tensor._storage.version}). Change a "
                    "clone() of it, or change it after backward.",
                )
            if slot >= 0 and mode.recording:
                tensor = _twin(tensor)
                tensor._node, tensor._slot, tensor.stop_gradient = self, slot, False
            tensors.append(tensor)
        return tensors

    def release(self) -> None:
        """Frees what was saved. A node that saved nothing can run again."""
        if self.saved:
            self.saved = None


class _Packed:
    _literal = False

    def __init__(self, unpack: Callable[[], Saved]) -> None:
        self.unpack = unpack


def packed(unpack: Callable[[], Saved], saved: Saved) -> Saved:
    """For `mode.packer`: stands in for what was to be saved, which `restore` will ask `unpack` for."""
    return _Packed(unpack), -1, saved[2]


def _loan(view: Tensor) -> Tensor:
    storage_of(view)
    alias = _twin(view)
    alias._node, alias._slot, alias.stop_gradient, alias._taped = view._node, view._slot, view.stop_gradient, True
    view._storage.join(alias)
    view._storage.on_loan = True
    return alias


def _twin(tensor: Tensor) -> Tensor:
    twin = object.__new__(type(tensor))
    twin._data, twin._type, twin._storage, twin._chain = tensor._data, tensor._type, tensor._storage, tensor._chain
    return twin
