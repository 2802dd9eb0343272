"""What `sampan info` prints."""

from __future__ import annotations

import platform

import numpy as np

from sampan._engine.core import settings
from sampan._engine.runtime import cache, isa, pool

_NOTABLE = ("sse2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bf16", "amx-bf16", "neon", "sve")


def describe() -> dict[str, str]:
    import llvmlite
    from llvmlite import binding

    from sampan._engine.backends.cpu import halves

    chosen = isa.current()
    try:
        sizes = [path.stat().st_size for path in cache.entries()]
        contents = f"{len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB"
    except OSError:
        contents = "unreadable"
    llvm = ".".join(map(str, binding.llvm_version_info))
    return {
        "CPU features": " ".join([platform.machine(), *(name for name in _NOTABLE if name in isa.features())]),
        "Instruction set": f"{chosen.name}, {8 * chosen.vector_bytes}-bit vectors",
        "bfloat16 products": unit.name if (unit := halves.unit()) else "in float32",
        "Threads": str(pool.count()),
        "Kernel cache": f"{settings.cache_folder()} ({contents})",
        "Back ends": f"generated (llvmlite {llvmlite.__version__}, LLVM {llvm}), reference (NumPy {np.__version__})",
        "Kernels": settings.kernels or "generated, and NumPy for tiny tensors",
        "GPUs": _gpus(),
    }


def _gpus() -> str:
    from sampan._engine.backends.cuda import driver

    if reason := driver.absence():
        return f"none: {reason}"
    found = map(driver.properties, range(driver.count()))
    cards = [f"{gpu.name} (sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB)" for gpu in found]
    return f"{', '.join(cards)}; " + ", ".join(f"{part} {version}" for part, version in driver.versions().items())
