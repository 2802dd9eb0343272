"""From a PIR program to a legacy one, in the form that Paddle 2.6 writes."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from sampan._formats import program_desc
from sampan._formats.pir_json import ARRAY, LIST, OTHER, Block, Operation, Type, Value
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarKind
from sampan._formats.source import FormatError
from sampan._op_names.pir import rows
from sampan._op_names.pir.rows import Field, Row, Unsupported

Rule: TypeAlias = Callable[["Reader", Operation], Any]
Slots: TypeAlias = dict[str, list[str]]

# These often serve only an operand that has become an attribute.
_PREPARATORY = frozenset({"fill_constant", "assign_value", "assign", "cast", "stack"})
_CONVERSIONS: dict[str, Any] = {"b": bool, "i": int, "l": int, "t": int, "k": int, "f": float, "d": float, "s": str}


def attribute(wire: str, value: Any) -> Attr:
    convert = _CONVERSIONS.get(wire.lower(), operator.pos)
    items = [convert(item) for item in (value if wire.isupper() else [value])]
    if wire in "iI":
        items = [min(max(item, -rows.INT_MAX - 1), rows.INT_MAX) for item in items]
    return Attr(rows.WIRE[wire], items if wire.isupper() else items[0])


class Reader:
    """Each value becomes a variable. `rules` has the ops that no row of the table describes."""

    def __init__(self, program: Block, rules: Mapping[str, Rule]) -> None:
        self.desc = ProgramDesc([BlockDesc()], version=0)
        self.block = self.desc.blocks[0]
        self.names: dict[Value, str] = {}
        self.members: dict[Value, list[Value]] = {}  # of a list
        self.stacked: dict[Value, list[Value]] = {}  # the single numbers that a vector was put together from
        self.constants: dict[Value, list[Any]] = {}
        self._rules, self._numbers, self._homes = rules, itertools.count(), dict[Value, int]()
        ops = list(program.walk())
        self._taken = {op.attrs.get(key) for op in ops for key in ("name", "parameter_name") if _is_text(op, key)}
        self._uses = collections.Counter(operand for op in ops for operand in op.operands)
        self.overwritten = {value for op in ops if (value := _target(op)) is not None and self._uses[value] > 1}
        self.block.vars += [VarDesc("feed", kind=VarKind.FEED), VarDesc("fetch", kind=VarKind.FETCH)]
        self.run(program.ops)
        _drop_unread(self.desc)
        _list_uses(self.desc, self.block)
        program_desc.check(self.desc)

    def run(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            try:
                self.translate(op)
            except Unsupported as reason:
                self.keep(op, f"{op.name} {reason}")
            except FormatError:
                raise
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                fault = "has operands, results or attributes that do not suit it"
                raise FormatError(f"it is damaged: an op {op.name!r} {fault}") from None

    def translate(self, op: Operation) -> None:
        name = op.name if op.name in self._rules or rows.named(op.name) else op.name.removesuffix("_")
        if name not in self._rules and not rows.named(name):
            return self.keep(op, op.name)
        # An update in place needs the same variable only if someone else can tell.
        target = _target(op)
        shared = target in self.overwritten or self._homes.get(target) != self.block.idx  # type: ignore[arg-type]
        if target is not None and shared and target.type == op.results[0].type:
            self.names[op.results[0]] = self.names[target]
            self.overwritten.add(op.results[0])
        op.name = name
        return self._rules.get(name, Reader.plain)(self, op)

    def keep(self, op: Operation, label: str) -> None:
        """Leaves an op that has no legacy form. The prefix keeps it apart from any legacy op of that name."""
        results = [self.made(value) for result in op.results for value in self.spread(result)]
        self.emit(label if "." in op.name else f"pd_op.{label}", {}, {"Out": results})
        for block in op.blocks:
            for arg in block.args:
                self.made(arg)
            self.run([inner for inner in block.ops if inner.name != "cf.yield"])

    def declare(self, type_: Type, name: str | None = None, **flags: Any) -> str:
        while name is None:
            name = None if (fresh := f"tmp_{next(self._numbers)}") in self._taken else fresh
        kind = VarKind.ARRAY if type_.kind == ARRAY else VarKind.TENSOR
        self.block.vars.append(VarDesc(name, type_.dtype, list(type_.shape), kind, **flags))
        return name

    def made(self, value: Value) -> str:
        """The variable that a result goes into."""
        if value not in self.names:
            self.names[value] = self.declare(value.type, stop_gradient=value.stop_gradient)
            self._homes[value] = self.block.idx
        return self.names[value]

    def spread(self, value: Value | None) -> list[Value]:
        """The tensors that an operand or a result stands for."""
        if value is None or value.type.kind == OTHER:
            return []
        if value.type.kind == LIST and value not in self.members:
            self.members[value] = [Value(item, value.stop_gradient) for item in value.type.items]
        return self.members.get(value, [value])

    def emit(self, type_: str, inputs: Slots, outputs: Slots, **attrs: Attr) -> None:
        self.block.ops.append(OpDesc(type_, inputs, outputs, attrs))

    def call(self, name: str, operands: Sequence[Any], result: Value | Type, **attrs: Any) -> Value:
        """Reads an op that the file does not have. An operand that may be an attribute can be given as one."""
        result = result if isinstance(result, Value) else Value(result, stop_gradient=False)
        self._rules.get(name, Reader.plain)(self, Operation(name, list(operands), [result], attrs))
        return result

    def copy(self, source: str, target: str) -> None:
        if source != target:
            self.emit("assign", {"X": [source]}, {"Out": [target]})

    def nested(self, fill: Callable[[], None]) -> Attr:
        """The attribute for a new block, with the ops that `fill` emits."""
        outer, self.block = self.block, BlockDesc(len(self.desc.blocks), self.block.idx)
        self.desc.blocks.append(inner := self.block)
        fill()
        self.block = outer
        return attribute("k", inner.idx)

    def scope(self) -> list[str]:
        name = self.declare(Type())
        self.block.vars[-1] = VarDesc(name, kind=VarKind.SCOPES)
        return [name]

    def plain(self, op: Operation) -> None:
        """Reads an op by the first of its rows that fits."""
        *others, last = rows.named(op.name)
        for row in others:
            if _fits(row, op):
                return self._by_row(row, op)
        return self._by_row(last, op) if _fits(last, op) else _refuse(last, op)

    def _by_row(self, row: Row, op: Operation) -> None:
        written = OpDesc(row.type)
        for slot, operand in itertools.zip_longest(row.operands, op.operands[: len(row.operands)]):
            if isinstance(slot, Field):  # an older file may have it as an attribute still
                self._settle(written, slot, op.attrs.get(slot.pir, slot.default) if operand is None else operand)
            elif slot != "-" and (values := self.spread(operand)):
                written.inputs[slot.rstrip("*")] = [self.names[value] for value in values]
        for slot, result in zip(row.results, op.results):
            if values := self.spread(result):
                written.outputs[slot.rstrip("*")] = list(map(self.made, values))
        for field in row.attrs:
            value = op.attrs.get(field.pir, field.default)
            if field.kind == "t" and value == -1:
                value = op.results[0].type.dtype
            if field.legacy:
                written.attrs[field.legacy] = attribute(field.wire, value)
        self.block.ops.append(written)

    def _settle(self, written: OpDesc, field: Field, operand: Any) -> None:
        """Gives the legacy op what an operand says: as an attribute if it is constant, and else as inputs."""
        many = field.wire.isupper()
        if not isinstance(operand, Value):
            written.attrs[field.legacy] = attribute(field.wire, operand)
            return
        parts = self.stacked.get(operand) or self.spread(operand)
        if all(part in self.constants for part in parts):
            numbers = [number for part in parts for number in self.constants[part]]
            written.attrs[field.legacy] = attribute(field.wire, numbers if many else numbers[0])
            return
        if field.list_slot and parts == [operand] and not field.tensor_slot:
            (count,) = operand.type.shape or (1,)
            if count > program_desc.MAX_RANK or count < 0:
                raise Unsupported(f"with {field.pir} of unknown length")
            self.call("reshape", [operand, [count]], flat := Value(Type(operand.type.dtype, (count,))))
            listed = Type(kind=LIST, items=(Type(operand.type.dtype),) * count)
            parts = self.spread(self.call("unstack", [flat], listed, num=count))
        if field.list_slot and parts != [operand]:
            written.inputs[field.list_slot] = [self.names[part] for part in parts]
            written.attrs[field.legacy] = attribute(field.wire, [self.constants.get(p, [-1])[0] for p in parts])
            return
        if operand.type.kind == LIST:
            operand = self.call("stack", [operand], Type(parts[0].type.dtype, (len(parts),)))
        if field.tensor_slot:
            written.inputs[field.tensor_slot] = [self.names[operand]]
            written.attrs[field.legacy] = attribute(field.wire, [] if many else 0)
        else:
            written.attrs[field.legacy] = Attr(AttrType.VAR, self.names[operand])


def _is_text(op: Operation, key: str) -> bool:
    return isinstance(op.attrs.get(key), str)


def _target(op: Operation) -> Value | None:
    """The operand that an op overwrites with its first result."""
    if not op.name.endswith("_") or op.name.endswith(("norm_", "rnn_", "share_data_")) or not op.results:
        return None
    at = int(op.name in ("assign_out_", "where_"))
    return op.operands[at] if at < len(op.operands) else None


def _differing(row: Row, op: Operation) -> list[str]:
    return [f.pir for f in row.attrs if f.fixed and f.pir and op.attrs.get(f.pir, f.default) != f.default]


def _fits(row: Row, op: Operation) -> bool:
    masked = op.name != "deformable_conv" or (row.operands[3] == "-") == (op.operands[3] is None)
    return masked and not _differing(row, op)


def _refuse(row: Row, op: Operation) -> None:
    raise Unsupported("with " + " and ".join(f"{name}={op.attrs[name]!r:.20}" for name in _differing(row, op)))


def _drop_unread(desc: ProgramDesc) -> None:
    reads = collections.Counter(name for block in desc.blocks for op in block.ops for name in rows.names_read(op))
    reads.update(var.name for var in desc.stored())
    for block in reversed(desc.blocks):
        kept, dropped = [], set()
        for op in reversed(block.ops):
            if op.type in _PREPARATORY and not any(reads[name] for name in rows.names_written(op)):
                reads.subtract(rows.names_read(op))
                dropped.update(rows.names_written(op))
            else:
                kept.append(op)
        block.ops = kept[::-1]
        dropped -= {name for op in kept for name in rows.names_written(op)}
        block.vars = [var for var in block.vars if var.name not in dropped]


def _list_uses(desc: ProgramDesc, block: BlockDesc) -> tuple[list[str], list[str]]:
    """Tells each op that runs a block which outer variables that reads and writes. Returns those of `block`."""
    reads: dict[str, None] = {}
    writes: dict[str, None] = {}
    for op in block.ops:
        for index in op.sub_blocks():
            slot = "X" if op.type == "while" else "Input"
            op.inputs[slot], op.outputs["Out"] = _list_uses(desc, desc.blocks[index])
        reads.update(dict.fromkeys(rows.names_read(op)))
        writes.update(dict.fromkeys(rows.names_written(op)))
    own = {var.name for var in block.vars}
    return [name for name in reads if name not in own], [name for name in writes if name not in own]
