"""From a kernel's LLVM IR to PTX, which the driver finishes compiling. It needs no device and no toolkit."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import re
import sys
from pathlib import Path
from typing import Any

from sampan._engine.backends.cuda import libraries
from sampan._engine.core import settings
from sampan._engine.runtime import cache, jit

_PIPELINE = "1"  # part of the cache's key: change it whenever `_emit` changes
_TRIPLE = "nvptx64-nvidia-cuda"
_ARCHITECTURES = (70, 75, 80)  # later ones add no instruction that is used here, and take the PTX of the last
_WHEEL, _LIBDEVICE = "nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc"
MOST_WORDS = 512  # of parameters, before PTX 8.1


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def _machine(architecture: int, version: int) -> Any:
    target = _llvm().Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=f"sm_{architecture}", features=f"+ptx{version}", opt=2)


@functools.cache
def wheel_file(name: str) -> Path:
    """A file of NVIDIA's compiler wheel, which holds ptxas and the bitcode of the device's mathematical library."""
    try:
        return Path(str(importlib.metadata.distribution(_WHEEL).locate_file(name))).resolve(strict=True)
    except (importlib.metadata.PackageNotFoundError, OSError) as error:
        raise libraries.missing(_WHEEL, error) from None


@functools.cache
def _libdevice() -> tuple[bytes, str]:
    bitcode = wheel_file(_LIBDEVICE).read_bytes()
    return bitcode, hashlib.sha256(bitcode).hexdigest()


def _keep_only(module: Any, wanted: Any) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not wanted(value.name):
            value.linkage = "internal"


@functools.cache
def _library_function(name: str) -> bytes:
    """One function of libdevice and what it uses, since reading all of it takes longer than compiling a kernel."""
    with _llvm().create_context() as context, _llvm().parse_bitcode(_libdevice()[0], context) as module:
        machine = _machine(_ARCHITECTURES[0], 80)
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        _keep_only(module, name.__eq__)
        module.get_function(name).linkage = "external"
        jit.run_passes(module, machine, ["global_dead_code_eliminate"])
        return module.as_bitcode()


def _emit(source: str, architecture: int, words: int, library: list[str]) -> str:
    llvm = _llvm()
    # Every driver of CUDA 12 takes PTX 8.0.
    machine = _machine(architecture, 81 if words > MOST_WORDS else 80)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        for name in library:
            module.link_in(llvm.parse_bitcode(_library_function(name), context))
        for name in library:
            module.get_function(name).linkage = "internal"
        module.verify()
        linking = ["always_inliner", "global_dead_code_eliminate"] if library else []
        jit.run_passes(module, machine, [*linking, "sroa", "instruction_combine", "simplify_cfg"])
        return machine.emit_assembly(module)


def translate(source: str, architecture: int, words: int) -> str:
    """The PTX, from disk or from the compiler."""
    architecture = max(known for known in _ARCHITECTURES if known <= architecture)
    library = re.findall(r"^declare \S+ @(__nv_\w+)", source, re.MULTILINE)
    with jit.lock:
        versions = f"{_PIPELINE} {_llvm().llvm_version_info} {library and _libdevice()[1]}"
        key = hashlib.sha256(f"{versions} sm_{architecture}\n{source}".encode()).hexdigest()[:40]
        if (code := cache.fetch(key)) is None:
            cache.store(key, code := _emit(source, architecture, words, library).encode())
    if settings.dump == "kernels":
        print(code.decode(), file=sys.stderr)
    return code.decode()
