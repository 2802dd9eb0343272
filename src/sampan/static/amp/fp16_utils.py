"""Putting casts into a Program."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, modes
from sampan._engine.core.dtypes import DType
from sampan._op_names import forms
from sampan.amp._policy import Policy
from sampan.base import _meaning
from sampan.base._builder import builder, current_block
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.base._program import Operator, Program

__all__ = ["fp16_guard"]

_GUARDED = "use_fp16"  # an attribute of ops


@contextlib.contextmanager
def fp16_guard() -> Iterator[None]:
    """Marks the ops made inside. With `use_amp_guard=True`, level O2 leaves all others in float32."""
    block = current_block()
    count = len(block.ops)
    yield
    for op in block.ops[count:]:
        op._set_attr(_GUARDED, True)


class _Rewriter:
    """Every variable keeps its dtype, for fetches and control flow. A result in low precision gets a variable of its
    own, which later ops read, and the cast back to the old one runs only if something needs it."""

    def __init__(self, program: Program, policy: Policy, guarded: bool, wide_names: Collection[str]) -> None:
        self._block, self._policy = program.global_block(), policy
        self._guarded, self._wide_names = guarded, frozenset(wide_names)
        self._forms: dict[str, list[Any]] = {}  # by name: the variable as it was computed, then its casts

    def _variable(self, name: str, dtype: DType | None = None) -> Any:
        known = self._forms.setdefault(name, [self._block.var(name)])
        for variable in known:
            if dtype in (None, variable.dtype):
                return variable
        known.append(ops.cast(known[0], dtype=dtype))
        return known[-1]

    def _reads(self, desc: OpDesc) -> dict[str, Any]:
        """The variables to read in place of the op's inputs."""
        form, attrs = forms.resolve(desc._described(), lambda name: self._block.var(name)._type)
        names = forms.listed(form.inputs, desc._inputs)
        inputs = [name and self._variable(name) for name in names]
        used = (*names_in(desc._inputs), *names_in(desc._outputs))
        if form.op.updates or (self._guarded and not desc.has_attr(_GUARDED)) or not self._wide_names.isdisjoint(used):
            return {}
        targets = self._policy.targets(form.op, inputs, attrs)
        return {name: self._variable(name, dtype) for name, dtype in zip(names, targets) if name}

    def add(self, op: Operator) -> None:
        desc, block = op.desc, self._block
        plain = desc._type in _meaning.SOURCES or _meaning.is_control(desc._type) or desc._role != OpRole.Forward
        reads = {} if plain or desc._type == "cast" else self._reads(desc)
        for name, variable in reads.items():
            desc._rename_input(name, variable.name)
        block.ops.append(op)
        written = names_in(desc._outputs)
        for name in written:
            self._forms.pop(name, None)
        if all(name == variable.name for name, variable in reads.items()):
            return
        before = {name: block.var(name)._type for name in written}
        block._infer(desc)
        for name, type_ in before.items():
            old = block.var(name)
            new, old._type = old._type, type_
            if new.dtype is not type_.dtype and new.dtype in dtypes.FLOATS:
                low = builder.temporary(desc._type, new, old.stop_gradient)
                desc._rename_output(name, low.name)
                builder._add(ops.cast, (low,), (("dtype", type_.dtype),), [old])
                self._forms[name] = [low, old]


def _insert_casts(program: Program, policy: Policy, guarded: bool, wide_names: Collection[str]) -> None:
    """Rewrites the forward ops of the global block."""
    block, rewriter = program.global_block(), _Rewriter(program, policy, guarded, wide_names)
    originals = [(op, op.desc._described()) for op in block.ops]
    block.ops.clear()
    try:
        with program._building(OpRole.Forward, block), modes.setting(autocast=None):
            for op, _ in originals:
                rewriter.add(op)
    except BaseException:
        block.ops[:] = [op for op, _ in originals]
        for op, description in originals:
            op.desc._take(description)
        raise
    finally:
        program._edited()
