"""Copies the ops of a loaded program into the one that is being built, which is how a loaded layer is saved again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sampan._op_names import Description
from sampan.base import _meaning
from sampan.base._builder import current_block
from sampan.base._desc import names_in, renamed
from sampan.base._program import Block, Program
from sampan.base._variable import Variable
from sampan.utils import unique_name

_BLOCKS, _NAMES = ("sub_block", "true_block", "false_block"), ("reads", "writes")


def inline(source: Program, given: Mapping[str, Variable], wanted: Sequence[str]) -> list[Variable]:
    """`given` has what stands for the source's inputs and weights. Its other variables get new names."""
    outermost, prefix = current_block(), unique_name.generate("translated")
    names = {variable.name: f"{prefix}/{variable.name}" for variable in source.list_vars()}
    names |= {name: variable.name for name, variable in given.items()}

    def fill(old: Block, new: Block) -> None:
        for name, variable in old.vars.items():
            if name not in given:
                Variable(new, name=names[name], stop_gradient=variable.stop_gradient)._type = variable._type
        for op in (op.desc._described() for op in old.ops):
            if op.type in _meaning.ENDS:
                continue
            for name in names_in(op.outputs):
                names.setdefault(name, f"{prefix}/{name}")
            attrs: dict[str, Any] = dict(op.attrs)
            if _meaning.is_control(op.type):
                attrs |= {key: [names[name] for name in attrs[key]] for key in _NAMES}
                attrs |= {key: nested(source.blocks[attrs[key]]) for key in _BLOCKS if key in attrs}
            new._add(Description(op.type, renamed(op.inputs, names), renamed(op.outputs, names), attrs))

    def nested(old: Block) -> int:
        new = outermost.program._create_block()
        try:
            fill(old, new)
        finally:
            outermost.program._rollback()
        return new.idx

    fill(source.global_block(), outermost)
    return [outermost._var_recursive(names[name]) for name in wanted]
