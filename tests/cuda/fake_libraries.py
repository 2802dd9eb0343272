"""Stand-ins for cuBLASLt, cuDNN and NCCL on a simulated machine: `with installed(machine): ...`.

They are C function pointers with the headers' prototypes, so ctypes converts the product's arguments as it would for
the real libraries. Where their wheels are installed, test_cuda_wheels.py holds the stand-ins to the headers.
"""

import contextlib
import ctypes
import sys
from pathlib import Path
from unittest import mock

from cuda import fake_blas, fake_dnn, fake_nccl, native
from sampan._engine.backends.cuda import blas, dnn, dnn_attention, nccl

LIBRARIES = {
    "libcublasLt.so.12": fake_blas.library,
    "libcudnn.so.9": fake_dnn.library,
    "libnccl.so.2": fake_nccl.library,
    "libcudart.so.12": native.Library(0),
}


def _forget():
    for library in (blas.library, dnn.library, nccl.library):
        for name in library.prototypes:
            vars(library).pop(name, None)
    for cached in (blas._prepared, dnn._prepared, dnn_attention.frontend):
        cached.cache_clear()


@contextlib.contextmanager
def installed(machine):
    """`machine.counts` gets the calls too, under their names in C, and "sdpa" and "sdpa_backward"."""
    real, before = ctypes.CDLL, (native.state.machine, sys.modules.get("cudnn"))

    def load(path, *args, **kwargs):
        return LIBRARIES.get(Path(path or "").name) or real(path, *args, **kwargs)

    native.state.machine, sys.modules["cudnn"] = machine, fake_dnn.frontend
    _forget()
    try:
        with mock.patch.object(ctypes, "CDLL", load):
            yield
    finally:
        _forget()
        native.state.machine, module = before
        sys.modules.update(cudnn=module) if module else sys.modules.pop("cudnn")
