"""Writes pickles that every release of Paddle and NumPy reads, without a second copy of each array in memory."""

from __future__ import annotations

import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan._formats.arrays import write_elements

_RECONSTRUCT: Any = np.empty(0).__reduce__()[0]
_SCALAR: Any = np.float32(0).__reduce__()[0]


def dump(obj: object, file: IO[bytes], protocol: int, reduce: Callable[[Any], Any]) -> None:
    """Pickle `obj`. `reduce` sees each object first, and gives a recipe, an array in its place, or NotImplemented."""
    # Pickler.dump would add frames, which are optional, and which gather what is written in a buffer.
    file.write(pickle.PROTO + bytes([protocol]))
    _Pickler(file, protocol, reduce).save(obj)
    file.write(pickle.STOP)


@dataclass
class _Elements:
    """Stands for `array.tobytes()`."""

    array: NDArray[Any]


# The C pickler can neither rename a global nor write bytes from a buffer. The Python one is open to both.
_PythonPickler: Any = pickle._Pickler


class _Pickler(_PythonPickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], protocol: int, reduce: Callable[[Any], Any]) -> None:
        super().__init__(file, protocol)
        self._file, self._reduce = file, reduce

    def reducer_override(self, obj: Any) -> Any:
        stored = obj if type(obj) is np.ndarray else self._reduce(obj)
        if type(stored) is not np.ndarray:
            return stored
        if stored.dtype.kind not in "biufc":
            return stored.__reduce__()
        return _RECONSTRUCT, (np.ndarray, (0,), b"b"), (1, stored.shape, stored.dtype, False, _Elements(stored))

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) is _Elements:
            self._save_elements(obj.array)
        else:
            super().save(obj, save_persistent_id)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj is _RECONSTRUCT or obj is _SCALAR:
            # NumPy 2 would write `numpy._core`, which releases before 1.26 do not have.
            self.write(pickle.GLOBAL + f"numpy.core.multiarray\n{obj.__name__}\n".encode())
            self.memoize(obj)
        else:
            super().save_global(obj, name)

    def _save_elements(self, array: NDArray[Any]) -> None:
        if array.nbytes >= 1 << 32 and self.proto < 4:
            raise ValueError(f"An array of {array.nbytes:,} bytes does not fit pickle protocol {self.proto}. Use 4.")
        if self.proto < 3:  # it has no bytes, and spells them as text
            self.fast = True  # keeps the copies out of the memo, which lives until the last array is written
            self.save(array.tobytes())
            self.fast = False
            return
        if array.nbytes < 1 << 32:
            self.write(pickle.BINBYTES + struct.pack("<I", array.nbytes))
        else:
            self.write(pickle.BINBYTES8 + struct.pack("<Q", array.nbytes))
        write_elements(self._file, array)
