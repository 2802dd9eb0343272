"""A tensor as text, laid out as Paddle lays it out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import errors
from sampan._engine.core.types import Array

_PREFIX = "Tensor("
_options: dict[str, int] = {"precision": 8, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": False}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Sets how tensors print. Past `threshold` elements, only `edgeitems` positions at each end of an axis show."""
    given = zip(_options, (precision, threshold, edgeitems, linewidth, sci_mode))
    changes = {name: value for name, value in given if value is not None}
    for name, value in changes.items():
        if not isinstance(value, int) or value < 0:
            raise errors.invalid_type("set_printoptions", f"{name} must be an integer from 0 up, but is {value!r}.")
    _options.update(changes)


def _spelled(value: Any) -> str:
    form = f".{_options['precision']}{'e' if _options['sci_mode'] else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{form}}{value.imag:+{form}}j)"
    if not isinstance(value, float):
        return str(value)
    whole = math.isinf(value) or value.is_integer()
    return f"{value:.0f}." if whole and not _options["sci_mode"] else format(value, form)


def _laid_out(cells: Array, cuts: list[bool], indent: int, width: int) -> str:
    nested = cells.ndim > 1
    items = [_laid_out(part, cuts[1:], indent + 1, width) for part in cells] if nested else cells.tolist()
    if cuts[0]:
        items.insert(len(items) // 2, "...")
    if not nested:
        per_line = max(1, (_options["linewidth"] - indent) // (width + 2))
        items = [", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line)]
    return "[" + ("," + "\n" * max(cells.ndim - 1, 1) + " " * (indent + 1)).join(items) + "]"


def _elements(array: Array) -> str:
    edge = _options["edgeitems"]
    cuts = [array.size > _options["threshold"] and extent > 2 * edge for extent in array.shape]
    for axis in np.flatnonzero(cuts):
        array = array.take(np.r_[:edge, -edge:0].astype(int), axis)
    words = [_spelled(value) for value in array.ravel().tolist()]
    if array.ndim == 0:
        return words[0]
    width, signed = max(map(len, words), default=0), any(word[0] == "-" for word in words)
    padded = [(" " + word if signed and word[0] != "-" and len(word) < width else word).ljust(width) for word in words]
    return _laid_out(np.array(padded, object).reshape(array.shape), cuts, len(_PREFIX), width)


def described(x: Any) -> str:
    facts = f"shape={list(x.shape)}, dtype={x.dtype.label}, place={x.place}, stop_gradient={x.stop_gradient}"
    return f"{_PREFIX}{facts},\n{' ' * len(_PREFIX)}{_elements(x._read())})"
