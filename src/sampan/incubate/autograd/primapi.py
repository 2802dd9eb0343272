"""Derivatives and lowering in a static program."""

from __future__ import annotations

from collections.abc import Sequence as _Sequence
from collections.abc import Set as _Set
from typing import Any as _Any

from sampan.autograd import _products
from sampan.base import _composite
from sampan.base._program import Block as _Block
from sampan.base._variable import Variable as _Variable
from sampan.framework._mode import in_dynamic_mode as _in_dynamic_mode
from sampan.framework._prim import switches as _switches

__all__ = ["forward_grad", "grad", "to_prim"]


def _variables(call: str, **arguments: _Any) -> list[_Any]:
    """Each argument as a list of variables. The last may be None."""
    if _in_dynamic_mode():
        raise AssertionError(f"{call}: it is for static mode. Call paddle.enable_static(), or use vjp or jvp.")
    lists = [list(value) if isinstance(value, list | tuple) else [value] for value in arguments.values()]
    for name, values in list(zip(arguments, lists))[:-1]:
        if not all(isinstance(value, _Variable) for value in values):
            raise TypeError(f"{call}: {name} must be a Variable or a sequence of them, not {arguments[name]!r}.")
    return [*lists[:-1], None if list(arguments.values())[-1] is None else lists[-1]]


def _check_count(call: str, seeds: list[_Any] | None, seeded: list[_Any]) -> None:
    if seeds is not None and len(seeds) != len(seeded):
        raise ValueError(f"{call}: {len(seeded)} variables need as many gradients, but {len(seeds)} were given.")


def grad(outputs: _Any, inputs: _Any, grad_outputs: _Any = None) -> _Any:
    """Reverse mode: the gradient of each input, or of the one input."""
    ys, xs, seeds = _variables("grad", outputs=outputs, inputs=inputs, grad_outputs=grad_outputs)
    _check_count("grad", seeds, ys)
    results = _products.pulled_back(ys, xs, seeds)
    return results[0] if isinstance(inputs, _Variable) else results


def forward_grad(outputs: _Any, inputs: _Any, grad_inputs: _Any = None) -> _Any:
    """Forward mode: the tangent of each output, or of the one output, given the inputs' (by default, ones)."""
    ys, xs, tangents = _variables("forward_grad", outputs=outputs, inputs=inputs, grad_inputs=grad_inputs)
    if not _switches.incubate:
        raise RuntimeError("forward_grad: it works on primitives. Call paddle.incubate.autograd.enable_prim() first.")
    _check_count("forward_grad", tangents, xs)
    results = _products.or_zeros(_products.pushed_forward(ys, xs, tangents), ys)
    return results[0] if isinstance(outputs, _Variable) else results


def to_prim(
    blocks: _Block | _Sequence[_Block], blacklist: _Set[str] = frozenset(), whitelist: _Set[str] = frozenset(),
    start_idx: int = -1, backward_length: int = -1,
) -> None:  # fmt: skip
    """If forward prim is on, replaces composite ops by primitives, in place.

    An op is lowered if no blacklist has its type, and the whitelist is empty or has it. The ops before `start_idx`
    and the last `backward_length` are left alone.
    """
    if not _switches.forward:
        return
    listed: list[_Any] = list(blocks) if isinstance(blocks, list | tuple) else [blocks]
    if not all(isinstance(block, _Block) for block in listed):
        raise TypeError(f"to_prim: blocks must be a Block or a sequence of them, not {type(blocks).__name__}.")
    span = slice(max(start_idx, 0), -backward_length if backward_length > 0 else None)
    for block in listed:
        _composite.lower("to_prim", block, blacklist, whitelist, span)
