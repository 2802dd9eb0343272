"""Matrix products by cuBLASLt, which counts in columns: D = op(A) op(B), plus a bias for each row of D."""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan._engine.backends.cuda.libraries import Library, factor
from sampan._engine.core import dtypes, errors, settings
from sampan._engine.core.dtypes import DType

if TYPE_CHECKING:
    from sampan._engine.backends.cuda.sessions import Session

TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DESC_TRANSA, _DESC_TRANSB, _DESC_EPILOGUE, _DESC_BIAS_POINTER, _EPILOGUE_BIAS = 3, 4, 7, 8, 4
_LAYOUT_BATCH_COUNT, _LAYOUT_STRIDED_BATCH_OFFSET = 5, 6
_PREF_MAX_WORKSPACE_BYTES, _PREF_REDUCTION_SCHEME_MASK, _PREF_MIN_ALIGNMENT_A_BYTES = 1, 3, 5  # B, C and D follow
_REDUCTION_SCHEME_COMPUTE_TYPE = 2  # the other schemes round a split sum's parts to halves
_STATUS_ALLOC_FAILED = 3
_WORKSPACE = 32 << 20
MOST_MATRICES = 1 << 15  # in one call. The header names no limit, but some kernels refuse more than 65,535
_ALIGNED = 256  # the most that any kernel asks

library: Library = Library(
    "cuBLAS",
    ("cublas", "libcublasLt.so.12"),
    "cublasLt",
    {
        "Create": "p", "GetStatusString": "i>s", "Matmul": "ppppppppppppppzp", "MatmulAlgoGetHeuristic": "pppppppipp",
        "MatmulDescCreate": "pii", "MatmulDescSetAttribute": "pipz", "MatmulDescDestroy": "p",
        "MatrixLayoutCreate": "pizzl", "MatrixLayoutSetAttribute": "pipz", "MatrixLayoutDestroy": "p",
        "MatmulPreferenceCreate": "p", "MatmulPreferenceSetAttribute": "pipz", "MatmulPreferenceDestroy": "p",
    },
    lambda status: library.GetStatusString(status).decode(),
    (_STATUS_ALLOC_FAILED,),
)  # fmt: skip


class Heuristic(ctypes.Structure):
    _fields_ = (
        ("algo", ctypes.c_uint64 * 8), ("workspaceSize", ctypes.c_size_t), ("state", ctypes.c_int),
        ("wavesCount", ctypes.c_float), ("reserved", ctypes.c_int * 4),
    )  # fmt: skip


class Matrix(NamedTuple):
    """As it lies in memory, a column after another. `step` leads to the next matrix of a batch."""

    rows: int
    columns: int
    leading: int
    step: int
    transposed: bool = False


class Product(NamedTuple):
    dtype: DType
    a: Matrix
    b: Matrix
    d: Matrix
    batch: int
    accumulates: bool  # it is added to what D holds
    precision: str  # the entry of `settings.tf32` that it follows; with any other name, it uses TF32

    def run(self, session: Session, a: int, b: int, d: int, bias: int = 0) -> None:
        if self.batch > MOST_MATRICES:
            steps = [matrix.step * self.dtype.itemsize for matrix in (self.a, self.b, self.d)]
            for start in range(0, self.batch, MOST_MATRICES):
                part = self._replace(batch=min(self.batch - start, MOST_MATRICES))
                part.run(session, a + start * steps[0], b + start * steps[1], d + start * steps[2], bias)
            return
        alignments = tuple([min(address & -address, _ALIGNED) for address in (a, b, d, bias)])
        ready = _prepared(self, session, alignments, settings.tf32.get(self.precision, True))
        size = ready.heuristic.workspaceSize
        workspace = session.scratch(size) if size else None
        with ready.lock:  # the bias is part of a shared descriptor
            if bias:
                _set(library.MatmulDescSetAttribute, ready.operation, _DESC_BIAS_POINTER, ctypes.c_void_p(bias))
            library.Matmul(
                ready.handle, ready.operation, ready.alpha, a, ready.a, b, ready.b, ready.beta, d, ready.d, d, ready.d,
                ctypes.byref(ready.heuristic), workspace and workspace.address, size, session.stream,
            )  # fmt: skip


def _set(setter: Any, descriptor: int, attribute: int, value: Any) -> None:
    setter(descriptor, attribute, ctypes.byref(value), ctypes.sizeof(value))


class _Prepared:
    """A product's descriptors, and the kernel that the library's heuristics put first. Nothing is timed."""

    def __init__(self, product: Product, session: Session, alignments: tuple[int, ...], tf32: bool) -> None:
        if (handle := session.handles.get("cublas")) is None:
            handle = session.handles.setdefault("cublas", library.made("Create"))
        double = product.dtype is dtypes.float64
        self.handle, self.lock = handle, threading.Lock()
        self.alpha, self.beta = factor(1, double), factor(product.accumulates, double)
        coarse = tf32 and product.dtype is dtypes.float32 and session.architecture >= 80
        compute = _COMPUTE_64F if double else _COMPUTE_32F_FAST_TF32 if coarse else _COMPUTE_32F
        scale = TYPES[dtypes.float64 if double else dtypes.float32]
        self.operation = library.owned(self, "MatmulDescCreate", compute, scale)
        describe = functools.partial(_set, library.MatmulDescSetAttribute, self.operation)
        describe(_DESC_TRANSA, ctypes.c_int32(product.a.transposed))
        describe(_DESC_TRANSB, ctypes.c_int32(product.b.transposed))
        if alignments[3]:
            describe(_DESC_EPILOGUE, ctypes.c_uint32(_EPILOGUE_BIAS))
            describe(_DESC_BIAS_POINTER, ctypes.c_void_p(alignments[3]))  # the heuristics take only its alignment
        self.a, self.b, self.d = (self._layout(product, matrix) for matrix in (product.a, product.b, product.d))
        self.heuristic, found = Heuristic(), ctypes.c_int()
        library.MatmulAlgoGetHeuristic(
            handle, self.operation, self.a, self.b, self.d, self.d, self._preference(product, alignments), 1,
            ctypes.byref(self.heuristic), ctypes.byref(found),
        )  # fmt: skip
        if not found.value:
            problem = f"cuBLAS has no kernel for {product} on {session.properties.name}. Use float32."
            raise errors.no_kernel("matmul", problem)

    def _layout(self, product: Product, matrix: Matrix) -> int:
        layout = library.owned(self, "MatrixLayoutCreate", TYPES[product.dtype], *matrix[:3])
        if product.batch > 1:
            _set(library.MatrixLayoutSetAttribute, layout, _LAYOUT_BATCH_COUNT, ctypes.c_int32(product.batch))
            _set(library.MatrixLayoutSetAttribute, layout, _LAYOUT_STRIDED_BATCH_OFFSET, ctypes.c_int64(matrix.step))
        return layout

    def _preference(self, product: Product, alignments: tuple[int, ...]) -> int:
        preference = library.owned(self, "MatmulPreferenceCreate")
        prefer = functools.partial(_set, library.MatmulPreferenceSetAttribute, preference)
        prefer(_PREF_MAX_WORKSPACE_BYTES, ctypes.c_uint64(_WORKSPACE))
        if product.dtype in dtypes.HALVES:
            prefer(_PREF_REDUCTION_SCHEME_MASK, ctypes.c_uint32(_REDUCTION_SCHEME_COMPUTE_TYPE))
        a, b, d, bias = alignments
        d = min(d, bias or d)  # the bias has no preference of its own, and is read as a column of D is
        for at, alignment in enumerate((a, b, d, d)):
            prefer(_PREF_MIN_ALIGNMENT_A_BYTES + at, ctypes.c_uint32(alignment))
        return preference


_prepared = functools.lru_cache(maxsize=4096)(_Prepared)
