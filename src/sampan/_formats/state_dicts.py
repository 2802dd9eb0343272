"""The two reserved entries of a stored state dict: its tensors' names, and the pieces of arrays that were cut up."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._formats.source import FormatError

NAME_TABLE = "StructuredToParameterName@@"
_PIECE_TABLE = "UnpackBigParamInfor@@"
_PIECE_BYTES = 2**30 - 1


def split_large_arrays(state: dict[Any, Any]) -> None:
    """Cut up the arrays that pickle protocols 2 and 3 could not hold in one piece."""
    table = {}
    for key, array in list(state.items()):
        if isinstance(array, np.ndarray) and array.nbytes > _PIECE_BYTES:
            flat, step = state.pop(key).reshape(-1), _PIECE_BYTES // array.itemsize
            pieces = {f"{key}@@.{start // step}": flat[start : start + step] for start in range(0, flat.size, step)}
            table[key] = {"OriginShape": array.shape, "slices": list(pieces)}
            state.update(pieces)
    if table:
        state[_PIECE_TABLE] = table


def join_large_arrays(state: dict[Any, Any]) -> None:
    """Undo `split_large_arrays`."""
    try:
        for key, entry in state.pop(_PIECE_TABLE, {}).items():
            state[key] = np.concatenate([state.pop(name) for name in entry["slices"]]).reshape(entry["OriginShape"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError("it is damaged: the pieces of a large array do not fit together") from error


def tensor_names(state: dict[Any, Any]) -> dict[Any, str]:
    """The name table, checked against the entries that it lists."""
    names = state[NAME_TABLE]
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise FormatError(f"it is damaged: {NAME_TABLE} is not a table of names")
    # A program may have dropped entries from the pickle and left the table as it was.
    return {key: name for key, name in names.items() if isinstance(state.get(key), np.ndarray)}
