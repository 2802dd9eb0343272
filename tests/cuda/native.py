"""Makes Python functions look like a shared library's."""

import ctypes
import itertools
import traceback
import types

import numpy as np

from cuda.machine import Refused, require

state = types.SimpleNamespace(machine=None)
_handles = itertools.count(0x7000_0000_0000, 16)  # they do not survive being cut to an int


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


C_TYPES = {
    "*": ctypes.c_void_p, "int": ctypes.c_int, "size_t": ctypes.c_size_t, "uint64_t": ctypes.c_uint64,
    "int64_t": ctypes.c_int64, "ncclUniqueId": UniqueId,
}  # fmt: skip


class Status(Exception):
    """Ends a call with a status that a correct program may meet."""


class Library:
    """A call that is refused returns `bad`, and its reason is then the library's `last_error`."""

    def __init__(self, bad):
        self.bad, self.last_error, self.prototypes = bad, "", {}
        self._callbacks, self._objects, self._texts = {}, {}, {}

    def function(self, prototype, name=None, text=False, number=False):
        """`prototype` lists the arguments' C types, with * for any pointer or handle and int for an enum."""

        def define(body):
            def guarded(*arguments):
                try:
                    if state.machine is not None:
                        state.machine.counts[key] += 1
                    result = body(*arguments)
                except Status as status:
                    self.last_error = status.args[1]
                    return status.args[0]
                except Exception as error:
                    self.last_error = str(error) if isinstance(error, Refused) else traceback.format_exc()[-900:]
                    return self.bad
                if text:
                    return ctypes.addressof(
                        self._texts.setdefault(result, ctypes.create_string_buffer(result.encode()))
                    )
                return result if number else 0

            key = name or body.__name__
            self.prototypes[key] = kinds = prototype.split()
            signature = ctypes.CFUNCTYPE(
                ctypes.c_void_p if text else ctypes.c_size_t if number else ctypes.c_int, *map(C_TYPES.get, kinds)
            )
            self._callbacks[key] = signature(guarded)
            return body

        return define

    def __getitem__(self, name):
        """Like a real symbol, it knows nothing of its own prototype."""
        return ctypes.cast(self._callbacks[name], ctypes.CFUNCTYPE(ctypes.c_int))

    def create(self, where, kind, **fields):
        made = self._objects[handle := next(_handles)] = types.SimpleNamespace(kind=kind, **fields)
        ctypes.c_void_p.from_address(where).value = handle
        return made

    def find(self, handle, kind):
        require(getattr(self._objects.get(handle), "kind", None) == kind, f"{handle} is not a living {kind}")
        return self._objects[handle]

    def destroy(self, handle, kind):
        self.find(handle, kind)
        del self._objects[handle]


def factors(double, *addresses):
    return [(ctypes.c_double if double else ctypes.c_float).from_address(address).value for address in addresses]


def integers(address, count):
    return tuple((ctypes.c_int * count).from_address(address))


def window(address, shape, dtype, strides):
    """Checks that device memory holds such an array, whose strides count elements, and gives it."""
    size = np.dtype(dtype).itemsize
    require(address and address % size == 0, f"{address} is not the address of a {np.dtype(dtype)}")
    state.machine.check(address, (1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))) * size)
    return state.machine.array(address, shape, dtype, [step * size for step in strides])


def workspace(address, given, needed, *operands):
    """The bytes that a call may fill with junk."""
    require(given >= needed, f"the workspace has {given} bytes of {needed}")
    room = window(address, (needed,), np.uint8, (1,)) if needed else np.empty(0, np.uint8)
    require(not needed or address % 256 == 0, "the workspace is not aligned")
    require(not any(np.shares_memory(room, x) for x in operands), "the workspace overlaps an operand")
    return room


def widened(x, tf32=False):
    """In float64, and with TF32's ten bits of mantissa if it is asked for."""
    if tf32:
        bits = np.ascontiguousarray(x).view(np.uint32)
        x = np.where(np.isfinite(x), ((bits + 0x1000) & np.uint32(0xFFFFE000)).view(np.float32), x)
    return x.astype(np.float64)


def store(target, values, alpha, beta):
    """A beta of 0 keeps the target from being read."""
    with np.errstate(all="ignore"):
        total = alpha * values + (beta * widened(target) if beta else 0)
        target[...] = total if target.itemsize == 8 else total.astype(np.float32)
