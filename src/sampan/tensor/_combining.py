"""Tensors made by pairing off, or choosing among, the elements of others."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import from_array, scalar
from sampan._engine.ops import basic, products, scans, shapes
from sampan.tensor._arguments import as_int, as_number, as_tensors, known_extent, known_shape
from sampan.tensor._calling import api, inplace
from sampan.tensor._points import check_index, fitted, picked
from sampan.tensor._products import plus_scaled, product
from sampan.tensor._shapes import shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["baddbmm", "baddbmm_", "cartesian_prod", "combinations", "inner", "multiplex", "vander"]


@api
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Sums of products over the last axes, for every pair of rows. A tensor of one element just multiplies."""
    left, right = known_shape(x), known_shape(y)
    if 1 in (x._type.size, y._type.size):
        return x * y
    if left[-1:] != right[-1:]:
        raise errors.invalid_argument("inner", f"shapes {list(left)} and {list(right)} must end in the same extent.")
    a, b = (shaped(each, (math.prod(shape[:-1]), shape[-1])) for each, shape in ((x, left), (y, right)))
    return shaped(product(a, products.swapped(b)), left[:-1] + right[:-1])


@api
def baddbmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """beta * input + alpha * bmm(x, y). A 2-D input has one row for each matrix."""
    if not (x.ndim == y.ndim == 3 and input.ndim in (2, 3)):
        listed = ", ".join(str(list(each.shape)) for each in (input, x, y))
        raise errors.invalid_argument("baddbmm", f"input must be 2-D or 3-D, and x and y 3-D, but they are {listed}.")
    term = product(x, y).scale(alpha)
    addend = fitted("baddbmm", input[:, None] if input.ndim == 2 else input, known_shape(term))
    return plus_scaled(term, addend, as_number("baddbmm", "beta", beta))


baddbmm_ = inplace(baddbmm)


@api
def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Row i is row i of inputs[index[i, 0]]."""
    choices = as_tensors("multiplex", "inputs", inputs)
    check_index("multiplex", index)
    if len(choices) < 2 or choices[0].ndim < 2 or known_shape(index)[1:] != (1,):
        raise errors.invalid_argument(
            "multiplex",
            f"it takes at least two inputs of at least two axes and a column of indices, but got {len(choices)} of "
            f"shape {list(choices[0].shape)} and indices of shape {list(index.shape)}.",
        )
    chosen = basic.in_range(index[:, 0], scalar(len(choices), index.dtype), call="multiplex", what="index")
    rows = basic.positions(chosen, axis=0, dtype=dtypes.int64)
    return picked("multiplex", shapes.stack(*choices, axis=0), [chosen, rows])


@api
def vander(x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None) -> Tensor:
    """A row of the powers n - 1 down to 0 for each element of a vector. By default it is square."""
    if x.ndim != 1:
        raise errors.invalid_argument("vander", f"x must be a vector, but its shape is {list(x.shape)}.")
    rows = known_extent(x, 0)
    if (n := rows if n is None else as_int("vander", "n", n)) < 0:
        raise errors.invalid_argument("vander", f"n must not be negative, but is {n}.")
    factors = ops.expand(x[:, None], shape=(rows, n))
    powers = scans.cumprod(basic.where(basic.positions(factors, axis=1, dtype=dtypes.int64) > 0, factors, 1), axis=1)
    return powers if increasing else powers.flip(1)


@api
def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A row for each way to take one element from each vector. A lone vector is returned as it is."""
    vectors = as_tensors("cartesian_prod", "x", x)
    if any(vector.ndim != 1 for vector in vectors):
        listed = [list(vector.shape) for vector in vectors]
        raise errors.invalid_argument("cartesian_prod", f"each tensor must be a vector, but the shapes are {listed}.")
    if (count := len(vectors)) == 1:
        return vectors[0]
    shape = tuple(known_extent(vector, 0) for vector in vectors)
    grids = [ops.expand(each[(..., *[None] * (count - at))], shape=shape) for at, each in enumerate(vectors, 1)]
    return shaped(shapes.stack(*grids, axis=count), (math.prod(shape), count))


@api
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None) -> Tensor:
    """A row for each choice of r elements of a vector, in the order of `itertools.combinations`."""
    if x.ndim != 1:
        raise errors.invalid_type("combinations", f"x must be a vector, but its shape is {list(x.shape)}.")
    if not isinstance(r, int) or r < 0:
        raise errors.invalid_argument("combinations", f"r must be an integer that is not negative, but is {r!r}.")
    if r == 0:
        return ops.copy(x[:0])
    extent = known_extent(x, 0)
    room = types.TensorType((math.comb(extent + (r - 1) * bool(with_replacement), r), r), dtypes.int64)
    types.check_allocation("combinations", room)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.fromiter(itertools.chain.from_iterable(choose(range(extent), r)), np.int64, room.size)
    return picked("combinations", x, [from_array(places.reshape(room.shape))])
