"""Finds NVIDIA's libraries in their wheels, and calls them through ctypes."""

from __future__ import annotations

import ctypes
import importlib
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors

if TYPE_CHECKING:
    from sampan._engine.backends.cuda.sessions import Session

ALIGNMENT = 16  # bytes; what the tensor cores' kernels ask of an address
# cuDNN asks the system for its parts and its helpers by name, and aborts if LD_LIBRARY_PATH offers it another
# installation's. A name that is loaded already is not searched for, so these go first, each after those that it needs.
_PARTS = ("graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled", "engines_tensor_ir")
_BEFORE = {
    "cudnn": [
        ("cublas", "libcublasLt.so.12"),
        ("cuda_nvrtc", "libnvrtc.so.12"),
        *[("cudnn", f"libcudnn_{part}.so.9") for part in _PARTS],
    ]
}
_KINDS = {
    "p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_int64, "z": ctypes.c_size_t, "s": ctypes.c_char_p,
    "v": None,
}  # fmt: skip


def missing(what: str, error: BaseException) -> RuntimeError:
    problem = f"it cannot be loaded ({error}). Install Sampan with its `cuda` extra: in its folder, run "
    return errors.precondition_not_met(what, problem + 'pip install ".[cuda]".')


def _in_wheel(wheel: str, file: str) -> str | None:
    try:
        folders = importlib.import_module(f"nvidia.{wheel}").__path__
    except ImportError:
        return None
    return next((str(path) for folder in folders if (path := Path(folder, "lib", file)).exists()), None)


def load(what: str, wheel: str, file: str) -> Any:
    """The wheel's copy of a shared library or, where there is no wheel, the system's."""
    path = _in_wheel(wheel, file)
    try:
        for needed in _BEFORE.get(wheel, ()) if path else ():
            if found := _in_wheel(*needed):
                ctypes.CDLL(found)
        return ctypes.CDLL(path or file)
    except OSError as error:
        raise missing(what, error) from None


class Library:
    """Loaded on first use. Its functions are attributes, without their prefix, and raise unless their status is 0.

    A prototype has a letter for each argument (pointer, int, long, size_t or one of `by_value`), and then the result's
    if that is not a status.
    """

    def __init__(
        self,
        what: str,
        where: tuple[str, str],
        prefix: str,
        prototypes: dict[str, str],
        explain: Callable[[int], str],
        out_of_memory: tuple[int, ...] = (),
        **by_value: type[ctypes.Structure],
    ) -> None:
        self.what, self.where, self.prefix, self.prototypes = what, where, prefix, prototypes
        self._explain, self._out_of_memory, self._kinds = explain, out_of_memory, _KINDS | by_value

    def __getattr__(self, name: str) -> Any:
        if name not in self.prototypes:
            raise AttributeError(name)
        arguments, _, result = self.prototypes[name].partition(">")
        function = load(self.what, *self.where)[self.prefix + name]
        function.argtypes, function.restype = [self._kinds[kind] for kind in arguments], self._kinds[result or "i"]

        def checked(*arguments: Any) -> None:
            if status := function(*arguments):
                raise self.failure(name, status)

        setattr(self, name, function if result else checked)
        return getattr(self, name)

    def failure(self, name: str, status: int) -> Exception:
        problem = f"{self.prefix}{name} failed: {self._explain(status)}."
        if status in self._out_of_memory:
            return errors.resource_exhausted(self.what, f"{problem} The GPU's memory is full. Use a smaller batch.")
        return OSError(f"{self.what}: {problem} (External)")

    def made(self, name: str, *arguments: Any) -> int:
        """Calls a function whose first argument receives a new object."""
        getattr(self, name)(ctypes.byref(made := ctypes.c_void_p()), *arguments)
        return made.value or 0

    def owned(self, owner: object, create: str, *arguments: Any) -> int:
        """`made`, and destroyed along with its owner."""
        made = self.made(create, *arguments)
        weakref.finalize(owner, getattr(self, create.replace("Create", "Destroy")), made).atexit = False
        return made


def staged(session: Session, inputs: Sequence[tuple[int, int]], workspace: int) -> tuple[Any, list[int], int]:
    """Takes (address, bytes) pairs. Gives what to hold during a call, aligned addresses for them, and a workspace.

    A view may start anywhere in its base, which a plan cannot know, so such an input is copied.
    """
    rooms = [-(-nbytes // 256) * 256 if address % ALIGNMENT else 0 for address, nbytes in inputs]
    if not (total := sum(rooms) + workspace):
        return None, [address for address, _ in inputs], 0
    free, addresses = (memory := session.scratch(total)).address, []
    for (address, nbytes), room in zip(inputs, rooms, strict=True):
        if room:
            session.copy(free, address, nbytes)
        addresses.append(free if room else address)
        free += room
    return memory, addresses, free if workspace else 0


def integers(values: Sequence[int]) -> Any:
    return (ctypes.c_int * len(values))(*values)


def factor(value: float, double: bool) -> Any:
    """An alpha or a beta, which both libraries take by address, and as a float unless the tensors are doubles."""
    return ctypes.pointer(ctypes.c_double(value) if double else ctypes.c_float(value))
