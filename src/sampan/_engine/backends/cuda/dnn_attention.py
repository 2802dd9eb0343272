"""cuDNN's fused attention, which is only to be had through its graph interface, the package nvidia-cudnn-frontend."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan._engine.backends.cuda import dnn, libraries
from sampan._engine.core import dtypes, errors
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Shape

if TYPE_CHECKING:
    from sampan._engine.backends.cuda.sessions import Session

_TYPES = {dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16", dtypes.float32: "FLOAT"}
_OLDEST = 80


@functools.cache
def frontend() -> Any:
    """It asks the system for its two libraries by name, which finds those that are loaded already."""
    libraries.load("cuDNN", *dnn.library.where)
    libraries.load("CUDA's runtime", "cuda_runtime", "libcudart.so.12")
    modules: dict[str, Any] = sys.modules
    modules.setdefault("torch", None)  # it would import PyTorch if it could, along with another set of CUDA's libraries
    try:
        return importlib.import_module("cudnn")
    except ImportError as error:
        raise libraries.missing("cuDNN's front end", error) from None
    finally:
        if modules["torch"] is None:
            del modules["torch"]


class Operand(NamedTuple):
    """[batch, heads, length, size]."""

    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return (1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides))) * self.dtype.itemsize


class Attention(NamedTuple):
    """Forward, it takes q, k and v, and gives the result and each query's log-sum-exp.

    Backward, it takes those five with the result's gradient before the last, and gives three gradients. A bias, which
    is added to the scores, comes after the other inputs.
    """

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    scale: float
    causal: bool

    def run(self, session: Session, *addresses: int) -> None:
        graph, size = _built(self, session)
        given = [(address, operand.nbytes) for address, operand in zip(addresses, self.inputs)]
        _held, inputs, workspace = libraries.staged(session, given, max(size, 1))
        graph.execute(dict(enumerate([*inputs, *addresses[len(inputs) :]], 1)), workspace, dnn.handle(session))

    def runs_on(self, session: Session) -> bool:
        return session.architecture >= _OLDEST and _is_supported(self, session)

    def supported(self, **where: Any) -> Any:
        """Its graph, whose tensors are numbered from 1, or None if cuDNN has no engine for it."""
        cudnn = frontend()
        kinds = {dtype: getattr(cudnn.data_type, name) for dtype, name in _TYPES.items()}
        single, own = kinds[dtypes.float32], kinds[self.inputs[0].dtype]
        graph = cudnn.pygraph(io_data_type=own, intermediate_data_type=single, compute_data_type=single, **where)
        tensors = [
            graph.tensor(list(x.shape), list(x.strides), kinds[x.dtype], uid=uid)
            for uid, x in enumerate(self.inputs, 1)
        ]
        forward = len(self.outputs) == 2
        bias = tensors.pop() if len(tensors) > (3 if forward else 6) else None
        options = {"attn_scale": self.scale, "bias": bias, "diagonal_band_right_bound": 0 if self.causal else None}
        if forward:
            results = graph.sdpa(*tensors, generate_stats=True, **options)
        else:
            results = graph.sdpa_backward(*tensors, use_deterministic_algorithm=True, **options)
        for uid, (result, x) in enumerate(zip(results, self.outputs, strict=True), len(self.inputs) + 1):
            result.set_output(True).set_dim(list(x.shape)).set_stride(list(x.strides))
            result.set_data_type(kinds[x.dtype]).set_uid(uid)
        try:
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            graph.check_support()
        except cudnn.cudnnGraphNotSupportedError:
            return None
        return graph


@functools.lru_cache(maxsize=4096)
def _is_supported(problem: Attention, session: Session) -> bool:
    session.activate()
    try:
        return problem.supported(handle=dnn.handle(session)) is not None
    except RuntimeError as error:  # as when the front end is missing, or finds CUDA 13's runtime beside ours
        warnings.warn(f"scaled_dot_product_attention: it runs without cuDNN, and slower: {error}", stacklevel=1)
        return False


@functools.cache  # for good, since a captured graph may still launch its kernels
def _built(problem: Attention, session: Session) -> tuple[Any, int]:
    """The compiled graph and the bytes of its workspace."""
    if (graph := problem.supported(handle=dnn.handle(session))) is None:
        raise errors.no_kernel("scaled_dot_product_attention", f"cuDNN has no kernel for {problem}. Use float32.")
    graph.build_plans()
    return graph, graph.get_workspace_size()
