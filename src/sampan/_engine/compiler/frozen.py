"""Weights that will never change, as constants of a graph, and the fused ops that only such graphs hold."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan._engine.core.graph import Node, Value
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops import convolution
from sampan._engine.ops.activations import hardswish, per_channel, relu
from sampan._engine.ops.basic import where


class Frozen:
    """An array of an exact type, which `make` gives on first use. What kernels derive from it is kept with it."""

    def __init__(self, type_: TensorType, make: Callable[[], Array]) -> None:
        self.type, self._make = type_, make
        self._kept: dict[None, Array] = {}
        self.derived: dict[Any, Any] = {}

    @staticmethod
    def of(array: Array) -> Frozen:
        return Frozen(TensorType.of(array), lambda: array)

    @property
    def array(self) -> Array:
        """Plans hold its address, so threads that race to make it must all get the same one."""
        return self._kept[None] if self._kept else self._kept.setdefault(None, self._make())

    @functools.cached_property
    def address(self) -> int:
        return int(self.array.ctypes.data)

    @functools.cached_property
    def value(self) -> Value:
        """What stands for it in any graph."""
        return Node(frozen, (), (("value", self),)).output

    def borrow(self) -> Array:
        """The values, not kept: folded filters are mostly needed only to be packed."""
        return self.array if self._kept else self._make()

    def __repr__(self) -> str:
        return "..."


frozen = Op("frozen", [])
frozen.type_rule(lambda *, value: value.type.abstract())
frozen.reference(lambda *, value: value.array.copy())


def _six_hardswishes(x: Any) -> Any:
    gate = where(x + 3 > 6, 6, x + 3)
    return x * where(gate < 0, 0, gate)


six_hardswishes, rectify = Op("six_hardswishes", ["x"]), Op("rectify", ["x"])
six_hardswishes.body, rectify.body = _six_hardswishes, lambda x: where(x < 0, 0, x)


class Finish(NamedTuple):
    """What is done to each sum before it leaves the registers: `activation(sum) * scale + shift`."""

    activation: tuple[Op, Attrs]
    scale: float = 1.0
    shift: float = 0.0

    @staticmethod
    def by(op: Op, attrs: Attrs) -> Finish:
        """The two commonest activations have forms with fewer instructions."""
        if op is hardswish:
            return Finish((six_hardswishes, ()), 1 / 6)
        return Finish((rectify if op is relu else op, attrs))

    def of(self, x: Any) -> Any:
        op, attrs = self.activation
        return op(x, **dict(attrs)) * self.scale + self.shift


def _finished(x: Any, finish: Finish | None) -> Any:
    return x if finish is None else finish.of(x)


def _conv(x: Any, w: Any, bias: Any, *, finish: Finish | None, **attrs: Any) -> Any:
    return _finished(convolution.conv(x, w, bias, **attrs), finish)


def _spread(x: Any, w: Any, bias: Any, *, finish: Finish | None) -> Any:
    rank = x.ndim - 2
    attrs = {"pads": ((0, 0),) * rank, "dilations": (1,) * rank, "groups": 1, "extra": (0,) * rank}
    out = convolution.conv_transpose(x, w, None, strides=tuple(w.shape[2:]), **attrs)
    return _finished(out if bias is None else out + per_channel(bias, x.ndim, 1), finish)


# A convolution with its activation, and the same for a transposed one whose taps tile the result with no overlap.
finished_conv, finished_spread = Op("finished_conv", ["x", "w", "bias"]), Op("finished_spread", ["x", "w", "bias"])
finished_conv.body, finished_spread.body = _conv, _spread
finished_conv.type_rule(
    lambda x, w, bias, *, finish, **attrs: convolution.conv.infer((x, w, bias), (*attrs.items(),))[0]
)
