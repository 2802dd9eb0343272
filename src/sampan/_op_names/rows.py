"""What a row of the table is, and the two ways to write one."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Function, Op, Types, parameters
from sampan._engine.core.tensor import OPS
from sampan._engine.core.types import STAND_INS, UNKNOWN, TensorType
from sampan.framework._dtypes import as_dtype

EMPTY = "@EMPTY@"  # holds an absent variable's place in a list slot
GRAD = "@GRAD"

Slots: TypeAlias = dict[str, list[str]]


@dataclass
class Description:
    """An op as a legacy program spells it. Slots hold the names of variables."""

    type: str
    inputs: Slots = field(default_factory=dict)
    outputs: Slots = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)


class Operands(dict[str, "TensorType | None"]):
    """The type, if it is known, of the first variable in each input slot that has one."""

    def rank(self, *slots: str) -> int | None:
        """That of the first of these slots. A gradient op has only some of its forward op's."""
        type_ = next((self[slot] for slot in slots if slot in self), None)
        return None if type_ is None or type_.shape is None else type_.ndim

    def are_integers(self, slot: str) -> bool:
        return (type_ := self.get(slot)) is not None and type_.dtype in dtypes.INTEGERS

    def axis(self, axis: int, *slots: str) -> int:
        """Counted from the front, if the rank is known."""
        return axis + (self.rank(*slots or ("X", "Out", "Out" + GRAD)) or 0) if axis < 0 else axis


@dataclass(frozen=True, eq=False)
class Row:
    """One meaning of a type. Of a type's rows, the first whose `read` gives attributes applies.

    `read` maps the Operands and the legacy attributes that it names to the op's attributes, or to None. `write` maps
    the op's attributes back, or to None if the type cannot express them.
    """

    type: str
    op: Op
    inputs: tuple[str, ...]  # a slot for each of the op's inputs; a final one that ends in * holds a list
    outputs: tuple[str, ...]
    read: Function
    write: Function | None = None
    saves: tuple[str, ...] = ()  # slots that Paddle's gradient op has, whether or not the rule reads them
    auxiliary: tuple[str, ...] = ()  # outputs for which Paddle's gradient op takes no gradient
    optional: tuple[str, ...] = ()

    def engine_attrs(self, operands: Operands, attrs: Mapping[str, Any]) -> dict[str, Any] | None:
        names = parameters(self.read)[1]
        return self.read(operands, **{name: frozen(attrs[name]) for name in names if name in attrs})


BY_TYPE: dict[str, list[Row]] = {}
STORED: dict[str, list[Row]] = {}  # types that only files have. An engine op of the same name keeps that name.
_BY_OP: dict[Op, Row] = {}


def frozen(value: Any) -> Any:
    """An attribute as the engine takes it: hashable, and of Python's own types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def _row(type_: str, op: Op, signature: str, read: Function, write: Function | None, saves: str) -> Row:
    """In a signature such as "X Bias? -> Out ~Mask", ? marks an optional input and ~ an auxiliary output."""
    inputs, outputs = (side.split() for side in signature.split("->"))
    return Row(
        type_, op, tuple(slot.rstrip("?") for slot in inputs), tuple(slot.lstrip("~") for slot in outputs), read, write,
        tuple(saves.split()), tuple(slot[1:] for slot in outputs if slot[0] == "~"),
        tuple(slot[:-1] for slot in inputs if slot[-1] == "?"),
    )  # fmt: skip


def twin(
    type_: str, op: Op, signature: str, write: Function = dict, read: Function = lambda _: {}, saves: str = ""
) -> None:
    """A row that goes both ways: the type is how `op` is described."""
    _BY_OP[op] = row = _row(type_, _pure(op), signature, read, write, saves)
    BY_TYPE.setdefault(type_, []).insert(sum(row.write is not None for row in BY_TYPE[type_]), row)


def probed(types: Sequence[Any]) -> list[Types]:
    """The types with each of two stand-ins for their unknown extents, or as they are if there is none."""
    known = tuple(type_.abstract() if type_ else None for type_ in types)
    if is_blank(known) or all(type_ is None or type_.size != UNKNOWN for type_ in known):
        return [known]
    return [
        tuple(t and TensorType(tuple(extent if n == UNKNOWN else n for n in t.shape), t.dtype) for t in known)
        for extent in STAND_INS
    ]


def is_blank(types: Types) -> bool:
    return any(type_ is not None and None in (type_.shape, type_.dtype) for type_ in types)


class _LegacyOp(Op):
    """Its body may compute with extents. An output's extent is unknown if it changes with the stand-ins."""

    def infer(self, inputs: Types, attrs: Attrs) -> Types:
        if len(probes := probed(inputs)) > 1:
            with contextlib.suppress(ValueError):  # an unknown extent may have to equal a known one
                pairs: Any = zip(*[Op.infer(self, types, attrs) for types in probes])
                return tuple(
                    TensorType(tuple(m if m == n else UNKNOWN for m, n in zip(a.shape, b.shape)), a.dtype)
                    for a, b in pairs
                )
        return super().infer(inputs, attrs)


def means(
    type_: str, signature: str, *, differentiable: bool = True, saves: str = "", table: dict[str, list[Row]] = BY_TYPE
) -> Callable[[Function], Op]:
    """A row for what no one op expresses: a body of ops, whose keyword parameters are the legacy attributes."""

    def define(body: Function) -> Op:
        names, defaults = parameters(body)[1], body.__kwdefaults__ or {}
        outputs = ["*" * slot.endswith("*") + slot.strip("~*") for slot in signature.split("->")[1].split()]
        op = _LegacyOp(type_, parameters(body)[0], outputs)
        op.body, op.differentiable = body, differentiable
        row = _row(type_, op, signature, functools.partial(_with_defaults, type_, names, defaults), None, saves)
        table.setdefault(type_, []).append(_Whole(**vars(row)))
        return op

    return define


stored = functools.partial(means, table=STORED)


def alias(type_: str, other: str) -> None:
    """A type that files have, and that means what another does."""
    STORED[type_] = [replace(row, type=type_) for row in STORED.get(other) or rows_of(other)]


class _Whole(Row):
    """A row whose `read` takes all the attributes at once."""

    def engine_attrs(self, operands: Operands, attrs: Mapping[str, Any]) -> dict[str, Any] | None:
        return self.read(attrs)


def _with_defaults(
    type_: str, names: Sequence[str], defaults: Mapping[str, Any], attrs: Mapping[str, Any]
) -> dict[str, Any]:
    if "lambda" in attrs:  # no parameter can have that name
        attrs = {**attrs, "lambda_": attrs["lambda"]}
    if missing := [name for name in names if name not in attrs and name not in defaults]:
        raise errors.invalid_argument(type_, f"the attribute {missing[0]} is missing. The op takes {list(names)}.")
    return {name: frozen(attrs[name]) if name in attrs else defaults[name] for name in names}


@functools.cache
def _pure(op: Op) -> Op:
    """For an op that updates its inputs, one that returns the new values instead."""
    if not op.updates:
        return op
    pure = Op(op.name, op.inputs, op.outputs)
    pure.body, pure.differentiable = op.body, False
    return pure


_PREFIX = "sampan_"  # for an op whose own name Paddle uses in another sense


@functools.cache
def generic(op: Op) -> Row:
    """The spelling of an op that has no legacy twin: its own name and attributes, and its parameters as slots."""

    def slot(name: str) -> str:
        return name.lstrip("*").title().replace("_", "") + "*" * name.startswith("*")

    type_ = _PREFIX * (op.name in BY_TYPE) + op.name
    rule = op.body or op.element or op.infer_rule
    assert rule is not None
    names = parameters(rule)[1] or (parameters(op.rule)[1][-4:] if op.name.startswith("conv") and op.rule else ())
    inputs, outputs = tuple(map(slot, op.inputs)), tuple(slot(name) + "Out" * bool(op.updates) for name in op.outputs)
    read = functools.partial(_with_defaults, type_, names, {})
    return _Whole(type_, _pure(op), inputs, outputs, read, dict, optional=() if op.element else inputs[1:])


def names_of(row: Row) -> set[str]:
    """The attributes of a generic row."""
    return set(row.read.args[1])  # type: ignore[attr-defined]


def spelling(op: Op, attrs: Mapping[str, Any]) -> tuple[Row, dict[str, Any]]:
    """The row that describes an op with these attributes, and the legacy attributes."""
    row = _BY_OP.get(op)
    if row is not None and row.write is not None and (written := row.write(**attrs)) is not None:
        return row, written
    return generic(op), dict(attrs)


def type_of(op: Op) -> str:
    """An op's usual type."""
    return type_of(op.gradient_of[0]) + "_grad" if op.gradient_of else (_BY_OP.get(op) or generic(op)).type


def rows_of(type_: str) -> Sequence[Row]:
    if type_ in BY_TYPE:
        return BY_TYPE[type_]
    op = all_ops().get(type_.removeprefix(_PREFIX))
    return [generic(op)] if op is not None and generic(op).type == type_ else []


@functools.cache
def all_ops() -> dict[str, Op]:
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    return OPS


DTYPES = {
    0: dtypes.bool_, 1: dtypes.int16, 2: dtypes.int32, 3: dtypes.int64, 4: dtypes.float16, 5: dtypes.float32,
    6: dtypes.float64, 20: dtypes.uint8, 21: dtypes.int8, 22: dtypes.bfloat16, 23: dtypes.complex64,
    24: dtypes.complex128,
}  # fmt: skip
CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: Any) -> DType:
    """The element type that an attribute names, by Paddle's number for it or in any other way."""
    return (isinstance(code, int) and DTYPES.get(code)) or as_dtype("append_op", code)


def index_dtype(code: Any) -> DType:
    """That of a result that holds positions, where -1 stands for int64."""
    return dtypes.int64 if code == -1 else dtype_of(code)
