"""Branches and loops. In a Program they become ops with blocks of their own; in eager mode they are plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, tape, tracing
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan.base._builder import builder
from sampan.base._deferred import merged
from sampan.base._desc import names_in
from sampan.base._meaning import IF, PYLAYER, WHILE
from sampan.base._nests import leaves, rebuilt
from sampan.base._program import Block, default_main_program
from sampan.framework._mode import exporter, in_dynamic_mode
from sampan.static._inputs import required_builder
from sampan.tensor import Tensor, to_tensor
from sampan.tensor._promotion import converted, widest

__all__ = ["case", "cond", "static_pylayer", "switch_case", "while_loop"]

_Branch = Callable[[], Any]


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    return [_outline(item) for item in value] if isinstance(value, list | tuple) else None if value is None else "value"


def _as_tensor(value: Any) -> Any:
    return value if isinstance(value, Tensor) else to_tensor(value)


def _built(function: Callable[..., Any], *arguments: Any) -> tuple[Block, Any]:
    """Calls a function with its ops going to a new block."""
    program = default_main_program()
    block = program._create_block()
    try:
        return block, function(*arguments)
    finally:
        program._rollback()


def _append(type_: str, condition: Any, **blocks: Block) -> None:
    """Adds the op that runs blocks. It takes what they read from outside, and gives what they write there."""
    reads: dict[str, None] = {condition.name: None}
    writes: dict[str, None] = {}
    for block in blocks.values():
        for op in block.ops:
            reads.update((name, None) for name in names_in(op.desc._inputs) if name not in block.vars)
            writes.update((name, None) for name in names_in(op.desc._outputs) if name not in block.vars)
    always = [{name for op in block.ops for name in names_in(op.desc._outputs)} for block in blocks.values()]
    certain = set.intersection(*always) if type_ == IF else set()
    reads.update((name, None) for name in writes if name not in certain)  # these may keep the value that they had
    attrs = {name: block.idx for name, block in blocks.items()} | {"reads": list(reads), "writes": list(writes)}
    builder.add_control(type_, list(reads), list(writes), attrs)


def _assign(target: Any, value: Any) -> None:
    with tracing.using(None):
        builder._add(ops.copy, (value,), (), [target])


def _check_condition(call: str, name: str, value: Any) -> None:
    ok = isinstance(value, Tensor) and value.dtype is dtypes.bool_ and value._type.size in (1, UNKNOWN)
    Arguments(call).require(ok, name, value, "a boolean tensor of one element", TypeError)


def cond(
    pred: Any, true_fn: _Branch | None = None, false_fn: _Branch | None = None, name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:  # fmt: skip
    """The result of `true_fn()` if `pred` holds, and else that of `false_fn()`. Only the chosen branch runs.

    The two results must be nested alike. Extents in which they differ become -1.
    """
    for label, function in (("true_fn", true_fn), ("false_fn", false_fn)):
        Arguments("cond").require(function is None or callable(function), label, function, "callable", TypeError)
    true_fn, false_fn = (function or (lambda: None) for function in (true_fn, false_fn))
    if in_dynamic_mode() or isinstance(pred, bool | np.bool_):
        return true_fn() if pred else false_fn()
    _check_condition("cond", "pred", converted(pred, dtypes.bool_) if isinstance(pred, Tensor) else pred)
    if exporter():
        from sampan._export import control

        return control.cond(pred, true_fn, false_fn)
    condition = ops.cast(pred, dtype=dtypes.bool_)  # a copy, since a branch may write to the original
    (true_block, first), (false_block, second) = _built(true_fn), _built(false_fn)
    if _outline(first) != _outline(second):
        raise ValueError(f"cond: the branches must return alike, not {_outline(first)} and {_outline(second)}.")
    program = default_main_program()
    results: list[Any] = []
    for at, pair in enumerate(zip(leaves(first), leaves(second))):
        if (
            not any(isinstance(leaf, Tensor) for leaf in pair)
            and isinstance(pair[0], str | None)
            and pair[0] == pair[1]
        ):
            results.append(pair[0])
            continue
        values = []
        for block, leaf in zip((true_block, false_block), pair):
            with program._building(program._role, block):
                values.append(_as_tensor(leaf))
        a, b = values
        if a.ndim != b.ndim:
            label = return_names[at] if return_names and at < len(return_names) else f"result {at}"
            raise ValueError(f"cond: {label} must have one rank, but the branches give {a._type} and {b._type}.")
        results.append(
            builder.temporary("cond", TensorType(merged([a._type, b._type]).shape, widest(a.dtype, b.dtype)))
        )
        for block, value in zip((true_block, false_block), values):
            with program._building(program._role, block):
                _assign(results[-1], converted(value, results[-1].dtype))
    _append(IF, condition, true_block=true_block, false_block=false_block)
    return rebuilt(first, iter(results))


def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any], is_test: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """Replaces `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds, and returns the last ones."""
    check = Arguments("while_loop").require
    check(callable(cond), "cond", cond, "callable", TypeError)
    check(callable(body), "body", body, "callable", TypeError)
    check(isinstance(loop_vars, list | tuple), "loop_vars", loop_vars, "a list or a tuple", TypeError)
    check(len(loop_vars), "loop_vars", loop_vars, "a list that is not empty")

    def holds(values: Sequence[Any]) -> Any:
        _check_condition("while_loop", "the result of cond", condition := cond(*values))
        return condition

    def stepped(values: Sequence[Any]) -> Any:
        results = body(*values)
        results = results if isinstance(results, list | tuple) else [results]
        if _outline(results) != _outline(values):
            raise ValueError(f"while_loop: body must return {_outline(values)}, not {_outline(results)}.")
        return tuple(results) if isinstance(loop_vars, tuple) else list(results)

    if in_dynamic_mode():
        while holds(loop_vars):
            loop_vars = stepped(loop_vars)
        return loop_vars

    if exporter():
        from sampan._export import control

        return control.while_loop(holds, stepped, rebuilt(loop_vars, map(_as_tensor, leaves(loop_vars))))

    carried = [ops.copy(_as_tensor(leaf)) for leaf in leaves(loop_vars)]
    condition = ops.copy(holds(rebuilt(loop_vars, iter(carried))))

    def build() -> None:
        default_main_program().current_block()._carried = [variable.name for variable in carried]
        # The body gets copies, so that the new values are assigned all at once, even if two are swapped.
        given = rebuilt(loop_vars, map(ops.copy, carried))
        for target, leaf in zip(carried, leaves(stepped(given))):
            value = _as_tensor(leaf)
            if value.dtype is not target.dtype or value.ndim != target.ndim:
                raise ValueError(f"while_loop: a loop variable is {target._type}, but body makes it {value._type}.")
            target._type = merged([target._type, value._type])
            _assign(target, value)
        _assign(condition, holds(rebuilt(loop_vars, iter(carried))))

    while True:  # an extent that the body changes is unknown, so the body is built again without relying on it
        assumed, block = [variable._type for variable in carried], _built(build)[0]
        if assumed == [variable._type for variable in carried]:
            break
        del block.program.blocks[block.idx :]
    _append(WHILE, condition, sub_block=block)
    return rebuilt(loop_vars, iter(carried))


def _first_that_holds(pairs: Sequence[tuple[Any, _Branch]], default: _Branch) -> Any:
    for pred, function in reversed(pairs):
        default = functools.partial(cond, pred, function, default)
    return default()


def _pairs(call: str, name: str, items: Any, default: _Branch | None) -> list[Any]:
    check = Arguments(call).require
    check(isinstance(items, list | tuple) and items, name, items, "a list of pairs that is not empty", TypeError)
    for item in items:
        check(isinstance(item, tuple) and len(item) == 2, f"each entry of {name}", item, "a pair", TypeError)
        check(callable(item[1]), f"each function in {name}", item[1], "callable", TypeError)
    check(default is None or callable(default), "default", default, "callable", TypeError)
    return list(items)


def case(pred_fn_pairs: Sequence[tuple[Any, _Branch]], default: _Branch | None = None, name: str | None = None) -> Any:
    """Calls the function of the first pair whose condition holds, or else `default`, or else the last function."""
    pairs = _pairs("case", "pred_fn_pairs", pred_fn_pairs, default)
    for pred, _ in pairs:
        Arguments("case").require(isinstance(pred, Tensor), "each condition", pred, "a tensor", TypeError)
    return _first_that_holds(pairs, default or pairs.pop()[1])


def switch_case(branch_index: Tensor, branch_fns: Any, default: _Branch | None = None, name: str | None = None) -> Any:
    """Calls the function with that index, or else `default`, or else the function with the largest index.

    `branch_fns` is a dict, a list of (index, function) pairs, or a list of functions that are numbered from 0.
    """
    check = Arguments("switch_case").require
    whole = isinstance(branch_index, Tensor) and branch_index.dtype in dtypes.INTEGERS
    check(whole, "branch_index", branch_index, "an integer tensor", TypeError)
    if isinstance(branch_fns, dict):
        branch_fns = list(branch_fns.items())
    elif isinstance(branch_fns, list | tuple) and all(map(callable, branch_fns)):
        branch_fns = list(enumerate(branch_fns))
    pairs = _pairs("switch_case", "branch_fns", branch_fns, default)
    indices = [index for index, _ in pairs]
    check(all(isinstance(index, int) for index in indices), "the indices", indices, "integers", TypeError)
    check(len(set(indices)) == len(indices), "the indices", indices, "distinct")
    pairs.sort(key=lambda pair: pair[0])
    default = default or pairs.pop()[1]
    return _first_that_holds([(branch_index == index, function) for index, function in pairs], default)


def static_pylayer(
    forward_fn: Callable[..., Any], inputs: Sequence[Tensor], backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`forward_fn(*inputs)`, with `backward_fn` mapping the results' gradients to the inputs'. With none, they stop."""
    required_builder("static_pylayer")
    check = Arguments("static_pylayer").require
    check(callable(forward_fn), "forward_fn", forward_fn, "callable", AssertionError)
    check(backward_fn is None or callable(backward_fn), "backward_fn", backward_fn, "callable", AssertionError)
    check(isinstance(inputs, list), "inputs", inputs, "a list", AssertionError)
    with tape.recording(False):
        returned = forward_fn(*inputs)
        results = [ops.copy(leaf) for leaf in leaves(returned) if isinstance(leaf, Tensor)]
    if backward_fn is not None and results:
        sources = [builder.variable(leaf) for leaf in leaves(inputs) if isinstance(leaf, Tensor)]
        seeds: list[Any] = []

        def build() -> list[str]:
            seeds.extend(builder.temporary("pylayer_seed", result._type) for result in results)
            gradients = leaves(backward_fn(*seeds))
            check(len(gradients) == len(sources), "the number of gradients", len(gradients), str(len(sources)))
            return ["" if gradient is None else ops.copy(gradient).name for gradient in gradients]

        block, gradients = _built(build)
        captured = {name: None for op in block.ops for name in names_in(op.desc._inputs) if name not in block.vars}
        reads = [each.name for each in (*sources, *results)] + list(captured)
        results = [builder.temporary(PYLAYER, result._type) for result in results]
        attrs = {"backward_block": block.idx, "reads": reads, "seeds": [x.name for x in seeds], "gradients": gradients}
        builder.add_control(PYLAYER, reads, [result.name for result in results], attrs)
    remaining = iter(results)
    return rebuilt(returned, (next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves(returned)))
