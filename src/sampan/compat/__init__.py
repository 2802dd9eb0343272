"""PyTorch's versions of the names that mean something else in Paddle."""

from sampan.compat import nn as nn
from sampan.compat._tensors import MedianRetType as MedianRetType
from sampan.compat._tensors import MinMaxRetType as MinMaxRetType
from sampan.compat._tensors import SlogdetResult as SlogdetResult
from sampan.compat._tensors import SortRetType as SortRetType
from sampan.compat._tensors import equal, max, median, min, nanmedian, seed, slogdet, sort, split, unique
from sampan.compat.proxy import disable_torch_proxy as disable_torch_proxy
from sampan.compat.proxy import enable_torch_proxy as enable_torch_proxy
from sampan.compat.proxy import use_torch_proxy_guard as use_torch_proxy_guard

__all__ = ["equal", "max", "median", "min", "nanmedian", "seed", "slogdet", "sort", "split", "unique"]
