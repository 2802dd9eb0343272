"""Puts a simulated machine where CuPy and NVIDIA's libraries would be, so that Sampan runs on it as it is."""

import contextlib
import ctypes
import importlib.util
import os
import sys
from unittest import mock

import pytest

from cuda import fake_cupy, fake_libraries, grid
from cuda.machine import Machine
from sampan._engine.backends.cuda import driver, kernel
from sampan._engine.core import devices, dispatch, settings, types
from sampan.jit import _guard, _vocabulary

EVERYTHING = bool(os.environ.get("SAMPAN_TEST_ALL"))  # else the simulated machine gets a sample of the long suites
REAL = pytest.param("real", marks=pytest.mark.gpu)
# Each takes the machine, and is a context manager under which a library's stand-in is in place.
LIBRARIES = [fake_libraries.installed]


def _loader(machine):
    def load(text, name):
        assert name in text, f"the module has no kernel {name}"
        kinds = kernel.KERNELS[name].kinds

        def read(parameters):
            pointers = (ctypes.POINTER(ctypes.c_int64) * len(kinds)).from_address(parameters)
            words = [pointer[0] for pointer in pointers]
            addresses = {word: False for word, kind in zip(words, kinds) if kind == "input"}
            addresses |= {word: True for word, kind in zip(words, kinds) if kind in ("output", "status")}
            blocks = [(machine.block_at(address), writable) for address, writable in addresses.items()]
            spans = [(block.address, block.address + block.nbytes, writable) for block, writable in blocks if block]
            return (words, spans), addresses

        return read, lambda size, block, launch: grid.launch(name, size, block, *launch)

    return load


def _origin(module, filename=None, usual=_vocabulary.origin):
    """to_static must not guard the state of the stand-ins, as it does not guard CuPy's."""
    is_simulator = (module or "").startswith("cuda.") and not module.startswith("cuda.test_")
    return usual("cupy" if is_simulator else module, filename)


def _forget():
    """Drops what holds the memory of a machine."""
    driver._probe.cache_clear()
    for reference in list(types._interned.values()):
        if (type_ := reference()) is not None and type_.device is not None:
            type_.ghost = None


@contextlib.contextmanager
def simulated(kernels="generated", **machine):
    """Yields the Machine. With the "reference" kernels, every op goes through the host and nothing is compiled."""
    machine = Machine(**machine)
    with contextlib.ExitStack() as stack:

        def patch(*arguments):
            stack.enter_context(mock.patch.object(*arguments))

        real = sys.modules.get("cupy")
        sys.modules["cupy"] = fake_cupy.build(machine, _loader(machine))
        stack.callback(lambda: sys.modules.update(cupy=real) if real else sys.modules.pop("cupy", None))
        patch(kernel.Compiled, "ptx", lambda self, architecture: self.name)  # other tests assemble the real text
        stack.enter_context(mock.patch.dict(devices.sessions, clear=True))
        patch(dispatch, "_plans", {})
        patch(settings, "kernels", kernels)
        for module in (_guard, _vocabulary):
            patch(module, "origin", _origin)
        for library in LIBRARIES:
            stack.enter_context(library(machine))
        _forget()
        stack.callback(_forget)
        stack.callback(devices.choose, None)
        yield machine
        machine.finish()


@contextlib.contextmanager
def gpus(kind, kernels="generated", **machine):
    """A "simulated" machine, which it yields, or the "real" GPUs, which always use their kernels. TF32 is off."""
    with mock.patch.dict(settings.tf32, cudnn=False):
        if kind == "simulated":
            with simulated(kernels, **machine) as found:
                yield found
            return
        if driver.count() < (needed := machine.get("gpus", 1)):
            pytest.skip(driver.absence() or f"it needs {needed} GPUs")
        try:
            yield None
        finally:
            devices.choose(None)


def sampled(cases, step, name=str):
    """Parameters (kind, case): every case for a real GPU, and one in `step` for the simulated machine."""
    cases = list(cases)
    chosen = cases if EVERYTHING else cases[::step]
    cases = cases if importlib.util.find_spec("cupy") else cases[:1]  # one skip says as much as thousands
    return [pytest.param("simulated", case, id=f"simulated-{name(case)}") for case in chosen] + [
        pytest.param("real", case, id=f"real-{name(case)}", marks=pytest.mark.gpu) for case in cases
    ]
