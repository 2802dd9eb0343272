"""From a stored program to a Program. Ops stay as they are, but control flow takes the form that the Executor runs."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from sampan import _op_names
from sampan._engine.core import dtypes
from sampan._engine.core.op import parameters
from sampan._engine.core.types import TensorType
from sampan._formats import program_desc as stored
from sampan._formats.program_desc import AttrType, VarKind
from sampan._formats.source import FormatError
from sampan._op_names import Description
from sampan._op_names.rows import CODES, DTYPES
from sampan.base import _arrays, _meaning
from sampan.base._desc import names_in
from sampan.base._program import Block, Program
from sampan.base._variable import Parameter, Variable

_BRANCHES = ("conditional_block", "conditional_block_infer")
_FLOW = {*_BRANCHES, "while", "select_input"}
_ON_ARRAYS = {"write_to_array", "read_from_array", "lod_array_length", "tensor_array_to_tensor"}
# What the table of op names leaves to this file.
_OURS = {*_FLOW, *_ON_ARRAYS, *_meaning.ENDS, _meaning.VALUES, "print"}
_NOTES = ("op_role", "op_role_var", "op_namescope", "op_device", "with_quant_attr")
# Before Paddle 2.5 these gave shape [1] where they now give [], and what follows them relies on that.
_ONCE_1D = frozenset(
    "slice strided_slice squeeze2 squeeze mean size arg_max arg_min p_norm logsumexp dot frobenius_norm reduce_sum "  # noqa: SIM905
    "reduce_mean reduce_max reduce_min reduce_prod reduce_all reduce_any reduce_amax reduce_amin".split()
)
# Paddle's kernels take integers for these, and the engine's ops do not.
_ROUNDING = frozenset({"ceil", "floor", "round", "trunc"})
# The ops on LoD that fluid's loaders add to the table.
ON_SEQUENCES = frozenset(
    "beam_search beam_search_decode chunk_eval crf_decoding ctc_align edit_distance gru im2sequence "  # noqa: SIM905
    "linear_chain_crf lod_reset lstm lstmp sequence_concat sequence_conv sequence_enumerate sequence_erase "
    "sequence_expand sequence_expand_as sequence_pad sequence_pool sequence_reshape sequence_reverse sequence_scatter "
    "sequence_slice sequence_softmax sequence_unpad".split()
)


class UnknownOps(FormatError):
    """The program is sound, but has ops that Sampan lacks."""


def unknown_ops(desc: stored.ProgramDesc) -> dict[str, int]:
    """How often each type that cannot be run occurs."""
    counts = collections.Counter(op.type for block in desc.blocks for op in block.ops)
    return {
        type_: count for type_, count in sorted(counts.items()) if not (type_ in _OURS or _op_names.is_readable(type_))
    }


def are_on_sequences(types: Iterable[str]) -> bool:
    """Whether these unknown ops are the ones that fluid's loaders read."""
    telling = set(types) - {"row_conv"}  # which also comes without LoD
    return bool(telling) and telling <= ON_SEQUENCES


def to_program(desc: stored.ProgramDesc, origin: str = "a stored program") -> Program:
    """Raises FormatError if it cannot be run. Errors in later runs name `origin`, which should be the file."""
    stored.check(desc)
    if unknown := unknown_ops(desc):
        listed = ", ".join(f"{type_} ({count})" if count > 1 else type_ for type_, count in unknown.items())
        if are_on_sequences(unknown):
            raise UnknownOps(
                f"it uses fluid's ops on sequences (LoD): {listed}. Load it with paddle.fluid.io.load_inference_model "
                "or paddle.fluid.core.create_paddle_predictor"
            )
        hint = ". Paddle 1.x wrote it, and paddle.fluid.io.load_inference_model reads more of those"
        raise UnknownOps(f"it uses ops that Sampan does not have: {listed}{hint * (0 < desc.version < 2_000_000)}")
    return _Loader(desc, origin).program


def _inputs(op: stored.OpDesc) -> dict[str, list[str]]:
    inputs = {slot: list(names) for slot, names in op.inputs.items() if names}
    for name, (type_, value) in op.attrs.items():
        if type_ is AttrType.VAR or type_ is AttrType.VARS:
            inputs[_op_names.NAMED + name] = [value] if type_ is AttrType.VAR else list(value)
    return inputs


def _described(op: stored.OpDesc) -> Description:
    if op.type in (*_BRANCHES, "while") and op.attrs.get("sub_block", [None])[0] is not AttrType.BLOCK:
        raise _damaged(op.type, "the attribute sub_block must be a block")
    attrs = {
        name: value
        for name, (type_, value) in op.attrs.items()
        if name not in _NOTES and type_ is not AttrType.VAR and type_ is not AttrType.VARS
    }
    return Description(op.type, _inputs(op), {slot: names for slot, names in op.outputs.items() if names}, attrs)


def _damaged(type_: str, fault: str) -> FormatError:
    return FormatError(f"it is damaged, or has an op in a form that Sampan does not know: in a {type_}, {fault}")


def _only(op: Description, slots: dict[str, list[str]], slot: str) -> str:
    if len(slots.get(slot, ())) != 1:
        raise _damaged(op.type, f"the slot {slot} must hold one variable")
    return slots[slot][0]


class _Loader:
    """Every variable is declared in the global block unless one block alone uses it, whatever the file says."""

    def __init__(self, desc: stored.ProgramDesc, origin: str) -> None:
        self.desc, self.origin, self.program = desc, origin, Program()
        self.declared = {var.name: var for block in reversed(desc.blocks) for var in block.vars}
        self.readers: dict[str, set[int]] = collections.defaultdict(set)  # blocks, by their numbers in the file
        self.users: dict[str, set[int]] = collections.defaultdict(set)
        statistics: set[str] = set()
        for index, block in enumerate(desc.blocks):
            for op in block.ops:
                if op.type in _FLOW and op.type != "select_input":  # their other slots only list what the block uses
                    reads, writes = op.inputs.get("Cond", []) + op.inputs.get("Condition", []), []
                else:
                    reads, writes = names_in(_inputs(op)), names_in(op.outputs)
                for name in reads + writes * (op.type == "write_to_array"):
                    self.readers[name].add(index)
                for name in reads + writes:
                    self.users[name].add(index)
                statistics.update(op.inputs.get("Mean", ()), op.inputs.get("Variance", ()))
        # Before Paddle 2.2, a file did not say which variables are parameters.
        marked = any(var.is_parameter for var in self.declared.values())
        self.parameters = {
            name for name, var in self.declared.items() if (var.is_parameter if marked else name not in statistics)
        }
        self.lasting = {var.name for var in desc.stored()}
        self.written = set(self.lasting)
        for var in self.declared.values():
            if var.persistable or self.users[var.name] == {0} or len(self.users[var.name]) > 1:
                self._declare(self.program.global_block(), var)
        self._fill(self.program.global_block(), 0)

    def _declare(self, block: Block, var: stored.VarDesc) -> None:
        if var.kind not in (VarKind.TENSOR, VarKind.ARRAY):
            return
        if (dtype := DTYPES.get(-1 if var.dtype is None else var.dtype)) is None and var.persistable:
            raise FormatError(f"the tensor {var.name!r} has element type number {var.dtype}, which Sampan lacks")
        inexact = dtype is None or dtype.inexact
        lasting = var.persistable and var.kind == VarKind.TENSOR
        if lasting and inexact and min(var.shape, default=0) >= 0 and var.name in self.parameters:
            Parameter(block, var.shape, dtype, name=var.name, trainable=not var.stop_gradient)
        else:
            # A temporary's own flag only tells how gradients stood when the model was exported.
            Variable(
                block, name=var.name, shape=None if dtype is None else var.shape, dtype=dtype, persistable=lasting,
                stop_gradient=lasting or not inexact, need_check_feed=var.need_check_feed,
            )  # fmt: skip

    def _is_array(self, name: str) -> bool:
        return name in self.declared and self.declared[name].kind == VarKind.ARRAY

    def _temporary(self, block: Block, kind: str, type_: TensorType) -> str:
        name = f"{kind}@{block.idx}@{len(block.vars)}"
        while name in self.declared:
            name += "@"
        Variable(block, name=name, stop_gradient=not (type_.dtype is None or type_.dtype.inexact))._type = type_
        return name

    def _add(self, block: Block, op: Description) -> None:
        for name in names_in(op.inputs) + names_in(op.outputs):
            if block._find_var_recursive(name) is None and name in self.declared:
                self._declare(block, self.declared[name])
        if missing := [name for name in names_in(op.inputs) if block._find_var_recursive(name) is None]:
            raise _damaged(op.type, f"the input {missing[0]!r} is not a declared tensor")
        block._add(op).desc._line = self.origin, 0
        self.written.update(names_in(op.outputs))

    def _fill(self, block: Block, index: int) -> None:
        for op in map(_described, self.desc.blocks[index].ops):
            if op.type in (_meaning.FEED, _meaning.FETCH):
                self._end(block, op)
            elif op.type in _BRANCHES or op.type == "while":
                self._control(block, op)
            elif op.type == "select_input":
                self._select(block, _only(op, op.inputs, "Mask"), op.inputs.get("X", []), _only(op, op.outputs, "Out"))
            elif op.type in _ON_ARRAYS or any(map(self._is_array, names_in(op.inputs))):
                self._on_arrays(block, op)
            else:
                self._plain(block, op)

    def _end(self, block: Block, op: Description) -> None:
        if block.idx:
            raise _damaged(op.type, "the op is not in the global block")
        if op.type == _meaning.FETCH:
            return self._add(block, Description(op.type, op.inputs, {}, op.attrs))
        if (variable := block.vars.get(name := _only(op, op.outputs, "Out"))) is None:
            raise _damaged(op.type, f"the input {name!r} is not a declared tensor")
        variable.is_data = variable.stop_gradient = True
        return self._add(block, Description(op.type, {}, op.outputs, op.attrs))

    def _plain(self, block: Block, op: Description) -> None:
        if op.type == "print":  # a note that was left from debugging
            op = Description("assign", {"X": op.inputs.get("In", [])}, op.outputs)
        elif op.type == "assert":
            op.inputs.pop("Data", None)  # what Paddle would print
            op.outputs = {"Out": [self._temporary(block, op.type, TensorType(None, dtypes.bool_))]}
        if op.type == _meaning.VALUES:
            try:
                _meaning.given_values(op.attrs)
            except (KeyError, OverflowError, TypeError, ValueError):
                raise _damaged(op.type, "the values do not suit the shape and the dtype") from None
            _only(op, op.outputs, "Out")
        elif fault := _op_names.fault_in(op):
            raise _damaged(op.type, fault)
        self._suit_dtypes(op)
        out = self.declared.get(op.outputs.get("Out", [""])[0])
        keeps = op.attrs.get("keep_dim") or op.attrs.get("keepdims") or op.attrs.get("decrease_axis") == []
        if op.type not in _ONCE_1D or keeps or out is None or out.shape != [1]:
            return self._add(block, op)
        op.outputs["Out"] = [self._temporary(block, op.type, TensorType(None, DTYPES.get(out.dtype or 0)))]
        self._add(block, op)
        return self._add(block, Description("reshape2", {"X": op.outputs["Out"]}, {"Out": [out.name]}, {"shape": [-1]}))

    def _dtype(self, names: list[str] | None) -> dtypes.DType | None:
        var = self.declared.get(names[0]) if names else None
        return None if var is None or var.dtype is None else DTYPES.get(var.dtype)

    def _suit_dtypes(self, op: Description) -> None:
        """Respells an op whose meaning in Paddle depends on its operand's dtype."""
        given, wanted = self._dtype(op.inputs.get("X")), self._dtype(op.outputs.get("Out"))
        if given is None:
            return
        if op.type == "abs" and given in dtypes.COMPLEX:
            op.type = "modulus"
        elif (op.type == "conj" and given not in dtypes.COMPLEX) or (op.type in _ROUNDING and not given.inexact):
            op.type, op.attrs = "assign", {}
        elif op.type == "reduce_sum" and wanted is dtypes.int64 and given in (dtypes.bool_, dtypes.int32):
            op.attrs["out_dtype"] = CODES[wanted]

    def _on_arrays(self, block: Block, op: Description) -> None:
        out = _only(op, op.outputs, "Out")
        if op.type in ("assign", "slice"):
            op.attrs["gives_array"] = self._is_array(out)
            op.type += "_array"
        if op.type not in _arrays.RUN:
            raise _damaged(op.type, "an input is a tensor array")
        if op.type == "write_to_array":
            op.inputs["Array"], op.attrs["leaves_gaps"] = [out], True
        names = [_only(op, op.inputs, slot) for slot in parameters(_arrays.RUN[op.type])[1]]
        if not self._is_array(array := names[-1] if op.type == "write_to_array" else names[0]):
            raise _damaged(op.type, f"{array!r} is not a tensor array")
        if not block.idx or len(self.users[array]) == 1:  # else the op that runs this block gives it a start
            self._start(block, [array])
        self._add(block, op)

    def _start(self, block: Block, names: Iterable[str]) -> None:
        """Gives an empty value to each variable that has none, as a block that is not run leaves its results."""
        for name in [name for name in names if name not in self.written]:
            self._blank(block, name)

    def _blank(self, block: Block, name: str) -> None:
        if self._is_array(name):
            return self._add(block, Description("create_array", {}, {"Out": [name]}))
        var = self.declared.get(name) or stored.VarDesc(name)
        attrs = {"shape": [0] * len(var.shape), "value": 0.0, "dtype": var.dtype if var.dtype in DTYPES else 5}
        return self._add(block, Description("fill_constant", {}, {"Out": [name]}, attrs))

    def _child(self, block: Block) -> Block:
        child = self.program._create_block(block.idx)
        self.program.current_block_idx = 0
        return child

    def _within(self, index: int) -> Iterator[int]:
        yield index
        for op in self.desc.blocks[index].ops:
            for child in op.sub_blocks():
                yield from self._within(child)

    def _control(self, block: Block, op: Description) -> None:
        is_loop = op.type == "while"
        condition, index = _only(op, op.inputs, "Condition" if is_loop else "Cond"), op.attrs["sub_block"]
        if not (is_loop or op.attrs.get("is_scalar_condition")):
            raise _damaged(op.type, "the condition is not a scalar")
        before, body, inside = set(self.written), self._child(block), set(self._within(index))
        # An array that the block declares is empty again in each turn of a loop.
        own = [var.name for var in self.desc.blocks[index].vars if var.kind == VarKind.ARRAY]
        self._start(body, [name for name in own if self.users[name] and self.users[name] <= inside])
        self._fill(body, index)
        reads: dict[str, None] = {condition: None}
        made: dict[str, None] = {}
        for each in body.ops:
            reads.update((name, None) for name in names_in(each.desc._inputs) if name not in made)
            made.update(dict.fromkeys(names_in(each.desc._outputs)))
        writes = [n for n in made if self.readers[n] - inside or (is_loop and n in reads) or n in self.lasting]
        attrs: dict[str, Any] = {"sub_block": body.idx}
        if is_loop:
            reads.update(dict.fromkeys(writes))
        else:
            other = self._child(block)
            attrs = {"true_block": body.idx, "false_block": other.idx}
            reads.update((name, None) for name in writes if name in before or self._is_array(name))
            for name in [name for name in writes if name not in reads]:
                self._blank(other, name)
        for name in (*reads, *writes):
            if name in body.vars:
                body.vars.pop(name)._twin(block)
        self.written = before
        self._start(block, [name for name in reads if not block.idx or not self.users[name] - inside])
        self._run(block, _meaning.WHILE if is_loop else _meaning.IF, list(reads), writes, attrs)

    def _run(self, block: Block, type_: str, reads: list[str], writes: list[str], attrs: dict[str, Any]) -> None:
        scope = self._temporary(block, f"{type_}_scope", TensorType((2,), dtypes.int64))
        attrs |= {"reads": reads, "writes": writes}
        self._add(block, Description(type_, {"X": reads}, {"Out": writes, "Scope": [scope]}, attrs))

    def _select(self, block: Block, mask: str, choices: list[str], out: str) -> None:
        if len(choices) != 2:
            raise _damaged("select_input", f"the slot X must hold two variables, not {len(choices)}")
        condition = self._temporary(block, "select_input", TensorType(None, dtypes.bool_))
        self._add(block, Description("cast", {"X": [mask]}, {"Out": [condition]}, {"out_dtype": CODES[dtypes.bool_]}))
        if block._find_var_recursive(out) is None and out in self.declared:
            self._declare(block, self.declared[out])
        attrs = {}
        for label, name in zip(("false_block", "true_block"), choices):
            attrs[label] = (branch := self._child(block)).idx
            type_ = "assign_array" if self._is_array(name) else "assign"
            self._add(branch, Description(type_, {"X": [name]}, {"Out": [out]}))
        self._start(block, [name for name in choices if not block.idx or len(self.users[name]) == 1])
        self._run(block, _meaning.IF, list(dict.fromkeys([condition, *choices])), [out], attrs)
