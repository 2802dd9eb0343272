"""Rewriting a function's syntax so that tensors can decide its control flow. `runtime.py` has what it then calls.

The bodies stay where they are, inside a `for` over what the runtime yields: once if a Python value decides, and for
each branch if a tensor does. A `lambda` that names a statement's variables hands the runtime their cells. `return`,
`break` and `continue` become flags, and what follows one runs only if the flag is down.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sampan._export.places import RESULT, RETURNED

RUNTIME = "_sampan_runtime"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_COMPARISONS = {ast.Eq: "equal", ast.NotEq: "unequal", ast.In: "among", ast.NotIn: "among"}


def _within(nodes: Sequence[ast.AST], *closed: type) -> Iterator[ast.AST]:
    """The nodes and all below them, except what is inside nested scopes and the `closed` kinds."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES + closed):
            yield from _within(list(ast.iter_child_nodes(node)), *closed)
        elif isinstance(node, _LOOPS):
            yield from _within(node.orelse, *closed)


def _holds(nodes: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _within(nodes))


def _leaves_loop(nodes: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _within(nodes, *_LOOPS))


def _name(name: str, context: type = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def _set(names: Sequence[str], value: Any) -> ast.stmt:
    return ast.Assign(
        [_name(name, ast.Store) for name in names], value if isinstance(value, ast.expr) else ast.Constant(value)
    )


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


def _runtime(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_name(RUNTIME), function, ast.Load()), list(arguments), [])


def _variables(*nodes: ast.AST) -> ast.Lambda:
    names = {node.id for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name)}
    names = {name for name in names if not name.startswith(("_sampan_item", RUNTIME, "__class__"))}
    return _later(ast.Tuple([_name(name) for name in sorted(names - {"super"})], ast.Load()))


def _can_wait(*nodes: ast.AST) -> bool:
    """Whether expressions mean the same inside a lambda."""
    return not _holds(nodes, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


class _Loop(NamedTuple):
    stop: str  # raised by `break` and `return`
    skip: str  # raised by those, and by `continue`


class Rewriter(ast.NodeTransformer):
    """Visits one function. Those inside it get rewriters of their own."""

    def __init__(self, function: Any, numbers: Iterator[int] | None = None, receiver: str | None = None) -> None:
        self._function, self._numbers = function, numbers or itertools.count()
        self._receiver = receiver
        self._loops: list[_Loop] = []
        self._flags_returns = False
        self._drops_checks = not _holds([function.body] if isinstance(function, ast.Lambda) else function.body, ast.Try)

    def rewritten(self) -> Any:
        function = self._function
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
        elif not _holds(function.body, ast.Yield, ast.YieldFrom):
            body, last = function.body, function.body[-1]
            self._flags_returns = _holds([s for s in body if not isinstance(s, ast.Return)], ast.Return)
            if not self._flags_returns:
                function.body = self._block(body)
                return function
            endless = isinstance(last, ast.While) and getattr(last.test, "value", None) in (True, 1)
            if not (endless and not _leaves_loop(last.body, ast.Break)):
                body = [*body, ast.copy_location(ast.Return(None), last)]
            function.body = [_set([RETURNED], False), *self._block(body), ast.Return(_name(RESULT))]
        return function

    def _inner(self, node: Any) -> Any:
        return Rewriter(node, self._numbers).rewritten()

    visit_FunctionDef = visit_Lambda = _inner

    def visit_ClassDef(self, node: ast.AST) -> Any:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    # Statements

    def _may_leave(self, statements: Sequence[ast.stmt]) -> bool:
        returns = self._flags_returns and _holds(statements, ast.Return)
        return returns or _leaves_loop(statements, ast.Break, ast.Continue)

    def _block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for at, statement in enumerate(statements):
            leaves, plainly = self._may_leave([statement]), isinstance(statement, ast.Return | ast.Break | ast.Continue)
            made = self.visit(statement)
            done += [ast.copy_location(each, statement) for each in (made if isinstance(made, list) else [made])]
            if leaves and not plainly and (rest := statements[at + 1 :]):
                done.append(ast.copy_location(self._unless(self._skip, self._block(rest)), rest[0]))
            if leaves:
                break
        return done

    @property
    def _skip(self) -> str:
        return self._loops[-1].skip if self._loops else RETURNED

    def _choice(self, source: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt]) -> ast.stmt:
        item = f"_sampan_item{next(self._numbers)}"
        return ast.For(_name(item, ast.Store), source, [ast.If(_name(item), body, orelse)], [])

    def _unless(self, flag: str, body: list[ast.stmt]) -> ast.stmt:
        return self._choice(_runtime("unless", ast.Constant(flag), _variables(_name(flag), *body)), body, [])

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        node = self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(_runtime("caught")), node))
        return node

    def visit_If(self, node: ast.If) -> Any:
        if self._drops_checks and not node.orelse and len(node.body) == 1 and isinstance(node.body[0], ast.Raise):
            return ast.If(_runtime("surely", self.visit(node.test)), node.body, [])
        test, body, orelse = self.visit(node.test), self._block(node.body), self._block(node.orelse)
        return self._choice(_runtime("branches", test, _variables(*body, *orelse)), body, orelse)

    def _looped(self, node: ast.For | ast.While, target: ast.expr, function: str, source: ast.expr) -> list[ast.stmt]:
        number = next(self._numbers)
        loop = _Loop(f"_sampan_stop{number}", f"_sampan_skip{number}")
        self._loops.append(loop)
        body = [_set([loop.skip], False), *self._block(node.body)]
        self._loops.pop()
        variables = _variables(_name(loop.stop), target, *body, *[source] * isinstance(node, ast.While))
        head = ast.For(target, _runtime(function, source, ast.Constant(loop.stop), variables), body, [])
        return [
            _set([loop.stop], False),
            head,
            *([self._unless(loop.stop, self._block(node.orelse))] if node.orelse else []),
        ]

    def visit_While(self, node: ast.While) -> Any:
        if not _can_wait(node.test):  # the test moves into the body, where it can assign
            leave = ast.If(ast.UnaryOp(ast.Not(), node.test), [*node.orelse, ast.Break()], [])
            node = ast.fix_missing_locations(
                ast.copy_location(ast.While(ast.Constant(True), [leave, *node.body], []), node)
            )
        item = _name(f"_sampan_item{next(self._numbers)}", ast.Store)
        return self._looped(node, item, "passes", _later(self.visit(node.test)))

    def visit_For(self, node: ast.For) -> Any:
        return self._looped(node, node.target, "items", self.visit(node.iter))

    def visit_Return(self, node: ast.Return) -> Any:
        value = node.value and self.visit(node.value)
        if not self._flags_returns:
            return ast.Return(value)
        return [_set([RESULT], value), _set([RETURNED, *itertools.chain(*self._loops)], True)]

    def visit_Break(self, node: ast.Break) -> Any:
        return _set(self._loops[-1], True)

    def visit_Continue(self, node: ast.Continue) -> Any:
        return _set([self._loops[-1].skip], True)

    def visit_Assert(self, node: ast.Assert) -> Any:
        return (
            ast.Assert(_runtime("may_hold", _later(self.visit(node.test))), node.msg) if _can_wait(node.test) else node
        )

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def generic_visit(self, node: ast.AST) -> Any:
        """Statements such as `with` and `try` keep their form, around rewritten blocks."""
        leaves = hasattr(node, "handlers") and self._may_leave(node.body)  # type: ignore[attr-defined]
        for field, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                block = self._block(value)
                setattr(node, field, [self._unless(self._skip, block)] if leaves and field == "orelse" else block)
            elif isinstance(value, list):
                value[:] = [self.visit(item) if isinstance(item, ast.AST) else item for item in value]
            elif isinstance(value, ast.AST):
                setattr(node, field, self.visit(value))
        return node

    # Expressions

    def visit_Call(self, node: ast.Call) -> Any:
        node = self.generic_visit(node)
        if getattr(node.func, "id", None) != "super":
            node.func = ast.copy_location(_runtime("converted", node.func), node.func)
        elif not node.args and self._receiver:  # it may now stand in a lambda, where Python could not tell these
            node.args = [_name("__class__"), _name(self._receiver)]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *rest = self.generic_visit(node).values
        function = "both" if isinstance(node.op, ast.And) else "either"
        return ast.copy_location(_runtime(function, first, *map(_later, rest)), node) if _can_wait(*rest) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        node = self.generic_visit(node)
        return ast.copy_location(_runtime("negated", node.operand), node) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        node = self.generic_visit(node)
        chosen = _runtime("cond", node.test, _later(node.body), _later(node.orelse))
        return ast.copy_location(chosen, node) if _can_wait(node.body, node.orelse) else node

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands = [node.left, *node.comparators]
        if len(node.ops) > 1 and not _holds(operands[1:-1], ast.Call, ast.NamedExpr):
            links = [
                ast.Compare(a, [op], [b]) for a, op, b in zip(map(copy.deepcopy, operands), node.ops, operands[1:])
            ]
            return self.visit(ast.copy_location(ast.BoolOp(ast.And(), list(links)), node))
        node = self.generic_visit(node)
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            node.left = ast.copy_location(_runtime("settled", node.left), node)
        elif len(node.ops) == 1 and (function := _COMPARISONS.get(type(node.ops[0]))):
            call = ast.copy_location(_runtime(function, node.left, *node.comparators), node)
            return ast.copy_location(_runtime("negated", call), node) if isinstance(node.ops[0], ast.NotIn) else call
        return node
