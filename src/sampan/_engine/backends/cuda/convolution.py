"""Convolution and its two gradients, brought into the form that cuDNN takes.

Images are channels-last, as the tensor cores want them, except in float64, for which only the other layout has kernels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.dnn import Convolution, Kind
from sampan._engine.backends.cuda.formulas import traced
from sampan._engine.compiler.layout import Ref
from sampan._engine.core import dtypes
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.ops.convolution import conv, conv_input_grad, conv_weight_grad, walks_of
from sampan._engine.ops.shapes import EVERYTHING
from sampan._engine.ops.windows import Slide

MOST_ELEMENTS = (1 << 31) - 1  # of one tensor in a call


def _has_kernels(first: TensorType, *_: Any, **__: Any) -> bool:
    return 3 <= first.ndim <= 5


def _pads_itself(walk: Slide) -> bool:
    """Whether the same padding at both ends gives this walk, and no window lies wholly in it."""
    span = (walk.taps - 1) * walk.dilation + 1
    room = walk.extent + 2 * walk.before - span
    return 0 <= walk.before < span and room >= 0 and 1 + room // walk.stride == walk.steps


class _Layer:
    """Along an axis that cuDNN cannot pad, the image lies on a canvas of zeros that is as long as the walk's reach."""

    def __init__(self, b: Builder, x: Shape, w: Shape, dtype: dtypes.DType, attrs: dict[str, Any]) -> None:
        self.b, self.dtype, self.groups = b, dtype, attrs["groups"]
        self.walks = walks_of(x, w, **attrs)
        self.order = tuple(range(len(x))) if dtype is dtypes.float64 else (0, *range(2, len(x)), 1)
        self.canvas = (*x[:2], *[walk.extent if _pads_itself(walk) else walk.reach for walk in self.walks])
        self.is_direct = all(map(_pads_itself, self.walks))

    def allocate(self, shape: Shape) -> Ref:
        return self.b.allocate(shape, self.dtype, self.order)

    def overlap(self, image: Ref, canvas: Ref) -> tuple[Ref, Ref]:
        """The parts of each that lie on the other."""
        for axis, walk in enumerate(self.walks, 2):
            shift = 0 if _pads_itself(walk) else walk.before
            start, leading = max(-shift, 0), (slice(None),) * axis
            stop = max(min(walk.extent, canvas.shape[axis] - shift), start)
            image = image[(*leading, slice(start, stop))]
            canvas = canvas[(*leading, slice(start + shift, stop + shift))]
        return image, canvas

    def padded(self, x: Ref) -> Ref:
        if self.is_direct:
            return x
        self.b.fill(canvas := self.allocate(self.canvas), 0)
        self.b.copy(*self.overlap(x, canvas))
        return canvas

    def run(self, kind: Kind, x: Ref, w: Ref, y: Ref) -> None:
        x, w, y = (self.b.dense(each, self.order) for each in (x, w, y))
        walks = [Slide(1, 1, 1, 1, 1, 0)] * (x.ndim == 3) + self.walks  # a line is an image of one row
        pads = tuple(walk.before if _pads_itself(walk) else 0 for walk in walks)
        # Where they mean nothing, 1 leaves cuDNN the most kernels.
        strides = tuple(walk.stride if walk.steps > 1 or _pads_itself(walk) else 1 for walk in walks)
        dilations = tuple(walk.dilation if walk.taps > 1 else 1 for walk in walks)
        fitting = MOST_ELEMENTS // max(math.prod(x.shape[1:]), math.prod(y.shape[1:]))
        images = fitting // 8 * 8 or max(fitting, 1)  # so that each part starts aligned
        for start in range(0, x.shape[0], images):
            operands = x[start : start + images], w, y[start : start + images]
            shapes = [(*each.shape[:2], *[1] * (x.ndim == 3), *each.shape[2:]) for each in operands]
            adds = kind == "BackwardFilter" and start > 0
            problem = Convolution(
                kind, self.dtype, shapes[0], shapes[1], shapes[2], pads, strides, dilations, self.groups,
                self.dtype is not dtypes.float64, adds,
            )  # fmt: skip
            result = operands[made := {"Forward": 2, "BackwardData": 0, "BackwardFilter": 1}[kind]]
            self.b.call(problem.run, [each for at, each in enumerate(operands) if at != made], [result])


def without_biases(graph: Graph) -> Graph:
    """Makes each convolution's bias a sum of its own, which then fuses with the activation that follows."""
    if not any(node.op is conv and node.inputs[2] for node in graph.nodes):
        return graph

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.op is not conv or inputs[2] is None:
            return Node(node.op, inputs, node.attrs, [value and value.type for value in node.outputs]).outputs
        y = Node(conv, [*inputs[:2], None], node.attrs).output
        return traced(_biased, (y.type, inputs[2].type), ()).evaluate([y, inputs[2]], visit)

    return Graph(graph.inputs, graph.evaluate(graph.inputs, visit), graph.writes)


def _biased(y: Any, bias: Any) -> Any:
    return y + ops.subscript(bias, index=(EVERYTHING, *[None] * (y.ndim - 2)))


@lowering(conv, when=_has_kernels)
def _conv(b: Builder, x: Ref, w: Ref, bias: None, **attrs: Any) -> Ref:
    assert bias is None, "see `without_biases`"
    layer = _Layer(b, x.shape, w.shape, x.dtype, attrs)
    y = layer.allocate((x.shape[0], w.shape[0], *[walk.steps for walk in layer.walks]))
    layer.run("Forward", layer.padded(x), w, y) if x.size else b.fill(y, 0)
    return y


@lowering(conv_input_grad, when=_has_kernels)
def _input_grad(b: Builder, dy: Ref, w: Ref, like: Ref, **attrs: Any) -> Ref:
    layer = _Layer(b, like.shape, w.shape, dy.dtype, attrs)
    dx = layer.allocate(like.shape)
    if layer.is_direct and dy.size:
        layer.run("BackwardData", dx, w, dy)
        return dx
    window, source = layer.overlap(dx, canvas := layer.allocate(layer.canvas))
    if window.size < dx.size or not dy.size:
        b.fill(dx, 0)
    if dy.size:
        layer.run("BackwardData", canvas, w, dy)
        b.copy(source, window)
    return dx


@lowering(conv_weight_grad, when=_has_kernels)
def _weight_grad(b: Builder, dy: Ref, x: Ref, like: Ref, **attrs: Any) -> Ref:
    layer = _Layer(b, x.shape, like.shape, dy.dtype, attrs)
    dw = layer.allocate(like.shape)
    layer.run("BackwardFilter", layer.padded(x), dw, dy) if dy.size else b.fill(dw, 0)
    return dw
