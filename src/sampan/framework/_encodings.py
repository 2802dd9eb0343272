"""What `paddle.save` and `paddle.load` handle besides pickles: binary tensors, safetensors, programs and exports."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeAlias

from numpy.typing import NDArray

from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor
from sampan._formats import exports, opening, safetensors, tensor_stream
from sampan._formats.source import FormatError, Kind, Source
from sampan.framework._adopt import adopt
from sampan.tensor._dense import DenseTensor, SelectedRows

_Writer: TypeAlias = Callable[[IO[bytes]], object]
_CALL = "paddle.load"


def _elements(value: Any) -> Any:
    return (value._held() if isinstance(value, DenseTensor) else value)._read()


def binary_writer(check: Arguments, obj: Any) -> _Writer:
    ok = isinstance(obj, Tensor | DenseTensor | SelectedRows)
    check.require(ok, "a binary obj", type(obj), "a Tensor", NotImplementedError)
    if isinstance(obj, SelectedRows):
        return lambda file: tensor_stream.write_rows(file, obj.rows(), obj.height(), _elements(obj.get_tensor()))
    return lambda file: tensor_stream.write(file, _elements(obj))


def read_binary(source: Source, name: str | None) -> Any:
    """An array, or a SelectedRows. Nothing in the stream says which, so the second is tried if the first fails."""
    try:
        array = tensor_stream.read(source)
    except FormatError as error:
        if source.left is None:
            raise
        source.rewind()
        try:
            rows, height, array = tensor_stream.read_rows(source)
        except FormatError:
            raise error from None
        selected = SelectedRows(rows, height)
        selected.get_tensor()._store(adopt(array))
        return selected
    if name is not None and source.left:
        warnings.warn(
            f"{_CALL}: only the first tensor of {name} is loaded. For all the weights of an export, give its path "
            "without a suffix.",
            stacklevel=4,
        )
    return array


def safetensors_writer(check: Arguments, obj: Any) -> _Writer:
    check.require(isinstance(obj, dict), "obj", type(obj), "a dict of tensors, to be saved as safetensors")
    arrays = {}
    for key, value in obj.items():
        check.require(isinstance(key, str) and key != safetensors.METADATA, "each key", key, "a tensor's name")
        check.require(isinstance(value, Tensor | DenseTensor), repr(key), type(value), "a tensor in safetensors")
        array = arrays[key] = _elements(value)
        check.require(array.dtype in safetensors.CODES, repr(key), array.dtype.name, "of a dtype that safetensors has")
    return lambda file: safetensors.write(file, arrays)


def is_program(obj: object) -> bool:
    if isinstance(obj, dict | list | tuple | Tensor):  # which spares most saves the import
        return False
    from sampan.base._program import Program

    return isinstance(obj, Program)


def program_writer(program: Any, name: str | None) -> _Writer:
    """Paddle 2 reads only protobuf here, and Paddle 3 only JSON, so the suffix chooses."""
    data = program.desc.serialize_to_string()  # which refuses a program that trains
    if name is not None and name.endswith(".json"):
        data = as_json(program)
    return lambda file: file.write(data)


def as_json(program: Any) -> bytes:
    """PIR has no names for what is computed, so unless outputs are marked, they are the results that no op reads."""
    from sampan._formats import program_desc
    from sampan._op_names import pir
    from sampan.static import normalize_program

    block = program.global_block()
    if block.ops and not any(op.type == "fetch" for op in block.ops):
        read = {name for each in program.blocks for op in each.ops for name in op.input_arg_names}
        ends = [op for op in block.ops if op.output_arg_names and op.output_arg_names[0] not in read]
        outputs = [block.var(op.output_arg_names[0]) for op in ends or block.ops[-1:]]
        program = normalize_program(program, [x for x in block.vars.values() if x.is_data], outputs)
    return pir.encode(program_desc.decode(program.desc.serialize_to_string()))


def holds_program(source: Source) -> bool:
    """No pickle begins with either byte."""
    return source.kind is not Kind.SAFETENSORS and source.first_byte in b"\n{"


def read_program(source: Source, label: str) -> Any:
    from sampan.base._loading import to_program
    from sampan.static import _loading

    desc = _loading.decoded(source.rest())
    with _loading._naming(_CALL, label):
        return to_program(desc, label)


def exported_weights(path: str, configs: Mapping[str, Any]) -> dict[str, NDArray[Any]] | None:
    """The weights of the export that `path` is the prefix or the folder of, or None if it is neither."""
    names = configs.get("model_filename"), configs.get("params_filename")
    program = next(filter(os.path.isfile, (path + suffix for suffix in exports.PROGRAM_SUFFIXES)), None)
    if os.path.isdir(path):
        if program is not None:
            raise ValueError(f"{_CALL}: {path} is both a folder and the prefix of {program}. Rename one of them.")
        if not any(names) and not os.path.isfile(os.path.join(path, "__model__")):
            return variable_files(_CALL, path) or None
    else:
        if any(names):
            warnings.warn(f"{_CALL}: model_filename and params_filename apply only to a folder.", stacklevel=3)
        is_checkpoint = os.path.exists(path + ".pdparams") and not os.path.exists(path + exports.WEIGHTS_SUFFIX)
        if program is None or is_checkpoint or os.path.exists(path):
            return None
        names = None, None

    from sampan.static import _loading

    program, weights = _loading.locate(_CALL, path, *names)
    desc, data = _loading.read_program(_CALL, program)
    arrays = _loading.read_arrays(_CALL, desc, weights)
    _loading.check_pair(_CALL, data, program, weights)
    if not os.path.isfile(weights + ".info"):
        return arrays
    with opening.reading(_CALL, weights + ".info", Kind.PICKLE) as source:
        info = exports.read_info(source)
    return {info.get(name, {}).get("structured_name", name): array for name, array in arrays.items()}


def variable_files(call: str, folder: str) -> dict[str, NDArray[Any]]:
    """The arrays of a folder that has a file for each variable. Other files are passed over, with a warning."""
    arrays, others = {}, []
    for root, _, names in sorted(os.walk(folder)):
        for path in sorted(os.path.join(root, name) for name in names if not name.startswith(".")):
            if not _is_variable_file(path):
                others.append(path)
                continue
            with opening.reading(call, path, Kind.TENSORS) as source:
                array = tensor_stream.read(source)
                if not source.at_end():
                    raise FormatError("it holds several tensors, whose names only their program knows")
            arrays[os.path.relpath(path, folder).replace(os.sep, "/")] = array
    if arrays and (others := [path for path in others if os.path.basename(path) != "__model__"]):
        warnings.warn(f"{call}: {others!s:.200} hold no variable, and are not loaded.", RuntimeWarning, stacklevel=4)
    return arrays


def _is_variable_file(path: str) -> bool:
    if path.endswith(exports.WEIGHTS_SUFFIX) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == bytes(4)
