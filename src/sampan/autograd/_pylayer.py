"""Ops whose forward and backward a user writes in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._engine.autodiff import inplace, leaves
from sampan._engine.core import errors, tape, views
from sampan._engine.core.tensor import Tensor, ghost
from sampan._engine.core.types import TensorType
from sampan.autograd._hooks import as_gradient
from sampan.framework._mode import static_builder


def _tensors_in(value: Any) -> list[Any]:
    """An argument or result counts if it is a tensor, or a list or tuple that holds some."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, Tensor)]


def _flattened(values: Iterable[Any]) -> list[Any]:
    return [tensor for value in values for tensor in _tensors_in(value)]


def _in_the_form_of(model: Any, items: list[Any]) -> Any:
    """A list, a tuple or a named tuple."""
    return items if isinstance(model, list) else getattr(type(model), "_make", tuple)(items)


def _replaced(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple) and _tensors_in(value):
        return _in_the_form_of(value, [function(item) if isinstance(item, Tensor) else item for item in value])
    return function(value) if isinstance(value, Tensor) else value


def _lengths(values: Iterable[Any]) -> list[int | None]:
    """For each value that counts: None for a tensor, or how many it holds."""
    return [None if isinstance(value, Tensor) else count for value in values if (count := len(_tensors_in(value)))]


class PyLayerContext:
    """Carries what `forward` leaves for `backward`. Any attribute may be set on it."""

    _saved: tuple[Any, ...] = ()
    _constants: tuple[Any, ...] = ()
    _not_inplace: tuple[Any, ...] = ()
    _materialize = _casts = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keeps tensors until backward has passed. Changing one in place before then is an error."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._saved

    def mark_non_differentiable(self, *args: Any) -> None:
        """Gives these results stop_gradient=True."""
        self._constants = args

    def mark_not_inplace(self, *args: Any) -> None:
        """Says that these arguments are returned as new tensors, even if `forward` wrote into them."""
        self._not_inplace = args

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for a result that no gradient reached."""
        self._materialize = bool(value)

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """With False, a gradient from another PyLayer reaches `backward` in the dtype that that one gave it."""
        self._casts = bool(flag)


class _Node(tape.GradNode):
    runs_python = True
    __slots__ = ("arguments", "context", "function", "input_types", "result_types", "results", "template")
    function: Callable[..., Any]
    context: PyLayerContext
    template: tuple[Any, ...]  # what was saved, with a stand-in for each tensor
    arguments: list[int | None]
    results: list[int | None]
    input_types: list[Any]
    result_types: list[Any]

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        context, restored = self.context, iter(self.restore())
        given = iter([
            leaves.owned(ghost(type_) if gradient is None and context._materialize else gradient)
            for gradient, type_ in zip(gradients, self.result_types)
        ])  # fmt: skip
        grouped = [next(given) if count is None else tuple(next(given) for _ in range(count)) for count in self.results]
        context._saved = tuple(_replaced(value, lambda _: next(restored)) for value in self.template)
        try:
            returned = self._ungrouped(self.function(context, *grouped))
        finally:
            context._saved = ()
        return [
            leaves.lent(as_gradient(f"{self.name}.backward", gradient, _taken(type_, gradient, edge)))
            if needed and gradient is not None
            else None
            for gradient, type_, needed, edge in zip(returned, self.input_types, needs, self.edges)
        ]

    def _ungrouped(self, returned: Any) -> list[Any]:
        groups = list(returned) if isinstance(returned, list | tuple) else [returned]
        if len(groups) == len(self.input_types) and not any(isinstance(group, list | tuple) for group in groups):
            return groups
        flat: list[Any] = []
        for group, count in zip(groups, self.arguments):
            flat += [None] * (count or 1) if group is None else group if isinstance(group, list | tuple) else [group]
        if len(groups) != len(self.arguments) or len(flat) != len(self.input_types):
            raise errors.invalid_argument(
                f"{self.name}.backward",
                f"forward took {len(self.input_types)} tensors, so backward must return a gradient or None for each, "
                f"but it returned {max(len(groups), len(flat))}.",
            )
        return flat


def _taken(type_: TensorType, gradient: Any, edge: tape.Edge) -> TensorType:
    """The type in which the far end of an edge takes a gradient."""
    as_it_is = edge and isinstance(edge[0], _Node) and not edge[0].context._casts and isinstance(gradient, Tensor)
    return TensorType(type_.shape, gradient.dtype) if as_it_is else type_


class PyLayer:
    """Subclass it with static methods `forward(ctx, ...)` and `backward(ctx, *gradients)`, and call `apply`.

    `backward` gets a gradient for each tensor that `forward` returned, and returns one for each that it took.
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("PyLayer: the subclass must define a static method forward(ctx, ...).")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        raise NotImplementedError("PyLayer: the subclass must define a static method backward(ctx, ...).")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` with no recording, and puts `backward` on the tape in its place."""
        if static_builder() is not None:
            raise errors.unimplemented(cls.__name__, "a PyLayer cannot be part of a Program. Use it in eager mode.")
        context, arguments = PyLayerContext(), (*args, *kwargs.values())
        inputs = _flattened(arguments)
        versions = [tensor._storage.version for tensor in inputs]
        with tape.recording(False):
            returned = cls.forward(context, *args, **kwargs)
        if not tape.mode.recording or not any(map(tape.edge_to, inputs)):
            return returned

        results = returned if isinstance(returned, list | tuple) else [returned]
        originals, constants = _flattened(results), set(map(id, _flattened(context._constants)))
        written = {id(x): x for x, version in zip(inputs, versions) if x._storage.version != version}
        for tensor in _flattened(context._not_inplace):
            written.pop(id(tensor), None)
        # Results get handles of their own, since one may be an argument or a tensor that the user keeps.
        outputs = [views.detach(tensor) for tensor in originals]
        node = _Node(cls.__name__, inputs, [None if id(x) in constants else y for x, y in zip(originals, outputs)])
        node.function, node.context = cls.backward, context
        node.arguments, node.results = _lengths(arguments), _lengths(results)
        node.input_types, node.result_types = [x._type for x in inputs], [x._type for x in outputs]
        for slot, tensor in enumerate(originals):
            if written.pop(id(tensor), None) is not None:
                inplace.rewrite_history(cls.__name__, tensor, outputs[slot])
                outputs[slot] = outputs[slot] if id(tensor) in constants else tensor

        as_output = {id(x): y for x, y in zip(originals, outputs) if not any(x is each for each in inputs)}
        for tensor in _flattened(context._saved):
            node.save(as_output.get(id(tensor), views.detach(tensor) if _made_after(tensor, node) else tensor))
        node.template = tuple(_replaced(value, lambda tensor: ghost(tensor._type)) for value in context._saved)
        context._saved = context._constants = context._not_inplace = ()
        remaining = iter(outputs)
        wrapped = [_replaced(value, lambda _: next(remaining)) for value in results]
        return _in_the_form_of(returned, wrapped) if results is returned else wrapped[0]


def _made_after(tensor: Tensor, node: tape.GradNode) -> bool:
    """Saving a tensor whose history holds the node would make a cycle."""
    return tensor._node is not None and tensor._node.serial > node.serial
