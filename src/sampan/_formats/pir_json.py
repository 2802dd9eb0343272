"""A PIR program (`.json`) as plain data, and its encoding."""

from __future__ import annotations

import itertools
import json
import math
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sampan._formats.program_desc import MAX_NESTING, MAX_RANK
from sampan._formats.source import FormatError

VERSION = 4
MAX_DEPTH = 6 * MAX_NESTING + 32  # of brackets: a block lies six below the one that holds it
TENSOR, ARRAY, LIST, OTHER = "0.t_dtensor", "1.t_dense_tensor_array", "0.t_vec", "NULL"
PARAMETER = "builtin.parameter"

# By Paddle's number for an element type, its names in a type and in an attribute.
_ELEMENTS = {
    0: ("bool", "bool"), 1: ("i16", "int16"), 2: ("i32", "int32"), 3: ("i64", "int64"), 4: ("f16", "float16"),
    5: ("f32", "float32"), 6: ("f64", "float64"), 20: ("ui8", "uint8"), 21: ("i8", "int8"), 22: ("bf16", "bfloat16"),
    23: ("c64", "complex64"), 24: ("c128", "complex128"), 32: ("f8e4m3fn", "float8_e4m3fn"),
    33: ("f8e5m2", "float8_e5m2"),
}  # fmt: skip
_BY_TYPE = {f"0.t_{short}": code for code, (short, _) in _ELEMENTS.items()}
_BY_NAME = {name: code for code, (_, name) in _ELEMENTS.items()}
_DIALECTS = {"0": "builtin.", "1": "", "2": "cf.", "3": "custom_op.", "4": "pd_dist."}
_PREFIXES = {name: number for number, name in _DIALECTS.items()}
_NUMBERS = {"b": ("0.a_bool", bool), "i": ("0.a_i32", int), "l": ("0.a_i64", int), "f": ("0.a_f32", float),
            "d": ("0.a_f64", float)}  # fmt: skip
_STRING = re.compile(rb'"[^"]*"')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


@dataclass(frozen=True)
class Type:
    """`dtype` is Paddle's number for the element type, and -1 an unknown extent. An array has its elements' type."""

    dtype: int = 5
    shape: tuple[int, ...] = ()
    kind: str = TENSOR
    items: tuple[Type, ...] = ()  # of a list


@dataclass(eq=False)
class Value:
    type: Type
    stop_gradient: bool = True


@dataclass(eq=False)
class Operation:
    """An operator has its bare name, and any other op its dialect's too, as in `builtin.combine`.

    `kinds` is for writing. It has a letter for each attribute: b, i, l, f, d and s for bool, int32, int64, float,
    double and string, c for a number of any type, capitals for lists of these, a for an IntArray, t for a dtype and p
    for a place. A dtype is Paddle's number for it, or -1.
    """

    name: str
    operands: list[Any] = field(default_factory=list)  # a Value, or None for an absent one
    results: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    args: list[Value] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)

    def walk(self) -> Iterator[Operation]:
        """Its ops and theirs, in the order in which they are written."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


def dtype_name(code: int) -> str:
    return _ELEMENTS[code][1]


def is_json(data: bytes) -> bool:
    return re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"[ -~]*"\s*:', data) is not None


def decode(data: bytes) -> Block:
    """The program's outer block. Versions differ in the widths of attributes, which are not kept."""
    if _depth(data) > MAX_DEPTH:
        raise FormatError(f"its JSON is nested more than {MAX_DEPTH} deep, which is the limit")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"it is truncated or damaged: its JSON is malformed ({error}). Copy or save it again"
        ) from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise FormatError("it is JSON, but not a Paddle program: a configuration, perhaps, or a server's error message")
    if header.get("version") not in range(VERSION + 1):
        raise FormatError(f"its PIR version is {header.get('version')!r:.20}, and Sampan reads those up to {VERSION}")
    try:
        return _read_region(document["program"]["regions"][0], ChainMap({0: None}))
    except FormatError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"the field {error} is missing" if isinstance(error, KeyError) else "a field has the wrong form"
        raise FormatError(f"it is damaged: {fault}. Copy or save it again") from None


def _depth(data: bytes) -> int:
    """It is measured first, since the parser recurses in C."""
    bare = _STRING.sub(b"", data.replace(b"\\\\", b"").replace(b'\\"', b""))
    return int(np.frombuffer(bare.translate(_STEPS, _NO_BRACKETS), np.int8).cumsum(dtype=np.int32).max(initial=0))


def _read_region(region: Any, outer: ChainMap[int, Value | None]) -> Block:
    if len(outer.maps) > MAX_NESTING + 1:
        raise FormatError(f"its control flow is nested more than {MAX_NESTING} deep, which is the limit")
    block, values = Block(), outer.new_child()
    for written in region["blocks"][:1]:
        for arg in written["args"]:
            block.args.append(Value(_read_type(arg["TT"]), stop_gradient=False))
            values[arg["#"]] = block.args[-1]
        block.ops = [_read_op(op, values) for op in written["ops"]]
    return block


def _read_op(written: Any, values: ChainMap[int, Value | None]) -> Operation:
    if written["#"] == "p":
        persistable, frozen, trainable = map(bool, written.get("OA") or (1, 0, 1))
        values[written["O"]["%"]] = value = Value(_read_type(written["O"]["TT"]), frozen or not trainable)
        attrs = {"parameter_name": written["A"][3], "is_parameter": bool(written["A"][1]), "persistable": persistable}
        return Operation(PARAMETER, [], [value], attrs)
    dialect, _, name = written["#"].partition(".")
    op = Operation(_DIALECTS.get(dialect, dialect + ".") + name)
    if any(operand["%"] not in values for operand in written["I"]):
        raise FormatError(f"it is damaged: an op {op.name!r} reads a value that nothing before it makes")
    op.operands = [values[operand["%"]] for operand in written["I"]]
    op.attrs = {attr["N"]: _read_attr(attr["AT"]) for attr in written["A"]}
    op.blocks = [_read_region(region, values) for region in written.get("regions", ())]
    stops: Any = next((_read_attr(attr["AT"]) for attr in written.get("OA", ()) if attr["N"] == "stop_gradient"), [])
    for result, stop in zip(written["O"], itertools.chain(stops, itertools.repeat(False))):
        op.results.append(Value(_read_type(result["TT"]), bool(stop)))
        if result["%"]:
            values[result["%"]] = op.results[-1]
    return op


def _read_type(written: Any) -> Type:
    kind = written["#"]
    if kind == LIST:
        return Type(kind=LIST, items=tuple(map(_read_type, written["D"])))
    if kind not in (TENSOR, ARRAY):
        return Type(kind=OTHER)
    element, shape = written["D"][:2]
    if not isinstance(shape, list) and kind == ARRAY:
        shape = []
    if len(shape) > MAX_RANK or not all(type(extent) is int for extent in shape):
        raise FormatError(f"it is damaged: {shape!r:.60} is no shape")
    # Paddle writes products of unknown extents, such as -4.
    return Type(_BY_TYPE.get(element["#"], 5), tuple(max(extent, -1) for extent in shape), kind)


def _read_attr(written: Any) -> Any:
    kind, value = written["#"], written.get("D")
    if "VD" in written:
        return float(written["VD"])
    if kind == "0.a_array":
        return list(map(_read_attr, value))
    if kind == "1.a_dtype":
        return _BY_NAME.get(value, -1)
    if kind == "1.a_scalar":
        return value[1] if len(value) == 2 else complex(*value[1:])
    return complex(*value) if kind in ("0.a_c64", "0.a_c128") else value


def encode(program: Block) -> bytes:
    header = {"magic": "pir", "trainable": True, "version": VERSION}
    document = {"base_code": header, "program": {"regions": [_Writer().region(program)]}}
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


class _Writer:
    """Numbers regions from 0, results from 1 and the arguments of blocks down from -1."""

    def __init__(self) -> None:
        self._ids: dict[Value | None, int] = {None: 0}
        self._regions, self._results, self._args = itertools.count(), itertools.count(1), itertools.count(-1, -1)

    def region(self, block: Block) -> Any:
        number = next(self._regions)
        self._ids.update(zip(block.args, self._args))
        args = [{"#": self._ids[arg], "TT": _type_json(arg.type)} for arg in block.args]
        ops = list(map(self._op, block.ops))
        return {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": args, "ops": ops}]}

    def _op(self, op: Operation) -> Any:
        self._ids.update(zip(op.results, self._results))
        results = [{"%": self._ids[result], "TT": _type_json(result.type)} for result in op.results]
        stops = [result.stop_gradient for result in op.results]
        if op.name == PARAMETER:
            flags = [0, int(op.attrs["is_parameter"]), 1, op.attrs["parameter_name"]]
            return {"#": "p", "A": flags, "DA": [], "O": results[0], "OA": [1, int(stops[0]), 1 - stops[0]], "QA": []}
        dialect, dot, name = op.name.rpartition(".")
        marks = {"persistable": [True]} if op.name == "fetch" else {}
        marks |= {"stop_gradient": stops} if stops else {}
        written = {
            "#": f"{_PREFIXES[dialect + dot]}.{name}",
            "A": [{"AT": _attr_json(kind, op.attrs[name]), "N": name} for name, kind in op.kinds.items()],
            "I": [{"%": self._ids[operand]} for operand in op.operands],
            "O": results,
            "OA": [{"AT": _attr_json("B", flags), "N": name} for name, flags in marks.items()],
        }
        return written | {"regions": list(map(self.region, op.blocks))} if op.blocks else written


def _type_json(type_: Type) -> Any:
    if type_.kind == LIST:
        return {"#": LIST, "D": list(map(_type_json, type_.items))}
    fields = [{"#": f"0.t_{_ELEMENTS[type_.dtype][0]}"}, type_.shape, "NCHW"]
    return {"#": type_.kind, "D": fields if type_.kind == ARRAY else [*fields, [], 0]}


def _attr_json(kind: str, value: Any) -> Any:
    if kind.isupper():
        return {"#": "0.a_array", "D": [_attr_json(kind.lower(), item) for item in value]}
    if kind == "c":
        if isinstance(value, complex):
            return {"#": "0.a_c128", "D": [value.real, value.imag]}
        kind = "d" if float(value) == value or value != value else "l"
    if kind in _NUMBERS:
        tag, number = _NUMBERS[kind][0], _NUMBERS[kind][1](value)
        if math.isfinite(number):
            return {"#": tag, "D": number}
        return {"#": tag, "VD": "NaN" if math.isnan(number) else "INF" if number > 0 else "-INF"}
    if kind == "t":
        return {"#": "1.a_dtype", "D": dtype_name(value)}
    if kind == "p":  # 1 is the CPU, and 0 wherever the program runs
        return {"#": "1.a_place", "D": [value, 0, ""]}
    return {"#": "1.a_intarray" if kind == "a" else "0.a_str", "D": value}
