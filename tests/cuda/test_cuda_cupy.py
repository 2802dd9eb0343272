"""Holds the stand-in for CuPy to the real one, which imports with no GPU. It skips without the `cuda` extra."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cuda import fake_arrays, fake_cupy
from cuda.machine import Machine


@pytest.fixture(scope="module")
def both():
    return fake_cupy.build(Machine(), None), pytest.importorskip("cupy", exc_type=ImportError)


def parameters(function):
    """Cython gives a signature in the docstring, with C types before the names."""
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        listed = re.search(r"\((.*?)\)", function.__doc__)[1].split(",")
        names = [part.split("=")[0].split()[-1].lstrip("*") for part in listed if part.strip(" *")]
    return [name for name in names if name != "self"]


def members(owner):
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}


def test_functions_and_constants(both):
    fake, real = both
    for ours, theirs in [(fake.cuda.runtime, real.cuda.runtime), (fake.cuda.driver, real.cuda.driver)]:
        for name, value in members(ours).items():
            if isinstance(value, int):
                assert value == getattr(theirs, name), name
            elif inspect.isfunction(value):
                assert parameters(value) == parameters(getattr(theirs, name)), name
    for name in ("get_current_stream", "get_elapsed_time", "alloc_pinned_memory"):
        assert parameters(getattr(fake.cuda, name)) == parameters(getattr(real.cuda, name)), name


def test_classes(both):
    fake, real = both
    pairs = [(getattr(fake.cuda, name), getattr(real.cuda, name)) for name in ("Event", "Graph", "Module", "Stream")]
    pairs += [(type(fake.get_default_memory_pool()), real.cuda.MemoryPool), (fake.ndarray, real.ndarray)]
    for ours, theirs in pairs:
        for name, value in members(ours).items():
            assert hasattr(theirs, name), name
            if inspect.isfunction(value):
                assert parameters(value) == parameters(getattr(theirs, name)), name
    for name in ("Event", "Stream"):
        assert parameters(getattr(fake.cuda, name).__init__) == parameters(getattr(real.cuda, name).__init__)


def test_the_functions_that_references_reach(both):
    _, real = both
    assert all(hasattr(real, name) for name in fake_arrays.UFUNCS)
    for name, listed in fake_arrays.FUNCTIONS.items():
        names = re.findall(r"(\w+)(?:=\w+)?", listed)
        assert parameters(getattr(real.fft if "fft" in name else real, name))[: len(names)] == names


def test_this_package_does_not_hide_nvidias(tmp_path):
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda" / "theirs.py").touch()
    script = f"import sys; sys.path[:0] = {[str(Path(__file__).parents[1]), str(tmp_path)]}; import cuda.theirs"
    subprocess.run([sys.executable, "-c", script], check=True)
