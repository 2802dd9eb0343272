"""Composite autodiff as `paddle.base.core` offers it: the descs of gradients, the prim switches, and lowering."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sampan import _op_names
from sampan._engine.autodiff.gradients import OpNode
from sampan._engine.core import errors
from sampan._engine.core.types import TensorType
from sampan._op_names import forms, gradients
from sampan.base import _meaning
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.framework import _prim
from sampan.framework._prim import config as prim_config
from sampan.framework._prim import switches
from sampan.utils import unique_name

if TYPE_CHECKING:
    from sampan.base._program import Block

__all__ = [
    "_add_skip_comp_ops", "_is_all_prim_enabled", "_is_bwd_prim_enabled", "_is_eager_prim_enabled",
    "_is_fwd_prim_enabled", "_remove_skip_comp_ops", "_set_bwd_prim_blacklist", "_set_prim_all_enabled",
    "_set_prim_backward_blacklist", "_set_prim_backward_enabled", "_set_prim_forward_blacklist",
    "_set_prim_forward_enabled", "check_and_set_prim_all_enabled", "empty_var_name", "get_grad_op_desc",
    "grad_var_suffix", "has_comp_grad_op_maker", "has_empty_grad_op_maker", "has_grad_op_maker",
    "has_non_empty_grad_op_maker", "prim_config", "set_prim_eager_enabled",
]  # fmt: skip

_temporary = functools.partial(unique_name.generate, "composite_tmp")


def grad_var_suffix() -> str:
    return _op_names.GRAD


def empty_var_name() -> str:
    return _op_names.EMPTY


def _type_in(block: Block | None, name: str) -> TensorType | None:
    variable = None if block is None else block._find_var_recursive(name)
    return None if variable is None else variable._type


def get_grad_op_desc(
    op_desc: OpDesc, no_grad_set: Collection[str], grad_sub_block: Sequence[Any]
) -> tuple[list[OpDesc], dict[str, str]]:
    """The descs of an op's gradient, and the forward variable behind each gradient name. The block does not change.

    `no_grad_set` holds gradient names, such as "x@GRAD".
    """
    if not isinstance(op_desc, OpDesc):
        raise errors.invalid_type("get_grad_op_desc", f"it takes an op's desc, not {type(op_desc).__name__}.")
    if grad_sub_block or _meaning.is_control(op_desc.type()):
        raise errors.unimplemented("get_grad_op_desc", "for control flow, use paddle.static.append_backward.")
    if op_desc.type() in _meaning.SOURCES:
        return [], {}
    description, type_of = op_desc._described(), functools.partial(_type_in, op_desc.block())
    unwanted = {*no_grad_set, *gradients.auxiliary_gradients(description, type_of)}
    descriptions, forward_of = _op_names.gradient_descriptions(description, unwanted, type_of, _temporary)
    descs = [OpDesc(gradient) for gradient in descriptions]
    for desc in descs:
        desc._role, desc._line = OpRole.Backward, op_desc._line
    return descs, forward_of


def has_grad_op_maker(op_type: str) -> bool:
    """True of every op: each has a gradient, if only an empty one."""
    if not _meaning.is_known(op_type):
        raise RuntimeError(f"has_grad_op_maker: there is no op of type {op_type!r}. (NotFound)")
    return True


def has_comp_grad_op_maker(op_type: str) -> bool:
    """Whether backward prim turns the op's gradient into primitives."""
    return has_grad_op_maker(op_type) and any(row.op.differentiable for row in forms.split_type(op_type)[0][-1:])


def has_non_empty_grad_op_maker(op_type: str) -> bool:
    return has_comp_grad_op_maker(op_type) or _meaning.is_control(op_type)


def has_empty_grad_op_maker(op_type: str) -> bool:
    return not has_non_empty_grad_op_maker(op_type)


def _turn(value: Any, print_flag: bool, *sides: str) -> None:
    for side in sides:
        setattr(switches, side, bool(value))
        if print_flag or os.environ.get("FLAGS_prim_log") == "1":  # noqa: SIM112
            print(f"{side} prim is {'on' if value else 'off'}")


def _set_prim_forward_enabled(value: bool, print_flag: bool = False) -> None:
    _turn(value, print_flag, "forward")


def _set_prim_backward_enabled(value: bool, print_flag: bool = False) -> None:
    _turn(value, print_flag, "backward")


def _set_prim_all_enabled(value: bool, print_flag: bool = False) -> None:
    """Forward and backward, but not eager."""
    _turn(value, print_flag, "forward", "backward")


def set_prim_eager_enabled(value: bool, print_flag: bool = False) -> None:
    """Makes backward passes along the tape run each rule's primitives one by one, rather than one fused kernel."""
    _turn(value, print_flag, "eager")
    OpNode.run = staticmethod(gradients.run_as_primitives) if value else None


def _is_fwd_prim_enabled() -> bool:
    return switches.forward


def _is_bwd_prim_enabled() -> bool:
    return switches.backward


def _is_all_prim_enabled() -> bool:
    return switches.forward and switches.backward


def _is_eager_prim_enabled() -> bool:
    return switches.eager


def check_and_set_prim_all_enabled() -> None:
    """Reads the FLAGS_prim_* variables of the environment again."""
    _prim.read_environment()


def _set_prim_forward_blacklist(*args: str) -> None:
    """Adds to the types that are never lowered."""
    prim_config["forward_blacklist"] |= _prim.op_types("_set_prim_forward_blacklist", args)


def _set_prim_backward_blacklist(*args: str) -> None:
    """Adds to the forward types that keep their fused gradient."""
    prim_config["backward_blacklist"] |= _prim.op_types("_set_prim_backward_blacklist", args)


def _set_bwd_prim_blacklist(names: Iterable[str]) -> None:
    _set_prim_backward_blacklist(*names)


def _add_skip_comp_ops(name: str) -> None:
    _set_prim_backward_blacklist(name)


def _remove_skip_comp_ops(name: str) -> None:
    prim_config["backward_blacklist"] -= _prim.op_types("_remove_skip_comp_ops", [name])


def lower(call: str, block: Block, blacklist: Any, whitelist: Any, span: slice) -> None:
    """Replaces composite ops, among those in a span of the block, by primitives. Their outputs keep their names."""
    for name, given in (("blacklist", blacklist), ("whitelist", whitelist)):
        if not isinstance(given, set | frozenset):
            raise TypeError(f"{call}: {name} must be a set of op types, not {given!r}.")
    barred, allowed = (
        _prim.op_types(call, blacklist) | prim_config["forward_blacklist"],
        _prim.op_types(call, whitelist),
    )
    type_of = functools.partial(_type_in, block)
    plans = {}
    for op in block.ops[span]:
        rows, order = forms.split_type(op.type)
        names = {op.type, *[row.op.name + "_grad" * order for row in rows]}  # mostly what Paddle 3 calls the ops
        fused = order and not gradients.is_inlined(op.type.removesuffix("_grad"))
        if rows and not (fused or names & barred or (allowed and not names & allowed)):
            plans[op] = _op_names.decomposed(op.desc._described(), type_of, lambda: _unused_name(block))

    ops, block.ops = block.ops, []
    for op in ops:
        if not (steps := plans.get(op)):
            block.ops.append(op)
            continue
        prim_config["composite_ops_record"].add(op.type)
        if op.type.endswith(("dropout", "batch_norm")) and not op.desc._attrs.get("is_test"):
            block.program._lowered_for_training = True
        declared = {name: block._var_recursive(name)._type for name in names_in(op.desc._outputs)}
        for step in steps:
            for name in set(names_in(step.outputs)) - set(declared):
                block.create_var(name=name)
            desc = block._add(step).desc
            desc._role, desc._line = op.desc._role, op.desc._line
            block._infer(desc)
        for name, type_ in declared.items():
            block._var_recursive(name)._type = type_
    block.program._edited()


def _unused_name(block: Block) -> str:
    while block._find_var_recursive(name := _temporary()) is not None:
        pass
    return name
