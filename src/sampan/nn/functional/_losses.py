"""What the losses share."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.ops.basic import in_range, positions, scalar_like
from sampan._engine.ops.extents import shape_of
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor

REDUCTIONS = ("mean", "sum", "none")


def check(call: str, input: Any, label: Any, reduction: str, reductions: tuple[str, ...] = REDUCTIONS) -> None:
    if not (isinstance(input, Tensor) and isinstance(label, Tensor) and reduction in reductions):
        check_tensor(call, "input", input)
        check_tensor(call, "label", label)
        Arguments(call).choice("reduction", reduction, *reductions)


def check_same_shape(call: str, input: Tensor, label: Tensor, names: str = "the input and the label") -> None:
    if not types.same_shape(input._type.shape, label._type.shape):
        raise errors.invalid_argument(call, f"{names} must have one shape, but are {input.shape} and {label.shape}.")


def check_rank(call: str, name: str, x: Tensor, layout: str, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise errors.invalid_argument(call, f"{name} must be {layout}, but is {list(x.shape)}.")


def check_class_weight(call: str, weight: Any, classes: int) -> None:
    check_tensor(call, "weight", weight)
    if not types.same_shape(weight._type.shape, (classes,)):
        raise errors.invalid_argument(call, f"weight must be [{classes}], a value per class, but is {weight.shape}.")


def fixed(target: Any) -> Any:
    """A target that takes no gradient, as in Paddle. Detectors and distillation compute theirs from the model's own
    outputs, and rely on that."""
    return target if target is None or target.stop_gradient else target.detach()


def as_indices(label: Tensor) -> Tensor:
    return label if label.dtype in dtypes.INDICES else ops.cast(label, dtype=dtypes.int64)


def row_labels(call: str, input: Tensor, label: Tensor, classes: int | None = None) -> Any:
    """A checked int64 label for each row, as a column. By default there is a class per column of the input."""
    check_rank(call, "the input", input, "[rows, columns]", 2)
    rows = input._type.shape[0]
    fits = any(types.same_shape(label._type.shape, shape) for shape in ((rows,), (rows, 1)))
    if not fits or label.dtype not in dtypes.INDICES:
        raise errors.invalid_argument(
            call, f"the label must be int32 or int64 of [{rows}] or [{rows}, 1], but is {label._type}."
        )
    column = (label[:, None] if label.ndim == 1 else label).astype("int64")
    limit = shape_of(input)[1] if classes is None else scalar_like(column, value=classes)
    return in_range(column, limit, call=call, what="label")


def columns(x: Any) -> Any:
    """The number of each column of a matrix, as a row."""
    return positions(x, axis=1, dtype=dtypes.int64)


def reduced(terms: Any, reduction: str | None) -> Tensor:
    return terms.mean() if reduction == "mean" else terms.sum() if reduction == "sum" else terms
