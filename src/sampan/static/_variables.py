"""The values of chosen variables as binary tensors: in a file each, in one file, or in bytes."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._formats import atomic, exports, opening, tensor_stream
from sampan._formats.program_desc import VarDesc
from sampan._formats.source import Kind
from sampan.base._program import Program, default_main_program
from sampan.base._scope import global_scope
from sampan.base._variable import Variable
from sampan.base.compiler import CompiledProgram
from sampan.base.executor import Executor
from sampan.framework._adopt import adopt
from sampan.static._inputs import required_builder


def checked_program(call: str, program: Any) -> Program:
    program = program._program if isinstance(program, CompiledProgram) else program
    Arguments(call).require(isinstance(program, Program), "program", type(program), "a Program", TypeError)
    return program


def is_persistable(var: Variable) -> bool:
    """Whether the variable's value lasts from one run to the next, and so is saved."""
    return var.persistable


def value_of(call: str, variable: Variable) -> NDArray[Any]:
    held = global_scope().find_var(variable.name)
    if held is None or not held._is_initialized():
        raise RuntimeError(f"{call}: {variable.name} has no value yet. Run the startup program first.")
    return held._held()._read()


def fitted(call: str, variable: Variable, array: NDArray[Any], origin: str, error: type[Exception]) -> NDArray[Any]:
    """The array in the variable's type."""
    shape = tuple(variable.shape)
    if array.dtype.kind in "OSU":
        raise error(f"{call}: what {origin} holds for {variable.name} is not an array of numbers.")
    if variable._type.shape is not None and not exports.fits(array.shape, shape):
        raise error(
            f"{call}: {variable.name} has shape {list(shape)}, but in {origin} it has {list(array.shape)}. Was that "
            "saved from another model?"
        )
    array = array.reshape(shape) if variable._type.shape in ((), (1,)) else array
    array = array.view(dtypes.bfloat16.numpy) if array.dtype == np.uint16 else array
    return array if variable._type.dtype is None else array.astype(variable.dtype.numpy, copy=False)


def store(values: Iterable[tuple[Variable, NDArray[Any]]]) -> None:
    """The scope takes the arrays over."""
    taken = set()
    for variable, array in values:
        entry = global_scope().find_var(variable.name) or global_scope().var(variable.name)
        entry._store(adopt(array.copy() if id(array) in taken else array))
        taken.add(id(array))


def _in_order(variables: Iterable[Variable]) -> list[Variable]:
    named = {variable.name: variable for variable in variables}
    return [named[name] for name in sorted(named)]


def write_variables(call: str, file: IO[bytes], variables: Iterable[Variable]) -> None:
    for variable in _in_order(variables):
        tensor_stream.write(file, value_of(call, variable))


def read_variables(
    call: str, folder: str | None, combined: opening.Origin | None, variables: Iterable[Variable]
) -> dict[str, NDArray[Any]]:
    """From `combined`, which holds just these, or else from a file for each in `folder`."""
    descs = [VarDesc(variable.name) for variable in _in_order(variables)]
    if combined is None:
        return exports.read_variable_files(call, folder or os.curdir, descs, RuntimeError)
    with opening.reading(call, combined, Kind.TENSORS, error=RuntimeError) as source:
        return exports.read_weights(source, descs)


def _load(call: str, folder: str | None, combined: opening.Origin | None, variables: Sequence[Variable]) -> None:
    arrays, origin = read_variables(call, folder, combined, variables), opening.label(combined or folder or "")
    store([(variable, fitted(call, variable, arrays[variable.name], origin, RuntimeError)) for variable in variables])


def _chosen(call: str, program: Any, variables: Any, predicate: Callable[[Variable], bool] | None) -> list[Variable]:
    required_builder(call)
    program = checked_program(call, default_main_program() if program is None else program)
    chosen = list(filter(predicate or is_persistable, program.list_vars()) if variables is None else variables)
    for variable in chosen:
        Arguments(call).require(isinstance(variable, Variable), "each of vars", type(variable), "a Variable", TypeError)
    return chosen


def save_vars(
    executor: Executor, dirname: str | os.PathLike[str] | None, main_program: Program | None = None,
    vars: Sequence[Variable] | None = None, predicate: Callable[[Variable], bool] | None = None,
    filename: str | None = None,
) -> bytes | None:  # fmt: skip
    """Writes `vars`, or the variables that pass `predicate`, to a file each in `dirname` or all to `filename` there.

    With neither, it returns the bytes.
    """
    call = "paddle.static.save_vars"
    variables = _chosen(call, main_program, vars, predicate)
    if not variables:
        warnings.warn(f"{call}: there is no variable to save.", stacklevel=2)
        return None
    if dirname is None and filename is None:
        write_variables(call, buffer := io.BytesIO(), variables)
        return buffer.getvalue()
    folder = os.fsdecode(dirname or "")
    if filename is None:
        files = {exports.variable_path(folder, variable.name): [variable] for variable in variables}
    else:
        files = {os.path.join(folder, filename): variables}
    with atomic.Batch() as batch:
        for path, contents in files.items():
            with batch.open(path) as file:
                write_variables(call, file, contents)
    return None


def load_vars(
    executor: Executor, dirname: str | os.PathLike[str] | None, main_program: Program | None = None,
    vars: Sequence[Variable] | None = None, predicate: Callable[[Variable], bool] | None = None,
    filename: str | bytes | None = None,
) -> None:  # fmt: skip
    """Undoes `save_vars`. Without `dirname`, `filename` is the bytes that it returned."""
    call = "paddle.static.load_vars"
    variables = _chosen(call, main_program, vars, predicate)
    Arguments(call).require(dirname is not None or filename, "dirname", None, "given, unless filename is")
    folder = os.fsdecode(dirname or "")
    combined = os.path.join(folder, filename) if filename and isinstance(filename, str) else filename
    _load(call, folder, combined or None, variables)


def deserialize_persistables(program: Program, data: bytes | None, executor: Executor) -> None:
    """Gives the program's persistable variables the values in `data`, which is what a `.pdiparams` file holds."""
    call = "paddle.static.deserialize_persistables"
    variables = _chosen(call, checked_program(call, program), None, None)
    if variables or data:
        error = AssertionError if data is None else TypeError
        Arguments(call).require(isinstance(data, bytes), "data", type(data), "the bytes of the weights", error)
        _load(call, None, data, variables)


def save_to_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replaces the file atomically."""
    Arguments("paddle.static.save_to_file").require(isinstance(content, bytes), "content", type(content), "bytes")
    with atomic.replacing(os.fsdecode(path)) as file:
        file.write(content)


def load_from_file(path: str | os.PathLike[str]) -> bytes:
    """The file's bytes."""
    with open(path, "rb") as file:
        return file.read()
