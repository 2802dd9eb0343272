"""Arithmetic, elementwise functions and reductions."""

from sampan.tensor._binary import *
from sampan.tensor._reductions import *
from sampan.tensor._unary import abs, cos, exp, log, sin, sqrt, tanh
