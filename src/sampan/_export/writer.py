"""Collecting legacy ops into blocks, and making a ProgramDesc of those that the results need."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sampan._engine.core.types import Array, TensorType
from sampan._export.extents import erased
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarKind
from sampan._op_names.rows import CODES

# The slots in which an op with a block lists what that reads from outside. Both list what it writes there in Out.
_READS = {"conditional_block": "Input", "while": "X"}


@dataclass(eq=False)
class Block:
    parent: Block | None = None
    ops: list[Step] = field(default_factory=list)
    vars: list[VarDesc] = field(default_factory=list)
    owner: Step | None = None  # the op that runs it


@dataclass(eq=False)
class Step:
    desc: OpDesc
    block: Block
    inner: Block | None = None


@dataclass(eq=False)
class Value:
    """What a variable holds at some point. Its type has an `Extent` for each unknown extent."""

    name: str
    type: TensorType
    block: Block
    constant: Callable[[], Array] | None = None  # gives the elements, if no input has a say in them
    entries: Array | None = None  # for a few integers, such as a shape: each as a number or an Extent


def _names(slots: dict[str, list[str]]) -> list[str]:
    return [name for names in slots.values() for name in names]


class Writer:
    def __init__(self) -> None:
        self.root = self.block = Block()
        self.taken = {"feed", "fetch"}
        self._counts: collections.Counter[str] = collections.Counter()
        self._steps: list[Step] = []

    def fresh(self, stem: str) -> str:
        while (name := f"{stem}_{self._counts[stem]}.tmp_0") in self.taken:
            self._counts[stem] += 1
        return name

    def declare(self, name: str, type_: TensorType | None, block: Block | None = None, **facts: Any) -> VarDesc:
        known = erased(type_)
        var = VarDesc(name, known and CODES[known.dtype], list(known.shape) if known else [], **facts)
        self.taken.add(name)
        (block or self.block).vars.append(var)
        return var

    def add(self, desc: OpDesc, inner: Block | None = None) -> None:
        step = Step(desc, self.block, inner)
        self.block.ops.append(step)
        self._steps.append(step)
        if inner is not None:
            inner.owner = step

    def sees(self, value: Value) -> bool:
        block: Block | None = self.block
        while block is not None and block is not value.block:
            block = block.parent
        return block is not None

    def _needed(self, results: Iterable[str]) -> set[Step]:
        """Every op that writes a needed name, wherever it stands, so that loops need no analysis of their own."""
        writers = collections.defaultdict(list)
        for step in self._steps:
            block = step.block
            while block.owner is not None:
                block = block.owner.block
            for name in _names(step.desc.outputs) if block is self.root else ():  # else it was a first attempt
                writers[name].append(step)
        pending, kept = [step for name in results for step in writers.pop(name, ())], set()
        while pending:
            if (step := pending.pop()) not in kept:
                kept.add(step)
                pending += [earlier for name in _names(step.desc.inputs) for earlier in writers.pop(name, ())]
                pending += [step.block.owner] if step.block.owner else []
        return kept

    def _shield_dropouts(self) -> None:
        """Paddle 2.6's predictor removes a dropout with its result, and crashes if an inner block reads that."""
        readers = collections.defaultdict(set)
        for step in self._steps:
            for name in _names(step.desc.inputs):
                readers[name].add(step.block)
        for step in [step for step in self._steps if step.desc.type == "dropout"]:
            (name,), block = step.desc.outputs["Out"], step.block
            if readers[name] - {block}:
                step.desc.outputs["Out"] = [own := self.fresh("dropout")]
                self.taken.add(own)
                block.vars += [replace(var, name=own) for var in block.vars if var.name == name]
                self._steps.append(Step(OpDesc("assign", {"X": [own]}, {"Out": [name]}), block))
                block.ops.insert(block.ops.index(step) + 1, self._steps[-1])

    def finished(self, feeds: Sequence[str], fetches: Sequence[str]) -> ProgramDesc:
        self._shield_dropouts()
        kept, program = self._needed(fetches), ProgramDesc()

        def written(block: Block, parent: int, used: set[str]) -> tuple[list[str], list[str]]:
            """Adds the block to the program. Returns the names from outside that it reads, and those that it writes."""
            desc = BlockDesc(len(program.blocks), parent)
            program.blocks.append(desc)
            for step in filter(kept.__contains__, block.ops):
                op = OpDesc(step.desc.type, dict(step.desc.inputs), dict(step.desc.outputs), dict(step.desc.attrs))
                if step.inner is not None:
                    op.attrs["sub_block"] = Attr(AttrType.BLOCK, len(program.blocks))
                    reads, op.outputs["Out"] = written(step.inner, desc.idx, set())
                    op.inputs[_READS[op.type]] = sorted({*reads, *op.outputs["Out"]}) if op.type == "while" else reads
                desc.ops.append(op)
            read, wrote = (
                {name for op in desc.ops for name in _names(getattr(op, side))} for side in ("inputs", "outputs")
            )
            used |= read | wrote
            desc.vars = [var for var in block.vars if var.name in used]
            own = {var.name for var in desc.vars}
            return sorted(read - own), sorted(wrote - own)

        written(self.root, -1, {*feeds, *fetches})
        main = program.blocks[0]
        main.vars += [VarDesc("feed", kind=VarKind.FEED, persistable=True)]
        main.vars += [VarDesc("fetch", kind=VarKind.FETCH, persistable=True)]
        main.ops[:0] = [_end("feed", "feed", name, col) for col, name in enumerate(feeds)]
        main.ops += [_end("fetch", name, "fetch", col) for col, name in enumerate(fetches)]
        return program


def _end(type_: str, source: str, target: str, col: int) -> OpDesc:
    return OpDesc(type_, {"X": [source]}, {"Out": [target]}, {"col": Attr(AttrType.INT, col)})
