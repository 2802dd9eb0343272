"""Random numbers. A seed other than 0 gives the same ones in every run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._op_names.rows import CODES
from sampan.base._variable import Variable
from sampan.fluid._mode import _choice
from sampan.fluid.layers._calls import constant, declared, into, layer, legacy, numbers, shaped
from sampan.fluid.layers._shapes import _listed
from sampan.fluid.layers._shapes import shape as shape_of
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_dtype

__all__ = [
    "gaussian_random", "gaussian_random_batch_size_like", "randint", "randn", "random_crop", "randperm", "sampling_id",
    "uniform_random", "uniform_random_batch_size_like",
]  # fmt: skip


def _drawn(call: str, shape: Any, dtype: Any, known: Sequence[int] | None = None, **attrs: Any) -> Tensor:
    dtype = as_dtype(call, dtype)
    Arguments(call).require(dtype.inexact != (call == "randint"), "dtype", dtype, "of the right kind", TypeError)
    like = shaped(declared(shape) if known is None else known, dtype)
    out = legacy(call, {}, like=like, shape=_listed(shape), dtype=CODES[dtype], **attrs)
    if not (isinstance(out, Variable) or _choice.eager):
        vars(out)["_drawn"] = True  # in case the script goes on to build a Program
    return constant(out)


def uniform_random(
    shape: Any, dtype: Any = "float32", min: float = -1.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Uniform from `min` up to `max`. The shape may be, or hold, variables."""
    return _drawn("uniform_random", shape, dtype, min=float(min), max=float(max), seed=seed)


def gaussian_random(
    shape: Any, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: Any = "float32", name: str | None = None
) -> Tensor:
    """Normal. The shape may be, or hold, variables."""
    return _drawn("gaussian_random", shape, dtype, mean=float(mean), std=float(std), seed=seed)


def _batched(call: str, input: Tensor, shape: Any, source: int, target: int, dtype: Any, **attrs: Any) -> Tensor:
    known, extents = numbers(shape), numbers(shape)
    known[target], extents[target] = input.shape[source], shape_of(input)[source]
    return _drawn(call, extents, dtype, known, **attrs)


@layer
def uniform_random_batch_size_like(
    input: Tensor, shape: Sequence[int], dtype: Any = "float32", input_dim_idx: int = 0, output_dim_idx: int = 0,
    min: float = -1.0, max: float = 1.0, seed: int = 0,
) -> Tensor:  # fmt: skip
    """`uniform_random`, where one extent is taken from `input`."""
    attrs = {"min": float(min), "max": float(max), "seed": seed}
    return _batched("uniform_random", input, shape, input_dim_idx, output_dim_idx, dtype, **attrs)


@layer
def gaussian_random_batch_size_like(
    input: Tensor, shape: Sequence[int], input_dim_idx: int = 0, output_dim_idx: int = 0, mean: float = 0.0,
    std: float = 1.0, seed: int = 0, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """`gaussian_random`, where one extent is taken from `input`."""
    attrs = {"mean": float(mean), "std": float(std), "seed": seed}
    return _batched("gaussian_random", input, shape, input_dim_idx, output_dim_idx, dtype, **attrs)


def _delivered(call: str, value: Tensor, out: Tensor | None, stop_gradient: bool) -> Tensor:
    result = into(call, value, out)
    result.stop_gradient = stop_gradient
    return result


def randn(
    shape: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None, stop_gradient: bool = True,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Standard normal."""
    return _delivered("randn", gaussian_random(shape, dtype=dtype or "float32"), out, stop_gradient)


def randint(
    low: int, high: int | None = None, shape: Any = None, out: Tensor | None = None, dtype: Any = None,
    device: str | None = None, stop_gradient: bool = False, seed: int = 0, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Integers from `low` up to but not including `high`, or from 0 up to `low`."""
    low, high = (0, low) if high is None else (low, high)
    Arguments("randint").require(low < high, "high", high, f"above {low}")
    drawn = _drawn("randint", [1] if shape is None else shape, dtype or "int64", low=low, high=high, seed=seed)
    return _delivered("randint", drawn, out, stop_gradient)


def randperm(
    n: int, out: Tensor | None = None, dtype: Any = "int64", device: str | None = None, stop_gradient: bool = True,
    seed: int = 0,
) -> Tensor:  # fmt: skip
    """The integers below n in a random order."""
    Arguments("randperm").count("n", n)
    order = tensor.argsort(uniform_random([n], "float64", seed=seed))
    return _delivered("randperm", order.astype(dtype), out, stop_gradient)


@layer
def sampling_id(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, dtype: Any = "float32") -> Tensor:
    """For each row of probabilities, the first column at which their sum passes a number drawn from `min` to `max`."""
    Arguments("sampling_id").require(x.ndim == 2, "the shape of x", list(x.shape), "[rows, classes]")
    return passed_at(x, uniform_random_batch_size_like(x, [-1, 1], x.dtype, min=min, max=max, seed=seed))


def passed_at(chances: Tensor, draws: Tensor) -> Tensor:
    return (chances[:, :-1].cumsum(1) <= draws).astype("int64").sum(1)


@layer
def random_crop(x: Tensor, shape: Sequence[int], seed: int | None = None) -> Tensor:
    """A box of `shape` from the last axes, at a random place for each sample."""
    leading = x.ndim - len(shape)
    fits = leading >= 0 and all(0 < part <= whole for part, whole in zip(shape, x.shape[leading:]))
    Arguments("random_crop").require(fits, "shape", shape, f"within the last extents of {list(x.shape)}")
    samples = [shape_of(x)[at] for at in range(leading)]
    known = [*x.shape[:leading], len(shape)]
    draws = _drawn("uniform_random", [*samples, len(shape)], "float64", known, min=0.0, max=1.0, seed=seed or 0)
    for at, part in enumerate(shape):
        axis = leading + at
        starts = (draws[..., at] * (x.shape[axis] - part + 1)).astype("int64").unsqueeze(list(range(leading, x.ndim)))
        steps = tensor.arange(part).reshape([part] + [1] * (x.ndim - axis - 1))
        x = tensor.take_along_axis(x, starts + steps, axis)
    return constant(x)
