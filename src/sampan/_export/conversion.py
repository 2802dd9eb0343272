"""Which functions are rewritten for an export, and what their rewritten source calls."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import itertools
import linecache
import math
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import sampan
from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._export import control, places
from sampan._export.arrays import TensorArray
from sampan._export.control import cond as cond
from sampan._export.control import is_undecided, truth
from sampan._export.extents import is_pending
from sampan._export.places import Clash, cells_of, scope_of
from sampan._export.rewriting import RUNTIME, Rewriter
from sampan._export.symbols import Traced, for_user
from sampan._export.tracer import Refusal
from sampan.jit import api
from sampan.nn.layer.layers import Layer

_MOST_UNROLLED = 32  # passes that are left of a `for` over a range, once a tensor may have ended it


class _Session(threading.local):
    layers: dict[int, tuple[Layer, dict[str, Any], dict[str, Any]]]
    codes: dict[types.CodeType, types.CodeType | None]
    sources: dict[str, Any]


_session = _Session()


@contextlib.contextmanager
def session(layer: Layer | None) -> Iterator[None]:
    """Afterwards, every layer that was called has its attributes back, whatever its forward put there."""
    _session.layers, _session.codes, _session.sources = {}, {}, {}
    try:
        if layer is not None:
            prepare(layer)
        yield
    finally:
        for each, attributes, contents in _session.layers.values():
            for name, content in contents.items():  # first, since a table that is cleared removes its shortcuts
                places.put(attributes[name], content)
            vars(each).clear()
            vars(each).update(attributes)
        vars(_session).clear()


def prepare(root: Layer) -> None:
    """The library's own containers call their layers directly, so each is given its rewritten forward beforehand."""
    for layer in root.sublayers(include_self=True) if id(root) not in _session.layers else ():
        if id(layer) not in _session.layers:
            places.forget_shortcuts(layer)
            attributes = dict(vars(layer))
            contents = {name: places.content_of(x) for name, x in attributes.items() if isinstance(x, list | dict)}
            _session.layers[id(layer)] = layer, attributes, contents
            if (forward := converted(layer.forward)) != layer.forward:
                vars(layer)["forward"] = forward
            vars(layer)["training"] = False
            for hooks in (layer._forward_pre_hooks, layer._forward_post_hooks):
                hooks.update({key: converted(hook) for key, hook in hooks.items()})


def _definitions(node: ast.AST, owner: str = "_") -> Iterator[tuple[Any, str]]:
    """Each function, with the class by which its private names are mangled."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.Lambda):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def _source_of(function: types.FunctionType) -> tuple[Any, str] | None:
    code = function.__code__
    if code.co_filename not in _session.sources:
        lines = linecache.getlines(code.co_filename, function.__globals__)
        try:
            _session.sources[code.co_filename] = list(_definitions(ast.parse("".join(lines))))
        except SyntaxError:
            _session.sources[code.co_filename] = []
    found = [
        (node, owner)
        for node, owner in _session.sources[code.co_filename]
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
        and len(node.args.posonlyargs + node.args.args) == code.co_argcount
    ]
    return found[0] if len(found) == 1 else None


def _rewritten(function: types.FunctionType) -> types.CodeType | None:
    """Compiled inside a function that has the same free variables. None, if the source is not to be had."""
    if (source := _source_of(function)) is None:
        return None
    code, node = function.__code__, copy.deepcopy(source[0])
    receiver = code.co_varnames[0] if "__class__" in code.co_freevars and code.co_argcount else None
    node = Rewriter(node, receiver=receiver).rewritten()
    node.decorator_list, node.args.defaults, node.args.kw_defaults = [], [], [None] * len(node.args.kwonlyargs)
    # A class of the same name would hide the real one, and leading underscores play no part in mangling.
    module: Any = ast.parse(f"def outer({', '.join((RUNTIME, *code.co_freevars))}):\n class ___{source[1]}: pass")
    module.body[0].body[0].body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    made = compile(ast.fix_missing_locations(module), code.co_filename, "exec")
    for _ in range(3):
        made = [each for each in made.co_consts if isinstance(each, types.CodeType)][-1]
    return made if set(made.co_freevars) <= {RUNTIME, *code.co_freevars} else None


def _rebuilt(function: types.FunctionType, code: types.CodeType, /, **cells: Any) -> types.FunctionType:
    given = cells_of(function) | {name: types.CellType(value) for name, value in cells.items()}
    closure = tuple(given[name] for name in code.co_freevars)
    twin = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def converted(function: Any) -> Any:
    """What to call in place of `function`."""
    if isinstance(function, Layer):
        prepare(function)
    if isinstance(function, api._StaticFunction):
        return converted(function.dygraph_function)
    if isinstance(function, types.MethodType):
        if isinstance(function.__self__, Layer):
            prepare(function.__self__)
        return types.MethodType(converted(function.__func__), function.__self__)
    if type(function) is functools.partial:
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if isinstance(function, type | types.BuiltinFunctionType):
        return _BUILTINS.get(function, function) if function.__module__ in ("builtins", "math") else function
    if not isinstance(function, types.FunctionType):
        special = inspect.getattr_static(type(function), "__call__", None)
        return types.MethodType(converted(special), function) if isinstance(special, types.FunctionType) else function
    code, module = function.__code__, function.__globals__.get("__name__", "")
    if RUNTIME in code.co_freevars or function in api._left_alone or module in api._ignored_modules:
        return function
    if module.partition(".")[0] in places.LIBRARIES:  # it may wrap a user's function, as no_grad's does
        inner = getattr(function, "__wrapped__", None)
        if inner is None or (twin := converted(inner)) is inner:
            return function
        holders = [name for name, cell in cells_of(function).items() if places.content_of(cell) is inner]
        return _rebuilt(function, code, **dict.fromkeys(holders, twin))
    if code not in _session.codes:
        _session.codes[code] = _rewritten(function)
    rewritten = _session.codes[code]
    return function if rewritten is None else _rebuilt(function, rewritten, **{RUNTIME: sys.modules[__name__]})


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


class _Counted:
    """A sequence whose length only a run will tell."""

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count, self.item = count, item

    def __iter__(self) -> Iterator[Any]:
        raise errors.NotKnownYet(
            "a tensor decides the length of this sequence, so only a `for` statement can go over it."
        )

    @staticmethod
    def of(sequence: Any) -> _Counted | None:
        if type(sequence) is TensorArray or (isinstance(sequence, Traced) and is_pending(sequence._type.shape[:1])):
            return _Counted(_len(sequence), cast(Any, sequence).__getitem__)
        return sequence if type(sequence) is _Counted else None


def items(sequence: Any, stop: str, variables: Callable[[], Any]) -> Iterator[Any]:
    cells = scope_of(variables)
    if (counted := _Counted.of(sequence)) is None:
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
        counted = _Counted(len(left), lambda at: left.start + at * left.step)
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
    return len(a) == len(b) and _all([equal(m, n) for m, n in zip(a, b) if m is not n])


def unequal(a: Any, b: Any) -> Any:
    return negated(equal(a, b)) if isinstance(a, list | tuple) and any(map(is_undecided, (*a, *_listed(b)))) else a != b


def among(item: Any, container: Any) -> Any:
    """`in`. A set is gone through too, since an extent that is not known has no hash to be found by."""
    plain = isinstance(container, list | tuple | set | frozenset | range)
    if plain and any(map(is_undecided, (item, *_listed(item), *_listed(container)))):
        return _any(item is each or equal(item, each) for each in container)
    return item in container


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _all(values: Iterable[Any]) -> Any:
    return _settling(values, False)


def _any(values: Iterable[Any]) -> Any:
    return _settling(values, True)


def _settling(values: Iterable[Any], ending: bool) -> Any:
    result: Any = not ending
    for value in values:
        if is_undecided(value):
            result = truth(value) | result if ending else truth(value) & result
        elif bool(value) is ending:
            return ending
    return result


def settled(value: Any) -> Any:
    """For `is`, which a value cannot refuse by itself."""
    return value.fail() if type(value) is Clash else value


def _len(value: Any) -> Any:
    if isinstance(value, Traced) and value.ndim:
        return for_user(value._type.shape[0])
    return value.length() if type(value) is TensorArray else value.count if type(value) is _Counted else len(value)


def _range(*bounds: Any) -> Any:
    if not any(map(is_undecided, bounds)):
        return range(*bounds)
    start, stop, step = (_int(n) for n in ((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]))
    return _Counted(stop if len(bounds) == 1 else -((start - stop) // step), lambda at: start + at * step)


def _enumerate(iterable: Any, start: int = 0) -> Any:
    if (counted := _Counted.of(iterable)) is None:
        return enumerate(iterable, start)
    return _Counted(counted.count, lambda at: (start + at, counted.item(at)))


def _zip(*sequences: Any, **options: Any) -> Any:
    if not any(map(_Counted.of, sequences)):
        return zip(*sequences, **options)
    parts = [_Counted.of(each) or _Counted(len(each), each.__getitem__) for each in sequences]
    count = functools.reduce(_BUILTINS[min], [part.count for part in parts])
    return _Counted(count, lambda at: tuple(part.item(at) for part in parts))


def _reversed(sequence: Any) -> Any:
    if (counted := _Counted.of(sequence)) is None:
        return reversed(sequence)
    return _Counted(counted.count, lambda at: counted.item(counted.count - 1 - at))


def _number(kind: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        return args[0].astype(dtype).reshape([]) if args and is_undecided(args[0]) else kind(*args, **kwargs)

    return convert


def _extreme(plain: Callable[..., Any], name: str) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        values = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        if kwargs or len(values) < 2 or not any(map(is_undecided, values)):
            return plain(*args, **kwargs)
        tensors = [x if isinstance(x, EngineTensor) else sampan.to_tensor(x) for x in values]
        return functools.reduce(getattr(sampan, name), tensors)

    return choose


def _on_tensors(plain: Callable[[Any], Any], function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(_BUILTINS[float](x)) if is_undecided(x) else plain(x)


_int = _number(int, dtypes.int64)
_BUILTINS: dict[Any, Callable[..., Any]] = {
    len: _len, range: _range, enumerate: _enumerate, zip: _zip, reversed: _reversed, int: _int,
    float: _number(float, dtypes.float32), bool: _number(bool, dtypes.bool_), min: _extreme(min, "minimum"),
    max: _extreme(max, "maximum"), all: _all, any: _any, math.sqrt: _on_tensors(math.sqrt, sampan.sqrt),
    math.floor: _on_tensors(math.floor, lambda x: _int(x.floor())),
    math.ceil: _on_tensors(math.ceil, lambda x: _int(x.ceil())),
}  # fmt: skip
