"""Running the ops of a Program on symbols, so that they are written as those of a layer are."""

from __future__ import annotations

import types
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sampan import _op_names
from sampan._engine.core import errors, tracing
from sampan._engine.core.types import TensorType
from sampan._export import control
from sampan._export.arrays import TensorArray
from sampan._export.symbols import Traced, exporter
from sampan._export.tracer import refusal
from sampan._export.writer import Value
from sampan._formats import program_desc
from sampan._op_names import Description
from sampan.base import _arrays, _meaning, _nests
from sampan.base._desc import OpDesc, names_in
from sampan.base._program import Program
from sampan.base._pruning import _needed
from sampan.tensor._arguments import as_dtype


def needed_ops(program: Program, feeds: Collection[str], fetches: Sequence[str]) -> list[OpDesc]:
    """A variable that is fed in place of being computed cuts off the ops before it."""
    block = program.global_block()
    descs = [op.desc for op in block.ops if op.type not in _meaning.ENDS]
    return _needed(descs, fetches, [name for name in feeds if not block.var(name).is_data], lambda _: False)


def replay(call: str, program: Program, values: dict[str, Any], fetches: Sequence[str]) -> None:
    """Adds to `values`, which starts with the feeds, until it has the fetches."""
    tracer, descs = exporter(), needed_ops(program, values, fetches)
    inner = [op.desc for block in program.blocks[1:] for op in block.ops]
    read = {*fetches, *[name for desc in (*descs, *inner) for name in names_in(desc._inputs)]}
    for variable in program.list_vars():
        if variable.persistable and variable.name in read and variable.name not in values:
            value = tracer.stored(variable, variable.name)
            value.constant, values[variable.name] = None, tracer.handle(value)
    walk = _Replay(call, program, values)
    walk.run(descs)
    walk.operands(fetches)  # which raises if one was not made


class _Replay:
    def __init__(self, call: str, program: Program, values: dict[str, Any]) -> None:
        self._call, self._program, self._values = call, program, values

    def operands(self, names: Sequence[str]) -> list[Any]:
        if missing := [name for name in names if name not in self._values]:
            raise errors.invalid_argument(self._call, f"the outputs need {missing[0]}, which is not among feed_vars.")
        return [self._values[name] for name in names]

    def run(self, descs: Sequence[OpDesc]) -> None:
        tracer = exporter()
        for desc in descs:
            tracer.line = desc._line
            results = self._results(desc)
            for name in results.keys() & tracer.weights.keys():
                if desc._type != "batch_norm":
                    raise refusal(f"the op {desc._type}", f"it changes {name}, and a model only reads its weights.")
                del results[name]
            self._values.update({name: x if type(x) is TensorArray else tracer.own(x) for name, x in results.items()})
        tracer.line = None

    def _block(self, index: int) -> None:
        self.run([op.desc for op in self._program.blocks[index].ops])

    def _results(self, desc: OpDesc) -> dict[str, Any]:
        tracer, kind, attrs, written = exporter(), desc._type, desc._attrs, names_in(desc._outputs)
        cells = {"of the program": types.CellType(self._values)}
        if kind in (_meaning.IF, _meaning.WHILE):
            (first,) = self.operands(name := attrs["reads"][:1])
            if kind == _meaning.WHILE:
                for _ in control.repeated(first, lambda: self._values[name[0]], cells):
                    self._block(attrs["sub_block"])
            else:
                for taken in control.branches(first, cells) if control.is_undecided(first) else [bool(first)]:
                    self._block(attrs["true_block" if taken else "false_block"])
            return {}
        operands = self.operands(names_in(desc._inputs))
        if kind.startswith(_meaning.VERBATIM):
            return _verbatim(desc, self._values)
        if kind == _meaning.VALUES:
            return dict.fromkeys(written, _meaning.given_values(attrs))
        if kind == _meaning.KEY:
            return dict.fromkeys(written, tracing.live(list))  # type: ignore[arg-type]
        if kind == _meaning.PYLAYER:  # its results were computed by the ops before it
            return dict(zip(desc._outputs["Out"], operands[len(attrs["gradients"]) :]))
        if kind == _meaning.CALL:
            call = attrs["function"]
            if call.name == "py_func":
                raise refusal("py_func", "a model holds no Python.")
            results = operands if call.name == "print" else call(operands, tracer.call)
            return dict(zip(desc._outputs["Out"], [x for x in _nests.leaves(results) if x is not None], strict=True))
        if kind in _arrays.RUN and (result := self._on_arrays(desc)) is not None:
            return {written[0]: result}
        if kind == _meaning.LIVE or kind in _arrays.RUN or _meaning.is_control(kind):
            raise refusal(f"the op {kind}", "only an Executor can run it.")
        return _performed(desc._described(), self._values)

    def _on_arrays(self, desc: OpDesc) -> Any:
        given = {slot: self._values[names[0]] for slot, names in desc._inputs.items()}
        if desc._type == "create_array" and desc._block is not None:
            array = desc._block._var_recursive(desc.output("Out")[0])
            return TensorArray(array.name, (), (), array._type) if array._is_array and array.shape else None
        if desc._type == "write_to_array":
            given["Array"]._write(given["I"].astype("int64"), given["X"])
            return given["Array"]
        if desc._type == "read_from_array":
            return given["X"]._read("read_from_array", [given["X"]._type], I=given["I"].astype("int64"))
        if desc._type == "tensor_array_to_tensor":
            return given["X"].joined(desc.attr("axis"), stacked=desc.attr("use_stack"))
        return given["X"].length().reshape([1]) if desc._type == "lod_array_length" else None


def _verbatim(desc: OpDesc, values: Mapping[str, Any]) -> dict[str, Any]:
    tracer, type_, block = exporter(), desc._type.removeprefix(_meaning.VERBATIM), desc._block
    assert block is not None
    inputs = {slot: [tracer.value(values[name]).name for name in names] for slot, names in desc._inputs.items()}
    results = {name: tracer.variable(type_, block._var_recursive(name)._type) for name in names_in(desc._outputs)}
    outputs = {slot: [results[name].name for name in names] for slot, names in desc._outputs.items()}
    attrs = {name: program_desc.Attr(desc.attr_type(name), value) for name, value in desc._attrs.items()}
    tracer.writer.add(program_desc.OpDesc(type_, inputs, outputs, attrs))
    return {name: tracer.handle(value) for name, value in results.items()}


def _performed(description: Description, values: Mapping[str, Any]) -> dict[str, Any]:
    if description.type != "range":
        description = _op_names.settled(description, lambda name: values[name]._numbers())
    return _meaning.results_of(description, values, symbolic=False)


def blank(dtype: Any) -> Any:
    """A tensor for `append_op` to fill."""
    tracer = exporter()
    return tracer.handle(Value("", TensorType((), as_dtype("create_variable", dtype)), tracer.writer.root))


def append_op(type: str, inputs: Any = None, outputs: Any = None, attrs: Any = None, **_: Any) -> None:
    """For libraries that add an op by its legacy type wherever they are not in eager mode."""
    tensors: dict[str, Any] = {}

    def named(slots: Mapping[str, Any] | None) -> dict[str, list[str]]:
        listed = {slot: _nests.leaves(given) for slot, given in (slots or {}).items() if given is not None}
        tensors.update({str(id(x)): x for group in listed.values() for x in group})
        return {slot: [str(id(x)) for x in group] for slot, group in listed.items() if group}

    if not _op_names.is_known(type):
        raise refusal(f"the op {type}", "Sampan has none of that type.")
    given = {name: value for name, value in (attrs or {}).items() if value is not None}
    for name, result in _performed(Description(type, named(inputs), named(outputs), given), tensors).items():
        if isinstance(tensors[name], Traced):
            tensors[name]._become(exporter().own(result)._value)
