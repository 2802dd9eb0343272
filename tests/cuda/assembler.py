"""Has NVIDIA's ptxas assemble kernels, many in one module, since it takes longer to start than to do one."""

import re
import subprocess
from typing import NamedTuple

import pytest

from sampan._engine.backends.cuda import ptx

ARCHITECTURES = (80, 90)


class Usage(NamedTuple):
    registers: int
    stack: int  # bytes, spills included
    shared: int


def _ptxas():
    try:
        return ptx.wheel_file("nvidia/cuda_nvcc/bin/ptxas")
    except RuntimeError:
        return None


needs_ptxas = pytest.mark.skipif(not _ptxas(), reason="needs nvidia-cuda-nvcc-cu12, from the test extra on Linux")


def _module(kernels, architecture):
    headers, bodies = set(), []
    for number, kernel in enumerate(kernels):
        header, body = re.split(r"(?<=\.address_size 64)", kernel.ptx(architecture))
        headers.add(header)
        bodies.append(
            re.sub(r"\b((?:__internal|__cudart|__nv|_\$)_[\w$]+)", rf"\1_{number}", body)
        )  # libdevice's own symbols
    return max(headers) + "".join(bodies)


def assemble(kernels, architecture, folder, optimise=True):
    """What each kernel uses, by name. A warning is a failure."""
    (source := folder / "kernels.ptx").write_text(_module(kernels, architecture))
    options = [f"-arch=sm_{architecture}", "-O3" if optimise else "-O0", "--verbose", "--warning-as-error"]
    done = subprocess.run([_ptxas(), *options, source, "-o", folder / "kernels.cubin"], capture_output=True, text=True)
    assert done.returncode == 0, "\n".join(line for line in done.stderr.splitlines() if " info " not in line)[:2000]
    usage = {}
    for report in done.stderr.split("Compiling entry function '")[1:]:
        figures = [re.search(rf"(\d+) {unit}", report) for unit in ("registers", "bytes stack", "bytes smem")]
        usage[report.partition("'")[0]] = Usage(*[int(figure[1]) if figure else 0 for figure in figures])
    assert usage.keys() == {kernel.name for kernel in kernels}
    return usage


class Batches:
    """Takes kernels as tests come by them, and assembles each once for every architecture."""

    def __init__(self, folder):
        self._folder, self._seen, self._waiting = folder, set(), []

    def add(self, kernels):
        fresh = set(kernels) - self._seen
        self._seen |= fresh
        self._waiting += sorted(fresh, key=lambda kernel: kernel.name)
        if len(self._waiting) >= 64:
            self.flush()

    def flush(self):
        kernels, self._waiting = self._waiting, []
        for architecture in ARCHITECTURES if kernels and _ptxas() else ():
            assemble(kernels, architecture, self._folder, optimise=False)
