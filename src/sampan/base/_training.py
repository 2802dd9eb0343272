"""An optimizer's step as ops of a Program. The step itself is the eager one, seen by the builder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.base._desc import OpRole
from sampan.base._program import Operator, Program, default_main_program
from sampan.base._variable import Variable


def append_step(step: Callable[[Any], None], pairs: list[Any], startup: Program | None = None) -> list[Operator]:
    """Returns the ops that write to the scope, which `Executor.run` takes in its `fetch_list`."""
    gradients = [gradient for _, gradient in pairs if isinstance(gradient, Variable)]
    program = gradients[0].block.program if gradients else default_main_program()
    block = program.current_block()
    count = len(block.ops)
    with program._building(OpRole.Optimize, block, startup):
        step(pairs)
    lasting = {name for name, variable in program.global_block().vars.items() if variable.persistable}
    return [op for op in block.ops[count:] if not lasting.isdisjoint(op.output_arg_names)]
