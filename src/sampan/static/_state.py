"""Checkpoints of a Program: the values that the scope holds for its persistable variables."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._checks import Arguments
from sampan._formats import atomic, opening, pickle_reader, pickle_writer, state_dicts
from sampan._formats.source import FormatError, Kind
from sampan.base._program import Program
from sampan.base._variable import Variable
from sampan.base.executor import Executor
from sampan.framework import _encodings
from sampan.framework.io import _check_options, _is_named_array, _protocol, _reducer, _stored_array
from sampan.static._inputs import required_builder
from sampan.static._variables import checked_program, fitted, read_variables, store, value_of

_State = dict[str, Any]
_encoded: weakref.WeakKeyDictionary[Program, tuple[int, dict[str, bytes]]] = weakref.WeakKeyDictionary()


def _persistables(program: Program) -> list[Variable]:
    named = {variable.name: variable for variable in program.list_vars() if variable.persistable}
    return [variable for variable in named.values() if not variable.need_check_feed]


def _uniform(program: Program) -> Iterator[tuple[str, Sequence[int]]]:
    """The accumulators that are one number here, each with the shape over which Paddle spreads it."""
    for optimizer in program._optimizers.values():
        for param, state in optimizer._states.items():
            for kind in state.accumulators.keys() & map(optimizer._kind, optimizer._uniform):
                yield state.accumulators[kind].name, param.shape


def save(program: Program, model_path: str | os.PathLike[str], protocol: int = 4, **configs: Any) -> None:
    """Writes the parameters to `.pdparams`, the other persistable variables to `.pdopt`, and the program too."""
    call = "paddle.static.save"
    required_builder(call)
    program, prefix = checked_program(call, program), os.fsdecode(model_path)
    _check_options(call, configs, ["pickle_protocol"])
    protocol = _protocol(call, protocol, configs)
    Arguments(call).require(os.path.basename(prefix), "model_path", prefix, "a prefix, not a folder", AssertionError)

    parameters: _State = {}
    others: _State = {}
    for variable in _persistables(program):
        (parameters if variable.is_parameter else others)[variable.name] = _stored_array(value_of(call, variable))
    for name, shape in _uniform(program):
        if name in others:
            others[name] = np.broadcast_to(others[name].reshape(()), shape)
    # The rate is no variable here, but Paddle asks for it, and 3.3.1 counts a scheduler's among the parameters.
    for name, optimizer in program._optimizers.items():
        others[name] = np.array(optimizer.get_lr(), "float32")
        if not isinstance(optimizer._learning_rate, float):
            parameters[name] = others[name]
    if protocol < 4:
        state_dicts.split_large_arrays(parameters)

    with atomic.Batch() as batch:
        for suffix, state in ((".pdparams", parameters), (".pdopt", others)):
            with batch.open(prefix + suffix) as file:
                pickle_writer.dump(state, file, protocol, _reducer())
        for suffix, data in _program_files(call, program).items():
            with batch.open(prefix + suffix) as file:
                file.write(data)


def _program_files(call: str, program: Program) -> dict[str, bytes]:
    """The program without its training ops, which Paddle could not read. Resuming needs none of it."""
    if _encoded.get(program, (None,))[0] != program._version:
        files = {}
        try:
            files[".pdmodel"] = (forward := program.clone(for_test=True)).desc.serialize_to_string()
            files[".json"] = _encodings.as_json(forward)
        except Exception as error:  # whatever the reason, it must not cost a checkpoint
            warnings.warn(f"{call}: the variables are saved, but the program is not. {error}", stacklevel=3)
        _encoded[program] = program._version, files
    return _encoded[program][1]


def _prefix(model_path: str) -> str:
    stem, suffix = os.path.splitext(model_path)
    return stem if suffix in (".pdparams", ".pdopt", ".pdmodel", ".json") else model_path


def _read(call: str, path: str) -> _State:
    with opening.reading(call, path, Kind.PICKLE) as source:
        state = pickle_reader.load(source)
        if not isinstance(state, dict):
            raise FormatError(f"it holds a {type(state).__name__}, not the state of a program")
        state_dicts.join_large_arrays(state)
    return state


def _is_legacy(model_path: str) -> bool:
    """Whether it is what `save_vars` wrote: a folder of variables, or one file of them all."""
    return os.path.exists(model_path) and not os.path.exists(_prefix(model_path) + ".pdparams")


def _read_legacy(call: str, path: str, variables: Sequence[Variable] | None) -> dict[str, NDArray[Any]]:
    if not os.path.isdir(path):
        Arguments(call).require(variables, "var_list", variables, f"given, since {path} does not name its tensors")
        return read_variables(call, None, path, variables or ())
    if variables is not None:
        return read_variables(call, path, None, variables)
    if arrays := _encodings.variable_files(call, path):
        return arrays
    with opening.reading(call, path):  # which says that it is a folder, and what lies in it
        return {}


def load(
    program: Program,
    model_path: str | os.PathLike[str],
    executor: Executor | None = None,
    var_list: Sequence[Variable] | None = None,
) -> None:
    """Gives the program's persistable variables the values that `save` wrote, or those in the files of `save_vars`.

    `var_list` chooses among the files of a folder, and names the tensors of a single file. If any value does not
    fit, none is changed.
    """
    call = "paddle.static.load"
    required_builder(call)
    program, path = checked_program(call, program), os.fsdecode(model_path)
    Arguments(call).require(isinstance(executor, Executor | None), "executor", executor, "an Executor", AssertionError)
    variables = _persistables(program)
    if _is_legacy(path):
        own = {variable.name: variable for variable in variables}
        if strangers := [variable.name for variable in var_list or () if variable.name not in own]:
            raise LookupError(f"{call}: the program has no persistable variables {strangers!s:.200}.")
        arrays = _read_legacy(call, path, var_list)
        if unused := [name for name in arrays if name not in own]:
            warnings.warn(f"{call}: the program has no variables for {unused!s:.200} of {path}.", stacklevel=2)
        _restore(call, program, [variable for variable in variables if variable.name in arrays], arrays, path)
        return

    state: _State = {}
    for suffix in (".pdparams", ".pdopt"):
        file = _prefix(path) + suffix
        wanted = [variable.name for variable in variables if variable.is_parameter == (suffix == ".pdparams")]
        if suffix == ".pdopt" and not os.path.exists(file):
            if wanted:
                raise AssertionError(f"{call}: {file} does not exist, and the program needs {wanted!s:.200} from it.")
            break
        state = _read(call, file) | state
        if missing := [name for name in wanted if name not in state]:
            raise AssertionError(
                f"{call}: {file} lacks {missing!s:.200}. It has {list(state)!s:.200}. Names count up within a process: "
                "build a program again under paddle.utils.unique_name.guard()."
            )
    _restore(call, program, variables, state, _prefix(path))


def _restore(
    call: str, program: Program, variables: Iterable[Variable], state: Mapping[str, Any], origin: str,
    error: type[Exception] = RuntimeError,
) -> None:  # fmt: skip
    uniform, values = dict(_uniform(program)), []
    for variable in variables:
        value = state[variable.name]
        array = np.asarray(value[1] if _is_named_array(value) else value)
        if array.shape == uniform.get(variable.name) and array.size:
            array = array.reshape(-1)[:1].copy()
        values.append((variable, fitted(call, variable, array, origin, error)))
    store(values)
    for name, optimizer in program._optimizers.items():
        rate = np.asarray(state.get(name, ()))
        is_rate = rate.size == 1 and rate.dtype.kind == "f" and isinstance(optimizer._learning_rate, float)
        if is_rate and rate.item() != rate.dtype.type(optimizer._learning_rate):
            optimizer._learning_rate = rate.item()


def load_program_state(model_path: str | os.PathLike[str], var_list: Sequence[Variable] | None = None) -> _State:
    """The arrays that `save` or `save_vars` wrote, by name. `var_list` is as for `load`."""
    call, path = "paddle.static.load_program_state", os.fsdecode(model_path)
    if _is_legacy(path):
        return {name: _stored_array(array) for name, array in _read_legacy(call, path, var_list).items()}
    state = _read(call, _prefix(path) + ".pdparams")
    return state | _read(call, file) if os.path.exists(file := _prefix(path) + ".pdopt") else state


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Copies into the scope those arrays that the program has persistable variables for, and warns of the rest."""
    call = "paddle.static.set_program_state"
    required_builder(call)
    program = checked_program(call, program)
    Arguments(call).require(isinstance(state_dict, Mapping), "state_dict", type(state_dict), "a dict", TypeError)
    state = dict(state_dict)
    state_dicts.join_large_arrays(state)
    variables = [variable for variable in _persistables(program) if variable.name in state]
    for variable in variables:
        array = state[variable.name] = np.array(state[variable.name])
        if _stored_array(array).dtype != _stored_array(np.empty(0, variable.dtype.numpy)).dtype:
            raise AssertionError(f"{call}: {variable.name} is {variable.dtype.label}, but its value is {array.dtype}.")
    _restore(call, program, variables, state, "the state", AssertionError)
    known = {variable.name for variable in variables} | program._optimizers.keys() | {state_dicts.NAME_TABLE}
    if unused := [name for name in state if name not in known]:
        warnings.warn(f"{call}: the program has no variables {unused!s:.400}, so they are not set.", stacklevel=2)
