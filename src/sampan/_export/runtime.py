"""What rewritten source calls in place of Python's own statements and operators. `rewriting.py` names these."""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, ValuesView
from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._export import control, places
from sampan._export.arrays import TensorArray
from sampan._export.builtins import Counted, all_of, any_of
from sampan._export.control import cond as cond
from sampan._export.control import is_undecided, truth
from sampan._export.places import Clash, cells_of, scope_of
from sampan._export.symbols import Traced
from sampan._export.tracer import Refusal

_MOST_UNROLLED = 32  # passes that are left of a `for` over a range, once a tensor may have ended it

# Statements


def branches(test: Any, variables: Callable[[], Any]) -> Iterable[bool]:
    test = test.length() if type(test) is TensorArray else test
    return control.branches(test, scope_of(variables)) if is_undecided(test) else [bool(test)]


def unless(name: str, variables: Callable[[], Any]) -> Iterator[bool]:
    """The branches of `if not flag`, in each of which the flag is known."""
    flag = cells_of(variables)[name]
    for taken in branches(negated(flag.cell_contents), variables):
        flag.cell_contents = not taken
        yield taken


def passes(test: Callable[[], Any], stop: str, variables: Callable[[], Any]) -> Iterator[None]:
    """Python runs the loop for as long as no tensor has a say."""
    cells = scope_of(variables)

    def goes_on() -> Any:
        return both(negated(cells[stop].cell_contents), test)

    while not isinstance(holds := goes_on(), Traced):
        if not holds:
            return
        yield
    for _ in control.repeated(holds, goes_on, cells):
        for flag in cells.keys() & {stop, places.RETURNED}:  # or the pass would not have begun
            cells[flag].cell_contents = False
        yield


def items(sequence: Any, stop: str, variables: Callable[[], Any]) -> Iterator[Any]:
    cells = scope_of(variables)
    if (counted := Counted.of(sequence)) is None:
        rest = iter(sequence)
        for at in itertools.count():
            if is_undecided(stopped := cells[stop].cell_contents):
                if isinstance(sequence, range) and len(left := sequence[at:]) > _MOST_UNROLLED:
                    break
                if isinstance(sequence, itertools.count):
                    raise errors.NotKnownYet("a tensor ends this endless `for`. Write it with `while`.")
            elif stopped:
                return
            if (item := next(rest, places.UNSET)) is places.UNSET:
                return
            yield from (item for taken in unless(stop, variables) if taken)
        counted = Counted(len(left), lambda at: left.start + at * left.step)
    position = cells["_sampan_position"] = types.CellType(0)

    def goes_on() -> Any:
        return both(negated(cells[stop].cell_contents), lambda: position.cell_contents < counted.count)

    for _ in control.repeated(goes_on(), goes_on, cells):
        for flag in cells.keys() & {stop, places.RETURNED}:
            cells[flag].cell_contents = False
        yield counted.item(position.cell_contents)
        position.cell_contents += 1


def may_hold(test: Callable[[], Any]) -> bool:
    """For `assert`. What only a run can tell is not checked."""
    with contextlib.suppress(errors.NotKnownYet):
        return is_undecided(value := test()) or bool(value)
    return True


def surely(test: Any) -> bool:
    """For an `if` that only raises, which is a check as `assert` is."""
    return not (is_undecided(test) or type(test) is TensorArray) and bool(test)


def caught() -> None:
    """Begins each `except`. One that dealt with a refusal would export a path that eager mode never takes."""
    if isinstance(error := sys.exc_info()[1], errors.NotKnownYet | Refusal):
        raise error


# Expressions


def _selects(first: Any, other: Any, ending: bool) -> bool:
    """Whether the value may matter and not only its truth, as in `n // 2 or 1`."""
    if first.dtype is dtypes.bool_:
        return False
    if isinstance(other, EngineTensor):
        return other.ndim == first.ndim
    return type(other) in (int, float) and bool(ending or other)


def _either_of(condition: Any, yes: Any, no: Any) -> Any:
    return cond(condition, lambda: yes, lambda: no)


def _chained(first: Any, rest: Iterable[Callable[[], Any]], ending: bool) -> Any:
    """`and` ends at what is false, and `or` at what is true. After a tensor, every operand is computed."""
    for operand in rest:
        if not is_undecided(first):
            if bool(first) is ending:
                return first
            first = operand()
        elif _selects(first, other := operand(), ending):
            first = _either_of(first, *((first, other) if ending else (other, first)))
        elif is_undecided(other):
            first = truth(first) | truth(other) if ending else truth(first) & truth(other)
        elif bool(other) is ending:
            return other
    return first


def both(first: Any, *rest: Callable[[], Any]) -> Any:
    return _chained(first, rest, False)


def either(first: Any, *rest: Callable[[], Any]) -> Any:
    return _chained(first, rest, True)


def negated(value: Any) -> Any:
    value = value.length() if type(value) is TensorArray else value
    return ~truth(value) if is_undecided(value) else not value


def equal(a: Any, b: Any) -> Any:
    """`==`, which also compares shapes that hold unknown extents."""
    kind = list if isinstance(a, list) else tuple
    if not (isinstance(a, kind) and isinstance(b, kind) and any(map(is_undecided, (*a, *b)))):
        return a == b
    return len(a) == len(b) and all_of([equal(m, n) for m, n in zip(a, b) if m is not n])


def unequal(a: Any, b: Any) -> Any:
    return negated(equal(a, b)) if isinstance(a, list | tuple) and any(map(is_undecided, (*a, *_listed(b)))) else a != b


def among(item: Any, container: Any) -> Any:
    """`in`. A set or a dict is gone through too, since an extent that is not known has no hash to be found by."""
    plain = isinstance(container, list | tuple | range | Set | Mapping | ValuesView)
    if plain and any(map(is_undecided, (item, *_listed(item), *_listed(container)))):
        return any_of(item is each or equal(item, each) for each in container)
    return item in container


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def settled(value: Any) -> Any:
    """For `is`, which a value cannot refuse by itself."""
    return value.fail() if type(value) is Clash else value
