"""The environment switches, read once at import."""

from __future__ import annotations

import os
import sys
from pathlib import Path

ISA_NAMES = ("sse2", "avx2", "avx512", "avx512-bf16", "amx", "neon")


def _choice(variable: str, choices: tuple[str, ...]) -> str | None:
    value = os.environ.get(variable, "").strip().lower()
    if value and value not in choices:
        raise ValueError(f"{variable} is {value!r}, but must be unset or one of: {', '.join(choices)}.")
    return value or None


def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None for a user with no home."""
    if chosen := os.environ.get("SAMPAN_CACHE_DIR"):
        return Path(chosen).absolute()
    if base := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(base) / "sampan"
    try:
        return Path.home() / ".cache" / "sampan"
    except RuntimeError:
        return None


LOCAL_RANKS = ("PADDLE_LOCAL_RANK", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")


def own_gpu() -> int:
    """The GPU that "gpu" stands for: the one that the launcher gave this rank, or else its number on its host."""
    first = os.environ.get("FLAGS_selected_gpus", "").split(",")[0].strip()  # noqa: SIM112
    if "," not in os.environ.get("CUDA_VISIBLE_DEVICES", ","):  # a scheduler may show each rank only its own
        return int(first) if first.isdecimal() else 0
    return next((int(text) for text in (first, *map(os.getenv, LOCAL_RANKS)) if text and text.isdecimal()), 0)


device = own_gpu() if _choice("SAMPAN_DEVICE", ("cpu", "gpu")) == "gpu" else None
kernels = _choice("SAMPAN_KERNELS", ("reference", "generated"))
isa = _choice("SAMPAN_ISA", ISA_NAMES)
dump = _choice("SAMPAN_DUMP", ("graphs", "kernels"))
# Whether a GPU may round float32 operands to TF32. These are Paddle's defaults, and its flags change them.
tf32 = {"cublas": False, "cudnn": True}
