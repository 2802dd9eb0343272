"""Control flow that is written as `with` blocks. What a block assigns to a variable from outside is its result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan import tensor
from sampan._engine import ops
from sampan._engine.core.types import UNKNOWN
from sampan._op_names import Description
from sampan._op_names.rows import CODES
from sampan.base._desc import names_in
from sampan.base._meaning import IF, WHILE
from sampan.base._program import Block, default_main_program
from sampan.base._variable import Variable
from sampan.fluid._mode import building, symbolic
from sampan.static.nn.control_flow import _append, _built, _check_condition

__all__ = ["IfElse", "Switch", "While"]


@contextlib.contextmanager
def child_block() -> Iterator[Block]:
    program = default_main_program()
    block = program._create_block()
    try:
        yield block
    finally:
        program._rollback()


def _start_results(block: Block) -> None:
    """A variable that only the block writes is empty, or zero, if the block does not run."""
    parent = outer = block.program.current_block()
    unset = {name for op in block.ops for name in names_in(op.desc._outputs) if name not in block.vars}
    while unset:
        unset.difference_update(name for op in outer.ops for name in names_in(op.desc._outputs))
        if outer.parent_idx < 0:
            break
        outer = block.program.blocks[outer.parent_idx]
    for variable in map(parent._var_recursive, sorted(unset)):
        if not (variable.persistable or variable.is_data):
            attrs = {"shape": [max(n, 0) for n in variable.shape], "value": 0.0, "dtype": CODES[variable.dtype]}
            variable.block._add(Description("fill_constant", {}, {"Out": [variable.name]}, attrs))


def append_loop(condition: Any, body: Block) -> None:
    _start_results(body)
    _append(WHILE, condition, sub_block=body)


def _condition(call: str, value: Any) -> Variable:
    building(call)
    _check_condition(call, "the condition", symbolic(call, "the condition", value))
    return value


class While:
    """Repeats what is built `with loop.block():` while `cond` holds. The block must assign `cond` anew."""

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        self.cond_var = _condition("While", cond)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        with child_block() as body:
            yield
        if not any(self.cond_var.name in op.output_arg_names for op in body.ops):
            raise ValueError(
                f"While: the block never assigns its condition, {self.cond_var.name}, so it could not end. Do that as "
                "in layers.less_than(i, n, cond=cond)."
            )
        append_loop(self.cond_var, body)


class Switch:
    """Inside `with Switch() as switch:`, only the first `with switch.case(...)` that holds runs, or else `default`."""

    def __init__(self, name: str | None = None) -> None:
        self.inside_scope = False
        self._undecided: Any = None  # whether no case so far holds

    def __enter__(self) -> Switch:
        building("Switch")
        self.inside_scope = True
        return self

    def __exit__(self, *exception: object) -> None:
        self.inside_scope = False

    def case(self, condition: Variable) -> contextlib.AbstractContextManager[None]:
        if not self.inside_scope:
            raise ValueError("Switch.case: it belongs inside `with Switch() as switch:`.")
        holds = _condition("Switch.case", condition).reshape([1])
        holds = holds if self._undecided is None else self._undecided & holds
        self._undecided = ~holds if self._undecided is None else self._undecided & ~holds
        return self._branch(holds)

    def default(self) -> contextlib.AbstractContextManager[None]:
        if self._undecided is None:
            raise ValueError("Switch.default: at least one case must come before it.")
        return self._branch(self._undecided)

    @staticmethod
    @contextlib.contextmanager
    def _branch(condition: Any) -> Iterator[None]:
        with child_block() as taken:
            yield
        _start_results(taken)
        _append(IF, condition, true_block=taken, false_block=_built(lambda: None)[0])


class IfElse:
    """Sends each row to one of two blocks, by `cond` of shape [N, 1]. Calling it gives the outputs, row for row."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        building("IfElse")
        mask = symbolic("IfElse", "cond", cond).reshape([UNKNOWN])
        self._rows = {side: tensor.nonzero(mask if side else ~mask).reshape([UNKNOWN]) for side in (True, False)}
        self._outputs: dict[bool, list[Any]] = {True: [], False: []}
        self._side: bool | None = None

    def _current(self, call: str) -> bool:
        if self._side is None:
            raise ValueError(f"IfElse.{call}: it belongs inside true_block() or false_block().")
        return self._side

    @contextlib.contextmanager
    def _entered(self, side: bool) -> Iterator[None]:
        if self._side is not None:
            raise ValueError("IfElse: its blocks cannot lie inside each other.")
        self._side = side
        try:
            yield
        finally:
            self._side = None

    def true_block(self) -> contextlib.AbstractContextManager[None]:
        return self._entered(True)

    def false_block(self) -> contextlib.AbstractContextManager[None]:
        return self._entered(False)

    def input(self, x: Variable) -> Any:
        """The rows of x that belong to the current block."""
        if x.lod_level:
            raise NotImplementedError(f"IfElse.input: {x.name} holds sequences, and only plain rows can be divided.")
        return tensor.gather(x, self._rows[self._current("input")])

    def output(self, *outs: Variable) -> None:
        self._outputs[self._current("output")] += [ops.copy(symbolic("IfElse.output", "each", x)) for x in outs]

    def __call__(self) -> list[Any]:
        yes, no = self._outputs.values()
        if self._side is not None or not (yes or no) or (yes and no and len(yes) != len(no)):
            raise ValueError(f"IfElse: call it after blocks with equally many outputs, not {len(yes)} and {len(no)}.")
        if not (yes and no):
            return yes or no
        order = tensor.argsort(tensor.concat(list(self._rows.values())))
        return [tensor.gather(tensor.concat(list(pair)), order) for pair in zip(yes, no)]
