"""Turning a layer, a function or a Program into a ProgramDesc of Paddle 2.6's own ops.

The code runs once on symbols (`tracer.py`). Each engine op is written by its lowering, or else through its body.
"""

from sampan._export import calls as calls
from sampan._export import lowerings as lowerings
from sampan._export.models import Model, export, of_function, of_program

__all__ = ["Model", "export", "of_function", "of_program"]
