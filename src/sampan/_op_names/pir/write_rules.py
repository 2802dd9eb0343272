"""How to write the legacy ops that the table cannot describe."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sampan._formats.pir_json import ARRAY, Block, Type, Value
from sampan._formats.program_desc import OpDesc
from sampan._op_names.legacy import exact_value
from sampan._op_names.pir import rows
from sampan._op_names.pir.rows import BOOL, FLOAT64, INT64, INTEGERS, UINT8, Unsupported
from sampan._op_names.pir.writing import Results, Rule, Use, Writer

RULES: dict[str, Rule] = {}
_BRANCHES = ("conditional_block", "conditional_block_infer")


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _as(w: Writer, name: str, use: Use) -> Results:
    return w.by_row(rows.named(name)[0], use)


def _padded(w: Writer, value: Value, count: int) -> Value:
    """With `count` more axes at its end."""
    rank, type_ = len(value.type.shape), replace(value.type, shape=value.type.shape + (1,) * count)
    return w.call("unsqueeze", [value, list(range(rank, rank + count))], type_) if count > 0 else value


# Constants


@_rule("fill_constant")
def _fill_constant(w: Writer, use: Use) -> Results:
    dtype, value = use.outputs["Out"][0].dtype, exact_value(use.attrs.get("value", 0.0), use.attrs.get("str_value", ""))
    if not use.inputs:
        return {"Out": [w.full(int(value) if dtype in INTEGERS else value, dtype, use.attrs["shape"])]}
    if "ValueTensor" not in use.inputs:
        use.inputs["ValueTensor"] = [w.full(value, dtype, [1])]
    return w.plain(use)


def _given(use: Use) -> list[Any]:
    """The list is named after its element type, as in fp32_values."""
    return next((value for name, value in use.attrs.items() if name.endswith("values") and value), [])


def _literal(w: Writer, values: list[Any], type_: Type) -> Value:
    if all(map(cmath.isfinite, values)):
        about = {"shape": ("I", type_.shape), "dtype": ("t", type_.dtype), "values": ("C", values), "place": ("p", 0)}
        return w.emit("assign_value", [], [type_], **about)[0]
    # Paddle cannot read a list that holds an infinity or a NaN, so those are made by dividing by 0.
    above = [value if cmath.isfinite(value) else (value > 0) - (value < 0) for value in values]
    below = [int(cmath.isfinite(value)) for value in values]
    return w.call("divide", [_literal(w, above, type_), _literal(w, below, type_)], type_)


@_rule("assign_value")
def _assign_value(w: Writer, use: Use) -> Results:
    return {"Out": [_literal(w, _given(use), Type(use.attrs["dtype"], tuple(use.attrs["shape"])))]}


@_rule("fill_zeros_like")
def _fill_zeros_like(w: Writer, use: Use) -> Results:
    return _as(w, "full_like", use)


@_rule("assign share_data")
def _assign(w: Writer, use: Use) -> Results:
    (x,) = use.inputs["X"]
    return {"Out": w.emit("assign_array" if x.type.kind == ARRAY else "assign", [x], [x.type])}


# Attributes that PIR has dropped


@_rule(
    " ".join(row.type for row in rows.all_rows() if any(field.legacy == "axis" and field.fixed for field in row.attrs))
)
def _aligned(w: Writer, use: Use) -> Results:
    """With `axis`, the operand of lower rank starts at that axis of the other."""
    if (axis := use.attrs.pop("axis", -1)) != -1:
        rank = max(len(use.inputs[slot][0].type.shape) for slot in "XY")
        use.inputs = {slot: [_padded(w, v, rank - axis - len(v.type.shape))] for slot, (v,) in use.inputs.items()}
    return w.plain(use)


@_rule("reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_all reduce_any reduce_amax reduce_amin")
def _reduction(w: Writer, use: Use) -> Results:
    if use.attrs.pop("reduce_all", False):
        use.attrs["dim"] = []
    return w.plain(use)


@_rule("pow")
def _pow(w: Writer, use: Use) -> Results:
    if "FactorTensor" not in use.inputs:
        return w.plain(use)
    (x,), (factor,) = use.inputs["X"], use.inputs["FactorTensor"]
    factor = w.call("reshape", [w.cast(factor, x.type.dtype), []], Type(x.type.dtype))
    return {"Out": [w.call("elementwise_pow", [x, factor], x.type)]}


@_rule("scale clip")
def _exact(w: Writer, use: Use) -> Results:
    """The usual float32 operand would round a limit or a factor of a wider type."""
    if use.inputs["X"][0].type.dtype == FLOAT64:
        for slot, name in (("ScaleTensor", "scale"), ("Min", "min"), ("Max", "max")):
            if name in use.attrs and slot not in use.inputs:
                use.inputs[slot] = [w.full(use.attrs[name], FLOAT64, [1])]
    return w.plain(use)


@_rule("one_hot_v2")
def _one_hot(w: Writer, use: Use) -> Results:
    if use.attrs.get("allow_out_of_range"):
        raise Unsupported("with allow_out_of_range")
    return w.plain(use)


@_rule("isclose allclose")
def _isclose(w: Writer, use: Use) -> Results:
    limits = [
        use.inputs[slot][0] if slot in use.inputs else w.full(float(use.attrs.get(slot.lower(), usual)), FLOAT64, [1])
        for slot, usual in (("Rtol", 1e-5), ("Atol", 1e-8))
    ]
    operands = use.inputs["Input"] + use.inputs["Other"] + limits
    return {"Out": w.emit(use.type, operands, use.outputs["Out"], equal_nan=("b", use.attrs.get("equal_nan", False)))}


@_rule("split")
def _split(w: Writer, use: Use) -> Results:
    return _as(w, "split_with_num" if use.attrs.get("num") else "split", use)


@_rule("slice")
def _slice(w: Writer, use: Use) -> Results:
    if (array := use.inputs["Input"][0]).type.kind != ARRAY:
        use.attrs["infer_flags"] = use.attrs.get("infer_flags") or [1] * len(use.attrs["axes"])
        return w.plain(use)
    bounds = [w.slot_operand(field, use) for field in rows.named("slice")[0].operands[1:]]
    if use.outputs["Out"][0].kind == ARRAY:
        return {"Out": w.emit("slice_array", [array, *bounds], use.outputs["Out"])}
    return {"Out": w.emit("slice_array_dense", [array, bounds[0]], use.outputs["Out"])}


@_rule("strided_slice")
def _strided_slice(w: Writer, use: Use) -> Results:
    """Going backwards, the legacy op takes an end of -1 to mean that the first element is included."""
    steps = [w.constants.get(step, [1])[0] for step in use.inputs.get("StridesTensorList", ())] or use.attrs["strides"]
    ends = [w.constants.get(end, [end])[0] for end in use.inputs.pop("EndsTensorList", ())] or use.attrs["ends"]
    if len(ends) == len(steps):
        ends = [-rows.INT_MAX - 1 if end == -1 and step < 0 else end for end, step in zip(ends, steps)]
    use.attrs["ends"] = ends
    if not (dropped := use.attrs.get("decrease_axis")):
        return w.plain(use)
    (final,), shape = use.outputs["Out"], use.inputs["Input"][0].type.shape
    use.outputs["Out"] = [Type(final.dtype, tuple(1 if axis in dropped else -1 for axis in range(len(shape))))]
    return {"Out": [w.call("squeeze", [w.plain(use)["Out"][0], dropped], final)]}


@_rule("set_value")
def _set_value(w: Writer, use: Use) -> Results:
    use.attrs["values"] = values = _given(use)
    if "ValueTensor" not in use.inputs and not all(map(cmath.isfinite, values)):
        type_ = Type(use.inputs["Input"][0].type.dtype, tuple(use.attrs["shape"]))
        use.inputs["ValueTensor"] = [_literal(w, values, type_)]
    return w.plain(use)


@_rule("conv2d depthwise_conv2d conv2d_transpose depthwise_conv2d_transpose")
def _convolution(w: Writer, use: Use) -> Results:
    biases = use.inputs.pop("Bias", [])
    if use.attrs.get("data_format") == "AnyLayout":
        use.attrs["data_format"] = "NCHW"
    (out,) = w.plain(use)["Output"]
    for bias in biases:
        out = w.call("add", [out, _padded(w, bias, 2 * (use.attrs.get("data_format") != "NHWC"))], out.type)
    return {"Output": [out]}


@_rule("batch_norm sync_batch_norm")
def _batch_norm(w: Writer, use: Use) -> Results:
    """PIR's op updates the running statistics in place."""
    for slot in ("MeanOut", "VarianceOut", "SavedMean", "SavedVariance"):
        use.outputs[slot] = [use.inputs["Mean"][0].type]
    use.outputs["ReserveSpace"] = [Type(UINT8, (-1,))]
    results = w.plain(replace(use, type="batch_norm"))
    return results | {"MeanOut": use.inputs["Mean"], "VarianceOut": use.inputs["Variance"]}


@_rule("rnn")
def _rnn(w: Writer, use: Use) -> Results:
    row = rows.named("rnn")[0]
    use.inputs["State"] = [w.full(0, UINT8, [0])]
    use.outputs.setdefault("State", [state.type for state in use.inputs["PreState"]])
    results = w.by_row(replace(row, operands=(*row.operands[:-1], "State")), use)
    return {slot: results[slot] for slot in ("Out", "State")}


@_rule("einsum")
def _einsum(w: Writer, use: Use) -> Results:
    types = [operand.type for operand in use.inputs["Operands"]]
    use.outputs |= {"InnerCache": [Type(type_.dtype) for type_ in types], "XShape": types}
    return w.plain(use)


@_rule("write_to_array")
def _write_to_array(w: Writer, use: Use) -> Results:
    array = w.value(use.op.outputs["Out"][0])
    return {"Out": w.emit("array_write_", [array, *use.inputs["X"], w.cast(use.inputs["I"][0], INT64)], [array.type])}


# Control flow


def _within(w: Writer, op: OpDesc) -> Iterator[OpDesc]:
    """The ops that `op` runs, to any depth."""
    for index in op.sub_blocks():
        for inner in w.desc.blocks[index].ops:
            yield inner
            yield from _within(w, inner)


def _reads(op: OpDesc) -> list[str]:
    if any(True for _ in op.sub_blocks()):
        return op.inputs.get("Cond", []) + op.inputs.get("Condition", [])
    return rows.names_read(op) + rows.names_written(op) * (op.type == "write_to_array")


def _lasting(w: Writer, ops: Sequence[OpDesc], also: Sequence[OpDesc] = ()) -> list[str]:
    """The variables that these ops' blocks assign, and that matter to ops other than those and `also`."""
    inner = [each for op in ops for each in _within(w, op)]
    apart = set(map(id, [*inner, *ops, *also]))
    needed = {name for block in w.desc.blocks for op in block.ops if id(op) not in apart for name in _reads(op)}
    needed.update(var.name for var in w.desc.stored())
    assigned: dict[str, None] = {}
    for op in inner:
        if ops[0].type == "while":  # one turn may leave it to the next
            needed.update(name for name in _reads(op) if name in w.values or w.type_of(name).kind == ARRAY)
        if not any(True for _ in op.sub_blocks()):
            statistics = op.outputs.get("MeanOut", []) + op.outputs.get("VarianceOut", [])
            assigned.update((name, None) for name in rows.names_written(op) if name not in statistics)
    own = {var.name for op in ops for index in op.sub_blocks() for var in w.desc.blocks[index].vars}
    return [n for n in assigned if n in needed and not (n in own and w.type_of(n).kind == ARRAY and n not in w.values)]


def _merged(a: Type, b: Type) -> Type:
    if len(a.shape) != len(b.shape):
        return a
    return replace(a, shape=tuple(m if m == n else -1 for m, n in zip(a.shape, b.shape)))


def _choice(w: Writer, condition: Value, branches: Sequence[Callable[[], Sequence[Value]]]) -> list[Value]:
    blocks, yielded = [Block(), Block()], []
    for block, branch in zip(blocks, branches):
        with w.inside(block):
            yielded.append(values := branch())
            w.emit("cf.yield", values, [])
    results = w.emit("if", [condition], [_merged(a.type, b.type) for a, b in zip(*yielded)])
    w.block.ops[-1].blocks = blocks
    return results


def _partners(w: Writer, first: OpDesc) -> tuple[list[OpDesc], list[OpDesc]]:
    """Takes from the ops to come the block for the opposite condition, and the ops that choose between the two."""
    condition, other, selections = first.inputs["Cond"], list[OpDesc](), list[OpDesc]()
    made: dict[str, list[str]] = {}
    if condition[0] in {name for op in _within(w, first) for name in rows.names_written(op)}:
        return [], []
    for earlier in (op for block in w.desc.blocks for op in block.ops if op.type in ("logical_not", "cast")):
        if earlier.inputs["X"] == condition:
            made.setdefault(earlier.type, []).extend(earlier.outputs["Out"])
    while w.pending:
        op = w.pending[0]
        if op.type in made and op.inputs["X"] == condition:
            w.translate(op)
        elif op.type in _BRANCHES and not (other or selections) and op.inputs["Cond"][0] in made.get("logical_not", ()):
            other.append(op)
        elif op.type == "select_input" and op.inputs["Mask"][0] in made.get("cast", ()) and len(op.inputs["X"]) == 2:
            selections.append(op)
        else:
            break
        w.pending.popleft()
    return other, selections


@_rule(" ".join(_BRANCHES))
def _conditional_block(w: Writer, use: Use) -> Results:
    if not use.attrs.get("is_scalar_condition"):
        raise Unsupported("whose condition is not a scalar")
    condition = w.value(use.op.inputs["Cond"][0])
    other, selections = _partners(w, use.op)
    lasting = _lasting(w, [use.op, *other], selections)

    def branch(ops: list[OpDesc], taken: int) -> Sequence[Value]:
        for op in ops:
            w.run(w.desc.blocks[op.attrs["sub_block"].value])
        return [w.value(name) for name in lasting + [op.inputs["X"][taken] for op in selections]]

    results = _choice(w, condition, [lambda: branch([use.op], 1), lambda: branch(other, 0)])
    w.values.update(zip(lasting + [op.outputs["Out"][0] for op in selections], results))
    return {}


@_rule("select_input")
def _select_input(w: Writer, use: Use) -> Results:
    if len(choices := use.inputs["X"]) != 2:
        raise Unsupported(f"with {len(choices)} inputs")
    return {"Out": _choice(w, w.cast(use.inputs["Mask"][0], BOOL), [lambda: choices[1:], lambda: choices[:1]])}


@_rule("while")
def _while(w: Writer, use: Use) -> Results:
    (condition,), names = use.op.inputs["Condition"], _lasting(w, [use.op])
    starts = [w.value(name) for name in names]
    block = Block([Value(_merged(start.type, w.type_of(name)), False) for start, name in zip(starts, names)])
    with w.inside(block):
        w.values.update(zip(names, block.args))
        w.run(w.desc.blocks[use.attrs["sub_block"]])
        ends = [w.value(name) for name in names]
        w.emit("cf.yield", [w.value(condition), *ends], [])
    used = {operand for op in block.walk() for operand in op.operands}
    for at, (arg, end) in enumerate(zip(block.args, ends)):
        if arg not in used and (arg.type.dtype, len(arg.type.shape)) != (end.type.dtype, len(end.type.shape)):
            arg.type, starts[at] = end.type, w.blank(end.type)  # the start was a mere stand-in
        arg.type = _merged(arg.type, end.type)
        if starts[at].type != arg.type:  # Paddle insists that the two are equal
            starts[at] = w.emit("assign_array" if arg.type.kind == ARRAY else "assign", [starts[at]], [arg.type])[0]
    results = w.emit("while", [w.value(condition), *starts], [arg.type for arg in block.args])
    w.block.ops[-1].blocks = [block]
    w.values.update(zip(names, results))
    return {}
