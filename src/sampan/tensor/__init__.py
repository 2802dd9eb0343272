"""Tensors, and the functions on them."""

from sampan.tensor._size import Size
from sampan.tensor._tensor import Tensor
from sampan.tensor.creation import *
from sampan.tensor.manipulation import *
from sampan.tensor.math import *
