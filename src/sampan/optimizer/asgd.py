"""Stochastic average gradient (Schmidt, Le Roux and Bach, 2017)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import tape
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Attrs
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["ASGD"]


class ASGD(Optimizer):
    """Steps along the mean of the last `batch_num` gradients, all of which it keeps."""

    type = "asgd"
    _op = updates.asgd

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate)
        Arguments(self).count("batch_num", batch_num)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._n, self._multi_precision = batch_num, multi_precision

    def _attrs(self, group: _Group) -> Attrs:
        return (("window", int(self._n)),)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        add = self._add_accumulator
        return [add("d", param), add("y", param, shape=[self._n, *param.shape]), add("m", param, "int64", 0, [1])]

    def _run(self, inputs: list[Any], attrs: Attrs) -> None:
        *others, history, steps = inputs
        if mode.tracer is None:
            super()._run([*others, history[int(steps) % self._n], steps], attrs)
            return
        with tape.recording(False):  # a graph cannot take a view at a position that changes from run to run
            position = steps % self._n
            oldest = history.index_select(position).squeeze(0).clone()
            super()._run([*others, oldest, steps], attrs)
            ops.assign(history, history.scatter(position, oldest.unsqueeze(0)))
