"""Counting the arithmetic of a forward pass, with a multiplication and its addition as one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sampan
from sampan import nn
from sampan._checks import Arguments
from sampan.hapi._probing import probing, shapes, table
from sampan.tensor import randn, zeros

__all__ = ["flops"]


def _size(x: Any) -> int:
    return abs(math.prod(x.shape))  # an unknown batch counts as one sample


def _convolution(layer: Any, x: Any, y: Any) -> int:
    channels = x.shape[-1 if layer._data_format.endswith("C") else 1] // layer._groups
    return int(_size(y) * (channels * math.prod(layer.weight.shape[2:]) + (layer.bias is not None)))


def _window(x: Any, y: Any) -> int:
    return int(_size(y) * (math.prod(max(before // after, 1) for before, after in zip(x.shape, y.shape)) + 1))


def _each_rank(pattern: str) -> tuple[type, ...]:
    return tuple(getattr(nn, pattern.format(rank)) for rank in (1, 2, 3))


_RULES: dict[tuple[type, ...], Callable[[Any, Any, Any], int]] = {
    (*_each_rank("Conv{}D"), *_each_rank("Conv{}DTranspose")): _convolution,
    (nn.Linear,): lambda layer, x, y: layer.weight.shape[0] * _size(y),
    (nn.BatchNorm, nn.BatchNorm2D): lambda layer, x, y: 2 * _size(x),
    (nn.LeakyReLU, *_each_rank("AvgPool{}D")): lambda layer, x, y: _size(y),
    _each_rank("AdaptiveAvgPool{}D"): lambda layer, x, y: _window(x, y),
    (nn.ReLU, nn.ReLU6, nn.Dropout): lambda layer, x, y: 0,
}


def _by_custom_rule(rule: Callable[..., Any], layer: Any, inputs: Any, output: Any) -> int:
    """Such a rule adds to the layer's `total_ops`."""
    vars(layer)["total_ops"] = zeros([1], "int64")
    try:
        rule(layer, inputs, output)
        return int(layer.total_ops)
    finally:
        vars(layer).pop("total_ops", None)
        layer._buffers.pop("total_ops", None)


def _of_layers(net: nn.Layer, input_size: Sequence[int], custom: Mapping[type, Any], detail: bool) -> int:
    rules = {kind: rule for kinds, rule in _RULES.items() for kind in kinds}
    rows: dict[int, list[Any]] = {}

    def note(layer: Any, inputs: Any, output: Any) -> None:
        first = output[0] if isinstance(output, list | tuple) else output
        weights, shown = sum(map(_size, layer.parameters())), shapes(inputs[0] if inputs else ())
        row = rows.setdefault(id(layer), [layer.full_name(), shown, shapes(first), weights, 0])
        if type(layer) in custom:
            row[-1] += _by_custom_rule(custom[type(layer)], layer, inputs, output)
        elif type(layer) in rules:
            row[-1] += rules[type(layer)](layer, inputs[0], first)

    leaves = [layer for layer in net.sublayers(include_self=True) if not layer.sublayers()]
    with probing(net, leaves, note):
        net(randn(input_size))
    if unknown := sorted({type(x).__name__ for x in leaves if type(x) not in rules and type(x) not in custom}):
        print(f"Counted as 0, for want of a rule in custom_ops: {', '.join(unknown)}")
    if detail:
        print(*table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"], list(rows.values())), sep="\n")
    weights, total = (sum(row[column] for row in rows.values()) for column in (-2, -1))
    print(f"Total Flops: {total}     Total Params: {weights}")
    return int(total)


def _of_op(op: Any) -> int:
    def variable(*slots: str) -> Any:
        names = {**op.desc._inputs, **op.desc._outputs}
        return next((op.block._var_recursive(names[slot][0]) for slot in slots if names.get(slot)), None)

    if op.type in ("conv2d", "depthwise_conv2d", "conv3d"):
        return int(
            _size(variable("Output")) * (math.prod(variable("Filter").shape[1:]) + (variable("Bias") is not None))
        )
    if op.type in ("mul", "matmul", "matmul_v2"):
        flipped = any(op.has_attr(name) and op.attr(name) for name in ("trans_y", "transpose_Y"))
        return int(_size(variable("Out")) * variable("Y").shape[-2:][-1 if flipped else 0])
    if op.type == "pool2d":
        return _window(variable("X"), variable("Out"))
    if op.type == "batch_norm":
        return 2 * _size(variable("X"))
    return _size(variable("Out")) if op.type.startswith("elementwise") and not op.type.endswith("_grad") else 0


def flops(
    net: Any, input_size: Sequence[int], custom_ops: Mapping[type, Any] | None = None, print_detail: bool = False
) -> int:
    """The count for a Layer on a random input of `input_size`, or for a Program as its shapes are declared.

    `custom_ops` maps a class of layer to a function of (layer, inputs, output) that adds to `layer.total_ops`.
    """
    if isinstance(net, nn.Layer):
        return _of_layers(net, input_size, custom_ops or {}, print_detail)
    Arguments("flops").require(isinstance(net, sampan.static.Program), "net", net, "a Layer or a Program", TypeError)
    rows = [(op.type, count) for block in net.blocks for op in block.ops if (count := _of_op(op))]
    if print_detail:
        print(*table(["Op", "Flops"], rows), sep="\n")
    return sum(count for _, count in rows)
