"""Losses that sum over every alignment of a sequence with its labels. Those of half-precision inputs are float32."""

from __future__ import annotations

import math
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.ops import lattices
from sampan._engine.ops.basic import in_range, positions, where
from sampan._engine.ops.extents import shape_of
from sampan._engine.ops.normalization import divide_gradient
from sampan.nn.functional._losses import reduced
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_int, check_tensor
from sampan.tensor._promotion import converted


def _operands(call: str, layout: str, x: Any, blank: Any, reduction: str, **given: Any) -> list[Any]:
    """The labels, the inputs' lengths and the labels' lengths as int64, then the blank. All are checked."""
    Arguments(call).require(
        reduction in ("mean", "sum", "none"), "reduction", reduction, "'mean', 'sum' or 'none'", AssertionError
    )
    check_tensor(call, "the input", x)
    axes = layout.split(", ")
    if x.ndim != len(axes) or 0 in x.shape or x.dtype not in dtypes.FLOATS:
        raise errors.invalid_argument(call, f"the input must be floats of [{layout}] and not empty, but is {x._type}.")
    batch, checked = x.shape[axes.index("batch")], []
    for rank, (name, tensor) in zip((2, 1, 1), given.items(), strict=True):
        check_tensor(call, name, tensor)
        tensor = tensor[:, 0] if rank == 1 and tensor._type.shape[1:] == (1,) else tensor
        if tensor.dtype not in dtypes.INDICES or tensor.ndim != rank or not types.same_extent(tensor.shape[0], batch):
            shape = f"[{batch}, longest]" if rank == 2 else f"[{batch}]"
            raise errors.invalid_argument(call, f"{name} must be int32 or int64 of {shape}, but is {tensor._type}.")
        checked.append(converted(tensor, dtypes.int64))
    if not 0 <= (blank := as_int(call, "blank", blank)) < x.shape[-1]:
        raise errors.invalid_argument(call, f"blank must be one of the input's {x.shape[-1]} classes, not {blank}.")
    labels, lengths, counts = checked
    lengths = in_range(lengths, shape_of(x)[axes.index("steps")] + 1, call=call, what="input length")
    return [labels, lengths, in_range(counts, shape_of(labels)[1] + 1, call=call, what="label length"), blank]


def _at_least_one(counts: Any, like: Any) -> Any:
    return ops.cast(where(counts > 0, counts, 1), dtype=like.dtype)


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification, from logits of [steps, batch, classes]: softmax is applied here.

    "mean" first divides each loss by its label's length, and `norm_by_times` divides only the gradient by the input's.
    As in Paddle, a label that is too long for its input costs 0.
    """
    given = {"labels": labels, "input_lengths": input_lengths, "label_lengths": label_lengths}
    ids, lengths, counts, blank = _operands("ctc_loss", "steps, batch, classes", log_probs, blank, reduction, **given)
    repeats = (ids[:, 1:] == ids[:, :-1]) & (positions(ids, axis=1, dtype=dtypes.int64)[:, 1:] < counts[:, None])
    too_long = counts + repeats.sum(axis=1) > lengths
    ends = where(too_long, 0, 2 * counts)  # an end that can be reached, so that FLAGS_check_nan_inf sees no infinity
    loss = -lattices.path_sum(lattices.ctc_arcs(log_probs, ids, lengths, counts, blank=blank), ends)[0]
    loss = where(too_long | (loss == math.inf) if zero_infinity else too_long, 0, loss)
    if norm_by_times:
        loss = divide_gradient(loss, _at_least_one(lengths, loss))
    if reduction != "none":
        loss = loss.sum() if reduction == "sum" else (loss / _at_least_one(counts, loss)).mean()
    return loss


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The RNN transducer's loss, from log-probabilities of [batch, steps, labels + 1, classes].

    As on Paddle's CPU, no softmax is applied. FastEmit scales the labels' gradients by 1 + `fastemit_lambda`.
    """
    call, given = "rnnt_loss", {"label": label, "input_lengths": input_lengths, "label_lengths": label_lengths}
    ids, lengths, counts, blank = _operands(call, "batch, steps, labels + 1, classes", input, blank, reduction, **given)
    if types.UNKNOWN not in (ids.shape[1], input.shape[2]) and ids.shape[1] + 1 != input.shape[2]:
        raise errors.invalid_argument(
            call,
            f"for an input of {list(input.shape)} the label needs {input.shape[2] - 1} columns, not {ids.shape[1]}.",
        )
    Arguments(call).non_negative("fastemit_lambda", fastemit_lambda)
    arcs = lattices.transducer_arcs(input, ids, lengths, counts, blank=blank)
    if fastemit_lambda:
        is_label = ops.cast(positions(arcs, axis=2, dtype=dtypes.int32), dtype=arcs.dtype)
        arcs = divide_gradient(arcs, 1 / (1 + is_label * fastemit_lambda))
    loss = -lattices.path_sum(arcs, counts)[0]
    return reduced(loss, reduction)
