"""One op that walks all the sequences of a batch in step, longest first, so that no padding is computed.

What a step does is a script: products of states with weights, and formulas over units. A script runs as it stands on
NumPy arrays, here, and on the kernel language's vectors, in `kernels`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import Op
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.products import matmul_arrays

ROWS, STATES, SHARED, WEIGHTS = "rows", "states", "shared", "weights"


class Units(Protocol):
    """Some units of the current row. A key is an array's name, and perhaps which of its equal parts is meant."""

    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    select: Callable[[Any, Any, Any], Any]

    def __getitem__(self, key: str | tuple[str, int]) -> Any: ...
    def __setitem__(self, key: str | tuple[str, int], value: Any) -> None: ...


class Step(Protocol):
    def multiply(self, target: str, state: str, weight: str) -> None: ...
    def each(self, like: str, formula: Callable[[Units], None]) -> None:
        """Applies a formula to as many units as the array `like` has columns."""


@dataclass(frozen=True)
class Script:
    """All that a kernel depends on. The arrays come with their kinds."""

    step: Callable[[Step, Any], None]
    options: Hashable
    inputs: tuple[tuple[str, str], ...]
    outputs: tuple[tuple[str, str], ...]


sweep = Op("sweep", ["starts", "lengths", "*operands"], ["*results"])


@sweep.derivative
def _(*_: Any) -> Any:
    """Each op over a sweep has a rule of its own, so only the derivative of such a rule comes here."""
    raise errors.unimplemented(
        "backward",
        "dynamic_lstm, dynamic_lstmp, dynamic_gru and linear_chain_crf have no second derivative. A recurrence has "
        "one if it is built with DynamicRNN or layers.rnn.",
    )


@sweep.type_rule
def _(starts: TensorType, _: TensorType, *operands: TensorType, script: Script, widths: Any, **__: Any) -> Any:
    dtype = types.common_dtype("a sequence layer", dtypes.FLOATS, *operands)
    heights = {ROWS: operands[0].shape[0], STATES: starts.shape[0]}
    return [TensorType((heights[kind], width), dtype) for (_, kind), width in zip(script.outputs, widths, strict=True)]


class _OnArrays:
    """A step of all the sequences that are still running, which are the first."""

    tanh, select = staticmethod(np.tanh), staticmethod(np.where)

    def __init__(self, arrays: Mapping[str, Array], kinds: Mapping[str, str], rows: Array) -> None:
        self._arrays, self._kinds, self._size = arrays, kinds, 0
        self._chosen: dict[str, Any] = {ROWS: rows, STATES: slice(len(rows)), SHARED: slice(1)}

    @staticmethod
    def sigmoid(x: Array) -> Any:
        return 1 / (1 + np.exp(-x))

    def _place(self, key: str | tuple[str, int]) -> tuple[Array, Any]:
        name, part = (key, 0) if isinstance(key, str) else key
        return self._arrays[name], (self._chosen[self._kinds[name]], slice(part * self._size, (part + 1) * self._size))

    def __getitem__(self, key: str | tuple[str, int]) -> Array:
        array, index = self._place(key)
        return np.array(array[index])

    def __setitem__(self, key: str | tuple[str, int], value: Any) -> None:
        array, index = self._place(key)
        array[index] = value

    def multiply(self, target: str, state: str, weight: str) -> None:
        running = self._chosen[STATES]
        self._arrays[target][running] = matmul_arrays(self._arrays[state][running], self._arrays[weight])

    def each(self, like: str, formula: Callable[[Any], None]) -> None:
        self._size = self._arrays[like].shape[1]
        formula(self)


@sweep.reference
def _(starts: Array, lengths: Array, *operands: Array, script: Script, widths: Any, reverse: bool, slack: float) -> Any:
    arrays = {name: x for (name, _), x in zip(script.inputs, operands)}
    for (name, kind), width in zip(script.outputs, widths):
        shape, first = ((len(operands[0]), width), slack) if kind == ROWS else ((len(starts), width), 0)
        arrays[name] = np.full(shape, arrays.get(name, first), operands[0].dtype)
    kinds = dict(script.inputs + script.outputs)
    for position in range(lengths.max(initial=0)):
        rows = (starts + (lengths - 1 - position if reverse else position))[lengths > position]
        script.step(_OnArrays(arrays, kinds, rows), script.options)
    return [arrays[name] for name, _ in script.outputs]


def walk(
    step: Callable[[Step, Any], None], options: Hashable, starts: Any, lengths: Any, *, rows: Mapping[str, Any],
    states: Mapping[str, Any], results: Mapping[str, int], weights: Mapping[str, Any] | None = None,
    shared: Mapping[str, Any] | None = None, reverse: bool = False, slack: float = 0,
) -> dict[str, Any]:  # fmt: skip
    """Gives the `results`, which have these widths and a row for each of `rows`, and the last `states`.

    A state has a row for each sequence, in the order of `starts`. It is given as its first value, or as a width for
    zeros. Operands that are None are left out. Rows of the results that are in no sequence hold `slack`.
    """
    groups = {ROWS: rows, STATES: states, WEIGHTS: weights or {}, SHARED: shared or {}}
    given = {(n, kind): x for kind, group in groups.items() for n, x in group.items() if hasattr(x, "shape")}
    widths = {(name, ROWS): width for name, width in results.items()}
    widths |= {(name, STATES): x if isinstance(x, int) else x.shape[1] for name, x in states.items()}
    script = Script(step, options, tuple(given), tuple(widths))
    attrs = {"script": script, "widths": tuple(widths.values()), "reverse": reverse, "slack": slack}
    return {name: x for (name, _), x in zip(widths, sweep(starts, lengths, *given.values(), **attrs), strict=True)}
