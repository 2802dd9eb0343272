"""`paddle.save` and `paddle.load`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import Tensor
from sampan.framework._adopt import adopt

__all__ = ["load", "save"]


def save(obj: Any, path: str | os.PathLike[str] | IO[bytes], protocol: int = 4, **configs: Any) -> None:
    """Write a state dict, a tensor, or any nest of tensors and Python values in PaddlePaddle's format.

    A path is replaced atomically, and its folders are made. A file object is written at its current position.
    `use_binary_format=True` writes a lone tensor as a binary stream in place of a pickle.
    """
    from sampan._formats import atomic, pickle_writer, tensor_stream

    check = Arguments("paddle.save")
    _check_options("paddle.save", configs, ["use_binary_format", "pickle_protocol"], ["safetensors"])
    binary = configs.get("use_binary_format", False)
    check.flag("use_binary_format", binary, TypeError)
    if configs.get("pickle_protocol") is not None:
        warnings.warn("paddle.save: pickle_protocol is an old name. Pass protocol.", stacklevel=2)
        protocol = configs["pickle_protocol"]
    check.require(type(protocol) is int and 2 <= protocol <= 4, "protocol", protocol, "2, 3 or 4")
    check.require(not binary or isinstance(obj, Tensor), "a binary obj", type(obj), "a Tensor", NotImplementedError)
    name = _file_name(check, path, "write")
    check.require(name is None or os.path.basename(name), "path", path, "the name of a file, not of a folder")

    stored = _stored_state_dict(obj, protocol) if _is_state_dict(obj) else obj
    destination: Any = nullcontext(path) if name is None else atomic.replacing(name)
    with destination as file:
        if binary:
            tensor_stream.write(file, obj._read())
        else:
            pickle_writer.dump(stored, file, protocol, _reducer())


def load(path: str | os.PathLike[str] | IO[bytes], **configs: Any) -> Any:
    """Read what `save` wrote, here or in PaddlePaddle. No code from the file is run.

    `return_numpy=True` gives arrays in place of tensors, and `keep_name_table=True` keeps a state dict's table of
    tensor names. `trusted=True` unpickles in full, running whatever the file says: it is for files that hold
    instances of your own classes, and only for those whose origin you trust.
    """
    from sampan._formats import pickle_reader
    from sampan._formats.source import FormatError

    check = Arguments("paddle.load")
    unavailable = ["safetensors", "model_filename", "params_filename"]
    _check_options("paddle.load", configs, ["return_numpy", "keep_name_table", "trusted"], unavailable)
    trusted = configs.get("trusted", False)
    check.flag("trusted", trusted, TypeError)
    name = _file_name(check, path, "read")
    label = getattr(path, "name", f"the {type(path).__name__}") if name is None else name

    source: Any = nullcontext(path) if name is None else _open(name)
    try:
        with source as file:
            stored = _decode(file, trusted)
        return _restore(stored, bool(configs.get("return_numpy")), bool(configs.get("keep_name_table")))
    except pickle_reader.RefusedError as error:
        raise ValueError(
            f"paddle.load: refused to load {label}: {error}. Only tensors, arrays and plain data are loaded, since "
            "anything else could run code. If you trust where the file came from, pass trusted=True."
        ) from None
    except FormatError as error:
        raise ValueError(f"paddle.load: cannot load {label}: {error}.") from error.__cause__
    except RecursionError:
        raise ValueError(f"paddle.load: cannot load {label}: its contents are nested too deeply.") from None


def _check_options(call: str, given: dict[str, Any], known: list[str], unavailable: list[str]) -> None:
    for option, value in given.items():
        if option in unavailable and value:
            raise NotImplementedError(f"{call}: {option}={value!r} is not supported.")
        if option not in known + unavailable:
            raise ValueError(f"{call}: there is no option {option!r}. The options are {', '.join(known)}.")


def _file_name(check: Arguments, path: Any, method: str) -> str | None:
    """The path as a string, or None for a file object."""
    if isinstance(path, (str, os.PathLike)):
        return os.fsdecode(path)
    check.require(hasattr(path, method), "path", type(path), "a path or a binary file object")
    return None


def _is_nest(obj: object) -> bool:
    return isinstance(obj, (dict, list)) or type(obj) is tuple


def _holds(obj: Any, test: Callable[[Any], bool]) -> bool:
    """Whether `obj`, or anything in the lists, tuples and dicts under it, passes `test`."""
    pending, seen = [obj], set()
    while pending:
        item = pending.pop()
        if test(item):
            return True
        if _is_nest(item) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item.values() if isinstance(item, dict) else item)
    return False


def _is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def _is_state_dict(obj: object) -> bool:
    return isinstance(obj, dict) and all(
        _is_tensor(value) or (isinstance(value, dict) and not _holds(list(value.values()), _is_tensor))
        for value in obj.values()
    )


def _stored_array(array: NDArray[Any]) -> NDArray[Any]:
    # Always a new view: pickle would store an array that it meets twice once, and tensors must load apart.
    return array.view(np.uint16 if array.dtype == dtypes.bfloat16.numpy else array.dtype)


def _stored_state_dict(state: dict[Any, Any], protocol: int) -> dict[Any, Any]:
    from sampan._formats import state_dicts

    if not state:
        warnings.warn("paddle.save: the state dict is empty.", stacklevel=3)
    stored = {key: _stored_array(value._read()) if _is_tensor(value) else value for key, value in state.items()}
    stored[state_dicts.NAME_TABLE] = {key: value.name for key, value in state.items() if _is_tensor(value)}
    if protocol < 4:
        state_dicts.split_large_arrays(stored)
    return stored


def _reducer() -> Callable[[Any], Any]:
    from sampan.nn import Layer
    from sampan.tensor._size import Size

    def reduce(obj: Any) -> Any:
        if isinstance(obj, Layer):
            raise ValueError(f"paddle.save: a Layer ({type(obj).__name__}) cannot be saved. Save its state_dict().")
        # These two would otherwise name Sampan's private modules in a file that must outlive them.
        if isinstance(obj, Size):
            return list, (list(obj),)
        if isinstance(obj, dtypes.DType):
            return str, (obj.label,)
        return (tuple, ((obj.name, _stored_array(obj._read())),)) if _is_tensor(obj) else NotImplemented

    return reduce


def _open(name: str) -> IO[bytes]:
    if os.path.isdir(name):
        found = sorted(entry for entry in os.listdir(name) if entry.endswith((".pdparams", ".pdopt")))
        advice = f", such as {os.path.join(name, found[0])}" if found else ""
        raise ValueError(f"paddle.load: {name} is a folder. Name a file that paddle.save wrote{advice}.")
    if not os.path.exists(name):
        found = [name + suffix for suffix in (".pdparams", ".pdopt") if os.path.exists(name + suffix)]
        if not found and any(os.path.exists(name + suffix) for suffix in (".pdmodel", ".json")):
            raise NotImplementedError(f"paddle.load: {name} is the prefix of an exported model; those do not load.")
        advice = f" Did you mean {found[0]}?" if found else ""
        raise ValueError(f"paddle.load: {name} does not exist.{advice}")
    return open(name, "rb")


def _decode(file: IO[bytes], trusted: bool) -> Any:
    from sampan._formats import pickle_reader, tensor_stream
    from sampan._formats.source import FormatError, Source

    source = Source(file)
    try:
        if source.first_byte == tensor_stream.FIRST_BYTE:
            return _stored_array(tensor_stream.read(source))
        return pickle_reader.load(source, trusted)
    except FormatError:
        if lookalike := source.lookalike():
            raise FormatError(lookalike) from None
        raise


def _is_array(obj: object) -> bool:
    return isinstance(obj, np.ndarray)


def _is_named_array(obj: object) -> bool:
    return type(obj) is tuple and len(obj) == 2 and isinstance(obj[0], str) and _is_array(obj[1])


def _restore(stored: Any, return_numpy: bool, keep_name_table: bool) -> Any:
    from sampan._formats import state_dicts

    adopted = set()

    def tensor(name: str | None, array: NDArray[Any]) -> Any:
        if return_numpy:
            return array
        result = adopt(array.copy() if id(array) in adopted else array)
        adopted.add(id(array))
        if name is not None and _is_tensor(result):
            result.name = name
        return result

    if isinstance(stored, dict):
        state_dicts.join_large_arrays(stored)
        if state_dicts.NAME_TABLE in stored:
            for key, name in state_dicts.tensor_names(stored).items():
                stored[key] = tensor(name, stored[key])
            if not keep_name_table:
                del stored[state_dicts.NAME_TABLE]
            return stored
    # Where tensors were stored with their names, the bare arrays beside them were arrays all along.
    if _holds(stored, _is_named_array):
        return _replace(stored, _is_named_array, lambda pair: tensor(*pair), {})
    return _replace(stored, _is_array, lambda array: tensor(None, array), {})


def _replace(obj: Any, test: Callable[[Any], bool], convert: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """`obj` with what passes `test` converted. `done` keeps shared containers shared, and ends cycles."""
    if test(obj):
        return convert(obj)
    if not _is_nest(obj):
        return obj
    if id(obj) not in done:
        done[id(obj)] = (obj, obj)  # the original stays alive, so that nothing else can take its id
        if isinstance(obj, tuple):
            done[id(obj)] = (obj, tuple(_replace(item, test, convert, done) for item in obj))
        else:
            for key in list(obj) if isinstance(obj, dict) else range(len(obj)):
                obj[key] = _replace(obj[key], test, convert, done)
    return done[id(obj)][1]


# Libraries that read checkpoints themselves import the three below.
def _parse_every_object(obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]) -> Any:
    return _replace(obj, condition_func, convert_func, {})


_transformed_from_lodtensor = _is_array


def _to_LodTensor(ndarray: NDArray[Any]) -> Any:
    from sampan.base._scope import DenseTensor

    Arguments("_to_LodTensor").require(_is_array(ndarray), "ndarray", ndarray, "a NumPy array", TypeError)
    tensor = DenseTensor()
    tensor.set(ndarray)
    return tensor


__getattr__ = _missing.getter(__name__, {"EagerParamBase": "nn._parameter"})
