"""Tensors, and the functions on them. As in Paddle, this module can also be called, like `as_tensor`."""

import sys as _sys
import types as _types
import typing as _typing

from sampan.tensor import _conversion
from sampan.tensor._idioms import softmax as softmax
from sampan.tensor._shapes import diagonal as diagonal
from sampan.tensor._signals import istft as istft
from sampan.tensor._signals import stft as stft
from sampan.tensor._size import Size as Size
from sampan.tensor._tensor import Tensor as Tensor
from sampan.tensor.array import *
from sampan.tensor.attribute import *
from sampan.tensor.creation import *
from sampan.tensor.einsum import *
from sampan.tensor.linalg import *
from sampan.tensor.logic import *
from sampan.tensor.manipulation import *
from sampan.tensor.math import *
from sampan.tensor.random import *
from sampan.tensor.search import *
from sampan.tensor.stat import *
from sampan.tensor.to_string import *


class _CallableModule(_types.ModuleType):
    def __call__(self, *args: _typing.Any, **kwargs: _typing.Any) -> Tensor:
        return _conversion.as_tensor(*args, **kwargs)

    @property
    def create_parameter(self) -> _typing.Any:
        return _sys.modules[f"{__name__}.creation"].create_parameter


_sys.modules[__name__].__class__ = _CallableModule

if not _typing.TYPE_CHECKING:  # a type checker follows the imports, but not a computed list
    _NOT_AT_THE_TOP = {
        "clamp_", "gaussian", "gaussian_", "mul_", "random_", "top_p_sampling", "uniform_random_batch_size_like",
        "add_", "ceil_", "clip_", "erfinv_", "exp_", "exponential_", "floor_", "lerp_", "put_along_axis_",
        "reciprocal_", "round_", "rsqrt_", "scale_", "sigmoid_", "sqrt_", "uniform_",
        "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "eig", "eigh", "eigvals",
        "householder_product", "lstsq", "lu", "lu_solve", "lu_unpack", "matrix_power", "multi_dot", "ormqr",
        "pca_lowrank", "pinv", "qr", "slogdet", "solve", "svd", "svd_lowrank", "svdvals",
        "array_length", "array_read", "array_write", "create_array", "create_tensor", "fill_", "fill_constant",
        "fill_diagonal_", "fill_diagonal_tensor", "fill_diagonal_tensor_", "repeat", "resize_", "set_",
        "istft", "split_with_sizes", "stft", "tensor_array_to_tensor", "zero_",
    }  # fmt: skip
    __all__ = [
        name
        for name in dir()
        if name[0] != "_" and name not in _NOT_AT_THE_TOP and not isinstance(globals()[name], _types.ModuleType)
    ]
