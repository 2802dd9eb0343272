"""Branches and loops on tensors.

Both are generators that their caller loops over, running the code once for each item. Meanwhile they watch the
caller's variables (as cells), the lists, dicts and attributes behind those, and tensors that are changed in place.
What differs afterwards becomes a result of the op.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sampan._engine.core import dtypes
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._engine.ops.basic import cast
from sampan._engine.ops.shapes import expand, reshape
from sampan._export import signatures
from sampan._export.arrays import TensorArray
from sampan._export.extents import erased
from sampan._export.symbols import Traced, exporter
from sampan._export.tracer import emit, refusal
from sampan._export.writer import Block, Value
from sampan._formats.program_desc import OpDesc, VarKind
from sampan.base._deferred import merged
from sampan.nn.layer._members import TABLES
from sampan.nn.layer.layers import Layer
from sampan.tensor._promotion import _with_number, dtype_of_number, widest

UNSET: Any = type("Unset", (), {})()
RETURNED, RESULT = "_sampan_returned", "_sampan_result"  # the variables of a function whose `return` was rewritten
_NUMBERS = (bool, int, float)
_MOST_ATTEMPTS = 20
_MOST_COMPARED = 1 << 16  # elements of an array that a branch or a loop must leave alone
_ITERATORS = type(iter([])) | type(iter(())) | type(iter(range(0)))
_LAYERS_OWN = {*TABLES, "_non_persistable_buffer_names_set", "_forward_pre_hooks", "_forward_post_hooks"}
LIBRARIES = {"sampan", "paddle", "numpy", "scipy", *sys.stdlib_module_names}


class Clash:
    """Takes the place of a variable that no one value of a program can stand for. Only using it is an error."""

    def __init__(self, name: str, a: Any, b: Any) -> None:
        shown = [x.type if isinstance(x, _Join) else x._type if isinstance(x, EngineTensor) else x for x in (a, b)]
        shown = [list if type(x) is TensorArray else x for x in shown]
        self._what = "the result" if name == RESULT else f"the variable {name}"
        self._why = f"a tensor decides whether it is {shown[0]!r:.60} or {shown[1]!r:.60}. Give it one form and rank."

    def fail(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(self._what, self._why)

    __getattr__ = __bool__ = __call__ = __iter__ = __len__ = __getitem__ = __index__ = __neg__ = fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = fail
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __format__ = __hash__ = fail


class _Join(NamedTuple):
    """In a pattern, a place whose value comes from the op."""

    type: TensorType


def is_undecided(value: Any) -> bool:
    return isinstance(value, Traced) and value._value.constant is None


def truth(value: Any) -> Any:
    """A tensor of one element as a 0-D boolean."""
    if value._type.size not in (1, UNKNOWN):
        raise refusal("a condition", f"it must have one element, but is {value._type}. Use any() or all().")
    return reshape(cast(value, dtype=dtypes.bool_), shape=())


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


# Places. Each is a cell, a list, a dict, a layer, or a tensor that was changed in place.


def forget_shortcuts(layer: Layer) -> None:
    """A layer keeps the members that were asked for among its attributes too, where a copy would go stale."""
    for table in TABLES:
        vars(layer)[table].forget(*vars(layer)[table].shortcuts)


def _content(place: Any) -> Any:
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


def _store(place: Any, content: Any) -> None:
    if isinstance(place, Traced):
        if type(content) is Clash:
            content.fail()
        exporter().repoint(place, content)
    elif isinstance(place, Layer):
        old = _content(place)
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
    elif _content(place) is not UNSET:
        del place.cell_contents


def _is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and value.__globals__.get("__name__", "").split(".")[0] not in LIBRARIES


def _behind(value: Any) -> list[Any]:
    if isinstance(value, types.CellType):
        return [_content(value)]
    if isinstance(value, _Global):
        return [value.namespace.get(value.name)]
    if isinstance(value, Layer):
        return [*_content(value).values(), *value._sub_layers.values()]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if (items := _items(value)) is not None:
        return items
    ours = type(value).__module__.partition(".")[0] in LIBRARIES and not isinstance(value, types.SimpleNamespace)
    return [] if ours or isinstance(value, type) or not hasattr(value, "__dict__") else [vars(value)]


def _fingerprint(value: Any) -> Any:
    if isinstance(value, _ITERATORS):
        return operator.length_hint(value)
    if isinstance(value, np.ndarray):
        return value.flat[:_MOST_COMPARED].tobytes()
    return list(map(id, _behind(value) if isinstance(value, _Global) else value))


class _Places:
    def __init__(self, cells: Mapping[str, types.CellType]) -> None:
        self.all: dict[int, tuple[str, Any]] = {}
        self._fixed: list[tuple[str, Any, Any]] = []  # what no program can carry, and how it was
        pending, seen = list(cells.items()), {}
        while pending:
            name, value = pending.pop()
            if id(value) not in seen and not isinstance(value, (*_NUMBERS, str, EngineTensor)):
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
        return {key: _content(place) for key, (_, place) in self.all.items()}

    def store(self, contents: Mapping[int, Any]) -> None:
        for key, content in contents.items():
            _store(self.all[key][1], content)

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Sends ops to the block. Tensors from outside that are changed meanwhile become places."""
        tracer, changed = exporter(), dict[int, tuple[Any, Value]]()
        tracer.entered += 1
        tracer.watchers.append((tracer.entered, changed))
        try:
            with _writing(block):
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
                if (content := _content(place)) is old:
                    _store(place, array)
                elif isinstance(place, list | dict | Layer) and any(x is old for x in _items(content) or ()):
                    _store(place, _nested(content, [array if x is old else x for x in _items(content) or ()]))
        self.before = self.contents()
        return bool(grown)


@contextlib.contextmanager
def _writing(block: Block) -> Iterator[None]:
    writer = exporter().writer
    previous, writer.block = writer.block, block
    try:
        yield
    finally:
        writer.block = previous


# Patterns: a nest in which what differs is a _Join.


def _items(value: Any) -> list[Any] | None:
    if type(value) in (_Join, _Global) or not isinstance(value, list | tuple | dict):
        return None
    return list(value.values() if isinstance(value, dict) else value)


def _nested(model: Any, items: list[Any]) -> Any:
    return dict(zip(model, items)) if isinstance(model, dict) else getattr(type(model), "_make", type(model))(items)


def _type_of(value: Any) -> Any:
    return value.type if type(value) is _Join else erased(value._type) if isinstance(value, EngineTensor) else None


def _pattern(name: str, a: Any, b: Any) -> Any:
    a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
    if a is b or type(a) is Clash or type(b) is Clash:
        return b if type(b) is Clash and type(a) is not Clash else a
    if a is UNSET or b is UNSET:
        a = b if a is UNSET else a
        if _joins(inner := [_pattern(name, UNSET, item) for item in _items(a) or ()]):
            return _nested(a, inner)
        if type(a) is TensorArray and not exporter().writer.sees(a):
            return Clash(name, "a list", "another")
        return _Join(_type_of(a)) if isinstance(a, Traced) else a
    if isinstance(a, dict) and isinstance(b, dict):
        keys = {**a, **b}
        return {key: _pattern(f"{name}[{key!r}]", a.get(key, UNSET), b.get(key, UNSET)) for key in keys}
    first, second = _items(a), _items(b)
    if first is not None and second is not None and len(first) == len(second):
        return _nested(a, [_pattern(name, *pair) for pair in zip(first, second)])
    if type(a) is type(b) and isinstance(a, (*_NUMBERS, str, slice, range)) and a == b:
        return a
    kinds = [kind for x in (a, b) if (kind := _type_of(x)) is not None]
    numbers = [x for x in (a, b) if isinstance(x, _NUMBERS)]
    if len(kinds) + len(numbers) < 2 or len({kind.ndim for kind in kinds}) > 1:
        return Clash(name, a, b)
    dtype = widest(kinds[0].dtype, kinds[-1].dtype) if kinds else dtype_of_number(numbers[0])
    for number in numbers:
        dtype = _with_number(dtype, next(at for at, kind in enumerate(_NUMBERS) if isinstance(number, kind)))
    return _Join(TensorType(merged(kinds).shape if kinds else (), dtype))


def _leaves(nest: Any) -> list[Any]:
    items = _items(nest)
    return [nest] if items is None else [leaf for item in items for leaf in _leaves(item)]


def _joins(pattern: Any) -> list[TensorType]:
    return [leaf.type for leaf in _leaves(pattern) if type(leaf) is _Join]


def _collected(pattern: Any, content: Any) -> list[Any]:
    """A tensor for each join. Where the content has none, nothing will read it, so any will do."""
    if type(pattern) is _Join:
        if isinstance(content, EngineTensor):
            return [cast(content, dtype=pattern.type.dtype)]
        number = scalar(
            np.asarray(content).item() if isinstance(content, (*_NUMBERS, np.generic)) else 0, pattern.type.dtype
        )
        return [expand(number, shape=tuple(1 if n == UNKNOWN else n for n in pattern.type.shape))]
    if not _joins(pattern):
        return []
    if isinstance(pattern, dict):
        parts = [content.get(key, UNSET) if isinstance(content, dict) else UNSET for key in pattern]
    else:
        parts = _items(content) or [UNSET] * len(pattern)
    return [x for part, given in zip(_items(pattern) or (), parts) for x in _collected(part, given)]


def _filled(pattern: Any, values: Iterator[Any]) -> Any:
    if type(pattern) is _Join:
        return next(values)
    return _nested(pattern, [_filled(part, values) for part in _items(pattern) or ()]) if _joins(pattern) else pattern


# Writing


def _assign(name: str, value: Any) -> None:
    exporter().writer.add(OpDesc("assign", {"X": [exporter().value(value).name]}, {"Out": [name]}))


def _run(type_: str, slot: str, condition: Any, block: Block, **attrs: Any) -> None:
    writer, signature = exporter().writer, signatures.of(type_)
    scope = writer.declare(writer.fresh(f"{type_}_scope"), None, kind=VarKind.SCOPES).name
    inputs = {slot: [exporter().value(condition).name]}
    writer.add(OpDesc(type_, inputs, {signature.outputs[1]: [scope]}, signature.attributes(attrs)), block)


def _as_it_ended(nest: Any, contents: Mapping[int, Any]) -> Any:
    """A tensor that a branch changed in place has gone back to its old value since."""
    if isinstance(nest, Traced):
        return contents.get(id(nest), nest)
    changed = any(isinstance(leaf, Traced) and id(leaf) in contents for leaf in _leaves(nest))
    return _nested(nest, [_as_it_ended(item, contents) for item in _items(nest) or ()]) if changed else nest


def branches(condition: Any, cells: Mapping[str, types.CellType]) -> Iterator[bool]:
    """Yields True and False, for the two branches to be run."""
    tracer, places, condition = exporter(), _Places(cells), truth(condition)
    ends: list[tuple[Block, dict[int, Any]]] = []
    while len(ends) < 2:
        with places.inside(block := Block(tracer.writer.block)):
            yield not ends
        after = places.contents()
        ends = [] if places.grew(after) else [*ends, (block, after)]
    sides = [places.before | after for _, after in ends]
    returned = [RETURNED in cells and side[id(cells[RETURNED])] is True for side in sides]
    if returned[0] != returned[1]:  # the variables of a branch that has returned are of no more use
        gone = {id(cell) for name, cell in cells.items() if not name.startswith("_sampan_")}
        sides[returned[1]] |= dict.fromkeys(gone, UNSET)
    pattern = {}
    for key, (name, _) in places.all.items():
        a, b = sides[0][key], sides[1][key]
        unchanged = any(x is UNSET for x in (a, b)) and any(x is places.before[key] is not UNSET for x in (a, b))
        pattern[key] = places.before[key] if unchanged else _pattern(name, a, b)
    results = []
    for (block, _), side, holds in zip(ends, sides, (condition, ~condition)):
        results.append([tracer.variable("cond", type_) for type_ in _joins(pattern)])
        with _writing(block):
            for target, value in zip(results[-1], _collected(pattern, _as_it_ended(side, side)), strict=True):
                _assign(target.name, value)
        _run("conditional_block", "Cond", holds, block, is_scalar_condition=True)
    mask = cast(condition, dtype=dtypes.int32)
    chosen = [
        emit("select_input", erased(yes.type), X=[tracer.handle(no), tracer.handle(yes)], Mask=mask)
        for yes, no in zip(*results)
    ]
    places.store(_filled(pattern, iter(chosen)))


def repeated(first: Any, test: Callable[[], Any], cells: Mapping[str, types.CellType]) -> Iterator[None]:
    """Yields for the body of a loop to be run, until what it carries is settled. `first` is what `test` gave last."""
    tracer, places = exporter(), _Places(cells)
    first = first if isinstance(first, EngineTensor) else scalar(bool(first), dtypes.bool_)
    pattern = dict(places.before)
    for _ in range(_MOST_ATTEMPTS):
        carried = [tracer.variable("while", type_) for type_ in _joins(pattern)]
        with places.inside(block := Block(tracer.writer.block)):
            # The body gets copies, so that the new values are assigned all at once, even if two are swapped.
            copies = [emit("assign", erased(value.type), X=tracer.handle(value)) for value in carried]
            places.store(_filled(pattern, iter(copies)))
            yield
            again = test()
            again = truth(again) if isinstance(again, EngineTensor) else scalar(bool(again), dtypes.bool_)
        after = places.contents()
        if places.grew(after):
            pattern = dict(places.before)
            continue
        old = places.before | pattern
        pattern = {key: _pattern(name, old[key], after[key]) for key, (name, _) in places.all.items()}
        if _outline(old) == _outline(pattern):
            break
    else:
        raise refusal("a loop", "its variables change their form in every pass.")
    condition = tracer.variable("while_condition", TensorType((), dtypes.bool_))
    for inner, holds, contents in ((tracer.writer.block, truth(first), places.before), (block, again, after)):
        with _writing(inner):
            values = _collected(pattern, _as_it_ended(contents, contents))
            for target, value in zip([*carried, condition], [*values, holds], strict=True):
                _assign(target.name, value)
    _run("while", "Condition", tracer.handle(condition), block, is_test=False)
    places.store(_filled(pattern, (tracer.handle(tracer.named(value.name, erased(value.type))) for value in carried)))


def _outline(pattern: Mapping[int, Any]) -> list[list[Any]]:
    """What another pass of a loop's body could see to be different."""
    return [
        [leaf.type if type(leaf) is _Join else type(leaf) is Clash for leaf in _leaves(pattern[key])]
        for key in sorted(pattern)
    ]


def cond(condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    if not is_undecided(condition):
        return yes() if condition else no()
    result = types.CellType()
    for taken in branches(condition, {RESULT: result}):
        result.cell_contents = yes() if taken else no()
    return result.cell_contents


def while_loop(test: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    cell = types.CellType(state)
    for _ in repeated(test(state), lambda: test(cell.cell_contents), {"of the loop": cell}):
        cell.cell_contents = step(cell.cell_contents)
    return cell.cell_contents
