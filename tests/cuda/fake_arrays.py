"""CuPy's ndarray, as far as the references that run on it and DLPack go. It never turns into NumPy's by itself."""

import ctypes
import inspect

import numpy as np

from cuda.machine import require

# The functions that CuPy has under NumPy's names, with the parameters that it gives them.
FUNCTIONS = {
    "concatenate": "tup, axis=0, out=None",
    "einsum": "*operands",
    "moveaxis": "a, source, destination",
    **dict.fromkeys(("fftn", "ifftn", "rfftn"), "a, s=None, axes=None, norm=None"),
}
UFUNCS = ("absolute", "add", "conjugate", "divide", "exp", "matmul", "multiply", "negative", "subtract")
_CUDA = 2
_LEGACY, _UNORDERED = 1, -1  # DLPack's numbers for the default stream, and for none

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _device_in(capsule):
    versioned = "versioned" in repr(capsule)
    address = _pointer_of(capsule, b"dltensor_versioned" if versioned else b"dltensor")
    return (ctypes.c_int32 * 2).from_address(address + (40 if versioned else 8))


class _Owned(np.ndarray):
    """Keeps a device's array alive for as long as a capsule needs it."""


class _Offer:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


def add_to(cupy):
    machine, cuda = cupy.machine, cupy.cuda

    def values(x):
        if isinstance(x, tuple | list):
            return type(x)(map(values, x))
        require(not isinstance(x, np.ndarray), "CuPy takes no array of NumPy's as an operand")
        return x._values() if isinstance(x, ndarray) else x

    def result(made, sources):
        made = np.asarray(made)
        for source in sources:
            if isinstance(source, ndarray) and np.may_share_memory(made, source._values()):
                memory = source.data.mem
                pointer = cuda.MemoryPointer(memory, made.ctypes.data - memory.ptr)
                return ndarray(made.shape, made.dtype, pointer, made.strides)
        fresh = ndarray(made.shape, made.dtype)
        fresh._values()[...] = made
        return fresh

    class ndarray:
        def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
            self.shape, self.dtype, self.size = tuple(shape), np.dtype(dtype), int(np.prod(shape))
            self.data = memptr or cupy.get_default_memory_pool().malloc(self.size * self.dtype.itemsize)
            self.strides = tuple(np.empty(shape, dtype).strides if strides is None else strides)
            self.ndim = len(self.shape)

        def _values(self):
            """CuPy's kernels go to the current stream, so all that was queued there comes first."""
            require(self.data.device_id == machine.device, "the array is on another device than the current one")
            require(not machine.thread.capturing, "CuPy's functions allocate, which a graph cannot repeat")
            with machine.lock:
                machine.queue(cuda.get_current_stream().ptr).run()
            return machine.array(self.data.ptr, self.shape, self.dtype, self.strides)

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion to a NumPy array is not allowed.")

        def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
            if ufunc.__name__ not in UFUNCS or (method != "__call__" and (ufunc, method) != (np.add, "reduce")):
                return NotImplemented
            machine.counts["cupy"] += 1
            made = getattr(ufunc, method)(*values(inputs), **options, **({"out": values(out)} if out else {}))
            return out[0] if out else result(made, ())

        def __array_function__(self, function, types, args, kwargs):
            if function.__name__ not in FUNCTIONS:
                return NotImplemented
            inspect.signature(eval(f"lambda {FUNCTIONS[function.__name__]}: 0")).bind(*args, **kwargs)
            machine.counts["cupy"] += 1
            return result(function(*values(args), **kwargs), args)

        real = property(lambda self: result(self._values().real, [self]))
        imag = property(lambda self: result(self._values().imag, [self]))

        def copy(self, order="C"):
            return result(self._values().copy(order), ())

        def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
            return result(self._values().astype(dtype, order, copy=copy), [self])

        def transpose(self, *axes):
            return result(self._values().transpose(*axes), [self])

        def __getitem__(self, index):
            return result(self._values()[index], [self])

        def __setitem__(self, index, value):
            self._values()[index] = values(value)

        def __add__(self, other):
            return np.add(self, other)

        def __imul__(self, other):
            return np.multiply(self, other, out=self)

        @property
        def __cuda_array_interface__(self):
            facts = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides, "version": 3}
            return facts | {"data": (self.data.ptr, False), "stream": cuda.get_current_stream().ptr or 1}

        def __dlpack_device__(self):
            return _CUDA, self.data.device_id

        def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
            if dl_device == (1, 0):
                return self._values().copy().__dlpack__()
            if copy:
                raise BufferError("copy=True only supported for copy to CPU.")
            theirs, ours = stream or _LEGACY, cuda.get_current_stream()
            if theirs not in (
                _UNORDERED,
                ours.ptr or _LEGACY,
            ):  # the host does not wait, but the consumer's stream does
                queue, issued = ours.record()._mark
                machine.enqueue(theirs, lambda: queue.run(issued))
            (owned := machine.array(self.data.ptr, self.shape, self.dtype, self.strides).view(_Owned)).owner = self
            _device_in(capsule := owned.__dlpack__())[:] = self.__dlpack_device__()
            return capsule

    def from_dlpack(array, *, device=None, copy=None):
        stream = cuda.get_current_stream().ptr or _LEGACY
        capsule = (
            array.__dlpack__(stream=stream, max_version=(1, 0), copy=copy)
            if hasattr(array, "__dlpack_device__")
            else array
        )
        kind, number = where = _device_in(capsule)
        require(kind == _CUDA and number == machine.device, "the capsule is not of the current device")
        where[:] = 1, 0
        taken = np.from_dlpack(_Offer(capsule))
        pointer = cuda.MemoryPointer(cuda.UnownedMemory(taken.ctypes.data, taken.nbytes, taken, number), 0)
        return ndarray(taken.shape, taken.dtype, pointer, taken.strides)

    cupy.ndarray, cupy.from_dlpack = ndarray, from_dlpack
