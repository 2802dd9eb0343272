"""The release of PaddlePaddle whose behaviour Sampan gives. Sampan's own is `paddle.__sampan_version__`.

With no GPU, the libraries that Paddle links against are reported as a CPU build of Paddle reports their absence.
"""

from sampan.device import get_cudnn_version as _get_cudnn_version
from sampan.framework._places import cuda_driver as _cuda_driver
from sampan.framework._places import gpu_count as _gpu_count

__all__ = [
    "cuda",
    "cuda_archs",
    "cudnn",
    "hip",
    "nccl",
    "show",
    "tensorrt",
    "xpu",
    "xpu_xccl",
    "xpu_xhpc",
    "xpu_xre",
]

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
commit = "Unknown"

cuda_version = cudnn_version = cinn_version = "False"
xpu_xre_version = xpu_xccl_version = xpu_xhpc_version = "False"
nccl_version = "0"
tensorrt_version = "None"
hip_version = hip = None
with_mkl = "OFF"


class _CallableString(str):
    """Paddle programs call `version.cuda()`; programs ported from PyTorch read `version.cuda`."""

    __slots__ = ()

    def __call__(self) -> str:
        return _cuda_driver().versions()["runtime"] if _gpu_count() else str(self)


cuda = _CallableString(cuda_version)


def cudnn() -> str:
    """The version of cuDNN, or "False"."""
    if (number := _get_cudnn_version()) is None:
        return cudnn_version
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def nccl() -> str:
    """The version of NCCL, or "0"."""
    return nccl_version


def tensorrt() -> str:
    """The version of TensorRT, or "None"."""
    return tensorrt_version


def cinn() -> str:
    """The version of Paddle's CINN compiler, or "False"."""
    return cinn_version


def mkl() -> str:
    """Whether MKL is linked in: "ON" or "OFF"."""
    return with_mkl


def xpu() -> str:
    """The same as `xpu_xhpc`."""
    return xpu_xhpc_version


def xpu_xre() -> str:
    """The version of the XPU runtime, or "False"."""
    return xpu_xre_version


def xpu_xccl() -> str:
    """The version of the XPU collectives, or "False"."""
    return xpu_xccl_version


def xpu_xhpc() -> str:
    """The version of the XPU kernels, or "False"."""
    return xpu_xhpc_version


def cuda_archs() -> list[int]:
    """The GPU architectures for which compiled code is shipped. Sampan ships none."""
    return []


def show() -> None:
    """Print the version, one fact a line."""
    facts = {"full_version": full_version, "major": major, "minor": minor, "patch": patch, "rc": rc}
    libraries = {"cuda": cuda(), "cudnn": cudnn(), "nccl": nccl(), "cinn": cinn(), "tensorrt": tensorrt()}
    for name, value in (facts | libraries).items():
        print(f"{name}: {value}")
