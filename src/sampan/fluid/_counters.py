"""Variables that count a Program's runs."""

from __future__ import annotations

from sampan._engine import ops
from sampan.base._program import default_main_program
from sampan.base._variable import Variable
from sampan.fluid._mode import building


def autoincreased_step_counter(counter_name: str | None = None, begin: int = 1, step: int = 1) -> Variable:
    """An int64 variable that grows by `step` at the start of each run, from `begin - 1`."""
    return step_counter(counter_name or "@STEP_COUNTER@", begin, step)


def step_counter(name: str, begin: int, step: int) -> Variable:
    """A count that the program's first ops advance, from `begin - 1`. Calls with one name share it."""
    builder, program = building("autoincreased_step_counter"), default_main_program()
    block = program.global_block()
    if block.has_var(name):
        return block.var(name)
    counter, start = builder.state(name, [1], "int64", begin - 1, belong_to_optimizer=True), len(block.ops)
    with program._building(program._role, block):
        ops.assign(counter, counter + int(step))
    block.ops[:] = block.ops[start:] + block.ops[:start]
    return counter
