"""Exporting the part of a Program that leads from some variables to others."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan._formats import program_desc, tensor_stream
from sampan._op_names import Description
from sampan.base import _meaning
from sampan.base._desc import OpRole, names_in
from sampan.base._program import Program, default_main_program
from sampan.base._pruning import _touched
from sampan.base._variable import Variable
from sampan.static._variables import checked_program, value_of

if TYPE_CHECKING:
    from sampan._export import Model
    from sampan.base.executor import Executor

# No op has extra attributes, one encoding suits every release, and ops that no output needs could change nothing.
_NO_EFFECT = {"clip_extra", "legacy_format", "skip_prune_program"}


def _test_form(call: str, feed_vars: Any, fetch_vars: Any, options: dict[str, Any]) -> tuple[Program, Any, Any]:
    """A copy of the program for testing, and the names of the feeds and of the fetches."""
    check = Arguments(call).require
    if options.pop("separate_parameters", False):
        raise errors.unimplemented(call, "separate_parameters is not supported: a program has one file of weights.")
    given = options.pop("program", None)
    check(options.keys() <= _NO_EFFECT, "the options", sorted(options), f"among {['program', *sorted(_NO_EFFECT)]}")
    program, names = checked_program(call, default_main_program() if given is None else given), []
    for label, variables in (("feed_vars", feed_vars), ("fetch_vars", fetch_vars)):
        listed = variables if isinstance(variables, list | tuple) else [variables]
        check(all(isinstance(x, Variable) for x in listed), label, variables, "a Variable or a list of them")
        names.append([variable.name for variable in listed])
        absent = [name for name in names[-1] if not program.global_block().has_var(name)]
        check(not absent, label, absent, "of the program that is exported. Pass theirs as `program`")
    check(names[1], "fetch_vars", fetch_vars, "at least one Variable")
    return program.clone(for_test=True), names[0], names[1]


def _exported(call: str, feed_vars: Any, fetch_vars: Any, options: dict[str, Any]) -> Model:
    from sampan import _export

    return _export.of_program(call, *_test_form(call, feed_vars, fetch_vars, options))


def _arrays(call: str, model: Model) -> list[Any]:
    return [value_of(call, x) if isinstance(x, Variable) else x._read() for x in model.weights.values()]


def save_inference_model(
    path_prefix: str | os.PathLike[str], feed_vars: Any, fetch_vars: Any, executor: Executor, **kwargs: Any
) -> None:
    """Writes `path_prefix` + ".pdmodel", ".json" and ".pdiparams", from `program` or the default main program."""
    from sampan._export import models

    prefix = models.checked_prefix(call := "save_inference_model", path_prefix)
    model = _exported(call, feed_vars, fetch_vars, kwargs)
    models.write(call, prefix, model.desc, _arrays(call, model))


def serialize_program(feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> bytes:
    """The bytes of the `.pdmodel` that `save_inference_model` would write."""
    return program_desc.encode(_exported("serialize_program", feed_vars, fetch_vars, kwargs).desc)


def serialize_persistables(feed_vars: Any, fetch_vars: Any, executor: Executor, **kwargs: Any) -> bytes:
    """The bytes of the `.pdiparams` that `save_inference_model` would write."""
    call, file = "serialize_persistables", io.BytesIO()
    for array in _arrays(call, _exported(call, feed_vars, fetch_vars, kwargs)):
        tensor_stream.write(file, array)
    return file.getvalue()


def normalize_program(program: Program, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Program:
    """A copy for testing with only the ops that lead from the feeds to the fetches, between ops that mark those."""
    from sampan._export.programs import needed_ops

    Arguments(call := "normalize_program").require(program is not None, "program", program, "a Program", TypeError)
    twin, feeds, fetches = _test_form(call, feed_vars, fetch_vars, kwargs | {"program": program})
    block, kept = twin.global_block(), set(needed_ops(twin, feeds, fetches))
    block.ops[:] = [op for op in block.ops if op.desc in kept]
    for col, name in enumerate(feeds):
        block._add(Description(_meaning.FEED, {}, {"Out": [name]}, {"col": col}), col)
    for col, name in enumerate(fetches):
        block._add(Description(_meaning.FETCH, {"X": [name]}, {}, {"col": col}))
    for name in block.vars.keys() - _touched(twin):
        block._remove_var(name)
    return twin


def serialized(program: Program) -> bytes:
    """A whole program. Unless it marks its inputs and outputs, every variable that it computes keeps its name."""
    from sampan import _export

    call, block = "serialize_to_string", program.global_block()
    ops = [op for each in program.blocks for op in each.ops]
    if any(
        op.desc._role is not OpRole.Forward or (op.desc._attrs.get("is_test") is False and op.type != "while")
        for op in ops
    ):
        raise errors.unimplemented(call, "a program that trains cannot be stored. Use clone(for_test=True) first.")
    feeds = [name for op in block.ops if op.type == _meaning.FEED for name in op.output("Out")]
    fetches = [name for op in block.ops if op.type == _meaning.FETCH for name in op.input("X")]
    if not (marked := bool(fetches)):
        feeds = [variable.name for variable in block.vars.values() if variable.is_data]
        slots = [{k: v for k, v in op.desc._outputs.items() if k not in ("Scope", "XShape")} for op in block.ops]
        fetches = list(dict.fromkeys(name for each in slots for name in names_in(each) if name not in feeds))
    desc = _export.of_program(call, program, feeds, fetches, named=True).desc
    if not marked:
        main = desc.blocks[0]
        main.ops = [op for op in main.ops if op.type not in _meaning.ENDS]
        main.vars = [var for var in main.vars if var.name not in _meaning.ENDS]
    return program_desc.encode(desc)
