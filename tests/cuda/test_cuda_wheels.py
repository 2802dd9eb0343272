"""Holds our declarations to the stand-ins', and both to NVIDIA's real headers and libraries. No GPU is needed.

All but the first two tests skip unless the `cuda` extra is installed.
"""

import ctypes
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cuda import fake_blas, fake_dnn, fake_nccl, native
from sampan._engine.backends.cuda import attention, blas, dnn, dnn_attention, libraries, nccl
from sampan._engine.compiler.layout import allocate
from sampan._engine.core import dtypes

LIBRARIES = {
    "cublas": (blas, fake_blas, ["cublasLt.h", "cublas_api.h"]),
    "cudnn": (dnn, fake_dnn, ["cudnn_graph.h", "cudnn_ops.h", "cudnn_cnn.h"]),
    "nccl": (nccl, fake_nccl, ["nccl.h"]),
}
LETTERS = {"*": "p", "int": "i", "size_t": "z", "uint64_t": "z", "int64_t": "l", "ncclUniqueId": "U"}


def folder(wheel):
    try:
        return Path(next(iter(importlib.import_module(f"nvidia.{wheel}").__path__)))
    except ImportError:
        pytest.skip(f"NVIDIA's {wheel} wheel is not installed")


def header(wheel):
    paths = [folder(wheel) / "include" / name for name in LIBRARIES[wheel][2]]
    text = "".join(path.read_text() for path in [*paths, folder("cuda_runtime") / "include" / "library_types.h"])
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


@pytest.mark.parametrize("wheel", LIBRARIES)
def test_our_prototypes_are_the_stand_ins(wheel):
    ours, theirs = LIBRARIES[wheel][0].library, LIBRARIES[wheel][1].library
    expected = {name: "".join(map(LETTERS.get, kinds)) for name, kinds in theirs.prototypes.items()}
    assert {ours.prefix + name: text.partition(">")[0] for name, text in ours.prototypes.items()} == expected


def test_a_missing_library_names_the_extra():
    with pytest.raises(RuntimeError, match=r"cuDNN: it cannot be loaded \(libabsent.so.9.*`cuda` extra"):
        libraries.load("cuDNN", "absent", "libabsent.so.9")


@pytest.mark.parametrize("wheel", LIBRARIES)
def test_the_stand_ins_follow_the_headers(wheel):
    text, fake = header(wheel), LIBRARIES[wheel][1]
    enums = {*re.findall(r"typedef enum[^{;]*\{[^}]*\}\s*(\w+)", text), "cudaDataType_t"}

    def kind(parameter):
        name = parameter.replace("const ", "").split()[0]
        return "*" if re.search(r"[*\[]", parameter) else "int" if name in enums else name if name in LETTERS else "*"

    for name, kinds in fake.library.prototypes.items():
        parameters = re.search(rf"\b{name}\s*\(([^)]*)\)\s*;", text)[1].split(",")
        assert [kind(each) for each in parameters if each.strip() not in ("", "void")] == kinds, name
    for name, value in fake.CONSTANTS.items():
        assert int(re.search(rf"\b{name}\s*=\s*(\d+)", text)[1]) == value, name


@pytest.mark.parametrize(
    ("wheel", "name", "ours"),
    [
        ("cublas", "cublasLtMatmulHeuristicResult_t", blas.Heuristic),
        *[("cudnn", f"cudnnConvolution{kind}AlgoPerf_t", dnn.Ranked) for kind in ("Fwd", "BwdData", "BwdFilter")],
    ],
)
def test_our_structures_follow_the_headers(wheel, name, ours):
    body = re.search(rf"typedef struct[^{{;]*\{{([^}}]*)\}}\s*{name}", header(wheel))[1]
    sizes = {"size_t": 8, "cublasLtMatmulAlgo_t": 64}
    fields = re.findall(r"(\w+)\s+(\w+)(?:\[(\d+)\])?;", body)
    expected = [(field, sizes.get(type_, 4) * int(count or 1)) for type_, field, count in fields]
    assert [(field, ctypes.sizeof(type_)) for field, type_ in ours._fields_] == expected


@pytest.mark.parametrize("wheel", LIBRARIES)
def test_the_real_library_has_every_function(wheel):
    folder(wheel)
    library = LIBRARIES[wheel][0].library
    assert all(callable(getattr(library, name)) for name in library.prototypes)
    assert re.search(
        r"NOT_SUPPORTED|not supported|invalid usage",
        str(library.failure("X", {"cublas": 15, "cudnn": 3000}.get(wheel, 5))),
    )
    assert ctypes.sizeof(nccl.UniqueId) == ctypes.sizeof(native.UniqueId)


def test_cudnn_is_not_mixed_with_another_installation(tmp_path):
    """Machines with a GPU often have one on LD_LIBRARY_PATH."""
    for path in (folder("cudnn") / "lib").glob("libcudnn*"):
        (tmp_path / path.name).write_text("not ours")
    script = "from sampan._engine.backends.cuda import dnn; dnn.library.made('CreateConvolutionDescriptor')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}, check=True)


@pytest.mark.parametrize("dtype", dnn.TYPES)
@pytest.mark.parametrize(
    ("x", "w", "y", "pads", "strides"),
    [
        ((2, 4, 1, 9), (6, 2, 1, 3), (2, 6, 1, 4), (0, 1), (1, 2)),
        ((1, 2, 4, 5, 5), (4, 1, 2, 2, 2), (1, 4, 2, 3, 3), (0,) * 3, (1,) * 3),
    ],
)
def test_the_real_cudnn_reads_our_descriptors_as_we_do(dtype, x, w, y, pads, strides):
    folder("cudnn")
    problem = dnn.Convolution(
        "Forward", dtype, x, w, y, pads, strides, (2,) * len(pads), 2, dtype is not dtypes.float64
    )
    described, found = dnn.Descriptors(problem), libraries.integers([0] * len(x))
    ask = libraries.load("cuDNN", *dnn.library.where).cudnnGetConvolutionNdForwardOutputDim
    assert ask(*map(ctypes.c_void_p, (described.convolution, described.first, described.second)), len(x), found) == 0
    assert tuple(found) == y


def test_the_real_cublas_takes_our_descriptors(monkeypatch):
    """Only its handle and its heuristics need a device."""
    folder("cublas")
    monkeypatch.setattr(blas.library, "MatmulAlgoGetHeuristic", lambda *given: setattr(given[-1]._obj, "value", 1))
    session = type("Session", (), {"handles": {"cublas": 1}, "architecture": 80})
    for dtype in blas.TYPES:
        matrices = blas.Matrix(5, 7, 8, 0, True), blas.Matrix(5, 3, 5, 15), blas.Matrix(7, 3, 7, 21)
        ready = blas._Prepared(blas.Product(dtype, *matrices, 4, False, "cublas"), session, (256, 2, 16, 4), True)
        read, step = libraries.load("cuBLAS", *blas.library.where).cublasLtMatrixLayoutGetAttribute, ctypes.c_int64()
        assert read(ctypes.c_void_p(ready.b), 6, ctypes.byref(step), ctypes.c_size_t(8), None) == 0
        assert step.value == 15


@pytest.mark.parametrize(("architecture", "processors", "shared"), [(80, 108, 166912), (90, 132, 232448)])
def test_the_real_cudnn_has_engines_for_our_attention(architecture, processors, shared):
    """cuDNN can plan for a device that it is told of. It wants a libcuda.so.1, and the toolkit's stub will do."""
    folder("cudnn")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("there is no libcuda.so.1")
    described = {
        "deviceVer": 10 * architecture, "driverVer": 12090, "cudaDeviceId": 0, "totalGlobalMem": 80 << 30,
        "maxGridSize": [2**31 - 1, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "regsPerBlock": 65536,
        "multiProcessorCount": processors, "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
        "maxSharedMemoryPerBlockOptin": shared, "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
        "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "pciDeviceId": 0, "isTccDriver": 0,
        "supportCoopLaunch": 1, "smClockRateKHz": 1_400_000, "memClockRateKHz": 1_600_000, "memoryBusWidth": 5120,
        "l2CacheSize": 40 << 20, "deviceName": "described",
    }  # fmt: skip
    device = dnn_attention.frontend().create_device_properties(json.dumps(described))

    def has_engines(q, k, v, bias=None, causal=False):
        operands = q, k, v, bias and allocate(bias, q.dtype), *attention._results(q, v), 0.125, causal
        problems = [make(*operands) for make in (attention._forward, attention._backward)]
        return [each.supported(device_property=device, sm_version=architecture) is not None for each in problems]

    for dtype in dtypes.HALVES:
        packed, few = allocate((8, 128, 3, 4, 64), dtype), allocate((1, 37, 1, 8), dtype)
        assert has_engines(*[packed[:, :, part] for part in range(3)], causal=True) == [True, True]
        assert has_engines(allocate((1, 9, 2, 8), dtype), few, few, (1, 1, 1, 37)) == [True, True]
        assert has_engines(*[allocate((2, 50, 2, 128), dtype)] * 3, (2, 1, 50, 50)) == [True, True]
    assert has_engines(*[allocate((2, 16, 2, 32), dtypes.float32)] * 3) == [False, False]
