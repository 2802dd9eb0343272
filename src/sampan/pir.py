"""The names that Paddle 3 has for the parts of a Program. They serve isinstance; the interface is the legacy one."""

from sampan.base._program import Block, Program
from sampan.base._program import Operator as Operation
from sampan.base._variable import Variable as Value

__all__ = ["Block", "Operation", "Program", "Value"]
