"""Which functions are rewritten for an export, and how their rewritten source becomes a function again."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import linecache
import threading
import types
from collections.abc import Iterator
from typing import Any

from sampan._export import places, runtime
from sampan._export.builtins import STAND_INS
from sampan._export.places import cells_of
from sampan._export.rewriting import RUNTIME, Rewriter
from sampan.jit import api
from sampan.nn.layer.layers import Layer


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
        return STAND_INS.get(function, function) if function.__module__ in ("builtins", "math") else function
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
    return function if rewritten is None else _rebuilt(function, rewritten, **{RUNTIME: _RUNTIME})


_RUNTIME = types.SimpleNamespace(**vars(runtime), converted=converted)
