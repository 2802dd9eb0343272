"""A recurrence over sequences, whose step is built once.

Every step sees a row for each sequence, in the batch's own order. What it makes of one that has ended is dropped.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from sampan import tensor
from sampan._engine.core import errors
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid._mode import symbolic
from sampan.fluid.layers._cells import swap_batch_and_time
from sampan.fluid.layers._static_rnn import StaticRNN
from sampan.fluid.layers.sequence_lod import _plain, sequence_pad
from sampan.fluid.layers.tensor import fill_constant_batch_size_like

__all__ = ["DynamicRNN"]


def unsorted(rows: Any, lengths: Any) -> Any:
    """From rows for the sequences in the order of falling length, to rows in the batch's own order."""
    return tensor.gather(rows, (-lengths).argsort(stable=True).argsort())


class DynamicRNN:
    """Build one step inside `with rnn.block():`. Calling it then gives the outputs, as sequences like the inputs."""

    def __init__(self, name: str | None = None) -> None:
        self._loop, self._building = StaticRNN(), False
        self._first: Any = None  # the first step input
        self._lengths: Any = None
        self.outputs: list[Any] = []

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        if self._building or self.outputs:
            raise ValueError("DynamicRNN.block: it can be entered only once.")
        with self._loop.step():
            self._building = True
            try:
                yield
            finally:
                self._building = False
        like = {"Length": self._lengths, "Like": self._first}
        self.outputs = [
            _plain("sequence_unpad", None, {"X": swap_batch_and_time(x)} | like) for x in self._loop.outputs
        ]

    def _check(self, call: str, after_input: bool = False, error: type[Exception] = ValueError) -> None:
        if not self._building:
            raise ValueError(f"DynamicRNN.{call}: it belongs inside `with rnn.block():`.")
        if after_input and self._lengths is None:
            raise error(f"DynamicRNN.{call}: step_input must come before it.")

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """Stands for the current row of each sequence."""
        self._check("step_input")
        if level < symbolic("DynamicRNN.step_input", "x", x).lod_level - 1:
            raise errors.unimplemented("DynamicRNN.step_input", f"level must be x's last, {x.lod_level - 1}.")

        def by_steps() -> Any:
            padded, lengths = sequence_pad(x, tensor.zeros([1], x.dtype))
            if self._first is None:
                self._first, self._lengths = x, lengths
            return swap_batch_and_time(padded)

        return _lod.share(None, self._loop.step_input(self._loop._before(by_steps)))

    def static_input(self, x: Variable) -> Variable:
        """What every step sees whole: a row, or a sequence, for each of the inputs' sequences."""
        self._check("static_input", True, RuntimeError)
        return symbolic("DynamicRNN.static_input", "x", x)

    def memory(
        self, init: Variable | None = None, shape: Sequence[int] | None = None, value: float = 0.0,
        need_reorder: bool = False, dtype: Any = "float32",
    ) -> Variable:  # fmt: skip
        """Stands for the last step's value. It starts as `init`, or else as `value` in rows of `shape`.

        Without `need_reorder`, the rows of `init` are taken to be in the order of falling length.
        """
        self._check("memory", True)
        if init is None and shape is None:
            raise ValueError("DynamicRNN.memory: it needs init or shape.")

        def first() -> Any:
            if init is None:
                return fill_constant_batch_size_like(self._lengths, [-1, *(shape or ())], dtype, value)
            return init if need_reorder else unsorted(init, self._lengths)

        return self._loop.memory(self._loop._before(first))

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Makes `new_mem` the next step's `ex_mem`."""
        self._check("update_memory")
        self._loop.update_memory(ex_mem, new_mem)

    def output(self, *outputs: Variable) -> None:
        self._check("output")
        self._loop.output(*outputs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.outputs:
            raise ValueError("DynamicRNN: call it after its block, which must have an output.")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs
