"""Lists of tensors whose length only a run will tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._engine.ops.shapes import reshape
from sampan._export import signatures
from sampan._export.extents import erased
from sampan._export.symbols import exporter
from sampan._export.tracer import refusal
from sampan._formats.program_desc import OpDesc, VarKind
from sampan.base._deferred import merged
from sampan.tensor import to_tensor

_POSITION = TensorType((1,), dtypes.int64)
_ONLY_GROWS = "where a tensor decides its length, it can only grow, and only by tensors."


class TensorArray:
    """What a list becomes when a tensor decides how often it is appended to. `later` shows what it comes to hold."""

    def __init__(self, name: str, items: Sequence[Any], later: Sequence[Any], *types: TensorType) -> None:
        writer, self._label = exporter().writer, f"the list {name}"
        if len(later) < len(items) or not all(isinstance(x, EngineTensor | int | float) for x in later):
            raise refusal(self._label, _ONLY_GROWS)
        self._type = self._covering([x if isinstance(x, EngineTensor) else to_tensor(x) for x in later], *types)
        self.block = writer.block
        self._var = writer.declare(writer.fresh("array"), self._type, kind=VarKind.ARRAY)
        self.extend(items)

    def _covering(self, tensors: Sequence[Any], *types: TensorType) -> TensorType:
        types = (*types, *[erased(x._type) for x in tensors])
        if len({(type_.ndim, type_.dtype) for type_ in types}) > 1:
            raise refusal(
                self._label, f"its tensors must share a dtype and a rank, but are {list(dict.fromkeys(types))}."
            )
        return merged(types)

    def _read(self, type_: str, outs: Sequence[TensorType], attrs: Any = None, **inputs: Any) -> Any:
        tracer, signature = exporter(), signatures.of(type_)
        slots = {"X": [self._var.name]} | {slot: [tracer.value(x).name] for slot, x in inputs.items()}
        results = [tracer.variable(type_, out) for out in outs]
        outputs = {slot: [result.name] for slot, result in zip(signature.outputs, results)}
        tracer.writer.add(OpDesc(type_, slots, outputs, signature.attributes(attrs or {})))
        return tracer.handle(results[0])

    def length(self) -> Any:
        return reshape(self._read("lod_array_length", [_POSITION]), shape=())

    def _position(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise refusal(self._label, "a tensor decides its length, so it cannot be sliced. Stack it first.")
        index = to_tensor(index, dtypes.int64).reshape([1])
        return index + (index < 0).astype(dtypes.int64) * self.length()

    def _write(self, position: Any, item: Any) -> None:
        tracer, item = exporter(), item if isinstance(item, EngineTensor) else to_tensor(item)
        self._type = self._covering([item], self._type)
        self._var.shape = list(self._type.shape)
        inputs = {"X": [tracer.value(item).name], "I": [tracer.value(position).name]}
        tracer.writer.add(OpDesc("write_to_array", inputs, {"Out": [self._var.name]}))

    def append(self, item: Any) -> None:
        self._write(self._read("lod_array_length", [_POSITION]), item)

    def extend(self, items: Iterable[Any]) -> TensorArray:
        for item in items:
            self.append(item)
        return self

    __iadd__ = extend

    def __getitem__(self, index: Any) -> Any:
        return self._read("read_from_array", [self._type], I=self._position(index))

    def __setitem__(self, index: Any, item: Any) -> None:
        self._write(self._position(index), item)

    def __iter__(self) -> Iterator[Any]:
        raise refusal(self._label, "a tensor decides its length. Use it in paddle.stack or concat, or by index.")

    def _rearrange(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(self._label, _ONLY_GROWS)

    pop = insert = remove = clear = reverse = sort = __delitem__ = _rearrange

    def joined(self, axis: int, *, stacked: bool) -> Any:
        call, shape = "stack" if stacked else "concat", list(self._type.shape)
        stacked = stacked or not shape  # as in eager mode, concat takes a 0-D tensor for a vector of one
        rank = len(shape) + stacked
        if not -rank <= axis < rank:
            raise errors.invalid_argument(call, f"axis must be from {-rank} to {rank - 1}, but is {axis}.")
        axis %= rank
        shape[axis : axis + 1 - stacked] = [UNKNOWN]
        outs = TensorType(tuple(shape), self._type.dtype), TensorType((UNKNOWN,), dtypes.int32)
        return self._read("tensor_array_to_tensor", outs, {"axis": axis, "use_stack": stacked})
