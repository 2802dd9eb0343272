"""Programs and their parts, and the default ones."""

from sampan.base._program import (
    Block,
    Operator,
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
    switch_main_program,
    switch_startup_program,
)
from sampan.base._variable import Parameter, Variable
from sampan.framework._mode import in_dynamic_mode as in_dygraph_mode
from sampan.nn._parameter import EagerParamBase

__all__ = [
    "Block", "EagerParamBase", "Operator", "Parameter", "Program", "Variable", "default_main_program",
    "default_startup_program", "in_dygraph_mode", "program_guard", "switch_main_program", "switch_startup_program",
]  # fmt: skip
