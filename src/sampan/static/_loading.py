"""Reading an exported model: its program, in either format, and its weights."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import tracing, types
from sampan._formats import exports, program_desc, tensor_stream
from sampan._formats.source import FormatError, Source
from sampan._op_names.rows import CODES
from sampan.base._loading import UnknownOps, to_program
from sampan.base._program import Program
from sampan.base._scope import global_scope
from sampan.framework._adopt import adopt

if TYPE_CHECKING:
    from sampan.base.executor import Executor

_FLUID_PROGRAM, _FLUID_WEIGHTS = "__model__", "__params__"


@dataclass
class Model:
    """An export in memory. `weights` has a tensor for each persistable variable."""

    desc: program_desc.ProgramDesc
    program: Program
    feeds: list[str]
    fetches: list[str]
    weights: dict[str, Any]


@contextlib.contextmanager
def _naming(call: str, label: str) -> Iterator[None]:
    try:
        yield
    except UnknownOps as error:
        raise NotImplementedError(f"{call}: cannot load {label}: {error}. (Unimplemented)") from None
    except FormatError as error:
        raise ValueError(f"{call}: cannot load {label}: {error}.") from None


def _opened(path: str) -> IO[bytes]:
    if not os.path.isfile(path):
        raise FormatError("it is a folder, not a file" if os.path.isdir(path) else "there is no such file")
    return open(path, "rb")


def decoded(data: bytes) -> program_desc.ProgramDesc:
    """The program in the bytes of a `.pdmodel` or a `.json` file. Raises FormatError."""
    source = Source(io.BytesIO(data))
    try:
        return program_desc.decode(data)
    except FormatError as error:
        raise FormatError(source.lookalike() or str(error)) from None


def _tensor(source: Source, var: program_desc.VarDesc) -> Any:
    array = tensor_stream.read(source)
    with tracing.using(None):
        tensor = adopt(array)
    if CODES.get(tensor.dtype) != var.dtype or not types.same_shape(tuple(var.shape or [1]), array.shape or (1,)):
        raise FormatError(
            f"it belongs to another model: it has {array.dtype}{list(array.shape)} where the program has "
            f"{var.name}, of shape {var.shape}"
        )
    return tensor


def _combined(file: IO[bytes], variables: Sequence[program_desc.VarDesc]) -> dict[str, Any]:
    source = Source(file)
    if source.first_byte != tensor_stream.FIRST_BYTE:
        raise FormatError(source.lookalike() or "it does not hold the binary tensors of an exported model")
    weights = {var.name: _tensor(source, var) for var in variables}
    if file.read(1):
        raise FormatError(f"it belongs to another model: it has more tensors than the program's {len(weights)}")
    return weights


def read_weights(call: str, desc: program_desc.ProgramDesc, source: str | bytes) -> dict[str, Any]:
    """From a `.pdiparams` file, from its bytes, or from a folder with a file for each variable."""
    if not (variables := desc.stored()):
        return {}
    if isinstance(source, bytes):
        with _naming(call, "the weights"):
            return _combined(io.BytesIO(source), variables)
    weights: dict[str, Any] = {}
    for group in [[var] for var in variables] if os.path.isdir(source) else [variables]:
        path = os.path.join(source, name := group[0].name) if os.path.isdir(source) else source
        with _naming(call, path):
            if path != source and (
                os.path.isabs(name) or os.pardir in name.replace("\\", "/").split("/") or "\0" in name
            ):
                raise FormatError(f"the program names the variable {name!r}, whose file would lie outside {source}")
            with _opened(path) as file:
                weights |= _combined(file, group)
    return weights


def read_model(call: str, program: str | bytes, weights: str | bytes) -> Model:
    """Each is a path or a file's bytes. Errors begin with `call`, and name the file."""
    label = program if isinstance(program, str) else "the program"
    with _naming(call, label):
        if isinstance(data := program, str):
            with _opened(data) as file:
                data = file.read()
        desc = decoded(data)
        loaded = to_program(desc, label)
    if isinstance(program, str) and isinstance(weights, str):
        with _naming(call, weights):
            exports.check_pair(data, program, weights)
    return Model(desc, loaded, desc.feed_names(), desc.fetch_names(), read_weights(call, desc, weights))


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
        return to_program(decoded(data))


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
