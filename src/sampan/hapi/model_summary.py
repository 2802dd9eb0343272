"""A table of a network's layers."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

from sampan import nn
from sampan._checks import Arguments
from sampan.base import _nests
from sampan.hapi._probing import probing, shapes, table
from sampan.jit._spec import InputSpec
from sampan.tensor import Tensor, rand

__all__ = ["summary"]


def _sample(size: Any, dtype: Any) -> Any:
    """Random inputs, nested as `size` is."""
    if isinstance(size, InputSpec):
        return _sample(size.shape, size.dtype if dtype is None else dtype)
    size = (size,) if isinstance(size, Integral) else size
    check = Arguments("summary").require
    check(isinstance(size, list | tuple), "input_size", size, "a shape, an InputSpec or a list of them", AssertionError)
    dtypes = list(dtype) if isinstance(dtype, list | tuple) else [dtype] * max(len(size), 1)
    if not all(extent is None or isinstance(extent, Integral) for extent in size):
        check(len(dtypes) == len(size), "dtypes", dtype, "one dtype, or one for each input")
        return list(map(_sample, size, dtypes))
    known = [extent for extent in size if extent not in (None, -1)]
    ok = len(size) - len(known) <= 1 and all(extent > 0 for extent in known)
    check(ok, "input_size", size, "positive, but for one None or -1")
    return rand([1 if extent in (None, -1) else extent for extent in size], "float32").astype(dtypes[0] or "float32")


def _megabytes(value: Any) -> float:
    tensors = [leaf for leaf in _nests.leaves(value) if isinstance(leaf, Tensor)]
    return sum(abs(math.prod(tensor.shape)) * tensor.dtype.itemsize for tensor in tensors) / 2**20


def _count(params: Any) -> int:
    return sum(math.prod(param.shape) for param in params)


def summary(net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Runs the network on `input`, or on random tensors of `input_size`, and prints each layer's shapes and weights.

    Returns "total_params" and "trainable_params" of the layers that ran. A shared parameter counts once.
    """
    Arguments("summary").require(isinstance(net, nn.Layer), "net", net, "a Layer", TypeError)
    Arguments("summary").require(input_size is not None or input is not None, "input_size or input", None, "given")
    rows: dict[int, list[Any]] = {}
    params: dict[Any, None] = {}
    output_sizes = []

    def note(layer: nn.Layer, inputs: Any, output: Any) -> None:
        own = layer.parameters(include_sublayers=isinstance(layer, nn.layer.rnn.RNNBase))
        number = layer.full_name().rpartition("_")[2]
        label = f"{type(layer).__name__}-{int(number) + 1 if number.isdigit() else len(rows) + 1}"
        rows[id(layer)] = [label, shapes(inputs), shapes(output), f"{_count(own):,}"]
        params.update(dict.fromkeys(own))
        output_sizes.append(_megabytes(output))

    def is_shown(layer: nn.Layer) -> bool:
        only_holds = isinstance(layer, nn.Sequential) or (layer is net and bool(net.sublayers()))
        return not only_holds or isinstance(layer, nn.layer.rnn.RNNBase) or bool(layer.parameters(False))

    with probing(net, filter(is_shown, net.sublayers(include_self=True)), note):
        made = _sample(input_size, dtypes) if input is None else input
        net(*(made if input is None and isinstance(made, list) else [made]))

    total, trainable = _count(params), _count(param for param in params if not param.stop_gradient)
    lines = table(["Layer (type)", "Input Shape", "Output Shape", "Param #"], list(rows.values()))
    counts = {"Total": total, "Trainable": trainable, "Non-trainable": total - trainable}
    lines += [*[f"{kind} params: {count:,}" for kind, count in counts.items()], lines[0]]
    sizes = {"Input size": _megabytes(made), "Forward/backward pass size": 2 * sum(output_sizes)}
    sizes["Params size"] = _megabytes(list(params))
    sizes["Estimated Total Size"] = sum(sizes.values())
    print(*lines, *[f"{kind} (MB): {size:.2f}" for kind, size in sizes.items()], lines[0], sep="\n")
    return {"total_params": total, "trainable_params": trainable}
