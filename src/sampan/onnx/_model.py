"""From a program to an ONNX model. It goes by way of PIR, whose values and control flow are much like ONNX's."""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import sampan
from sampan._formats import atomic
from sampan._formats.pir_json import ARRAY, LIST, PARAMETER, Block, Operation, Type, Value
from sampan._formats.program_desc import ProgramDesc
from sampan._op_names import pir
from sampan._op_names.pir.rows import Unsupported
from sampan.onnx._graph import CONVERSIONS, Body, Graph, Name, Node, TooOld, element_type, numpy_type

OPSETS = range(9, 22)
_INLINE_BYTES = 1024  # larger arrays join the model only after it has been checked, which would copy them
_MOST_BYTES = 2**31 - 2**26  # protobuf holds under 2 GB, so more weights than this go into a file of their own

for _family in ("_arithmetic", "_detection", "_layers", "_shapes"):
    importlib.import_module(f"sampan.onnx.{_family}")


class OpsetTooOld(ValueError):
    pass


def converted(desc: ProgramDesc, weights: Mapping[str, Any], opset: int, or_later: bool) -> tuple[Any, dict[str, Any]]:
    """A ModelProto, and by name the large arrays that it still lacks as initializers.

    Raises NotImplementedError for ops that no opset has, and perhaps OpsetTooOld, unless `or_later`.
    """
    program, missing = pir.translated(desc)
    newest = _Converter(program, weights, OPSETS[-1])
    if missing := sorted({*missing, *newest.missing}):
        raise NotImplementedError(f"these ops cannot be written in ONNX: {', '.join(missing)}")
    reason = ""
    for tried in OPSETS[OPSETS.index(opset) :]:
        try:
            found = (newest if tried == OPSETS[-1] else _Converter(program, weights, tried)).model()
        except TooOld as error:
            reason, last = reason or str(error), str(error)
            continue
        if tried == opset or or_later:
            return found
        raise OpsetTooOld(f"opset {opset} cannot express this model's {reason}. Use opset_version={tried} or later")
    raise NotImplementedError(f"no opset up to {OPSETS[-1]} can express this model's {last}")


def write(path: str, model: Any, large: Mapping[str, Any]) -> None:
    """Completes the model with its large arrays, and saves it."""
    beside = path + ".data"
    with atomic.Batch() as batch:
        if sum(array.nbytes for array in large.values()) <= _MOST_BYTES:
            model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in large.items())
        else:
            with batch.open(beside) as file:
                for name, array in large.items():
                    place = {"location": os.path.basename(beside), "offset": file.tell(), "length": array.nbytes}
                    model.graph.initializer.add(
                        name=name, dims=array.shape, data_type=element_type(array.dtype),
                        data_location=onnx.TensorProto.EXTERNAL,
                        external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
                    )  # fmt: skip
                    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        with batch.open(path) as file:
            file.write(model.SerializeToString())


def _info(name: str, type_: Type, exact: bool = False) -> Any:
    """Within control flow only the element type is stated, since even the rank may change."""
    element = element_type(numpy_type(type_.dtype))
    if type_.kind == ARRAY:
        return helper.make_tensor_sequence_value_info(name, element, None)
    extents = [n if n >= 0 else f"{name}.{axis}" for axis, n in enumerate(type_.shape)]
    return helper.make_tensor_value_info(name, element, extents if exact else None)


def _typed(name: Any, type_: Type) -> Any:
    if type_.kind == LIST:
        return [_typed(item, each) for item, each in zip(name or [""] * len(type_.items), type_.items)]
    return Name.typed(name, numpy_type(type_.dtype), type_.shape)


class _Converter:
    def __init__(self, program: Block, weights: Mapping[str, Any], opset: int) -> None:
        self.weights, self.missing = weights, set[str]()
        self.g = Graph(opset, {*weights, *(op.attrs["name"] for op in program.ops if op.name in ("data", "fetch"))})
        self.names: dict[Value | None, Any] = {None: None}
        self.used = {operand for op in program.walk() for operand in op.operands}
        self._run(program)

    def model(self) -> tuple[Any, dict[str, Any]]:
        graph = self.g.body.finished("model", used := set[str]())
        arrays = {name: array for name, array in self.g.arrays.items() if name in used}
        large = {name: array for name, array in arrays.items() if array.nbytes > _INLINE_BYTES}
        graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items() if name not in large)
        graph.input.extend(helper.make_tensor_value_info(n, element_type(a.dtype), a.shape) for n, a in large.items())
        opsets = [helper.make_opsetid("", self.g.opset)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets), producer_name="sampan",
            producer_version=sampan.__sampan_version__,
        )  # fmt: skip
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise TooOld(f"element types or shapes ({' '.join(str(error).split())[:300]})") from None
        del model.graph.input[len(model.graph.input) - len(large) :]
        return model, large

    def _run(self, block: Block) -> None:
        for op in block.ops:
            try:
                made = self._convert(op, *[self.names[operand] for operand in op.operands])
                made = made if isinstance(made, tuple) else (made,)
                if not self.used.isdisjoint(op.results[len(made) :]):
                    raise Unsupported("with its auxiliary outputs in use")
            except Unsupported as reason:
                self.missing.add(f"{op.name.rstrip('_')} {reason}".strip())
                made = ("",) * len(op.results)
            except TooOld as error:
                raise TooOld(str(error) if op.blocks else op.name.rstrip("_")) from None
            for result, name in zip(op.results, made):
                self.names[result] = _typed(name if isinstance(name, str | list) else self.g.value(name), result.type)

    def _convert(self, op: Operation, *operands: Any) -> Any:
        g = self.g
        if op.name == PARAMETER:
            return g.value(np.asarray(self.weights[op.attrs["parameter_name"]]), op.attrs["parameter_name"])
        if op.name == "data":
            g.body.inputs.append(_info(op.attrs["name"], op.results[0].type, exact=True))
            return op.attrs["name"]
        if op.name == "fetch":
            g.body.nodes.append(Node("Identity", list(operands), [Name(op.attrs["name"])], {}))
            g.body.outputs.append(_info(op.attrs["name"], op.results[0].type, exact=True))
            return ()
        if op.name in ("cf.yield", "cf.missing"):
            return ("",) * len(op.results)
        if op.name in ("builtin.combine", "builtin.split"):
            return list(operands) if op.name == "builtin.combine" else tuple(operands[0])
        if op.blocks:
            return tuple(self._if(op, *operands) if op.name == "if" else self._loop(op, *operands))
        if op.name not in CONVERSIONS:
            raise Unsupported()
        g.results = [_typed("", result.type) for result in op.results]
        first = next((x[0] if isinstance(x, list) else x for x in (*operands, *g.results) if x is not None), None)
        g.dtype = getattr(first, "dtype", g.dtype)
        wanted = inspect.getfullargspec(conversion := CONVERSIONS[op.name]).kwonlyargs
        attrs = op.attrs | {"op": op.name, "attrs": op.attrs}
        return conversion(g, *operands, **{name: attrs[name] for name in wanted})

    def _yielded(self, block: Block, body: Body, conditional: bool = False) -> None:
        """Each output must be made within the body, and be a value of its own."""
        self._run(block)
        for at, value in enumerate(block.ops[-1].operands):
            name = self.names[value]
            made = self.g.Identity(self.g.scalar(name, bool) if conditional and not at else name)
            body.outputs.append(_info(made, value.type))

    def _if(self, op: Operation, condition: Name) -> list[Name]:
        if self.g.opset < 11:  # until then, both branches had to give the same shapes
            raise TooOld("if")
        bodies = []
        for block in op.blocks:
            with self.g.nested() as body:
                self._yielded(block, body)
            bodies.append(body)
        flag = self.g.scalar(condition, bool)
        return self.g.If(flag, then_branch=bodies[0], else_branch=bodies[1], results=len(op.results))

    def _loop(self, op: Operation, condition: Name, *starts: Name) -> list[Name]:
        (block,), g = op.blocks, self.g
        with g.nested() as body:
            body.inputs = [_info(g.fresh("turn"), Type(3), exact=True), _info(g.fresh("going"), Type(0), exact=True)]
            for arg in block.args:
                self.names[arg] = _typed(g.fresh("carried"), arg.type)
                body.inputs.append(_info(self.names[arg], arg.type))
            self._yielded(block, body, conditional=True)
        return g.Loop(None, g.scalar(condition, bool), *starts, body=body, results=len(op.results))
