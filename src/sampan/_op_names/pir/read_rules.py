"""How to read the PIR ops that the table cannot describe: structure, control flow, and ops with no legacy twin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sampan._engine.core.types import Shape
from sampan._engine.ops import normalization, summaries
from sampan._formats.pir_json import ARRAY, PARAMETER, Block, Operation, Type, Value
from sampan._formats.program_desc import MAX_RANK
from sampan._op_names.pir import rows
from sampan._op_names.pir.reading import Reader, Rule, attribute
from sampan._op_names.pir.rows import BOOL, FLOAT32, FLOAT64, INT32, INT64, INTEGERS, Unsupported
from sampan._op_names.rows import stored

RULES: dict[str, Rule] = {}
_VALUES = {BOOL: ("bool_values", "I"), INT32: ("int32_values", "I"), INT64: ("int64_values", "L"),
           FLOAT32: ("fp32_values", "F")}  # fmt: skip


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _as(r: Reader, value: Value, dtype: int) -> Value:
    return (
        value if value.type.dtype == dtype else r.call("cast", [value], replace(value.type, dtype=dtype), dtype=dtype)
    )


def _number(r: Reader, value: Any, dtype: int, *shape: int) -> Value:
    return r.call("full", [], Type(dtype, shape), shape=list(shape), value=value, dtype=dtype)


def _remember(r: Reader, value: Value, numbers: list[Any] | None) -> None:
    if numbers is not None and value not in r.overwritten:
        r.constants[value] = [int(n) for n in numbers] if value.type.dtype in INTEGERS else numbers


# Structure


@_rule(PARAMETER)
def _parameter(r: Reader, op: Operation) -> None:
    (value,), name = op.results, op.attrs["parameter_name"] + ""
    if not op.attrs.get("persistable", True):  # an RNN's dropout state, which is not saved
        r.call("full", [], value, shape=[0], value=0, dtype=value.type.dtype)
        return
    flags = {"is_parameter": op.attrs.get("is_parameter", True), "stop_gradient": value.stop_gradient}
    r.names[value] = r.declare(value.type, name, persistable=True, **flags)


@_rule("data feed")
def _data(r: Reader, op: Operation) -> None:
    (value,), column = op.results, sum(earlier.type == "feed" for earlier in r.block.ops)
    r.names[value] = name = r.declare(value.type, op.attrs["name"] + "", need_check_feed=True, stop_gradient=True)
    r.emit("feed", {"X": ["feed"]}, {"Out": [name]}, col=attribute("i", op.attrs.get("col", column)))


@_rule("fetch")
def _fetch(r: Reader, op: Operation) -> None:
    (value,), name = op.operands, op.attrs["name"] + ""
    if any(var.name == name for var in r.block.vars):
        name = r.names[value]
    else:
        r.copy(r.names[value], r.declare(value.type, name))
    r.emit("fetch", {"X": [name]}, {"Out": ["fetch"]}, col=attribute("i", op.attrs["col"]))


_rule("builtin.shadow_output")(lambda r, op: None)  # it only names a value


@_rule("builtin.combine")
def _combine(r: Reader, op: Operation) -> None:
    r.members[op.results[0]] = op.operands


@_rule("builtin.split builtin.slice")
def _take_apart(r: Reader, op: Operation) -> None:
    members = r.spread(op.operands[0])
    for result, member in zip(
        op.results, [members[op.attrs["index"]]] if "index" in op.attrs else members, strict=True
    ):
        r.names[result] = r.names[member]


@_rule("assign assign_out assign_array share_data memcpy memcpy_d2h memcpy_h2d shadow_feed")
def _assign(r: Reader, op: Operation) -> None:
    r.copy(r.names[op.operands[0]], r.made(op.results[0]))
    _remember(r, op.results[0], r.constants.get(op.operands[0]))


# Constants


@_rule("full")
def _full(r: Reader, op: Operation) -> None:
    result, shape, value = op.results[0], op.attrs["shape"], op.attrs["value"]
    if isinstance(value, complex):
        raise Unsupported("with a complex value")
    if result.type.dtype in INTEGERS:  # the greatest int64 is stored as a double, which rounds it up
        value = min(int(value), 2**63 - 1)
    attrs = {"shape": attribute("L", shape), "value": attribute("f", value), "str_value": attribute("s", +value)}
    r.emit("fill_constant", {}, {"Out": [r.made(result)]}, dtype=attribute("t", result.type.dtype), **attrs)
    _remember(r, result, [value] * math.prod(shape) if 0 <= math.prod(shape) <= MAX_RANK else None)


@_rule("full_int_array assign_value")
def _values(r: Reader, op: Operation) -> None:
    result, values = op.results[0], op.attrs["values" if op.name == "assign_value" else "value"]
    if any(isinstance(value, complex) for value in values):
        raise Unsupported("with complex values")
    name, wire = _VALUES.get(result.type.dtype, ("fp64_values", "D"))
    attrs = {name: attribute(wire, values), "shape": attribute("I", op.attrs.get("shape", [len(values)]))}
    r.emit("assign_value", {}, {"Out": [r.made(result)]}, dtype=attribute("t", result.type.dtype), **attrs)
    _remember(r, result, values)


@_rule("cast")
def _cast(r: Reader, op: Operation) -> None:
    r.plain(op)
    r.block.ops[-1].attrs["in_dtype"] = attribute("t", op.operands[0].type.dtype)
    if op.results[0].type.dtype in (INT32, INT64, FLOAT32, FLOAT64):
        numbers = r.constants.get(op.operands[0])
        _remember(r, op.results[0], numbers if numbers and all(map(math.isfinite, numbers)) else None)


@_rule("stack")
def _stack(r: Reader, op: Operation) -> None:
    r.plain(op)
    parts = r.spread(op.operands[0])
    if all(part.type.shape in ((), (1,)) for part in parts) and r.overwritten.isdisjoint([*parts, *op.results]):
        r.stacked[op.results[0]] = parts


@_rule("full_with_tensor")
def _full_with_tensor(r: Reader, op: Operation) -> None:
    r.plain(op)
    if (numbers := r.constants.get(op.operands[0])) is not None:
        del (written := r.block.ops[-1]).inputs["ValueTensor"]
        written.attrs |= {"value": attribute("f", numbers[0]), "str_value": attribute("s", +numbers[0])}


@_rule("full_like fill zeros_like ones_like empty_like")
def _full_like(r: Reader, op: Operation) -> None:
    like, result = op.operands[0], op.results[0]
    value = op.operands[1] if op.operands[1:] else op.attrs.get("value", int(op.name == "ones_like"))
    if isinstance(value, Value) and value not in r.constants:
        shape = r.call("shape", [like], Type(INT32, (len(like.type.shape),)))
        r.call("full_with_tensor", [value, shape], result, dtype=result.type.dtype)
    else:
        r.plain(Operation("full_like", [like, value], [result]))


@_rule("arange")
def _arange(r: Reader, op: Operation) -> None:
    r.plain(replace(op, operands=[_as(r, bound, op.results[0].type.dtype) for bound in op.operands]))


# Ops that differ from their twins, or have none


@_rule("shape64")
def _shape64(r: Reader, op: Operation) -> None:
    r.call("cast", [r.call("shape", op.operands, replace(op.results[0].type, dtype=INT32))], op.results[0], dtype=INT64)


@_rule("batch_norm_ sync_batch_norm_")
def _batch_norm(r: Reader, op: Operation) -> None:
    """The running statistics are updated in place."""
    r.names.update((result, r.names[operand]) for result, operand in zip(op.results[1:3], op.operands[1:3]))
    r.plain(op)


@_rule("strided_slice")
def _strided_slice(r: Reader, op: Operation) -> None:
    """Going backwards, the legacy op takes an end of -1 to mean that the first element is included."""
    r.plain(op)
    attrs = r.block.ops[-1].attrs
    if "EndsTensorList" not in r.block.ops[-1].inputs and len(attrs["ends"].value) == len(attrs["strides"].value):
        swapped = {-1: rows.INT_MAX, -rows.INT_MAX: -1, -rows.INT_MAX - 1: -1}
        pairs = zip(attrs["ends"].value, attrs["strides"].value)
        attrs["ends"] = attribute("I", [swapped.get(end, end) if step < 0 else end for end, step in pairs])


@_rule("set_value set_value_with_tensor")
def _set_value(r: Reader, op: Operation) -> None:
    r.plain(op)
    r.block.ops[-1].attrs["dtype"] = attribute("t", op.results[0].type.dtype)


@_rule("isclose allclose")
def _isclose(r: Reader, op: Operation) -> None:
    x, y, *limits = op.operands
    if not all(limit in r.constants for limit in limits):
        raise Unsupported("with a tensor for a tolerance")
    attrs = {name: attribute("s", r.constants[limit][0]) for name, limit in zip(("rtol", "atol"), limits)}
    attrs["equal_nan"] = attribute("b", op.attrs["equal_nan"])
    r.emit(op.name, {"Input": [r.names[x]], "Other": [r.names[y]]}, {"Out": [r.made(op.results[0])]}, **attrs)


@_rule("masked_fill")
def _masked_fill(r: Reader, op: Operation) -> None:
    x, mask, value = op.operands
    r.call("where", [_as(r, mask, BOOL), _as(r, value, x.type.dtype), x], op.results[0])


@_rule("linear_v2")
def _linear(r: Reader, op: Operation) -> None:
    x, weight, bias = op.operands
    product = r.call("matmul", [x, weight], op.results[0].type, transpose_y=op.attrs.get("transpose_weight", False))
    r.call("add", [product, bias], op.results[0])


@_rule("depthwise_conv2d_bias")
def _biased_convolution(r: Reader, op: Operation) -> None:
    x, weight, bias = op.operands
    out = r.call("depthwise_conv2d", [x, weight], op.results[0].type, **op.attrs)
    shape = [-1] if op.attrs["data_format"] == "NHWC" else [-1, 1, 1]
    r.call("add", [out, r.call("reshape", [bias, shape], Type(bias.type.dtype, tuple(shape)))], op.results[0])


@_rule("view_shape")
def _view(r: Reader, op: Operation) -> None:
    r.call("reshape", [op.operands[0], op.attrs["dims"]], op.results[0])


@_rule("max_with_index min_with_index")
def _with_index(r: Reader, op: Operation) -> None:
    (x,), extreme, axis, keep = op.operands, op.name[:3], op.attrs["dim"], op.attrs["keepdim"]
    r.call(extreme, [x, [] if op.attrs["flatten"] else [axis]], op.results[0], keepdim=keep)
    r.call("arg" + extreme, [x, axis], op.results[1], keepdims=keep, flatten=op.attrs["flatten"])


@stored("pd_op.var", "X -> Out")
def _variance(x: Any, *, axis: Shape = (), keepdim: bool = False, correction: float = 1) -> Any:
    axes = tuple(sorted(at % x.ndim for at in axis) if axis and x.ndim else range(x.ndim))
    return summaries.variance(x, axes=axes, keepdim=keepdim, correction=correction)


@_rule("var std")
def _spread(r: Reader, op: Operation) -> None:
    variance = op.results[0] if op.name == "var" else Value(op.results[0].type, stop_gradient=False)
    attrs = {name: attribute(kind, op.attrs[name]) for name, kind in zip(("axis", "keepdim", "correction"), "Lbd")}
    r.emit("pd_op.var", {"X": [r.names[op.operands[0]]]}, {"Out": [r.made(variance)]}, **attrs)
    if op.name == "std":
        r.call("sqrt", [variance], op.results[0])


@stored("pd_op.rms_norm", "X Scale? -> Out")
def _root_mean_square(x: Any, weight: Any, *, rank: int, epsilon: float) -> Any:
    return normalization.rms_norm(x, weight, shape=x.shape[-rank:], epsilon=epsilon)[0]


@_rule("rms_norm")
def _rms_norm(r: Reader, op: Operation) -> None:
    if len(op.operands) != 2:
        raise Unsupported("with a bias or a residual")
    inputs = {slot: [r.names[value]] for slot, value in zip(("X", "Scale"), op.operands) if value is not None}
    rank, epsilon = attribute("i", len(op.attrs["normalized_shape"]) or 1), attribute("d", op.attrs["epsilon"])
    r.emit("pd_op.rms_norm", inputs, {"Out": [r.made(op.results[0])]}, rank=rank, epsilon=epsilon)


# Control flow


def _body(r: Reader, block: Block) -> list[Value]:
    """Reads a block up to its yield, and returns what that yields."""
    ends = bool(block.ops) and block.ops[-1].name == "cf.yield"
    r.run(block.ops[:-1] if ends else block.ops)
    return block.ops[-1].operands if ends else []


@_rule("if")
def _if(r: Reader, op: Operation) -> None:
    (condition,) = op.operands

    def branch(block: Block, flag: Value) -> list[str]:
        names = [r.declare(result.type) for result in op.results]

        def fill() -> None:
            for value, name in zip(_body(r, block), names, strict=True):
                r.copy(r.names[value], name)

        attrs = {"sub_block": r.nested(fill), "is_scalar_condition": attribute("b", True)}
        r.emit("conditional_block", {"Cond": [r.names[flag]]}, {"Scope": r.scope()}, **attrs)
        return names

    taken = branch(op.blocks[0], condition)
    otherwise = branch(op.blocks[1], r.call("logical_not", [condition], condition.type))
    mask = r.names[_as(r, condition, INT32)]
    for result, *choices in zip(op.results, otherwise, taken):
        r.emit("select_input", {"X": choices, "Mask": [mask]}, {"Out": [r.made(result)]})


@_rule("while")
def _while(r: Reader, op: Operation) -> None:
    (block,), condition = op.blocks, Value(op.operands[0].type)
    r.names.update(zip(block.args, map(r.made, op.results), strict=True))
    carried = [r.made(condition), *map(r.made, op.results)]
    for start, name in zip(op.operands, carried, strict=True):
        r.copy(r.names[start], name)

    def fill() -> None:
        sources = [r.names[value] for value in _body(r, block)]
        for at, (source, value) in enumerate(zip(sources, [condition, *op.results], strict=True)):
            if source in carried[:at]:  # it would be overwritten before it is read
                sources[at] = r.declare(value.type)
                r.copy(source, sources[at])
        for source, name in zip(sources, carried):
            r.copy(source, name)

    r.emit("while", {"Condition": carried[:1]}, {"StepScopes": r.scope()}, sub_block=r.nested(fill))


# Tensor arrays


@_rule("create_array")
def _create_array(r: Reader, op: Operation) -> None:
    r.made(op.results[0])


@_rule("array_write")
def _array_write(r: Reader, op: Operation) -> None:
    array, x, position = (r.names[operand] for operand in op.operands)
    r.names[op.results[0]] = array
    r.emit("write_to_array", {"X": [x], "I": [position]}, {"Out": [array]})


@_rule("array_pop slice_array slice_array_dense")
def _slice_array(r: Reader, op: Operation) -> None:
    def part(start: Any, end: Any, result: Value) -> None:
        dropped = [] if result.type.kind == ARRAY else [0]
        r.call("slice", [op.operands[0], start, end], result, axes=[0], decrease_axis=dropped)

    if op.name == "slice_array_dense":
        part(op.operands[1], [rows.INT_MAX], op.results[0])
    elif op.name == "slice_array":
        start, end = op.operands[1:] or (op.attrs["starts"], op.attrs["ends"])
        part(start, end, op.results[0])
    elif (index := op.attrs["index"]) in (0, -1):
        part([index], [rows.INT_MAX], op.results[1])
        r.names[op.results[0]] = r.names[op.operands[0]]
        part([index + 1], [index or rows.INT_MAX], op.results[0])
    else:
        raise Unsupported(f"with index={index}")
