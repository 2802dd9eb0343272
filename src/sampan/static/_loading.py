"""Reading an exported model: its program, in either format, and its weights."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import errors, tracing, types
from sampan._formats import exports, opening, pir_json, program_desc
from sampan._formats.source import FormatError, Kind
from sampan.base._loading import UnknownOps, to_program
from sampan.base._program import Program
from sampan.base._scope import global_scope
from sampan.framework._adopt import adopt

if TYPE_CHECKING:
    from sampan.base.executor import Executor

_FLUID_PROGRAM, _FLUID_WEIGHTS = "__model__", "__params__"
program_maker = contextvars.ContextVar("program_maker", default=to_program)  # fluid's also knows the sequence ops


@dataclass
class Model:
    """An export in memory. `weights` has a tensor for each persistable variable."""

    desc: program_desc.ProgramDesc
    program: Program
    feeds: list[str]
    fetches: list[str]
    weights: dict[str, Any]
    origin: str  # what a message calls the program


@contextlib.contextmanager
def _naming(call: str, label: str) -> Iterator[None]:
    try:
        yield
    except UnknownOps as error:
        raise NotImplementedError(f"{call}: cannot load {label}: {error}. (Unimplemented)") from None
    except FormatError as error:
        raise ValueError(f"{call}: cannot load {label}: {error}.") from None


def decoded(data: bytes) -> program_desc.ProgramDesc:
    """The program in the bytes of a `.pdmodel` or a `.json` file. Raises FormatError."""
    if pir_json.is_json(data):
        from sampan._op_names import pir

        return pir.decode(data)
    return program_desc.decode(data)


def read_program(call: str, origin: opening.Origin) -> tuple[program_desc.ProgramDesc, bytes]:
    """A program, and the bytes of its file."""
    with opening.reading(call, origin, Kind.PROTOBUF, Kind.PIR) as source:
        return decoded(data := source.rest()), data


def read_arrays(call: str, desc: program_desc.ProgramDesc, origin: opening.Origin) -> dict[str, Any]:
    """From a `.pdiparams` file, from its bytes, or from a folder with a file for each variable."""
    if not (variables := desc.stored()):
        return {}
    if isinstance(origin, str) and os.path.isdir(origin):
        return exports.read_variable_files(call, origin, variables)
    with opening.reading(call, origin, Kind.TENSORS) as source:
        return exports.read_weights(source, variables)


def read_weights(call: str, desc: program_desc.ProgramDesc, source: opening.Origin) -> dict[str, Any]:
    """`read_arrays`, as tensors."""
    with tracing.using(None):
        return {name: adopt(array) for name, array in read_arrays(call, desc, source).items()}


def check_pair(call: str, data: bytes, program: opening.Origin, weights: opening.Origin) -> None:
    if isinstance(program, str) and isinstance(weights, str):
        with opening.blaming(call, weights):
            exports.check_pair(data, program, weights)


def read_model(call: str, program: opening.Origin, weights: opening.Origin) -> Model:
    """Each is a path, a file's bytes or a file object. Errors begin with `call`, and name the file."""
    desc, data = read_program(call, program)
    label = "the program" if isinstance(program, bytes) else opening.label(program)
    with _naming(call, label):
        loaded = program_maker.get()(desc, label)
    tensors = read_weights(call, desc, weights)  # first, since it can tell more exactly what is wrong
    check_pair(call, data, program, weights)
    return Model(desc, loaded, desc.feed_names(), desc.fetch_names(), tensors, label)


def set_testing(program: Program, testing: bool) -> None:
    """Sets `is_test` in every op that has it."""
    for op in (op for block in program.blocks for op in block.ops):
        if "is_test" in op.desc._attrs:
            op.desc._attrs = op.desc._attrs | {"is_test": testing}


@contextlib.contextmanager
def fitting(call: str, program: Program, feeds: dict[str, Any]) -> Iterator[None]:
    """As in Paddle, an input that differs from its declaration is blamed only if some op cannot take it."""
    try:
        yield
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        for name, tensor in feeds.items():
            declared, given = program.global_block().var(name)._type, tensor._type
            if declared.dtype is not given.dtype or not types.same_shape(declared.shape, given.shape):
                problem = f"the model takes {name} as {declared}, but was given {given}."
                raise errors.invalid_argument(call, problem) from error
        raise


def locate(call: str, prefix: str, model: str | None = None, params: str | None = None) -> tuple[str, str]:
    """The paths of the program and of the weights, from a prefix, or from a folder and perhaps the names in it."""

    def first(*paths: str) -> str | None:
        return next(filter(os.path.isfile, paths), None)

    if model is None and params is None and (found := first(*[prefix + end for end in exports.PROGRAM_SUFFIXES])):
        return found, prefix + exports.WEIGHTS_SUFFIX
    stem = os.path.join(prefix, model or _FLUID_PROGRAM)
    if (found := first(*[stem + end for end in exports.PROGRAM_SUFFIXES], stem)) is None:
        raise ValueError(f"{call}: {_why_absent(prefix, stem if model else None)}")
    if params is None:
        partner = os.path.splitext(found)[0] + exports.WEIGHTS_SUFFIX
        return found, first(partner, os.path.join(prefix, _FLUID_WEIGHTS)) or prefix
    stem = os.path.join(prefix, params)
    return found, first(stem + exports.WEIGHTS_SUFFIX) or stem


def locate_any(call: str, path: str) -> tuple[str, str]:
    """As `locate`, for a command, where the path may also be that of one of the model's files."""
    stem, suffix = os.path.splitext(path)
    if not os.path.isfile(path):
        return locate(call, path)
    if os.path.basename(path) == _FLUID_PROGRAM:
        return locate(call, os.path.dirname(path) or os.curdir)
    return locate(call, stem) if suffix == exports.WEIGHTS_SUFFIX else (path, stem + exports.WEIGHTS_SUFFIX)


def _why_absent(prefix: str, named: str | None) -> str:
    if named is not None:
        return f"there is no file {named}."
    if os.path.isfile(prefix):
        return f"{prefix} is a file, but a model is named by its prefix. Try {os.path.splitext(prefix)[0]}."
    if not os.path.isdir(prefix):
        return f"there is no model at {prefix}: neither {prefix}.pdmodel nor {prefix}.json exists."
    stems = [stem for stem, end in map(os.path.splitext, sorted(os.listdir(prefix))) if end == exports.WEIGHTS_SUFFIX]
    hint = f" Try {os.path.join(prefix, stems[0])}." if stems else ""
    return f"{prefix} is a folder with no {_FLUID_PROGRAM}, but a model is named by the prefix of its files.{hint}"


def parsed(call: str, data: bytes) -> Program:
    Arguments(call).require(isinstance(data, bytes), "the data", type(data), "bytes", TypeError)
    with _naming(call, "the program"):
        return to_program(read_program(call, data)[0])


def deserialize_program(data: bytes) -> Program:
    """The program in the bytes that `serialize_program` gave, or that a `.pdmodel` file holds."""
    return parsed("deserialize_program", data)


def load_inference_model(path_prefix: str | None, executor: Executor, **kwargs: Any) -> list[Any]:
    """Returns an exported program, the names of its inputs, and its outputs. Its weights go into the global scope.

    With `model_filename` or `params_filename`, the path is a folder that holds those files. With no path, those two
    are the files' bytes. A folder with a `__model__` needs neither.
    """
    check = Arguments(call := "load_inference_model")
    model, params = kwargs.pop("model_filename", None), kwargs.pop("params_filename", None)
    if kwargs:
        raise ValueError(f"{call}: there is no option {next(iter(kwargs))!r}, only model_filename and params_filename.")
    if path_prefix is None:
        check.require(isinstance(model, bytes), "without a path, model_filename", type(model), "the program's bytes")
        check.require(isinstance(params, bytes), "without a path, params_filename", type(params), "the weights' bytes")
        loaded = read_model(call, model, params)
    else:
        check.require(isinstance(path_prefix, str | os.PathLike), "path_prefix", path_prefix, "a path")
        names = [None if name is None else os.fsdecode(name) for name in (model, params)]
        loaded = read_model(call, *locate(call, os.fsdecode(path_prefix), *names))
    for name, tensor in loaded.weights.items():
        global_scope().var(name)._store(tensor)
    return [loaded.program, loaded.feeds, list(map(loaded.program.global_block().var, loaded.fetches))]
