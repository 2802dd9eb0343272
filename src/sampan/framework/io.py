"""`paddle.save` and `paddle.load`."""

from __future__ import annotations

import io
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import Tensor
from sampan.framework._adopt import adopt
from sampan.framework._mode import in_dynamic_mode

if TYPE_CHECKING:
    from sampan._formats.source import Source

__all__ = ["async_save", "clear_async_save_task_queue", "load", "save"]

_MAX_DEPTH = 400  # of lists and dicts, which leaves room in Python's stack


def save(obj: Any, path: str | os.PathLike[str] | IO[bytes], protocol: int = 4, **configs: Any) -> None:
    """Write a state dict, a tensor, a Program, or any nest of tensors and Python values in PaddlePaddle's format.

    A path is replaced atomically, and its folders are made. A file object is written at its current position.
    In place of a pickle, `use_binary_format=True` writes a lone tensor as a binary stream, and `safetensors=True` a
    dict of tensors as safetensors.
    """
    _write(path, _writer("paddle.save", obj, path, protocol, configs))


def _writer(call: str, obj: Any, path: Any, protocol: int, configs: dict[str, Any]) -> Callable[[IO[bytes]], object]:
    """Checks a save's arguments, before any file is touched."""
    from sampan._formats import pickle_writer
    from sampan.framework import _encodings

    check = Arguments(call)
    _check_options(call, configs, ["use_binary_format", "safetensors", "pickle_protocol"])
    check.flag("use_binary_format", configs.get("use_binary_format", False), TypeError)
    protocol = _protocol(call, protocol, configs)
    name = _file_name(check, path, "write")
    check.require(name is None or os.path.basename(name), "path", path, "the name of a file, not of a folder")

    if configs.get("use_binary_format"):
        check.require(not configs.get("safetensors"), "safetensors", True, "False with use_binary_format=True")
        return _encodings.binary_writer(check, obj)
    if configs.get("safetensors"):
        return _encodings.safetensors_writer(check, obj)
    if _encodings.is_program(obj):
        return _encodings.program_writer(obj, name)
    stored = _stored_state_dict(obj, protocol) if _is_state_dict(obj) else obj
    return lambda file: pickle_writer.dump(stored, file, protocol, _reducer())


def _write(path: Any, writer: Callable[[IO[bytes]], object]) -> None:
    from sampan._formats import atomic

    destination: Any = atomic.replacing(os.fsdecode(path)) if isinstance(path, str | os.PathLike) else nullcontext(path)
    with destination as file:
        writer(file)


def _protocol(call: str, protocol: int, configs: dict[str, Any]) -> int:
    if configs.get("pickle_protocol") is not None:
        warnings.warn(f"{call}: pickle_protocol is an old name. Pass protocol.", stacklevel=4)
        protocol = configs["pickle_protocol"]
    Arguments(call).require(type(protocol) is int and 2 <= protocol <= 4, "protocol", protocol, "2, 3 or 4")
    return protocol


class _BackgroundSave(threading.Thread):
    """Waits for the save before it, so that the last one to a path is the one that stays."""

    def __init__(self, path: Any, data: bytes) -> None:
        super().__init__(daemon=False)
        self._path, self._contents, self._before = path, data, _background[-1:]
        self.failure: Exception | None = None

    def run(self) -> None:
        try:
            while self._before:
                self._before.pop().join()
            _write(self._path, lambda file: file.write(self._contents))
        except Exception as error:
            self.failure = error
            raise  # it is printed, since the program may never wait for it
        finally:
            self._contents = b""


_background: list[_BackgroundSave] = []


def async_save(
    obj: Any, path: str | os.PathLike[str] | IO[bytes], protocol: int = 4, sync_other_task: bool = False, **configs: Any
) -> None:
    """`save`, with the writing left to a thread. The file holds the values that `obj` has at the time of the call."""
    call = "paddle.async_save"
    if not in_dynamic_mode():
        raise ValueError(f"{call}: in static mode, use paddle.static.save.")
    Arguments(call).require(isinstance(obj, dict | Tensor), "obj", type(obj), "a dict or a Tensor", TypeError)
    writer = _writer(call, obj, path, protocol, configs)
    if sync_other_task:
        clear_async_save_task_queue()
    writer(snapshot := io.BytesIO())
    task = _BackgroundSave(os.path.abspath(path) if isinstance(path, str | os.PathLike) else path, snapshot.getvalue())
    task.start()
    _background[:] = [*(other for other in _background if other.is_alive() or other.failure), task]


def clear_async_save_task_queue() -> None:
    """Waits for every `async_save`, and raises the error of the first that failed."""
    tasks = _background[:]
    for task in tasks:
        task.join()
    del _background[: len(tasks)]
    if failures := [task.failure for task in tasks if task.failure]:
        raise failures[0]


def load(path: str | os.PathLike[str] | IO[bytes], **configs: Any) -> Any:
    """Read what `save` wrote, here or in PaddlePaddle, or the weights of an exported model. No code from it is run.

    `return_numpy=True` gives arrays in place of tensors, and `keep_name_table=True` keeps a state dict's table of
    tensor names. `trusted=True` unpickles in full, running whatever the file says: it is for files that hold
    instances of your own classes, and only for those whose origin you trust. In a folder, `model_filename` and
    `params_filename` name the program and its weights.
    """
    from sampan._formats import opening
    from sampan._formats.source import Kind
    from sampan.framework import _encodings

    check = Arguments("paddle.load")
    options = ["return_numpy", "keep_name_table", "trusted", "safetensors", "model_filename", "params_filename"]
    _check_options("paddle.load", configs, options)
    check.flag("trusted", configs.get("trusted", False), TypeError)
    name = _file_name(check, path, "read")
    if name is not None and (weights := _encodings.exported_weights(name, configs)) is not None:
        return {key: _stored_array(array) for key, array in weights.items()}

    expected = [Kind.SAFETENSORS] if configs.get("safetensors") else list(Kind)
    with opening.reading("paddle.load", path, *expected) as source:
        return _decode(source, name, configs)


def _decode(source: Source, name: str | None, configs: dict[str, Any]) -> Any:
    from sampan._formats import pickle_reader, safetensors, tensor_stream
    from sampan._formats.source import Kind
    from sampan.framework import _encodings

    return_numpy = bool(configs.get("return_numpy"))
    if configs.get("safetensors") or source.kind is Kind.SAFETENSORS:
        # Here bfloat16 has a name of its own, so uint16 is not its bits.
        arrays = safetensors.read(source).items()
        return {key: _stored_array(array) if return_numpy else adopt(array, bits=False) for key, array in arrays}
    if _encodings.holds_program(source):
        return _encodings.read_program(source, name or "the program")
    if source.first_byte == tensor_stream.FIRST_BYTE:
        stored = _encodings.read_binary(source, name)
        stored = _stored_array(stored) if _is_array(stored) else stored
    else:
        stored = pickle_reader.load(source, configs.get("trusted", False))
    return _restore(stored, return_numpy, bool(configs.get("keep_name_table")))


def _check_options(call: str, given: dict[str, Any], known: list[str]) -> None:
    for option in given:
        if option not in known:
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
    from sampan.tensor._dense import DenseTensor
    from sampan.tensor._size import Size

    def reduce(obj: Any) -> Any:
        if isinstance(obj, Layer):
            raise ValueError(f"paddle.save: a Layer ({type(obj).__name__}) cannot be saved. Save its state_dict().")
        if isinstance(obj, DenseTensor):
            return _stored_array(obj._held()._read())
        # These two would otherwise name Sampan's private modules in a file that must outlive them.
        if isinstance(obj, Size):
            return list, (list(obj),)
        if isinstance(obj, dtypes.DType):
            return str, (obj.label,)
        return (tuple, ((obj.name, _stored_array(obj._read())),)) if _is_tensor(obj) else NotImplemented

    return reduce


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


def _replace(
    obj: Any, test: Callable[[Any], bool], convert: Callable[[Any], Any], done: dict[int, Any], depth: int = 1
) -> Any:
    """`obj` with what passes `test` converted. `done` keeps shared containers shared, and ends cycles."""
    if test(obj):
        return convert(obj)
    if not _is_nest(obj):
        return obj
    if depth > _MAX_DEPTH:
        from sampan._formats.source import FormatError

        raise FormatError(f"its contents are nested too deeply: the limit is {_MAX_DEPTH} levels")
    if id(obj) not in done:
        done[id(obj)] = (obj, obj)  # the original stays alive, so that nothing else can take its id
        if isinstance(obj, tuple):
            done[id(obj)] = (obj, tuple(_replace(item, test, convert, done, depth + 1) for item in obj))
        else:
            for key in list(obj) if isinstance(obj, dict) else range(len(obj)):
                obj[key] = _replace(obj[key], test, convert, done, depth + 1)
    return done[id(obj)][1]


# Libraries that read checkpoints themselves import the three below.
def _parse_every_object(obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]) -> Any:
    return _replace(obj, condition_func, convert_func, {})


_transformed_from_lodtensor = _is_array


def _to_LodTensor(ndarray: NDArray[Any]) -> Any:
    from sampan.tensor._dense import DenseTensor

    Arguments("_to_LodTensor").require(_is_array(ndarray), "ndarray", ndarray, "a NumPy array", TypeError)
    tensor = DenseTensor()
    tensor.set(ndarray)
    return tensor


__getattr__ = _missing.getter(__name__, {"EagerParamBase": "nn._parameter"})
