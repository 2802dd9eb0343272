"""`sampan inspect`: what a checkpoint or an exported model holds."""

from __future__ import annotations

import argparse
import collections
import os
import reprlib
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan._formats import exports, opening, pickle_reader, safetensors, state_dicts, tensor_stream
from sampan._formats.program_desc import ProgramDesc
from sampan._formats.source import Kind, Source
from sampan._terminal import printable
from sampan.base._loading import are_on_sequences, unknown_ops
from sampan.framework import _encodings
from sampan.framework.io import _is_named_array
from sampan.static import _loading
from sampan.tensor._dense import SelectedRows

_CALL = "sampan inspect"
_SHOWN_DEPTH = 20
_WIDEST = 60  # a longer cell does not widen its column


def describe(path: str) -> Iterator[str]:
    """Lines of plain text about a file, or about an export's prefix or folder."""
    return map(printable, _lines(path))


def _lines(path: str) -> Iterator[str]:
    stem, suffix = os.path.splitext(path)
    if suffix == exports.WEIGHTS_SUFFIX and _has_program(stem) and os.path.isfile(path):
        yield from _export(*_loading.locate(_CALL, stem), list_weights=True)
    elif not os.path.isfile(path) and (_has_program(path) or os.path.isfile(os.path.join(path, "__model__"))):
        yield from _export(*_loading.locate(_CALL, path))
    elif os.path.isdir(path) and (arrays := _encodings.variable_files(_CALL, path)):
        yield from _checkpoint(f"{path}: a folder of variables", arrays)
    else:
        with opening.reading(_CALL, path, *Kind) as source:
            found = None if _encodings.holds_program(source) else _contents(source)
        if found is not None:
            yield from _checkpoint(f"{path}: {found[0]}", found[1])
        else:
            yield from _export(*_loading.locate_any(_CALL, path))


def _has_program(prefix: str) -> bool:
    return any(os.path.isfile(prefix + suffix) for suffix in exports.PROGRAM_SUFFIXES)


def _contents(source: Source) -> tuple[str, Any]:
    if source.kind is Kind.SAFETENSORS:
        return "safetensors", safetensors.read(source)
    if source.first_byte == tensor_stream.FIRST_BYTE:
        first = _encodings.read_binary(source, None)
        if isinstance(first, SelectedRows):
            return "selected rows", {"height": first.height(), "rows": np.array(first.rows(), "int64")}
        arrays = [first]
        while not source.at_end():
            arrays.append(tensor_stream.read(source))
        return "binary tensors", arrays
    stored = pickle_reader.load(source)
    if isinstance(stored, dict):
        state_dicts.join_large_arrays(stored)
        stored.pop(state_dicts.NAME_TABLE, None)
    return "a checkpoint", stored


def _leaves(value: Any, path: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    if _is_named_array(value):
        value = value[1]
    elif isinstance(value, argparse.Namespace | types.SimpleNamespace):
        value = vars(value)
    is_nest = isinstance(value, dict | list | tuple) and id(value) not in seen and depth < _SHOWN_DEPTH
    if not is_nest or not value or (not isinstance(value, dict) and all(map(np.isscalar, value))):
        yield path or "value", value
        return
    seen.add(id(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        name = key if isinstance(key, str) else _brief(key)
        yield from _leaves(item, f"{path}/{name}" if path else name, seen, depth + 1)


def _brief(value: Any) -> str:
    """Containers may refer to one another so often that their full text would never end."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length():,} bits"
    if isinstance(value, dict | list | tuple | set | frozenset | collections.deque):
        flat = not isinstance(value, dict) and all(isinstance(item, float | str | bool) for item in value)
        small = not isinstance(value, dict) and all(isinstance(item, int) and item.bit_length() < 65 for item in value)
        return reprlib.repr(value) if flat or small else f"a {type(value).__name__} of {len(value):,}"
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return f"a {type(value).__name__}"
    return f"{value.item() if isinstance(value, np.generic) else value!r:.100}"


def _table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max((len(cell) for cell in column if len(cell) <= _WIDEST), default=0) for column in zip(*cells)]
    for row in cells:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()


def _totals(sizes: Sequence[tuple[int, int]]) -> str:
    """From each tensor's count of elements, and the bytes of one."""
    elements, size = sum(count for count, _ in sizes), sum(count * width for count, width in sizes)
    return f"{len(sizes):,} tensor{'s' * (len(sizes) != 1)}, {elements:,} elements, {size:,} bytes"


def _checkpoint(title: str, stored: Any) -> Iterator[str]:
    leaves = list(_leaves(stored, "", set()))
    arrays = [(path, value) for path, value in leaves if isinstance(value, np.ndarray)]
    yield title
    yield _totals([(array.size, array.itemsize) for _, array in arrays])
    bits = "bfloat16" if title.endswith("a checkpoint") else "uint16"
    yield from _table((path, bits if x.dtype == "uint16" else x.dtype.name, str(list(x.shape))) for path, x in arrays)
    if others := [(path, _brief(value)) for path, value in leaves if not isinstance(value, np.ndarray)]:
        yield "other values"
        yield from _table(others)


def _variables(desc: ProgramDesc, names: Iterable[str]) -> Iterator[str]:
    declared = {var.name: var for block in reversed(desc.blocks) for var in block.vars if var.dtype is not None}
    return _table(
        (name, str(tensor_stream.DTYPES.get(var.dtype or 0, "?")), str(var.shape))
        if (var := declared.get(name))
        else (name, "?", "")
        for name in names
    )


def _export(program: str, weights: str, list_weights: bool = False) -> Iterator[str]:
    desc, data = _loading.read_program(_CALL, program)
    counts = collections.Counter(op.type for block in desc.blocks for op in block.ops)
    yield f"{program}: an exported model"
    for title, names in (("inputs", desc.feed_names()), ("outputs", desc.fetch_names())):
        yield title
        yield from _variables(desc, names)
    yield f"{counts.total():,} ops of {len(counts)} types"
    yield from _table((type_, str(count)) for type_, count in counts.most_common())
    if unknown := unknown_ops(desc):
        yield "ops that only paddle.fluid loads" if are_on_sequences(unknown) else "ops that Sampan lacks"
        yield from _table((type_, str(count)) for type_, count in unknown.items())
    else:
        yield "Sampan has all of these ops"

    stored = desc.stored()
    if stored and not os.path.exists(weights):
        yield f"weights: {weights} does not exist. The program needs {len(stored):,} tensors"
        return
    arrays = _loading.read_arrays(_CALL, desc, weights)
    _loading.check_pair(_CALL, data, program, weights)
    yield f"weights: {_totals([(array.size, array.itemsize) for array in arrays.values()])}"
    if list_weights:
        yield from _variables(desc, arrays)
