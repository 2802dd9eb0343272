"""Saving and loading, and the readers that Paddle 1.x kept beside them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from sampan import static
from sampan._checks import Arguments
from sampan._formats import atomic, exports, program_desc, tensor_stream
from sampan.base._program import Program, default_main_program
from sampan.base._variable import Parameter, Variable
from sampan.fluid import _mode
from sampan.fluid.executor import _fetch_var
from sampan.fluid.reader import DataLoader, PyReader, default_collate_fn
from sampan.io import BatchSampler, Dataset
from sampan.reader import (
    ComposeNotAligned,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from sampan.reader._batch import batch
from sampan.static import _exporting, is_persistable, load_program_state, load_vars, save_vars
from sampan.static._variables import checked_program

__all__ = [
    "BatchSampler", "ComposeNotAligned", "DataLoader", "Dataset", "PyReader", "batch", "buffered", "cache", "chain",
    "compose", "default_collate_fn", "firstn", "get_parameter_value", "get_parameter_value_by_name",
    "get_program_parameter", "get_program_persistable_vars", "is_belong_to_optimizer", "is_parameter", "is_persistable",
    "load", "load_inference_model", "load_params", "load_persistables", "load_program_state", "load_vars",
    "map_readers", "multiprocess_reader", "save", "save_inference_model", "save_params", "save_persistables",
    "save_vars", "set_program_state", "shuffle", "xmap_readers",
]  # fmt: skip

_Path = str | os.PathLike[str]


def is_parameter(var: Variable) -> bool:
    return isinstance(var, Parameter)


def is_belong_to_optimizer(var: Variable) -> bool:
    """Whether the variable is saved, but is no parameter."""
    return var.persistable and not (is_parameter(var) or var.need_check_feed)


def get_program_parameter(program: Program) -> list[Variable]:
    return list(filter(is_parameter, program.list_vars()))


def get_program_persistable_vars(program: Program) -> list[Variable]:
    return list(filter(is_persistable, program.list_vars()))


def get_parameter_value(para: Variable, executor: Any) -> Any:
    """The array that the global scope holds for a parameter."""
    Arguments("get_parameter_value").require(is_parameter(para), "para", para, "a parameter", AssertionError)
    return _fetch_var(para.name)


def get_parameter_value_by_name(name: str, executor: Any, program: Program | None = None) -> Any:
    return get_parameter_value((program or default_main_program()).global_block().var(name), executor)


def save_params(executor: Any, dirname: _Path, main_program: Any = None, filename: str | None = None) -> bytes | None:
    """Writes the parameters, to a file each or all to `filename`."""
    return save_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Any, dirname: _Path, main_program: Any = None, filename: str | None = None
) -> bytes | None:
    """Writes the parameters and all other state, such as the optimizer's, to a file each or all to `filename`."""
    return save_vars(executor, dirname, main_program, None, is_persistable, filename)


def load_params(executor: Any, dirname: _Path, main_program: Any = None, filename: str | None = None) -> None:
    """Undoes `save_params`."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def _results(program: Program) -> set[str]:
    """What each run writes before it reads it. Scripts made these persistable to keep them from memory passes."""
    block, read, found = program.global_block(), set[str](), set[str]()
    for op in block.ops:
        read.update(op.input_arg_names)
        found |= (block.vars.keys() & op.output_arg_names) - read
    return found


def load_persistables(executor: Any, dirname: _Path, main_program: Any = None, filename: str | None = None) -> None:
    """Undoes `save_persistables`. A mere result may lack its file, since Paddle may have given it another name."""
    program = checked_program("load_persistables", default_main_program() if main_program is None else main_program)
    results = set() if filename else {name for name in _results(program) if ".tmp_" in name}

    def is_wanted(var: Variable) -> bool:
        return var.persistable and (var.name not in results or os.path.exists(os.path.join(dirname, var.name)))

    load_vars(executor, dirname, program, None, is_wanted, filename)


def save(program: Program, model_path: _Path) -> None:
    """Writes the parameters to `.pdparams`, the other state to `.pdopt`, and the program for testing to `.pdmodel`."""
    _mode.building("fluid.save")
    static.save(program, model_path, protocol=2)


def load(program: Program, model_path: _Path, executor: Any = None, var_list: Sequence[Variable] | None = None) -> None:
    """Reads what `save` wrote, or what `save_params`, `save_persistables` or `save_vars` did."""
    _mode.building("fluid.load")
    static.load(program, model_path, executor, var_list)


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Copies into the scope those arrays that the program has persistable variables for, and warns of the rest."""
    _mode.building("set_program_state")
    static.set_program_state(program, state_dict)


def _with_temporaries(program: Program, feeds: Sequence[str]) -> Program:
    twin = program.clone(for_test=True)
    for name in {*feeds, *_results(twin)}:
        twin.global_block().var(name).persistable = False
    return twin


def save_inference_model(
    dirname: _Path, feeded_var_names: Any, target_vars: Any, executor: Any, main_program: Any = None,
    model_filename: str | None = None, params_filename: str | None = None, export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:  # fmt: skip
    """Writes what leads from the feeds to the targets, and returns the names that the targets have in the file.

    The program goes to `__model__` and each weight to a file of its own, unless other names are given.
    """
    from sampan.fluid._files.exporting import exported
    from sampan.fluid._files.spelling import for_1_8

    _mode.building(call := "save_inference_model")
    check, folder = Arguments(call).require, os.fsdecode(dirname)
    check(export_for_deployment, "export_for_deployment", export_for_deployment, "True", NotImplementedError)
    program = checked_program(call, default_main_program() if main_program is None else main_program)
    names = [feeded_var_names] if isinstance(feeded_var_names, str) else list(feeded_var_names)
    known = all(isinstance(name, str) and program.global_block().has_var(name) for name in names)
    check(known, "feeded_var_names", feeded_var_names, "names of the program's variables")
    program = _with_temporaries(program, names)
    model = exported(call, program, list(map(program.global_block().var, names)), target_vars)

    files: dict[str, list[Any]] = {}
    for name, array in () if program_only else sorted(zip(model.weights, _exporting._arrays(call, model))):
        together = params_filename and os.path.join(folder, os.path.basename(params_filename))
        files.setdefault(together or exports.variable_path(folder, name), []).append(array)
    with atomic.Batch() as written:
        with written.open(os.path.join(folder, os.path.basename(model_filename or "__model__"))) as file:
            file.write(program_desc.encode(for_1_8(model.desc)))
        for path, arrays in files.items():
            with written.open(path) as file:
                for array in arrays:
                    tensor_stream.write(file, array)
    return model.desc.fetch_names()


def load_inference_model(
    dirname: _Path | None, executor: Any, model_filename: Any = None, params_filename: Any = None,
    pserver_endpoints: Any = None,
) -> list[Any]:  # fmt: skip
    """Returns a saved program, the names of its inputs, and its outputs. Its weights go into the global scope.

    Without `dirname`, the two names are the bytes of the files.
    """
    from sampan.fluid._files.loading import loading

    _mode.prefer_static()
    check = Arguments("load_inference_model").require
    check(not pserver_endpoints, "pserver_endpoints", pserver_endpoints, "None", NotImplementedError)
    if dirname is not None:
        check(os.path.isdir(dirname), "dirname", dirname, "a folder that exists")
        model_filename, params_filename = (
            os.path.basename(name) if name else None for name in (model_filename, params_filename)
        )
    names = {"model_filename": model_filename, "params_filename": params_filename}
    with loading():
        return static.load_inference_model(None if dirname is None else os.fsdecode(dirname), executor, **names)
