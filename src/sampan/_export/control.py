"""Branches and loops on tensors.

Both are generators that their caller loops over, running the code once for each item. Meanwhile they watch the
caller's variables (as cells), the lists, dicts and attributes behind those, and tensors that are changed in place.
What differs afterwards becomes a result of the op.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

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
from sampan._export.places import NUMBERS, RESULT, RETURNED, UNSET, Clash, Join, Places, items_of, nested, writing
from sampan._export.symbols import Traced, exporter
from sampan._export.tracer import emit, refusal
from sampan._export.writer import Block
from sampan._formats.program_desc import OpDesc, VarKind
from sampan.base._deferred import merged
from sampan.tensor._promotion import _with_number, dtype_of_number, widest

_MOST_ATTEMPTS = 20


def is_undecided(value: Any) -> bool:
    return isinstance(value, Traced) and value._value.constant is None


def truth(value: Any) -> Any:
    """A tensor of one element as a 0-D boolean."""
    if value._type.size not in (1, UNKNOWN):
        raise refusal("a condition", f"it must have one element, but is {value._type}. Use any() or all().")
    return reshape(cast(value, dtype=dtypes.bool_), shape=())


# Patterns: a nest in which what differs is a Join.


def _type_of(value: Any) -> Any:
    return value.type if type(value) is Join else erased(value._type) if isinstance(value, EngineTensor) else None


def _pattern(name: str, a: Any, b: Any) -> Any:
    a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
    if a is b or type(a) is Clash or type(b) is Clash:
        return b if type(b) is Clash and type(a) is not Clash else a
    if a is UNSET or b is UNSET:
        a = b if a is UNSET else a
        if _joins(inner := [_pattern(name, UNSET, item) for item in items_of(a) or ()]):
            return nested(a, inner)
        if type(a) is TensorArray and not exporter().writer.sees(a):
            return Clash(name, "a list", "another")
        return Join(_type_of(a)) if isinstance(a, Traced) else a
    if isinstance(a, dict) and isinstance(b, dict):
        keys = {**a, **b}
        return {key: _pattern(f"{name}[{key!r}]", a.get(key, UNSET), b.get(key, UNSET)) for key in keys}
    first, second = items_of(a), items_of(b)
    if first is not None and second is not None and len(first) == len(second):
        return nested(a, [_pattern(name, *pair) for pair in zip(first, second)])
    if type(a) is type(b) and isinstance(a, (*NUMBERS, str, slice, range)) and a == b:
        return a
    kinds = [kind for x in (a, b) if (kind := _type_of(x)) is not None]
    numbers = [x for x in (a, b) if isinstance(x, NUMBERS)]
    if len(kinds) + len(numbers) < 2 or len({kind.ndim for kind in kinds}) > 1:
        return Clash(name, a, b)
    dtype = widest(kinds[0].dtype, kinds[-1].dtype) if kinds else dtype_of_number(numbers[0])
    for number in numbers:
        dtype = _with_number(dtype, next(at for at, kind in enumerate(NUMBERS) if isinstance(number, kind)))
    return Join(TensorType(merged(kinds).shape if kinds else (), dtype))


def _leaves(nest: Any) -> list[Any]:
    items = items_of(nest)
    return [nest] if items is None else [leaf for item in items for leaf in _leaves(item)]


def _joins(pattern: Any) -> list[TensorType]:
    return [leaf.type for leaf in _leaves(pattern) if type(leaf) is Join]


def _collected(pattern: Any, content: Any) -> list[Any]:
    """A tensor for each join. Where the content has none, nothing will read it, so any will do."""
    if type(pattern) is Join:
        if isinstance(content, EngineTensor):
            return [cast(content, dtype=pattern.type.dtype)]
        number = scalar(
            np.asarray(content).item() if isinstance(content, (*NUMBERS, np.generic)) else 0, pattern.type.dtype
        )
        return [expand(number, shape=tuple(1 if n == UNKNOWN else n for n in pattern.type.shape))]
    if not _joins(pattern):
        return []
    if isinstance(pattern, dict):
        parts = [content.get(key, UNSET) if isinstance(content, dict) else UNSET for key in pattern]
    else:
        parts = items_of(content) or [UNSET] * len(pattern)
    return [x for part, given in zip(items_of(pattern) or (), parts) for x in _collected(part, given)]


def _filled(pattern: Any, values: Iterator[Any]) -> Any:
    if type(pattern) is Join:
        return next(values)
    return nested(pattern, [_filled(part, values) for part in items_of(pattern) or ()]) if _joins(pattern) else pattern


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
    return nested(nest, [_as_it_ended(item, contents) for item in items_of(nest) or ()]) if changed else nest


def branches(condition: Any, cells: Mapping[str, types.CellType]) -> Iterator[bool]:
    """Yields True and False, for the two branches to be run."""
    tracer, places, condition = exporter(), Places(cells), truth(condition)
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
        with writing(block):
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
    tracer, places = exporter(), Places(cells)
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
        with writing(inner):
            values = _collected(pattern, _as_it_ended(contents, contents))
            for target, value in zip([*carried, condition], [*values, holds], strict=True):
                _assign(target.name, value)
    _run("while", "Condition", tracer.handle(condition), block, is_test=False)
    places.store(_filled(pattern, (tracer.handle(tracer.named(value.name, erased(value.type))) for value in carried)))


def _outline(pattern: Mapping[int, Any]) -> list[list[Any]]:
    """What another pass of a loop's body could see to be different."""
    return [
        [leaf.type if type(leaf) is Join else type(leaf) is Clash for leaf in _leaves(pattern[key])]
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
