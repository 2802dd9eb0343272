"""A stand-in for cuBLASLt."""

import ctypes
import struct

import ml_dtypes
import numpy as np

from cuda import native
from cuda.machine import JUNK, require
from cuda.native import state

CONSTANTS = {
    "CUDA_R_32F": 0, "CUDA_R_64F": 1, "CUDA_R_16F": 2, "CUDA_R_16BF": 14, "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70, "CUBLAS_COMPUTE_32F_FAST_TF32": 77, "CUBLAS_OP_N": 0, "CUBLAS_OP_T": 1,
    "CUBLASLT_MATMUL_DESC_TRANSA": 3, "CUBLASLT_MATMUL_DESC_TRANSB": 4, "CUBLASLT_MATMUL_DESC_EPILOGUE": 7,
    "CUBLASLT_MATMUL_DESC_BIAS_POINTER": 8, "CUBLASLT_EPILOGUE_DEFAULT": 1, "CUBLASLT_EPILOGUE_BIAS": 4,
    "CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT": 5, "CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET": 6,
    "CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES": 1, "CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK": 3,
    "CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES": 5, "CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES": 6,
    "CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES": 7, "CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES": 8,
    "CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE": 2, "CUBLAS_STATUS_INVALID_VALUE": 7, "CUBLAS_STATUS_ALLOC_FAILED": 3,
}  # fmt: skip
_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
_COMPUTES = {68: (0, 2, 14), 70: (1,), 77: (0,)}  # the types of the matrices that go with each
# By the kind of descriptor: each attribute's name here, its format and its default.
_ATTRIBUTES = {
    "MatmulDesc": {3: ("a", "i", 0), 4: ("b", "i", 0), 7: ("epilogue", "I", 1), 8: ("bias", "P", 0)},
    "MatrixLayout": {5: ("batch", "i", 1), 6: ("step", "q", 0)},
    "MatmulPreference": {1: ("room", "Q", 0), 3: ("schemes", "I", 7)}
    | {5 + at: (name, "I", 256) for at, name in enumerate("abcd")},
}
_RESULT = struct.Struct("8QNif4i")

library = native.Library(CONSTANTS["CUBLAS_STATUS_INVALID_VALUE"])


def _create(where, kind, **fields):
    library.create(where, kind, **{name: default for name, _, default in _ATTRIBUTES[kind].values()}, **fields)


def _describe(kind):
    @library.function("* int * size_t", f"cublasLt{kind}SetAttribute")
    def _(descriptor, attribute, address, size):
        name, code, _ = _ATTRIBUTES[kind][attribute]
        require(size == struct.calcsize(code), f"{kind}'s {name} does not take {size} bytes")
        setattr(library.find(descriptor, kind), name, *struct.unpack(code, ctypes.string_at(address, size)))

    library.function("*", f"cublasLt{kind}Destroy")(lambda descriptor: library.destroy(descriptor, kind))


for _kind in _ATTRIBUTES:
    _describe(_kind)


@library.function("int", text=True)
def cublasLtGetStatusString(status):
    return f"status {status}: {library.last_error}"


@library.function("*")
def cublasLtCreate(where):
    library.create(where, "handle", device=state.machine.device)


@library.function("* int int")
def cublasLtMatmulDescCreate(where, compute, scale):
    require(scale == (compute == 70), f"the scale type {scale} does not go with the compute type {compute}")
    _create(where, "MatmulDesc", compute=compute)


@library.function("* int uint64_t uint64_t int64_t")
def cublasLtMatrixLayoutCreate(where, type_, rows, columns, leading):
    require(leading >= rows > 0 and columns > 0, f"{rows} x {columns} with a leading dimension of {leading}")
    _create(where, "MatrixLayout", type=type_, rows=rows, columns=columns, leading=leading)


@library.function("*")
def cublasLtMatmulPreferenceCreate(where):
    _create(where, "MatmulPreference")


def _problem(handle, operation, *layouts):
    require(library.find(handle, "handle").device == state.machine.device, "the handle is another device's")
    operation, (a, b, c, d) = library.find(operation, "MatmulDesc"), [library.find(x, "MatrixLayout") for x in layouts]
    require(len({(x.type, x.batch) for x in (a, b, c, d)}) == 1, "the matrices differ in type or batch count")
    require(d.type in _COMPUTES[operation.compute] and {operation.a, operation.b} <= {0, 1}, "no such product")
    require(operation.compute != 77 or state.machine.capability >= (8, 0), "this device has no TF32")
    (m, k), (depth, n) = ((x.rows, x.columns)[:: -1 if turn else 1] for x, turn in ((a, operation.a), (b, operation.b)))
    require(k == depth and (m, n) == (c.rows, c.columns) == (d.rows, d.columns), "the extents do not agree")
    require(d.batch < 1 << 16, "the batch is too long for an axis of a grid")
    require(min(a.step, b.step) >= 0 and (d.batch == 1 or d.step > 0), "a batch's stride is wrong")
    require(operation.epilogue in (1, 4) and (operation.epilogue == 4) == bool(operation.bias), "the bias is half set")
    return operation, a, b, c, d


@library.function("* * * * * * * int * *")
def cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, c, d, preference, wanted, results, count):
    """The kernel that it offers needs all the alignment that it has been promised, and some workspace."""
    operation, a, *_ = _problem(handle, operation, a, b, c, d)
    liked = library.find(preference, "MatmulPreference")
    require(wanted > 0 and (a.type in (0, 1) or liked.schemes == 2), "split sums may be rounded to halves")
    needs = [liked.a, liked.b, liked.c, liked.d, liked.d]
    require(all(need > 0 and need & need - 1 == 0 for need in needs), f"{needs} are not alignments")
    room = min(liked.room, 1024 * (a.rows % 2))
    ctypes.memmove(results, _RESULT.pack(*needs, room, 0, 0, room, 0, 1.0, 0, 0, 0, 0), _RESULT.size)
    ctypes.c_int.from_address(count).value = 1


@library.function("* * * * * * * * * * * * * * size_t *")
def cublasLtMatmul(handle, operation, alpha, a, a_is, b, b_is, beta, c, c_is, d, d_is, algo, room, nbytes, stream):
    operation, *layouts = _problem(handle, operation, a_is, b_is, c_is, d_is)
    *needs, needed = (ctypes.c_uint64 * 6).from_address(algo)
    addresses, dtype = (a, b, c, d, operation.bias), _DTYPES[layouts[0].type]
    require(all(at % need == 0 for at, need in zip(addresses, needs, strict=True)), "the kernel needs more alignment")
    require(c == d and c_is == d_is, "only C = D is simulated")
    a, b, _, d = (
        native.window(at, (x.batch, x.rows, x.columns), dtype, (x.step, 1, x.leading))
        for at, x in zip(addresses, layouts)
    )
    a, b = (x.swapaxes(1, 2) if turn else x for x, turn in ((a, operation.a), (b, operation.b)))
    bias = native.window(operation.bias, (d.shape[1], 1), dtype, (1, 0)) if operation.bias else np.zeros(())
    require(not any(np.shares_memory(d, x) for x in (a, b, bias)), "the result overlaps an operand")
    (alpha, beta), tf32 = native.factors(dtype is np.float64, alpha, beta), operation.compute == 77
    junk = native.workspace(room, nbytes, needed, a, b, d)

    def run():
        junk.fill(JUNK)
        with np.errstate(all="ignore"):
            product = alpha * (native.widened(a, tf32) @ native.widened(b, tf32))
            native.store(d, product + native.widened(bias), 1, beta)

    state.machine.enqueue(stream or 0, run, [*addresses, room])
