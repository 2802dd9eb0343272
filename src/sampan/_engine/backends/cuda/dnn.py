"""Convolution by cuDNN, over two or three spatial axes and with the same padding at both ends."""

from __future__ import annotations

import ctypes
import functools
import math
import threading
import warnings
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sampan._engine.backends.cuda.libraries import Library, factor, integers, staged
from sampan._engine.core import dtypes, errors, settings
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Shape

if TYPE_CHECKING:
    from sampan._engine.backends.cuda.sessions import Session

TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 9}
_DEFAULT_MATH, _TENSOR_OP_MATH, _FMA_MATH = 0, 1, 3  # for float32, the first two allow TF32
_TENSOR_NCHW, _TENSOR_NHWC, _CROSS_CORRELATION, _DETERMINISTIC = 0, 1, 1, 1
_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004
_WORKSPACE = 512 << 20  # Paddle's default limit
_RANKED = 16  # every algorithm, with and without tensor cores
# Transforms by Fourier or Winograd spread a NaN over a whole tile and round far worse than a plain sum.
_PLAIN = {"Forward": (0, 1, 2), "BackwardData": (0, 1), "BackwardFilter": (0, 1, 3)}

Kind = Literal["Forward", "BackwardData", "BackwardFilter"]


def _explain(status: int) -> str:
    library.GetLastErrorString(detail := ctypes.create_string_buffer(1024), len(detail))
    said = " ".join(detail.value.decode(errors="replace").split())
    return library.GetErrorString(status).decode() + (f" ({said})" if said else "")


library: Library = Library(
    "cuDNN",
    ("cudnn", "libcudnn.so.9"),
    "cudnn",
    {
        "Create": "p", "SetStream": "pp", "GetVersion": ">z", "GetErrorString": "i>s", "GetLastErrorString": "pz>v",
        **{f"Create{kind}Descriptor": "p" for kind in ("Tensor", "Filter", "Convolution")},
        **{f"Destroy{kind}Descriptor": "p" for kind in ("Tensor", "Filter", "Convolution")},
        "SetTensorNdDescriptor": "piipp", "SetFilterNdDescriptor": "piiip", "SetConvolutionNdDescriptor": "pipppii",
        "SetConvolutionGroupCount": "pi", "SetConvolutionMathType": "pi",
        **{f"GetConvolution{kind}Algorithm_v7": "pppppipp" for kind in _PLAIN},
        **{f"GetConvolution{kind}WorkspaceSize": "pppppip" for kind in _PLAIN},
        **{f"Convolution{kind}": "pppppppipzppp" for kind in _PLAIN},
    },
    _explain,
    (_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,),
)  # fmt: skip


class Ranked(ctypes.Structure):
    """The same for all three kinds."""

    _fields_ = (
        ("algo", ctypes.c_int), ("status", ctypes.c_int), ("time", ctypes.c_float), ("memory", ctypes.c_size_t),
        ("determinism", ctypes.c_int), ("mathType", ctypes.c_int), ("reserved", ctypes.c_int * 3),
    )  # fmt: skip


def handle(session: Session) -> int:
    """This thread's, set to the current stream. Threads cannot share one."""
    if (found := session.handles.get(key := ("cudnn", threading.get_ident()))) is None:
        found = session.handles[key] = library.made("Create")
    library.SetStream(found, session.stream)
    return found


class Convolution(NamedTuple):
    """Of gapless tensors. Their shapes have the channels second, wherever those lie in memory."""

    kind: Kind
    dtype: DType
    x: Shape
    w: Shape
    y: Shape
    pads: Shape
    strides: Shape
    dilations: Shape
    groups: int
    channels_last: bool
    accumulates: bool = False

    def run(self, session: Session, first: int, second: int, result: int) -> None:
        """The operands are x and w for y, w and dy for dx, and x and dy for dw."""
        ready, cudnn = _prepared(self, session, settings.tf32["cudnn"]), handle(session)
        _held, (first, second), workspace = staged(session, [*zip((first, second), ready.sizes)], ready.workspace)
        getattr(library, f"Convolution{self.kind}")(
            cudnn, ready.alpha, ready.first, first, ready.second, second, ready.convolution, ready.algorithm,
            workspace, ready.workspace, ready.beta, ready.result, result,
        )  # fmt: skip


class Descriptors:
    def __init__(self, problem: Convolution) -> None:
        self._problem, double = problem, problem.dtype is dtypes.float64
        self.alpha, self.beta = factor(1, double), factor(problem.accumulates, double)
        x, y = (problem.x, self._tensor(problem.x)), (problem.y, self._tensor(problem.y))
        w = problem.w, library.owned(self, "CreateFilterDescriptor")
        layout = _TENSOR_NHWC if problem.channels_last else _TENSOR_NCHW
        library.SetFilterNdDescriptor(w[1], TYPES[problem.dtype], layout, len(problem.w), integers(problem.w))
        operands = {"Forward": (x, w, y), "BackwardData": (w, y, x), "BackwardFilter": (x, y, w)}[problem.kind]
        self.first, self.second, self.result = (descriptor for _, descriptor in operands)
        self.sizes = [math.prod(shape) * problem.dtype.itemsize for shape, _ in operands[:2]]
        self.convolution = library.owned(self, "CreateConvolutionDescriptor")
        walk = map(integers, (problem.pads, problem.strides, problem.dilations))
        compute = TYPES[dtypes.float64 if double else dtypes.float32]
        library.SetConvolutionNdDescriptor(self.convolution, len(problem.pads), *walk, _CROSS_CORRELATION, compute)
        library.SetConvolutionGroupCount(self.convolution, problem.groups)

    def _tensor(self, shape: Shape) -> int:
        """cuDNN tells the layout by the strides, so an axis of extent 1 needs its true one too."""
        order = [0, *range(2, len(shape)), 1] if self._problem.channels_last else list(range(len(shape)))
        strides = [math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))]
        made = library.owned(self, "CreateTensorDescriptor")
        library.SetTensorNdDescriptor(made, TYPES[self._problem.dtype], len(shape), integers(shape), integers(strides))
        return made


class _Prepared(Descriptors):
    """With an algorithm. The choice is by cuDNN's heuristics, since one by timing would change from run to run."""

    def __init__(self, problem: Convolution, session: Session, tf32: bool) -> None:
        super().__init__(problem)
        exact = problem.dtype is dtypes.float32 and not tf32
        math_type = _TENSOR_OP_MATH if problem.dtype in dtypes.HALVES else _FMA_MATH if exact else _DEFAULT_MATH
        library.SetConvolutionMathType(self.convolution, math_type)
        described = handle(session), self.first, self.second, self.convolution, self.result
        ranked, found = (Ranked * _RANKED)(), ctypes.c_int()
        getattr(library, f"GetConvolution{problem.kind}Algorithm_v7")(*described, _RANKED, ctypes.byref(found), ranked)
        offers = [(each, self._workspace(described, each.algo)) for each in ranked[: found.value] if not each.status]
        usable = [(each, size) for each, size in offers if size is not None]
        if not usable:
            reason = f"cuDNN has no kernel for {problem} on {session.properties.name}. Use float32."
            raise errors.no_kernel("conv", reason)

        def faults(offer: tuple[Any, int]) -> tuple[bool, ...]:
            each, size = offer
            return each.determinism != _DETERMINISTIC, size > _WORKSPACE, each.algo not in _PLAIN[problem.kind]

        best, self.workspace = min(usable, key=faults)  # among equals, the first
        self.algorithm = best.algo
        if best.determinism != _DETERMINISTIC:
            warnings.warn(
                f"conv: cuDNN has no repeatable kernel for {problem}, so its last bits may vary.", stacklevel=1
            )

    def _workspace(self, described: tuple[int, ...], algorithm: int) -> int | None:
        """None if the algorithm cannot be had with our math type, which the ranking does not always follow."""
        ask = getattr(library, f"GetConvolution{self._problem.kind}WorkspaceSize")
        try:
            ask(*described, algorithm, ctypes.byref(size := ctypes.c_size_t()))
        except OSError:
            return None
        return size.value


_prepared = functools.lru_cache(maxsize=4096)(_Prepared)
