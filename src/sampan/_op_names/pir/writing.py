"""From a legacy program to a PIR one, in which every value is assigned once."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sampan._formats.pir_json import ARRAY, LIST, PARAMETER, TENSOR, Block, Operation, Type, Value
from sampan._formats.program_desc import AttrType, BlockDesc, OpDesc, ProgramDesc, VarKind
from sampan._op_names.pir import rows
from sampan._op_names.pir.rows import FLOAT32, FLOAT64, INT32, INT64, Field, Row, Unsupported

Results: TypeAlias = dict[str, list[Value]]
Rule: TypeAlias = Callable[["Writer", "Use"], Results]
_CONSTANT_TYPES = {"i": INT32, "l": INT64, "f": FLOAT32, "d": FLOAT64}
_EFFECTS = frozenset({PARAMETER, "data", "fetch", "print", "assert", "assign_out_", "array_write_", "cf.yield"})


@dataclass
class Use:
    """A legacy op, with values for its inputs and types for its outputs. An attribute may be a Value, or several."""

    type: str
    inputs: dict[str, list[Value]]
    outputs: dict[str, list[Type]]
    attrs: dict[str, Any]
    op: OpDesc


class Writer:
    """Follows the value that each variable holds. `rules` has the ops that no row of the table describes."""

    def __init__(self, desc: ProgramDesc, rules: Mapping[str, Rule]) -> None:
        self.desc, self._rules = desc, rules
        self.program = self.block = Block()
        self.values: dict[str, Value] = {}
        self.constants: dict[Value, list[Any]] = {}
        self.missing: set[str] = set()
        self.declared = {var.name: var for block in reversed(desc.blocks) for var in block.vars}
        self.pending: collections.deque[OpDesc] = collections.deque()  # the rest of the block in hand
        for var in desc.stored():
            self.values[var.name] = value = Value(self.type_of(var.name), var.stop_gradient or not var.is_parameter)
            attrs = {"parameter_name": var.name, "is_parameter": var.is_parameter}
            self.block.ops.append(Operation(PARAMETER, [], [value], attrs))
        stored = dict(self.values)
        for name in desc.feed_names():
            type_ = self.type_of(name)
            about = {"name": ("s", name), "shape": ("a", type_.shape), "dtype": ("t", type_.dtype), "place": ("p", 0)}
            self.values[name] = self.emit("data", [], [type_], **about)[0]
        self.run(desc.blocks[0])
        for name, value in stored.items():
            if self.values[name] is not value:
                self.emit("assign_out_", [self.values[name], value], [value.type])
        self._fetch(desc.fetch_names(), {*stored, *desc.feed_names()})
        _drop_unused(self.program, set())

    def _fetch(self, names: list[str], taken: set[str]) -> None:
        for column, name in enumerate(names):
            label = f"fetch_name_{column}" if name in taken else name
            taken.add(label)
            self.emit("fetch", [self.value(name)], [self.value(name).type], name=("s", label), col=("i", column))

    def type_of(self, name: str) -> Type:
        if (var := self.declared.get(name)) is None:
            return Type(FLOAT32, (-1,))
        kind = ARRAY if var.kind == VarKind.ARRAY else TENSOR
        return Type(FLOAT32 if var.dtype is None else var.dtype, tuple(max(n, -1) for n in var.shape), kind)

    def value(self, name: str) -> Value:
        """A variable that has not been assigned is blank, as one that only a branch not taken would assign."""
        if name not in self.values:
            self.values[name] = self.blank(self.type_of(name))
        return self.values[name]

    def blank(self, type_: Type) -> Value:
        if type_.kind == ARRAY:
            return self.emit("create_array", [], [type_], dtype=("t", type_.dtype))[0]
        return self.full(0, type_.dtype, [max(extent, 0) for extent in type_.shape])

    def run(self, block: BlockDesc) -> None:
        outer, self.pending = self.pending, collections.deque(block.ops)
        while self.pending:
            if (op := self.pending.popleft()).type not in ("feed", "fetch"):
                self.translate(op)
        self.pending = outer

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Ops go into `block`, and what they assign is forgotten afterwards."""
        outer = self.block, self.values
        self.block, self.values = block, dict(self.values)
        yield
        self.block, self.values = outer

    def translate(self, op: OpDesc) -> None:
        controls = any(True for _ in op.sub_blocks())  # their slots only list what the block uses
        inputs = {slot: list(map(self.value, names)) for slot, names in op.inputs.items() if names and not controls}
        attrs = {
            name: self.value(v) if t is AttrType.VAR else list(map(self.value, v)) if t is AttrType.VARS else v
            for name, (t, v) in op.attrs.items()
        }
        outputs = {slot: list(map(self.type_of, names)) for slot, names in op.outputs.items() if names}
        try:
            results = self._rules.get(op.type, Writer.plain)(self, Use(op.type, inputs, outputs, attrs, op))
        except Unsupported as reason:
            self.missing.add(f"{op.type} {reason}".strip())
            operands = [value for values in inputs.values() for value in values]
            results = {slot: self.emit("cf.missing", operands, types) for slot, types in outputs.items()}
        for slot, values in results.items():
            self.values.update(zip(op.outputs.get(slot, ()), values))

    def emit(self, op: str, operands: Sequence[Any], types: Sequence[Type], /, **attrs: tuple[str, Any]) -> list[Value]:
        """Adds an op. Each attribute is given with its kind."""
        frozen = all(operand is None or operand.stop_gradient for operand in operands) and op not in ("if", "while")
        results = [Value(t, frozen or (t.kind != LIST and t.dtype in (0, *rows.INTEGERS))) for t in types]
        values, kinds = ({name: pair[at] for name, pair in attrs.items()} for at in (1, 0))
        self.block.ops.append(Operation(op, list(operands), results, values, kinds))
        return results

    def full(self, number: Any, dtype: int, shape: Sequence[int] = ()) -> Value:
        about = {"shape": ("a", list(shape)), "value": ("c", number), "dtype": ("t", dtype), "place": ("p", 0)}
        (value,) = self.emit("full", [], [Type(dtype, tuple(shape))], **about)
        if list(shape) in ([], [1]):
            self.constants[value] = [number]
        return value

    def combined(self, values: Sequence[Value]) -> Value:
        return self.emit("builtin.combine", values, [Type(kind=LIST, items=tuple(v.type for v in values))])[0]

    def call(self, name: str, operands: Sequence[Any], type_: Type, /, **attrs: Any) -> Value:
        """Adds an op of the table. An operand that may be a legacy attribute can be given as one."""
        row = rows.named(name)[0]
        given = [self.operand(slot, x) if isinstance(slot, Field) else x for slot, x in zip(row.operands, operands)]
        about = {field.pir: (field.kind, attrs.get(field.pir, field.default)) for field in row.attrs if field.pir}
        return self.emit(name, given, [type_], **about)[0]

    def cast(self, value: Value, dtype: int) -> Value:
        return (
            value
            if value.type.dtype == dtype
            else self.call("cast", [value], replace(value.type, dtype=dtype), dtype=dtype)
        )

    def operand(self, field: Field, given: Any) -> Value:
        """What stands for a legacy attribute: from a number or a tensor, or from a list of these."""
        if isinstance(given, Value):
            return given
        if not field.kind.isupper():
            value = self.full(given, _CONSTANT_TYPES[field.kind], [1])
            self.block.ops[-1].attrs["place"] = 1
            return value
        given = [self.constants.get(item, [item])[0] for item in given]
        if not any(isinstance(item, Value) for item in given):
            about = {"value": ("L", given), "dtype": ("t", INT64), "place": ("p", 1)}
            return self.emit("full_int_array", [], [Type(INT64, (len(given),))], **about)[0]
        parts = [self.cast(item, INT64) if isinstance(item, Value) else self.full(item, INT64) for item in given]
        parts = [self.call("reshape", [part, []], Type(INT64)) if part.type.shape else part for part in parts]
        return self.call("stack", [self.combined(parts)], Type(INT64, (len(parts),)))

    def plain(self, use: Use) -> Results:
        """Writes an op by the first of its rows that fits."""
        faults = [(row, _fault(row, use)) for row in rows.of_type(use.type)]
        row = next((row for row, fault in faults if not fault), None)
        if row is None:
            raise Unsupported(faults[0][1] if faults else "")
        return self.by_row(row, use)

    def by_row(self, row: Row, use: Use) -> Results:
        first = next((use.outputs[s.rstrip("*")][0] for s in row.results if s.rstrip("*") in use.outputs), Type())
        operands = [self.slot_operand(slot, use) for slot in row.operands]
        attrs = {}
        for field in (field for field in row.attrs if field.pir):
            value = use.attrs.get(field.legacy, field.default)
            attrs[field.pir] = field.kind, first.dtype if field.kind == "t" and value == -1 else value
        spare = [Type(first.dtype, (-1,))]  # for an output that the legacy op leaves out
        types = [
            Type(kind=LIST, items=tuple(use.outputs.get(slot[:-1], ())))
            if slot[-1] == "*"
            else use.outputs.get(slot, spare)[0]
            for slot in row.results
        ]
        return {
            slot.rstrip("*"): self.emit("builtin.split", [result], result.type.items) if slot[-1] == "*" else [result]
            for slot, result in zip(row.results, self.emit(row.name, operands, types, **attrs))
        }

    def slot_operand(self, slot: str | Field, use: Use) -> Value | None:
        if not isinstance(slot, Field):
            values = use.inputs.get(slot.rstrip("*"))
            return None if not values else self.combined(values) if slot[-1] == "*" else values[0]
        listed, whole = use.inputs.get(slot.list_slot), use.inputs.get(slot.tensor_slot)
        if whole and not (listed and slot.list_slot == "ShapeTensor"):
            return whole[0]
        return self.operand(slot, listed or use.attrs.get(slot.legacy, slot.default))


def _fault(row: Row, use: Use) -> str:
    """Why a row does not fit, if it does not."""
    if extra := sorted(use.inputs.keys() - row.slots):
        return f"with the input {extra[0]}"
    for field in row.attrs:
        value = use.attrs.get(field.legacy, field.default)
        if value is None:
            return f"without {field.legacy}"
        if isinstance(value, Value) or (isinstance(value, list) and any(isinstance(item, Value) for item in value)):
            return f"with a tensor for {field.legacy}"
        if field.fixed and value != field.default:
            return f"with {field.legacy}={value!r}"
    return ""


def _drop_unused(block: Block, used: set[Value]) -> None:
    kept = []
    for op in reversed(block.ops):
        if op.name in _EFFECTS or op.blocks or not used.isdisjoint(op.results):
            for inner in op.blocks:
                _drop_unused(inner, used)
            used.update(op.operands)
            kept.append(op)
    block.ops = kept[::-1]
