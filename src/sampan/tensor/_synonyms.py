"""Top-level names that Paddle keeps in none of the modules beside this one. Most are PyTorch's."""

from sampan.tensor._binary import clamp, div, div_, sub, sub_
from sampan.tensor._conversion import as_tensor
from sampan.tensor._joining import cat
from sampan.tensor._logic import eq, ge, greater, le, less, lt, ne
from sampan.tensor._shapes import diagonal, permute

__all__ = [
    "as_tensor", "cat", "clamp", "diagonal", "div", "div_", "eq", "ge", "greater", "le", "less", "lt", "ne", "permute",
    "sub", "sub_",
]  # fmt: skip
