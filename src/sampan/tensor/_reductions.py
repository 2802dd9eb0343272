from __future__ import annotations

from sampan._engine.core import dtypes
from sampan._engine.ops import reductions
from sampan.tensor._arguments import as_axes
from sampan.tensor._calling import api

__all__ = ["mean", "sum"]


@api
def sum(x, axis=None, dtype=None, keepdim=False, name=None, *, out=None):
    x = x.astype(dtype or (dtypes.int64 if x.dtype in (dtypes.bool_, dtypes.int32) else x.dtype))
    return reductions.sum_(x, axes=as_axes("sum", axis, x.ndim), keepdim=bool(keepdim))


@api
def mean(x, axis=None, keepdim=False, name=None, *, dtype=None, out=None):
    return reductions.mean(x.astype(dtype or x.dtype), axes=as_axes("mean", axis, x.ndim), keepdim=bool(keepdim))
