"""The places that a branch or a loop can change: cells, lists, dicts, layers, and tensors that are written to."""

from __future__ import annotations

import collections
import contextlib
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import TensorType
from sampan._export.arrays import TensorArray
from sampan._export.symbols import Traced, exporter
from sampan._export.tracer import refusal
from sampan._export.writer import Block, Value
from sampan.nn.layer._members import TABLES
from sampan.nn.layer.layers import Layer

_MOST_COMPARED = 1 << 16  # elements of an array that a branch or a loop must leave alone
_ITERATORS = type(iter([])) | type(iter(())) | type(iter(range(0)))
_LAYERS_OWN = {*TABLES, "_non_persistable_buffer_names_set", "_forward_pre_hooks", "_forward_post_hooks"}
LIBRARIES = {"sampan", "paddle", "numpy", "scipy", *sys.stdlib_module_names}
UNSET: Any = type("Unset", (), {})()
RETURNED, RESULT = "_sampan_returned", "_sampan_result"  # the variables of a function whose `return` was rewritten
NUMBERS = (bool, int, float)


class Clash:
    """Takes the place of a variable that no one value of a program can stand for. Only using it is an error."""

    def __init__(self, name: str, a: Any, b: Any) -> None:
        shown = [x.type if isinstance(x, Join) else x._type if isinstance(x, EngineTensor) else x for x in (a, b)]
        shown = [list if type(x) is TensorArray else x for x in shown]
        self._what = "the result" if name == RESULT else f"the variable {name}"
        self._why = f"a tensor decides whether it is {shown[0]!r:.60} or {shown[1]!r:.60}. Give it one form and rank."

    def fail(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(self._what, self._why)

    __getattr__ = __bool__ = __call__ = __iter__ = __len__ = __getitem__ = __index__ = __neg__ = fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = fail
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __format__ = __hash__ = fail


class Join(NamedTuple):
    """In a pattern, a place whose value comes from the op."""

    type: TensorType


def cells_of(function: Callable[[], Any]) -> dict[str, types.CellType]:
    """The variables of the enclosing function that `function` mentions."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


class _Global(NamedTuple):
    namespace: dict[str, Any]
    name: str


def scope_of(function: Callable[[], Any]) -> dict[str, types.CellType]:
    """`cells_of`, and a cell that leads to each global that it mentions."""
    names = function.__code__.co_names
    return {name: types.CellType(_Global(function.__globals__, name)) for name in names} | cells_of(function)


def forget_shortcuts(layer: Layer) -> None:
    """A layer keeps the members that were asked for among its attributes too, where a copy would go stale."""
    for table in TABLES:
        vars(layer)[table].forget(*vars(layer)[table].shortcuts)


def content_of(place: Any) -> Any:
    if isinstance(place, types.CellType):
        try:
            return place.cell_contents
        except ValueError:
            return UNSET
    if isinstance(place, Layer):  # an attribute moves among the buffers when it is given a tensor
        forget_shortcuts(place)
        return {name: x for name, x in vars(place).items() if name not in _LAYERS_OWN} | dict(place._buffers)
    return (
        exporter().handle(place._value)
        if isinstance(place, Traced)
        else (list if isinstance(place, list) else dict)(place)
    )


def put(place: Any, content: Any) -> None:
    if isinstance(place, Traced):
        if type(content) is Clash:
            content.fail()
        exporter().repoint(place, content)
    elif isinstance(place, Layer):
        old = content_of(place)
        for name in old | content:
            if (new := content.get(name, UNSET)) is not old.get(name, UNSET):
                vars(place).pop(name, None)
                place._buffers.pop(name, None)
                if new is not UNSET:
                    (place._buffers if isinstance(new, EngineTensor) else vars(place))[name] = new
    elif isinstance(place, list):
        place[:] = content
    elif isinstance(place, dict):
        kept = {key: value for key, value in content.items() if value is not UNSET}
        if _fingerprint([*kept, *kept.values()]) != _fingerprint([*place, *place.values()]):  # it may be read-only
            place.clear()
            place.update(kept)
    elif content is not UNSET:
        place.cell_contents = content
    elif content_of(place) is not UNSET:
        del place.cell_contents


def _is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and value.__globals__.get("__name__", "").split(".")[0] not in LIBRARIES


def _behind(value: Any) -> list[Any]:
    if isinstance(value, types.CellType):
        return [content_of(value)]
    if isinstance(value, _Global):
        return [value.namespace.get(value.name)]
    if isinstance(value, Layer):
        return [*content_of(value).values(), *value._sub_layers.values()]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if (items := items_of(value)) is not None:
        return items
    ours = type(value).__module__.partition(".")[0] in LIBRARIES and not isinstance(value, types.SimpleNamespace)
    return [] if ours or isinstance(value, type) or not hasattr(value, "__dict__") else [vars(value)]


def _fingerprint(value: Any) -> Any:
    if isinstance(value, _ITERATORS):
        return operator.length_hint(value)
    if isinstance(value, np.ndarray):
        return value.flat[:_MOST_COMPARED].tobytes()
    return list(map(id, _behind(value) if isinstance(value, _Global) else value))


class Places:
    def __init__(self, cells: Mapping[str, types.CellType]) -> None:
        self.all: dict[int, tuple[str, Any]] = {}
        self._fixed: list[tuple[str, Any, Any]] = []  # what no program can carry, and how it was
        pending, seen = list(cells.items()), {}
        while pending:
            name, value = pending.pop()
            if id(value) not in seen and not isinstance(value, (*NUMBERS, str, EngineTensor)):
                seen[id(value)] = value
                pending += self._reach(name, value)
        self.all |= {id(cell): (name, cell) for name, cell in cells.items()}
        self.before = self.contents()

    def _reach(self, name: str, value: Any) -> list[tuple[str, Any]]:
        """Notes a place, and returns what can be reached from it."""
        if isinstance(value, Layer):
            exporter().meets(value)
        if isinstance(value, types.CellType | list | dict | Layer):
            self.all[id(value)] = name, value
        elif isinstance(value, np.ndarray | set | collections.deque | _Global | _ITERATORS):
            self._fixed.append((name, value, _fingerprint(value)))
        return list(cells_of(value).items()) if _is_users_function(value) else [(name, x) for x in _behind(value)]

    def contents(self) -> dict[int, Any]:
        return {key: content_of(place) for key, (_, place) in self.all.items()}

    def store(self, contents: Mapping[int, Any]) -> None:
        for key, content in contents.items():
            put(self.all[key][1], content)

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Sends ops to the block. Tensors from outside that are changed meanwhile become places."""
        tracer, changed = exporter(), dict[int, tuple[Any, Value]]()
        tracer.entered += 1
        tracer.watchers.append((tracer.entered, changed))
        try:
            with writing(block):
                yield
        finally:
            tracer.watchers.pop()
            for key, (tensor, value) in changed.items():
                self.all[key] = "that is changed in place", tensor
                self.before.setdefault(key, tracer.handle(value))

    def grew(self, after: Mapping[int, Any]) -> bool:
        """Puts everything back. A list whose length changed becomes a tensor array, and the code must run again."""
        for name, value, before in self._fixed:
            if _fingerprint(value) != before:
                kind = "global" if isinstance(value, _Global) else f"{type(value).__name__} in"
                why = "a tensor decides whether it happens. Use a local variable, a tensor or a list."
                raise refusal(f"a change to the {kind} {name}", why)
        self.store(self.before)
        lists = [key for key, (_, place) in self.all.items() if isinstance(place, list)]
        for key in (grown := [key for key in lists if len(after[key]) != len(self.before[key])]):
            name, old = self.all.pop(key)
            array = TensorArray(name, old, after[key])
            for _, place in self.all.values():
                if (content := content_of(place)) is old:
                    put(place, array)
                elif isinstance(place, list | dict | Layer) and any(x is old for x in items_of(content) or ()):
                    put(place, nested(content, [array if x is old else x for x in items_of(content) or ()]))
        self.before = self.contents()
        return bool(grown)


@contextlib.contextmanager
def writing(block: Block) -> Iterator[None]:
    writer = exporter().writer
    previous, writer.block = writer.block, block
    try:
        yield
    finally:
        writer.block = previous


def items_of(value: Any) -> list[Any] | None:
    if type(value) in (Join, _Global) or not isinstance(value, list | tuple | dict):
        return None
    return list(value.values() if isinstance(value, dict) else value)


def nested(model: Any, items: list[Any]) -> Any:
    return dict(zip(model, items)) if isinstance(model, dict) else getattr(type(model), "_make", type(model))(items)
