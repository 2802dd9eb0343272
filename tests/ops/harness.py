"""Runs ops on a chosen path, instruction set and number of threads, with buffers against guard pages."""

import contextlib
import ctypes
import dataclasses
import importlib
import mmap
import pkgutil
from unittest import mock

import numpy as np
import pytest

from ops import records
from sampan._engine.autodiff import backward
from sampan._engine.backends import lowering, planner, reference
from sampan._engine.backends.cpu import assemble
from sampan._engine.core import dispatch, settings
from sampan._engine.core import dtypes as dt
from sampan._engine.core.tensor import from_array
from sampan._engine.runtime import buffers, isa, pool

CASES = [
    case
    for module in pkgutil.iter_modules(records.__path__)
    for case in importlib.import_module(f"{records.__name__}.{module.name}").CASES
]


def each_case(keep=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in CASES if keep(case)], ids=lambda case: case.op.name)


def instruction_sets():
    """Those of this machine. Where it lacks AVX-512, LLVM splits vectors of that width, which still tests the logic."""
    real = isa.available()
    widest = dataclasses.replace(real[0], name="512-bit", vector_bytes=64, registers=32)
    return real if real[0].vector_bytes == 64 else (*real, widest)


@contextlib.contextmanager
def running(kernels, *, target=None, threads=None, guard=None, numpy_steps=True):
    with contextlib.ExitStack() as stack:
        patch = lambda *arguments: stack.enter_context(mock.patch.object(*arguments))  # noqa: E731
        patch(settings, "kernels", kernels)
        patch(dispatch, "_plans", {})
        if target:
            patch(isa, "current", lambda: target)
        if threads:
            stack.callback(pool.resize, pool.count())
            pool.resize(threads)
        if guard:
            patch(assemble, "SHARE_SCRATCH", False)
            patch(buffers, "allocator", lambda t: lambda: guarded(t.shape, t.dtype.numpy, t.strides, guard))
        if not numpy_steps:
            patch(lowering, "PythonStep", mock.Mock(side_effect=AssertionError("a step has no kernel")))
            patch(planner, "reference", mock.Mock(wraps=reference, plan=_views_only))
        yield


def _views_only(graph, *arguments):
    assert all(node.op.restride for node in graph.nodes), f"this ran on NumPy:\n{graph}"
    return reference.plan(graph, *arguments)


_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def guarded(shape, dtype, strides, side):
    """A dense array of junk whose "start" or "end" touches a page that cannot be read or written."""
    page, nbytes = mmap.PAGESIZE, int(np.prod(shape)) * dtype.itemsize
    room = -(-nbytes // page) * page
    memory = mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE)
    everything = np.frombuffer(memory, np.uint8)
    everything[:] = 0xFF
    for offset in (0, page + room):
        assert _protect(everything.ctypes.data + offset, page, 0) == 0
    start = page if side == "start" else page + room - nbytes
    return np.ndarray(shape, dtype, memory, start, strides and tuple(step * dtype.itemsize for step in strides))


def laid_out(array, layout):
    """A copy with the same values. "start" and "end" are C order against a guard page."""
    if layout in ("start", "end"):
        result = guarded(array.shape, array.dtype, None, layout)
    elif layout == "rotated":  # channels-last, for an image
        axis = 1 if array.ndim > 2 else 0
        result = np.moveaxis(np.moveaxis(array, axis, -1).copy(), -1, axis) if array.ndim else array.copy()
    elif layout == "gaps":
        result = np.zeros([2 * n for n in array.shape], array.dtype)[(*[slice(None, None, -2)] * array.ndim, ...)]
    else:
        return array.copy()
    result[...] = array
    return result


def wants_gradient(spec, array):
    is_numbers = hasattr(spec, "constant")  # Numbers, or a subclass
    return is_numbers and not spec.constant and dt.BY_NUMPY[array.dtype].inexact


def outputs_of(op, tensors, attrs):
    result = op(*tensors, **attrs)
    results = [tensors[position] for position in op.updates] or ([result] if op.single else result)
    return [tensor for tensor in results if tensor is not None]


def leaves_for(call, arrays, layout=None, gradients=True):
    tensors = [None if array is None else from_array(laid_out(array, layout)) for array in arrays]
    for spec, array, tensor in zip(call.inputs, arrays, tensors):
        if gradients and tensor is not None and wants_gradient(spec, array):
            tensor.stop_gradient = False
    return tensors


def run(case, call, arrays, layout=None, gradients=False):
    """The op's outputs as arrays, followed by its inputs' gradients for a fixed gradient of the first output."""
    gradients = gradients and case.order > 0 and case.op.differentiable
    tensors = leaves_for(call, arrays, layout, gradients)
    results = outputs_of(case.op, tensors, call.attrs)
    if gradients and not results[0].stop_gradient:
        seed = np.random.default_rng(1).uniform(-1, 1, results[0]._type.shape).astype(results[0].dtype.numpy)
        found = backward.gradients([(results[0], from_array(laid_out(seed, layout)))], tensors)
        results += [gradient for gradient in found if gradient is not None]
    for result in results:  # kernels trust these
        assert result._type is type(result._type).of(result._data)
    return [result._data for result in results]


TOLERANCE = {dt.float64: 1e-11, dt.float32: 2e-5, dt.float16: 2e-3, dt.bfloat16: 1.6e-2}
TOLERANCE |= {dt.complex64: 2e-5, dt.complex128: 1e-11}


def assert_alike(actual, expected, **tolerances):
    """`assert_allclose(strict=True)`, which NumPy 1.26 lacks."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, **tolerances)


def assert_close(actual, expected, slack=1, note=""):
    """Floats agree to rounding, measured against the typical element as well, since sums cancel."""
    assert len(actual) == len(expected), note
    for number, (ours, theirs) in enumerate(zip(actual, expected)):
        theirs, where = np.asarray(theirs), f"result {number} of {note}"
        assert ours.shape == theirs.shape, where
        tolerance = slack * TOLERANCE.get(dt.BY_NUMPY[ours.dtype], 0)
        if not tolerance:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)
            continue
        ours, theirs = (x.astype(np.complex128 if ours.dtype.kind == "c" else np.float64) for x in (ours, theirs))
        finite = np.abs(theirs[np.isfinite(theirs)])
        typical = max(float(np.median(finite)), 0.1) if finite.size else 0
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=4 * tolerance * typical, err_msg=where)


def draw(call, dtype):
    return call.arrays(np.random.default_rng(0), dtype)


def main_dtype(case):
    return dt.float32 if dt.float32 in case.dtypes else sorted_dtypes(case)[0]


def sorted_dtypes(case):
    return sorted(case.dtypes, key=lambda dtype: (-dtype.itemsize, dtype.label))
