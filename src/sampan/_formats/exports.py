"""The files of an exported model, written together, and checked at load for being of one save.

Each program ends in a seal that Paddle passes over: a checksum of the program, and one of the weights saved with it.
Programs take their places first and the weights last, so a save that is killed midway leaves a seal that disagrees.
A seal whose program has since been rewritten by another tool says nothing, and neither does a program without one.
"""

from __future__ import annotations

import os
import pickle
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import IO, Any, cast

from numpy.typing import NDArray

from sampan._formats import atomic, opening, pickle_reader, tensor_stream
from sampan._formats.program_desc import VarDesc
from sampan._formats.source import FormatError, Kind, Source

PROGRAM_SUFFIXES = (".pdmodel", ".json")
WEIGHTS_SUFFIX = ".pdiparams"
INFO_SUFFIX = ".pdiparams.info"

_SEAL = b"program %08x weights %08x"
# Field number 16383, which Paddle does not use, and a length.
_PROTOBUF_FIELD = b"\xfa\xff\x07" + bytes([len(_SEAL % (0, 0))])
_JSON_KEY = b',"sampan_crc32":"'
_SEALED = re.compile(
    b'(?:%s|%s)program ([0-9a-f]{8}) weights ([0-9a-f]{8})(?:"})?\\Z' % (re.escape(_PROTOBUF_FIELD), _JSON_KEY)
)


def write(
    prefix: str,
    pdmodel: bytes | None,
    json: bytes | str | None,
    weights: Iterable[NDArray[Any]] | None,
    info: dict[str, dict[str, Any]] | None = None,
) -> None:
    """Write an export. `weights` are in the order of `ProgramDesc.stored()`. A file given as None is removed.

    A model without weights has no `.pdiparams`: pass None.
    """
    json = json.encode() if isinstance(json, str) else json
    with atomic.Batch() as batch:
        checksum = _Checksum()
        if weights is None:
            batch.remove(prefix + WEIGHTS_SUFFIX)
        else:
            with batch.open(prefix + WEIGHTS_SUFFIX) as checksum.file:
                for array in weights:
                    tensor_stream.write(cast("IO[bytes]", checksum), array)
        contents = {
            INFO_SUFFIX: None if info is None else pickle.dumps(info, protocol=2),
            ".pdmodel": pdmodel and _sealed(pdmodel, _PROTOBUF_FIELD, checksum.value),
            ".json": json and _sealed(json.rstrip().removesuffix(b"}"), _JSON_KEY, checksum.value) + b'"}',
        }
        for suffix, data in contents.items():
            if data is None:
                batch.remove(prefix + suffix)
            else:
                with batch.open(prefix + suffix) as file:
                    file.write(data)


def read_variable_files(
    call: str, folder: str, variables: Iterable[VarDesc], error: type[Exception] = ValueError
) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for variable in variables:
        with opening.blaming(call, folder or os.curdir, error):
            path = variable_path(folder, variable.name)
        with opening.reading(call, path, Kind.TENSORS, error=error) as source:
            arrays |= read_weights(source, [variable])
    return arrays


def variable_path(folder: str, name: str) -> str:
    """A variable's own file. Its name may have come from a program's file, and must not lead out of the folder."""
    spelt = PureWindowsPath(name)  # which knows both kinds of slash, and drives
    if spelt.anchor or ".." in spelt.parts or not spelt.parts or not name.isprintable():
        raise FormatError(f"the variable {name!r:.200} cannot be the name of a file in {folder or os.curdir}")
    return os.path.join(folder, name)


def read_weights(source: Source, variables: Sequence[VarDesc]) -> dict[str, NDArray[Any]]:
    """The arrays of `variables`, which are all that the stream may hold. The file has no names, only their order."""
    arrays: dict[str, NDArray[Any]] = {}
    for variable in variables:
        if source.at_end():
            raise FormatError(
                f"it is truncated, or belongs to another model: it holds {len(arrays)} tensors, and the program "
                f"needs {len(variables)}"
            )
        array = arrays[variable.name] = tensor_stream.read(source)
        known = variable.dtype is not None
        if known and (tensor_stream.CODES[array.dtype] != variable.dtype or not fits(array.shape, variable.shape)):
            raise FormatError(
                f"it belongs to another model, or is damaged: it has {array.dtype}{list(array.shape)} where the "
                f"program has {variable.name!r}, {tensor_stream.DTYPES.get(variable.dtype or 0)}{variable.shape}"
            )
    if not source.at_end():
        raise FormatError(f"it belongs to another model: it holds more than the program's {len(variables)} tensors")
    return arrays


def fits(stored: Sequence[int], declared: Sequence[int]) -> bool:
    """An extent may be unknown, and before Paddle 2.5 one number had the shape [1]."""
    stored, declared = stored or [1], declared or [1]
    return len(stored) == len(declared) and all(want in (-1, have) for have, want in zip(stored, declared))


def read_info(source: Source) -> dict[str, dict[str, Any]]:
    """A `.pdiparams.info` file: for each tensor's name, its key in the state dict and how it was trained."""
    info = pickle_reader.load(source)
    if type(info) is not dict or not all(
        type(entry) is dict and type(entry.get("structured_name", "")) is str for entry in info.values()
    ):
        raise FormatError("it is damaged: it is not a table of tensors' names")
    return info


class _Checksum:
    """Sums what passes through it to a file."""

    file: IO[bytes]
    value = 0

    def write(self, data: bytes) -> None:
        self.value = zlib.crc32(data, self.value)
        self.file.write(data)


def _sealed(program: bytes, opening: bytes, weights: int) -> bytes:
    return program + opening + _SEAL % (zlib.crc32(program), weights)


def check_pair(program: bytes, program_path: str, weights_path: str) -> None:
    """Raise FormatError, about the weights, if the bytes of `program` were saved with other ones.

    Files that do not share a prefix were paired on purpose, and pass.
    """
    seal = _SEALED.search(program, max(0, len(program) - 64))
    if seal is None or int(seal[1], 16) != zlib.crc32(memoryview(program)[: seal.start()]):
        return
    partner = os.path.splitext(program_path)[0] + WEIGHTS_SUFFIX
    if os.path.abspath(weights_path) != os.path.abspath(partner) or not os.path.isfile(weights_path):
        return
    if os.environ.get("SAMPAN_MIXED_EXPORTS") == "1":
        return
    checksum = 0
    with open(weights_path, "rb") as file:
        while piece := file.read(1 << 20):
            checksum = zlib.crc32(piece, checksum)
    if checksum != int(seal[2], 16):
        raise FormatError(
            f"it is not the file that was saved with {program_path}: the two come from different saves, or it is "
            "damaged. Export the model again. If you replaced the weights on purpose, set SAMPAN_MIXED_EXPORTS=1"
        )
