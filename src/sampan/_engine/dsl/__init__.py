"""A small language for writing kernels. It produces LLVM IR as text and runs nothing."""

from sampan._engine.dsl.function import Function, Variable
from sampan._engine.dsl.memory import Pointer
from sampan._engine.dsl.values import V, fma, maximum, minimum, select

__all__ = ["Function", "Pointer", "V", "Variable", "fma", "maximum", "minimum", "select"]
