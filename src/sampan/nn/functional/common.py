"""The linear map, dropout and padding."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff import inplace as _inplace
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import Pending
from sampan._engine.ops import dropout as dropout_ops
from sampan._engine.ops import losses, products
from sampan._engine.ops import padding as padding_ops
from sampan.framework._mode import exporter
from sampan.nn.functional._arguments import channel_axis, check_optional
from sampan.nn.functional._losses import fixed
from sampan.nn.functional._patches import fold, unfold
from sampan.nn.functional._resizing import interpolate, upsample
from sampan.nn.functional.distance import cosine_similarity
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis, as_ints, check_tensor
from sampan.tensor._calling import api

__all__ = [
    "alpha_dropout",
    "bilinear",
    "cosine_similarity",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "fold",
    "interpolate",
    "label_smooth",
    "linear",
    "pad",
    "unfold",
    "upsample",
    "zeropad2d",
]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """x @ weight + bias, where the weight is [in_features, out_features]."""
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and (bias is None or isinstance(bias, Tensor))):
        check_tensor("linear", "x", x)
        check_tensor("linear", "weight", weight)
        check_tensor("linear", "bias", bias)
    shape = weight._type.shape
    if len(shape) > 1 and len(x._type.shape) > 1 and (bias is None or bias._type.shape == shape[-1:]):
        return products.matmul(x, weight, bias)
    out = x @ weight
    return out if bias is None else out + bias


@api
def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """Output k of each sample is x1 @ weight[k] @ x2 + bias[0, k]."""
    check_optional("bilinear", "bias", bias)
    first, second, forms = x1._type.shape, x2._type.shape, weight._type.shape
    if not (
        len(first) == len(second) == 2
        and types.same_shape(first + second, (second[0], *forms[1:2], first[0], *forms[2:]))
    ):
        raise errors.invalid_argument(
            "bilinear",
            f"x1 [N, I] and x2 [N, J] need a weight [K, I, J], but they are {x1.shape}, {x2.shape} and {weight.shape}.",
        )
    out = ((x1 @ weight) * x2).sum(-1).transpose([1, 0])
    if bias is None:
        return ops.copy(out)
    Arguments("bilinear").require(
        types.same_shape(bias._type.shape, (1, forms[0])), "bias's shape", bias.shape, f"[1, {forms[0]}]"
    )
    return out + bias


def _probability(call: str, x: Tensor, p: Any) -> Any:
    """p as the dropout ops take it."""
    check_tensor(call, "x", x)
    dtype = dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32
    if isinstance(p, Tensor):
        return ops.cast(ops.reshape(p.detach(), shape=()), dtype=dtype)
    if type(p) is not float or not 0 <= p <= 1:
        check = Arguments(call)
        check.number("p", p)
        check.require(0 <= p <= 1, "p", p, "between 0 and 1")
    return scalar(p, dtype)


def _dropped_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    check = Arguments("dropout")
    check.require(isinstance(axis, int | list | tuple), "axis", axis, "an integer or a list of them", TypeError)
    axes = (axis,) if isinstance(axis, int) else tuple(axis)
    check.require(all(0 <= at < rank for at in axes), "axis", axis, f"at least 0 and less than x's rank, {rank}")
    return axes


@api
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zeroes elements with probability p. With `axis`, one choice is made per position along those axes.

    To keep the expected value, "upscale_in_train" divides by 1 - p in training, and "downscale_in_infer" multiplies
    by it otherwise.
    """
    chance = _probability("dropout", x, p)
    upscale = mode == "upscale_in_train"
    if not upscale:
        Arguments("dropout").choice("mode", mode, "upscale_in_train", "downscale_in_infer")
    if not isinstance(p, Tensor) and p == 0:
        return x
    if training:
        out = dropout_ops.dropout(x, generator.next_key(), chance, axes=_dropped_axes(axis, x.ndim), upscale=upscale)[0]
    elif upscale:
        return x if inplace else ops.copy(x)
    else:
        out = ops.multiply(x, ops.cast(1 - chance, dtype=x.dtype))
    if not inplace:
        return out
    _inplace.overwrite("dropout", x, out)
    return x


def _drop_channels(call: str, x: Tensor, p: float, training: bool, data_format: str, formats: Sequence[str]) -> Tensor:
    check_tensor(call, "x", x)
    check = Arguments(call)
    check.choice("data_format", data_format, *formats)
    check.require(x.ndim == len(data_format), "x's shape", x.shape, f"{len(data_format)}-D")
    return dropout(x, p, (0, data_format.index("C")), training)


@api
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels of sequences, [N, C, L] or [C, L]."""
    rank = input._type.ndim
    Arguments("dropout1d").require(rank in (2, 3), "the input's shape", input.shape, "2-D or 3-D", RuntimeError)
    return dropout(input, p, list(range(rank - 1)), training, inplace)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Drops whole channels of images."""
    return _drop_channels("dropout2d", x, p, training, data_format, ("NCHW", "NHWC"))


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Drops whole channels of volumes."""
    return _drop_channels("dropout3d", x, p, training, data_format, ("NCDHW", "NDHWC"))


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for use with SELU."""
    chance = _probability("alpha_dropout", x, p)
    return dropout_ops.alpha_dropout(x, generator.next_key(), chance, axes=tuple(range(x.ndim))) if training else x


def feature_alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """`alpha_dropout` of whole channels."""
    chance = _probability("feature_alpha_dropout", x, p)
    Arguments("feature_alpha_dropout").require(x.ndim >= 2 or not training, "x's shape", x.shape, "at least 2-D")
    return dropout_ops.alpha_dropout(x, generator.next_key(), chance, axes=(0, 1)) if training else x


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """(1 - epsilon) * label + epsilon * prior_dist, where the prior is uniform over the last axis by default."""
    check_tensor("label_smooth", "label", label)
    check_optional("label_smooth", "prior_dist", prior_dist)
    Arguments("label_smooth").require(0 <= epsilon <= 1, "epsilon", epsilon, "between 0 and 1")
    axis = as_axis("label_smooth", -1, label.ndim)
    return losses.label_smooth(label, fixed(prior_dist), axis=axis, epsilon=float(epsilon))


def _widths(rank: int, amounts: list[int], mode: str, data_format: str | None, from_left: bool) -> list[Any]:
    """A (before, after) for every axis."""
    check = Arguments("pad")
    check.require(len(amounts) % 2 == 0 and len(amounts) <= 2 * rank, "pad", amounts, f"at most {rank} pairs")
    pairs = list(zip(amounts[::2], amounts[1::2]))
    if mode == "constant" and len(pairs) == rank and from_left:
        return pairs
    if mode == "constant" and len(pairs) != rank - 2:
        return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]
    fits = 3 <= rank <= 5 and len(pairs) == rank - 2
    check.require(fits, "pad", amounts, "a pair for each spatial axis of a 3-D to 5-D x", AssertionError)
    data_format = data_format and data_format.upper()
    fits = data_format is None or len(data_format) == rank
    check.require(fits, "data_format", data_format, f"that of a {rank}-D tensor", AssertionError)
    widths = [(0, 0), *pairs[::-1]]
    widths.insert(channel_axis("pad", data_format or "NCHW", rank), (0, 0))
    return widths


@api
def pad(
    x: Tensor,
    pad: Tensor | Sequence[int],
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Adds borders. `pad` lists (before, after) pairs, flat, from the last spatial axis backwards.

    In "constant" mode it may cover any number of last axes instead, or every axis, which by default starts from the
    first. The other modes are "reflect", "replicate" and "circular". A negative amount crops.
    """
    check_tensor("pad", "x", x)
    modes = ("constant", "reflect", "replicate", "circular")
    Arguments("pad").require(mode in modes, "mode", mode, f"one of {modes}", AssertionError)
    amounts = (
        list(as_ints("pad", "pad", pad))
        if exporter()
        else list(map(operator.index, pad.tolist() if isinstance(pad, Tensor) else pad))
    )
    widths = _widths(x.ndim, amounts, mode, data_format, pad_from_left_axis)
    for axis, (extent, pair) in enumerate(zip(x._type.shape, widths, strict=True)):
        if any(isinstance(n, Pending) for n in (extent, *pair)):
            continue
        most = {"reflect": extent - 1, "circular": extent}.get(mode, max(pair) if extent or mode == "constant" else 0)
        if max(pair) > max(most, 0) or extent + sum(min(amount, 0) for amount in pair) < 0:
            raise errors.invalid_argument("pad", f"axis {axis} of {x.shape} is too short for {mode} padding of {pair}.")
    return padding_ops.pad(
        x, widths=tuple(widths), mode=mode, value=float(value) if isinstance(value, Tensor) else value
    )


def zeropad2d(x: Tensor, padding: Tensor | Sequence[int], data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Adds zeros at the [left, right, top, bottom] of images."""
    return pad(x, padding, data_format=data_format)
