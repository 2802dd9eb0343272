"""Finds where syntax trees use names under `paddle`, through imports and aliases and by Python's rules of scope."""

from __future__ import annotations

import ast
import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

CALLED = "()"  # among a name's members: the result of calling what comes before
LOAD, STORE, IMPORT = "load", "store", "import"
_Failures = frozenset[type[Exception]]
_ROOTS = ("paddle", "sampan")
_ABSENCES = frozenset({AttributeError, ImportError})
_FAILURES = _ABSENCES | {NotImplementedError}
_CAUGHT = {  # the failures that a handler takes, by the name that it gives
    "BaseException": _FAILURES, "Exception": _FAILURES, "AttributeError": {AttributeError},
    "ImportError": {ImportError}, "ModuleNotFoundError": {ImportError},
    "NotImplementedError": {NotImplementedError}, "RuntimeError": {NotImplementedError},
}  # fmt: skip
_EXITS = ("exit", "_exit", "quit")
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_LONGEST = 12  # members; a longer chain is of calls, and tells nothing more


class Name(NamedTuple):
    """A module under `paddle` that is imported, and the attributes that are then taken."""

    module: tuple[str, ...]
    members: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join(["paddle", *self.module, *self.members])


class Use(NamedTuple):
    name: Name
    place: str
    kind: str
    caught: _Failures  # the failures that the program is ready for


class _Scope:
    """For each variable, all that is ever bound to it: a Name, an expression with its scope, or None for the rest."""

    def __init__(self, parent: _Scope | None = None, is_class: bool = False) -> None:
        self.parent, self.is_class = parent, is_class
        self.bound: dict[str, list[Name | tuple[ast.expr, _Scope] | None]] = collections.defaultdict(list)
        self.outer: dict[str, _Scope] = {}  # where global and nonlocal variables live
        self.known: dict[str, list[Name]] = {}

    def bind(self, variable: str, meaning: Name | tuple[ast.expr, _Scope] | None = None) -> None:
        self.outer.get(variable, self).bound[variable].append(meaning)

    def chain(self) -> Iterator[_Scope]:
        scope: _Scope | None = self
        while scope is not None:
            if scope is self or not scope.is_class:
                yield scope
            scope = scope.parent

    def variable(self, variable: str) -> list[Name]:
        """One that is also bound to something else, as `nn` may be to torch's, cannot be held against Paddle."""
        if (owner := next((scope for scope in self.chain() if variable in scope.bound), None)) is None:
            return []
        if variable not in owner.known:
            bound = owner.bound[variable]
            owner.known[variable] = [name for name in bound if isinstance(name, Name)]  # for `x = x.y`
            each = [[] if x is None else [x] if isinstance(x, Name) else x[1].meanings(x[0]) for x in bound]
            imports = owner.known[variable]
            owner.known[variable] = list(dict.fromkeys(name for names in each for name in names))[:_LONGEST]
            if not all(each):
                owner.known[variable] = imports if None not in bound or owner.parent is None else []
        return owner.known[variable]

    def meanings(self, node: ast.expr) -> list[Name]:
        members: list[str] = []
        while not isinstance(node, ast.Name):
            if isinstance(node, ast.Attribute):
                member, node = node.attr, node.value
            elif not isinstance(node, ast.Call):
                return []
            elif _called(node) == "import_module" and (module := _module(_text(node, 0))):
                return [module._replace(members=tuple(reversed(members)))]
            elif _called(node) == "getattr" and len(node.args) == 2 and (text := _text(node, 1)):
                member, node = text, node.args[0]
            else:
                member, node = CALLED, node.func
            members.append(member)
        found = [Name(name.module, (*name.members, *reversed(members))) for name in self.variable(node.id)]
        return [name for name in found if len(name.members) <= _LONGEST]


def _module(dotted: str | None) -> Name | None:
    root, *rest = (dotted or "").split(".")
    return Name(tuple(rest)) if root in _ROOTS and all(map(str.isidentifier, rest)) else None


def _last_word(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _called(node: ast.AST) -> str | None:
    return _last_word(node.func) if isinstance(node, ast.Call) else None


def _text(call: ast.Call, at: int) -> str | None:
    given = call.args[at] if at < len(call.args) else None
    return given.value if isinstance(given, ast.Constant) and isinstance(given.value, str) else None


class _Guard(NamedTuple):
    """What stands between a line and its failure."""

    handled: _Failures = frozenset()
    probes: tuple[tuple[ast.expr, _Scope], ...] = ()  # what `hasattr` was asked about
    never_runs: bool = False

    def caught(self) -> _Failures:
        """`hasattr` is true of a refused name, and says nothing of Paddle if it asks about something else."""
        if self.never_runs:
            return _FAILURES
        return self.handled | _ABSENCES if any(scope.meanings(x) for x, scope in self.probes) else self.handled

    def handling(self, types: Iterable[ast.expr | None]) -> _Guard:
        words = [word for x in types for word in (map(_last_word, ast.walk(x)) if x else ["BaseException"])]
        return self._replace(handled=self.handled.union(*[_CAUGHT.get(word or "", ()) for word in words]))

    def after(self, test: ast.expr, scope: _Scope) -> _Guard:
        """For the code that runs only if the test is true."""
        tests = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
        asked = [x.args[0] for x in tests if isinstance(x, ast.Call) and _called(x) == "hasattr" and x.args]
        never_runs = self.never_runs or "TYPE_CHECKING" in map(_last_word, tests)
        return _Guard(self.handled, (*self.probes, *[(x, scope) for x in asked]), never_runs)


def _goes_on(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return not isinstance(last, ast.Raise) and not (isinstance(last, ast.Expr) and _called(last.value) in _EXITS)


def _guards(node: ast.AST, scope: _Scope, guard: _Guard) -> dict[ast.AST, _Guard]:
    """The children whose guard is not that of the node."""
    if isinstance(node, ast.Try):
        return dict.fromkeys(node.body, guard.handling(each.type for each in node.handlers if _goes_on(each)))
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items]
        types = [x for call in calls if isinstance(call, ast.Call) and _called(call) == "suppress" for x in call.args]
        return dict.fromkeys(node.body, guard.handling(types))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):  # it is called once the `try` has ended
        return dict.fromkeys(node.body, guard._replace(handled=frozenset()))
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return {later: (guard := guard.after(test, scope)) for test, later in itertools.pairwise(node.values)}
    if isinstance(node, ast.If | ast.IfExp):
        test, branch = node.test, node.body
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test, branch = test.operand, node.orelse
        return dict.fromkeys(branch if isinstance(branch, list) else [branch], guard.after(test, scope))
    return {}


def _assigned(node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Each variable with its value, where the syntax pairs them."""
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        pairs: Iterable[tuple[ast.expr, ast.expr | None]] = [(target, node.value)]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            plain = not any(isinstance(x, ast.Starred) for x in (*target.elts, *node.value.elts))
            pairs = zip(target.elts, node.value.elts) if plain else ()
        yield from ((variable, value) for variable, value in pairs if isinstance(variable, ast.Name) and value)


def _imports(node: ast.Import | ast.ImportFrom, scope: _Scope, exports: Callable[[Name], Iterable[str]]) -> Iterator[
    tuple[Name, int]
]:  # fmt: skip
    """Binds the variables, and gives each name with its line."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            name = _module(alias.name)
            scope.bind(alias.asname or alias.name.partition(".")[0], name if alias.asname else name and Name(()))
        elif (name := None if node.level else _module(node.module)) and alias.name == "*":
            for exported in exports(name):
                scope.bind(exported, Name(name.module, (exported,)))
        else:
            name = name and Name(name.module, (alias.name,))
            scope.bind(alias.asname or alias.name, name)
        if name:
            yield name, alias.lineno


def _enter(node: ast.AST, scope: _Scope) -> tuple[_Scope, list[ast.AST]]:
    """Notes what the node binds. Returns the scope that it opens, and the children that are in that."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
        scope.bind(node.name)
    if isinstance(node, ast.Global | ast.Nonlocal):
        outer = list(scope.chain())[1:] or [scope]
        scope.outer |= dict.fromkeys(node.names, outer[-1 if isinstance(node, ast.Global) else 0])
    if isinstance(node, _COMPREHENSIONS):
        return _Scope(scope), list(ast.iter_child_nodes(node))
    if not isinstance(node, _FUNCTIONS | ast.ClassDef):
        return scope, []
    inner = _Scope(scope, isinstance(node, ast.ClassDef))
    if not isinstance(node, ast.ClassDef):
        given = node.args
        for each in filter(None, [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]):
            inner.bind(each.arg)
    return inner, list(node.body) if isinstance(node.body, list) else [node.body]


def find(trees: Mapping[str, ast.Module], exports: Callable[[Name], Iterable[str]]) -> list[Use]:
    """The trees, each under its place, share their globals as the cells of a notebook do."""
    top, found = _Scope(), list[tuple[Name | tuple[ast.expr, _Scope], int, int, str, _Guard]]()
    for number, tree in enumerate(trees.values()):
        # Generated code nests too deep to recurse.
        pending: list[tuple[ast.AST, _Scope, _Guard]] = [(tree, top, _Guard())]
        seen: set[ast.AST] = set()  # parts of a longer name, and targets that are bound already
        while pending:
            node, scope, guard = pending.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                found += [(name, number, line, IMPORT, guard) for name, line in _imports(node, scope, exports)]
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
                for target, value in _assigned(node):
                    seen.add(target)
                    if not isinstance(value, ast.Constant):  # as in `except ImportError: paddle = None`
                        # Under a guard, the variable may never get this value.
                        scope.bind(target.id, (value, scope) if guard == _Guard() else None)
                    elif scope.parent is not None:
                        scope.outer.get(target.id, scope).bound.setdefault(target.id, [])
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                if node not in seen:
                    scope.bind(node.id)
            elif isinstance(node, ast.Name | ast.Attribute | ast.Call):
                stores = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                is_name = not isinstance(node, ast.Call) or _called(node) in ("getattr", "import_module")
                if node not in seen and is_name:
                    line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno
                    kind = STORE if stores else IMPORT if _called(node) == "import_module" else LOAD
                    found.append(((node, scope), number, line or 0, kind, guard))
                if isinstance(node, ast.Attribute) and not isinstance(node.value, ast.Call):
                    seen.add(node.value)
            inner, inside = _enter(node, scope)
            nested, guards = set(inside), _guards(node, scope, guard)
            children = reversed(list(ast.iter_child_nodes(node)))
            pending += [(child, inner if child in nested else scope, guards.get(child, guard)) for child in children]
    places = list(trees)
    return [
        Use(name, f"{places[number]}:{line}", kind, guard.caught())
        for what, number, line, kind, guard in sorted(found, key=lambda each: each[1:3])
        for name in ([what] if isinstance(what, Name) else what[1].meanings(what[0]))
    ]
