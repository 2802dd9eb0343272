"""The instruction set that kernels are generated for, chosen by feature flags and never by processor name."""

from __future__ import annotations

import functools
import platform
from dataclasses import dataclass

from sampan._engine.core import settings
from sampan._engine.core.dtypes import DType


@dataclass(frozen=True)
class Isa:
    name: str
    family: str
    vector_bytes: int
    registers: int
    cpu: str  # LLVM's name for the baseline with exactly these features
    needs: tuple[str, ...] = ()

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


_V3 = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe", "sse4.2", "popcnt")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
KNOWN = (  # best first within a family
    Isa("avx512", "x86", 64, 32, "x86-64-v4", _V4),
    Isa("avx2", "x86", 32, 16, "x86-64-v3", _V3),
    Isa("sse2", "x86", 16, 16, "x86-64"),
    Isa("neon", "arm", 16, 32, "generic"),
)


@functools.cache
def features() -> frozenset[str]:
    from llvmlite import binding  # loading LLVM takes longer than the rest of the import

    try:
        return frozenset(name for name, present in binding.get_host_cpu_features().items() if present)
    except RuntimeError:
        return frozenset()


@functools.cache
def available() -> tuple[Isa, ...]:
    """What this machine can run, best first."""
    family = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}.get(platform.machine().lower())
    found = tuple(isa for isa in KNOWN if isa.family == family and features().issuperset(isa.needs))
    return found or (Isa("generic", "other", 16, 16, "generic"),)


def current() -> Isa:
    if settings.isa is None:
        return available()[0]
    name = "avx512" if settings.isa in ("avx512-bf16", "amx") else settings.isa  # they add only bfloat16 products
    cap = next(isa for isa in KNOWN if isa.name == name)
    for isa in available():
        if isa.family == cap.family and isa.vector_bytes <= cap.vector_bytes:
            return isa
    names = ", ".join(isa.name for isa in available())
    raise ValueError(f"SAMPAN_ISA is {settings.isa!r}, which is for another kind of processor. This one runs: {names}.")
