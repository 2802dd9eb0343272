"""Reads a pickle as data: nothing that it names is imported, and only the constructors listed here are called.

A list of allowed names is not enough. NumPy trusts the state that a pickle hands to its arrays and dtypes, and a
forged one makes it read bytes as pointers. So the instructions that call or fill an object are checked too.
"""

from __future__ import annotations

import argparse
import collections
import datetime
import decimal
import functools
import itertools
import pathlib
import pickle
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._formats.arrays import clean_booleans, element_count
from sampan._formats.source import FormatError, Source

_MAX_TUPLE_DEPTH = 200
_FREE_ITEMS = 1 << 24  # what a pickle may make by referring to its earlier contents, whatever its size
_PYTORCH_MAGIC = 0x1950A86A20F9469CFC6C  # its older files open with a sound pickle of this number
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (tuple, list, set, frozenset, dict, collections.OrderedDict, collections.Counter, collections.deque)
_RECORDS = (argparse.Namespace, types.SimpleNamespace)
_VALUES = (
    *(bool, int, float, complex, str, collections.defaultdict, decimal.Decimal),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
    *(pathlib.PurePosixPath, pathlib.PureWindowsPath, pathlib.PosixPath, pathlib.WindowsPath),
)
_OTHER_SPELLINGS = {
    "__builtin__.long": "builtins.int",
    "__builtin__.unicode": "builtins.str",
    "__builtin__.": "builtins.",
    "numpy._core.": "numpy.core.",
    "pathlib._local.": "pathlib.",
}


class RefusedError(FormatError):
    """The pickle may be sound, but it asks for more than data."""

    verdict = "refused to load"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}. Only tensors, arrays and plain data are loaded, since anything else could run code. If you "
            "trust where the file came from, open it with paddle.load(path, trusted=True)"
        )


def load(source: Source, trusted: bool = False) -> Any:
    """Read one pickle, and stop at its end. A trusted one gets Python's own unpickler, and can do anything."""
    # What a trusted file's own classes raise is theirs to explain. A damaged pickle can raise nearly anything.
    damage = (pickle.UnpicklingError, EOFError) if trusted else Exception
    try:
        result = pickle.load(source, encoding="latin1") if trusted else _Unpickler(source).load()
    except (FormatError, OSError, MemoryError):
        raise
    except damage as error:
        raise FormatError(f"it is damaged, or is no pickle ({type(error).__name__}: {str(error)!r:.100})") from error
    if type(result) is int and result == _PYTORCH_MAGIC:
        raise FormatError("it is a PyTorch file")
    return result


def _require(ok: object, what: str) -> None:
    if not ok:
        raise FormatError(f"it is damaged: {what}")


def _encode(text: str, encoding: str) -> bytes:
    """How protocol 2 spells bytes. Any other codec's name would be an import."""
    _require(type(text) is str and encoding == "latin1", "bytes are spelt in an unknown way")
    return text.encode("latin1")


def _eval(expression: object, names: object) -> NDArray[Any]:
    """Paddle spells a raw tensor `eval("data", {"data": array})`."""
    data = names.get("data") if type(names) is dict else None
    if type(expression) is not str or expression != "data" or not isinstance(data, np.ndarray):
        raise RefusedError("it calls builtins.eval")
    return data


def _dtype(code: object, align: object = False, copy: object = True) -> np.dtype[Any]:
    if type(code) is not str or not re.fullmatch(r"[biufcO]\d{1,2}|[SU]\d{1,8}", code):
        raise RefusedError("it holds a numpy.dtype that is not of numbers or strings")
    return np.dtype("O" if code[0] == "O" else code, False, True)


def _raw(data: object) -> bytes:
    if isinstance(data, str):  # from Python 2
        return data.encode("latin1")
    if not isinstance(data, (bytes, bytearray)):
        raise FormatError("it is damaged: an array's elements are not bytes")
    return bytes(data)


def _scalar(dtype: np.dtype[Any], data: object) -> Any:
    raw = _raw(data)
    _require(isinstance(dtype, np.dtype) and len(raw) == dtype.itemsize, "a NumPy scalar has the wrong size")
    return np.frombuffer(raw, dtype)[0] if raw else dtype.type()


def _from_buffer(data: object, dtype: np.dtype[Any], shape: tuple[int, ...], order: str) -> NDArray[Any]:
    """How NumPy spells an array in protocol 5."""
    array = np.empty(0)
    _fill_array(array, (1, shape, dtype, order == "F", data))
    return array


def _reconstruct(kind: object, shape: object, code: object) -> NDArray[Any]:
    _require(kind is np.ndarray, "an array is not a numpy.ndarray")
    return np.empty(0, np.int8)


def _fill_array(array: NDArray[Any], state: Any) -> None:
    _, shape, dtype, fortran, data = state
    _require(type(shape) is tuple and isinstance(dtype, np.dtype), "an array lacks its shape or dtype")
    count = element_count(shape)
    if dtype.kind == "O":
        _require(type(data) is list and len(data) == count, f"an array of shape {list(shape)} has another length")
        if not all(type(item) in _ATOMS for item in data):
            raise RefusedError("it holds a numpy.ndarray of objects other than numbers and strings")
    else:
        data = _raw(data)
        fits = dtype.itemsize and len(data) == count * dtype.itemsize
        _require(fits, f"a {dtype} array of shape {list(shape)} has {len(data):,} bytes")
    checked: Any = (1, shape, dtype, bool(fortran), data)
    array.__setstate__(checked)  # a large array adopts the bytes, with no copy
    clean_booleans(array)


def _fill_dtype(dtype: np.dtype[Any], state: Any) -> None:
    """Take the byte order alone from the file: the code has settled all the rest."""
    order = state[1]
    _require(order in ("<", ">", "|", "=") and all(part is None for part in state[2:5]), "a dtype is malformed")
    dtype.__setstate__(dtype.newbyteorder(order).__reduce__()[2])  # type: ignore[attr-defined]


def _modern(name: str) -> str:
    for old, new in _OTHER_SPELLINGS.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name


_GLOBALS: dict[str, Any] = {
    _modern(f"{kind.__module__}.{kind.__name__}"): kind
    for kind in (*_CONTAINERS, *_RECORDS, *_VALUES, bytes, bytearray, np.ndarray)
} | {
    "_codecs.encode": _encode,
    "builtins.eval": _eval,
    "numpy.dtype": _dtype,
    "numpy.core.multiarray._reconstruct": _reconstruct,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


def _may_call(function: Any, args: tuple[Any, ...]) -> bool:
    if function in _CONTAINERS:
        return all(type(arg) in (*_CONTAINERS, int, type(None)) for arg in args)
    if function in (bytes, bytearray):  # not from an int, which is a size to allocate
        return not args or (len(args) == 1 and type(args[0]) is bytes)
    if function in (bool, int, float, complex):  # not from a Decimal, whose exponent is a size to allocate
        return all(type(arg) in _ATOMS for arg in args)
    if function is str:  # not with a codec's name, which is an import
        return not args or (len(args) == 1 and type(args[0]) is str)
    return function in (*_RECORDS, *_VALUES, _encode, _eval, _dtype, _reconstruct, _scalar, _from_buffer)


class _Memo(dict[int, Any]):
    """Protocol 2 spells each array's bytes as text, which the memo would keep until the end: a second copy of all."""

    def forget(self, args: tuple[str, str], encoded: bytes) -> None:
        """Keep, in place of the arguments of `_encode`, a way to make them again."""
        for key in list(itertools.islice(reversed(self), 3)):
            if self.get(key) is args[0]:
                self[key] = functools.partial(encoded.decode, "latin1")
            elif self.get(key) is args:
                self[key] = functools.partial(lambda: (encoded.decode("latin1"), "latin1"))

    def __getitem__(self, key: int) -> Any:
        if type(value := super().__getitem__(key)) is functools.partial:
            value = self[key] = value()
        return value


# The C unpickler lets a subclass choose globals, but not check instructions.
_PythonUnpickler: Any = pickle._Unpickler


class _Unpickler(_PythonUnpickler):  # type: ignore[misc]
    def __init__(self, source: Source) -> None:
        super().__init__(source, encoding="latin1")
        self._source, self._copied, self.memo = source, 0, _Memo()
        # Both are keyed by id, and hold the object so that no other can take its id.
        self._unfilled: dict[int, object] = {}
        self._nested_tuples: dict[int, tuple[int, int, object]] = {}  # depth, and items at all depths

    def load(self) -> Any:
        result = super().load()
        _require(not self._unfilled, "an array or dtype never gets its contents")
        return result

    def find_class(self, module: str, name: str) -> Any:
        try:
            return _GLOBALS[_modern(f"{module}.{name}")]
        except KeyError:
            raise RefusedError(f"it refers to {f'{module}.{name}'!r:.200}") from None

    def _call(self) -> None:
        args, function = self.stack.pop(), self.stack.pop()
        _require(callable(function) and type(args) is tuple and _may_call(function, args), "it makes a malformed call")
        self._charge(args)
        result = function(*args)
        if function in (_dtype, _reconstruct):
            self._unfilled[id(result)] = result
        elif function is _encode and len(result) > 4096:
            self.memo.forget(args, result)
        self.stack.append(result)
        self._limit_depth()

    def _fill(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        self._charge(state if type(state) is tuple else (state,))
        if self._unfilled.pop(id(target), None) is not None:
            (_fill_array if isinstance(target, np.ndarray) else _fill_dtype)(target, state)
        else:
            has_attributes = type(target) in (*_RECORDS, collections.OrderedDict) and type(state) is dict
            _require(has_attributes, "it sets the state of an object that has none")
            vars(target).update(state)

    def _set_item(self) -> None:
        _require(isinstance(self.stack[-3], dict), "it sets an item of something that is not a dict")
        self.load_setitem()

    def _set_items(self) -> None:
        _require(isinstance(self.metastack[-1][-1], dict), "it sets items of something that is not a dict")
        self.load_setitems()

    def _byte_array(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _charge(self, values: tuple[Any, ...]) -> None:
        """A few bytes can ask for a copy of any earlier value, so the copies are held in proportion to the file."""
        sizes = (len(value) for value in (values, *values) if type(value) in (*_CONTAINERS, str, bytes, bytearray))
        self._copied += sum(size for size in sizes if size > 256)
        _require(self._copied <= _FREE_ITEMS + 4 * self._source.position, "it asks for far more than it holds")

    def _limit_depth(self) -> None:
        """Hashing a tuple recurses in C with no guard: a deep key would overflow the stack, and a bushy one hang."""
        made = self.stack[-1]
        if type(made) is tuple:
            inner = [self._nested_tuples.get(id(item), (1, len(item))) for item in made if type(item) is tuple]
            if inner:
                depth, items = 1 + max(each[0] for each in inner), len(made) + sum(each[1] for each in inner)
                _require(depth <= _MAX_TUPLE_DEPTH, f"it nests tuples more than {_MAX_TUPLE_DEPTH} deep")
                _require(items <= _FREE_ITEMS + self._source.position, "it asks for far more than it holds")
                self._nested_tuples[id(made)] = (depth, items, made)

    def _refuse(self) -> None:
        raise RefusedError("it builds an object with a pickle instruction that plain data never needs")


def _with_depth_limit(make_tuple: Callable[[_Unpickler], None]) -> Callable[[_Unpickler], None]:
    def instruction(unpickler: _Unpickler) -> None:
        make_tuple(unpickler)
        unpickler._limit_depth()

    return instruction


def _instructions() -> dict[int, Callable[[_Unpickler], None]]:
    table = {bytes([code]): action for code, action in _PythonUnpickler.dispatch.items()}
    for code in (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3):
        table[code] = _with_depth_limit(table[code])
    for code in (pickle.INST, pickle.OBJ, pickle.NEWOBJ_EX, pickle.EXT1, pickle.EXT2, pickle.EXT4):
        table[code] = _Unpickler._refuse
    table[pickle.READONLY_BUFFER] = _Unpickler._refuse
    table[pickle.REDUCE] = table[pickle.NEWOBJ] = _Unpickler._call
    table[pickle.BUILD] = _Unpickler._fill
    table[pickle.SETITEM] = _Unpickler._set_item
    table[pickle.SETITEMS] = _Unpickler._set_items
    table[pickle.BYTEARRAY8] = _Unpickler._byte_array
    return {code[0]: action for code, action in table.items()}


_Unpickler.dispatch = _instructions()
