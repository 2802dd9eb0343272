"""Every op's one definition, a file per family.

The ops that the engine itself builds on are listed here. Import any other from its family's module.
"""

from sampan._engine.ops.arithmetic import add, divide, multiply, subtract
from sampan._engine.ops.basic import arranged, cast, constant, copy, iota
from sampan._engine.ops.reductions import sum_like
from sampan._engine.ops.rows import add_rows, embedding, take_rows
from sampan._engine.ops.shapes import assign, concat, expand, full_like, replace_view, reshape, subscript, transpose

__all__ = [
    "add",
    "add_rows",
    "arranged",
    "assign",
    "cast",
    "concat",
    "constant",
    "copy",
    "divide",
    "embedding",
    "expand",
    "full_like",
    "iota",
    "multiply",
    "replace_view",
    "reshape",
    "subscript",
    "subtract",
    "sum_like",
    "take_rows",
    "transpose",
]
